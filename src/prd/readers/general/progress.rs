//! Signs that work is done although its stories have no done mark. An agent would do that work a second time.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::plan::{Blocks, Plan, holds_any, is_inside};
use crate::prd::error::Diagnostic;
use crate::prd::markdown::{MarkdownLine, Topic};
use crate::prd::parsed::ParsedStory;
use crate::prd::words::{TICKS, fold};
use crate::text::pattern;

const DONE: &str = r"(?:done|completed?|implemented|shipped|finished)\b|已完成";

/// A status like "Complete", "Phases 1 to 3 are done", "3 of 5 tasks completed" or "Completed: phase 1".
static REPORT: LazyLock<Regex> = LazyLock::new(|| {
    let part =
        r"\b(?:phases?|steps?|stages?|milestones?|sprints?|tasks?) *[0-9]|\b[1-9][0-9]* ?(?:%|/[0-9]| of )|\ball\b";
    pattern(&format!(r"(?i)^\PL*(?:fully |mostly )?(?:{DONE})|(?:{part}).*(?:\b{DONE}|✅)"))
});
static DENIAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i)\b(?:not (?:yet )?|to be )(?:{DONE})|^\PL*\b0 ?(?:%|/| of )")));

/// A warning of the first line that tells of finished work, if the marks of the `stories` do not show that work.
pub fn doubt(plan: &Plan, stories: &[ParsedStory]) -> Option<Diagnostic> {
    let lines_of = |is_done: bool| -> Blocks {
        let chosen = stories.iter().filter(|parsed| !parsed.dropped && parsed.story.passes == is_done);
        chosen.flat_map(|parsed| parsed.lines.clone()).collect()
    };
    let (done, open) = (lines_of(true), lines_of(false));
    let first_open = open.first()?.start;
    let has_only_open = |section: Range<usize>| holds_any(&section, &open) && !holds_any(&section, &done);
    let is_sign = |index: usize, line: &MarkdownLine| {
        // In "# ✅ TODO" and "## ✅ Tasks", the tick is decoration.
        let is_group = line.level().is_some() && (line.numbering.is_some() || !line.text.starts_with(TICKS));
        let is_done_group = is_group && has_only_open(plan.file.block(index)) && plan.file.says_done(index);
        let is_about_work = !line.is_never_work() || line.topic == Some(Topic::Criteria);
        let is_ticked_elsewhere = index > first_open && is_ticked(line) && is_about_work && !is_inside(&open, index);
        let is_own_status = || open.iter().any(|story| story.contains(&index) && plan.file.has_status(story.clone()));
        let is_report = || reports_progress(plan, line) && !is_own_status();
        is_done_group || (done.is_empty() && (is_ticked_elsewhere || is_report()))
    };
    let mut lines = plan.file.lines.iter().enumerate().filter(|(_, line)| line.topic != Some(Topic::Notes));
    let (_, line) = lines.find(|(index, line)| is_sign(*index, line))?;
    let cause =
        "this line says that work is done, but the stories that it may mean have no done mark and count as open";
    let hint = "tick the box of each story that is done, or write `(done)` after its title";
    Some(Diagnostic::guess(line.start, cause, hint))
}

/// Whether the line is like `Status: phases 1 to 3 are complete`, or says that below a heading like "Progress".
fn reports_progress(plan: &Plan, line: &MarkdownLine) -> bool {
    let report = line.field().or_else(|| {
        let heading = plan.heading_of(line).filter(|_| line.is_prose() && !line.text.starts_with('|'))?;
        (heading.text.len() < 60).then(|| (fold(heading.text), line.text))
    });
    report.is_some_and(|(name, text)| {
        let is_named = name.len() < 30 && (name.contains("status") || name.ends_with("progress"));
        is_named && !name.contains("legend") && REPORT.is_match(text) && !DENIAL.is_match(text)
    })
}

fn is_ticked(line: &MarkdownLine) -> bool {
    line.checkbox.as_ref().is_some_and(|it| it.done) || (line.level().is_some() && line.text.ends_with(TICKS))
}
