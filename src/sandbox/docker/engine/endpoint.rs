//! Where the container engine listens.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::error::{Problem, Unavailable};
use crate::files;

pub const STANDARD_SOCKET: &str = "/var/run/docker.sock";

/// The sockets of Docker Desktop, OrbStack, Colima, Rancher Desktop and Podman's machine, relative to the
/// home folder.
const HOME_SOCKETS: [&str; 10] = [
    ".docker/run/docker.sock",
    ".docker/desktop/docker.sock",
    ".orbstack/run/docker.sock",
    ".colima/default/docker.sock",
    ".colima/docker.sock",
    ".config/colima/default/docker.sock",
    ".rd/docker.sock",
    ".local/share/containers/podman/machine/podman.sock",
    ".local/share/containers/podman/machine/qemu/podman.sock",
    ".local/share/containers/podman/machine/podman-machine-default/podman.sock",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Socket(PathBuf),
    /// `host:port` on this machine.
    Loopback(String),
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(path) => write!(f, "unix://{}", path.display()),
            Self::Loopback(address) => write!(f, "tcp://{address}"),
        }
    }
}

/// An endpoint that the user named.
pub struct ConfiguredEndpoint {
    pub endpoint: Endpoint,
    /// Where it was named, for messages: "DOCKER_HOST" or "the Docker context `x`".
    pub source: String,
}

fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The endpoint that the docker CLI would use. It tries `DOCKER_HOST`, `DOCKER_CONTEXT` and then the current
/// context.
pub fn configured() -> Result<Option<ConfiguredEndpoint>, Unavailable> {
    let (address, source, tls) = if let Some(address) = env_var("DOCKER_HOST") {
        (address, "DOCKER_HOST".to_owned(), env_var("DOCKER_TLS_VERIFY").is_some())
    } else if let Some((name, address)) = docker_context()? {
        (address, format!("the Docker context `{name}`"), false)
    } else {
        return Ok(None);
    };
    match parse(&address, tls) {
        Ok(endpoint) => Ok(Some(ConfiguredEndpoint { endpoint, source })),
        Err(problem) => {
            Err(Unavailable(Problem { cause: format!("{source} points to {address}, {}", problem.cause), ..problem }))
        }
    }
}

/// The name and address of the context in use, unless that is the default one.
fn docker_context() -> Result<Option<(String, String)>, Unavailable> {
    let Some(folder) = crate::network::docker_config_folder() else { return Ok(None) };
    // The CLI, too, goes on without a config file that it cannot read.
    let current = || Some(read_json(&folder.join("config.json"))?["currentContext"].as_str()?.to_owned());
    let name = env_var("DOCKER_CONTEXT").or_else(current).unwrap_or_default();
    if name.is_empty() || name == "default" {
        return Ok(None);
    }
    let id: String = Sha256::digest(&name).iter().map(|byte| format!("{byte:02x}")).collect();
    let meta = read_json(&folder.join("contexts/meta").join(id).join("meta.json")).unwrap_or_default();
    match meta["Endpoints"]["docker"]["Host"].as_str() {
        Some(address) => Ok(Some((name, address.to_owned()))),
        None => Err(Unavailable::with_hint(
            format!("the Docker context `{name}` is not defined in {}", folder.display()),
            "pick another with `docker context use`",
        )),
    }
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&files::if_exists(std::fs::read(path)).ok()??).ok()
}

/// The cause of an error continues the sentence "DOCKER_HOST names ADDRESS, ".
fn parse(address: &str, tls: bool) -> Result<Endpoint, Problem> {
    let remote = || {
        Problem::new(
            "a remote engine, which cannot mount this machine's files",
            "use a local engine, or run ralphd on that machine",
        )
    };
    let address = address.trim();
    let default_scheme = if address.starts_with('/') { "unix" } else { "tcp" };
    let (scheme, rest) = address.split_once("://").unwrap_or((default_scheme, address));
    match scheme {
        "unix" => Ok(Endpoint::Socket(if rest.is_empty() { STANDARD_SOCKET } else { rest }.into())),
        "ssh" => Err(remote()),
        "tcp" | "http" | "https" => {
            let authority = rest.trim_end_matches('/');
            let (host, port) =
                authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((authority, "2375"));
            let host = if host.is_empty() { "localhost" } else { host };
            let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
            if host != "localhost" && !ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified()) {
                Err(remote())
            } else if tls || scheme == "https" {
                Err(Problem::new(
                    "over TLS, which ralphd does not support for an engine",
                    "use the engine's unix:// socket",
                ))
            } else {
                Ok(Endpoint::Loopback(format!("{host}:{port}")))
            }
        }
        _ => Err(Problem::new(
            "which is not an address that ralphd can use",
            "write it like unix:///var/run/docker.sock",
        )),
    }
}

/// The sockets of the usual engines that exist on this machine, the most likely first.
pub fn well_known() -> Vec<Endpoint> {
    let runtime = env_var("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{}", nix::unistd::getuid()));
    let mut paths = vec![PathBuf::from(STANDARD_SOCKET)];
    if let Some(home) = std::env::home_dir() {
        paths.extend(HOME_SOCKETS.map(|socket| home.join(socket)));
    }
    paths.extend(["docker.sock", "podman/podman.sock"].map(|socket| Path::new(&runtime).join(socket)));
    paths.push(std::env::temp_dir().join("podman/podman-machine-default-api.sock"));
    paths.push("/run/podman/podman.sock".into());
    paths.into_iter().filter(|path| path.exists()).map(Endpoint::Socket).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_on_this_machine_are_accepted() {
        for (address, endpoint) in [
            ("unix:///a b/docker.sock", "unix:///a b/docker.sock"),
            ("/run/docker.sock", "unix:///run/docker.sock"),
            ("tcp://127.0.0.1:2376/", "tcp://127.0.0.1:2376"),
            ("localhost", "tcp://localhost:2375"),
            ("tcp://[::1]", "tcp://[::1]:2375"),
        ] {
            assert_eq!(parse(address, false).unwrap().to_string(), endpoint);
        }
        for address in ["ssh://me@build.invalid", "tcp://build.invalid:2376", "tcp://localhost.invalid", "192.0.2.1:1"]
        {
            assert!(parse(address, false).unwrap_err().to_string().contains("remote"), "{address}");
        }
        assert!(parse("tcp://localhost:2376", true).unwrap_err().to_string().contains("TLS"));
        assert!(parse("npipe:////./pipe/docker_engine", false).is_err());
    }
}
