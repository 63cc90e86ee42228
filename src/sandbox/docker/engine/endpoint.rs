//! Where the container engine listens.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Unavailable;
use crate::files;

pub const STANDARD_SOCKET: &str = "/var/run/docker.sock";

/// Under the home folder: Docker Desktop, OrbStack, Colima, Rancher Desktop and Podman's machine.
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
pub struct Choice {
    pub endpoint: Endpoint,
    /// "DOCKER_HOST", or "the Docker context `x`".
    pub source: String,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// What the docker CLI would use, in its order: `DOCKER_HOST`, `DOCKER_CONTEXT`, the current context.
pub fn chosen() -> Result<Option<Choice>, Unavailable> {
    let (address, source, tls) = if let Some(address) = variable("DOCKER_HOST") {
        (address, "DOCKER_HOST".to_owned(), variable("DOCKER_TLS_VERIFY").is_some())
    } else if let Some((name, address)) = context()? {
        (address, format!("the Docker context `{name}`"), false)
    } else {
        return Ok(None);
    };
    match parse(&address, tls) {
        Ok(endpoint) => Ok(Some(Choice { endpoint, source })),
        Err(problem) => Err(Unavailable::new(format!("{source} names {address}, {problem}"))),
    }
}

/// The name and address of the context in use, unless that is the default one.
fn context() -> Result<Option<(String, String)>, Unavailable> {
    let folder = variable("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let Some(folder) = folder else { return Ok(None) };
    // The CLI, too, goes on without a config file that it cannot read.
    let current = || Some(read_json(&folder.join("config.json"))?["currentContext"].as_str()?.to_owned());
    let Some(name) = variable("DOCKER_CONTEXT").or_else(current).filter(|name| !matches!(&**name, "" | "default"))
    else {
        return Ok(None);
    };
    let id: String = Sha256::digest(&name).iter().map(|byte| format!("{byte:02x}")).collect();
    let meta = read_json(&folder.join("contexts/meta").join(id).join("meta.json")).unwrap_or_default();
    match meta["Endpoints"]["docker"]["Host"].as_str() {
        Some(address) => Ok(Some((name, address.to_owned()))),
        None => Err(Unavailable::new(format!(
            "the Docker context `{name}` is not defined in {}; pick another with `docker context use`",
            folder.display()
        ))),
    }
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&files::if_exists(std::fs::read(path)).ok()??).ok()
}

fn parse(address: &str, tls: bool) -> Result<Endpoint, &'static str> {
    const REMOTE: &str = "a remote engine, which cannot mount this machine's files; \
        use a local engine, or run ralphd on that machine";
    let address = address.trim();
    let (scheme, rest) =
        address.split_once("://").unwrap_or((if address.starts_with('/') { "unix" } else { "tcp" }, address));
    match scheme {
        "unix" => Ok(Endpoint::Socket(if rest.is_empty() { STANDARD_SOCKET } else { rest }.into())),
        "ssh" => Err(REMOTE),
        "tcp" | "http" | "https" => {
            let authority = rest.trim_end_matches('/');
            let (host, port) =
                authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((authority, "2375"));
            let host = if host.is_empty() { "localhost" } else { host };
            let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
            if host != "localhost" && !ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified()) {
                Err(REMOTE)
            } else if tls || scheme == "https" {
                Err("over TLS, which ralphd does not speak to an engine; name the engine's unix:// socket")
            } else {
                Ok(Endpoint::Loopback(format!("{host}:{port}")))
            }
        }
        _ => Err("which is not an address that ralphd can use; write it like unix:///var/run/docker.sock"),
    }
}

/// The sockets of the usual engines that exist on this machine, likeliest first.
pub fn usual() -> Vec<Endpoint> {
    let runtime = variable("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{}", nix::unistd::getuid()));
    let mut paths = vec![PathBuf::from(STANDARD_SOCKET)];
    paths.extend(std::env::home_dir().iter().flat_map(|home| HOME_SOCKETS.map(|socket| home.join(socket))));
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
            assert!(parse(address, false).unwrap_err().contains("remote"), "{address}");
        }
        assert!(parse("tcp://localhost:2376", true).unwrap_err().contains("TLS"));
        assert!(parse("npipe:////./pipe/docker_engine", false).is_err());
    }
}
