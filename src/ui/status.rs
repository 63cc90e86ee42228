//! A snapshot as one screen of text.

use jiff::Timestamp;
use ratatui::text::Span;

use super::paint::{self, BOLD, CYAN, DIM, GREEN, PLAIN, Text, YELLOW, figure, line, span};
use crate::events::Phase;
use crate::queue::{State, objective};
use crate::status::snapshot::{Row, Snapshot};
use crate::status::words;
use crate::text::count;

/// How many of the PRDs that only wait their turn are listed, unless all are asked for.
const LISTED: usize = 8;

pub const EMPTY: &str = "The queue is empty. `ralphd add FILE` puts a PRD in it.";

impl Snapshot {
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
        paint::dotted([
            if daemon.draining {
                span("● ralphd is stopping", YELLOW)
            } else {
                span("● ralphd", GREEN.patch(BOLD))
            },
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
        let done = self.rows(|state| state == State::Done).len();
        let done = (done > 0).then(|| span(format!("{done} done"), GREEN));
        done.into_iter().chain(self.queue_counts()).collect()
    }

    pub fn queue_counts(&self) -> Vec<Span<'static>> {
        use State::{Blocked, Conflict, Draft, Failed, Ready, Running};
        let counted = |state: State| {
            let number = self.prds.iter().filter(|row| row.state == state).count();
            (number > 0).then(|| span(format!("{number} {state}"), paint::look(state).1))
        };
        [Running, Failed, Conflict, Blocked, Ready, Draft].into_iter().filter_map(counted).collect()
    }
}

/// State, name, progress, time, cost, and what there is to say.
pub fn cells(row: &Row, width: usize) -> Vec<Text> {
    let state = match row.slot {
        Some(slot) if row.phase == Some(Phase::Waiting) => line(format!("● W{slot} waiting"), YELLOW),
        Some(slot) => paint::badge(row.state, &format!("W{slot} {}", words::phase(row.phase))),
        None => paint::badge(row.state, row.state.name()),
    };
    let remark = row.reason.as_deref().or(row.detail.as_deref()).unwrap_or_default();
    // In a narrow column, a slug's timestamp would be all that shows.
    let remark =
        remark.strip_prefix("waits for ").map_or(remark.to_owned(), |rest| format!("waits for {}", objective(rest)));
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
        lines.push(step(words::end_of_pause(scope), "  "));
    }
    if let Some(problem) = snapshot.config_problem() {
        lines.extend(paint::wrap("! ", &problem, YELLOW, width));
        lines.push(step("correct it, and save the config again", "  "));
    }
    let list = |title: &str, state: State, most: usize| {
        let rows = snapshot.rows(|other| other == state);
        let cells = rows.iter().take(most).map(|row| cells(row, width)).collect();
        let mut body = paint::table("  ", cells, width);
        if rows.len() > most {
            body.push(line(format!("  and {} more (--all lists them)", rows.len() - most), DIM));
        }
        section(title, rows.len(), body)
    };
    let most = if all { usize::MAX } else { LISTED };
    lines.extend(list("Running", State::Running, usize::MAX));
    for row in snapshot.rows(|state| state == State::Running) {
        let when = row.next_reflection.map(|left| match left {
            0 => "reflection in this iteration".to_owned(),
            left => format!("next reflection in {}", count(left as usize, "iteration", "iterations")),
        });
        lines.extend(when.map(|when| paint::cut(line(format!("  {}: {when}", row.name), DIM), width)));
    }
    if !snapshot.merge_queue.is_empty() {
        let names: Vec<&str> = snapshot.merge_queue.iter().map(|slug| objective(slug)).collect();
        lines.extend(paint::wrap("  merge queue: ", &names.join(", then "), PLAIN, width));
    }
    lines.extend(needs_a_person(snapshot, width));
    lines.extend(list("Ready", State::Ready, most));
    lines.extend(list("Drafts", State::Draft, most));
    lines.extend(list("Done", State::Done, most));
    if snapshot.prds.is_empty() {
        lines.push(line(EMPTY, DIM));
    } else if snapshot.daemon.is_none() && !snapshot.rows(|s| matches!(s, State::Ready | State::Running)).is_empty() {
        lines.extend([Text::default(), step("start it with: ralphd --detach", "")]);
    }
    lines
}

/// What stands below the log in the foreground: at least one line, and at most `height` and one.
pub fn progress(snapshot: &Snapshot, width: usize, height: usize) -> Vec<Text> {
    let running = snapshot.rows(|state| state == State::Running).into_iter().map(|row| cells(row, width));
    let mut lines = [snapshot.alerts(), paint::table("", running.collect(), width)].concat();
    lines.truncate(height);
    let (done, cost) = snapshot.daemon.as_ref().map_or((0, None), |daemon| (daemon.done, daemon.cost_usd));
    let idle = snapshot.prds.is_empty().then(|| span("waiting for PRDs", DIM));
    let figures = [span(format!("{done} done"), GREEN)].into_iter().chain(snapshot.queue_counts()).chain(idle);
    lines.push(paint::dotted(figures.chain([span(words::dollars(cost), PLAIN)])));
    lines.into_iter().map(|line| paint::cut(line, width)).collect()
}

/// The daemon's last words. There are none if it never got to serve the queue.
pub fn summary(snapshot: &Snapshot, width: usize) -> Vec<Text> {
    let Some((daemon, Some(started))) = snapshot.daemon.as_ref().map(|it| (it, it.started)) else { return Vec::new() };
    let took = words::elapsed(words::seconds_between(started, Timestamp::now()));
    let done = span(format!("{} done in {took}", daemon.done), BOLD);
    let figures =
        [done].into_iter().chain(snapshot.queue_counts()).chain([span(words::dollars(daemon.cost_usd), PLAIN)]);
    let mut rows = snapshot.rows(|state| state == State::Done);
    rows.reverse();
    let mut done = paint::table("  ", rows.iter().map(|row| cells(row, width)).collect(), width);
    done.extend((daemon.done > rows.len()).then(|| line("  `ralphd report` has the earlier ones", DIM)));
    let closing = vec![Text::default(), paint::dotted(figures)];
    [section("Done", daemon.done, done), needs_a_person(snapshot, width), closing].concat()
}

pub fn needs_a_person(snapshot: &Snapshot, width: usize) -> Vec<Text> {
    let (rows, mut body) = (snapshot.rows(State::is_parked), Vec::new());
    let heads = rows.iter().map(|row| cells(row, width).into_iter().take(5).collect());
    for (row, head) in rows.iter().zip(paint::table("  ", heads.collect(), width)) {
        body.push(head);
        body.extend(paint::wrap("    ", row.reason.as_deref().unwrap_or_default(), PLAIN, width));
        body.extend(row.next_step.iter().map(|next| step(next, "    ")));
    }
    section("Needs you", rows.len(), body)
}

/// Never cut or wrapped, as it holds commands to copy.
pub fn step(text: &str, indent: &str) -> Text {
    Text::from(vec![span(format!("{indent}→ "), DIM), span(text, CYAN)])
}

/// Nothing at all, where there are no items.
pub fn section(title: &str, items: usize, body: Vec<Text>) -> Vec<Text> {
    let head = Text::from(vec![span(title, BOLD), span(format!(" ({items})"), DIM)]);
    if items == 0 { Vec::new() } else { [Text::default(), head].into_iter().chain(body).collect() }
}
