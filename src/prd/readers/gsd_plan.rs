//! A plan of GSD (Get Shit Done). Each `<task>` element is a story, and the boxes around them are checks of the whole.
//!
//! The elements only look like XML: they hold code with a bare `<` or `&`, which an XML parser would refuse.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Reading;
use crate::prd::Story;
use crate::prd::error::Diagnostic;
use crate::prd::markdown::{self, Markdown};
use crate::prd::parsed::{ParsedPrd, ParsedStory};
use crate::prd::source::Edit;
use crate::prd::words;
use crate::text::pattern;

static TASK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?ms)^[ \t]*<task(?<attributes>(?:\s[^<>]*)?)>(?<body>.*?)</task>"));
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([\w-]+)="([^"]*)""#));

pub fn read(file: &Markdown) -> Reading {
    let has_sign =
        file.lines.iter().any(|line| line.is_prose() && matches!(line.text, "<tasks>" | "<objective>" | "<action>"));
    (has_sign && TASK.is_match(file.text)).then(|| read_plan(file))
}

fn read_plan(file: &Markdown) -> Result<ParsedPrd, Diagnostic> {
    // GSD reads its front matter line by line, so it is often not valid YAML.
    let mut prd = file.read_front_matter().unwrap_or_else(|error| ParsedPrd {
        warnings: vec![error.with_prefix("the front matter is ignored")],
        ..ParsedPrd::default()
    });
    // These are other plans by GSD's own numbers, and not PRDs in the queue.
    let plans: Vec<String> =
        prd.depends_on.extract_if(.., |name| name.contains(|c: char| c.is_ascii_digit())).collect();
    if !plans.is_empty() {
        let cause = format!("ralphd does not wait for the plans in `depends_on`: {}", plans.join(", "));
        prd.warnings.push(Diagnostic::new(cause, "queue this plan after they have landed"));
    }
    for found in TASK.captures_iter(file.text) {
        let (Some(attributes), Some(body)) = (found.name("attributes"), found.name("body")) else { continue };
        if attribute(&attributes, "type").is_some_and(|(kind, _)| kind.starts_with("checkpoint")) {
            let cause = "this checkpoint needs a person, so it is left out";
            prd.warnings.push(Diagnostic::at(attributes.start(), cause, "do it yourself when the plan has landed"));
        } else {
            let lines = vec![file.lines_at(attributes.start()..body.end())];
            prd.stories.push(ParsedStory { lines, ..read_task(&attributes, body.as_str()) });
        }
    }
    if prd.stories.is_empty() {
        return Err(Diagnostic::new("every task is a checkpoint for a person", "add a task of the type `auto`"));
    }
    file.add_context(prd)
}

fn read_task(attributes: &regex::Match, body: &str) -> ParsedStory {
    let name = element(body, "name").or(element(body, "title")).or(attribute(attributes, "name").map(|(name, _)| name));
    let name = name.or(attribute(attributes, "title").map(|(title, _)| title)).unwrap_or(body);
    let criteria = ["acceptance_criteria", "done"].into_iter().filter_map(|name| element(body, name));
    let criteria = criteria.flat_map(str::lines).map(|line| line.trim().trim_start_matches("- ").to_owned());
    // GSD writes a summary file when a plan is done, and has no mark for one task. So the mark is ralphd's own.
    let status = attribute(attributes, "status");
    let mark = match &status {
        Some((_, range)) => Edit::replace(range.clone(), "done"),
        None => Edit::insert(attributes.end(), " status=\"done\""),
    };
    let story = Story {
        title: markdown::title_of(name.trim().lines().next().unwrap_or("Task")),
        description: body.trim().to_owned(),
        acceptance_criteria: criteria.filter(|line| !line.is_empty()).collect(),
        passes: status.is_some_and(|(status, _)| !status.is_empty() && words::is_done(status) == Some(true)),
        ..Story::default()
    };
    ParsedStory { story, offset: attributes.start(), marks: vec![mark], ..ParsedStory::default() }
}

/// The value of an attribute, and its range in the file.
fn attribute<'a>(attributes: &regex::Match<'a>, name: &str) -> Option<(&'a str, Range<usize>)> {
    let value = ATTRIBUTE.captures_iter(attributes.as_str()).find(|found| &found[1] == name)?.get(2)?;
    Some((value.as_str(), attributes.start() + value.start()..attributes.start() + value.end()))
}

fn element<'a>(body: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = body.split_once(&format!("<{name}>"))?;
    Some(rest.split_once(&format!("</{name}>"))?.0)
}
