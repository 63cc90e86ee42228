//! The scheduling policy: whether a ready PRD may start, and if not, why it waits.
//!
//! Every function here is pure. The scheduler asks in this order, and gathers the facts for a question only if the
//! PRD has passed the earlier ones:
//!
//! 1. [`queue_wait`]: may anything of this name start?
//! 2. [`time_to_settle`]: may its file still be half written?
//! 3. [`dependency_wait`] and [`missing_dependency`]: are its dependencies done?
//! 4. [`pause_wait`]: does a pause apply to it?
//!
//! The first ready PRD that passes them all gets the slot from [`free_slot`]. `status` asks [`reported_reason`].

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::WaitReason;
use crate::events::PauseScope;
use crate::events::live_status::PauseInfo;
use crate::prd::Prd;
use crate::queue::dependencies::{self, DependencyName};
use crate::queue::{Entry, State};
use crate::state::pauses::{PauseCause, PauseState};

/// Half of a Markdown or YAML file can parse as a whole one. So such a file with no open story must be this old.
const MIN_AGE_WITHOUT_OPEN_STORY: Duration = Duration::from_secs(1);

/// The lowest slot that is not taken, if fewer than `workers` jobs run.
///
/// After `scale` lowers the number of workers, a job may still run in a slot above it. That job counts too.
pub fn free_slot(workers: usize, running: usize, is_taken: impl Fn(usize) -> bool) -> Option<usize> {
    if running >= workers {
        return None;
    }
    (0..workers).find(|slot| !is_taken(*slot))
}

/// What is known without reading the PRD.
#[derive(Clone, Copy, Default)]
pub struct QueueFacts {
    pub is_same_name_running: bool,
    pub is_paused: bool,
    /// Whether a running job waits for the container engine, the disk or the remote.
    pub has_stalled_job: bool,
}

pub fn queue_wait(facts: QueueFacts) -> Option<WaitReason> {
    if facts.is_same_name_running {
        Some(WaitReason::SameNameRunning)
    } else if facts.is_paused {
        Some(WaitReason::QueuePaused)
    } else if facts.has_stalled_job {
        Some(WaitReason::JobsStalled)
    } else {
        None
    }
}

/// How much longer a file of this `age` is left alone, because it may still be being written.
///
/// `prd` is `None` if the file is invalid. Such a file is left alone until it is `min_age_if_invalid` old.
pub fn time_to_settle(
    entry: &Entry,
    prd: Option<&Prd>,
    age: Duration,
    min_age_if_invalid: Duration,
) -> Option<Duration> {
    let min_age = match prd {
        None => min_age_if_invalid,
        Some(prd) if prd.next_story().is_none() && entry.id.extension != "json" => MIN_AGE_WITHOUT_OPEN_STORY,
        Some(_) => return None,
    };
    (age < min_age).then(|| min_age - age)
}

/// The wait for a dependency that is in the queue. Its state is named if it needs a person.
pub fn dependency_wait(dependency: &Entry) -> WaitReason {
    let needs_person = dependency.state == State::Draft || dependency.state.is_parked();
    WaitReason::QueuedDependency { slug: dependency.slug().to_owned(), state: needs_person.then_some(dependency.state) }
}

/// The wait of `entry` for a `name` that no other PRD has, in the queue, the archive or the target.
pub fn missing_dependency(entry: &Entry, name: &str) -> WaitReason {
    if DependencyName::new(name).matches(entry.slug()) {
        WaitReason::DependsOnItself { name: name.to_owned() }
    } else {
        WaitReason::UnknownDependency { name: name.to_owned() }
    }
}

/// What a PRD needs in order to start. It decides which pauses apply to the PRD.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The provider of its next agent run, if it starts with one.
    pub provider: Option<String>,
    /// Whether the owner asked for this run, by a command or a retry. It may be the run that fixes a red target.
    pub may_fix_target: bool,
}

impl Needs {
    fn is_held_by(&self, scope: &PauseScope) -> bool {
        match scope {
            PauseScope::Queue | PauseScope::Machine | PauseScope::Scheduler => true,
            PauseScope::Gate => false,
            PauseScope::Target => !self.may_fix_target,
            PauseScope::Budget => self.provider.is_some(),
            PauseScope::Provider(paused) => self.provider.as_ref() == Some(paused),
        }
    }
}

