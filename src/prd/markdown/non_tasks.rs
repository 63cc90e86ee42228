//! Boxes that are not tasks: legends, templates, examples, and what is out of scope.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{LineKind, MarkdownLine, section_end};
use crate::prd::error::Diagnostic;
use crate::prd::words::{self, fold, is_one_of};
use crate::text::pattern;

/// Words that name a section without tasks.
const KEYWORDS: &str = "legend template example examples format key notation syntax conventions symbols markers sample";
/// Words that may stand beside a keyword, as in "Template for a new task".
const FILLERS: &str = "a an the of for new task tasks story stories user item entry status checkbox checklist progress \
    priority good bad copy this me use and adding";
/// Whole names of sections without tasks.
const PHRASES: &str =
    "outofscope notinscope wontdo nongoals howtouse howtousethisfile howtousethisplan howtousethisdocument";

/// Text that the author is meant to replace, such as `<title>`, `{name}` or `US-XXX`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^ (?: <[^<>:]*> | \{\{?[^{}]*\}\}? | \[[^\[\]]*\] | \.\.\. | … | =.*
          | \** (?: (?: [A-Z]+- | Task\  | Story\  ) X{2,} | [A-Z]+-N+ ) \b .*
          # ralphex calls its last real tasks `Task N-1` and `Task N`, so the title must be a placeholder too.
          | \** (?: Task | Story ) \ N+ \W* (?: [<\[{.].* | (?i: .*title | .*name | description ) \W* )? ) $",
    )
});

/// A box that is in a table, in bold, drawn as a symbol, or filled with an unknown letter.
static UNSUPPORTED_BOX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:\*+\[ \]|[☐⬜🔲] |\[[a-wyz*+.]\] )|\|\s*(?:- )?\[ \]"));

/// Warns of boxes outside the stories that look like open tasks but cannot be ticked. Each paragraph gets one warning.
pub fn warn_of_unsupported_boxes(lines: &[&MarkdownLine], warnings: &mut Vec<Diagnostic>) {
    let has_box = |line: &MarkdownLine| {
        matches!(line.kind, LineKind::Item | LineKind::Prose) && UNSUPPORTED_BOX.is_match(line.text)
    };
    for paragraph in lines.split(|line| line.kind == LineKind::Blank) {
        if let Some(line) = paragraph.iter().find(|line| has_box(line)) {
            let cause = "this kind of box is not read as a task";
            warnings.push(Diagnostic::guess(line.start, cause, "if it is work, write it as `- [ ] task`"));
        }
    }
}

/// Marks every block that holds no tasks as ignored, with a warning for each block that has an open box.
pub fn mark_ignored(lines: &mut [MarkdownLine], warnings: &mut Vec<Diagnostic>) {
    let mut index = 0;
    while index < lines.len() {
        let Some(end) = non_task_block_end(lines, index) else {
            index += 1;
            continue;
        };
        let block = &mut lines[index..end];
        if block.iter().any(MarkdownLine::has_open_box) {
            warnings.push(Diagnostic::at(
                block[0].start,
                "the boxes here read as a legend, a template or out of scope, and are not tasks",
                "if they are work, reword this line",
            ));
        }
        for line in block {
            line.kind = LineKind::Ignored;
            line.checkbox = None;
        }
        index = end;
    }
}

/// If a block without tasks starts at `index`, where it ends.
fn non_task_block_end(lines: &[MarkdownLine], index: usize) -> Option<usize> {
    let line = &lines[index];
    match line.kind {
        LineKind::Heading(level) if line.checkbox.is_none() && is_non_task_title(line) => {
            // The file's own title does not count: a file that is called "Example tasks" may hold real tasks.
            let is_first_heading = lines[..index].iter().rev().all(|line| line.level().is_none());
            let end = section_end(lines, index);
            let is_file_title = is_first_heading && (level == 1 || end == lines.len());
            if is_file_title { None } else { Some(end) }
        }
        LineKind::Heading(_) if PLACEHOLDER.is_match(line.text) && !line.text.starts_with('[') => {
            Some(section_end(lines, index))
        }
        // A line such as `**Legend:**` introduces the list below it.
        LineKind::Prose if line.indent == 0 && line.text.ends_with([':', '*']) && is_non_task_title(line) => {
            let first = index + 1 + lines[index + 1..].iter().take_while(|line| line.kind == LineKind::Blank).count();
            Some(first + lines[first..].iter().take_while(|line| line.kind == LineKind::Item).count())
        }
        LineKind::Item if line.checkbox.is_some() && (line.text.is_empty() || PLACEHOLDER.is_match(line.text)) => {
            Some(index + 1)
        }
        // A list that has only legend entries is a legend, unless the file has no other boxes.
        LineKind::Item if is_legend_entry(line) && (index == 0 || !lines[index - 1].is_box_item()) => {
            let length = lines[index..].iter().take_while(|line| line.is_box_item()).count();
            let is_legend = length > 1 && lines[index..index + length].iter().all(is_legend_entry);
            let has_other_boxes = || lines.iter().filter(|line| line.checkbox.is_some()).nth(length).is_some();
            (is_legend && has_other_boxes()).then_some(index + length)
        }
        _ => None,
    }
}

fn is_non_task_title(line: &MarkdownLine) -> bool {
    let name = line.text.split('(').next().unwrap_or_default().trim_start_matches(|c: char| !c.is_alphabetic());
    let words: Vec<String> = name.split_whitespace().map(fold).filter(|word| !word.is_empty()).collect();
    if is_one_of(&words.concat(), PHRASES) {
        return true;
    }
    // In "Key tasks", `key` means "important" and not "legend".
    let is_adjective = words.len() > 1 && words[0] == "key";
    let has_keyword = words.iter().any(|word| is_one_of(word, KEYWORDS));
    let is_filler = |word: &str| is_one_of(word, FILLERS) || (!line.is_v1 && is_one_of(word, "todo todos"));
    !is_adjective && has_keyword && words.iter().all(|word| is_one_of(word, KEYWORDS) || is_filler(word))
}

/// Whether `line` only explains what its box means, as `[x] Done` and `[ ] Not started` do.
fn is_legend_entry(line: &MarkdownLine) -> bool {
    let word = fold(line.text);
    line.is_box_item() && word.len() > 2 && words::is_done(word.strip_suffix("task").unwrap_or(&word)).is_some()
}
