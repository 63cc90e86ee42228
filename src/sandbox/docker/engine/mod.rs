//! The container engine: finding it, and what it can do.

mod endpoint;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bollard::errors::Error;
use bollard::models::{ImageInspect, SystemInfo, SystemVersion};

use crate::error::Unavailable;
use crate::text;
use endpoint::{ConfiguredEndpoint, Endpoint};

pub(super) use endpoint::STANDARD_SOCKET;

const OLDEST_API: (u32, u32) = (1, 41);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for the start of a reply. An engine that is starting many containers at once is slow.
const REQUEST_TIMEOUT_SECS: u64 = 180;

#[derive(Clone)]
pub struct Engine {
    client: bollard::Docker,
    facts: Arc<EngineFacts>,
}

struct EngineFacts {
    endpoint: Endpoint,
    version: SystemVersion,
    info: SystemInfo,
}

/// Why an endpoint cannot be used.
enum ConnectError {
    NoAnswer(String),
    PermissionDenied,
    TooOld { api: String },
}

impl ConnectError {
    fn explain(&self, endpoint: &dyn fmt::Display) -> Unavailable {
        match self {
            Self::NoAnswer(cause) => Unavailable::with_hint(
                format!("no container engine answers at {endpoint}: {cause}"),
                "start Docker or Podman, or use --no-docker",
            ),
            Self::PermissionDenied => Unavailable::with_hint(
                format!("permission denied on the container engine at {endpoint}"),
                "join the socket's group (usually `docker`) and log in again, or use --no-docker",
            ),
            Self::TooOld { api } => {
                let (major, minor) = OLDEST_API;
                Unavailable::new(format!(
                    "the container engine at {endpoint} is too old: it has API {api}, and ralphd needs \
                     {major}.{minor} (Docker 20.10, Podman 4.3) or later"
                ))
            }
        }
    }
}

impl Engine {
    /// The engine that the docker CLI would use, or else the first well-known one that answers.
    pub async fn find() -> Result<Self, Unavailable> {
        if let Some(ConfiguredEndpoint { endpoint, source }) = endpoint::configured()? {
            let connected = Self::connect(&endpoint).await;
            return connected.map_err(|error| error.explain(&format!("{endpoint} (from {source})")));
        }
        let mut errors = Vec::new();
        for endpoint in endpoint::well_known() {
            match Self::connect(&endpoint).await {
                Ok(engine) => return Ok(engine),
                Err(error) => errors.push((endpoint, error)),
            }
        }
        // The error from an engine that exists is more useful than that from a stale socket.
        Err(match errors.iter().min_by_key(|(_, error)| matches!(error, ConnectError::NoAnswer(_))) {
            Some((endpoint, error)) => error.explain(endpoint),
            None => Unavailable::with_hint(
                format!("no container engine found at {STANDARD_SOCKET} or the other usual sockets"),
                "start Docker or Podman, set DOCKER_HOST, or use --no-docker",
            ),
        })
    }

    async fn connect(endpoint: &Endpoint) -> Result<Self, ConnectError> {
        let no_answer = |error: Error| ConnectError::NoAnswer(cause(&error));
        let address = endpoint.to_string();
        let api_version = bollard::API_DEFAULT_VERSION;
        let client = match endpoint {
            Endpoint::Socket(path) => match tokio::net::UnixStream::connect(path).await {
                Ok(_) => bollard::Docker::connect_with_unix(&address, REQUEST_TIMEOUT_SECS, api_version),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    return Err(ConnectError::PermissionDenied);
                }
                Err(error) => Err(error.into()),
            },
            Endpoint::Loopback(_) => bollard::Docker::connect_with_http(&address, REQUEST_TIMEOUT_SECS, api_version),
        };
        let client = client.map_err(no_answer)?;

