//! The settings in force, and how a job makes sure that they are those of the files as they are now.
//!
//! The supervisor's reloader replaces them in the background. A job takes one version for each step.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use crate::config::{self, Config};
use crate::git::stash::STASH_REF;
use crate::git::{Oid, Repo};
use crate::landing::Target;
use crate::layout::{CONFIG_FILE, Layout};
use crate::queue::cache::Fingerprint;
use crate::sandbox::Runtime;
use crate::text;

/// A step waits this long for new settings to be tried out. A reload that builds an image takes longer, and steps
/// go on with the old settings meanwhile.
const MAX_STEP_DELAY: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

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

    /// Whether a slot that was set up with these settings can go on under `other`.
    pub(super) fn has_same_sandbox(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.runtime, &other.runtime)
            && self.config.env == other.config.env
            && self.config.setup == other.config.setup
            && self.config.container == other.config.container
            && self.config.agent.env_files == other.config.agent.env_files
            && self.config.limits.run_size == other.config.limits.run_size
    }

    /// Whether a gate's result under these settings also holds under `other`.
    pub(super) fn has_same_gate(&self, other: &Self) -> bool {
        self.runtime.identity() == other.runtime.identity()
            && self.config.container == other.config.container
            && has_same_gate_rules(&self.config, &other.config)
    }
}

/// Whether two configs let the same work land, if they have the same containers.
fn has_same_gate_rules(one: &Config, other: &Config) -> bool {
    one.checks == other.checks
        && one.guard == other.guard
        && one.guard_mode() == other.guard_mode()
        && one.env == other.env
        && one.setup == other.setup
        && one.services == other.services
        && one.network == other.network
        && one.merge.approval == other.merge.approval
        && one.merge.approval_paths == other.merge.approval_paths
        && one.r#loop.never_touch == other.r#loop.never_touch
}

/// Differs after any change to what the settings are read from.
#[derive(Clone, PartialEq)]
pub struct ConfigStamp {
    files: Vec<Fingerprint>,
    /// The config file in the target's commit, and in the one that the user has checked out.
    committed: [Option<(u32, Oid)>; 2],
    stash: Option<Oid>,
}

impl ConfigStamp {
    pub fn now(layout: &Layout, repo: &Repo, target: &Target) -> Self {
        let paths = config::user_config_path().into_iter().chain([layout.config_file()]);
        let entry = |commit: Option<Oid>| repo.entries(commit?, &[PathBuf::from(CONFIG_FILE)]).ok()?.pop()?;
        Self {
            files: paths.map(|path| Fingerprint::of(&path)).collect(),
            committed: [entry(target.known_tip().ok()), entry(repo.head().ok().flatten())],
            stash: repo.resolve(STASH_REF).ok().flatten(),
        }
    }
}

pub struct SharedSettings {
    state: watch::Sender<ReloadState>,
    /// Asks the reloader to look at the files.
    pub look_again: Notify,
}

struct ReloadState {
    current: Settings,
    /// What the reloader last read.
    stamp: ConfigStamp,
    /// The config that the reloader is trying out, and since when.
    candidate: Option<(Arc<Config>, Instant)>,
}

impl SharedSettings {
    pub fn new(current: Settings, stamp: ConfigStamp) -> Self {
        Self { state: watch::Sender::new(ReloadState { current, stamp, candidate: None }), look_again: Notify::new() }
    }

    pub fn current(&self) -> Settings {
        self.state.borrow().current.clone()
    }

    pub fn has_read(&self, stamp: &ConfigStamp) -> bool {
        self.state.borrow().stamp == *stamp
    }

    /// Says that the reloader has read `candidate` from the files, and now tries it out.
    pub fn begin_reload(&self, stamp: ConfigStamp, candidate: Arc<Config>) {
        self.state.send_modify(|state| {
            state.stamp = stamp;
            state.candidate = Some((candidate, Instant::now()));
        });
    }

    /// Without `settings`, the old ones stay.
    pub fn end_reload(&self, stamp: ConfigStamp, settings: Option<Settings>) {
        self.state.send_modify(|state| {
            state.stamp = stamp;
            state.candidate = None;
            if let Some(settings) = settings {
                state.current = settings;
            }
        });
    }

    /// The settings for a step. A file that was saved before this call counts, unless its reload is slow.
    pub(super) async fn for_step(&self, stamp: impl Fn() -> ConfigStamp) -> Settings {
        self.wait_until(|state| match &state.candidate {
            Some((_, since)) => since.elapsed() >= MAX_STEP_DELAY,
            None => state.stamp == stamp(),
        })
        .await
    }

    /// The settings for a landing. A valid file that was saved before this call counts if it changes what may land,
    /// however slow its reload is.
    pub(super) async fn for_landing(&self, stamp: impl Fn() -> ConfigStamp) -> Settings {
        self.wait_until(|state| {
            let current = &state.current.config;
            let has_same_rules = |(config, _): &(Arc<Config>, _)| has_same_gate_rules(config, current);
            state.stamp == stamp() && state.candidate.as_ref().is_none_or(has_same_rules)
        })
        .await
    }

    async fn wait_until(&self, is_ready: impl Fn(&ReloadState) -> bool) -> Settings {
        let mut receiver = self.state.subscribe();
        loop {
            {
                let state = receiver.borrow_and_update();
                if is_ready(&state) {
                    return state.current.clone();
                }
            }
            self.look_again.notify_one();
            let _ = tokio::time::timeout(POLL_INTERVAL, receiver.changed()).await;
        }
    }
}
