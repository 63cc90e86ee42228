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
use endpoint::{Choice, Endpoint};

pub(super) use endpoint::STANDARD_SOCKET;

const OLDEST_API: (u32, u32) = (1, 41);
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// Until a reply starts. An engine that is starting many containers at once is slow.
const REQUEST_SECONDS: u64 = 180;

#[derive(Clone)]
pub struct Engine {
    client: bollard::Docker,
    facts: Arc<Facts>,
}

struct Facts {
    endpoint: Endpoint,
    version: SystemVersion,
    info: SystemInfo,
}

/// Why an endpoint cannot be used.
enum Refusal {
    Silent(String),
    Denied,
    Unfit(String),
}

impl Refusal {
    fn explain(&self, place: &dyn fmt::Display) -> Unavailable {
        Unavailable::new(match self {
            Self::Silent(cause) => {
                format!("no container engine answers at {place}: {cause}; start Docker or Podman, or use --no-docker")
            }
            Self::Denied => format!(
                "permission denied on the container engine at {place}; \
                 join the socket's group (usually `docker`) and log in again, or use --no-docker"
            ),
            Self::Unfit(problem) => format!("the container engine at {place} {problem}"),
        })
    }
}

impl Engine {
    /// The engine that the docker CLI would use, else the first of the usual ones that answers.
    pub async fn find() -> Result<Self, Unavailable> {
        if let Some(Choice { endpoint, source }) = endpoint::chosen()? {
            return Self::greet(&endpoint).await.map_err(|why| why.explain(&format!("{endpoint} (from {source})")));
        }
        let mut refusals = Vec::new();
        for endpoint in endpoint::usual() {
            match Self::greet(&endpoint).await {
                Ok(engine) => return Ok(engine),
                Err(refusal) => refusals.push((endpoint, refusal)),
            }
        }
        // An engine that is there says more than a stale socket does.
        Err(match refusals.iter().min_by_key(|(_, refusal)| matches!(refusal, Refusal::Silent(_))) {
            Some((endpoint, refusal)) => refusal.explain(endpoint),
            None => Unavailable::new(format!(
                "no container engine found at {STANDARD_SOCKET} or the other usual sockets; \
                 start Docker or Podman, set DOCKER_HOST, or use --no-docker"
            )),
        })
    }

    async fn greet(endpoint: &Endpoint) -> Result<Self, Refusal> {
        let silent = |error: Error| Refusal::Silent(cause(&error));
        let (address, dialect) = (endpoint.to_string(), bollard::API_DEFAULT_VERSION);
        let client = match endpoint {
            Endpoint::Socket(path) => match tokio::net::UnixStream::connect(path).await {
                Ok(_) => bollard::Docker::connect_with_unix(&address, REQUEST_SECONDS, dialect),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(Refusal::Denied),
                Err(error) => Err(error.into()),
            },
            Endpoint::Loopback(_) => bollard::Docker::connect_with_http(&address, REQUEST_SECONDS, dialect),
        }
        .map_err(silent)?;

        let greeting = async {
            let version = client.version().await.map_err(silent)?;
            let api = version.api_version.as_deref().unwrap_or("unknown");
            let number = api.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
            if number < Some(OLDEST_API) {
                let (api, (major, minor)) = (text::one_line(api), OLDEST_API);
                return Err(Refusal::Unfit(format!(
                    "is too old: it has API {api}, and ralphd needs {major}.{minor} (Docker 20.10, Podman 4.3) or later"
                )));
            }
            Ok(Facts { endpoint: endpoint.clone(), version, info: client.info().await.map_err(silent)? })
        };
        let timed_out = |_| silent(Error::RequestTimeoutError);
        let facts = tokio::time::timeout(GREETING_TIMEOUT, greeting).await.map_err(timed_out)??;
        Ok(Self { client, facts: Arc::new(facts) })
    }

    /// "Docker 28.2.2 (API 1.50) at unix:///var/run/docker.sock".
    pub fn describe(&self) -> String {
        let Facts { endpoint, version, .. } = &*self.facts;
        let name = if self.is_podman() { "Podman" } else { "Docker" };
        let rootless = if self.is_rootless() { ", rootless" } else { "" };
        let [release, api] = [&version.version, &version.api_version].map(|field| field.as_deref().unwrap_or("?"));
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

    pub(crate) async fn image(&self, name: &str) -> Result<Option<ImageInspect>, Unavailable> {
        // The name becomes part of a URL.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_allowed) {
            let name = text::one_line(name);
            return Err(Unavailable::new(format!("`{name}` is not an image name; write it like my-worker:latest")));
        }
        match self.client.inspect_image(name).await {
            Ok(image) => Ok(Some(image)),
            Err(error) if status(&error) == Some(404) => Ok(None),
            Err(error) => Err(self.trouble(&format!("look up the image {name}"), &error)),
        }
    }

    pub(crate) fn client(&self) -> &bollard::Docker {
        &self.client
    }

    /// The error for a request that failed. `action` completes "could not ...".
    pub(crate) fn trouble(&self, action: &str, error: &Error) -> Unavailable {
        Unavailable::new(format!(
            "the container engine at {} could not {action}: {}",
            self.facts.endpoint,
            cause(error)
        ))
    }

    pub(super) fn info(&self) -> &SystemInfo {
        &self.facts.info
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
        let stores_at_home = self.facts.info.docker_root_dir.as_ref().is_some_and(|it| it.contains("/.local/share/"));
        let users_socket = || {
            cfg!(target_os = "linux")
                && matches!(&self.facts.endpoint, Endpoint::Socket(path) if path.metadata().is_ok_and(|it| it.uid() != 0))
        };
        self.has_security_option("rootless") || (self.is_podman() && (stores_at_home || users_socket()))
    }

    /// Docker Desktop for Linux shares files as rootless Docker does: the user's belong to root.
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

/// Asks again while Podman reports a passing state, such as `stopped`, that the client's types lack.
pub(super) async fn once_settled<T, F>(ask: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut pauses = (0..10).map(|doublings| Duration::from_millis(20 << doublings));
    loop {
        match (ask().await, pauses.next()) {
            (Err(Error::JsonDataError { .. }), Some(pause)) => tokio::time::sleep(pause).await,
            (answer, _) => return answer,
        }
    }
}

/// The HTTP status, where the engine itself refused.
pub(super) fn status(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

/// The engine's own words, or the deepest cause, on one line.
fn cause(error: &Error) -> String {
    let words = match error {
        Error::DockerResponseServerError { message: words, .. } | Error::DockerStreamError { error: words }
            if !words.is_empty() =>
        {
            words.clone()
        }
        Error::RequestTimeoutError => "it did not answer in time".into(),
        _ => {
            let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            chain.last().map(ToString::to_string).unwrap_or_default()
        }
    };
    text::shorten(&text::one_line(&words), 500).into_owned()
}
