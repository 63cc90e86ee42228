//! The report on a period of time: what the journal recorded, together with the queue as it is now.

pub mod html;
pub mod text;
mod timeline;

use anyhow::Result;
use jiff::Timestamp;

use crate::events::journal;
use crate::layout::Layout;
use crate::queue::archive::Archived;
use crate::queue::{Entry, State};
use crate::status::history::{History, Tally};
use crate::status::snapshot::{DoneRows, Row, Snapshot, StatusReader};
use crate::status::words;
use crate::text::count;

pub struct Report {
    since: Timestamp,
    until: Timestamp,
    /// The queue, and the PRDs that were done or removed in the period.
    snapshot: Snapshot,
    /// The time and cost of each of the snapshot's PRDs within the period, in the same order.
    tallies: Vec<Tally>,
    history: History,
}

impl Report {
    pub fn gather(layout: &Layout, reader: &mut StatusReader, since: Timestamp) -> Result<Self> {
        let mut snapshot = reader.take(DoneRows::None)?;
        let until = Timestamp::now();
        let live_pid = snapshot.daemon.as_ref().and_then(|daemon| u32::try_from(daemon.pid).ok());
        let mut history = History::of(journal::read(layout), since, live_pid.map(|pid| (pid, until)));

        let mut open = std::mem::take(&mut history.open);
        // A draft is listed only if it was worked on in the period.
        snapshot.prds.retain(|row| row.state != State::Draft || open.contains_key(&row.slug));
        let mut tallies: Vec<Tally> =
            snapshot.prds.iter().map(|row| open.remove(&row.slug).unwrap_or_default()).collect();
        // The remaining PRDs were worked on, but are no longer in the queue.
        for (slug, tally) in open {
            let mut row = Row::new(&slug, State::Draft, String::new(), None);
            row.reason = Some("its file was removed".to_owned());
            snapshot.prds.push(row);
            tallies.push(tally);
        }
        let queue: Vec<Entry> = snapshot.prds.iter().filter_map(|row| row.entry.clone()).collect();
        for (finished, tally) in std::mem::take(&mut history.done) {
            let archived = Archived { slug: finished.slug, folder: layout.root().join(finished.folder) };
            match snapshot.prds.iter().position(|row| row.slug == archived.slug && archived.is_back_in(&queue)) {
                Some(index) => tallies[index] += tally,
                None => {
                    snapshot.prds.push(reader.archived_row(&archived));
                    tallies.push(tally);
                }
            }
        }
        for (row, tally) in snapshot.prds.iter_mut().zip(&tallies) {
            row.seconds = (tally.seconds > 0.0).then_some(tally.seconds.round() as u64);
            row.cost_usd = tally.usage.cost_usd;
        }
        snapshot.shorten_names();
        Ok(Self { since, until, snapshot, tallies, history })
    }

    fn prds(&self, wanted: impl Fn(State) -> bool) -> Vec<(&Row, &Tally)> {
        let mut prds: Vec<_> =
            self.snapshot.prds.iter().zip(&self.tallies).filter(|(row, _)| wanted(row.state)).collect();
        // Of the work that is done, what needs a look comes first.
        let needs_look = |row: &Row| !row.undone && row.concerns().iter().any(|concern| concern.label != "note");
        prds.sort_by_cached_key(|(row, _)| row.state == State::Done && !needs_look(row));
        prds
    }

    /// The sum of all agent runs.
    fn total(&self) -> Tally {
        let mut total = Tally::default();
        for tally in self.history.models.values() {
            total += *tally;
        }
        total
    }

    fn period(&self) -> String {
        let local = |time: Timestamp| time.to_zoned_datetime(self.snapshot.zone.clone());
        format!("{} to {}", local(self.since).strftime("%b %-d %H:%M"), local(self.until).strftime("%b %-d %H:%M %Z"))
    }

    /// What a reader should know about the costs.
    fn caveats(&self) -> Vec<String> {
        let total = self.total();
        let mut caveats = Vec::new();
        if total.unpriced > 0 {
            caveats.push(format!("{} reported no cost.", count(total.unpriced, "agent run", "agent runs")));
        }
        if total.estimate {
            caveats.push("Costs under a subscription are estimates.".to_owned());
        }
        caveats
    }
}

fn is_unfinished(state: State) -> bool {
    state != State::Done && !state.is_parked()
}

/// A cost that was not reported never shows as $0, but as the words `unknown`.
fn cost(tally: &Tally, unknown: &str) -> String {
    if tally.usage.cost_usd.is_none() && tally.runs > 0 {
        unknown.to_owned()
    } else {
        words::dollars(tally.usage.cost_usd)
    }
}

/// Formats a number of tokens as "950", "12.3k" or "4.5M".
fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}
