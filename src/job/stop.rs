//! The ways in which a job ends short of done.

use crate::error::Problem;
use crate::queue::failure_report::Conflict;
use crate::state::BlockCause;

pub enum Stop {
    /// By a shutdown or a cancellation.
    Interrupted,
    /// Back to ready, until agents can run again on `provider`.
    Yield {
        provider: String,
        reason: String,
    },
    Fail(Problem),
    Block(Problem, Option<BlockCause>),
    Conflict(Box<Conflict>),
    Error(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub type Flow<T> = Result<T, Stop>;
