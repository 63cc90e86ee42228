//! The entries of `network.allow`: hosts, and presets for the package registries.

use std::fmt;
use std::str::FromStr;

use crate::error::Problem;
use crate::text;

pub(super) const HOST_HINT: &str = "write it like \"example.com\", \"*.example.com\", \"git.corp:8443\" or \"@npm\"";

/// The ports of an entry that names none.
const WEB_PORTS: [u16; 2] = [443, 80];

#[derive(Debug, PartialEq, Eq)]
pub struct Preset {
    pub name: &'static str,
    hosts: &'static [&'static str],
}

/// A preset's host may resolve to a private mirror. So no preset has a wildcard, under which a stranger could own
/// a name.
const PRESETS: [Preset; 8] = [
    Preset { name: "cargo", hosts: &["crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"] },
    Preset { name: "conda", hosts: &["conda.anaconda.org", "api.anaconda.org", "repo.anaconda.com"] },
    Preset {
        name: "github",
        hosts: &[
            "github.com",
            "api.github.com",
            "codeload.github.com",
            "raw.githubusercontent.com",
            "objects.githubusercontent.com",
            "release-assets.githubusercontent.com",
            "github-cloud.githubusercontent.com",
        ],
    },
    // The module proxy sends large files to Google's storage.
    Preset { name: "go", hosts: &["proxy.golang.org", "sum.golang.org", "storage.googleapis.com"] },
    Preset {
        name: "maven",
        hosts: &[
            "repo.maven.apache.org",
            "repo1.maven.org",
            "plugins.gradle.org",
            "plugins-artifacts.gradle.org",
            "services.gradle.org",
            "downloads.gradle.org",
        ],
    },
    // Native modules are built against headers from nodejs.org.
    Preset { name: "npm", hosts: &["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "nodejs.org"] },
    Preset { name: "pypi", hosts: &["pypi.org", "pypi.python.org", "files.pythonhosted.org"] },
    Preset { name: "rubygems", hosts: &["rubygems.org", "index.rubygems.org"] },
];

/// A host and a port that a command asks for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Destination {
    /// In lower case. An IPv6 address is in brackets.
    host: String,
    pub port: u16,
}

impl Destination {
    /// `None` if `host` is neither a plain name nor an address. All spellings of one address give the same result.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: normalize(host)?, port })
    }

    pub fn of_url(url: &url::Url) -> Option<Self> {
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// The usual entry that allows this: its preset, or else its own name.
    pub fn entry(&self) -> HostPattern {
        let preset = PRESETS.iter().map(HostPattern::Preset).find(|preset| preset.matches(self));
        let port = Some(self.port).filter(|port| !WEB_PORTS.contains(port));
        preset.unwrap_or_else(|| HostPattern::Host { name: self.host.clone(), port })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn normalize(host: &str) -> Option<String> {
    const MAX_NAME_LENGTH: usize = 253;
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match url::Host::parse(host.strip_suffix('.').unwrap_or(host)).ok()? {
        url::Host::Domain(name) => (name.len() <= MAX_NAME_LENGTH && name.split('.').all(is_label)).then_some(name),
        address => Some(address.to_string()),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostPattern {
    Preset(&'static Preset),
    /// A name that starts with `*.` stands for every name below the rest.
    Host {
        name: String,
        port: Option<u16>,
    },
}

impl HostPattern {
    pub fn exactly(destination: &Destination) -> Self {
        Self::Host { name: destination.host.clone(), port: Some(destination.port) }
    }

    pub fn matches(&self, destination: &Destination) -> bool {
        let is_web = WEB_PORTS.contains(&destination.port);
        match self {
            Self::Preset(preset) => is_web && preset.hosts.contains(&destination.host()),
            Self::Host { name, port } => {
                let has_name = match name.strip_prefix('*') {
                    Some(ending) => destination.host.ends_with(ending),
                    None => destination.host == *name,
                };
                has_name && port.map_or(is_web, |port| port == destination.port)
            }
        }
    }
}

impl FromStr for HostPattern {
    type Err = Problem;

    fn from_str(written: &str) -> Result<Self, Problem> {
        let lower = written.trim().to_lowercase();
        let shown = text::one_line(written);
        if let Some(name) = lower.strip_prefix('@') {
            return PRESETS.iter().find(|preset| preset.name == name).map(Self::Preset).ok_or_else(|| {
                let names = PRESETS.map(|preset| format!("@{}", preset.name)).join(", ");
                Problem::new(format!("`{shown}` is not one of the presets {names}"), HOST_HINT)
            });
        }
        if PRESETS.iter().any(|preset| preset.name == lower) {
            return Err(Problem::new(format!("`{shown}` is not a host"), format!("write the preset as \"@{lower}\"")));
        }
        // The message does not repeat the entry, because it may hold a password.
        if lower.contains('@') {
            return Err(Problem::new("a host cannot have a user or a password", HOST_HINT));
        }
        // People paste the address from their browser.
        let bare = lower.trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
        let parse = || {
            let (host, port) = match bare.rsplit_once(':').filter(|_| !bare.ends_with(']')) {
                Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port > 0)?)),
                None => (bare, None),
            };
            let name = match host.strip_prefix("*.") {
                // A lone number would be read as an address.
                None if host.parse::<u32>().is_ok() => return None,
                Some(parent) => format!("*.{}", normalize(parent)?),
                None => normalize(host)?,
            };
            Some(Self::Host { name, port })
        };
        parse().ok_or_else(|| Problem::new(format!("`{shown}` is not a host"), HOST_HINT))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preset(preset) => write!(f, "@{}", preset.name),
            Self::Host { name, port: Some(port) } => write!(f, "{name}:{port}"),
            Self::Host { name, port: None } => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(entry: &str, host: &str, port: u16) -> bool {
        entry.parse::<HostPattern>().unwrap().matches(&Destination::new(host, port).unwrap())
    }

    #[test]
    fn an_entry_without_a_port_is_for_the_web_only() {
        assert!(allows("example.com", "example.com", 443) && allows("example.com", "example.com", 80));
        assert!(!allows("example.com", "example.com", 22) && !allows("@pypi", "pypi.org", 22));
        assert!(allows("git.corp:8443", "git.corp", 8443) && !allows("git.corp:8443", "git.corp", 443));
    }

    #[test]
    fn a_wildcard_covers_only_names_below() {
        assert!(allows("*.example.com", "a.b.example.com", 443));
        for host in ["example.com", "badexample.com", "a.example.com.evil.test"] {
            assert!(!allows("*.example.com", host, 443), "{host}");
        }
    }

    #[test]
    fn every_spelling_of_a_host_is_the_same_host() {
        assert!(allows(" HTTPS://Example.COM/ ", "EXAMPLE.com.", 443));
        assert!(allows("127.0.0.1", "0x7f.1", 80) && allows("[::1]:81", "[0:0::1]", 81));
        assert!(allows("bücher.example", "xn--bcher-kva.example", 443));
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for entry in [
            "",
            "*",
            "a*.com",
            "example.com/path",
            "a:0",
            "a:http",
            "me@a.com",
            "10.0.0.0/8",
            "@pip",
            "a b",
            "pypi",
            "443",
        ] {
            assert!(entry.parse::<HostPattern>().is_err(), "{entry}");
        }
        assert_eq!(Destination::new("$(id).example", 443), None);
    }

    #[test]
    fn the_suggested_entry_allows_its_host() {
        for (host, port, entry) in [("pypi.org", 443, "@pypi"), ("a.test", 80, "a.test"), ("a.test", 22, "a.test:22")] {
            assert_eq!(Destination::new(host, port).unwrap().entry().to_string(), entry);
            assert!(allows(entry, host, port));
        }
    }
}
