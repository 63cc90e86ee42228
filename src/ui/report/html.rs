//! The report as one page. As a file it has no script and nothing to fetch. The templates escape every value.

use std::fs;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::{Report, cost, is_unfinished, timeline, tokens};
use crate::events::PauseScope;
use crate::git::FileDiff;
use crate::queue::State;
use crate::status::history::{Interval, Tally};
use crate::status::snapshot::Row;
use crate::status::words;
use crate::text::{one_line, plain, shorten, some_of};
use crate::ui::{Sources, account, paint};

const MAX_NOTE_CHARS: usize = 6000;
/// The size of the diffs in a report's file: for one PRD, and for all.
const MAX_DIFF_BYTES: usize = 200 << 10;
const MAX_ALL_DIFF_BYTES: usize = 2 << 20;

pub fn render(report: &Report, sources: &Sources) -> Result<String> {
    render_page(report, sources, None)
}

/// The page of `ralphd web`. It has buttons, and its script fetches each diff when it is opened.
pub fn render_live(report: &Report, sources: &Sources, script: &str, nonce: &str) -> Result<String> {
    let headline = report.snapshot.headline().to_string();
    let alerts: Vec<String> = report.snapshot.alerts().iter().map(ToString::to_string).collect();
    render_page(
        report,
        sources,
        Some(json!({"script": script, "nonce": nonce, "headline": headline, "alerts": alerts})),
    )
}

pub fn render_diff(files: &[FileDiff]) -> Result<String> {
    fill("diff.html", &json!({ "files": files }))
}

fn fill(name: &str, values: &Value) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    // The `.html` in a name turns escaping on.
    templates.add_template("page.html", include_str!("page.html"))?;
    templates.add_template("prd.html", include_str!("prd.html"))?;
    templates.add_template("diff.html", include_str!("diff.html"))?;
    Ok(templates.get_template(name)?.render(Serde(values))?)
}

fn render_page(report: &Report, sources: &Sources, live: Option<Value>) -> Result<String> {
    let total = report.total();
    let mut room = MAX_ALL_DIFF_BYTES;
    let mut list = |wanted: fn(State) -> bool| -> Vec<Value> {
        let values = |(row, tally): (&Row, &Tally)| {
            let mut values = prd_values(row, tally, sources);
            if live.is_none() {
                let files = sources.diffs(row, room.min(MAX_DIFF_BYTES)).unwrap_or_default();
                room = room.saturating_sub(files.iter().map(FileDiff::size).sum());
                values["diff"] = json!(files);
            }
            values
        };
        report.prds(wanted).into_iter().map(values).collect()
    };
    // What needs the owner gets its diffs first.
    let (parked, done, unfinished) = (list(State::is_parked), list(|state| state == State::Done), list(is_unfinished));
    let model = |(name, tally): (&String, &Tally)| {
        json!({
            "name": one_line(name),
            "runs": tally.runs,
            "tries": tally.tries,
            "stories": tally.stories,
            "time": words::elapsed(tally.seconds.round() as u64),
            "tokens_in": tokens(tally.usage.input_tokens),
            "tokens_out": tokens(tally.usage.output_tokens),
            "cost": cost(tally, "unknown"),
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
        "project": one_line(&sources.layout.root().file_name().unwrap_or_default().to_string_lossy()),
        "period": report.period(),
        "runs": total.runs,
        "agent_time": words::elapsed(total.seconds.round() as u64),
        "cost": cost(&total, "unknown"),
        "caveats": report.caveats(),
        "timeline": timeline::values(report),
        "done": done,
        "parked": parked,
        "unfinished": unfinished,
        "live": live,
        "pauses": report.history.pauses.iter().map(pause).collect::<Vec<_>>(),
        "models": report.history.models.iter().map(model).collect::<Vec<_>>(),
        "style": include_str!("page.css"),
        "version": env!("CARGO_PKG_VERSION"),
    });
    fill("page.html", &page)
}

fn prd_values(row: &Row, tally: &Tally, sources: &Sources) -> Value {
    let layout = &sources.layout;
    let prd = row.read_prd(layout);
    let stories = prd.iter().flat_map(|prd| &prd.stories);
    let stories = stories
        .map(|story| json!({"id": one_line(&story.id), "title": one_line(&story.title), "passes": story.passes}));
    let note = row.note(layout).and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    let (sign, _) = paint::look_of(row);
    let concerns =
        row.concerns().into_iter().map(|it| json!({"label": it.label, "name": it.name(), "text": one_line(&it.text)}));
    let files = row.summary.iter().flat_map(|summary| &summary.files);
    let (added, removed) =
        files.clone().filter_map(|file| file.lines).fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    let paths: Vec<_> = files.map(|file| one_line(&file.path)).collect();
    let checks = row.summary.iter().flat_map(|summary| &summary.checks).map(|check| one_line(check));
    json!({
        "name": one_line(&row.name),
        "slug": one_line(&row.slug),
        "path": row.path,
        "head": row.summary.as_ref().and_then(|summary| summary.head),
        "tip": sources.change(row).ok().flatten().map(|change| change.to),
        "actions": row.actions,
        "question": row.question.as_deref().map(plain),
        "last_note": row.account.notes.last().map(|note| shorten(&one_line(&note.text), 600).into_owned()),
        "concerns": concerns.collect::<Vec<_>>(),
        "summary": row.account.summary.lines().map(one_line).collect::<Vec<_>>(),
        "checks": checks.collect::<Vec<_>>(),
        "files": some_of(&paths, 3),
        "added": added,
        "removed": removed,
        "diff": [],
        "state": row.state_name(),
        "phase": row.slot.map(|_| words::phase(row.phase)),
        "sign": sign,
        "description": shorten(&one_line(prd.as_ref().map_or("", |prd| &prd.description)), 600),
        "stories": stories.collect::<Vec<_>>(),
        "passed": row.stories_done,
        "total": row.stories_total,
        "runs": tally.runs,
        "time": row.seconds.map(words::elapsed).unwrap_or_default(),
        "cost": cost(tally, "unknown"),
        "remark": one_line(&account::standing(row)),
        "next_step": one_line(row.next_step.as_deref().unwrap_or_default()),
        "note": shorten(&plain(&note), MAX_NOTE_CHARS),
    })
}
