//! The fields of a PRD and of its stories, under the names that other tools give them.

use std::collections::HashSet;

use strum::VariantArray;

use super::list::StoryItem;
use super::marks::{self, MarkWriter};
use super::tree::{Node, NodeKind};
use super::{checks, slips};
use crate::config::Tool;
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::parsed::{ParsedPrd, ParsedStory};
use crate::prd::{Story, words};

pub const ID: &str = "id storyid taskid featureid key";
const TITLE: &str = "title name summary subject task story feature";
const DESCRIPTION: &str = "description details desc body text content prompt goal userstory";
const CRITERIA: &str = "acceptancecriteria acceptance criteria successcriteria steps subtasks tests teststrategy";

/// Reads the settings of the whole PRD from `holder`. A value that an earlier holder gave is kept.
pub fn read_header(holder: &Node, is_native: bool, prd: &mut ParsedPrd) -> Result<(), Diagnostic> {
    slips::in_header(holder, &mut prd.warnings);
    let project = holder.get("project projectname name title")?.map(|entry| &entry.value);
    let name = project.and_then(|node| node.scalar().or_else(|| node.get("name").ok()??.value.scalar()));
    prd.project = prd.project.take().or(name.map(str::to_owned));
    if prd.description.is_empty() {
        prd.description = prose(holder, "description overview summary goal objective")?;
    }
    prd.quality_checks = prd.quality_checks.take().or(checks::read(holder, &mut prd.warnings)?);
    prd.working_directory = prd.working_directory.take().or(scalar(holder, "workingdirectory workdir")?);
    prd.depends_on.extend(names(holder, "dependson")?);
    prd.agent = prd.agent.or(agent(holder, is_native, &mut prd.warnings)?);
    prd.model = prd.model.take().or(scalar(holder, "model")?);
    if let Some(options) = holder.get("ralphd")? {
        if !options.value.is_map() {
            return Err(options.diagnostic("is reserved for an object of options", "rename or remove it"));
        }
        prd.options.get_or_insert(options.value.to_json(&HashSet::new()));
    }
    Ok(())
}

pub fn read_story(
    item: &StoryItem,
    is_native: bool,
    mark_writer: &MarkWriter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<ParsedStory, Diagnostic> {
    let node = item.node;
    let marks = marks::of(node)?;
    let dropped = marks::is_dropped(node);
    let mut story = Story {
        id: scalar(node, ID)?.or(item.key.map(|key| key.trim().to_owned())).unwrap_or_default(),
        title: prose(node, TITLE)?,
        description: prose(node, DESCRIPTION)?,
        acceptance_criteria: criteria(node)?,
        priority: priority(node, warnings)?,
        phase: item.phase,
        passes: !dropped && marks::is_story_done(node)?,
        e2e_checkpoint: node.get("e2echeckpoint")?.map_or(Ok(false), marks::says_done)?,
        model: scalar(node, "model")?,
        agent: agent(node, is_native, warnings)?,
        depends_on: names(node, "dependson dependencies deps blockedby")?,
        notes: prose(node, "notes note")?,
    };
    if story.id.contains(char::is_control) || story.id.len() > 200 {
        let cause = format!("the id {} is not one short line", quoted(&story.id));
        return Err(Diagnostic::at(node.span.start, cause, "use an id like US-001"));
    }
    if story.title.is_empty() {
        let mut wording = [&story.description, &story.id].into_iter().chain(&story.acceptance_criteria);
        let untitled = || Diagnostic::at(node.span.start, "this story does not say what to do", "give it a `title`");
        story.title = wording.find_map(|text| text.lines().next()).ok_or_else(untitled)?.to_owned();
    }

    let mark_keys = marks.iter().map(|mark| mark.key_span.start).collect();
    let mut extra = node.to_json_fields(&mark_keys);
    if let Some(group) = item.group {
        extra.entry("group").or_insert(crate::text::shorten(&prose(group, "title name id phase")?, 200).into());
    }
    Ok(ParsedStory {
        dropped,
        marks: if story.passes || dropped { Vec::new() } else { mark_writer.edits(node)? },
        alias: node.get("name")?.map(|entry| entry.value.prose()),
        offset: node.span.start,
        story,
        extra,
        lines: Vec::new(),
    })
}

fn prose(node: &Node, keys: &str) -> Result<String, Diagnostic> {
    Ok(node.get(keys)?.map(|entry| entry.value.prose()).unwrap_or_default())
}

fn scalar(node: &Node, keys: &str) -> Result<Option<String>, Diagnostic> {
    let Some(entry) = node.get(keys)? else { return Ok(None) };
    let value = entry.value.scalar().ok_or_else(|| entry.diagnostic("is a list or an object", "make it one value"))?;
    Ok(Some(value.to_owned()))
}

/// A list's items, or a single value as a list of one.
fn as_list(node: &Node) -> &[Node] {
    if let NodeKind::List(items) = &node.kind { items } else { std::slice::from_ref(node) }
}

/// The first list of criteria that is not empty.
fn criteria(story: &Node) -> Result<Vec<String>, Diagnostic> {
    for entry in story.all(CRITERIA)? {
        let criteria: Vec<String> =
            as_list(&entry.value).iter().map(Node::prose).filter(|text| !text.is_empty()).collect();
        if !criteria.is_empty() {
            return Ok(criteria);
        }
    }
    Ok(Vec::new())
}

fn names(node: &Node, keys: &str) -> Result<Vec<String>, Diagnostic> {
    let mut names = Vec::new();
    for entry in node.all(keys)? {
        for item in as_list(&entry.value).iter().filter(|item| !item.is_blank()) {
            let name = item.get(ID)?.map_or(item, |id| &id.value).scalar();
            let name =
                name.ok_or_else(|| entry.diagnostic("contains something that is not a name", "make it a list of ids"))?;
            if !words::is_nothing(name) {
                names.push(name.to_owned());
            }
        }
    }
    Ok(names)
}

fn priority(story: &Node, warnings: &mut Vec<Diagnostic>) -> Result<Option<f64>, Diagnostic> {
    let Some(entry) = story.get("priority")? else { return Ok(None) };
    let priority = entry.value.scalar().and_then(words::priority);
    if priority.is_none() {
        let cause =
            format!("is {}, which is not a known priority, so the story runs last", quoted(&entry.value.prose()));
        warnings.push(entry.diagnostic(&cause, "use a number such as 1.5, or high, medium or low"));
    }
    Ok(priority)
}

/// An unknown agent is an error only in ralphd's own format. In other tools' files, `agent` may be a role such as
/// `frontend`.
fn agent(node: &Node, is_native: bool, warnings: &mut Vec<Diagnostic>) -> Result<Option<Tool>, Diagnostic> {
    let Some(entry) = node.get("agent")? else { return Ok(None) };
    let name = entry.value.prose();
    let tool = tool_named(&name);
    if tool.is_none() {
        let known: Vec<&str> = Tool::VARIANTS.iter().map(|tool| tool.name()).collect();
        let cause = format!("is {}, an unknown agent", quoted(&name));
        let diagnostic = entry.diagnostic(&cause, &format!("use one of {}, or leave it out", known.join(", ")));
        if is_native {
            return Err(diagnostic);
        }
        warnings.push(diagnostic);
    }
    Ok(tool)
}

pub fn tool_named(name: &str) -> Option<Tool> {
    match words::fold(name).as_str() {
        "claudecode" => Some(Tool::Claude),
        name => name.parse().ok(),
    }
}
