//! How an agent in a slot's own network reaches its model: through the gateway with a token, or directly with the
//! credential itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use memchr::memmem;
use url::Url;

use super::launch::without_credentials;
use super::providers::Provider;
use super::secrets::MIN_SECRET_CHARS;
use crate::config::{Config, Destination, HostPattern};
use crate::egress::{Credential, Route};
use crate::error::Problem;
use crate::network;
use crate::text::random_token;

#[derive(Default)]
pub struct ModelRoutes {
    /// What the gateway forwards.
    pub gateway: Vec<Route>,
    /// The hosts that the agent reaches by itself.
    pub direct: Vec<HostPattern>,
    has_slot_network: bool,
    has_gateway: bool,
}

impl ModelRoutes {
    pub(super) fn new(config: &Config) -> Self {
        Self { has_slot_network: config.has_slot_network(), has_gateway: config.has_gateway(), ..Self::default() }
    }

    /// Plans the way to `provider`, at `base_url` if the user has set one. `keys` are the API keys to keep outside.
    /// Without any, the agent sends its own credential. Returns the base URL to give the CLI, if that changes.
    pub(super) fn add(
        &mut self,
        provider: &Provider,
        base_url: Option<&str>,
        keys: &[&str],
    ) -> Result<Option<String>, Problem> {
        if !self.has_slot_network {
            return Ok(None);
        }
        let upstream = provider.upstream(base_url);
        let Some(url) = Url::parse(&upstream).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            let shown = without_credentials(base_url.unwrap_or_default());
            return Err(Problem::new(format!("the base URL {shown} is not a valid URL"), "start it with https://"));
        };
        let keys = if self.has_gateway { keys } else { &[] };
        // In the slot, `localhost` is the slot itself. So a server on this machine is reached through the gateway too.
        if keys.is_empty() && !network::is_loopback(&upstream) {
            self.allow_url(&upstream);
            return Ok(None);
        }
        let credentials = keys.iter().map(|key| Ok(Credential { token: new_token()?, key: key.trim().to_owned() }));
        let credentials = credentials.collect::<Result<_, Problem>>()?;
        let route = Route { provider: provider.name, api: provider.api, upstream: url, credentials };
        let address = route.address();
        self.gateway.push(route);
        Ok(Some(address))
    }

    pub(super) fn allow(&mut self, hosts: &[&str]) {
        self.direct.extend(hosts.iter().filter_map(|host| host.parse().ok()));
    }

    pub(super) fn allow_url(&mut self, url: &str) {
        let destination = Url::parse(url).ok().as_ref().and_then(Destination::of_url);
        self.direct.extend(destination.as_ref().map(HostPattern::exactly));
    }

    /// Whether the gateway holds every credential of the run.
    pub fn keep_keys_outside(&self) -> bool {
        let has_keys = |route: &Route| !route.credentials.is_empty();
        self.direct.is_empty() && !self.gateway.is_empty() && self.gateway.iter().all(has_keys)
    }

    /// Puts each token in the place of its key, wherever the user's settings have repeated the key.
    pub(super) fn hide_keys(&self, env: &mut BTreeMap<String, String>, files: &mut BTreeMap<PathBuf, Vec<u8>>) {
        for Credential { token, key } in self.gateway.iter().flat_map(|route| &route.credentials) {
            // A short key, as local servers take, may also be a part of other text.
            let is_short = key.len() < MIN_SECRET_CHARS;
            for value in env.values_mut() {
                if value.trim() == key {
                    value.clone_from(token);
                } else if !is_short {
                    *value = value.replace(key, token);
                }
            }
            let quote = |text: &String| if is_short { format!("\"{text}\"") } else { text.clone() };
            for bytes in files.values_mut().filter(|bytes| memmem::find(bytes, key.as_bytes()).is_some()) {
                *bytes = String::from_utf8_lossy(bytes).replace(&quote(key), &quote(token)).into_bytes();
            }
        }
    }
}

fn new_token() -> Result<String, Problem> {
    let token = random_token().map_err(|error| Problem::without_hint(format!("cannot create a token: {error}")))?;
    Ok(format!("ralphd-run-{token}"))
}
