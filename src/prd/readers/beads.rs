//! The `issues.jsonl` of beads. Each issue is a story, and is done when it is closed.

use std::collections::HashSet;

use jiff::Timestamp;

use super::Reading;
use crate::prd::error::Diagnostic;
use crate::prd::parsed::{self, ParsedPrd, ParsedStory};
use crate::prd::structured::{Dialect, MarkWriter, Node, Structured, Syntax};
use crate::prd::{Story, words};

pub fn read(file: &Structured) -> Reading {
    let records = file.root().ok().filter(|_| file.syntax == Syntax::JsonLines)?.items();
    // A deleted issue stays in the file as a tombstone.
    let is_issue = |record: &&Node| record.has("id") && record.text_of("status") != Some("tombstone");
    let issues: Vec<&Node> = records.iter().filter(is_issue).collect();
    issues.iter().any(|issue| issue.has("issuetype")).then(|| read_issues(file, &issues))
}

fn read_issues(file: &Structured, issues: &[&Node]) -> Result<ParsedPrd, Diagnostic> {
    parsed::check_count(issues.len())?;
    let open: HashSet<&str> =
        issues.iter().filter(|issue| !is_closed(issue)).filter_map(|issue| issue.text_of("id")).collect();
    let writer = MarkWriter::new(file, Dialect::NATIVE, []);
    let now = format!("\"{:.0}\"", Timestamp::now());
    let read_issue = |issue: &&Node| {
        // beads refuses a closed issue without `closed_at`, and imports a change only if `updated_at` is newer.
        let changes = [("status", "\"closed\""), ("updated_at", &now), ("closed_at", &now)];
        let marks = changes.iter().map(|(key, value)| writer.set(issue, key, value)).collect();
        let mut extra = issue.to_json_fields(&HashSet::new());
        extra.retain(|key, _| matches!(key.as_str(), "design" | "issue_type" | "labels" | "comments"));
        ParsedStory { story: story(issue, &open), offset: issue.span.start, marks, extra, ..ParsedStory::default() }
    };
    Ok(ParsedPrd { stories: issues.iter().map(read_issue).collect(), ..ParsedPrd::default() })
}

fn is_closed(issue: &Node) -> bool {
    issue.text_of("status").and_then(words::is_done) == Some(true)
}

fn story(issue: &Node, open: &HashSet<&str>) -> Story {
    let text = |name: &str| issue.text_of(name).unwrap_or_default().to_owned();
    let dependencies = issue.get("dependencies").ok().flatten().map_or(&[][..], |entry| entry.value.items());
    // The other types, such as `related` and `parent-child`, hold nothing up.
    let blockers = dependencies.iter().filter(|dependency| dependency.text_of("type") == Some("blocks"));
    let blockers = blockers.filter_map(|blocker| blocker.text_of("dependsonid")).filter(|id| open.contains(id));
    Story {
        id: text("id"),
        title: text("title"),
        description: text("description"),
        acceptance_criteria: text("acceptancecriteria").lines().map(str::to_owned).collect(),
        priority: issue.text_of("priority").and_then(words::priority),
        // An epic is what is left when its children are done.
        phase: usize::from(issue.text_of("issuetype") == Some("epic")),
        passes: is_closed(issue),
        depends_on: blockers.map(str::to_owned).collect(),
        notes: text("notes"),
        ..Story::default()
    }
}
