//! Code fences inside code fences.
//!
//! Plans often quote Markdown that has a fence of its own, and use three backticks for both. CommonMark then ends the
//! outer fence too early, and takes the tasks after it for code.

use std::borrow::Cow;

use crate::prd::source;

/// The number of backticks that `line` starts with, and whether a language follows them.
fn fence(line: &str) -> Option<(usize, bool)> {
    let line = line.trim();
    let language = line.trim_start_matches('`');
    let length = line.len() - language.len();
    (length >= 3 && !language.contains('`')).then_some((length, !language.is_empty()))
}

/// `text` with blanks in place of the inner fences. It is unchanged unless every fence then has its partner.
pub fn without_inner_fences(text: &str) -> Cow<'_, str> {
    let mut inner = Vec::new();
    let (mut depth, mut outer_length) = (0, 0);
    for (start, line) in source::lines(text) {
        let Some((length, has_language)) = fence(line) else { continue };
        match depth {
            0 => (depth, outer_length) = (1, length),
            _ if length < outer_length => {}
            1 if !has_language => depth = 0,
            _ => {
                depth += if has_language { 1 } else { -1 };
                inner.push(start..start + line.len());
            }
        }
    }
    if depth > 0 || inner.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut text = text.to_owned();
    for range in inner {
        let blanks = " ".repeat(range.len());
        text.replace_range(range, &blanks);
    }
    Cow::Owned(text)
}

/// Whether the fenced `block` ends with its own closing fence, and not with the file or with another block's.
pub fn is_closed(block: &str) -> bool {
    let mut fences = block.lines().filter_map(fence);
    let outer_length = fences.next().map_or(usize::MAX, |(length, _)| length);
    let has_end = block.trim_end().lines().skip(1).last().is_some_and(|last| last.ends_with(['`', '~']));
    has_end && (block.starts_with('~') || !fences.any(|(length, has_language)| has_language && length >= outer_length))
}
