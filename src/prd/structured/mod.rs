//! JSON and YAML task files.

mod checks;
mod fields;
mod json;
mod list;
mod marks;
mod tree;
mod yaml;

use std::borrow::Cow;
use std::collections::HashSet;

use super::error::Diagnostic;
use super::parsed::{self, ParsedPrd};
use super::source;
pub(super) use fields::tool_named;
use marks::MarkWriter;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    Yaml,
}

pub(super) fn read(text: &str, syntax: Syntax) -> Result<ParsedPrd, Diagnostic> {
    let text = unfenced(text)?;
    let root = if syntax == Syntax::Json { json::parse(&text)? } else { yaml::parse(&text)? };
    let list = list::find(&root)?;
    parsed::check_count(list.items.len())?;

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
    if !list.keys.is_empty() {
        list::warn_of_other_work(&root, &list, &mut prd.warnings);
    }
    let mark_writer = MarkWriter::new(&text, syntax, &list.items);
    for item in &list.items {
        prd.stories.push(fields::read_story(item, list.is_native, &mark_writer, &mut prd.warnings)?);
    }
    Ok(prd)
}

/// Reads the settings of the whole PRD from a Markdown file's front matter.
pub(super) fn read_front_matter(text: &str) -> Result<ParsedPrd, Diagnostic> {
    let root = yaml::parse(text)?;
    let mut prd = ParsedPrd { context: root.to_json_fields(&HashSet::new()), ..ParsedPrd::default() };
    fields::read_header(&root, false, &mut prd)?;
    Ok(prd)
}

/// The ids of the stories that a JSON file marks done. A story that cannot be read is skipped.
pub(super) fn done_ids(text: &str) -> Result<HashSet<String>, Diagnostic> {
    let root = json::parse(&unfenced(text)?)?;
    let lists = root.entries().iter().filter(|entry| entry.name == "userstories");
    let mut stories: Vec<&tree::Node> = lists.flat_map(|entry| entry.value.items()).collect();
    if stories.is_empty()
        && let Ok(list) = list::find(&root)
    {
        stories.extend(list.items.iter().map(|item| item.node));
    }
    Ok(stories.into_iter().filter_map(id_if_done).collect())
}

fn id_if_done(story: &tree::Node) -> Option<String> {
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
        [(open, _)] => {
            Err(Diagnostic::at(open, "this Markdown fence has no partner", "remove it, or complete the file"))
        }
        [.., (third, _)] => Err(Diagnostic::at(third, "there is more than one fenced block", "keep only the PRD")),
    }
}
