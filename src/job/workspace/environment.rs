//! The variables of setup, agents and checks.

use std::collections::BTreeMap;

use super::{CommandKind, Workspace};
use crate::config::{Config, NetworkMode, RuntimeKind};
use crate::egress::Proxy;
use crate::{github, network, sandbox};

const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// The variables that every command and agent gets, in a sandbox or in the user's own checkout.
pub fn base_variables(config: &Config, stage: &str) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::from([("CI".to_owned(), "1".to_owned())]);
    variables.extend(config.env.clone());
    variables.insert("RALPH_STAGE".to_owned(), stage.to_owned());
    variables
}

/// In a slot's own network, sends requests through the relay where they have no other way out. The services and the
/// gateway are always reached directly.
pub(super) fn add_slot_proxy(variables: &mut BTreeMap<String, String>, config: &Config) {
    if !config.has_slot_network() {
        return;
    }
    let services = config.services.keys().map(String::as_str);
    let direct: Vec<&str> =
        ["localhost", "127.0.0.1", "::1", "0.0.0.0", sandbox::SLOT_HOST_NAME].into_iter().chain(services).collect();
    let has_unreachable_proxy = network::reachable_proxies(false) != network::proxies();
    if config.network_mode() == NetworkMode::Allowlist || has_unreachable_proxy {
        variables.retain(|name, _| !name.eq_ignore_ascii_case("ALL_PROXY"));
        let own_java_options = variables.remove(JAVA_OPTIONS);
        variables.extend(Proxy::variables(&direct));
        if let Some((own, options)) = own_java_options.zip(variables.get_mut(JAVA_OPTIONS)) {
            *options = format!("{own} {options}");
        }
    } else if variables.keys().any(|name| name.to_uppercase().ends_with("_PROXY")) {
        for name in ["NO_PROXY", "no_proxy"] {
            let list: Vec<&str> = variables.get(name).map(String::as_str).into_iter().chain(direct.clone()).collect();
            variables.insert(name.to_owned(), list.join(","));
        }
    }
}

impl Workspace {
    /// The variables that every command and agent gets, if it runs on the container network `network`.
    pub fn variables(&self, stage: &str, network: &str) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        if self.is_isolated() {
            let has_host_network =
                self.config.runtime == RuntimeKind::Docker && !self.config.has_slot_network() && network == "host";
            variables.extend(network::reachable_proxies(has_host_network));
            variables.extend(sandbox::certificate_variables());
        }
        variables.extend(base_variables(&self.config, stage));
        if let Some(slug) = &self.slug {
            variables.insert("RALPH_SLUG".to_owned(), slug.clone());
        }
        variables.insert("RALPH_SLOT".to_owned(), self.slot.to_string());
        variables
    }

    /// The user's own variables that `setup.env` or `checks.env` passes on to a command of this kind.
    pub(super) fn passed_variables(&self, kind: CommandKind) -> Vec<(String, String)> {
        let names = match kind {
            CommandKind::Setup => &self.config.setup.env,
            CommandKind::Check => &self.config.checks.env,
            CommandKind::Prompt => return Vec::new(),
        };
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.host.matching(&names).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// The daemon's variables that no command or agent in this workspace may inherit.
    pub fn withheld_variables(&self) -> Vec<String> {
        github::withheld_variables(&self.config, self.slug.as_deref().unwrap_or_default())
    }
}
