//! The settings of a slot's own network: what it reaches, its services, and the gateway to the model.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::settings;
use super::{Config, HostPattern, RuntimeKind, Size};

settings! {
    /// What setup, agents and checks can reach.
    NetworkConfig {
        /// Use this machine's network, give each slot its own, or allow only some hosts. By default it is `allowlist`
        /// if `allow` has entries, `open` if there are services, and otherwise `host`.
        mode: Option<NetworkMode> = None,
        /// The hosts for the `allowlist` mode, such as `"docs.example.com"`, `"git.corp:8443"` or a preset like
        /// `"@npm"`. Without a port, 443 and 80 are allowed. `"*.example.org"` matches every name below `example.org`.
        allow: Vec<HostPattern> = Vec::new(),
        /// The allowed hosts that may have a private address, such as `10.0.0.5`. Presets need no entry here.
        allow_private: Vec<HostPattern> = Vec::new(),
        /// With `"open"`, setup commands can reach every host in the `allowlist` mode.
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
        /// With `false`, API keys go into the container. You need that if your organization manages the settings of
        /// Claude Code on its server.
        enabled: bool = true,
    }
}

settings! {
    /// A server that runs beside a slot, such as a database.
    ServiceConfig {
        /// Its image, which is required. ralphd pulls it if it is missing.
        image: String = String::new(),
        /// Its variables. It gets no others, and sees none of your files.
        env: BTreeMap<String, String> = BTreeMap::new(),
        /// The arguments for the image's entrypoint.
        command: Vec<String> = Vec::new(),
        /// The user to run it as. By default it is the image's.
        #[schemars(extend("x-number-is-text" = true))]
        user: Option<String> = None,
        /// A shell command that runs in the service's container, and succeeds once the service accepts connections.
        /// Without one, a Docker service counts as ready after two seconds.
        ready: Option<String> = None,
        /// Shell commands that fill a new service, such as migrations. They run in the worktree after setup, in the
        /// order of the services' names.
        #[schemars(extend("x-shell" = true))]
        init: Vec<String> = Vec::new(),
        /// Its memory limit. It gets no swap.
        memory: Size = Size(1 << 30),
        /// Its CPU limit. By default it is `container.cpus`.
        cpus: Option<f64> = None,
        /// Folders to keep in memory, which makes a database faster.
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
