//! Reads a story's done mark, and works out the edit that sets it.

use std::collections::HashSet;

use super::Syntax;
use super::list::StoryItem;
use super::tree::{MapEntry, Node, NodeKind};
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::source::Edit;
use crate::prd::words::{self, is_one_of};

const FLAGS: &str = "passed passing pass completed complete done finished isdone iscompleted iscomplete";
const STATUSES: &str = "status state";
/// These count only if a story has no other mark. Beside another mark, they mean something else.
const FALLBACK_FLAGS: &str = "tested implemented verified checked resolved closed";

pub fn has_mark(story: &Node) -> bool {
    let is_mark = |name: &str| ["passes", FLAGS, STATUSES, FALLBACK_FLAGS].iter().any(|names| is_one_of(name, names));
    story.entries().iter().any(|entry| is_mark(&entry.name))
}

/// The entries that decide whether a story is done. If the story has `passes`, no other entry counts.
pub fn of(story: &Node) -> Result<Vec<&MapEntry>, Diagnostic> {
    let passes = story.all("passes")?;
    if !passes.is_empty() {
        return Ok(passes);
    }
    let mut flags = story.all(FLAGS)?;
    let status = story.all(STATUSES)?.into_iter().next();
    if status.is_some() {
        // Beside a status, `completed` may be a date, or null until there is one.
        flags.retain(|flag| !flag.value.is_blank() && says_done(flag).is_ok());
    }
    let marks: Vec<&MapEntry> = flags.into_iter().take(1).chain(status).collect();
    if marks.is_empty() { Ok(story.all(FALLBACK_FLAGS)?.into_iter().take(1).collect()) } else { Ok(marks) }
}

/// Whether the story is skipped or cancelled, and no mark says that it is done anyway.
pub fn is_dropped(story: &Node) -> bool {
    let says_dropped = |entry: &MapEntry| match entry.value.scalar() {
        Some(word) if is_status(entry) || entry.name == "passes" => words::is_dropped(word),
        Some(word) => is_one_of(&entry.name, "skip skipped cancelled canceled") && word.eq_ignore_ascii_case("true"),
        None => false,
    };
    let has_done_mark = |marks: Vec<&MapEntry>| marks.into_iter().any(|mark| matches!(says_done(mark), Ok(true)));
    story.entries().iter().any(says_dropped) && !of(story).is_ok_and(has_done_mark)
}

pub fn is_story_done(story: &Node) -> Result<bool, Diagnostic> {
    is_done(&of(story)?)
}

/// Whether these marks of one story say that it is done. It is an error if a flag and a status disagree.
pub fn is_done(marks: &[&MapEntry]) -> Result<bool, Diagnostic> {
    match marks {
        [flag, status] if says_done(flag)? != says_done(status)? => {
            let cause = format!("and {} disagree on whether this story is done", quoted(&flag.key));
            Err(status.diagnostic(&cause, "make them agree, or remove one"))
        }
        _ => marks.first().map_or(Ok(false), |mark| says_done(mark)),
    }
}

pub fn says_done(mark: &MapEntry) -> Result<bool, Diagnostic> {
    let known = if mark.value.is_blank() { Some(false) } else { mark.value.scalar().and_then(words::is_done) };
    known.ok_or_else(|| {
        let hint = if is_status(mark) { "write `open`, `done` or `skipped`" } else { "write true or false" };
        mark.diagnostic(&format!("is {}, which could mean either", quoted(&mark.value.prose())), hint)
    })
}

fn is_status(mark: &MapEntry) -> bool {
    is_one_of(&mark.name, STATUSES)
}

/// Writes done marks in the style that the file already uses.
pub struct MarkWriter<'a> {
    text: &'a str,
    syntax: Syntax,
    /// A mark to imitate in a story that has none.
    example: Option<&'a MapEntry>,
    /// The file's own word for a status that is done.
    done_status: &'a str,
    /// The offsets of the marks' values that other stories reuse through YAML aliases.
    shared_values: HashSet<usize>,
}

