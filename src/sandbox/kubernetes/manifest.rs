//! The manifest of a worker pod: ralphd's defaults, merged with the user's template.

use std::path::Path;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::services;
use crate::config::{Config, NetworkMode};
use crate::error::Problem;
use crate::sandbox::SLOT_HOST_NAME;
use crate::text;

/// The name of the container that runs agents, setup and checks.
pub const WORK: &str = "work";
/// The name of the container that runs git for the supervisor, out of the reach of commands in [`WORK`].
pub const SIDECAR: &str = "clerk";
const REPO_LABEL: &str = "ralphd.repo";
/// A NetworkPolicy finds the pods that may make no connection by this label.
const NETWORK_LABEL: &str = "ralphd.network";

const USER_ID: u32 = 1000;
const DISK: &str = "ephemeral-storage";

pub struct Manifest {
    pod: Pod,
    /// The value of [`REPO_LABEL`].
    repository: String,
    pub image: String,
}

/// Each of `mounts` is a volume's name, its path, and whether it is read-only.
fn container(name: &str, image: &str, lease: u64, resources: &Value, mounts: &[(&str, &str, bool)]) -> Value {
    let mount = |(name, path, read_only): &(_, _, _)| json!({ "name": name, "mountPath": path, "readOnly": read_only });
    json!({
        "name": name,
        "image": image,
        // Kubernetes would take `$(` for a reference to a variable.
        "command": ["sh", "-c", include_str!("keeper.sh").replace("$(", "$$("), "ralphd-keeper", lease.to_string()],
        "resources": resources,
        "volumeMounts": mounts.iter().map(mount).collect::<Vec<_>>(),
        "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
    })
}

fn default_pod(config: &Config, image: &str) -> Value {
    let limits = &config.container;
    let settings = &config.kubernetes;
    let memory = limits.memory.0.to_string();
    let lease = settings.orphan_timeout.0.as_secs();
    let cpu = |cpus: f64| format!("{:.0}m", cpus * 1000.0);
    let mut work_resources = json!({ "limits": { "memory": memory }, "requests": { "memory": memory, "cpu": "1" } });
    if limits.cpus > 0.0 {
        work_resources["limits"]["cpu"] = cpu(limits.cpus).into();
        work_resources["requests"]["cpu"] = cpu(limits.cpus.min(1.0)).into();
    }
    let sidecar_resources =
        json!({ "limits": { "memory": "1Gi", "cpu": "1" }, "requests": { "memory": "64Mi", "cpu": "10m" } });
    let tree = ("work", "/ralph/work", false);
    let run = ("run", "/ralph/run", false);
    let work_mounts = [tree, run, ("store", "/ralph/store", true), ("tmp", "/tmp", false), ("shm", "/dev/shm", false)];
    let sidecar_mounts = [
        tree,
        run,
        ("store", "/ralph/store", false),
        ("tmp", "/ralph/tmp", false),
        ("private", "/ralph/private", false),
    ];
    let mut volumes =
        ["work", "run", "store", "tmp", "private"].map(|name| json!({ "name": name, "emptyDir": {} })).to_vec();
    volumes.push(json!({ "name": "shm", "emptyDir": { "medium": "Memory", "sizeLimit": limits.shm.0.to_string() } }));
    json!({
        "metadata": { "labels": { "app.kubernetes.io/managed-by": "ralphd" } },
        "spec": {
            "containers": [
                container(WORK, image, lease, &work_resources, &work_mounts),
                container(SIDECAR, image, lease, &sidecar_resources, &sidecar_mounts),
            ],
            "volumes": volumes,
            // A container that ran out of memory restarts and keeps its files. One whose lease ran out stays down.
            "restartPolicy": "OnFailure",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER_ID,
                "runAsGroup": USER_ID,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "imagePullSecrets": settings.image_pull_secrets.iter().map(|name| json!({ "name": name })).collect::<Vec<_>>(),
            "serviceAccountName": settings.service_account,
            "nodeSelector": settings.node_selector,
            "tolerations": settings.tolerations,
            "runtimeClassName": settings.runtime_class,
        },
    })
}

/// Without a request, some clusters limit a container's disk to 1 GiB. A limit of the user's serves as the request.
fn request_disk(pod: &mut Value) {
    let containers = pod["spec"]["containers"].as_array_mut().into_iter().flatten();
    for resources in containers.filter(|it| it["name"] == WORK).filter_map(|it| it.get_mut("resources")) {
        if ["requests", "limits"].iter().all(|kind| resources[kind][DISK].is_null()) {
            merge(resources, &json!({ "requests": { DISK: "5Gi" } }));
        }
    }
}

/// Merges tables by key, and lists by the names of their items. A list of unnamed items is replaced.
fn merge(into: &mut Value, from: &Value) {
    let are_named = |items: &[Value]| items.iter().all(|item| item["name"].is_string());
    match (into, from) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in new {
                merge(old.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(old), Value::Array(new)) if are_named(old) && are_named(new) => {
            for item in new {
                // One volume may be mounted at several paths.
                let is_same =
                    |other: &&mut Value| other["name"] == item["name"] && other["mountPath"] == item["mountPath"];
                match old.iter_mut().find(is_same) {
                    Some(same) => merge(same, item),
                    None => old.push(item.clone()),
                }
            }
        }
        (old, new) => *old = new.clone(),
    }
}

