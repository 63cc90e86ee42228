//! What the journal says about the past: which PRD had which slot at what time, and what that cost.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use jiff::Timestamp;

use crate::events::live_status::Finished;
use crate::events::{Event, EventKind, PauseScope, Phase};
use crate::queue::State;
use crate::usage::Usage;

/// The totals of one PRD or one model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// For a PRD, its time in a slot. For a model, the time of its runs.
    pub seconds: f64,
    pub runs: usize,
    /// The runs that reported no cost.
    pub unpriced: usize,
    pub estimate: bool,
    pub usage: Usage,
    /// For a model, the iterations that it has spent, and the stories that passed after one of them.
    pub tries: usize,
    pub stories: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.runs += other.runs;
        self.unpriced += other.unpriced;
        self.estimate |= other.estimate;
        self.usage += other.usage;
        self.tries += other.tries;
        self.stories += other.stories;
    }
}

/// A span of time, with a label.
#[derive(Clone, Debug)]
pub struct Interval {
    pub from: Timestamp,
    pub to: Timestamp,
    pub detail: String,
}

impl Interval {
    fn at(time: Timestamp, detail: &str) -> Self {
        Self { from: time, to: time, detail: detail.to_owned() }
    }

    pub fn seconds(&self) -> f64 {
        self.to.duration_since(self.from).as_secs_f64().max(0.0)
    }

    /// The part after `since`.
    fn clipped(self, since: Timestamp) -> Option<Self> {
        (self.to > since).then(|| Self { from: self.from.max(since), ..self })
    }
}

/// The time that one PRD spent in one slot. The `detail` of `interval` is the PRD's slug.
#[derive(Clone, Debug)]
pub struct SlotUse {
    pub slot: usize,
    pub interval: Interval,
    pub phases: Vec<(Phase, Interval)>,
    /// The state in which the PRD left the slot. It is `running` if the PRD is still there, and `ready` after a crash.
    pub outcome: State,
}

impl SlotUse {
    fn extend_to(&mut self, time: Timestamp) {
        self.interval.to = time;
        if let Some((_, last_phase)) = self.phases.last_mut() {
            last_phase.to = time;
        }
    }
}

#[derive(Debug, Default)]
pub struct History {
    since: Timestamp,
    pub slot_uses: Vec<SlotUse>,
    /// The `detail` of each interval is the reason for the pause.
    pub pauses: Vec<(PauseScope, Interval)>,
    pub models: BTreeMap<String, Tally>,
    pub done: Vec<(Finished, Tally)>,
    /// By slug, the PRDs that were worked on and are not done.
    pub open: BTreeMap<String, Tally>,
    /// The uses of slots and pauses that have not ended at the last event.
    current_uses: BTreeMap<usize, SlotUse>,
    current_pauses: BTreeMap<PauseScope, Interval>,
    /// By slug, the model of the last iteration.
    last_models: BTreeMap<String, String>,
}

impl History {
    /// The history after `since`. `live` is the pid of the running daemon, and the current time.
    pub fn of(events: impl Iterator<Item = Event>, since: Timestamp, live: Option<(u32, Timestamp)>) -> Self {
        let mut history = Self { since, ..Self::default() };
        let mut last_pid = None;
        for event in events {
            if let EventKind::Started { pid, .. } = event.kind {
                last_pid = Some(pid);
            }
            history.apply(&event);
        }
        match live {
            Some((pid, now)) if last_pid.is_none_or(|last| last == pid) => {
                history.extend_all_to(now);
                history.close_all(State::Running);
            }
            _ => history.close_all(State::Ready),
        }
        history.pauses.sort_by_key(|(_, pause)| pause.from);
        history
    }

