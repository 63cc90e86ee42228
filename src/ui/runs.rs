//! What the journal tells of one PRD: its agent runs and its checks.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::paint::{self, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW, figure, line, span};
use super::status::section;
use crate::events::{self, CommandStatus, Event, EventKind, Phase, Purpose, journal};
use crate::layout::Layout;
use crate::queue::State;
use crate::queue::summary::Summary;
use crate::status::snapshot::Row;
use crate::status::words;
use crate::text::{one_line, shorten, some_of};

/// How many lines of a failed command's output are shown.
const MAX_OUTPUT_LINES: usize = 20;

pub fn render(layout: &Layout, row: &Row, zone: &TimeZone, width: usize) -> Vec<Text> {
    let events = events_of(layout, row);
    [iterations(&events, row, zone, width), checks(&events, layout, row, width)].concat()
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
        if !is_trying_target && !is_mixing_tests {
            events.push(event);
        }
    }
    events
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
    let total = runs.len();
    let mut body = paint::table("  ", runs.into_iter().map(RunRow::into_cells).collect(), width);
    body.extend(approvals(events).iter().flat_map(|text| paint::wrap("  ", text, PLAIN, width)));
    section("Agent runs", total, body)
}

/// The reasons that reviewers and auditors gave when they approved.
fn approvals(events: &[Event]) -> Vec<String> {
    let mut current_run = 0;
    let mut approvals = Vec::new();
    for event in events {
        match &event.kind {
            EventKind::AgentStarted { run, .. } => current_run = *run,
            EventKind::Verdict { approves: true, reasons, .. } if !reasons.is_empty() => {
                approvals.push(format!("Run {current_run} approved, and said: {}", shorten(&one_line(reasons), 400)));
            }
            _ => {}
        }
    }
    approvals
}

/// The latest result of each command, newest first. One that the newest round of checks did not reach comes with the
/// number of the agent run that followed it.
fn latest_results(events: &[Event]) -> Vec<(&EventKind, Option<u32>)> {
    let mut results: Vec<(&String, &EventKind, Option<u32>)> = Vec::new();
    let mut later_run = None;
    for kind in events.iter().rev().map(|event| &event.kind) {
        match kind {
            EventKind::AgentStarted { run, .. } if !results.is_empty() => later_run = Some(*run),
            EventKind::CommandEnded { command, verdict, .. } => match results.iter_mut().find(|it| it.0 == command) {
                None => results.push((command, kind, later_run)),
                // A skipped command has passed on the same files, and the run in which it passed says more.
                Some((_, shown, _)) if is_skipped(shown) && *verdict != CommandStatus::Failed => *shown = kind,
                Some(_) => {}
            },
            _ => {}
        }
    }
    results.into_iter().map(|(_, kind, later_run)| (kind, later_run)).collect()
}

fn is_skipped(kind: &EventKind) -> bool {
    matches!(kind, EventKind::CommandEnded { verdict: CommandStatus::Skipped, .. })
}

/// The latest result of each command, with the end of its output if it failed.
fn checks(events: &[Event], layout: &Layout, row: &Row, width: usize) -> Vec<Text> {
    let mut blocks = Vec::new();
    for (kind, later_run) in latest_results(events) {
        let EventKind::CommandEnded { purpose, command, verdict, detail, seconds, output } = kind else { continue };
        if *purpose == Purpose::Setup && is_skipped(kind) {
            continue;
        }
        let (state, remark) = match verdict {
            CommandStatus::Failed => (State::Failed, detail.as_str()),
            CommandStatus::Flaky => (State::Blocked, "flaky"),
            CommandStatus::Skipped => (State::Done, "passed earlier on the same files"),
            CommandStatus::Passed => (State::Done, ""),
        };
        let (_, style) = paint::look(state);
        let mut cells = vec![
            paint::badge(state, if *purpose == Purpose::Setup { "setup" } else { "check" }),
            figure(events::duration(*seconds)),
            line(remark, style),
            line(command, PLAIN),
        ];
        if let Some(run) = later_run.filter(|_| *purpose != Purpose::Setup) {
            cells.insert(2, line(format!("before run {run}"), YELLOW));
        }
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
    if total > 0 && (row.is_held_by_guard || row.summary.as_ref().is_some_and(Summary::fails_old_tests)) {
        body.extend(paint::wrap("  ", "These ran with the branch's version of the tests.", DIM, width));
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
