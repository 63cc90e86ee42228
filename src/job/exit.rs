//! The ways in which a job ends before its PRD is done.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::error::Problem;
use crate::queue::failure_report::Conflict;
use crate::state::BlockCause;

#[derive(Debug)]
pub enum JobExit {
    /// The daemon is stopping, or the PRD was cancelled.
    Interrupted,
    /// The PRD goes back to ready until agents can run on `provider` again, or on a fallback.
    Yield {
        provider: String,
        reason: String,
    },
    /// The PRD goes back to ready, for this reason. It starts again once that is gone, as when the target is no
    /// longer red.
    Held(String),
    Fail(Problem),
    /// The PRD waits for a person. With a cause, the supervisor unblocks it once that cause is gone.
    Block(Problem, Option<BlockCause>),
    Conflict(Box<Conflict>),
    /// The step is repeated if the machine is at fault. Any other error fails the PRD.
    Error(anyhow::Error),
}

impl JobExit {
    pub fn fail(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Fail(Problem::new(cause, hint))
    }

    /// Blocks the PRD until a person retries it.
    pub fn block(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Block(Problem::new(cause, hint), None)
    }
}

impl<E: Into<anyhow::Error>> From<E> for JobExit {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub type StepResult<T> = Result<T, JobExit>;

/// Sleeps for `time`, unless `cancel` interrupts it.
pub async fn sleep(time: Duration, cancel: &CancellationToken) -> StepResult<()> {
    cancel.run_until_cancelled(tokio::time::sleep(time)).await.ok_or(JobExit::Interrupted)
}
