//! Splits a Markdown file into lines, and classifies each as a heading, a list item, prose or code.
//!
//! Lists are read by their indentation and not by CommonMark's rules, because few plans follow those.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use super::fences;
use super::label::{self, Label};
use super::numbering::Numbering;
use crate::prd::error::Diagnostic;
use crate::prd::source::{self, Edit};
use crate::prd::words::{TICKS, fold, is_one_of};
use crate::text::pattern;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Blank,
    /// Code, a comment or an example. The agent sees it, but it is never a task.
    Ignored,
    Heading(usize),
    Item,
    Prose,
}

/// What a part of a plan is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Tasks,
    /// Things to do that may also just sum up a plan, or follow it.
    NextSteps,
    Done,
    /// Tests, documents and the like. They are work in a list of tasks, and advice in a plan that has its own phases.
    Supporting,
    Criteria,
    /// What has to be settled before the work, such as its prerequisites and open questions.
    Prerequisites,
    /// The overview, the goals and the like.
    Background,
    /// All that stands under the heading "Notes". It is how an author says for sure that something is no work.
    Notes,
    /// What a person has to do.
    Manual,
    Future,
}

#[derive(Clone)]
pub struct Checkbox {
    /// The range between the brackets, or of the symbol.
    inside: Range<usize>,
    /// What is written there to tick it.
    tick: &'static str,
    pub done: bool,
}

impl Checkbox {
    pub fn is_symbol(&self) -> bool {
        self.tick != "x"
    }

    /// The edit that ticks this box, if it is open.
    pub fn tick(&self) -> Option<Edit> {
        (!self.done).then(|| Edit::replace(self.inside.clone(), self.tick))
    }
}

pub struct MarkdownLine<'a> {
    pub kind: LineKind,
    /// What the line was before its block was found to hold no tasks.
    pub written_kind: LineKind,
    /// The offset of the line in the file.
    pub start: usize,
    /// The whole line, without its line end.
    pub raw: &'a str,
    pub indent: usize,
    /// What follows the hashes, the bullet and the box.
    pub text: &'a str,
    pub text_start: usize,
    pub checkbox: Option<Checkbox>,
    /// Whether it has a box, even one that is only an example.
    pub has_written_box: bool,
    pub numbering: Option<Numbering<'a>>,
    pub topic: Option<Topic>,
    /// Whether the line names its topic itself, as the heading "Tasks" does.
    pub names_topic: bool,
    /// The index of the nearest heading above the line, or of the label of its list.
    pub heading: Option<usize>,
    /// Whether only the marks that the first release knew count in it.
    pub is_v1: bool,
}

