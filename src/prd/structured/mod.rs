//! JSON and YAML task files: their syntax, their fields and their done marks.

mod checks;
mod fields;
mod json;
mod list;
mod marks;
mod slips;
mod tree;
mod yaml;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use super::error::Diagnostic;
use super::parsed::{self, ParsedPrd};
use super::source;
pub(super) use fields::tool_named;
pub(super) use list::StoryList;
pub(super) use marks::{Dialect, MarkWriter, is_open};
pub(super) use tree::{MapEntry, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    /// One JSON object on each line.
    JsonLines,
    Yaml,
}

/// A JSON or YAML file, or the front matter of a Markdown file.
pub(super) struct Structured<'a> {
    pub text: Cow<'a, str>,
    pub syntax: Syntax,
    /// A syntax error is kept here, because a reader may need only a part of the file.
    pub root: Result<Node, Diagnostic>,
}

impl<'a> Structured<'a> {
    pub fn parse(text: &'a str, syntax: Syntax) -> Result<Self, Diagnostic> {
        Ok(Self::parse_unfenced(unfenced(text)?, syntax))
    }

    /// Parses the YAML in one range of a file.
    pub fn parse_yaml_in(text: &str, range: Range<usize>) -> Self {
        Self::parse_unfenced(source::padded_slice(text, range).into(), Syntax::Yaml)
    }

    fn parse_unfenced(text: Cow<'a, str>, syntax: Syntax) -> Self {
        let root = match syntax {
            Syntax::Json => json::parse(&text),
            Syntax::JsonLines => json::parse_lines(&text),
            Syntax::Yaml => yaml::parse(&text),
        };
        Self { text, syntax, root }
    }

    pub fn root(&self) -> Result<&Node, Diagnostic> {
        self.root.as_ref().map_err(Diagnostic::clone)
    }

    /// Looks for the list of stories, whichever tool wrote the file, and reads it.
    pub fn read_any_list(&self) -> Result<ParsedPrd, Diagnostic> {
        let root = self.root()?;
        let list = list::find(root)?;
        let mut prd = self.read_list(&list, Dialect::NATIVE)?;
        if !list.keys.is_empty() {
            list::warn_of_other_work(root, &list, &mut prd.warnings);
        }
        Ok(prd)
    }

    /// Reads the settings around `list`, and one story for each of its items.
    pub fn read_list(&self, list: &StoryList, dialect: Dialect) -> Result<ParsedPrd, Diagnostic> {
        parsed::check_count(list.items.len())?;
        list.check_items()?;
        let root = self.root()?;
        let mut prd = ParsedPrd { context: root.to_json_fields(&list.keys), ..ParsedPrd::default() };
        let mut headers = list.holders.clone();
        // In `{"prd": {...}, "tasks": [...]}`, the header is beside the list and not around it.
        if let Some(entry) = root.get("prd")?
            && list.holders.len() == 1
        {
            headers.push(&entry.value);
        }
        for header in headers {
            fields::read_header(header, list.is_native, &mut prd)?;
        }
        let mark_writer = MarkWriter::new(self, dialect, list.items.iter().map(|item| item.node));
        for item in &list.items {
            prd.stories.push(fields::read_story(item, list.is_native, &mark_writer, &mut prd.warnings)?);
        }
        slips::in_stories(list.items.iter().map(|item| item.node), &mut prd.warnings);
        Ok(prd)
    }

    /// Reads only the settings of the whole PRD.
    pub fn read_header(&self) -> Result<ParsedPrd, Diagnostic> {
        let root = self.root()?;
        let mut prd = ParsedPrd { context: root.to_json_fields(&HashSet::new()), ..ParsedPrd::default() };
        fields::read_header(root, false, &mut prd)?;
        Ok(prd)
    }
}

/// The ids of the stories that a JSON file marks done. A story that cannot be read is skipped.
pub(super) fn done_ids(text: &str) -> Result<HashSet<String>, Diagnostic> {
    let root = json::parse(&unfenced(text)?)?;
    let lists = root.entries().iter().filter(|entry| entry.name == "userstories");
    let mut stories: Vec<&Node> = lists.flat_map(|entry| entry.value.items()).collect();
    if stories.is_empty()
        && let Ok(list) = list::find(&root)
    {
        stories.extend(list.items.iter().map(|item| item.node));
    }
    Ok(stories.into_iter().filter_map(id_if_done).collect())
}

fn id_if_done(story: &Node) -> Option<String> {
    // If an agent adds a second `passes`, the later one counts, as it does for most JSON readers.
    let is_done = match story.entries().iter().rfind(|entry| entry.name == "passes") {
        Some(passes) => marks::says_done(passes).ok()?,
        None => marks::is_story_done(story).ok()?,
    };
    let id = story.get(fields::ID).ok().flatten()?;
    is_done.then(|| id.value.prose())
}

/// The text inside the Markdown fence of a file that was pasted from a chat. Any other text is returned whole.
fn unfenced(text: &str) -> Result<Cow<'_, str>, Diagnostic> {
    let is_fence = |line: &str| line.starts_with("```") || line.starts_with("~~~");
    let fences: Vec<(usize, &str)> = source::lines(text).filter(|(_, line)| is_fence(line)).take(3).collect();
    match fences[..] {
        [] => Ok(Cow::Borrowed(text)),
        [(open, line), (close, _)] => Ok(Cow::Owned(source::padded_slice(text, open + line.len()..close))),
        [(open, _)] => Err(Diagnostic::at(
            open,
            "this Markdown code fence has no matching fence",
            "remove it, or complete the file",
        )),
        [.., (third, _)] => Err(Diagnostic::at(third, "there is more than one fenced block", "keep only the PRD")),
    }
}
