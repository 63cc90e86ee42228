//! Boxes that are not written as `- [ ]`: `- ⬜ Title`, `- [🔄] Title` and `1. - [ ] Title`.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{LineKind, MarkdownLine};
use crate::prd::words::is_task_label;
use crate::text::pattern;

static IN_BRACKETS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[-*+] +)?\[([ xX]|\p{Extended_Pictographic}\x{FE0F}?)\] +"));
static SYMBOL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([☐⬜🔲◻☑✅✓✔⏳🔄🚧🟡]\x{FE0F}?) *"));
/// The symbols that are drawn as a box. The others are often only decoration, as is `☑` in its emoji form.
const BOXES: [char; 5] = ['☐', '⬜', '🔲', '◻', '☑'];
/// It is one of [`BOXES`], so that a file is still read by its symbols when all of them are ticked.
const TICKED: &str = "☑";

pub fn promote(lines: &mut [MarkdownLine]) {
    let is_plain_item = |line: &MarkdownLine| line.kind == LineKind::Item && line.checkbox.is_none();
    for line in lines.iter_mut().filter(|line| is_plain_item(line)) {
        line.take_box(&IN_BRACKETS, "x");
    }
    let symbols = || lines.iter().filter(|line| is_plain_item(line) && SYMBOL.is_match(line.text));
    let usual_boxes = lines.iter().filter(|line| line.checkbox.is_some()).count();
    let is_box = |line: &MarkdownLine| line.text.starts_with(BOXES) && !line.text.starts_with("☑\u{FE0F}");
    // Below story headings, a tick often means "must" and not "done".
    let is_story = |line: &MarkdownLine| {
        line.level().is_some() && line.numbering.as_ref().is_some_and(|it| is_task_label(&it.word))
    };
    if symbols().any(is_box) && symbols().count() > usual_boxes && !lines.iter().any(is_story) {
        for line in lines.iter_mut().filter(|line| is_plain_item(line)) {
            line.take_box(&SYMBOL, TICKED);
        }
    }
}