/// The codes before a line that was copied from a terminal with its colour.
static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\x1b\[[0-9;]*m)+"));
/// The hashes of a heading that CommonMark does not see, such as one without a space.
static HASHES: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(#{2,6})[^#]|^(#)(?: |Task|Story|US-)"));
static BULLET: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[-*+•–]|[0-9]{1,4}[.)])\s+|^[-*+]\["));
static BOX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\[(\s{0,2}[-xX~/>!?✅✓✔☑]?\x{FE0F}?\s?)\](?:\*?\s+|$|([^(\[:]))"));

impl<'a> MarkdownLine<'a> {
    fn new(start: usize, raw: &'a str, kind: LineKind) -> Self {
        let text = raw.trim_start();
        let indent = raw[..raw.len() - text.len()].chars().map(|c| if c == '\t' { 4 } else { 1 }).sum();
        let text_start = start + raw.len() - text.len();
        let mut line = Self {
            kind,
            written_kind: kind,
            start,
            raw,
            indent,
            text: text.trim_end(),
            text_start,
            checkbox: None,
            has_written_box: false,
            numbering: None,
            topic: None,
            names_topic: false,
            heading: None,
            is_v1: false,
        };
        if kind == LineKind::Prose {
            line.skip(COLOUR.find(line.text).map_or(0, |codes| codes.end()));
            let hashes = HASHES.captures(line.text).and_then(|found| found.iter().flatten().last());
            line.kind = hashes.filter(|_| indent == 0).map_or(kind, |hashes| LineKind::Heading(hashes.len()));
        }
        if text.is_empty() {
            line.kind = LineKind::Blank;
        }
        match line.kind {
            LineKind::Heading(_) => {
                line.skip(line.text.len() - line.text.trim_start_matches('#').trim_start().len());
                line.text = line.text.trim_end_matches('#').strip_suffix(' ').unwrap_or(line.text).trim_end();
                line.take_box(&BOX, "x");
            }
            LineKind::Prose => {
                let bullet = BULLET.find(line.text).map(|bullet| bullet.as_str().trim_end_matches('[').len());
                line.skip(bullet.unwrap_or(0));
                line.take_box(&BOX, "x");
                if bullet.is_some() || line.checkbox.is_some() {
                    line.kind = LineKind::Item;
                }
            }
            _ => {}
        }
        line.written_kind = line.kind;
        if matches!(line.kind, LineKind::Heading(_) | LineKind::Item) || line.text.starts_with("**") {
            line.numbering = Numbering::of(line.text);
        }
        line
    }

    fn skip(&mut self, bytes: usize) {
        self.text = &self.text[bytes..];
        self.text_start += bytes;
    }

    /// Takes a box from the start of the text. The first group of `regex` is its inside, and a second one is text again.
    pub(super) fn take_box(&mut self, regex: &Regex, tick: &'static str) {
        let Some((found, inside)) = regex.captures(self.text).and_then(|found| found.get(1).map(|it| (found, it)))
        else {
            return;
        };
        let done = inside.as_str().contains(['x', 'X']) || inside.as_str().contains(TICKS);
        let inside = self.text_start + inside.start()..self.text_start + inside.end();
        self.checkbox = Some(Checkbox { inside, tick, done });
        self.has_written_box = true;
        self.skip(found.get(2).map_or(found[0].len(), |first_letter| first_letter.start()));
    }

    /// The level of this line, if it is a heading.
    pub fn level(&self) -> Option<usize> {
        if let LineKind::Heading(level) = self.kind { Some(level) } else { None }
    }

    pub fn label(&self) -> Label<'a> {
        label::of(self.text)
    }

    /// The number that the text starts with, as in `2.1 Login` or `Task 3`.
    pub fn number(&self) -> Option<&'a str> {
        self.numbering.as_ref().map(|numbering| numbering.number)
    }

    /// Whether this is `2.1` and `parent` is `2`. A `2.0` is a parent only if it is indented less.
    pub fn is_subtask_of(&self, parent: &MarkdownLine) -> bool {
        let (Some(own), Some(above)) = (&self.numbering, &parent.numbering) else { return false };
        let stem = if self.indent > parent.indent { above.number.trim_end_matches(".0") } else { above.number };
        // `T-2.1` is an id of its own.
        parent.label().id.is_none() && own.number.strip_prefix(stem).is_some_and(|rest| rest.starts_with('.'))
    }

    /// Whether it is in a part that holds no work, such as the criteria or the open questions.
    pub fn is_never_work(&self) -> bool {
        !matches!(self.topic, None | Some(Topic::Tasks | Topic::NextSteps | Topic::Done | Topic::Supporting))
    }

    /// Whether the line names this topic itself, and does not only stand under it.
    pub fn names(&self, topic: Topic) -> bool {
        self.names_topic && self.topic == Some(topic)
    }

    pub fn is_prose(&self) -> bool {
        self.kind == LineKind::Prose
    }

    pub fn is_numbered_item(&self) -> bool {
        self.written_kind == LineKind::Item && self.raw.trim_start().starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn is_box_item(&self) -> bool {
        self.kind == LineKind::Item && self.checkbox.is_some()
    }

    /// Whether it says "Acceptance criteria".
    pub fn opens_criteria(&self) -> bool {
        let name = self.text.split(':').next().unwrap_or_default();
        self.checkbox.is_none() && is_one_of(&fold(name), "acceptancecriteria acceptance")
    }

    pub fn has_open_box(&self) -> bool {
        self.checkbox.as_ref().is_some_and(|checkbox| !checkbox.done)
    }

    pub fn text_end(&self) -> usize {
        self.text_start + self.text.len()
    }

    /// A line like `**Priority:** high`, as its folded name and its value.
    pub fn field(&self) -> Option<(String, &'a str)> {
        if !matches!(self.kind, LineKind::Item | LineKind::Prose) || self.checkbox.is_some() {
            return None;
        }
        let (name, value) = self.text.split_once(':').filter(|(name, _)| name.len() < 40)?;
        Some((fold(name), value.trim_start_matches(['*', '_']).trim_start()))
    }
}

pub fn lines<'a>(text: &'a str, warnings: &mut Vec<Diagnostic>) -> Vec<MarkdownLine<'a>> {
    let mut regions = heading_and_code_regions(text, warnings).into_iter().peekable();
    let mut lines = Vec::new();
    for (start, raw) in source::lines(text) {
        let text_start = start + raw.len() - raw.trim_start().len();
        while regions.peek().is_some_and(|(range, _)| range.end <= text_start) {
            regions.next();
        }
        let kind = match regions.peek() {
            Some((range, kind)) if range.start <= text_start => *kind,
            _ => LineKind::Prose,
        };
        lines.push(MarkdownLine::new(start, raw, kind));
    }
    lines
}

