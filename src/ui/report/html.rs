//! The report as one page, with no script and nothing to fetch. The template escapes every value.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::{Report, cost, is_unfinished, tokens};
use crate::events::PauseScope;
use crate::layout::Layout;
use crate::queue::{State, objective};
use crate::status::history::{Stay, Stretch, Tally};
use crate::status::snapshot::Row;
use crate::status::words;
use crate::text::{one_line, plain, shorten};
use crate::ui::paint;

const NOTE_LENGTH: usize = 6000;

pub fn render(report: &Report, layout: &Layout) -> Result<String> {
    let (total, zone) = (report.total(), &report.snapshot.zone);
    let list = |wanted: fn(State) -> bool| -> Vec<Value> {
        report.entries(wanted).into_iter().map(|(row, tally)| prd(row, tally, layout)).collect()
    };
    let model = |(name, tally): (&String, &Tally)| {
        json!({
            "name": one_line(name), "runs": tally.runs, "time": words::elapsed(tally.seconds.round() as u64),
            "read": tokens(tally.usage.input_tokens), "written": tokens(tally.usage.output_tokens), "cost": cost(tally),
        })
    };
    let pause = |(scope, pause): &(PauseScope, Stretch)| {
        json!({
            "scope": one_line(scope.name()), "from": words::dated_clock(pause.from, zone),
            "time": words::elapsed(pause.seconds() as u64), "reason": one_line(&pause.detail),
        })
    };
    let page = json!({
        "project": one_line(&layout.root().file_name().unwrap_or_default().to_string_lossy()),
        "stretch": report.stretch(),
        "runs": total.runs,
        "agent_time": words::elapsed(total.seconds.round() as u64),
        "cost": cost(&total),
        "caveats": report.caveats(),
        "timeline": timeline(report),
        "done": list(|state| state == State::Done),
        "parked": list(State::is_parked),
        "unfinished": list(is_unfinished),
        "pauses": report.history.pauses.iter().map(pause).collect::<Vec<_>>(),
        "models": report.history.models.iter().map(model).collect::<Vec<_>>(),
        "style": include_str!("page.css"),
        "version": env!("CARGO_PKG_VERSION"),
    });
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    // The name's extension turns escaping on.
    Ok(templates.render_named_str("page.html", include_str!("page.html"), Serde(&page))?)
}

fn prd(row: &Row, tally: &Tally, layout: &Layout) -> Value {
    let file = row.read_prd(layout);
    let stories = file.iter().flat_map(|prd| &prd.stories);
    let stories = stories.map(|it| json!({"id": one_line(&it.id), "title": one_line(&it.title), "passes": it.passes}));
    let note = row.note(layout).and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    json!({
        "name": one_line(&row.name),
        "slug": one_line(&row.slug),
        "state": row.state,
        "sign": paint::look(row.state).0,
        "description": shorten(&one_line(file.as_ref().map_or("", |prd| &prd.description)), 600),
        "stories": stories.collect::<Vec<_>>(),
        "passed": row.stories_done,
        "total": row.stories_total,
        "runs": tally.runs,
        "time": row.seconds.map(words::elapsed).unwrap_or_default(),
        "cost": cost(tally),
        "remark": one_line(row.reason.as_deref().or(row.detail.as_deref()).unwrap_or_default()),
        "next_step": one_line(row.next_step.as_deref().unwrap_or_default()),
        "note": shorten(&plain(&note), NOTE_LENGTH),
    })
}

/// Turns times into percentages of the timeline's width.
struct Scale<'a> {
    whole: Stretch,
    zone: &'a TimeZone,
}

