//! The part of a pod's manifest that runs the slot's services.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::config::{Config, ServiceConfig};
use crate::error::Problem;
use crate::sandbox::network::ready_timeout;

pub const CONTAINER_PREFIX: &str = "service-";

pub fn container_name(service: &str) -> String {
    format!("{CONTAINER_PREFIX}{service}")
}

/// What to merge into the pod. A service is an init container that keeps running. So the other containers wait until
/// it is ready, and it ends when they do.
pub fn manifest(config: &Config) -> Result<Value> {
    if config.services.is_empty() {
        return Ok(json!({}));
    }
    let mut containers = Vec::new();
    let mut volumes = Vec::new();
    for (name, service) in &config.services {
        if name.contains('_') || name.ends_with('-') {
            bail!(Problem::new(
                format!("services.{name} is not a valid host name in a pod"),
                "use `-` between its words"
            ));
        }
        let mut container = container(name, service, config)?;
        let mut mounts = Vec::new();
        for (index, path) in service.tmpfs.iter().enumerate() {
            let volume = format!("{}-{index}", container_name(name));
            mounts.push(json!({ "name": volume, "mountPath": path }));
            volumes.push(json!({ "name": volume, "emptyDir": { "medium": "Memory" } }));
        }
        container["volumeMounts"] = mounts.into();
        containers.push(container);
    }
    let aliases = json!([{ "ip": "127.0.0.1", "hostnames": config.services.keys().collect::<Vec<_>>() }]);
    Ok(json!({ "spec": { "initContainers": containers, "volumes": volumes, "hostAliases": aliases } }))
}

fn container(name: &str, service: &ServiceConfig, config: &Config) -> Result<Value> {
    // Kubernetes would take `$(` for a reference to a variable, and `$$` for one `$`.
    let literal = |text: &String| text.replace('$', "$$");
    let memory = service.memory.0.to_string();
    let mut container = json!({
        "name": container_name(name),
        "image": service.image,
        "restartPolicy": "Always",
        "args": service.command.iter().map(literal).collect::<Vec<_>>(),
        "env": service.env.iter().map(|(name, value)| json!({ "name": name, "value": literal(value) })).collect::<Vec<_>>(),
        "resources": { "limits": { "memory": memory }, "requests": { "memory": memory, "cpu": "10m" } },
        "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
        // So the pod's status has the end of the log, and ralphd needs no right to read logs.
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    let cpus = service.cpus.unwrap_or(config.container.cpus);
    if cpus > 0.0 {
        container["resources"]["limits"]["cpu"] = format!("{:.0}m", cpus * 1000.0).into();
    }
    if let Some(ready) = &service.ready {
        let seconds = ready_timeout(config).as_secs().max(1);
        container["startupProbe"] = json!({
            "exec": { "command": ["sh", "-c", literal(ready)] },
            "periodSeconds": 1,
            "timeoutSeconds": 10,
            "failureThreshold": seconds,
        });
    }
    if let Some(user) = &service.user {
        let (uid, gid) = user.split_once(':').unwrap_or((user, user));
        let (Ok(uid), Ok(gid)) = (uid.parse::<u32>(), gid.parse::<u32>()) else {
            bail!(Problem::new(format!("services.{name}.user must be a number in a pod"), "write it like \"999:999\""));
        };
        container["securityContext"]["runAsUser"] = uid.into();
        container["securityContext"]["runAsGroup"] = gid.into();
    }
    Ok(container)
}
