//! The `tasks.md` of Kiro. Each box with a whole number is a story, and `2.1` is a sub-task of `2`.

use std::sync::LazyLock;

use regex::Regex;

use super::Reading;
use crate::prd::markdown::{Markdown, MarkdownLine};
use crate::text::pattern;

/// A line like `_Requirements: 1.1, 2.3_`, in any language.
static REQUIREMENTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^_Requi|^_\pL+[:：] ?[0-9]+\.[0-9]"));

pub fn read(file: &Markdown) -> Reading {
    let cites_requirements = file.lines.iter().any(|line| REQUIREMENTS.is_match(line.text));
    // A number after a whole word, as in "Lighthouse 90 or more", starts a task only if the first task is written so too.
    let mut boxes = file.lines.iter().filter(|line| line.is_box_item() && !line.is_never_work());
    let first_word = boxes.find_map(|line| Some(&line.numbering.as_ref()?.word));
    let tasks = file.checklist(|line| {
        line.numbering
            .as_ref()
            .is_some_and(|it| it.word.len() <= 1 || Some(&it.word) == first_word || line.label().family.is_some())
    });
    let is_top_task = |line: &MarkdownLine| line.number().is_some_and(|number| !number.contains('.'));
    let is_kiro = cites_requirements && tasks.iter().any(|task| is_top_task(&file.lines[task.start]));
    // With a heading for each task, the boxes are only its steps.
    (is_kiro && file.sections_labelled("task").is_empty()).then(|| file.read_tasks_of_tool(tasks))
}
