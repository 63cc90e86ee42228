//! The timeline of the HTML report: a lane for each slot, and one for the pauses.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::Report;
use crate::queue::objective;
use crate::status::history::{Interval, SlotUse};
use crate::status::words;
use crate::text::{one_line, shorten};
use crate::ui::paint;

const MAX_TICKS: f64 = 8.0;
/// The possible distances between two ticks, in seconds. Longer distances are whole days.
const TICK_STEPS: [i64; 15] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600];
const DAY: i64 = 86_400;

/// The timeline's values for the template, or `None` if nothing ran. It covers only the time in which
/// there was work, even if the report's period is much longer.
pub(super) fn values(report: &Report) -> Option<Value> {
    let slot_uses = &report.history.slot_uses;
    let pauses = &report.history.pauses;
    let from = slot_uses.iter().map(|slot_use| slot_use.interval.from).min()?;
    let to =
        slot_uses.iter().map(|slot_use| slot_use.interval.to).chain(pauses.iter().map(|(_, pause)| pause.to)).max()?;
    let axis = Axis { range: Interval { from, to, detail: String::new() }, zone: &report.snapshot.zone };

    let mut lanes = Vec::new();
    let slots: BTreeSet<usize> = slot_uses.iter().map(|slot_use| slot_use.slot).collect();
    for slot in slots {
        let in_slot = slot_uses.iter().filter(|slot_use| slot_use.slot == slot);
        let blocks: Vec<Value> = in_slot.flat_map(|slot_use| axis.job_blocks(slot_use)).collect();
        lanes.push(json!({"name": format!("W{slot}"), "blocks": blocks}));
    }

    let mut pause_blocks = Vec::new();
    for (scope, pause) in pauses.iter().filter(|(_, pause)| pause.to > from) {
        let visible = Interval { from: pause.from.max(from), ..pause.clone() };
        pause_blocks.push(axis.block(&visible, "pause", scope.name(), &format!("{scope} paused: {}", pause.detail)));
    }
    if !pause_blocks.is_empty() {
        lanes.push(json!({"name": "Paused", "blocks": pause_blocks}));
    }
    Some(json!({"lanes": lanes, "ticks": axis.ticks()}))
}

/// Turns times into percentages of the timeline's width.
struct Axis<'a> {
    range: Interval,
    zone: &'a TimeZone,
}

impl Axis<'_> {
    fn percent(&self, seconds: f64) -> String {
        format!("{:.3}", seconds * 100.0 / self.range.seconds().max(0.001))
    }

    fn left(&self, time: Timestamp) -> String {
        self.percent(time.duration_since(self.range.from).as_secs_f64())
    }

    fn block(&self, interval: &Interval, class: &str, label: &str, description: &str) -> Value {
        let start = self.zone.to_datetime(interval.from);
        let duration = words::elapsed(interval.seconds().round() as u64);
        json!({
            "left": self.left(interval.from),
            "width": self.percent(interval.seconds()),
            "class": class,
            "label": one_line(label),
            "tooltip": format!("{}\n{duration} from {}", shorten(&one_line(description), 300), start.strftime("%T")),
        })
    }

    /// A block for a PRD's whole time in a slot, followed by a block for each of its phases.
    fn job_blocks(&self, slot_use: &SlotUse) -> Vec<Value> {
        let name = objective(&slot_use.interval.detail);
        let outcome = slot_use.outcome;
        let (sign, _) = paint::look(outcome);
        let label = if outcome.is_parked() { format!("{sign} {name}") } else { name.to_owned() };
        let class = format!("slot_use {outcome}");
        let mut blocks = vec![self.block(&slot_use.interval, &class, label.trim(), &format!("{name}: {outcome}"))];
        for (phase, interval) in &slot_use.phases {
            let phase = words::phase(Some(*phase));
            let description = format!("{name}, {phase}: {}", interval.detail);
            blocks.push(self.block(interval, &format!("phase {phase}"), "", &description));
        }
        blocks
    }

    /// Labels at round times of the local clock.
    fn ticks(&self) -> Vec<Value> {
        let min_step = (self.range.seconds() / MAX_TICKS).ceil() as i64;
        let step = TICK_STEPS.into_iter().find(|step| *step >= min_step).unwrap_or((min_step / DAY + 1) * DAY);
        let start = self.range.from.as_second();
        let utc_offset = i64::from(self.zone.to_offset(self.range.from).seconds());
        let first = start + step - (start + utc_offset).rem_euclid(step);
        let format = match step {
            ..60 => "%T",
            60..21_600 => "%H:%M",
            21_600..DAY => "%a %H:%M",
            _ => "%b %-d",
        };
        let times = (0..).map_while(|n| Timestamp::from_second(first + n * step).ok());
        // A label at the very end would be cut off.
        let has_room =
            |time: &Timestamp| self.range.to.duration_since(*time).as_secs_f64() > self.range.seconds() / 16.0;
        let tick =
            |time| json!({"left": self.left(time), "label": self.zone.to_datetime(time).strftime(format).to_string()});
        times.take_while(has_room).map(tick).collect()
    }
}
