//! What a CLI's events have said about a run so far.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Activity, MAX_ERROR_CHARS, MAX_KEPT_BYTES, Outcome, Show};
use crate::text;
use crate::usage::Usage;

#[derive(Default)]
pub struct RunState {
    /// Whether the CLI has said how the run ended, and has done nothing since.
    pub has_result: bool,
    /// Whether the CLI's latest result was a success.
    pub succeeded: bool,
    /// The error on which the CLI gave up.
    pub failure: Option<(Outcome, String)>,
    /// The error that the CLI is still retrying.
    pub retrying: Option<(Outcome, String)>,
    pub resets_at: Option<Timestamp>,
    pub retry_after: Option<SignedDuration>,
    pub last_message: String,
    pub usage: Usage,
    pub turns: Option<u32>,
    pub model: Option<String>,
    /// The ids of the commands that run in the background. The agent goes on when one of them ends.
    pub open_tasks: BTreeSet<String>,
    pub waited_for_task: bool,
    pub asks_for_permissions: bool,
    pub denied: Option<String>,
}

impl RunState {
    /// Records that the model answered, which ends any earlier error.
    pub fn record_progress(&mut self) {
        self.has_result = false;
        self.failure = None;
        self.retrying = None;
    }

    pub fn count_turn(&mut self) {
        self.turns = Some(self.turns.unwrap_or(0).saturating_add(1));
    }

    /// Shows a message of the agent, and keeps it in case it is the last one.
    pub fn record_message(&mut self, message: &str, show: Show) {
        let message = message.trim();
        if !message.is_empty() {
            text::tail(message, MAX_KEPT_BYTES).clone_into(&mut self.last_message);
            show(Activity::Message(message.into()));
        }
    }

    pub fn succeed(&mut self) {
        self.record_progress();
        self.has_result = true;
        self.succeeded = true;
    }

    /// `outcome` is `None` if the cause is unknown.
    pub fn fail(&mut self, outcome: Option<Outcome>, error: &str) {
        self.has_result = true;
        self.succeeded = false;
        self.failure = Some((outcome.unwrap_or(Outcome::Failed), text::shorten(error, MAX_ERROR_CHARS).into()));
    }

    pub fn record_retry(&mut self, outcome: Option<Outcome>, notice: &str, show: Show) {
        let notice = text::shorten(notice, MAX_ERROR_CHARS).into_owned();
        self.retrying = outcome.map(|outcome| (outcome, notice.clone()));
        show(Activity::Notice(notice));
    }
}
