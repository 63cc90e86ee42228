//! All that is known of one PRD: its stories, iterations, checks, commits and changes.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::paint::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW, figure, line, span};
use super::status::{section, step};
use crate::events::{CommandStatus, Event, EventKind, Purpose, journal};
use crate::git::{FileChange, Oid, Repo};
use crate::layout::Layout;
use crate::queue::State;
use crate::queue::archive::{Archived, Summary};
use crate::status::snapshot::Row;
use crate::status::words;
use crate::text::{self, count, shorten};

const OUTPUT_LINES: usize = 20;
const LISTED: usize = 40;

/// Where the facts come from.
pub struct Sources {
    pub repo: Repo,
    pub layout: Layout,
    pub zone: TimeZone,
    /// The branch that work lands on.
    pub target: Option<String>,
}

pub fn render(sources: &Sources, row: &Row, width: usize) -> Vec<Text> {
    let layout = &sources.layout;
    let summary = Archived { slug: row.slug.clone(), folder: layout.root().join(&row.path) }.summary();
    // An earlier or later PRD may have had the same name.
    let until = summary.as_ref().map_or(Timestamp::MAX, |summary| summary.finished);
    let mut events = journal::read_about(layout, &row.slug);
    events.retain(|event| row.started.is_some_and(|started| (started..=until).contains(&event.time)));
    let mut is_on_target = false;
    events.retain(|event| {
        is_on_target = match event.kind {
            EventKind::TryingTarget { .. } => true,
            EventKind::Claimed { .. } => false,
            _ => is_on_target,
        };
        !is_on_target
    });

    let mut lines = head(row, &sources.zone, width);
    lines.extend(stories(layout, row, width));
    lines.extend(iterations(&events, row, &sources.zone, width));
    lines.extend(checks(&events, layout, row, width));
    lines.extend(
        work(sources, row, summary.as_ref(), width).unwrap_or_else(|error| {
            vec![Text::default(), line(format!("Its commits cannot be read: {error:#}"), YELLOW)]
        }),
    );
    let runs = Some(layout.runs(&row.slug)).filter(|folder| folder.exists());
    let files = [("PRD", Some(layout.root().join(&row.path))), ("Note", row.note(layout)), ("Runs", runs)];
    let place = |(kind, path): (&str, Option<PathBuf>)| Some(line(format!("{kind:<5} {}", layout.show(&path?)), DIM));
    lines.push(Text::default());
    lines.extend(files.into_iter().filter_map(place));
    lines
}

fn head(row: &Row, zone: &TimeZone, width: usize) -> Vec<Text> {
    let (sign, style) = paint::look(row.state);
    let slot = row.slot.map(|slot| format!("W{slot} {}", words::phase(row.phase)));
    let facts = paint::dotted([
        span(format!("{sign} {}", row.state), style),
        span(slot.unwrap_or_default(), CYAN),
        span(row.seconds.map(words::elapsed).unwrap_or_default(), PLAIN),
        span(words::dollars(row.cost_usd), PLAIN),
        span(row.started.map(|time| format!("started {}", words::clock(time, zone))).unwrap_or_default(), DIM),
    ]);
    let mut lines = vec![line(&row.slug, BOLD), facts];
    for text in [&row.reason, &row.detail, &row.activity].into_iter().flatten() {
        lines.extend(paint::wrap("", text, PLAIN, width));
    }
    // The advice to look here is of no use here.
    let next = row.next_step.as_deref().map(|next| next.split_once(", then: ").map_or(next, |(_, rest)| rest));
    lines.extend(next.map(|next| step(next, "")));
    lines
}

fn stories(layout: &Layout, row: &Row, width: usize) -> Vec<Text> {
    let Some(prd) = row.read_prd(layout) else { return Vec::new() };
    let next = prd.next_story().filter(|_| row.state == State::Running).map(|story| &story.id);
    let rows = prd.stories.iter().map(|story| {
        let open = if next == Some(&story.id) { State::Running } else { State::Ready };
        vec![paint::badge(if story.passes { State::Done } else { open }, &story.id), line(&story.title, PLAIN)]
    });
    let mut lines = Vec::new();
    if !prd.description.trim().is_empty() {
        lines.push(Text::default());
        lines.extend(paint::wrap("", &shorten(&prd.description, 400), DIM, width));
    }
    let tally = format!(" ({}/{} passed)", prd.done_count(), prd.stories.len());
    lines.extend([Text::default(), Text::from(vec![span("Stories", BOLD), span(tally, DIM)])]);
    lines.extend(paint::table("  ", rows.collect(), width));
    lines
}

fn took(seconds: f64) -> Text {
    figure(text::duration(Duration::try_from_secs_f64(seconds).unwrap_or_default()))
}

