//! Shows how a task file was read.

use std::collections::HashMap;
use std::path::Path;

use crate::config::{CheckLevel, Config};
use crate::prd::{GENERAL, Item, ItemKind, PROSE, Prd, Role, Story, V1};
use crate::text;

/// `root` is that of the repository, if the command runs in one.
pub fn describe(file: &str, prd: &Prd, config: Option<&Config>, root: Option<&Path>) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", text::one_line(file), story_counts(prd))];
    let facts = [
        ("reader", Some(describe_reader(prd))),
        ("title", prd.project.clone()),
        ("checks", Some(describe_checks(prd, config))),
        ("folder", prd.working_directory.clone()),
        ("files", root.and_then(|root| describe_files(prd, root))),
        ("after", (!prd.depends_on.is_empty()).then(|| prd.depends_on.join(", "))),
        ("agent", prd.agent.map(|agent| agent.to_string())),
        ("model", prd.model.clone()),
    ];
    let row = |label: &str, value: &str| format!("  {label:<8}{}", text::one_line(value));
    for (label, fact) in facts {
        if let Some(fact) = fact {
            lines.push(row(label, &fact));
        }
    }
    let mut items: HashMap<&String, Vec<&Item>> = HashMap::new();
    for (item, story) in prd.items().iter().filter_map(|item| Some((item, item.story.as_ref()?))) {
        items.entry(story).or_default().push(item);
    }
    let describe = |story: &Story| describe_story(story, items.get(&story.id).map_or(&[], Vec::as_slice));
    for story in prd.stories.iter().filter(|story| story.passes) {
        lines.push(row("done", &describe(story)));
    }
    for (index, story) in prd.order().into_iter().enumerate() {
        lines.push(row(&format!("{}.", index + 1), &describe(story)));
    }
    let runs = prd.items().chunk_by(|a, b| {
        a.role == b.role && a.kind == b.kind && (a.section == b.section || a.kind == ItemKind::Heading)
    });
    lines.extend(runs.filter(|run| run[0].role == Role::Aside).map(|run| row("aside", &describe_aside(run))));
    lines
}

fn describe_reader(prd: &Prd) -> String {
    let meaning = match prd.reader {
        GENERAL => ", for any list of tasks",
        PROSE => ", which takes the whole file as one story",
        V1 => ", as in the first release, because the file has the line `ralphd: reader v1`",
        _ => "",
    };
    format!("{}{meaning}{}", prd.reader, if prd.is_guess { " (a guess)" } else { "" })
}

/// The files of the repository that the PRD names.
fn describe_files(prd: &Prd, root: &Path) -> Option<String> {
    let files = prd.named_paths().iter().filter(|path| root.join(path).is_file());
    let names: Vec<String> = files.map(|path| path.display().to_string()).collect();
    (!names.is_empty()).then(|| format!("{} (the existing files that the PRD mentions)", text::some_of(&names, 8)))
}

/// For example, "lines 40-44: 5 boxes under `Success criteria`". The items are of one kind.
fn describe_aside(items: &[Item]) -> String {
    let first = &items[0];
    let (one, many) = match first.kind {
        ItemKind::Box => ("box", "boxes"),
        ItemKind::Heading => ("heading", "headings"),
        ItemKind::Numbered | ItemKind::Text => ("numbered item", "numbered items"),
    };
    let place = match &first.section {
        _ if first.kind == ItemKind::Heading => format!(" like `{}`", text::shorten(&first.text, 50)),
        Some(section) => format!(" under `{}`", text::shorten(section, 50)),
        None => String::new(),
    };
    format!("{}: {}{place}", line_numbers(first, &items[items.len() - 1]), text::count(items.len(), one, many))
}

fn line_numbers(first: &Item, last: &Item) -> String {
    if first.line == last.line { format!("line {}", first.line) } else { format!("lines {}-{}", first.line, last.line) }
}

fn describe_checks(prd: &Prd, config: Option<&Config>) -> String {
    let Some(Config { checks, .. }) = config else {
        return prd.quality_checks.clone().unwrap_or_else(|| "from the project's config".into());
    };
    let commands = checks.commands(CheckLevel::Gate, prd.quality_checks.as_deref());
    if commands.is_empty() { "none, so its work would land unchecked".into() } else { commands.join("; ") }
}

/// `items` are the story's own line and its parts.
fn describe_story(story: &Story, items: &[&Item]) -> String {
    let details = [
        items.first().zip(items.last()).map(|(first, last)| line_numbers(first, last)),
        (items.len() > 1).then(|| text::count(items.len() - 1, "part", "parts")),
        (!story.passes && !story.depends_on.is_empty())
            .then(|| format!("after {}", text::some_of(&story.depends_on, 4))),
        story.agent.map(|agent| agent.to_string()),
        story.model.clone(),
        story.e2e_checkpoint.then(|| "checkpoint".to_owned()),
    ];
    let details: Vec<String> = details.into_iter().flatten().collect();
    let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join("; ")) };
    format!("{}  {}{details}", story.id, text::shorten(&story.title, 80))
}

/// For example, "3 stories, 1 done".
pub fn story_counts(prd: &Prd) -> String {
    format!("{}, {} done", text::count(prd.stories.len(), "story", "stories"), prd.done_count())
}
