//! Chooses the reader for a task file: that of the tool that wrote it, or else a general one.
//!
//! A tool's reader knows its files by signs that stay when stories are marked done. Otherwise a file could change its
//! reader, and with it its stories, while it is worked on.

mod backlog;
mod beads;
mod bmad;
mod cursor;
mod general;
mod gsd_plan;
mod gsd_roadmap;
mod kiro;
mod openspec;
mod ralphex;
mod ralphy;
mod spec_kit;
mod superpowers;
mod task_master;
mod v1;

use super::error::Diagnostic;
use super::markdown::{Markdown, Parts};
use super::parsed::ParsedPrd;
use super::structured::{Structured, Syntax};
pub(super) use task_master::choose_tag;

/// What a reader makes of a file. It is `None` if the file is not of the reader's kind.
type Reading = Option<Result<ParsedPrd, Diagnostic>>;
type MarkdownReader = fn(&Markdown) -> Reading;
type StructuredReader = fn(&Structured) -> Reading;

/// The name of the reader for files that no known tool wrote.
pub const GENERAL: &str = "general";
/// The name of the reader that takes a whole file without a list as one story.
pub const PROSE: &str = "prose";
/// The name of the reader for a PRD that the first release had started.
pub const V1: &str = "v1";

/// The first reader that knows a file reads it, so those with the surest signs come first.
const MARKDOWN_READERS: [(&str, MarkdownReader); 14] = [
    (V1, v1::read),
    ("Cursor plan", cursor::read),
    ("Backlog.md", backlog::read),
    ("GSD plan", gsd_plan::read),
    ("superpowers", superpowers::read),
    ("spec-kit", spec_kit::read),
    ("BMAD story", bmad::read_story),
    ("BMAD epics", bmad::read_epics),
    ("GSD roadmap", gsd_roadmap::read),
    ("ralphex", ralphex::read),
    ("Kiro", kiro::read),
    ("OpenSpec", openspec::read),
    (GENERAL, general::read),
    (GENERAL, read_fenced_json),
];

const STRUCTURED_READERS: [(&str, StructuredReader); 4] = [
    ("BMAD sprint status", bmad::read_sprint),
    ("beads", beads::read),
    ("Task Master", task_master::read),
    ("ralphy", ralphy::read),
];

/// The name of the reader, and what it read.
pub(super) fn read(file_name: &str, text: &str) -> Result<(&'static str, ParsedPrd), Diagnostic> {
    let extension = file_name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    let syntax = match extension.as_deref() {
        Some("json") => Some(Syntax::Json),
        Some("jsonl") => Some(Syntax::JsonLines),
        Some("yaml" | "yml") => Some(Syntax::Yaml),
        Some("md") => None,
        _ => {
            let hint = "end it in .md, .json, .jsonl, .yaml or .yml";
            return Err(Diagnostic::new("the name does not tell the format", hint));
        }
    };
    if text.trim().is_empty() {
        return Err(Diagnostic::new("the file is empty", "write at least one story in it"));
    }
    match syntax {
        Some(syntax) => read_structured(&Structured::parse(text, syntax)?),
        None => read_markdown(&Markdown::new(&Parts::split(text)?)),
    }
}

fn read_structured(file: &Structured) -> Result<(&'static str, ParsedPrd), Diagnostic> {
    let known = STRUCTURED_READERS.iter().find_map(|(name, read)| Some((*name, read(file)?)));
    let (name, prd) = known.unwrap_or_else(|| (GENERAL, file.read_any_list()));
    Ok((name, prd?))
}

fn read_markdown(file: &Markdown) -> Result<(&'static str, ParsedPrd), Diagnostic> {
    let known = MARKDOWN_READERS.iter().find_map(|(name, read)| Some((*name, read(file)?)));
    let (name, prd) = known.unwrap_or_else(|| (PROSE, general::read_prose(file)));
    Ok((name, prd?))
}

/// A chat's answer that was saved whole has a few words, and the PRD as JSON in a fence.
fn read_fenced_json(file: &Markdown) -> Reading {
    let fenced = Structured::parse(file.text, Syntax::Json).ok().filter(|_| file.text.contains("```json"))?;
    fenced.read_any_list().ok().map(Ok)
}
