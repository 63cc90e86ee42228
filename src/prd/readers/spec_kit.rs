//! The `tasks.md` of GitHub's spec-kit. Each box with a number like `T001` is a story, and no other box is.

use std::sync::LazyLock;

use regex::Regex;

use super::Reading;
use crate::prd::markdown::{Markdown, MarkdownLine};
use crate::text::pattern;

static TASK_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\W_]*(?:P\]\s*)?T-?([0-9]+)"));

pub fn read(file: &Markdown) -> Reading {
    let digits =
        |line: &MarkdownLine| line.checkbox.as_ref().and(TASK_NUMBER.captures(line.text)).map(|found| found[1].len());
    // spec-kit writes three digits. Beside those, a shorter number is a task too.
    let is_spec_kit = file.lines.iter().any(|line| digits(line) >= Some(3));
    let tasks = file.blocks(|line| digits(line).is_some());
    // In a file with a few such numbers among other boxes, they only cite tickets.
    let has_title = file.title().is_some_and(|title| title.contains("Tasks"));
    let is_most = tasks.len() * 2 > file.blocks(MarkdownLine::is_box_item).len();
    if !is_spec_kit || !(has_title || is_most) {
        return None;
    }
    // spec-kit writes a capital X, unless the file's author did otherwise.
    let tick = if file.text.contains("[x]") { "x" } else { "X" };
    Some(file.read_tasks_of_tool(tasks).map(|mut prd| {
        for edit in prd.stories.iter_mut().flat_map(|story| &mut story.marks).filter(|edit| edit.text == "x") {
            tick.clone_into(&mut edit.text);
        }
        prd
    }))
}
