//! Splits a Markdown file into its front matter and its body.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

use super::fences;
use crate::prd::error::Diagnostic;
use crate::prd::source::{self, Edit};
use crate::prd::structured::Structured;

const MAX_LINES: usize = 100_000;
/// The line by which a file asks to be read as the first release read it.
const V1_LINE: &str = "<!-- ralphd: reader v1 -->";

pub struct Parts<'a> {
    pub(super) text: &'a str,
    pub(super) front_matter: Option<Structured<'a>>,
    /// The text with blanks in place of the front matter, so that offsets stay the same.
    pub(super) body: String,
}

impl<'a> Parts<'a> {
    pub fn split(text: &'a str) -> Result<Self, Diagnostic> {
        if text.matches('\n').nth(MAX_LINES).is_some() {
            let cause = format!("the file is longer than the limit of {MAX_LINES} lines");
            return Err(Diagnostic::new(cause, "split it into several PRDs"));
        }
        let content = without_outer_fence(text);
        let (front_matter, body) = match front_matter(text, content.clone()) {
            Some((yaml, body_start)) => (Some(Structured::parse_yaml_in(text, yaml)), body_start..content.end),
            None => (None, content),
        };
        // Text that was copied from a web page has no-break spaces. Each takes two bytes, so two spaces keep the offsets.
        let body = source::padded_slice(text, body).replace('\u{a0}', "  ");
        Ok(Self { text, front_matter, body })
    }

    /// A code block only quotes the line, unless its fence is never closed and so holds the end of the file too.
    pub(super) fn is_v1(&self) -> bool {
        let is_quoted = |offset: usize| {
            Parser::new(&self.body).into_offset_iter().any(|(event, range)| {
                matches!(event, Event::Start(Tag::CodeBlock(_)))
                    && range.contains(&offset)
                    && fences::is_closed(&self.body[range])
            })
        };
        let last = source::lines(&self.body).filter(|(_, line)| line.trim_end() == V1_LINE).last();
        last.is_some_and(|(start, _)| !is_quoted(start))
    }

    /// The edit that asks for the first release's reading.
    pub fn ask_for_v1(&self) -> Edit {
        Edit::insert(self.body.trim_end().len(), format!("\n\n{V1_LINE}"))
    }
}

/// The range of the whole text, or of the inside of a `markdown` fence that is around all of it.
fn without_outer_fence(text: &str) -> Range<usize> {
    let mut lines = source::lines(text).filter(|(_, line)| !line.trim().is_empty());
    match (lines.next(), lines.last()) {
        (Some((start, first)), Some((end, last)))
            if last.starts_with("```")
                && matches!(first.trim_end().strip_prefix(last.trim()), Some("markdown" | "md")) =>
        {
            start + first.len()..end
        }
        _ => 0..text.len(),
    }
}

/// The YAML between two `---` lines at the top, and where the rest starts.
fn front_matter(text: &str, content: Range<usize>) -> Option<(Range<usize>, usize)> {
    let lines = source::lines(&text[..content.end]);
    let mut lines = lines.filter(|(start, line)| *start >= content.start && !line.trim().is_empty());
    let (open, first) = lines.next().filter(|(_, line)| line.trim_end() == "---")?;
    // Unless a YAML key follows, the `---` is only a horizontal rule above ordinary text.
    let (_, setting) = lines.find(|(_, line)| !line.starts_with('#'))?;
    let (key, _) = setting.split_once(':')?;
    if !key.chars().all(|c| c.is_alphanumeric() || "_-\"'".contains(c)) {
        return None;
    }
    let (close, last) = lines.find(|(_, line)| matches!(line.trim_end(), "---" | "..."))?;
    Some((open + first.len()..close, close + last.len()))
}