/// The pauses as the daemon knows them.
pub struct PauseFacts<'a> {
    pub pauses: &'a PauseState,
    /// `limits.usd_per_day`, if it is reached.
    pub reached_cap: Option<f64>,
    /// Whether a running job uses the provider that the PRD needs.
    pub is_provider_in_use: bool,
    /// Whether the daemon runs with `--once`.
    pub once: bool,
    pub now: Timestamp,
    pub zone: &'a TimeZone,
}

#[derive(Debug, PartialEq)]
pub struct Wait {
    pub reason: WaitReason,
    /// The time until the wait ends by itself. `--once` stays only for a wait that has one.
    pub ends_in: Option<Duration>,
}

impl From<WaitReason> for Wait {
    fn from(reason: WaitReason) -> Self {
        Self { reason, ends_in: None }
    }
}

/// The first that applies to the PRD, of: the hold on a red target, the daily cap, and its provider's pause.
pub fn pause_wait(needs: &Needs, facts: &PauseFacts) -> Option<Wait> {
    if let Some(hold) = &facts.pauses.hold
        && needs.is_held_by(&PauseScope::Target)
    {
        return Some(WaitReason::RedTarget(hold.reason.clone()).into());
    }
    if let Some(cap) = facts.reached_cap
        && needs.is_held_by(&PauseScope::Budget)
    {
        return Some(WaitReason::DailyCap(cap).into());
    }
    let mut paused = facts.pauses.providers.iter().map(|(name, pause)| (PauseScope::Provider(name.clone()), pause));
    let (scope, pause) = paused.find(|(scope, _)| needs.is_held_by(scope))?;
    let reason = paused_reason(scope, Some(pause.until), &pause.reason, facts.zone);
    // New credentials need a restart, so `--once` does not stay for them.
    if pause.cause == PauseCause::Access && facts.once {
        return Some(reason.into());
    }
    match Duration::try_from(pause.until.duration_since(facts.now)) {
        Ok(time_left) => Some(Wait { reason, ends_in: Some(time_left) }),
        // The pause's time is up. One PRD tests whether the provider works again, and the others wait for it.
        Err(_) => facts.is_provider_in_use.then(|| reason.into()),
    }
}

fn paused_reason(scope: PauseScope, until: Option<Timestamp>, reason: &str, zone: &TimeZone) -> WaitReason {
    let until = until.map(|until| until.to_zoned_datetime(zone.clone()));
    WaitReason::Paused { scope, until, reason: reason.to_owned() }
}

/// What the daemon is doing, as another process sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DaemonActivity {
    NotRunning,
    /// It is starting, or has a free slot. Only then does it keep its reasons up to date.
    Scheduling,
    AllSlotsBusy,
    Draining,
}

/// The queue and its daemon, as another process sees them.
pub struct ObservedQueue<'a> {
    pub daemon: DaemonActivity,
    pub entries: &'a [Entry],
    pub pauses: &'a BTreeMap<PauseScope, PauseInfo>,
    pub zone: &'a TimeZone,
}

