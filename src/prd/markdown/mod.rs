//! Markdown task files: checklists, and plans with a heading per story.

mod headings;
mod label;
mod non_tasks;
mod outline;
mod sections;
mod status;
mod story;

use std::collections::HashMap;
use std::ops::Range;

use super::error::{Diagnostic, quoted};
use super::parsed::{self, ParsedPrd, ParsedStory, StoryNames};
use super::structured::{self, Syntax};
use super::{source, words};
use outline::{LineKind, MarkdownLine};

const MAX_LINES: usize = 100_000;

pub(super) fn read(text: &str) -> Result<ParsedPrd, Diagnostic> {
    if text.matches('\n').nth(MAX_LINES).is_some() {
        return Err(Diagnostic::new(
            format!("the file is longer than the limit of {MAX_LINES} lines"),
            "split it into several PRDs",
        ));
    }
    let content = without_outer_fence(text);
    let (mut prd, body) = match front_matter(text, content.clone()) {
        Some((yaml, body_start)) => {
            (structured::read_front_matter(&source::padded_slice(text, yaml))?, body_start..content.end)
        }
        None => (ParsedPrd::default(), content),
    };
    // Text that was copied from a web page has no-break spaces. Each takes two bytes, so two spaces keep the offsets.
    let body = source::padded_slice(text, body).replace('\u{a0}', "  ");
    let mut lines = outline::lines(&body, &mut prd.warnings);
    non_tasks::mark_ignored(&mut lines, &mut prd.warnings);
    headings::promote_bold_labels(&mut lines);
    let ranges = sections::stories(&lines, &mut prd.warnings);
    if ranges.is_empty() {
        return read_fenced_json(text);
    }
    parsed::check_count(ranges.len())?;

    let other_lines = read_stories(&lines, ranges, &mut prd)?;
    non_tasks::warn_of_unsupported_boxes(&other_lines, &mut prd.warnings);
    read_prose(&mut prd, &other_lines);
    move_repeated_ids_to_titles(&mut prd.stories, &body);
    parsed::assign_ids(&mut prd.stories)?;
    resolve_mentions(&mut prd);
    Ok(prd)
}

/// A file without Markdown stories may be a chat's answer that was saved whole: a few words, and JSON in a fence.
fn read_fenced_json(text: &str) -> Result<ParsedPrd, Diagnostic> {
    if text.contains("```json")
        && let Ok(prd) = structured::read(text, Syntax::Json)
    {
        return Ok(prd);
    }
    let hint = "write each as `- [ ] task` or under a heading like `### US-1: Title`, outside code blocks";
    Err(Diagnostic::new("the file has no stories", hint))
}

/// Reads the story in each range of lines. Returns the lines that are in no story.
fn read_stories<'a>(
    lines: &'a [MarkdownLine<'a>],
    ranges: Vec<Range<usize>>,
    prd: &mut ParsedPrd,
) -> Result<Vec<&'a MarkdownLine<'a>>, Diagnostic> {
    let in_done_section = sections::in_done_section(lines);
    let mut other_lines = Vec::new();
    let mut position = 0;
    let mut section = None;
    for range in ranges {
        let before = &lines[position..range.start];
        section = before.iter().rfind(|line| line.level().is_some()).or(section);
        other_lines.extend(before);
        position = range.end;
        let mut parsed = story::read(&lines[range.clone()], in_done_section[range.start], &mut prd.warnings)?;
        if let Some(heading) = section {
            parsed.extra.insert("section".to_owned(), crate::text::shorten(heading.text, 200).into());
        }
        prd.stories.push(parsed);
    }
    other_lines.extend(&lines[position..]);
    Ok(other_lines)
}

/// The range of the whole text, or of the inside of a `markdown` fence that is around all of it.
fn without_outer_fence(text: &str) -> Range<usize> {
    let mut lines = source::lines(text).filter(|(_, line)| !line.trim().is_empty());
    match (lines.next(), lines.last()) {
        (Some((start, first)), Some((end, last)))
            if last.starts_with("```")
                && matches!(first.trim_end().strip_prefix(last.trim()), Some("markdown" | "md")) =>
        {
            start + first.len()..end
        }
        _ => 0..text.len(),
    }
}

/// The YAML between two `---` lines at the top, and where the rest starts.
fn front_matter(text: &str, content: Range<usize>) -> Option<(Range<usize>, usize)> {
    let lines = source::lines(&text[..content.end]);
    let mut lines = lines.filter(|(start, line)| *start >= content.start && !line.trim().is_empty());
    let (open, first) = lines.next().filter(|(_, line)| line.trim_end() == "---")?;
    // Unless a YAML key follows, the `---` is only a horizontal rule above ordinary text.
    let (_, setting) = lines.find(|(_, line)| !line.starts_with('#'))?;
    let (key, _) = setting.split_once(':')?;
    if !key.chars().all(|c| c.is_alphanumeric() || "_-\"'".contains(c)) {
        return None;
    }
    let (close, last) = lines.find(|(_, line)| matches!(line.trim_end(), "---" | "..."))?;
    Some((open + first.len()..close, close + last.len()))
}

