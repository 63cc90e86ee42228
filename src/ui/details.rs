//! Everything that is known about one PRD: its stories, iterations, checks, commits and changed files.

use std::fs;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::paint::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW, figure, line, span};
use super::status::{section, step};
use super::{Sources, account};
use crate::events::{self, CommandStatus, Event, EventKind, Phase, Purpose, journal};
use crate::git::{Change, FileChange};
use crate::layout::Layout;
use crate::queue::{Queue, State};
use crate::status::snapshot::{Action, Row, unique_name};
use crate::status::words;
use crate::text::{count, shell_word, shorten, some_of};

/// How many lines of a failed command's output are shown.
const MAX_OUTPUT_LINES: usize = 20;
/// How many commits, and how many changed files, are listed.
const MAX_LISTED: usize = 40;

pub fn render(sources: &Sources, row: &Row, width: usize) -> Vec<Text> {
    let layout = &sources.layout;
    let events = events_of(layout, row);

    let mut lines = header(sources, row, width);
    lines.extend(account::render(row, width));
    lines.extend(stories(layout, row, width));
    lines.extend(iterations(&events, row, &sources.zone, width));
    lines.extend(checks(&events, layout, row, width));
    match commits_and_changes(sources, row, width) {
        Ok(sections) => lines.extend(sections),
        Err(error) => lines.extend([Text::default(), line(format!("Its commits cannot be read: {error:#}"), YELLOW)]),
    }
    lines.extend(paths(layout, row));
    lines
}

/// The journal's events about this PRD's own work.
fn events_of(layout: &Layout, row: &Row) -> Vec<Event> {
    let Some(started) = row.started else { return Vec::new() };
    let finished =
        row.summary.as_ref().filter(|_| row.entry.is_none()).map_or(Timestamp::MAX, |summary| summary.finished);
    let mut events = Vec::new();
    let (mut is_trying_target, mut is_mixing_tests) = (false, false);
    for event in journal::read_about(layout, &row.slug) {
        // An earlier or later PRD may have had the same name.
        if !(started..=finished).contains(&event.time) {
            continue;
        }
        // Commands that run on the target alone, or with its tests, are not the checks of the PRD's work.
        match event.kind {
            EventKind::TryingTarget { .. } => is_trying_target = true,
            EventKind::MixingTests { .. } => is_mixing_tests = true,
            EventKind::Phase { phase: Phase::Gate, .. } => is_mixing_tests = false,
            EventKind::Claimed { .. } | EventKind::AgentStarted { .. } => {
                (is_trying_target, is_mixing_tests) = (false, false);
            }
            _ => {}
        }
        if (!is_trying_target && !is_mixing_tests) || matches!(event.kind, EventKind::MixingTests { .. }) {
            events.push(event);
        }
    }
    events
}

fn header(sources: &Sources, row: &Row, width: usize) -> Vec<Text> {
    let (sign, style) = paint::look_of(row);
    let slot = row.slot.map(|slot| format!("W{slot} {}", words::phase(row.phase)));
    let started = row.started.map(|time| format!("started {}", words::clock(time, &sources.zone)));
    let facts = paint::dotted([
        span(format!("{sign} {}", row.state_name()), style),
        span(slot.unwrap_or_default(), CYAN),
        span(row.seconds.map(words::elapsed).unwrap_or_default(), PLAIN),
        span(words::dollars(row.cost_usd), PLAIN),
        span(started.unwrap_or_default(), DIM),
    ]);
    let mut lines = vec![line(&row.slug, BOLD), facts];
    for text in [&Some(account::standing(row)).filter(|it| !it.is_empty()), &row.activity].into_iter().flatten() {
        lines.extend(paint::wrap("", text, PLAIN, width));
    }
    if let Some(next) = next_step(&sources.layout, row) {
        lines.push(step(&next, ""));
    }
    lines
}

/// The row's next step, without the advice to run `ralphd show`, since this view is what that prints.
fn next_step(layout: &Layout, row: &Row) -> Option<String> {
    let entries = Queue::new(layout).scan().unwrap_or_default();
    let name = row.entry.as_ref().map_or_else(|| row.slug.clone(), |entry| unique_name(entry, &entries));
    let decisions = words::decisions(&name, row.is_held_by_guard);
    let name = shell_word(&name);
    match (row.actions.first(), row.state) {
        (Some(Action::Approve), _) => Some(format!("ralphd diff {name}, then: {decisions}")),
        (Some(Action::Retry), State::Failed | State::Blocked) => {
            Some(format!("ralphd retry {name}, or with advice for the agent: ralphd retry {name} --note TEXT"))
        }
        _ => row.next_step.clone(),
    }
}

