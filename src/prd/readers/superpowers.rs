//! The plans of superpowers. Each heading like `Task 1` is a story, and the boxes below it are its steps.

use super::Reading;
use crate::prd::markdown::Markdown;

pub fn read(file: &Markdown) -> Reading {
    // Each plan starts with a quote that names the skill that is to carry it out.
    let names_skill = file.lines.iter().any(|line| line.text.starts_with('>') && line.text.contains("superpowers:"));
    let tasks = file.sections_labelled("task");
    (names_skill && !tasks.is_empty()).then(|| file.read_tasks_of_tool(tasks))
}
