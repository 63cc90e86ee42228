//! What a parser found, and the steps that all formats share: ids, prerequisites and limits.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::{Map, Value};

use super::error::{Diagnostic, quoted};
use super::items::Item;
use super::source::Edit;
use super::{MAX_STORIES, Story, order};
use crate::config::Tool;
use crate::text;

#[derive(Default)]
pub(super) struct ParsedPrd {
    pub project: Option<String>,
    pub description: String,
    pub quality_checks: Option<String>,
    pub working_directory: Option<String>,
    pub depends_on: Vec<String>,
    pub agent: Option<Tool>,
    pub model: Option<String>,
    pub options: Option<Value>,
    pub stories: Vec<ParsedStory>,
    pub context: Map<String, Value>,
    pub warnings: Vec<Diagnostic>,
    pub items: Vec<Item>,
    /// The edits that are made when the last open story is marked, such as a status for the whole file.
    pub final_marks: Vec<Edit>,
}

/// A story whose id may be empty, and whose prerequisites are still as the file wrote them.
#[derive(Default)]
pub(super) struct ParsedStory {
    pub story: Story,
    /// Where the story starts in the file.
    pub offset: usize,
    /// In a Markdown file, the indexes of the story's lines.
    pub lines: Vec<Range<usize>>,
    /// Another name by which other stories may refer to it.
    pub alias: Option<String>,
    /// Whether the story is skipped or cancelled. Other stories may still name it, but it is left out of the PRD.
    pub dropped: bool,
    /// The edits that mark the story done.
    pub marks: Vec<Edit>,
    /// What else the file says about the story, for the agent's copy.
    pub extra: Map<String, Value>,
}

pub(super) fn check_count(stories: usize) -> Result<(), Diagnostic> {
    if stories > MAX_STORIES {
        let cause = format!("there are {stories} stories, and the limit is {MAX_STORIES}");
        return Err(Diagnostic::new(cause, "split the file into several PRDs"));
    }
    Ok(())
}

impl ParsedPrd {
    /// Gives each story an id, turns prerequisites into ids, removes dropped stories and refuses a cycle.
    pub fn finalize(&mut self) -> Result<(), Diagnostic> {
        assign_ids(&mut self.stories)?;
        self.resolve_prerequisites()?;
        self.remove_dropped()?;
        self.check_for_cycle()
    }

    fn check_for_cycle(&self) -> Result<(), Diagnostic> {
        let stories: Vec<&Story> = self.stories.iter().map(|parsed| &parsed.story).collect();
        let Some(cycle) = order::cycle(&stories) else { return Ok(()) };
        let ids: Vec<&str> = cycle.iter().chain(cycle.first()).map(|index| stories[*index].id.as_str()).collect();
        let cause = format!("the stories form a dependency cycle: {}", ids.join(" -> "));
        Err(Diagnostic::at(self.stories[cycle[0]].offset, cause, "remove one of these dependencies"))
    }

    fn remove_dropped(&mut self) -> Result<(), Diagnostic> {
        let dropped: Vec<ParsedStory> = self.stories.extract_if(.., |parsed| parsed.dropped).collect();
        let Some(first) = dropped.first() else { return Ok(()) };
        let hint = "to run a story, mark it as open";
        if self.stories.is_empty() {
            return Err(Diagnostic::at(first.offset, "the file has no stories except skipped or cancelled ones", hint));
        }
        let titles: Vec<String> = dropped.iter().map(|parsed| quoted(&parsed.story.title)).collect();
        let cause = format!("left out as skipped or cancelled: {}", text::some_of(&titles, 4));
        self.warnings.insert(0, Diagnostic::at(first.offset, cause, hint));
        let ids: HashSet<&String> = dropped.iter().map(|parsed| &parsed.story.id).collect();
        for parsed in &mut self.stories {
            parsed.story.depends_on.retain(|id| !ids.contains(id));
        }
        Ok(())
    }

