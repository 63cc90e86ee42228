//! Reads a story's done mark, and works out the edit that sets it.

use std::collections::HashSet;

use jiff::Timestamp;

use super::tree::{MapEntry, Node, NodeKind};
use super::{Structured, Syntax};
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::source::Edit;
use crate::prd::words::{self, is_one_of};

const FLAGS: &str = "passed passing pass completed complete done finished isdone iscompleted iscomplete";
const STATUSES: &str = "status state";
/// These count only if a story has no other mark. Beside another mark, they mean something else.
const FALLBACK_FLAGS: &str = "tested implemented verified checked resolved closed";
/// A time under one of these keys says that the story is done, if it has no other mark.
const DONE_TIMES: &str = "completedat completedon doneat finishedat closedat";
/// Lists whose members may hold the marks of a story that has none.
const PARTS: &str = "acceptancecriteria criteria subtasks steps";

/// How a tool marks a story. It applies where the file itself has no example to follow.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// The key of the mark, such as `passes` or `status`.
    pub key: &'static str,
    /// The status of a story that is done.
    pub done_status: &'static str,
}

impl Dialect {
    pub const NATIVE: Self = Self { key: "passes", done_status: "done" };
}

pub fn has_mark(story: &Node) -> bool {
    let names = ["passes", FLAGS, STATUSES, FALLBACK_FLAGS, DONE_TIMES];
    story.entries().iter().any(|entry| names.iter().any(|names| is_one_of(&entry.name, names)))
        || !marked_parts(story).is_empty()
}

/// The criteria or steps of a story, if each of them has a mark.
fn marked_parts(story: &Node) -> &[Node] {
    let lists = story.entries().iter().filter(|entry| is_one_of(&entry.name, PARTS));
    let mut lists = lists.map(|entry| entry.value.items());
    lists.find(|parts| !parts.is_empty() && parts.iter().all(has_mark)).unwrap_or_default()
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
    if !marks.is_empty() {
        return Ok(marks);
    }
    Ok(story.all(FALLBACK_FLAGS)?.into_iter().chain(story.all(DONE_TIMES)?).take(1).collect())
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

/// It is an error if a flag and a status of the story disagree.
pub fn is_story_done(story: &Node) -> Result<bool, Diagnostic> {
    match of(story)?[..] {
        [flag, status] if says_done(flag)? != says_done(status)? => {
            let cause = format!("and {} disagree on whether this story is done", quoted(&flag.key));
            Err(status.diagnostic(&cause, "make them agree, or remove one"))
        }
        [mark, ..] => says_done(mark),
        [] => {
            let parts = marked_parts(story);
            Ok(!parts.is_empty() && parts.iter().all(|part| matches!(is_story_done(part), Ok(true))))
        }
    }
}

/// Whether the story is neither done nor cancelled.
pub fn is_open(story: &Node) -> bool {
    !is_dropped(story) && !matches!(is_story_done(story), Ok(true))
}

pub fn says_done(mark: &MapEntry) -> Result<bool, Diagnostic> {
    if is_one_of(&mark.name, DONE_TIMES) {
        return Ok(mark.value.scalar().is_some_and(|time| time.contains(|c: char| c.is_ascii_digit())));
    }
    let known = if mark.value.is_blank() { Some(false) } else { mark.value.scalar().and_then(words::is_done) };
    known.ok_or_else(|| {
        let hint = if is_status(mark) { "write `open`, `done` or `skipped`" } else { "write true or false" };
        mark.diagnostic(&format!("is {}, which could mean done or not done", quoted(&mark.value.prose())), hint)
    })
}

fn is_status(mark: &MapEntry) -> bool {
    is_one_of(&mark.name, STATUSES)
}

/// Writes done marks in the style that the file already uses.
pub struct MarkWriter<'a> {
    text: &'a str,
    is_json: bool,
    dialect: Dialect,
    /// A mark to imitate in a story that has none.
    example: Option<&'a MapEntry>,
    /// The file's own word for a status that is done.
    done_status: &'a str,
    /// The offsets of the marks' values that other stories reuse through YAML aliases.
    shared_values: HashSet<usize>,
}

impl<'a> MarkWriter<'a> {
    pub fn new(file: &'a Structured, dialect: Dialect, stories: impl IntoIterator<Item = &'a Node>) -> Self {
        let marks: Vec<&MapEntry> = stories.into_iter().flat_map(|story| of(story).unwrap_or_default()).collect();
        let done = marks.iter().find(|mark| is_status(mark) && matches!(says_done(mark), Ok(true)));
        let is_plain_word = |word: &&str| !word.is_empty() && word.chars().all(char::is_alphabetic);
        let aliased = marks.iter().filter(|mark| mark.inherited || mark.value.alias.is_some());
        Self {
            text: &file.text,
            is_json: file.syntax != Syntax::Yaml,
            dialect,
            example: marks.first().copied(),
            done_status: done.and_then(|mark| mark.value.scalar()).filter(is_plain_word).unwrap_or(dialect.done_status),
            shared_values: aliased.map(|mark| mark.value.span.start).collect(),
        }
    }

