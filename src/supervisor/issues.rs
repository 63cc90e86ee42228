//! The daemon's looks at GitHub. They run beside the queue, which never waits for them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use crate::github::{IntakeOptions, Ledger, RateLimited, Standing, Tracker};
use crate::job::Context;

#[derive(Default)]
pub struct Watch {
    look: Option<AbortOnDropHandle<Seen>>,
    /// When the last full look ended.
    looked: Option<Instant>,
    is_full: bool,
    /// Whether a PRD has ended since the last look began.
    has_news: bool,
    resting_until: Option<Timestamp>,
    /// Each is logged once for as long as it lasts.
    troubles: HashSet<String>,
}

#[derive(Default)]
struct Seen {
    troubles: Vec<String>,
    rate_limited_until: Option<Timestamp>,
}

impl Watch {
    pub fn note_ending(&mut self) {
        self.has_news = true;
    }

    /// Whether `--once` has to stay: a look may yet fill the queue, or tell an issue.
    pub fn is_busy(&self) -> bool {
        self.look.is_some() || self.has_news
    }

    /// Starts a look if one is due. Call it before scanning the queue, so that a look which is over has no
    /// PRD that the scan misses.
    pub fn tend(&mut self, context: &Arc<Context>, may_take: bool) {
        if let Some(look) = self.look.take_if(|look| look.is_finished()) {
            // Outside the runtime's budget, a finished task always yields its result.
            let seen = tokio::task::unconstrained(look).now_or_never().and_then(Result::ok);
            self.absorb(context, seen.unwrap_or_default());
        }
        if self.look.is_some() {
            return;
        }
        let github = context.settings().config.github.clone();
        let takes = may_take && github.as_ref().is_some_and(|github| github.enabled);
        let has_news = std::mem::take(&mut self.has_news);
        if self.resting_until.is_some_and(|until| until > Timestamp::now())
            || !(takes || Ledger::exists(&context.layout))
        {
            return;
        }
        let pause: Duration = github.unwrap_or_default().poll.0;
        self.is_full = self.resting_until.take().is_some() || self.looked.is_none_or(|at| at.elapsed() >= pause);
        if self.is_full || has_news {
            self.look = Some(AbortOnDropHandle::new(tokio::spawn(look(context.clone(), takes && self.is_full))));
        }
    }

    fn absorb(&mut self, context: &Context, seen: Seen) {
        for trouble in seen.troubles.iter().filter(|trouble| !self.troubles.contains(*trouble)) {
            context.events.warn(trouble);
        }
        if self.is_full {
            self.looked = Some(Instant::now());
            self.troubles.clear();
        }
        self.troubles.extend(seen.troubles);
        self.resting_until = seen.rate_limited_until;
    }
}

async fn look(context: Arc<Context>, takes: bool) -> Seen {
    let Context { layout, repo, target, events, .. } = &*context;
    let config = context.settings().config;
    let tracker = Tracker { layout, repo, target, config: &config, events };
    let mut results = vec![tracker.report().await];
    if takes {
        let left_out = |(number, standing)| match standing {
            Standing::LeftOut(reason) => Some(format!("issue #{number} is left out: {reason}")),
            _ => None,
        };
        results.push(
            tracker.take(&IntakeOptions::default()).await.map(|all| all.into_iter().filter_map(left_out).collect()),
        );
    }
    let mut seen = Seen::default();
    for result in results {
        match result {
            Ok(troubles) => seen.troubles.extend(troubles),
            Err(error) => {
                seen.rate_limited_until =
                    error.downcast_ref::<RateLimited>().map(|it| it.until).or(seen.rate_limited_until);
                seen.troubles.push(format!("GitHub issues have to wait: {error:#}"));
            }
        }
    }
    seen.troubles.dedup();
    context.wake.notify_one();
    seen
}
