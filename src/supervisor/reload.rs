//! Takes in new settings and the owner's orders while the daemon runs.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::{Supervisor, startup};
use crate::config::{self, Config};
use crate::events::{EventKind, PauseScope};
use crate::job::Settings;
use crate::layout::Layout;
use crate::queue::cache::Fingerprint;
use crate::sync::lock;
use crate::{agent, sandbox};

pub(super) fn config_fingerprints(layout: &Layout) -> Vec<Fingerprint> {
    config::user_config_path().into_iter().chain([layout.config_file()]).map(|path| Fingerprint::of(&path)).collect()
}

/// Keeps the settings that only a restart can change, and names those that differed.
fn keep_fixed(new: &mut Config, old: &Config) -> Vec<&'static str> {
    fn keep<T: PartialEq + Clone>(key: &'static str, new: &mut T, old: &T) -> Option<&'static str> {
        (std::mem::replace(new, old.clone()) != *old).then_some(key)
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

impl Supervisor {
    /// Reloads the settings if their files changed, or if `forced`. Broken ones leave the old in use.
    pub(super) async fn reload(&mut self, forced: bool) {
        let context = self.context.clone();
        if !forced && config_fingerprints(&context.layout) == self.config_files {
            return;
        }
        // An editor empties the file before it writes it, and no settings would mean no checks.
        loop {
            self.config_files = config_fingerprints(&context.layout);
            tokio::time::sleep(std::time::Duration::from_millis(150)).await;
            if config_fingerprints(&context.layout) == self.config_files {
                break;
            }
        }
        let loaded = context.shutdown.run_until_cancelled(self.new_settings(forced)).await;
        match loaded {
            None => {}
            Some(Ok(settings))
                if !forced && !self.is_config_refused && settings.config == context.settings().config => {}
            Some(Ok(settings)) => {
                *lock(&context.settings) = settings;
                self.is_config_refused = false;
                context.events.emit(EventKind::Reloaded { problem: None });
            }
            Some(Err(error)) => {
                self.is_config_refused = true;
                context.events.emit(EventKind::Reloaded { problem: Some(format!("{error:#}")) });
            }
        }
    }

    async fn new_settings(&self, forced: bool) -> Result<Settings> {
        let (context, old) = (&self.context, self.context.settings());
        let has_checks = |config: &Config| !config.checks.is_empty();
        let mut config = config::load(&context.layout.config_file(), &self.options.overrides)?;
        // A branch switch can take a tracked config away.
        if !forced
            && has_checks(&old.config)
            && !has_checks(&config)
            && std::fs::metadata(context.layout.config_file()).map_or(true, |meta| meta.len() == 0)
        {
            anyhow::bail!("the file is gone or empty, and without it work would land unchecked; SIGHUP reloads anyway");
        }
        let fixed = keep_fixed(&mut config, &old.config);
        if !fixed.is_empty() {
            context.events.warn(format!("a change to {} takes effect at the next start", fixed.join(", ")));
        }
        agent::access(&config, &context.host, config.agent.tool, old.runtime.is_isolated())
            .map_err(|message| anyhow!(message))?;
        let is_same_sandbox = config.container == old.config.container
            && config.kubernetes == old.config.kubernetes
            && !(forced && old.runtime.is_isolated());
        let runtime = match is_same_sandbox {
            true => old.runtime,
            false => sandbox::open(&context.repo, &context.layout, &context.identity, &config, &context.events).await?,
        };
        let is_same_agent = config.agent == old.config.agent;
        let settings = Settings { config: Arc::new(config), runtime };
        if !is_same_sandbox || !is_same_agent {
            startup::probe(&settings, &context.layout, context.target.known_tip()?).await?;
        }
        Ok(settings)
    }

    pub(super) fn obey(&mut self) -> Result<()> {
        let context = &self.context;
        let old = std::mem::replace(&mut self.controls, context.store.controls()?);
        let resumed = |scope: PauseScope| context.events.emit(EventKind::Resumed { scope });
        match (context.paused.send_replace(self.controls.paused), self.controls.paused) {
            (false, true) => context.events.emit(EventKind::Paused {
                scope: PauseScope::Queue,
                reason: "by `ralphd pause`".into(),
                until: None,
            }),
            (true, false) => resumed(PauseScope::Queue),
            _ => {}
        }
        if self.controls.resumes != old.resumes {
            let lifted = context.pauses.change(std::mem::take)?;
            for provider in lifted.providers.into_keys() {
                resumed(PauseScope::Provider(provider));
            }
            if lifted.hold.is_some() {
                resumed(PauseScope::Target);
            }
        }
        if self.controls.drain && !old.drain {
            context.events.info("Finishing the running PRDs, then stopping");
        }
        let config = context.settings().config;
        let workers = self.controls.workers.unwrap_or(config.workers);
        if std::mem::replace(&mut self.workers, workers) != workers {
            context.events.emit(EventKind::Scaled { workers });
        }
        let reached = config
            .limits
            .usd_per_day
            .filter(|cap| cap - context.spend.on(context.today()) < crate::state::spend::MIN_USD);
        match (std::mem::replace(&mut self.over_budget, reached.is_some()), reached) {
            (false, Some(cap)) => {
                let tomorrow = context.today().tomorrow()?.to_zoned_datetime(config.timezone())?.timestamp();
                let reason = format!("limits.usd_per_day (${cap:.2}) is reached");
                context.events.emit(EventKind::Paused { scope: PauseScope::Budget, reason, until: Some(tomorrow) });
            }
            (true, None) => resumed(PauseScope::Budget),
            _ => {}
        }
        Ok(())
    }
}
