//! Which hosts a command may reach, and at which addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::config::{Destination, HostPattern, NetworkConfig};

#[derive(Clone)]
pub struct Allowlist {
    /// `None` allows every host, as the `open` mode does.
    hosts: Option<Vec<HostPattern>>,
    private: Vec<HostPattern>,
}

/// A destination that a command was kept from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Refusal {
    pub destination: Destination,
    is_listed: bool,
    is_private: bool,
}

impl Refusal {
    /// The settings that would have to name the destination.
    fn keys(&self) -> &'static str {
        match (self.is_listed, self.is_private) {
            (true, _) => "network.allow_private",
            (false, true) => "network.allow and network.allow_private",
            (false, false) => "network.allow",
        }
    }

    /// A sentence for each refusal. If the same settings would end many, those share one.
    pub fn describe_all(refusals: &BTreeSet<Self>) -> Vec<String> {
        const MAX_SENTENCES: usize = 3;
        let mut groups: BTreeMap<&str, Vec<&Self>> = BTreeMap::new();
        for refusal in refusals {
            groups.entry(refusal.keys()).or_default().push(refusal);
        }
        let describe = |(keys, group): (&str, Vec<&Self>)| {
            if group.len() <= MAX_SENTENCES {
                return group.iter().map(ToString::to_string).collect();
            }
            let entry = |refusal: &&Self| match refusal.destination.entry() {
                preset @ HostPattern::Preset(_) => format!("\"{preset}\" (for {})", refusal.destination.host()),
                entry => format!("\"{entry}\""),
            };
            let entries = group.iter().map(entry).collect::<Vec<_>>().join(", ");
            vec![format!("the network refused {} hosts; to allow them, add {entries} to {keys}", group.len())]
        };
        groups.into_iter().flat_map(describe).collect()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = if self.is_listed { ", which has a private address" } else { "" };
        let (entry, keys) = (self.destination.entry(), self.keys());
        write!(f, "the network refused {}{reason}; to allow it, add \"{entry}\" to {keys}", self.destination)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Public,
    /// A company's or a home's network.
    Private,
    ThisMachine,
    /// Where a cloud serves a machine's own credentials, and addresses that are no single host.
    Special,
}

impl Scope {
    fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            address if address.is_loopback() => Self::ThisMachine,
            address if address.is_multicast() || address.is_unspecified() => Self::Special,
            IpAddr::V4(v4) => match v4.octets() {
                [0 | 240.., ..] | [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16] => Self::Special,
                [100, 64..128, ..] => Self::Private,
                _ if v4.is_private() => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(v6) => match v6.segments() {
                [0xfd00, 0xec2, ..] => Self::Special,
                // NAT64 puts an IPv4 address at the end.
                [0x64, 0xff9b, ..] => Self::of(IpAddr::V4((v6.to_bits() as u32).into())),
                _ if v6.is_unicast_link_local() => Self::Special,
                _ if v6.is_unique_local() => Self::Private,
                _ => Self::Public,
            },
        }
    }
}

impl Allowlist {
    pub fn named(config: &NetworkConfig) -> Self {
        Self { hosts: Some(config.allow.clone()), private: config.allow_private.clone() }
    }

    pub fn any_host(config: &NetworkConfig) -> Self {
        Self { hosts: None, private: config.allow_private.clone() }
    }

    /// Also allows these, at any address. They come from the user's own settings, such as a model's base URL.
    #[must_use]
    pub fn with_trusted(mut self, trusted: &[HostPattern]) -> Self {
        self.private.extend_from_slice(trusted);
        if let Some(hosts) = &mut self.hosts {
            hosts.extend_from_slice(trusted);
        }
        self
    }

    /// This comes before DNS, since a name that is looked up can carry data out.
    pub(super) fn check_name(&self, destination: &Destination) -> Result<(), Refusal> {
        if self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(|host| host.matches(destination))) {
            return Ok(());
        }
        let literal = destination.host().trim_matches(['[', ']']).parse();
        let is_private = destination.host() == "localhost" || literal.is_ok_and(|ip| Scope::of(ip) != Scope::Public);
        Err(Refusal { destination: destination.clone(), is_listed: false, is_private })
    }

    pub(super) fn check_address(&self, destination: &Destination, address: IpAddr) -> Result<(), Refusal> {
        let is_preset = matches!(destination.entry(), HostPattern::Preset(_));
        let is_usual = match Scope::of(address) {
            Scope::Public => true,
            Scope::Private => is_preset || self.hosts.is_none(),
            Scope::ThisMachine => is_preset,
            Scope::Special => false,
        };
        if is_usual || self.private.iter().any(|host| host.matches(destination)) {
            return Ok(());
        }
        Err(Refusal { destination: destination.clone(), is_listed: true, is_private: true })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reaches(list: &Allowlist, host: &str, address: &str) -> bool {
        let destination = Destination::new(host, 443).unwrap();
        list.check_name(&destination).is_ok() && list.check_address(&destination, address.parse().unwrap()).is_ok()
    }

    fn config() -> NetworkConfig {
        toml::from_str("allow = ['@pypi', '*.test']\nallow_private = ['inner.test', 'unlisted.example']").unwrap()
    }

    #[test]
    fn a_private_address_needs_its_own_entry() {
        let list = Allowlist::named(&config());
        let private = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "100.64.0.1", "169.254.0.9", "::1", "fd12::1", "fe80::1"];
        for address in private.into_iter().chain(["::ffff:192.168.0.1", "64:ff9b::a00:1"]) {
            assert!(!reaches(&list, "outer.test", address) && reaches(&list, "inner.test", address), "{address}");
        }
        assert!(reaches(&list, "outer.test", "192.0.2.1") && !reaches(&list, "unlisted.example", "192.0.2.1"));
    }

    #[test]
    fn a_preset_may_be_a_private_mirror() {
        let list = Allowlist::named(&config());
        assert!(reaches(&list, "pypi.org", "10.1.2.3") && !reaches(&list, "pypi.org", "169.254.0.9"));
        // A DNS filter gives this answer for a name that it blocks.
        assert!(!reaches(&list, "pypi.org", "0.0.0.0"));
    }

    #[test]
    fn an_open_list_still_keeps_this_machine_out() {
        let list = Allowlist::any_host(&config());
        assert!(reaches(&list, "any.example", "10.1.2.3") && !reaches(&list, "any.example", "127.0.0.1"));
    }
}