fn stories(layout: &Layout, row: &Row, width: usize) -> Vec<Text> {
    let Some(prd) = row.read_prd(layout) else { return Vec::new() };
    let next_id = prd.next_story().map(|story| &story.id);
    let rows = prd.stories.iter().map(|story| {
        let state = if story.passes {
            State::Done
        } else if row.state == State::Running && next_id == Some(&story.id) {
            State::Running
        } else {
            State::Ready
        };
        vec![paint::badge(state, &story.id), line(&story.title, PLAIN)]
    });
    let mut lines = Vec::new();
    if !prd.description.trim().is_empty() {
        lines.push(Text::default());
        lines.extend(paint::wrap("", &shorten(&prd.description, 400), DIM, width));
    }
    let progress = format!(" ({}/{} passed)", prd.done_count(), prd.stories.len());
    lines.extend([Text::default(), Text::from(vec![span("Stories", BOLD), span(progress, DIM)])]);
    lines.extend(paint::table("  ", rows.collect(), width));
    lines
}

/// One agent run, as the cells of a table row.
#[derive(Default)]
struct RunRow {
    number: Text,
    started: Text,
    stage: Text,
    story: Text,
    duration: Text,
    cost: Text,
    model: Text,
    outcome: Text,
    /// Whether the outcome is final, so that later events do not change it.
    is_final: bool,
}

impl RunRow {
    fn apply(&mut self, kind: &EventKind) {
        if self.is_final {
            return;
        }
        match kind {
            EventKind::AgentEnded { problem, seconds, agent, model, usage, .. } => {
                self.duration = figure(events::duration(*seconds));
                self.cost = figure(words::dollars(usage.cost_usd));
                self.model = paint::cut(line(model.as_deref().unwrap_or(agent.name()), DIM), 20);
                match problem {
                    Some(problem) => self.set_final(line(problem, RED)),
                    None => self.outcome = line("ended", DIM),
                }
            }
            EventKind::CommandEnded { verdict: CommandStatus::Failed, command, .. } => {
                self.set_final(line(format!("failed: {command}"), RED));
            }
            EventKind::Verdict { approves: true, .. } => self.set_final(line("approved", GREEN)),
            EventKind::Verdict { approves: false, .. } => self.set_final(line("did not approve", RED)),
            EventKind::StoriesPassed { stories, .. } => {
                self.set_final(line(format!("passed {}", some_of(stories, 4)), GREEN));
            }
            _ => {}
        }
    }

    fn set_final(&mut self, outcome: Text) {
        self.outcome = outcome;
        self.is_final = true;
    }

    fn into_cells(self) -> Vec<Text> {
        vec![self.number, self.started, self.stage, self.story, self.duration, self.cost, self.model, self.outcome]
    }
}

/// A row for each agent run, with its outcome. If checks followed the run, their result is the outcome.
fn iterations(events: &[Event], row: &Row, zone: &TimeZone, width: usize) -> Vec<Text> {
    let mut runs = Vec::new();
    for event in events {
        if let EventKind::AgentStarted { run, stage, story, .. } = &event.kind {
            runs.push(RunRow {
                number: figure(run.to_string()),
                started: line(words::clock(event.time, zone), DIM),
                stage: line(stage.name(), PLAIN),
                story: line(story.as_deref().filter(|story| *story != stage.name()).unwrap_or_default(), PLAIN),
                outcome: line("interrupted", DIM),
                ..RunRow::default()
            });
        } else if let Some(run) = runs.last_mut() {
            run.apply(&event.kind);
        }
    }
    let has_open_run = events.last().is_some_and(|event| matches!(event.kind, EventKind::AgentStarted { .. }));
    if has_open_run
        && row.slot.is_some()
        && let Some(run) = runs.last_mut()
    {
        run.outcome = line("running", CYAN);
    }
    section("Agent runs", runs.len(), paint::table("  ", runs.into_iter().map(RunRow::into_cells).collect(), width))
}

