//! Everything that is known about one PRD: its stories, iterations, checks, commits and changed files.

use std::path::Path;

use anyhow::Result;

use super::paint::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW, figure, line, span};
use super::status::{section, step};
use super::{Sources, account, runs};
use crate::git::{Change, FileChange};
use crate::layout::Layout;
use crate::queue::{Queue, State};
use crate::status::snapshot::{Action, Row, unique_name};
use crate::status::words;
use crate::text::{count, shell_word, shorten};

/// How many commits, and how many changed files, are listed.
const MAX_LISTED: usize = 40;

pub fn render(sources: &Sources, row: &Row, width: usize) -> Vec<Text> {
    let layout = &sources.layout;
    let mut lines = header(sources, row, width);
    lines.extend(account::render(row, width));
    lines.extend(stories(layout, row, width));
    lines.extend(runs::render(layout, row, &sources.zone, width));
    match commits_and_changes(sources, row, width) {
        Ok(sections) => lines.extend(sections),
        Err(error) => lines.extend([Text::default(), line(format!("Its commits cannot be read: {error:#}"), YELLOW)]),
    }
    lines.extend(paths(layout, row));
    lines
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