/// A row for each agent run, with the last word on it: the checks', where they had one.
fn iterations(events: &[Event], row: &Row, zone: &TimeZone, width: usize) -> Vec<Text> {
    let (mut rows, mut is_judged) = (Vec::<[Text; 7]>::new(), true);
    for event in events {
        if let EventKind::AgentStarted { run, stage, story, .. } = &event.kind {
            let what = line(story.as_deref().unwrap_or(stage.name()), PLAIN);
            let (number, when) = (figure(run.to_string()), line(words::clock(event.time, zone), DIM));
            let [time, cost, model] = [const { String::new() }; 3].map(Text::from);
            rows.push([number, when, what, time, cost, model, line("interrupted", DIM)]);
            is_judged = false;
        }
        let Some([.., time, cost, identity, outcome]) = rows.last_mut().filter(|_| !is_judged) else { continue };
        match &event.kind {
            EventKind::AgentEnded { problem, seconds, agent, model, usage, .. } => {
                (*time, *cost) = (took(*seconds), figure(words::dollars(usage.cost_usd)));
                *identity = paint::cut(line(model.as_deref().unwrap_or(agent.name()), DIM), 20);
                *outcome = problem.as_ref().map_or_else(|| line("ended", DIM), |problem| line(problem, RED));
                is_judged = problem.is_some();
            }
            EventKind::CommandEnded { verdict: CommandStatus::Failed, command, .. } => {
                (*outcome, is_judged) = (line(format!("red: {command}"), RED), true);
            }
            EventKind::StoriesPassed { stories, .. } => {
                (*outcome, is_judged) = (line(format!("passed {}", text::some_of(stories, 4)), GREEN), true);
            }
            _ => {}
        }
    }
    let is_open = events.last().is_some_and(|event| matches!(event.kind, EventKind::AgentStarted { .. }));
    if let Some([.., outcome]) = rows.last_mut().filter(|_| is_open && row.slot.is_some()) {
        *outcome = line("running", CYAN);
    }
    section("Iterations", rows.len(), paint::table("  ", rows.into_iter().map(Vec::from).collect(), width))
}

/// The latest verdict on each command, and the end of the output of those that are red.
fn checks(events: &[Event], layout: &Layout, row: &Row, width: usize) -> Vec<Text> {
    let (mut seen, mut blocks) = (Vec::new(), Vec::new());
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
        let kind = if *purpose == Purpose::Setup { "setup" } else { "check" };
        let cells = vec![paint::badge(state, kind), took(*seconds), line(remark, paint::look(state).1)];
        let mut block = paint::table("  ", vec![[cells, vec![line(command, PLAIN)]].concat()], width);
        if let Some(file) = output.as_ref().filter(|_| state == State::Failed) {
            let path = layout.runs(&row.slug).join(file);
            if let Ok(bytes) = fs::read(&path) {
                let all = String::from_utf8_lossy(&bytes);
                // The first line repeats the command.
                let last: Vec<&str> = all.trim_end().lines().skip(1).collect();
                let quoted = |text: &&str| {
                    Text::from(vec![span("    │ ", DIM), span(shorten(&text.replace('\t', "    "), 400), PLAIN)])
                };
                block.extend(last[last.len().saturating_sub(OUTPUT_LINES)..].iter().map(quoted));
                block.push(line(format!("    {}", layout.show(&path)), DIM));
            }
        }
        blocks.push(block);
    }
    section("Checks", blocks.len(), blocks.into_iter().rev().flatten().collect())
}

/// The commits that it has on top of the target, or that it added when it landed.
fn work(sources: &Sources, row: &Row, summary: Option<&Summary>, width: usize) -> Result<Vec<Text>> {
    let repo = &sources.repo;
    let tip_of = |branch: Option<&String>| branch.map_or(Ok(None), |branch| repo.tip(branch));
    let landing = summary.and_then(|summary| summary.commit);
    let (tip, target): (Option<Oid>, _) = match landing {
        Some(commit) => (Some(commit), repo.first_parent(commit)?),
        None => (tip_of(row.branch.as_ref())?, tip_of(summary.map(|it| &it.target).or(sources.target.as_ref()))?),
    };
    let (Some(tip), Some(target)) = (tip, target) else { return Ok(Vec::new()) };
    let commits = repo.commits(tip, target)?;
    let rows = commits.iter().map(|commit| vec![line(commit.id.short(), YELLOW), line(commit.subject(), PLAIN)]);
    let title = match row.branch.as_ref().filter(|_| landing.is_none()) {
        Some(branch) => format!("Commits on {branch}"),
        None => "Commits".to_owned(),
    };
    let mut lines = section(&title, commits.len(), listed(rows.collect(), width));
    if let Some(base) = repo.merge_base(tip, target)? {
        lines.extend(changes(&repo.diffstat(base, tip)?, width));
    }
    Ok(lines)
}

fn changes(files: &[FileChange], width: usize) -> Vec<Text> {
    let counts = |(added, removed): (usize, usize)| {
        [line(format!("+{added}"), GREEN).right_aligned(), line(format!("-{removed}"), RED).right_aligned()]
    };
    let row = |file: &FileChange| {
        let [added, removed] = file.lines.map_or_else(|| [figure("binary"), Text::default()], counts);
        vec![added, removed, line(&file.path, PLAIN)]
    };
    let mut body = listed(files.iter().map(row).collect(), width);
    if files.len() > 1 {
        let (added, removed) = files.iter().filter_map(|file| file.lines).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
        body.push(line(format!("  {} added, {removed} removed", count(added, "line", "lines")), DIM));
    }
    section("Changed files", files.len(), body)
}

fn listed(mut rows: Vec<Vec<Text>>, width: usize) -> Vec<Text> {
    let more = rows.split_off(rows.len().min(LISTED)).len();
    let mut lines = paint::table("  ", rows, width);
    lines.extend((more > 0).then(|| line(format!("  and {more} more"), DIM)));
    lines
}
