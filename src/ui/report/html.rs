//! The report as one page, with no script and nothing to fetch. The template escapes every value.

use std::fs;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::{Report, cost, is_unfinished, timeline, tokens};
use crate::events::PauseScope;
use crate::layout::Layout;
use crate::queue::State;
use crate::status::history::{Interval, Tally};
use crate::status::snapshot::Row;
use crate::status::words;
use crate::text::{one_line, plain, shorten};
use crate::ui::paint;

const MAX_NOTE_CHARS: usize = 6000;

pub fn render(report: &Report, layout: &Layout) -> Result<String> {
    let total = report.total();
    let list = |wanted: fn(State) -> bool| -> Vec<Value> {
        report.prds(wanted).into_iter().map(|(row, tally)| prd_values(row, tally, layout)).collect()
    };
    let model = |(name, tally): (&String, &Tally)| {
        json!({
            "name": one_line(name),
            "runs": tally.runs,
            "time": words::elapsed(tally.seconds.round() as u64),
            "tokens_in": tokens(tally.usage.input_tokens),
            "tokens_out": tokens(tally.usage.output_tokens),
            "cost": cost(tally),
        })
    };
    let pause = |(scope, pause): &(PauseScope, Interval)| {
        json!({
            "scope": one_line(scope.name()),
            "from": words::dated_clock(pause.from, &report.snapshot.zone),
            "time": words::elapsed(pause.seconds() as u64),
            "reason": one_line(&pause.detail),
        })
    };
    let page = json!({
        "project": one_line(&layout.root().file_name().unwrap_or_default().to_string_lossy()),
        "period": report.period(),
        "runs": total.runs,
        "agent_time": words::elapsed(total.seconds.round() as u64),
        "cost": cost(&total),
        "caveats": report.caveats(),
        "timeline": timeline::values(report),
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
    // The `.html` in the name turns escaping on.
    Ok(templates.render_named_str("page.html", include_str!("page.html"), Serde(&page))?)
}

fn prd_values(row: &Row, tally: &Tally, layout: &Layout) -> Value {
    let prd = row.read_prd(layout);
    let stories = prd.iter().flat_map(|prd| &prd.stories);
    let stories = stories
        .map(|story| json!({"id": one_line(&story.id), "title": one_line(&story.title), "passes": story.passes}));
    let note = row.note(layout).and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    let (sign, _) = paint::look(row.state);
    json!({
        "name": one_line(&row.name),
        "slug": one_line(&row.slug),
        "state": row.state,
        "sign": sign,
        "description": shorten(&one_line(prd.as_ref().map_or("", |prd| &prd.description)), 600),
        "stories": stories.collect::<Vec<_>>(),
        "passed": row.stories_done,
        "total": row.stories_total,
        "runs": tally.runs,
        "time": row.seconds.map(words::elapsed).unwrap_or_default(),
        "cost": cost(tally),
        "remark": one_line(row.reason.as_deref().or(row.detail.as_deref()).unwrap_or_default()),
        "next_step": one_line(row.next_step.as_deref().unwrap_or_default()),
        "note": shorten(&plain(&note), MAX_NOTE_CHARS),
    })
}
