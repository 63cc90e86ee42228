//! The three kinds of task file of the BMAD method: a story, the list of epics, and the sprint's status.

use super::Reading;
use crate::prd::Story;
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::markdown::{Markdown, MarkdownLine};
use crate::prd::parsed::{self, ParsedPrd, ParsedStory};
use crate::prd::source;
use crate::prd::structured::{Dialect, MapEntry, MarkWriter, Node, Structured, Syntax};
use crate::prd::words::{self, fold};

/// In a story file, the outermost boxes under "Tasks / Subtasks" are the work. The file's status is set with the last.
pub fn read_story(file: &Markdown) -> Reading {
    let is_task_heading = |line: &MarkdownLine| {
        line.level().is_some() && matches!(fold(line.text).as_str(), "taskssubtasks" | "tasksandsubtasks")
    };
    let section = file.blocks(is_task_heading).into_iter().next()?;
    // Some stories have a heading for each task, and then the boxes are its sub-tasks.
    let candidates = [file.sections_labelled("task"), file.checklist(|_| true)];
    let mut inside = candidates.into_iter().map(|mut tasks| {
        tasks.retain(|task| section.contains(&task.start));
        tasks
    });
    let tasks = inside.find(|tasks| !tasks.is_empty())?;
    let final_marks = file.status().filter(|status| !status.done).map(|status| status.edit).into_iter().collect();
    Some(file.read_stories(tasks).map(|prd| ParsedPrd { final_marks, ..prd }))
}

/// In the list of epics, each heading like `Story 1.2` is a story.
pub fn read_epics(file: &Markdown) -> Reading {
    let has_epics = file.lines.iter().any(|line| line.level().is_some() && fold(line.text).starts_with("epic"));
    let stories = file.sections_labelled("story");
    let is_in_epic = |line: &MarkdownLine| line.number().is_some_and(|number| number.contains('.'));
    (has_epics && stories.iter().any(|story| is_in_epic(&file.lines[story.start])))
        .then(|| file.read_tasks_of_tool(stories))
}

/// The sprint's status is a map from the name of each epic, story and retrospective to its status.
pub fn read_sprint(file: &Structured) -> Reading {
    let mut lines = source::lines(&file.text).skip_while(|(_, line)| !line.starts_with("development_status:"));
    let (start, _) = lines.next().filter(|_| file.syntax == Syntax::Yaml)?;
    let end = lines.find(|(_, line)| line.starts_with(char::is_alphabetic)).map_or(file.text.len(), |(end, _)| end);
    // BMAD's template has lines above the map that are not valid YAML, such as `story_location: {project-root}/docs`.
    let statuses = Structured::parse_yaml_in(&file.text, start..end);
    let header = file.read_header().unwrap_or_default();
    Some(read_statuses(&statuses, header))
}

fn read_statuses(file: &Structured, mut prd: ParsedPrd) -> Result<ParsedPrd, Diagnostic> {
    let writer = MarkWriter::new(file, Dialect::NATIVE, []);
    for map in file.root()?.entries().iter().map(|entry| &entry.value) {
        parsed::check_count(map.entries().len())?;
        for entry in map.entries().iter().filter(|entry| is_story_name(&entry.name)) {
            prd.stories.push(read_status(map, entry, &writer)?);
        }
    }
    if prd.stories.is_empty() {
        return Err(Diagnostic::new("`development_status` lists no stories", "add one like `1-1-login: backlog`"));
    }
    prd.context.shift_remove("development_status");
    Ok(prd)
}

fn is_story_name(folded: &str) -> bool {
    // An epic that was added later may have a name like `supp-epic-1`.
    let is_epic = folded.starts_with("epic")
        || (folded.trim_end_matches(char::is_numeric).ends_with("epic") && !folded.starts_with(char::is_numeric));
    !is_epic && !folded.ends_with("retrospective")
}

fn read_status(map: &Node, entry: &MapEntry, writer: &MarkWriter) -> Result<ParsedStory, Diagnostic> {
    let (holder, key, status) = match entry.value.scalar() {
        Some(status) => (map, entry.key.as_str(), status),
        None => (&entry.value, "status", entry.value.text_of("status").unwrap_or_default()),
    };
    // A reason may follow, as in `superseded-by-1-4`.
    let dropped = words::is_dropped(status) || status.split('-').next().is_some_and(words::is_dropped);
    let passes = match fold(status).as_str() {
        // A story in review has been built.
        "review" | "readyforreview" => true,
        "drafted" | "optional" => false,
        _ if dropped => false,
        _ => words::is_done(status).ok_or_else(|| {
            let cause = format!("is {}, which could mean done or open", quoted(status));
            entry.diagnostic(&cause, "write `backlog`, `done` or `skipped`")
        })?,
    };
    let title = entry.key.trim_start_matches(|c: char| !c.is_alphabetic()).replace('-', " ");
    let story = Story {
        id: entry.key.clone(),
        title: if title.is_empty() { entry.key.clone() } else { title },
        description: format!("Look for the story in the repository: in the file `{}.md`, or in the epics.", entry.key),
        passes,
        ..Story::default()
    };
    let marks = vec![writer.set(holder, key, "done")];
    Ok(ParsedStory { story, offset: entry.key_span.start, dropped, marks, ..ParsedStory::default() })
}
