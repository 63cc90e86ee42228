//! A task of Backlog.md. The file is one story: its status is in the front matter, and its boxes are criteria.

use super::Reading;
use crate::prd::error::Diagnostic;
use crate::prd::markdown::Markdown;
use crate::prd::parsed::ParsedPrd;
use crate::prd::structured::{self, Dialect, MarkWriter, Node, Structured};

const DIALECT: Dialect = Dialect { key: "status", done_status: "Done" };

pub fn read(file: &Markdown) -> Reading {
    let front_matter = file.front_matter?;
    let task = front_matter.root().ok()?;
    let has_task_id = task.text_of("id")?.to_lowercase().starts_with("task-");
    let is_backlog = task.has("title") && task.has("status") && (has_task_id || task.has("createddate"));
    is_backlog.then(|| read_task(file, front_matter, task))
}

fn read_task(file: &Markdown, front_matter: &Structured, task: &Node) -> Result<ParsedPrd, Diagnostic> {
    let mut parsed = file.as_one_story();
    task.text_of("id").unwrap_or_default().clone_into(&mut parsed.story.id);
    task.text_of("title").unwrap_or_default().clone_into(&mut parsed.story.title);
    parsed.story.passes = !structured::is_open(task);
    parsed.marks.extend(MarkWriter::new(front_matter, DIALECT, [task]).edits(task)?);
    file.add_context(ParsedPrd { stories: vec![parsed], ..file.read_front_matter()? })
}
