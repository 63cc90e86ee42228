//! The journal, folded into who held which slot when, and what that cost.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use jiff::Timestamp;

use crate::events::live_status::Finished;
use crate::events::{Event, EventKind, PauseScope, Phase};
use crate::queue::State;
use crate::usage::Usage;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// For a PRD, in a slot; for a model, at work.
    pub seconds: f64,
    pub runs: usize,
    /// The runs that reported no cost.
    pub unpriced: usize,
    pub estimate: bool,
    pub usage: Usage,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.runs += other.runs;
        self.unpriced += other.unpriced;
        self.estimate |= other.estimate;
        self.usage += other.usage;
    }
}

#[derive(Clone, Debug)]
pub struct Stretch {
    pub from: Timestamp,
    pub to: Timestamp,
    pub detail: String,
}

impl Stretch {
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

/// One PRD in one slot. The stretch's detail is its slug.
#[derive(Clone, Debug)]
pub struct Stay {
    pub slot: usize,
    pub stretch: Stretch,
    pub phases: Vec<(Phase, Stretch)>,
    /// The state that it left in: `running` if it has not, and `ready` after a crash.
    pub outcome: State,
}

impl Stay {
    fn extend_to(&mut self, time: Timestamp) {
        self.stretch.to = time;
        self.phases.last_mut().into_iter().for_each(|(_, stretch)| stretch.to = time);
    }
}

#[derive(Debug, Default)]
pub struct History {
    since: Timestamp,
    pub stays: Vec<Stay>,
    /// Each with its scope. The stretch's detail is the reason.
    pub pauses: Vec<(PauseScope, Stretch)>,
    pub models: BTreeMap<String, Tally>,
    pub done: Vec<(Finished, Tally)>,
    /// By slug, the PRDs that were worked on and are not done.
    pub open: BTreeMap<String, Tally>,
    in_slot: BTreeMap<usize, Stay>,
    paused: BTreeMap<PauseScope, Stretch>,
}

impl History {
    /// What came after `since`. `live` is the pid of the daemon that runs, and the time now.
    pub fn of(events: impl Iterator<Item = Event>, since: Timestamp, live: Option<(u32, Timestamp)>) -> Self {
        let (mut history, mut last_pid) = (Self { since, ..Self::default() }, None);
        for event in events {
            if let EventKind::Started { pid, .. } = event.kind {
                last_pid = Some(pid);
            }
            history.apply(&event);
        }
        match live.filter(|(pid, _)| last_pid.is_none_or(|last| last == *pid)) {
            Some((_, now)) => {
                history.in_slot.values_mut().for_each(|stay| stay.extend_to(now));
                history.paused.values_mut().for_each(|pause| pause.to = now);
                history.close_all(State::Running);
            }
            None => history.close_all(State::Ready),
        }
        history.pauses.sort_by_key(|(_, pause)| pause.from);
        history
    }

    fn apply(&mut self, event: &Event) {
        let (time, slug) = (event.time, event.slug.as_deref().unwrap_or_default());
        // A crash leaves no event, so what it cut short ends with the last sign of life.
        if event.slot.is_some() || matches!(event.kind, EventKind::Stopped { .. }) {
            self.in_slot.values_mut().for_each(|stay| stay.extend_to(time));
            self.paused.values_mut().for_each(|pause| pause.to = time);
        }
        let stay = event.slot.and_then(|slot| self.in_slot.get_mut(&slot));
        match (&event.kind, stay) {
            (EventKind::Started { .. } | EventKind::Stopped { .. }, _) => self.close_all(State::Ready),
            (EventKind::Paused { scope, reason, .. }, _) => {
                self.paused.entry(scope.clone()).or_insert_with(|| Stretch::at(time, reason)).to = time;
            }
            (EventKind::Resumed { scope }, _) => {
                let pause =
                    self.paused.remove(scope).and_then(|pause| Stretch { to: time, ..pause }.clipped(self.since));
                self.pauses.extend(pause.map(|pause| (scope.clone(), pause)));
            }
            (EventKind::Claimed { .. }, _) => {
                self.close(event.slot, State::Ready);
                let stay =
                    |slot| Stay { slot, stretch: Stretch::at(time, slug), phases: vec![], outcome: State::Running };
                self.in_slot.extend(event.slot.map(|slot| (slot, stay(slot))));
            }
            (EventKind::Phase { phase, detail }, Some(stay)) => stay.phases.push((*phase, Stretch::at(time, detail))),
            (EventKind::AgentStarted { title, .. }, Some(stay)) => {
                stay.phases.last_mut().into_iter().for_each(|(_, stretch)| stretch.detail += &format!(": {title}"));
            }
            (&EventKind::AgentEnded { seconds, agent, ref model, usage, estimate, .. }, _) if time > self.since => {
                let run = Tally { seconds, runs: 1, unpriced: usize::from(usage.cost_usd.is_none()), estimate, usage };
                *self.models.entry(model.clone().unwrap_or_else(|| agent.name().to_owned())).or_default() += run;
                *self.open.entry(slug.to_owned()).or_default() += Tally { seconds: 0.0, ..run };
            }
            (EventKind::Ended { state, .. }, _) => self.close(event.slot, *state),
            (EventKind::Done { folder, .. }, _) => {
                self.close(event.slot, State::Done);
                let tally = self.open.remove(slug).unwrap_or_default();
                if time > self.since {
                    self.done.push((Finished { slug: slug.to_owned(), folder: folder.clone() }, tally));
                }
            }
            _ => {}
        }
    }

    fn close(&mut self, slot: Option<usize>, outcome: State) {
        let Some(stay) = slot.and_then(|slot| self.in_slot.remove(&slot)) else { return };
        let Some(stretch) = stay.stretch.clipped(self.since) else { return };
        let phases = stay.phases.into_iter().filter_map(|(phase, part)| Some((phase, part.clipped(self.since)?)));
        self.open.entry(stretch.detail.clone()).or_default().seconds += stretch.seconds();
        self.stays.push(Stay { slot: stay.slot, stretch, phases: phases.collect(), outcome });
    }

    fn close_all(&mut self, outcome: State) {
        while let Some(slot) = self.in_slot.keys().next().copied() {
            self.close(Some(slot), outcome);
        }
        let pauses = std::mem::take(&mut self.paused).into_iter();
        self.pauses.extend(pauses.filter_map(|(scope, pause)| Some((scope, pause.clipped(self.since)?))));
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
    fn time_without_a_daemon_or_before_the_stretch_is_not_counted() {
        let seconds = |since, live| History::of(crashed_night(), at(since), live).open["a"].seconds;
        assert_eq!(seconds(0, None), 30.0);
        assert_eq!(seconds(120, None), 10.0);
        assert_eq!(seconds(0, Some((2, at(1005)))), 35.0);
        assert_eq!(seconds(0, Some((3, at(5000)))), 30.0);
    }
}