    fn resolve_prerequisites(&mut self) -> Result<(), Diagnostic> {
        let ids: HashSet<String> = self.stories.iter().map(|parsed| parsed.story.id.clone()).collect();
        let mut names = StoryNames::default();
        for ParsedStory { story, alias, .. } in &self.stories {
            for name in [&story.id, &story.title].into_iter().chain(alias) {
                names.insert(name.to_lowercase(), &story.id);
            }
        }
        for ParsedStory { story, offset, .. } in self.stories.iter_mut().filter(|parsed| !parsed.dropped) {
            let mut seen = HashSet::new();
            for written in std::mem::take(&mut story.depends_on) {
                let Some(prerequisites) = resolve_prerequisite(&written, &story.id, &ids, &names) else {
                    let cause = format!(
                        "story {} depends on {}, which is not in this file",
                        quoted(&story.id),
                        quoted(&written)
                    );
                    return Err(Diagnostic::at(*offset, cause, "use the id of one of its stories, or remove it"));
                };
                for id in prerequisites {
                    let is_new = seen.insert(id);
                    if is_new {
                        story.depends_on.push(id.to_owned());
                    }
                }
            }
        }
        Ok(())
    }
}

/// Finds a story's id by a name. A name that several stories share finds none.
#[derive(Default)]
pub(super) struct StoryNames(HashMap<String, Option<String>>);

impl StoryNames {
    pub fn insert(&mut self, name: String, id: &str) {
        let known = self.0.entry(name).or_insert_with(|| Some(id.to_owned()));
        if known.as_deref() != Some(id) {
            *known = None;
        }
    }

    pub fn id_of(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }
}

/// The ids that one prerequisite of the story `own_id` stands for, or `None` if it is unknown. It may be written as a
/// story's id or name, as a subtask, or as a list with commas.
fn resolve_prerequisite<'a>(
    written: &str,
    own_id: &str,
    ids: &'a HashSet<String>,
    names: &'a StoryNames,
) -> Option<Vec<&'a str>> {
    let find = |name: &str| ids.get(name).map(String::as_str).or_else(|| names.id_of(&name.to_lowercase()));
    if let Some(id) = find(written) {
        return Some(vec![id]);
    }
    // The subtask `3.2` is done when the story `3` is. A story does not wait for its own subtasks.
    if let Some((parent, number)) = written.split_once('.')
        && number.parse::<u32>().is_ok()
        && let Some(parent) = ids.get(parent)
    {
        return Some(if parent == own_id { Vec::new() } else { vec![parent.as_str()] });
    }
    written.split(',').map(|name| find(name.trim())).collect()
}

/// Refuses duplicate ids, and generates an id for each story that has none.
pub(super) fn assign_ids(stories: &mut [ParsedStory]) -> Result<(), Diagnostic> {
    let mut taken = HashSet::new();
    for ParsedStory { story, offset, .. } in stories.iter().filter(|parsed| !parsed.story.id.is_empty()) {
        let is_new = taken.insert(story.id.clone());
        if !is_new {
            let cause = format!("duplicate story id {}", quoted(&story.id));
            return Err(Diagnostic::at(*offset, cause, "give each story a unique id"));
        }
    }
    let mut repeats: HashMap<String, usize> = HashMap::new();
    for ParsedStory { story, .. } in stories.iter_mut().filter(|parsed| parsed.story.id.is_empty()) {
        let stem = id_from_title(&story.title);
        let repeat = repeats.entry(stem.clone()).or_default();
        while story.id.is_empty() || taken.contains(&story.id) {
            *repeat += 1;
            story.id = if *repeat == 1 { stem.clone() } else { format!("{stem}-{repeat}") };
        }
        taken.insert(story.id.clone());
    }
    Ok(())
}

/// An id is made from the title and not from the position. Otherwise a done mark would go to the wrong story when the
/// user inserts a story above it.
fn id_from_title(title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| (1..=12).contains(&word.len()));
    let words: Vec<&str> = words.take(2).collect();
    let stem = if words.is_empty() { "story".to_owned() } else { words.join("-").to_lowercase() };
    format!("{stem}-{}", &text::digest(title.split_whitespace())[..6])
}
