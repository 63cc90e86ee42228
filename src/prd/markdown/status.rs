//! Done marks in words: `**[COMPLETE]**`, `(done)`, `✅`, `**Status:** pending`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::outline::{LineKind, MarkdownLine};
use crate::prd::source::Edit;
use crate::prd::words::{self, TICKS, fold, is_one_of};
use crate::text::pattern;

/// What ralphd adds to a story that has no box and no status.
pub const OWN_MARK: &str = " **[COMPLETE]**";

pub struct StatusMark {
    pub done: bool,
    /// The edit that changes the status to done.
    pub edit: Edit,
}

/// A word in brackets (group 1), or at the end of the line after a dash or a tick (group 2).
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\**[\[(]([A-Za-z][A-Za-z _-]{1,19}[A-Za-z])(?:[ ,:–—-]+(?:[A-Z][a-z]{2,8} )?[0-9][0-9/.:,T -]*)?[\])]\**|(?:\s[-–—]|[✅✓✔☑]\x{FE0F}?)\s+\**([A-Za-z][A-Za-z _]{2,20}?)\**(?:\s+\([^()]*\))?$",
    )
});
/// It must be set off from the title, because "Show refunded orders as CANCELLED" is a task.
static SKIPPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^\pL ] *(?:SKIPPED|CANCELL?ED)[*).]*$"));
/// A status that starts with a percentage (group 1), and the rest of it (group 2).
static PERCENTAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^\pL0-9]*([0-9][0-9.,]*) ?%(.*)"));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z]+"));
/// The words that count in a tag. A `Status:` field accepts more, but a title also has brackets for other reasons.
const TAGS: &str = "done complete completed finished implemented todo pending open inprogress wip blocked notstarted \
    incomplete planned partial";

/// The matches of [`TAG`]. In "Phase 1 - Login (done)", the words after the dash must not hide the brackets.
fn tag_candidates<'a>(line: &MarkdownLine<'a>) -> impl Iterator<Item = Captures<'a>> {
    let (text, is_v1) = (line.text, line.is_v1);
    TAG.captures_iter(text).filter_map(move |found| match found.get(2) {
        Some(words) if !is_v1 && !is_one_of(&fold(words.as_str()), TAGS) => TAG.captures_at(text, words.end()),
        _ => Some(found),
    })
}

/// The last status tag in `line`, with its range in the line's text.
fn tag(line: &MarkdownLine) -> Option<(Range<usize>, StatusMark)> {
    let is_code_or_link = |whole: &regex::Match| {
        line.text[whole.end()..].starts_with(['(', '`']) || line.text[..whole.start()].ends_with(char::is_alphanumeric)
    };
    let tags = tag_candidates(line).filter_map(|found| {
        let whole = found.get(0)?;
        let word = found.get(1).or(found.get(2))?;
        let is_in_brackets = found.get(2).is_none();
        if !is_one_of(&fold(word.as_str()), TAGS) || (is_in_brackets && is_code_or_link(&whole)) {
            return None;
        }
        let status = from_words(word.as_str(), line.text_start + word.start(), "complete")?;
        Some((whole.range(), status))
    });
    tags.last()
}

pub fn starts_with_tag(line: &MarkdownLine) -> bool {
    tag(line).is_some_and(|(range, _)| range.start == 0)
}

pub fn ends_as_done(line: &MarkdownLine) -> bool {
    line.text.ends_with(TICKS) || tag(line).is_some_and(|(range, status)| status.done && range.end == line.text.len())
}

/// The status that the words `written`, at the offset `start`, stand for.
fn from_words(written: &str, start: usize, default_done_word: &str) -> Option<StatusMark> {
    let edit = Edit::replace(start..start + written.len(), words::done_word(written, default_done_word));
    Some(StatusMark { done: words::is_done(written)?, edit })
}

fn already_done(line: &MarkdownLine) -> StatusMark {
    StatusMark { done: true, edit: Edit::insert(line.start, "") }
}

/// The lines of a section between its first line and its first subheading.
pub fn own_lines<'a, 'b>(section: &'a [MarkdownLine<'b>]) -> impl Iterator<Item = &'a MarkdownLine<'b>> {
    section[1..].iter().take_while(|line| line.level().is_none())
}

/// A heading's text without its tag and its ticks.
pub fn untagged(heading: &MarkdownLine) -> String {
    let mut text = heading.text.to_owned();
    if let Some((range, _)) = tag(heading) {
        text.replace_range(range, " ");
    }
    text.replace(TICKS, "").replace('\u{FE0F}', "").trim().to_owned()
}

