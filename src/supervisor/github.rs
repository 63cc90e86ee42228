//! Polls GitHub in the background. The queue never waits for a poll.
//!
//! A full poll runs at each `github.poll`: it follows pull requests, reports on the issues of PRDs, and takes new
//! issues into the queue. When a PRD ends between two of these, an extra poll only reports.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use crate::config::MergeMode;
use crate::github::{IntakeOptions, Ledger, RateLimited, Standing, Tracker};
use crate::job::Context;

#[derive(Default)]
pub(super) struct GitHubPoller {
    task: Option<AbortOnDropHandle<PollResult>>,
    /// Whether `task` is a full poll.
    is_full_poll: bool,
    last_full_poll_ended: Option<Instant>,
    /// Whether a PRD has ended since the last poll began.
    needs_report: bool,
    rate_limited_until: Option<Timestamp>,
    /// The warnings of the last polls. Each is logged once for as long as it lasts.
    warnings: HashSet<String>,
}

#[derive(Default)]
struct PollResult {
    warnings: Vec<String>,
    rate_limited_until: Option<Timestamp>,
}

impl GitHubPoller {
    /// Call this when a PRD has ended.
    pub fn request_report(&mut self) {
        self.needs_report = true;
    }

    /// Whether `--once` has to stay, because a poll may still add a PRD or report on an issue.
    pub fn is_busy(&self) -> bool {
        self.task.is_some() || self.needs_report
    }

    /// Collects a finished poll, and starts the next if it is due. Call this before scanning the queue, so that the
    /// scan finds every PRD that a finished poll has added.
    pub fn poll_if_due(&mut self, context: &Arc<Context>, may_add_work: bool) {
        let finished = self.task.take_if(|task| task.is_finished());
        if let Some(task) = finished {
            // Without tokio's cooperative budget, a finished task always gives its result at once.
            let result = tokio::task::unconstrained(task).now_or_never().and_then(Result::ok);
            self.apply_result(context, result.unwrap_or_default());
        }
        if self.task.is_some() {
            return;
        }
        let config = context.settings().config;
        let github = config.github.clone();
        let follows = may_add_work && config.merge.follow && config.merge.mode == MergeMode::Pr;
        let takes_issues = may_add_work && github.as_ref().is_some_and(|github| github.enabled);
        let needs_report = std::mem::take(&mut self.needs_report);
        let is_rate_limited = self.rate_limited_until.is_some_and(|until| until > Timestamp::now());
        if is_rate_limited || !(takes_issues || follows || Ledger::exists(&context.layout)) {
            return;
        }
        let was_rate_limited = self.rate_limited_until.take().is_some();
        let interval = github.unwrap_or_default().poll.0;
        let is_due = self.last_full_poll_ended.is_none_or(|ended| ended.elapsed() >= interval);
        self.is_full_poll = was_rate_limited || is_due;
        if self.is_full_poll || needs_report {
            let task =
                tokio::spawn(poll(context.clone(), takes_issues && self.is_full_poll, follows && self.is_full_poll));
            self.task = Some(AbortOnDropHandle::new(task));
        }
    }

    fn apply_result(&mut self, context: &Context, result: PollResult) {
        for warning in result.warnings.iter().filter(|warning| !self.warnings.contains(*warning)) {
            context.events.warn(warning);
        }
        if self.is_full_poll {
            self.last_full_poll_ended = Some(Instant::now());
            self.warnings.clear();
        }
        self.warnings.extend(result.warnings);
        self.rate_limited_until = result.rate_limited_until;
    }
}

async fn poll(context: Arc<Context>, takes_issues: bool, follows: bool) -> PollResult {
    let Context { layout, repo, target, events, .. } = &*context;
    let config = context.settings().config;
    let tracker = Tracker { layout, repo, target, config: &config, events };
    let mut result = PollResult::default();
    if follows {
        match tracker.follow().await {
            Ok(warnings) => result.warnings.extend(warnings),
            Err(error) => result.add_error(&error),
        }
    }
    match tracker.report().await {
        Ok(warnings) => result.warnings.extend(warnings),
        Err(error) => result.add_error(&error),
    }
    if takes_issues {
        match tracker.take(&IntakeOptions::default()).await {
            Ok(issues) => result.warnings.extend(issues.into_iter().filter_map(|(number, standing)| match standing {
                Standing::LeftOut(reason) => Some(format!("issue #{number} is skipped: {reason}")),
                _ => None,
            })),
            Err(error) => result.add_error(&error),
        }
    }
    result.warnings.dedup();
    context.wake.notify_one();
    result
}

impl PollResult {
    fn add_error(&mut self, error: &anyhow::Error) {
        if let Some(limit) = error.downcast_ref::<RateLimited>() {
            self.rate_limited_until = Some(limit.until);
        }
        self.warnings.push(format!("GitHub updates are delayed: {error:#}"));
    }
}