/// The ranges that CommonMark reads as headings, code or hidden HTML, in file order.
fn heading_and_code_regions(text: &str, warnings: &mut Vec<Diagnostic>) -> Vec<(Range<usize>, LineKind)> {
    let text = fences::without_inner_fences(text);
    let mut regions = Vec::new();
    for (event, range) in Parser::new(&text).into_offset_iter() {
        let source = text.get(range.clone()).unwrap_or_default().trim_start();
        let hidden = ["<!--", "<pre", "<template"].iter().any(|opening| source.starts_with(opening));
        match event {
            // CommonMark reads boxes without bullets as a paragraph, and as a heading if `---` follows them.
            Event::Start(Tag::Heading { .. }) if BOX.is_match(source) => {}
            Event::Start(Tag::Heading { level, .. }) => {
                let first_line = source.find('\n').unwrap_or(source.len());
                regions.push((range.start..range.start + first_line, LineKind::Heading(level as usize)));
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                warnings.extend(accidental_code(source, &kind, range.start));
                regions.push((range, LineKind::Ignored));
            }
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) if hidden => regions.push((range, LineKind::Ignored)),
            _ => {}
        }
    }
    regions
}

/// A warning for a code block that holds tasks, if the author may not have meant it as code.
fn accidental_code(source: &str, kind: &CodeBlockKind, start: usize) -> Option<Diagnostic> {
    let is_task = |raw: &str| {
        let is_numbered_heading = raw.starts_with("##") && Numbering::of(raw).is_some();
        is_numbered_heading || MarkdownLine::new(0, raw, LineKind::Prose).has_open_box()
    };
    let (cause, hint) = match kind {
        CodeBlockKind::Indented => ("these boxes are indented as code, so they are not tasks", "indent them less"),
        CodeBlockKind::Fenced(_) if fences::is_closed(source) => return None,
        CodeBlockKind::Fenced(_) => ("this fence is never closed, so the tasks below it are read as code", "close it"),
    };
    source.lines().any(is_task).then(|| Diagnostic::guess(start, cause, format!("if they are work, {hint}")))
}

/// The end of the section that the heading at `index` opens.
pub fn section_end(lines: &[MarkdownLine], index: usize) -> usize {
    let ends = |line: &MarkdownLine| line.level().is_some_and(|level| Some(level) <= lines[index].level());
    lines[index + 1..].iter().position(ends).map_or(lines.len(), |length| index + 1 + length)
}

/// The end of the list item at `index`. The item includes what is indented below it, and prose that follows directly.
pub fn item_end(lines: &[MarkdownLine], index: usize) -> usize {
    let mut end = index + 1;
    for (next, line) in lines.iter().enumerate().skip(end) {
        // One stray space does not make a subtask.
        let is_indented = line.indent > lines[index].indent + 1;
        let belongs_to_item = match line.kind {
            LineKind::Blank => continue,
            LineKind::Heading(_) => false,
            LineKind::Item => is_indented,
            LineKind::Prose | LineKind::Ignored => is_indented || (next == end && !line.text.starts_with("---")),
        };
        if !belongs_to_item {
            break;
        }
        end = next + 1;
    }
    end
}
