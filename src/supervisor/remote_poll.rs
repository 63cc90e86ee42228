//! Looks at the remote in the background, for as long as some PRD waits for it.

use std::sync::Arc;
use std::time::Instant;

use tokio::task::JoinHandle;

use crate::job::Context;

/// The time between two polls of the remote, as a multiple of the `poll` setting.
const RESCANS_PER_REMOTE_POLL: u32 = 6;

#[derive(Default)]
pub(super) struct RemotePoll {
    task: Option<JoinHandle<()>>,
    /// The next poll is timed from the end of the last one. Otherwise a slow remote would be polled without a break.
    last_ended: Option<Instant>,
}

impl RemotePoll {
    pub fn is_running(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.is_finished())
    }

    /// A PRD waits for the branch of a dependency or, with `waits_for_target`, for any change to the target.
    pub fn start_if_due(&mut self, context: &Arc<Context>, waits_for_target: bool) {
        if self.task.as_ref().is_some_and(JoinHandle::is_finished) {
            self.task = None;
            self.last_ended = Some(Instant::now());
        }
        let interval = context.settings().config.poll.0 * RESCANS_PER_REMOTE_POLL;
        let is_due = self.task.is_none() && self.last_ended.is_none_or(|ended| ended.elapsed() >= interval);
        let is_needed = waits_for_target || context.dependencies.awaits_remote();
        if !is_due || !is_needed || context.target.remote.is_none() {
            return;
        }
        let context = context.clone();
        self.task = Some(tokio::spawn(async move {
            if let Err(error) = context.dependencies.ask_remote(&context).await {
                context.events.warn(format!("cannot see what was merged on the remote: {error:#}"));
            }
            context.wake.notify_one();
        }));
    }
}
