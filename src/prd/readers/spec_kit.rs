//! The `tasks.md` of GitHub's spec-kit. Each box with a number like `T001` is a story, and no other box is.

use std::sync::LazyLock;

use regex::Regex;

use super::Reading;
use crate::prd::markdown::{Markdown, MarkdownLine};
use crate::text::pattern;

static TASK_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\W_]*(?:P\]\s*)?T-?[0-9]{3}"));

pub fn read(file: &Markdown) -> Reading {
    let is_task = |line: &MarkdownLine| line.checkbox.is_some() && TASK_NUMBER.is_match(line.text);
    let tasks = file.blocks(is_task);
    // In a file with a few such numbers among other boxes, they only cite tickets.
    let has_title = file.title().is_some_and(|title| title.contains("Tasks"));
    let is_most = tasks.len() * 2 > file.blocks(MarkdownLine::is_box_item).len();
    if tasks.is_empty() || !(has_title || is_most) {
        return None;
    }
    // spec-kit writes a capital X, unless the file's author did otherwise.
    let tick = if file.text.contains("[x]") { "x" } else { "X" };
    Some(file.read_stories(tasks).map(|mut prd| {
        for edit in prd.stories.iter_mut().flat_map(|story| &mut story.marks).filter(|edit| edit.text == "x") {
            tick.clone_into(&mut edit.text);
        }
        prd
    }))
}