/// The reason that `status` gives for a ready PRD. `stored` is the last reason that a daemon gave for it.
pub fn reported_reason(
    queue: &ObservedQueue,
    depends_on: &[String],
    needs: &Needs,
    stored: Option<&str>,
) -> Option<WaitReason> {
    match queue.daemon {
        DaemonActivity::Draining => return Some(WaitReason::Draining),
        DaemonActivity::Scheduling => {
            // A scheduler that fails gives no reasons, so its own pause is the reason.
            let failure = [PauseScope::Scheduler, PauseScope::Machine].into_iter().find_map(|scope| {
                let pause = queue.pauses.get(&scope)?;
                Some(paused_reason(scope, None, &pause.reason, queue.zone))
            });
            return stored.map(WaitReason::from_stored).or(failure);
        }
        DaemonActivity::AllSlotsBusy | DaemonActivity::NotRunning => {}
    }
    if let Some(dependency) = dependencies::first_not_ready(depends_on, queue.entries) {
        return Some(WaitReason::QueuedDependency {
            slug: dependency.slug().to_owned(),
            state: Some(dependency.state),
        });
    }
    for (scope, pause) in queue.pauses {
        let reason = paused_reason(scope.clone(), pause.until, &pause.reason, queue.zone);
        // The stored reason counts too, because the daemon may have chosen another provider, such as a reviewer's.
        let is_stored_reason = stored.is_some_and(|stored| stored == reason.to_string());
        if needs.is_held_by(scope) || is_stored_reason {
            return Some(reason);
        }
    }
    match stored {
        Some(stored) if queue.daemon == DaemonActivity::NotRunning => Some(WaitReason::AtLastRun(stored.to_owned())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::state::pauses::Pause;

    const CODEX_PAUSED: &str = "codex is paused until 1970-01-01 00:01:40 UTC: limit";

    fn entry(file_name: &str) -> Entry {
        Entry::parse(file_name).unwrap()
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn needs(provider: &str) -> Needs {
        Needs { provider: Some(provider.into()), may_fix_target: false }
    }

    fn codex_paused_until_100(cause: PauseCause) -> PauseState {
        let pause = Pause { cause, reason: "limit".into(), until: at(100), round: 0 };
        PauseState { providers: [("codex".into(), pause)].into(), hold: None }
    }

    fn facts_at_40<'a>(pauses: &'a PauseState, zone: &'a TimeZone) -> PauseFacts<'a> {
        PauseFacts { pauses, reached_cap: None, is_provider_in_use: false, once: false, now: at(40), zone }
    }

    /// What `status` says while Codex is paused, and `base` is running.
    fn reported(daemon: DaemonActivity, depends_on: &[String], provider: &str, stored: Option<&str>) -> Option<String> {
        let pause = PauseInfo { reason: "limit".into(), until: Some(at(100)) };
        let pauses = [(PauseScope::Provider("codex".into()), pause)].into();
        let entries = [entry("prd-base~running.json")];
        let queue = ObservedQueue { daemon, entries: &entries, pauses: &pauses, zone: &TimeZone::UTC };
        reported_reason(&queue, depends_on, &needs(provider), stored).map(|reason| reason.to_string())
    }

    #[test]
    fn the_lowest_free_slot_is_used_unless_enough_jobs_run() {
        assert_eq!(free_slot(3, 1, |slot| slot == 0), Some(1));
        assert_eq!(free_slot(1, 1, |slot| slot == 2), None);
        assert_eq!(free_slot(1, 0, |_| true), None);
    }

    #[test]
    fn a_running_prd_of_the_same_name_comes_before_a_pause_and_a_stall() {
        let stalled = QueueFacts { has_stalled_job: true, ..QueueFacts::default() };
        let paused = QueueFacts { is_paused: true, ..stalled };
        assert_eq!(queue_wait(QueueFacts::default()), None);
        assert_eq!(queue_wait(stalled), Some(WaitReason::JobsStalled));
        assert_eq!(queue_wait(paused), Some(WaitReason::QueuePaused));
        assert_eq!(queue_wait(QueueFacts { is_same_name_running: true, ..paused }), Some(WaitReason::SameNameRunning));
    }

    #[test]
    fn only_a_young_file_that_may_be_half_written_has_to_settle() {
        let open = Prd::parse("a.md", b"- [ ] a").unwrap();
        let finished = Prd::parse("a.md", b"- [x] a").unwrap();
        let millis_left = |file_name, prd, age| {
            let left = time_to_settle(&entry(file_name), prd, Duration::from_millis(age), Duration::from_secs(4));
            left.map(|left| left.as_millis())
        };
        assert_eq!(millis_left("prd-a.json", None, 1000), Some(3000));
        assert_eq!(millis_left("prd-a.json", None, 4000), None);
        assert_eq!(millis_left("prd-a.md", Some(&open), 0), None);
        assert_eq!(millis_left("prd-a.md", Some(&finished), 300), Some(700));
        assert_eq!(millis_left("prd-a.json", Some(&finished), 300), None);
    }

    #[test]
    fn a_dependency_is_described_by_what_it_lacks() {
        assert_eq!(dependency_wait(&entry("prd-b~running.json")).to_string(), "waits for b");
        assert_eq!(dependency_wait(&entry("prd-b~draft.json")).to_string(), "waits for b, which is ~draft");
        assert_eq!(missing_dependency(&entry("prd-a.json"), "A"), WaitReason::DependsOnItself { name: "A".into() });
        assert_eq!(missing_dependency(&entry("prd-a.json"), "b"), WaitReason::UnknownDependency { name: "b".into() });
    }

    #[test]
    fn a_providers_pause_holds_only_the_prds_that_need_that_provider() {
        let pauses = codex_paused_until_100(PauseCause::UsageLimit);
        let zone = TimeZone::UTC;
        let facts = facts_at_40(&pauses, &zone);
        let wait = pause_wait(&needs("codex"), &facts).unwrap();
        assert_eq!(wait.reason.to_string(), CODEX_PAUSED);
        assert_eq!(wait.ends_in, Some(Duration::from_secs(60)));
        assert_eq!(pause_wait(&needs("claude"), &facts), None);
        assert_eq!(pause_wait(&Needs::default(), &facts), None);
    }

    #[test]
    fn one_prd_tests_a_provider_whose_pause_is_over() {
        let pauses = codex_paused_until_100(PauseCause::Outage);
        let zone = TimeZone::UTC;
        let later = PauseFacts { now: at(101), ..facts_at_40(&pauses, &zone) };
        assert_eq!(pause_wait(&needs("codex"), &later), None);
        let wait = pause_wait(&needs("codex"), &PauseFacts { is_provider_in_use: true, ..later }).unwrap();
        assert_eq!(wait.ends_in, None);
    }

    #[test]
    fn once_does_not_stay_for_new_credentials() {
        let pauses = codex_paused_until_100(PauseCause::Access);
        let zone = TimeZone::UTC;
        let ends_in = |once| pause_wait(&needs("codex"), &PauseFacts { once, ..facts_at_40(&pauses, &zone) });
        assert_eq!(ends_in(true).unwrap().ends_in, None);
        assert_eq!(ends_in(false).unwrap().ends_in, Some(Duration::from_secs(60)));
    }

    #[test]
    fn a_red_target_comes_before_the_daily_cap_and_each_has_its_exception() {
        let hold = json!({"hold": {"target": "1".repeat(40), "settings": "", "reason": "red"}});
        let pauses: PauseState = serde_json::from_str(&hold.to_string()).unwrap();
        let zone = TimeZone::UTC;
        let facts = PauseFacts { reached_cap: Some(5.0), ..facts_at_40(&pauses, &zone) };
        let retry = Needs { may_fix_target: true, ..needs("claude") };
        assert_eq!(pause_wait(&needs("claude"), &facts), Some(WaitReason::RedTarget("red".into()).into()));
        assert_eq!(pause_wait(&retry, &facts), Some(WaitReason::DailyCap(5.0).into()));
        assert_eq!(pause_wait(&Needs { provider: None, ..retry }, &facts), None);
    }

    #[test]
    fn status_does_not_blame_the_pause_of_another_provider() {
        for daemon in [DaemonActivity::AllSlotsBusy, DaemonActivity::NotRunning] {
            assert_eq!(reported(daemon, &[], "claude", None), None);
            assert_eq!(reported(daemon, &[], "codex", None).as_deref(), Some(CODEX_PAUSED));
            assert_eq!(reported(daemon, &[], "claude", Some(CODEX_PAUSED)).as_deref(), Some(CODEX_PAUSED));
        }
    }

    #[test]
    fn status_trusts_a_stored_reason_only_while_the_daemon_is_scheduling() {
        let reason = |daemon| reported(daemon, &[], "claude", Some("waits for x"));
        assert_eq!(reason(DaemonActivity::Scheduling).as_deref(), Some("waits for x"));
        assert_eq!(reason(DaemonActivity::AllSlotsBusy), None);
        assert_eq!(reason(DaemonActivity::NotRunning).as_deref(), Some("when ralphd last ran: waits for x"));
        assert_eq!(reason(DaemonActivity::Draining), Some(WaitReason::Draining.to_string()));
    }

    #[test]
    fn status_names_a_dependency_before_a_pause() {
        let reason = reported(DaemonActivity::AllSlotsBusy, &["base".into()], "codex", None);
        assert_eq!(reason.as_deref(), Some("waits for base, which is ~running"));
    }
}
