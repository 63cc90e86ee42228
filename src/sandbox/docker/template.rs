//! What all of a daemon's containers have in common: their user, limits and restrictions.

use std::collections::HashMap;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
    SystemInfoCgroupVersionEnum as Cgroups,
};

use crate::config::{ContainerConfig, ServiceConfig};
use crate::egress;
use crate::process::CommandSpec;
use crate::sandbox::SLOT_HOST_NAME;
use crate::sandbox::docker::engine::STANDARD_SOCKET;
use crate::sandbox::runner::{Engine, RunLocation};

/// The uid and gid of containers that root starts, because Claude Code refuses to run as root.
const UNPRIVILEGED_ID: u32 = 65532;

/// The relay buffers less than a third of this.
const HOLDER_MEMORY: i64 = 512 << 20;
/// An official image starts as root, gives its folders to a user of its own, and becomes that user.
const SERVICE_CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];

pub struct ContainerTemplate {
    pub user: ContainerUser,
    pub warnings: Vec<String>,
    /// Each is `NAME=value`. A command's own variable of that name wins.
    pub env: Vec<String>,
    host: HostConfig,
    engine_cpus: f64,
    healthcheck: Option<HealthConfig>,
}

/// The user that a command runs as inside its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerUser {
    /// The host user's ids.
    Same(u32, u32),
    /// The host user's ids, which rootless Podman must be told to keep.
    Kept(u32, u32),
    /// Uid 0, which is the only id that rootless Docker maps to the host user. It has no rights of root.
    Mapped,
    /// An id without rights, used if the host user is root.
    Unprivileged,
}

impl ContainerUser {
    fn choose(uid: u32, gid: u32, podman: bool, rootless: bool) -> Self {
        if rootless {
            if podman && uid != 0 { Self::Kept(uid, gid) } else { Self::Mapped }
        } else if uid == 0 {
            Self::Unprivileged
        } else {
            Self::Same(uid, gid)
        }
    }

    pub fn ids(self) -> (u32, u32) {
        match self {
            Self::Same(uid, gid) | Self::Kept(uid, gid) => (uid, gid),
            Self::Mapped => (0, 0),
            Self::Unprivileged => (UNPRIVILEGED_ID, UNPRIVILEGED_ID),
        }
    }
}

