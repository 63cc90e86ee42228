//! Accounts for each line that could be a task: it is a story, a part of one, or set aside.

use super::outline::{LineKind, MarkdownLine};
use crate::prd::items::{Item, ItemKind, Role};
use crate::prd::parsed::ParsedStory;
use crate::text;

const MAX_TEXT_CHARS: usize = 120;

/// For each line, the story that it is in.
fn owners<'a>(lines: &[MarkdownLine], stories: &'a [ParsedStory]) -> Vec<Option<&'a ParsedStory>> {
    let mut owners = vec![None; lines.len()];
    for story in stories {
        for range in &story.lines {
            owners[range.clone()].fill(Some(story));
        }
    }
    owners
}

/// The lines that are in no story.
pub fn other_lines<'a>(lines: &'a [MarkdownLine<'a>], stories: &[ParsedStory]) -> Vec<&'a MarkdownLine<'a>> {
    lines.iter().zip(owners(lines, stories)).filter(|(_, owner)| owner.is_none()).map(|(line, _)| line).collect()
}

pub fn items(lines: &[MarkdownLine], stories: &[ParsedStory]) -> Vec<Item> {
    let short = |line: &MarkdownLine| text::shorten(line.text, MAX_TEXT_CHARS).into_owned();
    let mut items = Vec::new();
    let mut section = None;
    for (index, (line, owner)) in lines.iter().zip(owners(lines, stories)).enumerate() {
        let owner = owner.filter(|parsed| !parsed.dropped);
        let is_first_line = |parsed: &ParsedStory| (line.start..line.start + line.raw.len()).contains(&parsed.offset);
        let role = match owner {
            Some(parsed) if is_first_line(parsed) => Role::Story,
            Some(_) => Role::Part,
            None => Role::Aside,
        };
        if let Some(kind) = kind_of(line).or((role == Role::Story).then_some(ItemKind::Text)) {
            let story = owner.map(|parsed| parsed.story.id.clone());
            items.push(Item { line: index + 1, kind, text: short(line), section: section.map(short), role, story });
        }
        if matches!(line.written_kind, LineKind::Heading(_)) {
            section = Some(line);
        }
    }
    items
}

fn kind_of(line: &MarkdownLine) -> Option<ItemKind> {
    match line.written_kind {
        _ if line.has_written_box => Some(ItemKind::Box),
        LineKind::Heading(_) if line.numbering.is_some() => Some(ItemKind::Heading),
        LineKind::Item if line.is_numbered_item() => Some(ItemKind::Numbered),
        _ => None,
    }
}
