//! Reads one story from its lines.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{LineKind, MarkdownLine, Topic};
use super::{label, status};
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::parsed::ParsedStory;
use crate::prd::source::Edit;
use crate::prd::structured::tool_named;
use crate::prd::{Story, words};
use crate::text::pattern;

/// The names of language models. Other values are ignored, because `Model:` in a plan often names a data model.
static MODEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:[a-z0-9-]+/)?(?:opus|sonnet|haiku|claude|gpt|o[0-9]|codex|gemini)[A-Za-z0-9._:\[\]-]*$")
});

/// A remark like `(depends on T002, T003)` in a title.
static PREREQUISITES: LazyLock<Regex> = LazyLock::new(|| pattern(r"[(\[,;] ?[Dd]epends(?: on:?|:) ([^()\[\]]+)[)\]]"));

pub fn read(lines: &[MarkdownLine], warnings: &mut Vec<Diagnostic>) -> Result<ParsedStory, Diagnostic> {
    let first = &lines[0];
    let body = &lines[1..];
    let is_heading = first.level().is_some();
    let text = if is_heading || first.checkbox.is_none() { status::untagged(first) } else { first.text.to_owned() };
    let label = label::of(&text);
    let mut story = Story { id: label.id.unwrap_or_default().to_owned(), title: label.title, ..Story::default() };
    story.depends_on.extend(PREREQUISITES.captures(&text).map(|found| found[1].to_owned()));

    let mut description = Vec::new();
    // Below a list item, every nested item is a criterion. Below a heading, plain items need "Acceptance criteria".
    let mut in_criteria = !is_heading;
    for line in body {
        let is_setting = match line.field() {
            Some((name, value)) => apply_setting(&mut story, &name, value),
            None => false,
        };
        if is_heading && (line.level().is_some() || (line.kind == LineKind::Prose && line.indent == 0)) {
            in_criteria = line.opens_criteria();
        }
        if (line.is_box_item() && !is_manual(line, first))
            || (line.kind == LineKind::Item && in_criteria && !is_setting)
        {
            story.acceptance_criteria.push(line.text.to_owned());
        } else if !status::is_field(line) || !is_heading {
            description.push(line.raw);
        }
    }
    story.description = description.join("\n").trim().trim_end_matches("---").trim_end().to_owned();

    let is_ticked = first.checkbox.as_ref().is_some_and(|own| own.done);
    let dropped = !is_ticked && status::is_dropped(lines);
    let (passes, marks) = if dropped { (false, Vec::new()) } else { marks(lines, warnings)? };
    story.passes = passes;
    if passes && body.iter().any(|line| line.has_open_box() && !is_manual(line, first)) {
        let cause = "this task is marked as done, so the open boxes below it are not worked on";
        warnings.push(Diagnostic::at(first.start, cause, "if they are work, mark the task as open"));
    }
    if is_heading && status::has_bare_done(first) {
        let hint = "if it is done, write `(done)` there; if not, reword the heading";
        warnings.push(Diagnostic::guess(first.start, "this heading ends in `DONE`, so the story counts as done", hint));
    }
    // A label has no number with a letter, such as `1A`.
    let bare_number = first.numbering.as_ref().filter(|it| it.word.is_empty() && !first.is_v1).map(|it| it.number);
    let alias = label.number.or(bare_number).map(str::to_owned);
    Ok(ParsedStory { story, offset: first.start, alias, dropped, marks, ..ParsedStory::default() })
}

/// A story whose text is the whole file, and whose criteria are the file's boxes.
pub fn of_whole_file(lines: &[MarkdownLine]) -> ParsedStory {
    let boxes = || {
        lines
            .iter()
            .filter(|line| line.is_box_item() && matches!(line.topic, None | Some(Topic::Criteria | Topic::Tasks)))
    };
    let text: Vec<&str> = lines.iter().map(|line| line.raw).collect();
    let story = Story {
        description: text.join("\n").trim().to_owned(),
        acceptance_criteria: boxes().map(|line| line.text.to_owned()).collect(),
        ..Story::default()
    };
    let offset = lines.iter().find(|line| line.kind != LineKind::Blank).map_or(0, |line| line.text_start);
    let marks = boxes().filter_map(|line| line.checkbox.as_ref()?.tick()).collect();
    ParsedStory { story, offset, marks, ..ParsedStory::default() }
}

/// Whether `line` is a step for a person, in the story that starts with `first`. An agent cannot vouch for such a step.
fn is_manual(line: &MarkdownLine, first: &MarkdownLine) -> bool {
    line.topic == Some(Topic::Manual) && first.topic != line.topic
}

/// Applies a line like `Priority: high` to the story. Returns whether `name` is a known setting.
fn apply_setting(story: &mut Story, name: &str, value: &str) -> bool {
    let word = value.trim_matches(['`', '*', '_', ' ']);
    match name {
        "priority" => story.priority = story.priority.or(words::priority(word)),
        "dependson" | "dependencies" | "blockedby" => story.depends_on.push(value.to_owned()),
        "model" if MODEL.is_match(word) => story.model = Some(word.to_owned()),
        "agent" => story.agent = tool_named(word),
        "e2echeckpoint" => story.e2e_checkpoint = words::is_done(word) == Some(true),
        _ => return false,
    }
    true
}

/// Whether the story is done, and the edits that mark it done. Its own box decides first, then a status in words,
/// and then the boxes of its criteria.
fn marks(lines: &[MarkdownLine], warnings: &mut Vec<Diagnostic>) -> Result<(bool, Vec<Edit>), Diagnostic> {
    let first = &lines[0];
    let boxes = || lines.iter().filter(|line| !is_manual(line, first)).filter_map(|line| line.checkbox.as_ref());
    let mut edits: Vec<Edit> = boxes().filter_map(|checkbox| checkbox.tick()).collect();
    if let Some(own) = &first.checkbox {
        if !own.done && status::ends_as_done(first) {
            let cause = "this box is open although its text says that it is done, and it counts as open";
            warnings.push(Diagnostic::guess(first.start, cause, "if it is done, tick the box"));
        }
        return Ok((own.done, edits));
    }
    if let Some(status) = status::of(lines) {
        edits.push(status.edit);
        return Ok((status.done, edits));
    }
    if boxes().next().is_some() {
        return Ok((edits.is_empty(), edits));
    }
    if let Some(line) = status::own_lines(lines).find(|line| status::is_field(line)) {
        let cause = format!("{} could mean done or open", quoted(line.text));
        let hint = "write `open`, `done` or `skipped`";
        // A sentence tells how far the work has come. A single word, such as `archived`, may forbid it.
        if line.text.split_whitespace().count() < 4 {
            return Err(Diagnostic::at(line.start, cause, hint));
        }
        warnings.push(Diagnostic::guess(line.start, &format!("{cause}, and counts as open"), hint));
    }
    let end = status::task_line(lines).unwrap_or(first).text_end();
    Ok((first.topic == Some(Topic::Done), vec![Edit::insert(end, status::OWN_MARK)]))
}
