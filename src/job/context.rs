//! What the supervisor and all of its jobs share.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::agent::EarlyFailures;
use super::dependencies::Dependencies;
use super::settings::{ConfigStamp, Settings, SharedSettings};
use super::stalls::Stalls;
use super::workspace::PortTurns;
use crate::agent::{self, Host};
use crate::config::Config;
use crate::events::Events;
use crate::git::{Identity, Repo};
use crate::landing::{MergeQueue, Target, Turns};
use crate::layout::Layout;
use crate::queue::Queue;
use crate::redact::Secrets;
use crate::state::pauses::Pauses;
use crate::state::spend::Spend;
use crate::state::{CheckCache, Store};

pub struct Context {
    pub layout: Layout,
    pub repo: Repo,
    pub identity: Identity,
    pub queue: Queue,
    pub store: Store,
    pub events: Events,
    pub host: Host,
    pub secrets: Secrets,
    pub target: Target,
    pub merge_queue: MergeQueue,
    pub turns: Turns,
    pub dependencies: Dependencies,
    pub check_cache: CheckCache,
    pub port_turns: Arc<PortTurns>,
    pub pauses: Pauses,
    pub early_failures: EarlyFailures,
    pub spend: Spend,
    pub settings: SharedSettings,
    /// Whether the owner has run `ralphd pause`.
    pub paused: watch::Sender<bool>,
    pub stalls: Arc<Stalls>,
    /// Asks the supervisor for another tick.
    pub wake: Arc<Notify>,
    pub shutdown: CancellationToken,
}

impl Context {
    pub fn settings(&self) -> Settings {
        self.settings.current()
    }

    pub fn config_stamp(&self) -> ConfigStamp {
        ConfigStamp::now(&self.layout, &self.repo, &self.target)
    }

    /// Adds the secrets that are new since the start, such as a refreshed login or one that `config` now uses.
    pub fn collect_secrets(&self, config: &Config) {
        self.secrets.add(agent::secrets(config, &self.host));
    }

    /// The date in the configured time zone, by which the daily cap counts.
    pub fn today(&self) -> Date {
        self.settings().config.timezone().to_datetime(Timestamp::now()).date()
    }
}
