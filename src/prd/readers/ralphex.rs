//! The plans of ralphex. Each heading like `Task 1` or `Iteration 1` is a story, and is done when its boxes are ticked.

use super::Reading;
use crate::prd::markdown::{Markdown, MarkdownLine};
use crate::prd::words::{fold, is_one_of};

/// Headings from the tool's templates.
const SIGNS: &str = "validationcommands postcompletion whatgoeswhere developmentapproach";

pub fn read(file: &Markdown) -> Reading {
    let is_sign = |line: &MarkdownLine| line.level().is_some() && is_one_of(&fold(line.text), SIGNS);
    let tasks = file.sections_labelled("task iteration");
    (file.lines.iter().any(is_sign) && !tasks.is_empty()).then(|| file.read_tasks_of_tool(tasks))
}
