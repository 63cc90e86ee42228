//! The proxies and certificate authorities through which this machine reaches the network. A container needs the
//! same ones, and inherits none.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::Value;
use url::{Host, Url};

/// Each proxy variable, with its key in the docker CLI's config file.
const PROXIES: [(&str, &str); 4] =
    [("HTTP_PROXY", "httpProxy"), ("HTTPS_PROXY", "httpsProxy"), ("ALL_PROXY", "allProxy"), ("NO_PROXY", "noProxy")];

/// The variable in which OpenSSL, Go, Ruby and uv look for a file of certificate authorities.
const GENERAL_CERTIFICATES: &str = "SSL_CERT_FILE";
/// The variables of programs that have a file of their own.
const OTHER_CERTIFICATES: [&str; 7] = [
    "CARGO_HTTP_CAINFO",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

/// A file of certificate authorities, and the variables that name it.
pub struct CertificateFile {
    /// A file name for its copy.
    pub name: String,
    pub contents: Vec<u8>,
    pub variables: Vec<&'static str>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The folder of the docker CLI's settings.
pub fn docker_config_folder() -> Option<PathBuf> {
    variable("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")))
}

/// The names of the proxy variables, in upper and lower case.
pub fn proxy_variables() -> Vec<String> {
    let upper = PROXIES.map(|(name, _)| name.to_owned());
    let lower = PROXIES.map(|(name, _)| name.to_lowercase());
    [upper, lower].concat()
}

/// The proxy variables, in upper and lower case. Those that are not set come from the docker CLI's config file.
pub fn proxies() -> BTreeMap<String, String> {
    let read_config = || serde_json::from_slice(&fs::read(docker_config_folder()?.join("config.json")).ok()?).ok();
    let docker_config: Value = read_config().unwrap_or_default();
    let mut proxies = BTreeMap::new();
    for (upper, key) in PROXIES {
        let lower = upper.to_lowercase();
        let configured = docker_config["proxies"]["default"][key].as_str().map(str::to_owned);
        let Some(value) = variable(upper).or_else(|| variable(&lower)).or(configured) else { continue };
        proxies.insert(lower.clone(), variable(&lower).unwrap_or_else(|| value.clone()));
        proxies.insert(upper.to_owned(), value);
    }
    proxies
}

/// The [`proxies`] that a container can reach. One on this machine's loopback needs the host's network.
pub fn reachable_proxies(has_host_network: bool) -> BTreeMap<String, String> {
    let mut proxies = proxies();
    proxies.retain(|name, value| has_host_network || name.eq_ignore_ascii_case("NO_PROXY") || !is_loopback(value));
    proxies
}

/// The passwords in the addresses of the [`proxies`].
pub fn proxy_passwords() -> Vec<String> {
    proxies().values().filter_map(|address| Some(parse(address)?.password()?.to_owned())).collect()
}

/// A proxy's address may be written without a scheme.
fn parse(address: &str) -> Option<Url> {
    let without_scheme = address.split_once("://").map_or(address, |(_, rest)| rest);
    Url::parse(&format!("http://{without_scheme}")).ok()
}

pub fn is_loopback(address: &str) -> bool {
    parse(address).is_some_and(|url| match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}

/// Call this before an HTTPS client is built.
pub fn use_ring_for_tls() {
    // This fails only if a provider is installed already.
    #[expect(deprecated, reason = "the Kubernetes client uses ring, and rustls cannot choose between two providers")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The variables that name a file of certificate authorities.
pub fn certificate_variables() -> impl Iterator<Item = &'static str> {
    [GENERAL_CERTIFICATES].into_iter().chain(OTHER_CERTIFICATES)
}

/// The certificate files that this machine's variables name. A program whose own variable is not set gets the
/// general file, because it does not have this machine's system store in a container.
pub fn certificate_files() -> Vec<CertificateFile> {
    let mut variables_by_path: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for name in certificate_variables() {
        if let Some(path) = variable(name).or_else(|| variable(GENERAL_CERTIFICATES)) {
            variables_by_path.entry(path).or_default().push(name);
        }
    }
    let read = |(path, variables): (String, Vec<&'static str>)| {
        let name = format!(".{}.pem", variables.first()?.to_lowercase());
        Some(CertificateFile { name, contents: fs::read(path).ok()?, variables })
    };
    variables_by_path.into_iter().filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_on_loopback_is_known_in_every_spelling() {
        for address in ["http://localhost:3128", "127.0.0.1:8080", "socks5://me:pw@127.0.0.2", "http://[::1]:1/"] {
            assert!(is_loopback(address), "{address}");
        }
        for address in ["http://proxy.example:3128", "localhost.example:1", "http://localhost@10.0.0.1", ""] {
            assert!(!is_loopback(address), "{address}");
        }
    }
}