impl Scale<'_> {
    fn percent(&self, seconds: f64) -> String {
        format!("{:.3}", seconds * 100.0 / self.whole.seconds().max(0.001))
    }

    fn left(&self, time: Timestamp) -> String {
        self.percent(time.duration_since(self.whole.from).as_secs_f64())
    }

    fn block(&self, stretch: &Stretch, class: &str, label: &str, hint: &str) -> Value {
        let (from, took) = (self.zone.to_datetime(stretch.from), words::elapsed(stretch.seconds().round() as u64));
        let hint = format!("{}\n{took} from {}", shorten(&one_line(hint), 300), from.strftime("%T"));
        json!({
            "left": self.left(stretch.from), "width": self.percent(stretch.seconds()),
            "class": class, "label": one_line(label), "hint": hint,
        })
    }

    /// Round times on the local clock, eight at the most.
    fn ticks(&self) -> Vec<Value> {
        const STEPS: [i64; 15] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600];
        let least = (self.whole.seconds() / 8.0).ceil() as i64;
        let step = STEPS.into_iter().find(|step| *step >= least).unwrap_or((least / 86_400 + 1) * 86_400);
        let (start, offset) = (self.whole.from.as_second(), i64::from(self.zone.to_offset(self.whole.from).seconds()));
        let first = start + step - (start + offset).rem_euclid(step);
        let format = match step {
            ..60 => "%T",
            60..21_600 => "%H:%M",
            21_600..86_400 => "%a %H:%M",
            _ => "%b %-d",
        };
        let times = (0..).map_while(|n| Timestamp::from_second(first + n * step).ok());
        let tick =
            |time| json!({"left": self.left(time), "label": self.zone.to_datetime(time).strftime(format).to_string()});
        // A label at the very end would be cut off.
        let has_room =
            |time: &Timestamp| self.whole.to.duration_since(*time).as_secs_f64() > self.whole.seconds() / 16.0;
        times.take_while(has_room).map(tick).collect()
    }

    fn stay(&self, stay: &Stay) -> Vec<Value> {
        let (name, outcome) = (objective(&stay.stretch.detail), stay.outcome);
        let sign = if outcome.is_parked() { paint::look(outcome).0 } else { "" };
        let whole = self.block(
            &stay.stretch,
            &format!("stay {outcome}"),
            format!("{sign} {name}").trim(),
            &format!("{name}: {outcome}"),
        );
        let phases = stay.phases.iter().map(|(phase, part)| {
            let phase = words::phase(Some(*phase));
            self.block(part, &format!("phase {phase}"), "", &format!("{name}, {phase}: {}", part.detail))
        });
        std::iter::once(whole).chain(phases).collect()
    }
}

/// It spans the time in which there was work, however much longer the report's stretch is.
fn timeline(report: &Report) -> Option<Value> {
    let (stays, pauses) = (&report.history.stays, &report.history.pauses);
    let (from, to) = (stays.iter().map(|it| it.stretch.from).min()?, stays.iter().map(|it| it.stretch.to).max()?);
    let last_pause = pauses.iter().map(|(_, pause)| pause.to).max();
    let whole = Stretch { from, to: to.max(last_pause.unwrap_or(to)), detail: String::new() };
    let scale = Scale { whole, zone: &report.snapshot.zone };
    let lane = |slot| {
        let blocks = stays.iter().filter(|stay| stay.slot == slot).flat_map(|stay| scale.stay(stay));
        json!({"name": format!("W{slot}"), "blocks": blocks.collect::<Vec<_>>()})
    };
    let mut lanes: Vec<Value> =
        stays.iter().map(|stay| stay.slot).collect::<BTreeSet<_>>().into_iter().map(lane).collect();
    let pause = |(scope, pause): &(PauseScope, Stretch)| {
        let shown = Stretch { from: pause.from.max(from), ..pause.clone() };
        scale.block(&shown, "pause", scope.name(), &format!("{scope} paused: {}", pause.detail))
    };
    let paused: Vec<Value> = pauses.iter().filter(|(_, pause)| pause.to > from).map(pause).collect();
    lanes.extend((!paused.is_empty()).then(|| json!({"name": "Paused", "blocks": paused})));
    Some(json!({"lanes": lanes, "ticks": scale.ticks()}))
}