    fn apply(&mut self, event: &Event) {
        let time = event.time;
        let slug = event.slug.as_deref().unwrap_or_default();
        // A crash leaves no event. So what it interrupted ends at the last event that shows the daemon at work.
        if event.slot.is_some() || matches!(event.kind, EventKind::Stopped { .. }) {
            self.extend_all_to(time);
        }
        let slot_use = event.slot.and_then(|slot| self.current_uses.get_mut(&slot));
        match (&event.kind, slot_use) {
            (EventKind::Started { .. } | EventKind::Stopped { .. }, _) => self.close_all(State::Ready),
            (EventKind::Paused { scope, reason, .. }, _) => {
                let pause = self.current_pauses.entry(scope.clone()).or_insert_with(|| Interval::at(time, reason));
                pause.to = time;
            }
            (EventKind::Resumed { scope }, _) => {
                let ended = self.current_pauses.remove(scope);
                if let Some(pause) = ended {
                    self.add_pause(scope.clone(), Interval { to: time, ..pause });
                }
            }
            (EventKind::Claimed { .. }, _) => {
                self.close_stay(event.slot, State::Ready);
                if let Some(slot) = event.slot {
                    let slot_use =
                        SlotUse { slot, interval: Interval::at(time, slug), phases: vec![], outcome: State::Running };
                    self.current_uses.insert(slot, slot_use);
                }
            }
            (EventKind::Phase { phase, detail }, Some(slot_use)) => {
                slot_use.phases.push((*phase, Interval::at(time, detail)))
            }
            (EventKind::AgentStarted { title, .. }, Some(slot_use)) => {
                if let Some((_, last_phase)) = slot_use.phases.last_mut() {
                    last_phase.detail += &format!(": {title}");
                }
            }
            (&EventKind::AgentEnded { seconds, agent, ref model, usage, estimate, is_try, .. }, _)
                if time > self.since =>
            {
                let (unpriced, tries) = (usize::from(usage.cost_usd.is_none()), usize::from(is_try));
                let run = Tally { seconds, runs: 1, unpriced, estimate, usage, tries, stories: 0 };
                let model = model.clone().unwrap_or_else(|| agent.name().to_owned());
                if is_try {
                    self.last_models.insert(slug.to_owned(), model.clone());
                }
                *self.models.entry(model).or_default() += run;
                // A PRD's time is counted by its uses of slots.
                *self.open.entry(slug.to_owned()).or_default() += Tally { seconds: 0.0, ..run };
            }
            (EventKind::StoriesPassed { stories, .. }, _) => {
                if let Some(tally) = self.last_models.remove(slug).and_then(|model| self.models.get_mut(&model)) {
                    tally.stories += stories.len();
                }
            }
            (EventKind::Ended { state, .. }, _) => self.close_stay(event.slot, *state),
            (EventKind::Done { folder, .. }, _) => {
                self.close_stay(event.slot, State::Done);
                let tally = self.open.remove(slug).unwrap_or_default();
                // A pull request is done again after each round.
                if let Some((_, earlier)) = self.done.iter_mut().find(|(finished, _)| finished.folder == *folder) {
                    *earlier += tally;
                } else if time > self.since {
                    self.done.push((Finished { slug: slug.to_owned(), folder: folder.clone() }, tally));
                }
            }
            _ => {}
        }
    }

    fn extend_all_to(&mut self, time: Timestamp) {
        for slot_use in self.current_uses.values_mut() {
            slot_use.extend_to(time);
        }
        for pause in self.current_pauses.values_mut() {
            pause.to = time;
        }
    }

    fn add_pause(&mut self, scope: PauseScope, pause: Interval) {
        if let Some(pause) = pause.clipped(self.since) {
            self.pauses.push((scope, pause));
        }
    }

    fn add_slot_use(&mut self, slot_use: SlotUse, outcome: State) {
        let Some(interval) = slot_use.interval.clipped(self.since) else { return };
        let phases = slot_use.phases.into_iter().filter_map(|(phase, part)| Some((phase, part.clipped(self.since)?)));
        self.open.entry(interval.detail.clone()).or_default().seconds += interval.seconds();
        self.slot_uses.push(SlotUse { slot: slot_use.slot, interval, phases: phases.collect(), outcome });
    }

    fn close_stay(&mut self, slot: Option<usize>, outcome: State) {
        let ended = slot.and_then(|slot| self.current_uses.remove(&slot));
        if let Some(slot_use) = ended {
            self.add_slot_use(slot_use, outcome);
        }
    }

    fn close_all(&mut self, outcome: State) {
        for slot_use in std::mem::take(&mut self.current_uses).into_values() {
            self.add_slot_use(slot_use, outcome);
        }
        for (scope, pause) in std::mem::take(&mut self.current_pauses) {
            self.add_pause(scope, pause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A PRD that is claimed at 100, loses its daemon after 130, and is claimed again at 1000.
    fn crashed_night() -> impl Iterator<Item = Event> {
        let started = |pid| EventKind::Started { pid, workers: 1, target: "main".into(), runtime: String::new() };
        let claimed = || EventKind::Claimed { branch: String::new(), stories_total: 1, stories_done: 0 };
        let phase = |phase| EventKind::Phase { phase, detail: String::new() };
        let events = [
            (99, None, started(1)),
            (100, Some(0), claimed()),
            (110, Some(0), phase(Phase::Agent)),
            (130, Some(0), phase(Phase::Checks)),
            (998, None, EventKind::Info { text: "Recovered".into() }),
            (999, None, started(2)),
            (1000, Some(0), claimed()),
        ];
        events.into_iter().map(|(time, slot, kind)| Event { time: at(time), slug: Some("a".into()), slot, kind })
    }

    #[test]
    fn time_without_a_daemon_or_before_the_period_is_not_counted() {
        let seconds = |since, live| History::of(crashed_night(), at(since), live).open["a"].seconds;
        assert_eq!(seconds(0, None), 30.0);
        assert_eq!(seconds(120, None), 10.0);
        assert_eq!(seconds(0, Some((2, at(1005)))), 35.0);
        assert_eq!(seconds(0, Some((3, at(5000)))), 30.0);
    }
}
