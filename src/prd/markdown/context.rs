//! What a Markdown file says outside its stories.

use std::ops::Range;

use super::outline::{LineKind, MarkdownLine};
use super::status;
use crate::prd::parsed::ParsedPrd;
use crate::prd::words::{fold, is_one_of};

/// Headings of the parts of a PRD that hold for all of its stories.
const DOCUMENT_PARTS: &str = "nongoals nongoalsoutofscope outofscope requirements functionalrequirements \
    nonfunctionalrequirements constraints technicalconsiderations designconsiderations successmetrics openquestions";

/// Takes the project and its description from the lines outside the stories, and keeps those lines for the agent.
pub fn read(prd: &mut ParsedPrd, lines: &[&MarkdownLine]) {
    let title = lines.iter().find(|line| line.level().is_some()).filter(|line| line.level() == Some(1));
    prd.project = prd.project.take().or(title.map(|line| line.text.to_owned()));
    if prd.description.is_empty() {
        let is_prose =
            |line: &&&MarkdownLine| line.kind == LineKind::Prose && line.text.starts_with(char::is_alphanumeric);
        let paragraph = lines.iter().skip_while(|line| !is_prose(line)).take_while(|line| line.kind == LineKind::Prose);
        prd.description = paragraph.flat_map(|line| line.text.split_whitespace()).collect::<Vec<_>>().join(" ");
    }
    let mut prose: Vec<&str> = without_empty_sections(lines).iter().map(|line| line.raw.trim_end()).collect();
    prose.dedup_by(|a, b| a.is_empty() && b.is_empty());
    prd.context.insert("document".into(), prose.join("\n").trim().into());
}

/// Leaves out a heading such as "Stories", which has nothing under it once the stories are taken away.
fn without_empty_sections<'a>(lines: &[&'a MarkdownLine<'a>]) -> Vec<&'a MarkdownLine<'a>> {
    let mut kept: Vec<&MarkdownLine> = Vec::new();
    for (index, line) in lines.iter().enumerate().rev() {
        let next = kept.iter().rfind(|next| !next.raw.trim().is_empty());
        let is_empty =
            line.level().is_some_and(|level| next.is_none_or(|next| next.level().is_some_and(|n| n <= level)));
        // A heading such as "Never export card numbers" says something by itself.
        let is_label = index > 0 && line.text.split_whitespace().count() <= 2;
        if !(is_empty && is_label) {
            kept.push(line);
        }
    }
    kept.reverse();
    kept
}

/// Ends each story that is a section before any part that belongs to the whole document, such as "Non-goals".
pub fn without_closing_parts(lines: &[MarkdownLine], mut stories: Vec<Range<usize>>) -> Vec<Range<usize>> {
    // A section without tasks, such as "Non-goals", is no heading any more. It still ends the story before it.
    for story in &mut stories {
        let Some(level) = lines[story.start].level() else { continue };
        let ends = |line: &MarkdownLine| {
            line.kind == LineKind::Ignored && matches!(line.written_kind, LineKind::Heading(other) if other <= level)
        };
        story.end = (story.start + 1..story.end).find(|index| ends(&lines[*index])).unwrap_or(story.end);
    }
    if let [earlier @ .., last] = stories.as_mut_slice() {
        last.end = start_of_closing_parts(lines, earlier, last).unwrap_or(last.end);
    }
    stories
}

/// Where a part such as "Non-goals" begins inside the last story. It is the whole document's if no earlier story has
/// such a part, and if it has no box or status that belongs to the story.
fn start_of_closing_parts(lines: &[MarkdownLine], earlier: &[Range<usize>], last: &Range<usize>) -> Option<usize> {
    let opens_part = |line: &MarkdownLine| {
        let kind = if line.kind == LineKind::Ignored { line.written_kind } else { line.kind };
        let is_label = matches!(kind, LineKind::Heading(_) | LineKind::Prose) && line.indent == 0;
        is_label && is_one_of(&fold(line.text), DOCUMENT_PARTS)
    };
    if earlier.is_empty() || earlier.iter().any(|story| lines[story.clone()].iter().any(opens_part)) {
        return None;
    }
    let start = (last.start + 1..last.end).find(|index| opens_part(&lines[*index]))?;
    lines[start..last.end].iter().all(|line| line.checkbox.is_none() && !status::is_field(line)).then_some(start)
}