/// The latest result of each command, with the end of its output if it failed.
fn checks(events: &[Event], layout: &Layout, row: &Row, width: usize) -> Vec<Text> {
    let mut seen = Vec::new();
    let mut blocks = Vec::new();
    for event in events.iter().rev() {
        let EventKind::CommandEnded { purpose, command, verdict, detail, seconds, output } = &event.kind else {
            continue;
        };
        if *verdict == CommandStatus::Skipped || seen.contains(&command) {
            continue;
        }
        seen.push(command);
        let (state, remark) = match verdict {
            CommandStatus::Failed => (State::Failed, detail.as_str()),
            CommandStatus::Flaky => (State::Blocked, "flaky"),
            _ => (State::Done, ""),
        };
        let (_, style) = paint::look(state);
        let cells = vec![
            paint::badge(state, if *purpose == Purpose::Setup { "setup" } else { "check" }),
            figure(events::duration(*seconds)),
            line(remark, style),
            line(command, PLAIN),
        ];
        let mut block = paint::table("  ", vec![cells], width);
        if *verdict == CommandStatus::Failed
            && let Some(file) = output
        {
            block.extend(output_tail(layout, &layout.runs(&row.slug).join(file)));
        }
        blocks.push(block);
    }
    let total = blocks.len();
    let mut body: Vec<Text> = blocks.into_iter().rev().flatten().collect();
    // Otherwise a passed check seems to contradict the finding that the same command fails with the old tests.
    if total > 0 && events.iter().any(|event| matches!(event.kind, EventKind::MixingTests { .. })) {
        body.extend(paint::wrap("  ", "These ran with the PRD's own version of the tests.", DIM, width));
    }
    section("Checks", total, body)
}

/// The last lines of a command's output file, followed by its path.
fn output_tail(layout: &Layout, path: &Path) -> Vec<Text> {
    let Ok(bytes) = fs::read(path) else { return Vec::new() };
    let output = String::from_utf8_lossy(&bytes);
    // The first line repeats the command.
    let output: Vec<&str> = output.trim_end().lines().skip(1).collect();
    let mut lines = Vec::new();
    for text in &output[output.len().saturating_sub(MAX_OUTPUT_LINES)..] {
        let text = text.replace('\t', "    ");
        lines.push(Text::from(vec![span("    │ ", DIM), span(shorten(&text, 400), PLAIN)]));
    }
    lines.push(line(format!("    {}", layout.show(path)), DIM));
    lines
}

/// The commits that the PRD has on top of the target, or that it added when it landed, and the files they change.
fn commits_and_changes(sources: &Sources, row: &Row, width: usize) -> Result<Vec<Text>> {
    let repo = &sources.repo;
    let Some(Change { from, to }) = sources.change(row)? else { return Ok(Vec::new()) };
    let commits = repo.commits(to, from)?;
    let rows = commits.iter().map(|commit| vec![line(commit.id.short(), YELLOW), line(commit.subject(), PLAIN)]);
    let title = match (&row.branch, row.summary.as_ref().and_then(|summary| summary.commit)) {
        (Some(branch), None) => format!("Commits on {branch}"),
        _ => "Commits".to_owned(),
    };
    let mut lines = section(&title, commits.len(), truncated_table(rows.collect(), width));
    lines.extend(changed_files(&repo.diffstat(from, to)?, width));
    Ok(lines)
}

fn changed_files(files: &[FileChange], width: usize) -> Vec<Text> {
    let cells = |file: &FileChange| match file.lines {
        Some((added, removed)) => vec![
            line(format!("+{added}"), GREEN).right_aligned(),
            line(format!("-{removed}"), RED).right_aligned(),
            line(&file.path, PLAIN),
        ],
        None => vec![figure("binary"), Text::default(), line(&file.path, PLAIN)],
    };
    let mut body = truncated_table(files.iter().map(cells).collect(), width);
    if files.len() > 1 {
        let line_counts = || files.iter().filter_map(|file| file.lines);
        let added: usize = line_counts().map(|(added, _)| added).sum();
        let removed: usize = line_counts().map(|(_, removed)| removed).sum();
        body.push(line(format!("  {} added, {removed} removed", count(added, "line", "lines")), DIM));
    }
    section("Changed files", files.len(), body)
}

fn truncated_table(mut rows: Vec<Vec<Text>>, width: usize) -> Vec<Text> {
    let hidden = rows.len().saturating_sub(MAX_LISTED);
    rows.truncate(MAX_LISTED);
    let mut lines = paint::table("  ", rows, width);
    if hidden > 0 {
        lines.push(line(format!("  and {hidden} more"), DIM));
    }
    lines
}

/// Where the PRD's file, its note and its run files are.
fn paths(layout: &Layout, row: &Row) -> Vec<Text> {
    let labelled = |label: &str, path: &Path| line(format!("{label:<5} {}", layout.show(path)), DIM);
    let mut lines = vec![Text::default(), labelled("PRD", &layout.root().join(&row.path))];
    if let Some(note) = row.note(layout) {
        lines.push(labelled("Why", &note));
    }
    let runs = layout.runs(&row.slug);
    if runs.exists() {
        lines.push(labelled("Runs", &runs));
    }
    lines
}
