//! The `tasks.json` of Task Master. It has one list of tasks, or one for each tag. A PRD is the tasks of one tag.

use std::collections::HashSet;

use super::Reading;
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::parsed::ParsedPrd;
use crate::prd::source::Edit;
use crate::prd::structured::{self, Dialect, MapEntry, MarkWriter, Node, StoryList, Structured, Syntax};
use crate::text;

const DIALECT: Dialect = Dialect { key: "status", done_status: "done" };
/// The key by which a queued file remembers which tag is worked on.
const CHOSEN: &str = "ralphdTag";

struct Tag<'a> {
    name: &'a str,
    holder: &'a Node,
    tasks: &'a MapEntry,
}

impl<'a> Tag<'a> {
    fn new(name: &'a str, holder: &'a Node) -> Option<Self> {
        let tasks = holder.get("tasks").ok()?.filter(|tasks| !tasks.value.items().is_empty())?;
        Some(Self { name, holder, tasks })
    }

    fn tasks(&self) -> &'a [Node] {
        self.tasks.value.items()
    }

    fn is_chosen(&self) -> bool {
        self.holder.text_of("ralphdtag") == Some("true")
    }
}

/// The tags that have tasks. There are none if Task Master did not write the file.
fn tags(root: &Node) -> Vec<Tag<'_>> {
    let tagged = || root.entries().iter().filter_map(|entry| Tag::new(&entry.key, &entry.value)).collect();
    // A file from before there were tags has its tasks at the top.
    let tags: Vec<Tag> = Tag::new("master", root).map_or_else(tagged, |only| vec![only]);
    let has_fields = |task: &Node| task.has("teststrategy") || (task.has("subtasks") && task.has("dependencies"));
    let is_task_master = root.has("master") || tags.iter().flat_map(Tag::tasks).any(has_fields);
    if is_task_master && !root.has("userstories") { tags } else { Vec::new() }
}

pub fn read(file: &Structured) -> Reading {
    let root = file.root().ok()?;
    let tags = tags(root);
    let last = tags.last()?;
    let open: Vec<&Tag> = tags.iter().filter(|tag| tag.tasks().iter().any(structured::is_open)).collect();
    let tag = match (tags.iter().find(|tag| tag.is_chosen()), &open[..]) {
        (Some(tag), _) | (None, &[tag]) => tag,
        (None, []) => last,
        (None, several) => {
            let cause = format!("several tags have open tasks: {}", names(several.iter().copied()));
            return Some(Err(Diagnostic::new(cause, "choose one with `ralphd add FILE --tag NAME`")));
        }
    };
    Some(read_tag(file, root, tag, &tags))
}

fn read_tag(file: &Structured, root: &Node, tag: &Tag, tags: &[Tag]) -> Result<ParsedPrd, Diagnostic> {
    let holders = if std::ptr::eq(root, tag.holder) { vec![root] } else { vec![root, tag.holder] };
    let mut list = StoryList::at(holders, tag.tasks);
    // The agent does not get the tasks of other tags.
    list.keys.extend(tags.iter().map(|tag| tag.tasks.key_span.start));
    let mut prd = file.read_list(&list, DIALECT)?;
    let writer = MarkWriter::new(file, DIALECT, tag.tasks());
    for (parsed, task) in prd.stories.iter_mut().zip(tag.tasks()).filter(|(parsed, _)| !parsed.story.passes) {
        let subtasks = task.get("subtasks")?.map_or(&[][..], |entry| entry.value.items());
        for subtask in subtasks.iter().filter(|subtask| subtask.has("status") && structured::is_open(subtask)) {
            parsed.marks.extend(writer.edits(subtask)?);
        }
    }
    drop_missing_prerequisites(&mut prd);
    // When no task is open any more, only the key can tell which tag this was.
    if tags.last().is_some_and(|last| last.name != tag.name) {
        prd.final_marks.push(writer.set(tag.holder, CHOSEN, "true"));
    }
    Ok(prd)
}

/// Task Master keeps a dependency on a task that was removed, or that is in another tag.
fn drop_missing_prerequisites(prd: &mut ParsedPrd) {
    let ids: HashSet<String> = prd.stories.iter().map(|parsed| parsed.story.id.clone()).collect();
    let is_missing =
        |id: &mut String| id.split('.').next().is_some_and(|task| task.parse::<u32>().is_ok() && !ids.contains(task));
    for parsed in &mut prd.stories {
        let missing: Vec<String> = parsed.story.depends_on.extract_if(.., is_missing).collect();
        if !missing.is_empty() && !parsed.story.passes {
            let cause = format!("this task does not wait for {}, which is not in its tag", missing.join(", "));
            prd.warnings.push(Diagnostic::at(parsed.offset, cause, "correct or remove the dependency"));
        }
    }
}

/// The edits after which the file in `text` is read as its tag `name`.
pub fn choose_tag(text: &str, name: &str) -> Result<Vec<Edit>, Diagnostic> {
    let file = Structured::parse(text, Syntax::Json)?;
    let tags = file.root().map(tags).unwrap_or_default();
    if tags.is_empty() {
        return Err(Diagnostic::new("this is not a Task Master file, so it has no tags", "leave out --tag"));
    }
    if tags.iter().all(|tag| tag.name != name) {
        let hint = format!("choose one of {}", names(tags.iter()));
        return Err(Diagnostic::new(format!("there is no tag {} with tasks", quoted(name)), hint));
    }
    let writer = MarkWriter::new(&file, DIALECT, []);
    let changed = tags.iter().filter(|tag| tags.len() > 1 && tag.is_chosen() != (tag.name == name));
    Ok(changed.map(|tag| writer.set(tag.holder, CHOSEN, &(tag.name == name).to_string())).collect())
}

fn names<'a>(tags: impl Iterator<Item = &'a Tag<'a>>) -> String {
    text::some_of(&tags.map(|tag| quoted(tag.name)).collect::<Vec<_>>(), 12)
}
