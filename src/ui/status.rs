//! Draws a snapshot as text: the output of `status`, and the daemon's progress lines and summary.

use jiff::Timestamp;
use ratatui::text::Span;

use super::account;
use super::paint::{self, BOLD, CYAN, DIM, GREEN, PLAIN, Text, YELLOW, figure, line, span};
use crate::events::Phase;
use crate::queue::{State, misnamed, objective};
use crate::status::snapshot::{Row, Snapshot};
use crate::status::words;
use crate::text::count;

/// How many ready PRDs, drafts and done PRDs are listed without `--all`.
const MAX_LISTED: usize = 8;

pub const EMPTY: &str = "The queue is empty. `ralphd add FILE` puts a PRD in it.";

impl Snapshot {
    /// The rows in the wanted states. Running PRDs are in the order of their slots.
    pub fn rows(&self, wanted: impl Fn(State) -> bool) -> Vec<&Row> {
        let mut rows: Vec<&Row> = self.prds.iter().filter(|row| wanted(row.state)).collect();
        rows.sort_by_key(|row| row.slot);
        rows
    }

    pub fn headline(&self) -> Text {
        let Some(daemon) = &self.daemon else { return line("○ ralphd is not running", BOLD) };
        let pid = span(format!("pid {}", daemon.pid), DIM);
        let Some(started) = daemon.started else { return paint::dotted([span("● ralphd is starting", YELLOW), pid]) };
        let busy = self.rows(|state| state == State::Running).len();
        let title = if daemon.draining {
            span("● ralphd is stopping", YELLOW)
        } else {
            span("● ralphd", GREEN.patch(BOLD))
        };
        paint::dotted([
            title,
            span(format!("{busy}/{} busy", count(daemon.workers, "slot", "slots")), PLAIN),
            span(format!("{} done", daemon.done), PLAIN),
            span(words::dollars(daemon.cost_usd), PLAIN),
            span(format!("up {}", words::elapsed(words::seconds_between(started, Timestamp::now()))), DIM),
            span(format!("→ {}", daemon.target), DIM),
            pid,
        ])
    }

    fn config_problem(&self) -> Option<String> {
        Some(format!("the old config is still in use: {}", self.daemon.as_ref()?.config_problem.as_ref()?))
    }

    /// A line for each pause, and for a config that was refused.
    pub fn alerts(&self) -> Vec<Text> {
        let pauses = self.pauses.iter().map(|(scope, pause)| format!("‖ {}", words::pause(scope, pause, &self.zone)));
        let config = self.config_problem().map(|problem| format!("! {problem}"));
        pauses.chain(config).map(|text| line(text, YELLOW)).collect()
    }

    /// "2 running", "1 failed" and so on, for each state that a PRD is in.
    pub fn counts(&self) -> Vec<Span<'static>> {
        let mut counts = self.queue_counts();
        let done = self.rows(|state| state == State::Done).len();
        if done > 0 {
            counts.insert(0, span(format!("{done} done"), GREEN));
        }
        counts
    }

    /// Like [`Snapshot::counts`], but without the PRDs that are done.
    pub fn queue_counts(&self) -> Vec<Span<'static>> {
        use State::{Blocked, Conflict, Draft, Failed, Ready, Running};
        let counted = |state: State| {
            let number = self.prds.iter().filter(|row| row.state == state).count();
            (number > 0).then(|| span(format!("{number} {state}"), paint::look(state).1))
        };
        [Running, Failed, Conflict, Blocked, Ready, Draft].into_iter().filter_map(counted).collect()
    }
}

/// The cells of a PRD's line in a table: state, name, progress, time, cost, and a remark.
pub fn cells(row: &Row, width: usize) -> Vec<Text> {
    let state = match row.slot {
        Some(slot) if row.phase == Some(Phase::Waiting) => line(format!("● W{slot} waiting"), YELLOW),
        Some(slot) => paint::badge(row.state, &format!("W{slot} {}", words::phase(row.phase))),
        None => {
            let (sign, style) = paint::look_of(row);
            line(format!("{sign} {}", row.state_name()), style)
        }
    };
    let remark = match &row.wait_reason {
        Some(reason) => reason.to_short_string(),
        None => row.reason.as_deref().or(row.detail.as_deref()).unwrap_or_default().to_owned(),
    };
    vec![
        state,
        paint::cut(line(&row.name, if row.state == State::Running { BOLD } else { PLAIN }), width / 4),
        paint::bar(row.stories_done, row.stories_total, if width < 100 { 6 } else { 10 }),
        figure(row.seconds.map(words::elapsed).unwrap_or_default()),
        figure(words::dollars(row.cost_usd)),
        line(remark, if row.state == State::Running { PLAIN } else { DIM }),
    ]
}

