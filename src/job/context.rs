//! What the supervisor and all of its jobs share.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use jiff::civil::Date;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::phase::Stalls;
use crate::agent::Host;
use crate::config::Config;
use crate::events::Events;
use crate::git::{Identity, Repo};
use crate::landing::{MergeQueue, Target};
use crate::layout::Layout;
use crate::queue::Queue;
use crate::redact::Secrets;
use crate::sandbox::Runtime;
use crate::state::pauses::Pauses;
use crate::state::spend::Spend;
use crate::state::{CheckCache, Store};
use crate::sync::lock;
use crate::text;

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
    pub check_cache: CheckCache,
    pub pauses: Pauses,
    pub spend: Spend,
    /// A reload replaces these.
    pub settings: Mutex<Settings>,
    /// Whether the owner has run `ralphd pause`.
    pub paused: watch::Sender<bool>,
    pub stalls: Arc<Stalls>,
    /// Asks the supervisor for another tick.
    pub wake: Arc<Notify>,
    pub shutdown: CancellationToken,
}

#[derive(Clone)]
pub struct Settings {
    pub config: Arc<Config>,
    pub runtime: Arc<dyn Runtime>,
}

impl Settings {
    /// Changes with any setting or image that could turn a red target green.
    pub fn digest(&self) -> String {
        let config = Config { workers: 1, poll: Config::default().poll, ..Config::clone(&self.config) };
        text::digest([config.to_toml().unwrap_or_default(), self.runtime.identity()])
    }
}

impl Context {
    pub fn settings(&self) -> Settings {
        lock(&self.settings).clone()
    }

    /// The date in the configured time zone, by which the daily cap counts.
    pub fn today(&self) -> Date {
        self.settings().config.timezone().to_datetime(Timestamp::now()).date()
    }
}
