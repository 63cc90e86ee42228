//! Reloads the settings while the daemon runs. This is a task of its own, because a reload may build an image.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::Notify;

use super::config_guard::{ConfigGuard, DEBOUNCE_FOR_FEWER_CHECKS, Occasion, Reading};
use super::startup;
use crate::config::{Config, Overrides, RuntimeKind};
use crate::error::is_transient;
use crate::events::EventKind;
use crate::job::{ConfigStamp, Context, Settings};
use crate::{agent, sandbox};

/// The config files must stay the same for this long before they are read. An editor empties a file before it writes
/// it, and git changes the files before it moves HEAD.
const DEBOUNCE: Duration = Duration::from_millis(150);
/// The wait before a reload is tried again that failed because of the machine.
const RETRY_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trigger {
    FileChange,
    /// SIGHUP: reload in any case, and open a container runtime again.
    Hangup,
}

pub(super) struct Reloader {
    context: Arc<Context>,
    overrides: Overrides,
    /// Why the last config was refused.
    problem: Option<String>,
    retry_at: Option<Instant>,
    /// The warnings of the last reload, which are not repeated.
    warnings: Vec<String>,
}

impl Reloader {
    pub fn new(context: Arc<Context>, overrides: Overrides) -> Self {
        Self { context, overrides, problem: None, retry_at: None, warnings: Vec::new() }
    }

    pub async fn run(mut self, hangup: Arc<Notify>) {
        let context = self.context.clone();
        loop {
            let trigger = tokio::select! {
                () = hangup.notified() => Trigger::Hangup,
                () = context.settings.look_again.notified() => Trigger::FileChange,
            };
            let is_retry_due = self.retry_at.is_some_and(|time| time <= Instant::now());
            if trigger == Trigger::Hangup || is_retry_due || !context.settings.has_read(&context.config_stamp()) {
                self.reload(trigger).await;
                context.wake.notify_one();
            }
        }
    }

    /// Replaces the settings. If the new ones do not work, the old ones stay in use.
    async fn reload(&mut self, trigger: Trigger) {
        let context = self.context.clone();
        let old = context.settings();
        let (stamp, reading) = self.read_when_settled(&old.config).await;
        let loaded = match reading {
            Ok(reading) => self.try_out(stamp.clone(), reading, trigger).await,
            Err(error) => Err(error),
        };
        self.retry_at = loaded.as_ref().is_err_and(is_transient).then(|| Instant::now() + RETRY_DELAY);
        let problem = loaded.as_ref().err().map(|error| format!("{error:#}"));
        let has_changed = loaded.as_ref().is_ok_and(|settings| settings.config != old.config);
        context.settings.end_reload(stamp, loaded.ok());
        if has_changed || trigger == Trigger::Hangup || problem != self.problem {
            context.events.emit(EventKind::Reloaded { problem: problem.clone() });
        }
        self.problem = problem;
    }

    fn guard(&self) -> ConfigGuard<'_> {
        ConfigGuard { repo: &self.context.repo, layout: &self.context.layout, target: &self.context.target }
    }

    async fn read_when_settled(&self, current: &Config) -> (ConfigStamp, Result<Reading>) {
        let mut stamp = self.context.config_stamp();
        let mut unchanged_since = Instant::now();
        loop {
            tokio::time::sleep(DEBOUNCE).await;
            let reading = self.guard().read(&self.overrides, Occasion::Reload(current));
            let latest = self.context.config_stamp();
            if latest != stamp {
                stamp = latest;
                unchanged_since = Instant::now();
                continue;
            }
            let has_fewer_checks = reading.as_ref().is_ok_and(|reading| reading.has_fewer_checks);
            if !has_fewer_checks || unchanged_since.elapsed() >= DEBOUNCE_FOR_FEWER_CHECKS {
                return (stamp, reading);
            }
        }
    }

    /// Checks that jobs could run with the new config.
    async fn try_out(&mut self, stamp: ConfigStamp, mut reading: Reading, trigger: Trigger) -> Result<Settings> {
        let context = self.context.clone();
        let old = context.settings();
        let mut warnings = reading.warnings();
        warnings.extend(crate::config::slips(&context.layout.config_file()).iter().map(ToString::to_string));
        let deferred = keep_restart_only_settings(&mut reading.config, &old.config);
        if !deferred.is_empty() {
            warnings.push(format!("a change to {} takes effect at the next start", deferred.join(", ")));
        }
        let config = Arc::new(reading.config.clone());
        context.settings.begin_reload(stamp, config.clone());
        context.collect_secrets(&config);

        agent::check_all(&config, &context.host, old.runtime.is_isolated())?;
        let needs_new_runtime = config.container != old.config.container
            || config.kubernetes != old.config.kubernetes
            || config.services != old.config.services
            || config.network_mode() != old.config.network_mode()
            || (config.agent.installable_tools() != old.config.agent.installable_tools()
                && config.runtime == RuntimeKind::Docker)
            || (trigger == Trigger::Hangup && old.runtime.is_isolated());
        let runtime = if needs_new_runtime {
            sandbox::open(&context.repo, &context.layout, &context.identity, &config, &context.events).await?
        } else {
            old.runtime
        };
        let has_agent_changed = config.agent != old.config.agent;
        let settings = Settings { config, runtime };
        if needs_new_runtime || has_agent_changed {
            startup::probe(&settings, &context.layout, context.target.known_tip()?).await?;
        }

        self.guard().accept(&reading)?;
        for warning in warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            context.events.warn(warning);
        }
        self.warnings = warnings;
        Ok(settings)
    }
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