    /// The edits that mark `story` done.
    pub fn edits(&self, story: &Node) -> Result<Vec<Edit>, Diagnostic> {
        if let Some(alias) = &story.alias {
            return Err(shared_mark(alias.start));
        }
        match (&of(story)?[..], marked_parts(story)) {
            ([], []) => Ok(vec![self.append_mark(story, self.example)]),
            ([], parts) => {
                let open = parts.iter().filter(|part| !matches!(is_story_done(part), Ok(true)));
                Ok(open.map(|part| self.edits(part)).collect::<Result<Vec<_>, _>>()?.concat())
            }
            (marks, _) => marks.iter().map(|mark| self.edit(story, mark)).collect(),
        }
    }

    /// The edit that gives `key` of `map` a new `value`, which is written as it is. A missing key is added.
    pub fn set(&self, map: &Node, key: &str, value: &str) -> Edit {
        match map.entries().iter().find(|entry| entry.key == key && !entry.inherited) {
            Some(entry) => self.overwrite(entry, value),
            None => self.append(map, key, value),
        }
    }

    fn edit(&self, story: &Node, mark: &MapEntry) -> Result<Edit, Diagnostic> {
        let start = mark.value.span.start;
        if mark.inherited {
            Ok(self.append_mark(story, Some(mark)))
        } else if let Some(alias) = &mark.value.alias {
            Ok(Edit::replace(alias.clone(), self.done_value(mark)))
        } else if self.shared_values.contains(&start) {
            Err(shared_mark(start))
        } else {
            Ok(self.overwrite(mark, &self.done_value(mark)))
        }
    }

    fn written(&self, node: &Node) -> &str {
        self.text.get(node.span.clone()).unwrap_or_default()
    }

    fn done_value(&self, mark: &MapEntry) -> String {
        if is_one_of(&mark.name, DONE_TIMES) {
            return format!("\"{:.0}\"", Timestamp::now());
        }
        let default = if is_status(mark) { self.done_status } else { "true" };
        let word = words::done_word(mark.value.scalar().unwrap_or_default(), default);
        match self.written(&mark.value).chars().next() {
            Some(quote @ ('"' | '\'')) => format!("{quote}{word}{quote}"),
            _ => self.literal(&word),
        }
    }

    fn literal(&self, word: &str) -> String {
        if self.is_json && word != "true" && word != "1" { format!("\"{word}\"") } else { word.to_owned() }
    }

    fn overwrite(&self, entry: &MapEntry, value: &str) -> Edit {
        let written = self.written(&entry.value).trim_end();
        let start = entry.value.span.start;
        if !matches!(written, "" | ":") {
            return Edit::replace(start..start + written.len(), value);
        }
        // The key has no value yet, as in YAML's `done:`.
        let rest = self.text.get(entry.key_span.end..).unwrap_or_default();
        let colon = entry.key_span.end + rest.find(':').map_or(0, |index| index + 1);
        Edit::insert(colon, format!(" {value}"))
    }

    /// Adds a mark to the story, in the style of `example`.
    fn append_mark(&self, story: &Node, example: Option<&MapEntry>) -> Edit {
        match example {
            Some(mark) => self.append(story, &mark.key, &self.done_value(mark)),
            None if self.dialect.key == "status" => self.append(story, "status", &self.literal(self.done_status)),
            None => self.append(story, self.dialect.key, "true"),
        }
    }

    /// Adds an entry after the story's last one.
    fn append(&self, story: &Node, key: &str, value: &str) -> Edit {
        let last_entry = story.entries().iter().rfind(|entry| !entry.inherited);
        let last_key_start = last_entry.map_or(story.span.start, |entry| entry.key_span.start);
        let before = self.text.get(..last_key_start).unwrap_or_default();
        // The text before the last key on its line gives the indentation.
        let line_prefix = before.rsplit('\n').next().unwrap_or_default();
        if let NodeKind::Map { braces: true, .. } = story.kind {
            let gap = if line_prefix.trim().is_empty() { format!("\n{line_prefix}") } else { " ".to_owned() };
            let has_quoted_keys = self.is_json || self.text[before.len()..].starts_with('"');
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
    Diagnostic::at(offset, "stories share this done mark through a YAML alias", "give each story its own mark")
}