impl<'a> MarkWriter<'a> {
    pub fn new(text: &'a str, syntax: Syntax, items: &[StoryItem<'a>]) -> Self {
        let marks: Vec<&MapEntry> = items.iter().flat_map(|item| of(item.node).unwrap_or_default()).collect();
        let done = marks.iter().find(|mark| is_status(mark) && matches!(says_done(mark), Ok(true)));
        let is_plain_word = |word: &&str| !word.is_empty() && word.chars().all(char::is_alphabetic);
        let aliased = marks.iter().filter(|mark| mark.inherited || mark.value.alias.is_some());
        Self {
            text,
            syntax,
            example: marks.first().copied(),
            done_status: done.and_then(|mark| mark.value.scalar()).filter(is_plain_word).unwrap_or("done"),
            shared_values: aliased.map(|mark| mark.value.span.start).collect(),
        }
    }

    /// The edits that mark `story` done. `marks` are the marks that it has.
    pub fn edits(&self, story: &Node, marks: &[&MapEntry]) -> Result<Vec<Edit>, Diagnostic> {
        if let Some(alias) = &story.alias {
            return Err(shared_mark(alias.start));
        }
        if marks.is_empty() {
            return Ok(vec![self.append(story, self.example)]);
        }
        marks.iter().map(|mark| self.edit(story, mark)).collect()
    }

    fn edit(&self, story: &Node, mark: &MapEntry) -> Result<Edit, Diagnostic> {
        let start = mark.value.span.start;
        if mark.inherited {
            Ok(self.append(story, Some(mark)))
        } else if let Some(alias) = &mark.value.alias {
            Ok(Edit::replace(alias.clone(), self.done_value(mark)))
        } else if self.shared_values.contains(&start) {
            Err(shared_mark(start))
        } else {
            Ok(self.overwrite(mark))
        }
    }

    fn written(&self, node: &Node) -> &str {
        self.text.get(node.span.clone()).unwrap_or_default()
    }

    fn done_value(&self, mark: &MapEntry) -> String {
        let default = if is_status(mark) { self.done_status } else { "true" };
        let word = words::done_word(mark.value.scalar().unwrap_or_default(), default);
        match (self.written(&mark.value).chars().next(), self.syntax) {
            (Some(quote @ ('"' | '\'')), _) => format!("{quote}{word}{quote}"),
            (_, Syntax::Json) if word != "true" && word != "1" => format!("\"{word}\""),
            _ => word,
        }
    }

    fn overwrite(&self, mark: &MapEntry) -> Edit {
        let written = self.written(&mark.value).trim_end();
        let start = mark.value.span.start;
        if !matches!(written, "" | ":") {
            return Edit::replace(start..start + written.len(), self.done_value(mark));
        }
        // The key has no value yet, as in YAML's `done:`.
        let rest = self.text.get(mark.key_span.end..).unwrap_or_default();
        let colon = mark.key_span.end + rest.find(':').map_or(0, |index| index + 1);
        Edit::insert(colon, format!(" {}", self.done_value(mark)))
    }

    /// Adds a mark as the story's last entry, in the style of `example`.
    fn append(&self, story: &Node, example: Option<&MapEntry>) -> Edit {
        let (key, value) = example.map_or(("passes", "true".into()), |mark| (&mark.key, self.done_value(mark)));
        let last_entry = story.entries().iter().rfind(|entry| !entry.inherited);
        let last_key_start = last_entry.map_or(story.span.start, |entry| entry.key_span.start);
        let before = self.text.get(..last_key_start).unwrap_or_default();
        // The text before the last key on its line gives the indentation.
        let line_prefix = before.rsplit('\n').next().unwrap_or_default();
        if let NodeKind::Map { braces: true, .. } = story.kind {
            let gap = if line_prefix.trim().is_empty() { format!("\n{line_prefix}") } else { " ".to_owned() };
            let has_quoted_keys = self.syntax == Syntax::Json || self.text[before.len()..].starts_with('"');
            let quote = if has_quoted_keys { "\"" } else { "" };
            let end = last_entry.map_or(story.span.end, |entry| entry.value.written_end());
            return Edit::insert(end, format!(",{gap}{quote}{key}{quote}: {value}"));
        }
        let end = self.text.get(..story.span.end).unwrap_or_default().trim_end().len();
        let line_end = self.text[end..].find(['\r', '\n']).map_or(self.text.len(), |index| end + index);
        Edit::insert(line_end, format!("\n{}{key}: {value}", " ".repeat(line_prefix.chars().count())))
    }
}

fn shared_mark(offset: usize) -> Diagnostic {
    Diagnostic::at(offset, "stories share this done mark through a YAML alias", "give each a mark of its own")
}