        let read_facts = async {
            let version = client.version().await.map_err(no_answer)?;
            let api = version.api_version.as_deref().unwrap_or("unknown");
            let number = api.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
            if number < Some(OLDEST_API) {
                return Err(ConnectError::TooOld { api: text::one_line(api).into_owned() });
            }
            Ok(EngineFacts { endpoint: endpoint.clone(), version, info: client.info().await.map_err(no_answer)? })
        };
        let timed_out = |_| no_answer(Error::RequestTimeoutError);
        let facts = tokio::time::timeout(CONNECT_TIMEOUT, read_facts).await.map_err(timed_out)??;
        Ok(Self { client, facts: Arc::new(facts) })
    }

    /// For example "Docker 28.2.2 (API 1.50) at unix:///var/run/docker.sock".
    pub fn describe(&self) -> String {
        let EngineFacts { endpoint, version, .. } = &*self.facts;
        let name = if self.is_podman() { "Podman" } else { "Docker" };
        let rootless = if self.is_rootless() { ", rootless" } else { "" };
        let release = version.version.as_deref().unwrap_or("?");
        let api = version.api_version.as_deref().unwrap_or("?");
        format!("{name} {release} (API {api}{rootless}) at {endpoint}")
    }

    /// The CPUs that containers share, which on a Mac are the virtual machine's.
    pub fn cpus(&self) -> Option<u32> {
        self.facts.info.ncpu.and_then(|cpus| cpus.try_into().ok()).filter(|cpus| *cpus > 0)
    }

    /// The bytes of memory that containers share.
    pub fn memory(&self) -> Option<u64> {
        self.facts.info.mem_total.and_then(|bytes| bytes.try_into().ok()).filter(|bytes| *bytes > 0)
    }

    pub async fn has_image(&self, name: &str) -> Result<bool, Unavailable> {
        Ok(self.image(name).await?.is_some())
    }

    pub(super) async fn image(&self, name: &str) -> Result<Option<ImageInspect>, Unavailable> {
        // The name becomes part of a URL.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_allowed) {
            let name = text::one_line(name);
            return Err(Unavailable::with_hint(
                format!("`{name}` is not an image name"),
                "write it like my-worker:latest",
            ));
        }
        match self.client.inspect_image(name).await {
            Ok(image) => Ok(Some(image)),
            Err(error) if http_status(&error) == Some(404) => Ok(None),
            Err(error) => Err(self.request_error(&format!("look up the image {name}"), &error)),
        }
    }

    pub(super) fn client(&self) -> &bollard::Docker {
        &self.client
    }

    /// The error for a request that failed. `action` completes "could not ...".
    pub(super) fn request_error(&self, action: &str, error: &Error) -> Unavailable {
        Unavailable::new(format!(
            "the container engine at {} could not {action}: {}",
            self.facts.endpoint,
            cause(error)
        ))
    }

    /// The error for a container that the engine refuses to start.
    pub(super) fn start_error(&self, error: &Error) -> Unavailable {
        let mut refusal = self.request_error("start a container", error);
        if self.is_snap() && ["not permitted", "permission denied"].iter().any(|sign| refusal.0.cause.contains(sign)) {
            let hint = "this is the Docker snap, which does not allow ralphd's container restrictions, so install \
                        Docker from its official packages";
            refusal.0.hint = Some(hint.into());
        }
        refusal
    }

    pub(super) fn info(&self) -> &SystemInfo {
        &self.facts.info
    }

    /// The processor, by the name that images use, such as `amd64`.
    pub(super) fn architecture(&self) -> &str {
        self.facts.version.arch.as_deref().unwrap_or("amd64")
    }

    fn is_snap(&self) -> bool {
        self.facts.info.docker_root_dir.as_ref().is_some_and(|dir| dir.starts_with("/var/snap/"))
    }

    pub(super) fn is_podman(&self) -> bool {
        self.facts.version.components.iter().flatten().any(|component| component.name.contains("Podman"))
    }

    pub(super) fn has_security_option(&self, name: &str) -> bool {
        let mut options = self.facts.info.security_options.iter().flatten();
        options.any(|option| option.split(',').any(|field| field.strip_prefix("name=") == Some(name)))
    }

    pub(super) fn is_rootless(&self) -> bool {
        // Older Podman says so only in a field of its own, which the client's types drop.
        let stores_at_home = self.facts.info.docker_root_dir.as_ref().is_some_and(|dir| dir.contains("/.local/share/"));
        let is_socket_of_a_user = || {
            cfg!(target_os = "linux")
                && matches!(&self.facts.endpoint, Endpoint::Socket(path) if path.metadata().is_ok_and(|socket| socket.uid() != 0))
        };
        self.has_security_option("rootless") || (self.is_podman() && (stores_at_home || is_socket_of_a_user()))
    }

    /// On a Mac every engine is. Elsewhere, Docker Desktop is the usual one.
    pub(super) fn is_in_virtual_machine(&self) -> bool {
        cfg!(target_os = "macos") || self.info().operating_system.as_deref() == Some("Docker Desktop")
    }

    /// Whether `localhost` on the engine's host network is this machine's. In a virtual machine or under rootless
    /// Docker it is not, although OrbStack joins the two.
    pub(in crate::sandbox) fn has_real_host_network(&self) -> bool {
        let is_orbstack = self.info().operating_system.as_deref() == Some("OrbStack");
        let is_rootless_docker = self.is_rootless() && !self.is_podman();
        is_orbstack || !(self.is_in_virtual_machine() || is_rootless_docker)
    }

    /// Docker Desktop for Linux shares files as rootless Docker does: in a container, the user's files belong
    /// to root.
    pub(super) fn is_linux_desktop(&self) -> bool {
        cfg!(target_os = "linux")
            && matches!(&self.facts.endpoint, Endpoint::Socket(path) if path.ends_with(".docker/desktop/docker.sock"))
    }

    /// The engine's socket as the engine's own machine sees it, and the group that may use it.
    pub(super) fn socket_to_share(&self) -> (PathBuf, u32) {
        let in_a_vm =
            !cfg!(target_os = "linux") || self.facts.info.operating_system.as_deref() == Some("Docker Desktop");
        let path = match &self.facts.endpoint {
            Endpoint::Socket(path) if !in_a_vm => path.clone(),
            _ => STANDARD_SOCKET.into(),
        };
        let group = if in_a_vm { 0 } else { path.metadata().map_or(0, |socket| socket.gid()) };
        (path, group)
    }
}

/// Repeats a request while Podman reports a short-lived state, such as `stopped`, that the client cannot parse.
pub(super) async fn retry_unknown_state<T, F>(request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut delays = (0..10).map(|doublings| Duration::from_millis(20 << doublings));
    loop {
        match (request().await, delays.next()) {
            (Err(Error::JsonDataError { .. }), Some(delay)) => tokio::time::sleep(delay).await,
            (answer, _) => return answer,
        }
    }
}

/// The HTTP status, if the engine itself refused the request.
pub(super) fn http_status(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

/// The engine's own message, or else the root cause, on one line.
fn cause(error: &Error) -> String {
    let message = match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message }
            if !message.is_empty() =>
        {
            message.clone()
        }
        Error::RequestTimeoutError => "it did not answer in time".into(),
        _ => {
            let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            chain.last().map(ToString::to_string).unwrap_or_default()
        }
    };
    text::shorten(&text::one_line(&message), 500).into_owned()
}