/// The path of the first key in `written` that is missing from `read`, which is `written` parsed as a pod.
fn unknown_key(written: &Value, read: &Value) -> Option<String> {
    match written {
        Value::Object(table) => table.iter().filter(|(_, value)| !value.is_null()).find_map(|(key, value)| {
            let Some(read) = read.get(key) else { return Some(format!(".{key}")) };
            unknown_key(value, read).map(|below| format!(".{key}{below}"))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| unknown_key(item, &read[index])),
        _ => None,
    }
}

impl Manifest {
    pub fn new(config: &Config, root: &Path, repository: &str) -> Result<Self> {
        let image = config.kubernetes.image.as_ref().unwrap_or(&config.container.image).clone();
        let mut written = default_pod(config, &image);
        merge(&mut written, &services::manifest(config)?);
        if config.has_slot_network() {
            written["spec"]["hostname"] = SLOT_HOST_NAME.into();
        }
        if config.network_mode() == NetworkMode::Allowlist {
            written["metadata"]["labels"][NETWORK_LABEL] = "allowlist".into();
        }
        merge(&mut written, &json!(config.kubernetes.pod_template));
        request_disk(&mut written);
        let own_metadata =
            json!({ "labels": { REPO_LABEL: repository }, "annotations": { REPO_LABEL: root.to_string_lossy() } });
        merge(&mut written, &json!({ "metadata": own_metadata }));
        let keys = "kubernetes.pod_template and kubernetes.tolerations";
        let pod: Pod =
            serde_json::from_value(written.clone()).with_context(|| format!("{keys} do not make a valid pod"))?;
        if let Some(key) = unknown_key(&written, &serde_json::to_value(&pod)?) {
            bail!(Problem::new(format!("a pod has no field `{}`", &key[1..]), format!("correct it in {keys}")));
        }
        if let Some(key) = ["hostPID", "shareProcessNamespace"].into_iter().find(|key| written["spec"][key] == true) {
            bail!(
                "kubernetes.pod_template cannot set {key}: after each step, ralphd kills every process that the pod can see"
            );
        }
        Ok(Self { pod, repository: repository.to_owned(), image })
    }

    pub fn digest(&self) -> String {
        text::digest(serde_json::to_vec(&self.pod))
    }

    pub fn selector(&self) -> String {
        format!("{REPO_LABEL}={}", self.repository)
    }

    pub fn new_name(&self, role: &str) -> String {
        format!("ralph-{role}-{}-{}", self.repository, &super::random_hex()[..6])
    }

    pub fn named(&self, name: &str) -> Pod {
        let mut pod = self.pod.clone();
        pod.metadata.name = Some(name.to_owned());
        pod
    }

    /// A pod for a short test.
    pub fn without_services(&self, name: &str) -> Pod {
        let mut pod = self.named(name);
        if let Some(containers) = pod.spec.as_mut().and_then(|spec| spec.init_containers.as_mut()) {
            containers.retain(|container| !container.name.starts_with(services::CONTAINER_PREFIX));
        }
        pod
    }

    pub fn keep_only_repository_label(&self, pod: &mut Pod) {
        pod.metadata.labels = Some([(REPO_LABEL.to_owned(), self.repository.clone())].into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(settings: &str) -> Result<Value> {
        let manifest = Manifest::new(&toml::from_str(settings)?, Path::new("/repo"), "id")?;
        Ok(serde_json::to_value(manifest.named("pod"))?)
    }

    #[test]
    fn the_settings_and_the_template_reach_the_pod() {
        let pod = pod(r#"
            container = { memory = "1g", cpus = 0.5 }
            [kubernetes]
            image = "registry.example/worker:1"
            image_pull_secrets = ["pull"]
            service_account = "workers"
            node_selector = { pool = "agents" }
            tolerations = [{ key = "spot", operator = "Exists" }]
            runtime_class = "gvisor"
            [kubernetes.pod_template]
            metadata.labels = { team = "web", "ralphd.repo" = "other" }
            spec.containers = [{ name = "work", resources.requests.cpu = "100m" }]
        "#)
        .unwrap();
        let spec = &pod["spec"];
        let labels = &pod["metadata"]["labels"];
        assert_eq!((&labels["team"], &labels[REPO_LABEL]), (&json!("web"), &json!("id")));
        assert_eq!(spec["containers"][0]["image"], "registry.example/worker:1");
        assert_eq!(
            spec["containers"][0]["resources"],
            json!({ "limits": { "cpu": "500m", "memory": "1073741824" }, "requests": { "cpu": "100m", DISK: "5Gi", "memory": "1073741824" } })
        );
        assert_eq!(spec["containers"][1]["name"], SIDECAR);
        assert_eq!(spec["imagePullSecrets"], json!([{ "name": "pull" }]));
        assert_eq!(spec["tolerations"], json!([{ "key": "spot", "operator": "Exists" }]));
        assert_eq!(spec["nodeSelector"], json!({ "pool": "agents" }));
        assert_eq!((&spec["serviceAccountName"], &spec["runtimeClassName"]), (&json!("workers"), &json!("gvisor")));
    }

    #[test]
    fn a_disk_limit_of_the_users_is_never_below_the_request() {
        let limit = "spec.containers = [{ name = 'work', resources.limits.ephemeral-storage = '1Gi' }]";
        let pod = pod(&format!("[kubernetes.pod_template]\n{limit}")).unwrap();
        assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"][DISK], Value::Null);
    }

    #[test]
    fn a_template_that_cannot_work_is_refused_by_name() {
        for (line, word) in [
            ("spec.priorityClass = 'low'", "spec.priorityClass"),
            ("spec.containers = [{ name = 'work', resource.x = 1 }]", "spec.containers.resource"),
            ("spec.hostPID = true", "hostPID"),
            ("spec.shareProcessNamespace = true", "shareProcessNamespace"),
            ("spec.volumes = 3", "not make a valid pod"),
        ] {
            let error = pod(&format!("[kubernetes.pod_template]\n{line}")).unwrap_err().to_string();
            assert!(error.contains(word), "{error}");
        }
    }
}
