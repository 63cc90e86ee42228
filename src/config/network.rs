//! The settings of a slot's own network: what it reaches, its services, and the gateway to the model.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::settings;
use super::{Config, HostPattern, RuntimeKind, Size};

settings! {
    /// What setup, agents and checks can reach.
    NetworkConfig {
        /// By default `allowlist` if `allow` has entries, else `open` if there are services, else `host`.
        mode: Option<NetworkMode> = None,
        /// The hosts and presets that the `allowlist` mode lets through.
        allow: Vec<HostPattern> = Vec::new(),
        /// Those allowed hosts that may have a private address.
        allow_private: Vec<HostPattern> = Vec::new(),
        /// What setup commands can reach in the `allowlist` mode.
        setup: SetupReach = SetupReach::Allowlist,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkMode {
    Host,
    Open,
    Allowlist,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SetupReach {
    Allowlist,
    Open,
}

settings! {
    /// The gateway that keeps API keys out of containers, in the `open` and `allowlist` modes.
    GatewayConfig {
        enabled: bool = true,
    }
}

settings! {
    /// A server that runs beside a slot, such as a database.
    ServiceConfig {
        image: String = String::new(),
        env: BTreeMap<String, String> = BTreeMap::new(),
        /// The arguments for the image's entrypoint.
        command: Vec<String> = Vec::new(),
        /// By default, the image's user.
        #[schemars(extend("x-number-is-text" = true))]
        user: Option<String> = None,
        /// A shell command that succeeds, in the service's container, once the service takes connections.
        ready: Option<String> = None,
        /// Commands that fill a new service, such as migrations. They run in the worktree, after setup.
        #[schemars(extend("x-shell" = true))]
        init: Vec<String> = Vec::new(),
        /// Memory for its container, with no swap on top.
        memory: Size = Size(1 << 30),
        /// By default, `container.cpus`.
        cpus: Option<f64> = None,
        /// Folders to keep in memory.
        tmpfs: Vec<String> = Vec::new(),
    }
}

impl Config {
    /// The mode in force. The host runtime has no network of its own to give.
    pub fn network_mode(&self) -> NetworkMode {
        if self.runtime == RuntimeKind::Host { NetworkMode::Host } else { self.chosen_network_mode() }
    }

    /// The mode that the settings ask for.
    pub fn chosen_network_mode(&self) -> NetworkMode {
        match self.network.mode {
            Some(mode) => mode,
            None if !self.network.allow.is_empty() => NetworkMode::Allowlist,
            None if self.services.is_empty() => NetworkMode::Host,
            None => NetworkMode::Open,
        }
    }

    /// The service that has `command` among its `init` commands.
    pub fn service_filled_by(&self, command: &str) -> Option<&str> {
        let service = self.services.iter().find(|(_, service)| service.init.iter().any(|init| init == command));
        service.map(|(name, _)| name.as_str())
    }

    pub fn has_slot_network(&self) -> bool {
        self.network_mode() != NetworkMode::Host
    }

    pub fn has_gateway(&self) -> bool {
        self.has_slot_network() && self.gateway.enabled
    }
}
