//! The `tasks.md` of Kiro. Each box with a whole number is a story, and `2.1` is a sub-task of `2`.

use super::Reading;
use crate::prd::markdown::{Markdown, MarkdownLine};

pub fn read(file: &Markdown) -> Reading {
    let cites_requirements = file.lines.iter().any(|line| line.text.starts_with("_Requi"));
    let tasks = file.checklist(|line| line.number().is_some());
    let is_top_task = |line: &MarkdownLine| line.number().is_some_and(|number| !number.contains('.'));
    let is_kiro = cites_requirements && tasks.iter().any(|task| is_top_task(&file.lines[task.start]));
    // With a heading for each task, the boxes are only its steps.
    (is_kiro && file.sections_labelled("task").is_empty()).then(|| file.read_stories(tasks))
}