/// The section's `Task:` line, if that is the first line below its heading.
pub fn task_line<'a, 'b>(section: &'a [MarkdownLine<'b>]) -> Option<&'a MarkdownLine<'b>> {
    let first = section[1..].iter().find(|line| line.kind != LineKind::Blank)?;
    first.field().is_some_and(|(name, _)| name == "task").then_some(first)
}

/// The status in a section's heading, else in its first paragraph, else in a `Status:` field above any subheading.
pub fn of(section: &[MarkdownLine]) -> Option<StatusMark> {
    in_heading(section).or_else(|| in_first_paragraph(section)).or_else(|| {
        let (line, mut status) = own_lines(section).find_map(|line| Some((line, in_field(line)?)))?;
        // "Started, but needs tests" would still be unclear with "Done" as its first word.
        if is_qualified(line.text, line.is_v1) {
            status.edit = Edit::insert(section[0].text_end(), OWN_MARK);
        }
        Some(status)
    })
}

/// Whether the section has a `Status:` field that ralphd understands.
pub fn has_field(section: &[MarkdownLine]) -> bool {
    own_lines(section).any(|line| in_field(line).is_some())
}

/// Unlike [`of`], this also counts the marks that may be only decoration.
pub fn says_done(section: &[MarkdownLine]) -> bool {
    let heading = section[0].text;
    has_tick(heading) || heading.to_lowercase().contains("[x]") || of(section).is_some_and(|status| status.done)
}

fn in_heading(section: &[MarkdownLine]) -> Option<StatusMark> {
    let heading = &section[0];
    if let Some((_, status)) = tag(heading) {
        return Some(status);
    }
    // As in "Task 1: [x] Login".
    if !heading.is_v1 && heading.label().title.to_lowercase().starts_with("[x] ") {
        return Some(already_done(heading));
    }
    let is_marked = has_tick(heading.text) || has_bare_done(heading) || heading.text.ends_with("~~");
    // If the section has boxes, they decide, because a tick in its heading may be only decoration.
    let has_no_boxes = section.iter().all(|line| line.checkbox.is_none());
    (is_marked && has_no_boxes).then(|| already_done(heading))
}

/// Whether a heading ends in `DONE` without brackets or a dash. The word could also be a part of the title.
pub fn has_bare_done(heading: &MarkdownLine) -> bool {
    let is_in_capitals = !heading.text.contains(char::is_lowercase);
    let has_word = [" DONE", " COMPLETE", " COMPLETED"].iter().any(|word| heading.text.ends_with(word));
    has_word && !is_in_capitals && !heading.is_v1 && tag(heading).is_none()
}

/// The status of a whole file: a `Status:` field below its title, or the first line of a section "Status".
pub fn of_file(lines: &[MarkdownLine]) -> Option<StatusMark> {
    let mut top = lines.iter().filter(|line| line.kind != LineKind::Blank).take(8);
    let line = top.find(|line| is_field(line) || (line.level().is_some() && fold(line.text).starts_with("status")))?;
    match line.text.split_once(':') {
        Some((_, value)) if !value.trim().is_empty() => in_value(line, value),
        _ => top.next().and_then(|line| in_value(line, line.text)),
    }
}

/// Only a tag in square brackets counts here.
fn in_first_paragraph(section: &[MarkdownLine]) -> Option<StatusMark> {
    let mut lines = own_lines(section).skip_while(|line| line.kind == LineKind::Blank);
    let first = lines.next().filter(|line| line.kind == LineKind::Prose || task_line(section).is_some())?;
    let mut paragraph = [first].into_iter().chain(lines.take_while(|line| line.kind == LineKind::Prose));
    paragraph.find_map(|line| {
        let (range, status) = tag(line)?;
        line.text[range].contains('[').then_some(status)
    })
}

/// Whether `text` has a tick as a done mark, and not as a word of the title as in "Show a ✓ beside saved rows".
fn has_tick(text: &str) -> bool {
    let Some((before, after)) = text.split_once(TICKS) else { return false };
    let is_title_word = |word: &str| word.starts_with(char::is_lowercase) && !is_one_of(&fold(word), TAGS);
    let follows_word = before.trim_end().ends_with(char::is_lowercase);
    let precedes_word = after.trim_start_matches('\u{FE0F}').split_whitespace().next().is_some_and(is_title_word);
    !(follows_word && precedes_word)
}

/// Whether a story is skipped or cancelled: by striking out its box, by a tag, or by a `Status:` field.
pub fn is_dropped(section: &[MarkdownLine]) -> bool {
    let first = &section[0];
    // A heading that is struck out counts as done, unless a remark that is no status follows it.
    let has_remark = first.level().is_some() && !first.text.ends_with("~~") && of(section).is_none();
    let ends_as_skipped = SKIPPED.is_match(first.text);
    let has_notice = own_lines(section).find(|line| line.kind != LineKind::Blank).is_some_and(is_dropped_notice);
    (first.checkbox.is_some() && is_struck_out(first.text))
        || has_dropped_tag(first)
        || own_lines(section).any(is_dropped_field)
        || (!first.is_v1 && ((has_remark && is_struck_out(first.text)) || ends_as_skipped || has_notice))
}

