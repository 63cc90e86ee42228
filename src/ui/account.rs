//! A PRD's account for a terminal: what needs a look, and then what its agents say that they did.

use ratatui::style::Style;

use super::paint::{self, BOLD, DIM, PLAIN, RED, Text, YELLOW, line};
use super::status::section;
use crate::queue::account::Concern;
use crate::status::snapshot::Row;
use crate::status::words;
use crate::text::{count, some_of};

/// The report lists this many concerns, and as many lines of the summary, for each PRD.
const MAX_IN_BRIEF: usize = 4;

/// Where the PRD stands, without the remarks that are among its concerns.
pub fn standing(row: &Row) -> String {
    match &row.summary {
        Some(summary) if row.undone => format!("undone; it was {}", words::destination(summary)),
        Some(summary) if row.entry.is_none() => words::destination(summary),
        _ if row.question.is_some() => "the agent is blocked, and waits for your answer".to_owned(),
        _ => row.reason.clone().or(row.detail.clone()).unwrap_or_default(),
    }
}

pub fn render(row: &Row, width: usize) -> Vec<Text> {
    let paragraphs =
        |text: &str| -> Vec<Text> { text.lines().flat_map(|text| paint::wrap("  ", text, PLAIN, width)).collect() };
    let titled = |title: &str, body: Vec<Text>| {
        if body.is_empty() { body } else { [vec![Text::default(), line(title, BOLD)], body].concat() }
    };
    let concerns = row.concerns();
    let title = if concerns.iter().all(|concern| concern.label == "note") { "Remarks" } else { "Look at this first" };
    let notes = row.account.notes.iter().flat_map(|note| {
        let question = note.question.iter().flat_map(|question| paint::wrap("  asked  ", question, DIM, width));
        question.chain(paint::wrap("  you    ", &note.text, PLAIN, width))
    });
    [
        titled("The agent asks", paragraphs(row.question.as_deref().unwrap_or_default())),
        section(title, concerns.len(), concern_lines("  ", &concerns, width)),
        titled("Summary", paragraphs(&row.account.summary)),
        titled("Your notes", notes.collect()),
    ]
    .concat()
}

/// A few lines to put under the PRD's line in a list. A finding that the text `above` quotes is not repeated.
pub fn brief(row: &Row, above: &str, indent: &str, width: usize) -> Vec<Text> {
    let mut concerns = row.concerns();
    concerns.retain(|concern| concern.label != "stop" || !above.contains(&concern.text));
    let mut lines = concern_lines(indent, &concerns[..concerns.len().min(MAX_IN_BRIEF)], width);
    let summary: Vec<&str> = row.account.summary.lines().collect();
    lines.extend(summary.iter().take(MAX_IN_BRIEF).flat_map(|text| paint::wrap(indent, text, PLAIN, width)));
    let hidden = concerns.len().saturating_sub(MAX_IN_BRIEF) + summary.len().saturating_sub(MAX_IN_BRIEF);
    if hidden > 0 {
        lines.push(line(format!("{indent}`ralphd show` lists {}", count(hidden, "more line", "more lines")), DIM));
    }
    if let Some(summary) = row.summary.as_ref().filter(|summary| !summary.files.is_empty()) {
        let paths: Vec<&str> = summary.files.iter().map(|file| file.path.as_str()).collect();
        let checks: Vec<String> = summary.checks.iter().map(|check| format!("`{check}`")).collect();
        let passed = if summary.fails_old_tests() { "with its changed tests, passed" } else { "passed" };
        let checks = if checks.is_empty() { String::new() } else { format!("; {passed} {}", some_of(&checks, 3)) };
        lines.push(paint::cut(line(format!("{indent}changed {}{checks}", some_of(&paths, 4)), DIM), width));
    }
    lines
}

fn concern_lines(indent: &str, concerns: &[Concern], width: usize) -> Vec<Text> {
    let style = |concern: &Concern| -> Style {
        match concern.label {
            "stop" => RED,
            "note" => PLAIN,
            _ => YELLOW,
        }
    };
    let lines = |concern: &Concern| {
        paint::wrap(&format!("{indent}{:<7} ", concern.name()), &concern.text, style(concern), width)
    };
    concerns.iter().flat_map(lines).collect()
}
