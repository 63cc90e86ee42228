//! Boxes that are not written as `- [ ]`: `- ⬜ Title`, `- [🔄] Title` and `1. - [ ] Title`.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{LineKind, MarkdownLine};
use crate::text::pattern;

static IN_BRACKETS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[-*+] +)?\[([ xX]|\p{Extended_Pictographic}\x{FE0F}?)\] +"));
static SYMBOL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([☐⬜🔲◻☑✅✓✔⏳🔄🚧🟡]\x{FE0F}?) *"));
/// The symbols that are drawn as a box. The others are often only decoration.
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
    if symbols().any(|line| line.text.starts_with(BOXES)) && symbols().count() > usual_boxes {
        for line in lines.iter_mut().filter(|line| is_plain_item(line)) {
            line.take_box(&SYMBOL, TICKED);
        }
    }
}
