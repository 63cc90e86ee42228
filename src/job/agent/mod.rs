//! One agent run: what the agent is given, how it is watched, and what becomes of its work.
//!
//! [`AgentRun`] takes a [`Task`] and returns a [`FinishedRun`]. [`RunOutcome`] says what its end means,
//! and [`Collector`] puts its work on the branch and in the record.

mod brief;
mod budget;
mod choice;
mod claims;
mod collect;
mod cost;
mod dialogue;
mod document;
mod early_failures;
mod errand;
mod outcome;
mod paths;
mod prompt;
mod provider;
mod report;
mod run;
mod transcript;
pub mod verdicts;

pub use brief::BriefSource;
pub use choice::{choose, with_fallbacks};
pub use collect::Collector;
pub use document::require_answers;
pub use early_failures::EarlyFailures;
pub(super) use errand::run_errand;
pub use outcome::{RunOutcome, announce_end};
pub use prompt::preview_prompt;
pub use provider::{ProviderError, blame_provider, pause_provider, resume_provider};
pub use run::{AgentRun, FinishedRun, Task};
