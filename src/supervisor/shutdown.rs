//! When the daemon ends. The decision is a pure function of what is going on after a tick.

use std::time::Duration;

use super::{Options, TickResult};
use crate::events::ShutdownReason;

/// How soon the decision is made again while it depends on a poll of GitHub or the remote.
const POLL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Whether there is work, and all of it waits for a provider or the machine.
pub(super) fn is_stuck(running_jobs: usize, stalled_jobs: usize, tick: &TickResult) -> bool {
    stalled_jobs == running_jobs && (stalled_jobs > 0 || tick.has_transient_error || tick.waits_for_provider)
}

/// What is going on after a tick.
#[derive(Clone, Copy, Default)]
pub(super) struct DaemonActivity {
    /// For how long [`is_stuck`] has been true.
    pub stuck_for: Option<Duration>,
    pub has_running_job: bool,
    pub is_polling_issues: bool,
    pub is_draining: bool,
    pub is_polling_remote: bool,
    pub has_settling_file: bool,
    /// Whether a provider refuses the credentials, and work is left that no fallback has taken.
    pub has_access_pause: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Decision {
    /// Something runs, or may yet start.
    Continue { check_again_in: Option<Duration> },
    /// `--max-wait` has run out.
    GiveUp(ShutdownReason),
    /// The owner asked for a drain, and the last job has ended.
    Drained,
    /// Nothing runs and nothing can start. With `--once` the daemon ends, for this reason.
    Idle(Option<ShutdownReason>),
}

pub(super) fn decide(activity: &DaemonActivity, options: &Options) -> Decision {
    let wait_left = match (activity.stuck_for, options.max_wait) {
        (Some(stuck_for), Some(max_wait)) if options.once => Some(max_wait.saturating_sub(stuck_for)),
        _ => None,
    };
    if wait_left == Some(Duration::ZERO) {
        let reason = if activity.is_draining { ShutdownReason::Drained } else { ShutdownReason::NothingToDo };
        return Decision::GiveUp(reason);
    }
    let wait = Decision::Continue { check_again_in: wait_left };
    let poll_delay = wait_left.map_or(POLL_CHECK_INTERVAL, |left| left.min(POLL_CHECK_INTERVAL));
    let wait_for_poll = Decision::Continue { check_again_in: Some(poll_delay) };
    if activity.has_running_job {
        wait
    } else if activity.is_polling_issues {
        wait_for_poll
    } else if activity.is_draining {
        Decision::Drained
    } else if activity.is_polling_remote {
        wait_for_poll
    } else if activity.stuck_for.is_some() || activity.has_settling_file {
        wait
    } else {
        let reason = if activity.has_access_pause { ShutdownReason::NoAccess } else { ShutdownReason::NothingToDo };
        Decision::Idle(options.once.then_some(reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Decision = Decision::Continue { check_again_in: None };
    const WAIT_FOR_POLL: Decision = Decision::Continue { check_again_in: Some(POLL_CHECK_INTERVAL) };

    fn once() -> Options {
        Options { once: true, ..Options::default() }
    }

    #[test]
    fn an_idle_daemon_ends_only_with_once() {
        let idle = DaemonActivity::default();
        let refused = DaemonActivity { has_access_pause: true, ..idle };
        assert_eq!(decide(&idle, &Options::default()), Decision::Idle(None));
        assert_eq!(decide(&idle, &once()), Decision::Idle(Some(ShutdownReason::NothingToDo)));
        assert_eq!(decide(&refused, &once()), Decision::Idle(Some(ShutdownReason::NoAccess)));
    }

    #[test]
    fn once_stays_for_whatever_may_still_start_a_prd() {
        let idle = DaemonActivity::default();
        assert_eq!(decide(&DaemonActivity { has_running_job: true, ..idle }, &once()), WAIT);
        assert_eq!(decide(&DaemonActivity { has_settling_file: true, ..idle }, &once()), WAIT);
        assert_eq!(decide(&DaemonActivity { stuck_for: Some(Duration::MAX), ..idle }, &once()), WAIT);
        assert_eq!(decide(&DaemonActivity { is_polling_issues: true, ..idle }, &once()), WAIT_FOR_POLL);
        assert_eq!(decide(&DaemonActivity { is_polling_remote: true, ..idle }, &once()), WAIT_FOR_POLL);
    }

    #[test]
    fn a_drain_waits_for_jobs_and_issues_only() {
        let options = Options::default();
        let draining = DaemonActivity { is_draining: true, ..DaemonActivity::default() };
        assert_eq!(decide(&DaemonActivity { has_running_job: true, ..draining }, &options), WAIT);
        assert_eq!(decide(&DaemonActivity { is_polling_issues: true, ..draining }, &options), WAIT_FOR_POLL);
        let stuck_for = Some(Duration::ZERO);
        let waiting = DaemonActivity { is_polling_remote: true, has_settling_file: true, stuck_for, ..draining };
        assert_eq!(decide(&waiting, &options), Decision::Drained);
    }

    #[test]
    fn max_wait_limits_how_long_once_stays_stuck() {
        let options = Options { max_wait: Some(Duration::from_secs(10)), ..once() };
        let stuck = |seconds| DaemonActivity {
            stuck_for: Some(Duration::from_secs(seconds)),
            has_running_job: true,
            ..DaemonActivity::default()
        };
        assert_eq!(decide(&stuck(4), &options), Decision::Continue { check_again_in: Some(Duration::from_secs(6)) });
        assert_eq!(decide(&stuck(10), &options), Decision::GiveUp(ShutdownReason::NothingToDo));
        let draining = DaemonActivity { is_draining: true, ..stuck(11) };
        assert_eq!(decide(&draining, &options), Decision::GiveUp(ShutdownReason::Drained));
        assert_eq!(decide(&stuck(11), &Options { once: false, ..options }), WAIT);
    }

    #[test]
    fn the_daemon_is_stuck_only_if_no_job_makes_progress() {
        let quiet = TickResult::default();
        let paused = TickResult { waits_for_provider: true, ..TickResult::default() };
        let failed = TickResult { has_transient_error: true, ..TickResult::default() };
        assert!(!is_stuck(0, 0, &quiet));
        assert!(!is_stuck(2, 1, &paused));
        assert!(is_stuck(2, 2, &quiet));
        assert!(is_stuck(0, 0, &paused));
        assert!(is_stuck(0, 0, &failed));
    }
}
