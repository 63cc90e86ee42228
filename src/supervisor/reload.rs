//! Reloads the settings while the daemon runs.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::startup;
use crate::config::{self, Config, Overrides};
use crate::error::Problem;
use crate::events::EventKind;
use crate::job::{Context, Settings};
use crate::layout::Layout;
use crate::queue::cache::Fingerprint;
use crate::sync::lock;
use crate::{agent, sandbox};

/// The config files must stay the same for this long before they are read. An editor empties a file before it writes
/// it, and an empty config would mean no checks.
const DEBOUNCE: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    /// Reload only if a config file has changed.
    FileChange,
    /// SIGHUP: reload in any case, and open a container runtime again.
    Hangup,
}

pub(super) struct Reloader {
    overrides: Overrides,
    /// The config files as they were last read.
    fingerprints: Vec<Fingerprint>,
    was_last_config_refused: bool,
}

impl Reloader {
    pub fn new(layout: &Layout, overrides: Overrides) -> Self {
        Self { overrides, fingerprints: config_fingerprints(layout), was_last_config_refused: false }
    }

    /// Replaces the settings in `context`. If the new ones do not work, the old ones stay in use.
    pub async fn reload(&mut self, context: &Context, trigger: Trigger) {
        if trigger == Trigger::FileChange && config_fingerprints(&context.layout) == self.fingerprints {
            return;
        }
        self.wait_until_files_settle(&context.layout).await;
        let Some(loaded) = context.shutdown.run_until_cancelled(self.load(context, trigger)).await else { return };
        match loaded {
            Ok(settings) => {
                let is_unchanged = settings.config == context.settings().config;
                if is_unchanged && trigger == Trigger::FileChange && !self.was_last_config_refused {
                    return;
                }
                *lock(&context.settings) = settings;
                self.was_last_config_refused = false;
                context.events.emit(EventKind::Reloaded { problem: None });
            }
            Err(error) => {
                self.was_last_config_refused = true;
                context.events.emit(EventKind::Reloaded { problem: Some(format!("{error:#}")) });
            }
        }
    }

    async fn wait_until_files_settle(&mut self, layout: &Layout) {
        loop {
            self.fingerprints = config_fingerprints(layout);
            tokio::time::sleep(DEBOUNCE).await;
            if config_fingerprints(layout) == self.fingerprints {
                return;
            }
        }
    }

    /// Reads the config, and checks that jobs could run with it.
    async fn load(&self, context: &Context, trigger: Trigger) -> Result<Settings> {
        let old = context.settings();
        let file = context.layout.config_file();
        let mut config = config::load(&file, &self.overrides)?;
        // A switch to another branch can take away a config file that git tracks.
        let loses_checks = !old.config.checks.is_empty() && config.checks.is_empty();
        if trigger == Trigger::FileChange && loses_checks && fs::metadata(&file).map_or(true, |meta| meta.len() == 0) {
            let cause = "the file is gone or empty, and without it work would land unchecked";
            bail!(Problem::new(cause, "SIGHUP reloads anyway"));
        }
        let deferred = keep_restart_only_settings(&mut config, &old.config);
        if !deferred.is_empty() {
            context.events.warn(format!("a change to {} takes effect at the next start", deferred.join(", ")));
        }
        agent::access(&config, &context.host, config.agent.tool, old.runtime.is_isolated())?;
        let needs_new_runtime = config.container != old.config.container
            || config.kubernetes != old.config.kubernetes
            || (trigger == Trigger::Hangup && old.runtime.is_isolated());
        let runtime = if needs_new_runtime {
            sandbox::open(&context.repo, &context.layout, &context.identity, &config, &context.events).await?
        } else {
            old.runtime
        };
        let has_agent_changed = config.agent != old.config.agent;
        let settings = Settings { config: Arc::new(config), runtime };
        if needs_new_runtime || has_agent_changed {
            startup::probe(&settings, &context.layout, context.target.known_tip()?).await?;
        }
        Ok(settings)
    }
}

fn config_fingerprints(layout: &Layout) -> Vec<Fingerprint> {
    config::user_config_path().into_iter().chain([layout.config_file()]).map(|path| Fingerprint::of(&path)).collect()
}

/// Puts back the old values of the settings that only a restart can change. Returns the keys of those that differed.
fn keep_restart_only_settings(new: &mut Config, old: &Config) -> Vec<&'static str> {
    fn keep<T: PartialEq + Clone>(key: &'static str, new: &mut T, old: &T) -> Option<&'static str> {
        let differs = new != old;
        new.clone_from(old);
        differs.then_some(key)
    }
    let kept = [
        keep("runtime", &mut new.runtime, &old.runtime),
        keep("kubernetes.context", &mut new.kubernetes.context, &old.kubernetes.context),
        keep("kubernetes.namespace", &mut new.kubernetes.namespace, &old.kubernetes.namespace),
        keep("merge.target", &mut new.merge.target, &old.merge.target),
        keep("merge.mode", &mut new.merge.mode, &old.merge.mode),
        keep("merge.push", &mut new.merge.push, &old.merge.push),
        keep("merge.remote", &mut new.merge.remote, &old.merge.remote),
        keep("log.timezone", &mut new.log.timezone, &old.log.timezone),
        keep("log.max_size", &mut new.log.max_size, &old.log.max_size),
    ];
    kept.into_iter().flatten().collect()
}