/// Whether the line is like `> **REMOVED** in March`.
fn is_dropped_notice(line: &MarkdownLine) -> bool {
    let word = line.text.trim_start_matches(['>', ' ']).strip_prefix("**").and_then(|rest| WORD.find(rest));
    let is_notice = |word: &str| !word.contains(char::is_lowercase) && word.ends_with("ED") && words::is_dropped(word);
    line.is_prose() && word.is_some_and(|word| is_notice(word.as_str()))
}

/// Whether all of `text` is struck out. A remark may follow, but not a replacement as in `~~old~~ new`.
fn is_struck_out(text: &str) -> bool {
    let parts = text.strip_prefix("~~").and_then(|rest| rest.split_once("~~"));
    parts.is_some_and(|(_, after)| !after.trim_start().starts_with(char::is_alphanumeric))
}

fn has_dropped_tag(line: &MarkdownLine) -> bool {
    tag_candidates(line).any(|found| {
        // The tag must be at the start or the end, because "Show (cancelled) orders" is a task.
        let is_at_edge = line.text.starts_with(&found[0]) || line.text.ends_with(&format!(" {}", &found[0]));
        let is_tag = is_at_edge && (line.level().is_some() || found[0].contains('['));
        is_tag && found.get(1).is_some_and(|word| is_one_of(&fold(word.as_str()), "skipped cancelled canceled dropped"))
    })
}

fn is_dropped_field(line: &MarkdownLine) -> bool {
    let Some(value) = field_value(line) else { return false };
    // A reason may follow the status, as in "Skipped (not needed)".
    let status = value.split(['(', ',', '–', '—']).next().and_then(|start| start.split(" - ").next());
    status.is_some_and(words::is_dropped)
}

/// Whether `line` is a field like `Status: done`.
pub fn is_field(line: &MarkdownLine) -> bool {
    field_value(line).is_some()
}

fn field_value<'a>(line: &MarkdownLine<'a>) -> Option<&'a str> {
    let (name, value) = line.field()?;
    // In backticks, it is a field of the program that the story is about.
    (is_one_of(&name, "status state passes") && !line.text.starts_with('`')).then_some(value)
}

fn in_field(line: &MarkdownLine) -> Option<StatusMark> {
    in_value(line, field_value(line)?)
}

/// `value` is the end of the line's text.
fn in_value(line: &MarkdownLine, value: &str) -> Option<StatusMark> {
    let start = line.text_end() - value.len();
    if PERCENTAGE.is_match(value) && !line.is_v1 {
        let done = if value.ends_with(OWN_MARK) { true } else { is_done_by_percentage(value)? };
        return Some(StatusMark { done, edit: Edit::insert(line.text_end(), OWN_MARK) });
    }
    // The status is the longest known phrase, of up to three words, at the start of the value.
    let words: Vec<regex::Match> = WORD.find_iter(value).take(3).collect();
    let phrase = words.iter().rev().find_map(|last| {
        let first = words[0].start();
        from_words(&value[first..last.end()], start + first, "done")
    });
    if is_qualified(value, line.is_v1) {
        return phrase.filter(|status| !status.done);
    }
    if phrase.is_some() {
        return phrase;
    }
    if value.starts_with(TICKS) {
        return Some(already_done(line));
    }
    let symbol = value.chars().next()?;
    let is_open_symbol = words.is_empty() && "⬜☐❌⏳🔲🔄🚧".contains(symbol);
    is_open_symbol.then(|| StatusMark { done: false, edit: Edit::replace(start..start + symbol.len_utf8(), "✅") })
}

/// `None` if `value` is no percentage, or may measure something else than the work, as "100% designed" does.
pub fn is_done_by_percentage(value: &str) -> Option<bool> {
    let found = PERCENTAGE.captures(value)?;
    let rest = fold(&found[2]);
    if &found[1] != "100" {
        return Some(false);
    }
    (rest.is_empty() || words::is_done(&rest) == Some(true)).then_some(true)
}

/// A status such as "Complete except for tests" or "Done (backend only)" could mean done or open.
pub fn is_qualified(value: &str, is_v1: bool) -> bool {
    let is_limited = !is_v1 && value.split_whitespace().any(|word| fold(word) == "only");
    is_limited || WORD.find_iter(value).any(|word| is_one_of(&fold(word.as_str()), "except but partially"))
}
