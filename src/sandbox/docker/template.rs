//! What every container of a run has in common: its user, limits and restrictions.

use std::collections::HashMap;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
    SystemInfoCgroupVersionEnum as Cgroups,
};

use crate::config::ContainerConfig;
use crate::process::CommandSpec;
use crate::sandbox::docker::engine::STANDARD_SOCKET;
use crate::sandbox::runner::{Engine, RunLocation};

/// The uid and gid of containers that root starts, since Claude Code refuses to be root.
const STAND_IN_FOR_ROOT: u32 = 65532;

pub struct Template {
    pub user: User,
    pub warnings: Vec<String>,
    host: HostConfig,
    healthcheck: Option<HealthConfig>,
}

/// Who a command is inside its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// The host user's ids.
    Same(u32, u32),
    /// The host user's ids, which rootless Podman must be told to keep.
    Kept(u32, u32),
    /// Root in name only: the one id that rootless Docker maps to the host user.
    Mapped,
    StandIn,
}

impl User {
    fn choose(uid: u32, gid: u32, podman: bool, rootless: bool) -> Self {
        match (uid, podman, rootless) {
            (0, _, false) => Self::StandIn,
            (_, _, false) => Self::Same(uid, gid),
            (1.., true, true) => Self::Kept(uid, gid),
            (_, _, true) => Self::Mapped,
        }
    }

    pub fn ids(self) -> (u32, u32) {
        match self {
            Self::Same(uid, gid) | Self::Kept(uid, gid) => (uid, gid),
            Self::Mapped => (0, 0),
            Self::StandIn => (STAND_IN_FOR_ROOT, STAND_IN_FOR_ROOT),
        }
    }
}

impl Template {
    pub fn new(engine: &Engine, settings: &ContainerConfig) -> Self {
        let rootless = engine.is_rootless() || engine.is_linux_desktop();
        let (uid, gid) = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
        let user = User::choose(uid, gid, engine.is_podman(), rootless);
        let mut security = vec!["no-new-privileges".to_owned()];
        if engine.has_security_option("selinux") {
            // The other way to make mounts usable is to relabel the user's files.
            security.push("label=disable".into());
        }
        let host = HostConfig {
            init: Some(true),
            security_opt: Some(security),
            cap_drop: Some(vec!["ALL".into()]),
            ipc_mode: Some(settings.ipc.clone()),
            // Podman refuses a size for a /dev/shm that is not the container's own.
            shm_size: (!engine.is_podman() || settings.ipc != "host").then_some(settings.shm.0.cast_signed()),
            userns_mode: match user {
                User::Kept(..) => Some("keep-id".into()),
                _ => engine.has_security_option("userns").then(|| "host".into()),
            },
            // Output reaches us by attaching. A log would be a second copy, with no bound.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..HostConfig::default()
        };
        // Podman takes "no check" for a check, and starts a timer for it.
        let no_check = HealthConfig { test: Some(vec!["NONE".into()]), ..HealthConfig::default() };
        let healthcheck = (!engine.is_podman()).then_some(no_check);
        let mut template = Self { user, warnings: Vec::new(), host, healthcheck };
        template.limit(engine, settings);
        if settings.docker_socket {
            let (socket, group) = engine.socket_to_share();
            template.host.mounts = Some(vec![bind(&socket, Path::new(STANDARD_SOCKET), false)]);
            template.host.group_add = (!rootless).then(|| vec![group.to_string()]);
            let warning = "container.docker_socket is on: agents control the engine, and through it this machine";
            template.warnings.push(warning.into());
        }
        template
    }

    /// Sets the limits that the engine can enforce. Asking for another can fail the container.
    fn limit(&mut self, engine: &Engine, settings: &ContainerConfig) {
        let info = engine.info();
        // Podman's own answers cannot be relied on. It enforces all, unless it is rootless on cgroups v1.
        let powerless = engine.is_rootless() && info.cgroup_version == Some(Cgroups::_1);
        let mut enforced = |support: Option<bool>, what: &str| {
            let enforced = !powerless && (support != Some(false) || engine.is_podman());
            if !enforced {
                self.warnings.push(format!("this engine cannot enforce {what}"));
            }
            enforced
        };
        let memory = settings.memory.0.cast_signed();
        let available = engine.cpus().map_or(f64::INFINITY, f64::from);
        let nano_cpus = (settings.cpus.min(available) * 1e9) as i64;
        self.host.memory = enforced(info.memory_limit, "container.memory").then_some(memory);
        self.host.memory_swap = self.host.memory.filter(|_| enforced(info.swap_limit, "a limit on swap"));
        self.host.nano_cpus = enforced(info.cpu_cfs_quota, "container.cpus").then_some(nano_cpus);
        self.host.pids_limit = enforced(info.pids_limit, "container.pids").then_some(settings.pids.into());
        if settings.cpus > available && self.host.nano_cpus.is_some() {
            self.warnings.push(format!("container.cpus is lowered from {} to the engine's {available}", settings.cpus));
        }
    }

    /// The request for one container, less its image.
    pub fn body(
        &self,
        place: &RunLocation,
        process: &CommandSpec,
        labels: HashMap<String, String>,
    ) -> ContainerCreateBody {
        let mut host = self.host.clone();
        host.network_mode = Some(process.network.clone());
        let mounts = place.mounts.iter().map(|mount| bind(&mount.host, &mount.container, mount.read_only));
        host.mounts.get_or_insert_default().extend(mounts);
        let mut env: Vec<String> = process.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        if self.user == User::Mapped {
            // Without this, Claude Code takes uid 0 for the machine's root and refuses to work unasked.
            env.push("IS_SANDBOX=1".into());
        }
        let (uid, gid) = self.user.ids();
        let has_input = Some(!process.stdin.is_empty());
        ContainerCreateBody {
            // An entrypoint of ours displaces both the image's ENTRYPOINT and its CMD.
            entrypoint: Some(vec![process.program().to_owned()]),
            cmd: Some(process.argv.iter().skip(1).cloned().collect()),
            env: Some(env),
            user: Some(format!("{uid}:{gid}")),
            working_dir: Some(place.directory.to_string_lossy().into_owned()),
            labels: Some(labels),
            attach_stdin: has_input,
            open_stdin: has_input,
            stdin_once: has_input,
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            healthcheck: self.healthcheck.clone(),
            host_config: Some(host),
            ..ContainerCreateBody::default()
        }
    }
}

/// Unlike `Binds`, a `Mount` takes paths with colons, and never creates a missing source as root.
fn bind(host: &Path, container: &Path, read_only: bool) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(host.to_string_lossy().into_owned()),
        target: Some(container.to_string_lossy().into_owned()),
        read_only: Some(read_only),
        ..Mount::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_user_inside_can_write_the_host_users_files_and_is_never_real_root() {
        assert_eq!(User::choose(501, 20, false, false), User::Same(501, 20));
        assert_eq!(User::choose(0, 0, false, false), User::StandIn);
        assert_eq!(User::choose(0, 0, true, false), User::StandIn);
        assert_eq!(User::choose(1000, 1000, true, true), User::Kept(1000, 1000));
        assert_eq!(User::choose(1000, 1000, false, true), User::Mapped);
    }
}
