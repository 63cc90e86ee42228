//! What all jobs share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::agent::Host;
use crate::config::Config;
use crate::events::{EventKind, Events, PauseScope};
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
    /// Replaced by a reload.
    pub settings: Mutex<Settings>,
    /// The owner's `pause`.
    pub paused: watch::Sender<bool>,
    /// The slots that wait for the engine, the disk or the remote.
    pub stalled: Mutex<BTreeMap<usize, String>>,
    /// Asks the supervisor to look again.
    pub wake: Arc<Notify>,
    pub shutdown: CancellationToken,
}

#[derive(Clone)]
pub struct Settings {
    pub config: Arc<Config>,
    pub runtime: Arc<dyn Runtime>,
}

impl Settings {
    /// Changes with anything that could turn a red target green.
    pub fn digest(&self) -> String {
        let config = Config { workers: 1, poll: Config::default().poll, ..Config::clone(&self.config) };
        text::digest([config.to_toml().unwrap_or_default(), self.runtime.identity()])
    }
}

impl Context {
    pub fn settings(&self) -> Settings {
        lock(&self.settings).clone()
    }

    pub fn today(&self) -> Date {
        self.settings().config.timezone().to_datetime(Timestamp::now()).date()
    }

    /// Ends a provider's pause once its time is up, since a run has got through.
    pub fn provider_works(&self, provider: &str) -> Result<()> {
        let lifted = self.pauses.change(|stops| {
            let is_over = stops.providers.get(provider).is_some_and(|pause| pause.until <= Timestamp::now());
            is_over && stops.providers.remove(provider).is_some()
        })?;
        if lifted {
            self.events.emit(EventKind::Resumed { scope: PauseScope::Provider(provider.to_owned()) });
            self.wake.notify_one();
        }
        Ok(())
    }

    /// Notes that `slot` waits for the machine because of `reason`, or no longer does.
    pub fn set_stalled(&self, slot: usize, reason: Option<&str>) {
        let mut stalled = lock(&self.stalled);
        let scope = PauseScope::Machine;
        match reason {
            // A new cause is told too, so that status never shows one that has passed.
            Some(reason) => {
                let earlier = stalled.insert(slot, reason.to_owned());
                if earlier.map_or(stalled.len() > 1, |earlier| earlier == reason) {
                    return;
                }
                self.events.emit(EventKind::Paused { scope, reason: reason.to_owned(), until: None });
            }
            None if stalled.remove(&slot).is_some() && stalled.is_empty() => {
                self.events.emit(EventKind::Resumed { scope })
            }
            _ => return,
        }
        self.wake.notify_one();
    }
}