/// Takes the project and its description from the lines outside the stories, and keeps those lines for the agent.
fn read_prose(prd: &mut ParsedPrd, lines: &[&MarkdownLine]) {
    let title = lines.iter().find(|line| line.level().is_some()).filter(|line| line.level() == Some(1));
    prd.project = prd.project.take().or(title.map(|line| line.text.to_owned()));
    if prd.description.is_empty() {
        let is_prose =
            |line: &&&MarkdownLine| line.kind == LineKind::Prose && line.text.starts_with(char::is_alphanumeric);
        let paragraph = lines.iter().skip_while(|line| !is_prose(line)).take_while(|line| line.kind == LineKind::Prose);
        prd.description = paragraph.flat_map(|line| line.text.split_whitespace()).collect::<Vec<_>>().join(" ");
    }
    let mut prose: Vec<&str> = without_empty_sections(lines).iter().map(|line| line.raw.trim_end()).collect();
    prose.dedup_by(|a, b| a.is_empty() && b.is_empty());
    prd.context.insert("document".into(), prose.join("\n").trim().into());
}

/// Leaves out a heading such as "Stories", which has nothing under it once the stories are taken away.
fn without_empty_sections<'a>(lines: &[&'a MarkdownLine<'a>]) -> Vec<&'a MarkdownLine<'a>> {
    let mut kept: Vec<&MarkdownLine> = Vec::new();
    for (index, line) in lines.iter().enumerate().rev() {
        let next = kept.iter().rfind(|next| !next.raw.trim().is_empty());
        let is_empty =
            line.level().is_some_and(|level| next.is_none_or(|next| next.level().is_some_and(|n| n <= level)));
        // A heading such as "Never export card numbers" says something by itself.
        let is_label = index > 0 && line.text.split_whitespace().count() <= 2;
        if !(is_empty && is_label) {
            kept.push(line);
        }
    }
    kept.reverse();
    kept
}

/// Several boxes may cite the same ticket, which is then part of their titles and not an id. Two headings with the
/// same id are still an error.
fn move_repeated_ids_to_titles(stories: &mut [ParsedStory], text: &str) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for parsed in stories.iter() {
        *uses.entry(parsed.story.id.clone()).or_default() += 1;
    }
    for ParsedStory { story, offset, .. } in stories {
        let is_heading = text[*offset..].starts_with('#');
        if !story.id.is_empty() && uses[&story.id] > 1 && !is_heading {
            story.title = format!("{} {}", story.id, story.title);
            story.id.clear();
        }
    }
}

/// Turns the free text of each `Depends on:` into ids. A part that names no story is only advice for the agent.
fn resolve_mentions(prd: &mut ParsedPrd) {
    let names = story_names(&prd.stories);
    for ParsedStory { story, offset, .. } in &mut prd.stories {
        let written = std::mem::take(&mut story.depends_on).join(",").replace(" and ", ",");
        for mention in written.split([',', ';', '&']).map(str::trim).filter(|mention| !words::is_nothing(mention)) {
            let cited = label::of(mention).id_or_number();
            let id = names.id_of(&name_key(mention)).or_else(|| names.id_of(&name_key(cited?)));
            match id {
                Some(id) if id != story.id => story.depends_on.push(id.to_owned()),
                None if cited.is_some() => {
                    let cause = format!("the prerequisite {} names no single story, and is ignored", quoted(mention));
                    prd.warnings.push(Diagnostic::at(*offset, cause, "use the id or number of a story in this file"));
                }
                _ => {}
            }
        }
    }
}

/// A story is known by its id, its title and its number. If no story has a number, its position counts as one.
fn story_names(stories: &[ParsedStory]) -> StoryNames {
    let has_numbers = stories.iter().any(|parsed| parsed.alias.is_some() || parsed.story.id.starts_with('#'));
    let mut names = StoryNames::default();
    for (index, ParsedStory { story, alias, .. }) in stories.iter().enumerate() {
        let number = if has_numbers { alias.clone() } else { Some((index + 1).to_string()) };
        for name in [&story.id, &story.title].into_iter().chain(&number) {
            names.insert(name_key(name), &story.id);
        }
    }
    names
}

fn name_key(name: &str) -> String {
    name.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase()
}