impl ContainerTemplate {
    pub fn new(engine: &Engine, settings: &ContainerConfig) -> Self {
        let rootless = engine.is_rootless() || engine.is_linux_desktop();
        let uid = nix::unistd::geteuid().as_raw();
        let gid = nix::unistd::getegid().as_raw();
        let user = ContainerUser::choose(uid, gid, engine.is_podman(), rootless);
        let mut security = vec!["no-new-privileges".to_owned()];
        if engine.has_security_option("selinux") {
            // Without this, the mounts would be usable only if the user's files were relabelled.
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
                ContainerUser::Kept(..) => Some("keep-id".into()),
                _ => engine.has_security_option("userns").then(|| "host".into()),
            },
            // ralphd gets the output by attaching. A log would be a second copy, with no limit on its size.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..HostConfig::default()
        };
        // This turns off the image's health check. Podman would treat it as a check, and start a timer for it.
        let no_check = HealthConfig { test: Some(vec!["NONE".into()]), ..HealthConfig::default() };
        let healthcheck = (!engine.is_podman()).then_some(no_check);
        let engine_cpus = engine.cpus().map_or(f64::INFINITY, f64::from);
        let mut template = Self { user, warnings: Vec::new(), env: Vec::new(), host, engine_cpus, healthcheck };
        if user == ContainerUser::Mapped {
            // Without this, Claude Code takes uid 0 for the machine's root, and refuses to skip its permission prompts.
            template.env.push("IS_SANDBOX=1".into());
            // As uid 0, tar would try to restore each file's owner, and fail.
            template.env.push("TAR_OPTIONS=--no-same-owner".into());
        }
        template.set_limits(engine, settings);
        if settings.docker_socket {
            let (socket, group) = engine.socket_to_share();
            template.host.mounts = Some(vec![bind(&socket, Path::new(STANDARD_SOCKET), false)]);
            template.host.group_add = (!rootless).then(|| vec![group.to_string()]);
            let warning =
                "container.docker_socket is on: agents can control the container engine, and so this whole machine";
            template.warnings.push(warning.into());
        }
        template
    }

    /// Sets the limits that the engine can enforce. Asking for any other can make the container fail.
    fn set_limits(&mut self, engine: &Engine, settings: &ContainerConfig) {
        let info = engine.info();
        // Podman's answers are not reliable. It enforces every limit, unless it is rootless on cgroups v1.
        let enforces_nothing = engine.is_rootless() && info.cgroup_version == Some(Cgroups::_1);
        let mut limit_or_warn = |limit: i64, support: Option<bool>, what: &str| {
            let enforced = !enforces_nothing && (support != Some(false) || engine.is_podman());
            if !enforced {
                self.warnings.push(format!("this engine cannot enforce {what}"));
            }
            enforced.then_some(limit)
        };
        let memory = settings.memory.0.cast_signed();
        let available = self.engine_cpus;
        let nano_cpus = (settings.cpus.min(available) * 1e9) as i64;
        self.host.memory = limit_or_warn(memory, info.memory_limit, "container.memory");
        if self.host.memory.is_some() {
            self.host.memory_swap = limit_or_warn(memory, info.swap_limit, "a limit on swap");
        }
        if nano_cpus > 0 {
            self.host.nano_cpus = limit_or_warn(nano_cpus, info.cpu_cfs_quota, "container.cpus");
        }
        self.host.pids_limit = limit_or_warn(settings.pids.into(), info.pids_limit, "container.pids");
        let is_chosen = settings.cpus != ContainerConfig::default().cpus;
        if is_chosen && settings.cpus > available && self.host.nano_cpus.is_some() {
            self.warnings.push(format!("container.cpus is lowered from {} to the engine's {available}", settings.cpus));
        }
    }

    /// Gives up the setting that `refusal` blames, if containers can do without it. Returns whether it did.
    pub fn relax(&mut self, refusal: &str) -> bool {
        if refusal.contains("mqueue") && self.host.ipc_mode.as_deref() == Some("host") {
            self.host.ipc_mode = Some("private".into());
            self.warnings.push("this engine refuses container.ipc = \"host\", so \"private\" is used".into());
        } else if ["cpu.max", "`cpu`"].iter().any(|sign| refusal.contains(sign)) && self.host.nano_cpus.is_some() {
            self.host.nano_cpus = None;
            self.warnings.push("this engine cannot enforce container.cpus".into());
        } else {
            return false;
        }
        true
    }

    /// Makes every container see the file `host` at the path `container`.
    pub fn add_file(&mut self, host: &Path, container: &Path) {
        self.host.mounts.get_or_insert_default().push(bind(host, container, true));
    }

    pub fn add_volume(&mut self, name: &str, container: &str, read_only: bool) {
        let mount = Mount { typ: Some(MountType::VOLUME), ..bind(Path::new(name), Path::new(container), read_only) };
        self.host.mounts.get_or_insert_default().push(mount);
    }

    /// The request that creates one container. The caller sets its image.
    pub fn create_request(
        &self,
        location: &RunLocation,
        command: &CommandSpec,
        labels: HashMap<String, String>,
    ) -> ContainerCreateBody {
        let mut host = self.host.clone();
        join_network(&mut host, &command.network);
        let mounts = location.mounts.iter().map(|mount| bind(&mount.host, &mount.container, mount.read_only));
        let all_mounts = host.mounts.get_or_insert_default();
        for mount in mounts {
            // The engine refuses two mounts at one path, and the user's own `/etc/passwd` wins.
            all_mounts.retain(|earlier| earlier.target != mount.target);
            all_mounts.push(mount);
        }
        let mut env = self.env.clone();
        env.retain(|entry| !command.env.iter().any(|(name, _)| entry.split('=').next() == Some(name)));
        env.extend(command.env.iter().map(|(name, value)| format!("{name}={value}")));
        let (uid, gid) = self.user.ids();
        let has_input = Some(command.has_input());
        ContainerCreateBody {
            // Setting an entrypoint replaces both the image's ENTRYPOINT and its CMD.
            entrypoint: Some(vec![command.program().to_owned()]),
            cmd: Some(command.argv.iter().skip(1).cloned().collect()),
            env: Some(env),
            user: Some(format!("{uid}:{gid}")),
            working_dir: Some(location.directory.to_string_lossy().into_owned()),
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

    /// The request for the container that holds a slot's network on `network`, and runs its relay. Only this
    /// container can give the network its host names.
    pub fn holder_request<'a>(
        &self,
        image: &str,
        network: &str,
        names: impl ExactSizeIterator<Item = &'a String>,
    ) -> ContainerCreateBody {
        let has_services = names.len() > 0;
        let hosts = names.map(String::as_str).chain([SLOT_HOST_NAME]).map(|name| format!("{name}:127.0.0.1"));
        let (uid, gid) = self.user.ids();
        let mut request = self.request_without_mounts(image, HOLDER_MEMORY);
        let host = request.host_config.get_or_insert_default();
        host.network_mode = Some(network.to_owned());
        host.extra_hosts = Some(hosts.collect());
        host.readonly_rootfs = Some(true);
        // A holder may still be kept when the runtime is replaced or the daemon is killed.
        host.auto_remove = Some(!has_services);
        ContainerCreateBody {
            hostname: Some(SLOT_HOST_NAME.into()),
            entrypoint: Some(egress::relay_argv()),
            env: Some(vec!["NODE_OPTIONS=".into()]),
            user: Some(format!("{uid}:{gid}")),
            working_dir: Some("/".into()),
            attach_stdin: Some(true),
            open_stdin: Some(true),
            // So the relay ends when the daemon does.
            stdin_once: Some(true),
            ..request
        }
    }

    /// The request for a service. The caller makes it join a network.
    pub fn service_request(&self, service: &ServiceConfig) -> ContainerCreateBody {
        let mut request = self.request_without_mounts(&service.image, service.memory.0.cast_signed());
        let host = request.host_config.get_or_insert_default();
        host.cap_add = Some(SERVICE_CAPABILITIES.map(String::from).into());
        host.tmpfs = Some(service.tmpfs.iter().map(|path| (path.clone(), "mode=1777".to_owned())).collect());
        if let Some(cpus) = service.cpus.filter(|_| host.nano_cpus.is_some()) {
            host.nano_cpus = Some((cpus.min(self.engine_cpus) * 1e9) as i64);
        }
        ContainerCreateBody {
            cmd: Some(service.command.clone()).filter(|command| !command.is_empty()),
            env: Some(service.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            user: service.user.clone(),
            ..request
        }
    }

    /// A container that sees nothing of this machine, with those limits that the engine can enforce.
    fn request_without_mounts(&self, image: &str, memory: i64) -> ContainerCreateBody {
        let host = HostConfig {
            mounts: None,
            group_add: None,
            ipc_mode: Some("private".into()),
            shm_size: Some(memory),
            memory: self.host.memory.and(Some(memory)),
            memory_swap: self.host.memory_swap.and(Some(memory)),
            ..self.host.clone()
        };
        ContainerCreateBody {
            image: Some(image.to_owned()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            healthcheck: self.healthcheck.clone(),
            host_config: Some(host),
            ..ContainerCreateBody::default()
        }
    }
}

pub fn join_network(host: &mut HostConfig, network: &str) {
    host.network_mode = Some(network.to_owned());
    // Under rootless Podman, a container can join another's network only from the same user namespace.
    if network.starts_with("container:") && host.userns_mode.as_deref() == Some("keep-id") {
        host.userns_mode = Some(network.to_owned());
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
        assert_eq!(ContainerUser::choose(501, 20, false, false), ContainerUser::Same(501, 20));
        assert_eq!(ContainerUser::choose(0, 0, false, false), ContainerUser::Unprivileged);
        assert_eq!(ContainerUser::choose(0, 0, true, false), ContainerUser::Unprivileged);
        assert_eq!(ContainerUser::choose(1000, 1000, true, true), ContainerUser::Kept(1000, 1000));
        assert_eq!(ContainerUser::choose(1000, 1000, false, true), ContainerUser::Mapped);
    }
}