pub fn render(snapshot: &Snapshot, all: bool, width: usize) -> Vec<Text> {
    let mut lines = vec![snapshot.headline()];
    for (scope, pause) in &snapshot.pauses {
        lines.extend(paint::wrap("‖ ", &words::pause(scope, pause, &snapshot.zone), YELLOW, width));
        lines.push(step(words::pause_hint(scope), "  "));
    }
    if let Some(problem) = snapshot.config_problem() {
        lines.extend(paint::wrap("! ", &problem, YELLOW, width));
        lines.push(step("fix the config, and save it again", "  "));
    }
    for problem in snapshot.misnamed.iter().map(|name| misnamed::explain(name)) {
        lines.extend(paint::wrap("! ", &problem.cause, YELLOW, width));
        lines.extend(problem.hint.map(|hint| step(&hint, "  ")));
    }
    lines.extend(prd_section(snapshot, "Running", State::Running, usize::MAX, width));
    if let Some(next_step) =
        snapshot.rows(|state| state == State::Running).iter().find_map(|row| row.next_step.as_ref())
    {
        lines.push(step(next_step, "  "));
    }
    for row in snapshot.rows(|state| state == State::Running) {
        let reflection = match row.next_reflection {
            None => continue,
            Some(0) => "reflection in this iteration".to_owned(),
            Some(left) => format!("next reflection in {}", count(left as usize, "iteration", "iterations")),
        };
        lines.push(paint::cut(line(format!("  {}: {reflection}", row.name), DIM), width));
    }
    if !snapshot.merge_queue.is_empty() {
        let names: Vec<&str> = snapshot.merge_queue.iter().map(|slug| objective(slug)).collect();
        lines.extend(paint::wrap("  merge queue: ", &names.join(", then "), PLAIN, width));
    }
    lines.extend(needs_a_person(snapshot, width));
    let limit = if all { usize::MAX } else { MAX_LISTED };
    for (title, state) in [("Ready", State::Ready), ("Drafts", State::Draft), ("Done", State::Done)] {
        lines.extend(prd_section(snapshot, title, state, limit, width));
    }
    let has_work = snapshot.prds.iter().any(|row| matches!(row.state, State::Ready | State::Running));
    if snapshot.prds.is_empty() {
        lines.push(line(EMPTY, DIM));
    } else if has_work && snapshot.daemon.is_none() {
        lines.extend([Text::default(), step("start it with: ralphd --detach", "")]);
    }
    lines
}

/// A section with a table of the first `limit` PRDs in `state`.
fn prd_section(snapshot: &Snapshot, title: &str, state: State, limit: usize, width: usize) -> Vec<Text> {
    let rows = snapshot.rows(|other| other == state);
    let mut body = paint::table("  ", rows.iter().take(limit).map(|row| cells(row, width)).collect(), width);
    if rows.len() > limit {
        body.push(line(format!("  and {} more (--all lists them)", rows.len() - limit), DIM));
    }
    section(title, rows.len(), body)
}

/// The lines below the log of a daemon in the foreground: up to `height` lines, and then one line of totals.
pub fn progress(snapshot: &Snapshot, width: usize, height: usize) -> Vec<Text> {
    let running = snapshot.rows(|state| state == State::Running).into_iter().map(|row| cells(row, width));
    let mut lines = [snapshot.alerts(), paint::table("", running.collect(), width)].concat();
    lines.truncate(height);
    let daemon = snapshot.daemon.as_ref();
    let mut totals = vec![span(format!("{} done", daemon.map_or(0, |daemon| daemon.done)), GREEN)];
    totals.extend(snapshot.queue_counts());
    if snapshot.prds.is_empty() {
        totals.push(span("waiting for PRDs", DIM));
    }
    totals.push(span(words::dollars(daemon.and_then(|daemon| daemon.cost_usd)), PLAIN));
    lines.push(paint::dotted(totals));
    lines.into_iter().map(|line| paint::cut(line, width)).collect()
}

/// What the daemon prints when it ends. It is empty if the daemon ended during start-up.
pub fn summary(snapshot: &Snapshot, width: usize) -> Vec<Text> {
    let Some(daemon) = &snapshot.daemon else { return Vec::new() };
    let Some(started) = daemon.started else { return Vec::new() };
    let uptime = words::elapsed(words::seconds_between(started, Timestamp::now()));
    let mut totals = vec![span(format!("{} done in {uptime}", daemon.done), BOLD)];
    totals.extend(snapshot.queue_counts());
    totals.push(span(words::dollars(daemon.cost_usd), PLAIN));
    let rows = snapshot.rows(|state| state == State::Done);
    let mut done = paint::table("  ", rows.iter().rev().map(|row| cells(row, width)).collect(), width);
    if daemon.done > rows.len() {
        done.push(line("  `ralphd report` shows the earlier ones", DIM));
    }
    let closing = vec![Text::default(), paint::dotted(totals)];
    [section("Done", daemon.done, done), needs_a_person(snapshot, width), closing].concat()
}

/// The section of the parked PRDs, each with its reason and its next step.
pub fn needs_a_person(snapshot: &Snapshot, width: usize) -> Vec<Text> {
    let rows = snapshot.rows(State::is_parked);
    // The last cell is left out, because the reason gets lines of its own.
    let headings = rows.iter().map(|row| cells(row, width).into_iter().take(5).collect());
    let mut body = Vec::new();
    for (row, heading) in rows.iter().zip(paint::table("  ", headings.collect(), width)) {
        body.push(heading);
        body.extend(paint::wrap("    ", row.reason.as_deref().unwrap_or_default(), PLAIN, width));
        body.extend(account::brief(row, row.reason.as_deref().unwrap_or_default(), "    ", width));
        if let Some(next_step) = &row.next_step {
            body.push(step(next_step, "    "));
        }
    }
    section("Needs you", rows.len(), body)
}

/// A line that says what to do next. It is never cut or wrapped, because it holds commands to copy.
pub fn step(text: &str, indent: &str) -> Text {
    Text::from(vec![span(format!("{indent}→ "), DIM), span(text, CYAN)])
}

/// An empty line, a heading with the number of items, and `body`. Without items, the section is left out.
pub fn section(title: &str, items: usize, body: Vec<Text>) -> Vec<Text> {
    if items == 0 {
        return Vec::new();
    }
    let heading = Text::from(vec![span(title, BOLD), span(format!(" ({items})"), DIM)]);
    [Text::default(), heading].into_iter().chain(body).collect()
}
