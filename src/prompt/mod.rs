//! What an agent is told: the instructions for its stage, then the facts of its job.

mod parts;
pub mod tags;

use std::fs;

use anyhow::{Context, Result};
use minijinja::{Environment, UndefinedBehavior};
pub use parts::{GuardBrief, HistoryBrief, NetworkBrief, ReviewBrief, SandboxBrief, SteeringBrief, WorkflowBrief};
use serde::Serialize;

use crate::config::Stage;
use crate::files;
use crate::git::{Oid, Repo};
use crate::layout::Layout;
use crate::prd::{Prd, Story};
use crate::queue::account::OwnerNote;
use crate::text::{decode, one_line, shorten};

/// A longer diff is not put in the prompt. The agent reads it with git instead.
const MAX_DIFF: usize = 48 << 10;
/// The agent reads the rest of a longer text in its copy of the PRD.
const MAX_DOCUMENT: usize = 24_000;

/// The facts of one agent run. They are inserted as they are, and never read as a template.
#[derive(Default, Serialize)]
pub struct Brief {
    pub target: String,
    pub project: Option<String>,
    pub description: String,
    /// What the PRD says outside its stories, such as its requirements and its non-goals.
    pub document: String,
    /// A line for each story.
    pub outline: Vec<String>,
    pub story: Option<StoryBrief>,
    /// Whether an agent has worked on this story before.
    pub is_retry: bool,
    pub working_directory: Option<String>,
    pub prd_path: String,
    pub progress_path: String,
    pub protected: Vec<String>,
    pub checks: Vec<String>,
    /// The checks that run only before landing.
    pub later_checks: Vec<String>,
    /// Whether the guard holds a branch that makes the tests weaker.
    pub is_guarded: bool,
    pub sandbox: SandboxBrief,
    pub network: NetworkBrief,
    pub history: HistoryBrief,
    pub notes: Vec<OwnerNote>,
    /// Those of earlier agents.
    pub caveats: Vec<String>,
    /// What people want changed in the finished work, if that is this run's task.
    pub requests: Vec<String>,
    pub feedback: Vec<String>,
    pub conflicts: Vec<String>,
    /// What the target's conflicting commits were meant to do.
    pub other_side: Vec<String>,
    pub steering: SteeringBrief,
    pub workflow: Option<WorkflowBrief>,
    pub review: Option<ReviewBrief>,
    pub guard: Option<GuardBrief>,
    /// All stories in full, for a run that has none of its own.
    pub stories: Vec<StoryBrief>,
}

#[derive(Serialize)]
pub struct StoryBrief {
    id: String,
    title: String,
    description: String,
    criteria: Vec<String>,
    notes: String,
}

impl Brief {
    pub fn new(prd: &Prd, story: Option<&Story>) -> Self {
        let line = |story: &Story| {
            format!(
                "{} ({}): {}",
                story.id,
                if story.passes { "done" } else { "open" },
                shorten(&one_line(&story.title), 120)
            )
        };
        Self {
            project: prd.project.clone(),
            description: prd.description.clone(),
            outline: prd.stories.iter().map(line).collect(),
            working_directory: prd.working_directory.clone(),
            document: shorten(&prd.surroundings(), MAX_DOCUMENT).into_owned(),
            story: story.map(StoryBrief::new),
            stories: if story.is_none() { first_stories(prd) } else { Vec::new() },
            ..Self::default()
        }
    }
}

/// As many stories as fit in a prompt. The outline names the others.
fn first_stories(prd: &Prd) -> Vec<StoryBrief> {
    let mut length = 0;
    let fits = |story: &&Story| {
        length +=
            story.title.len() + story.description.len() + story.notes.len() + story.acceptance_criteria.concat().len();
        length <= 2 * MAX_DOCUMENT
    };
    prd.stories.iter().take_while(fits).map(StoryBrief::new).collect()
}

impl StoryBrief {
    fn new(story: &Story) -> Self {
        // The template puts its own label above the criteria.
        let (above, last_line) = story.description.rsplit_once('\n').unwrap_or(("", &story.description));
        let is_label = last_line.trim_matches(['*', '#', ':', ' ']).eq_ignore_ascii_case("acceptance criteria");
        Self {
            id: story.id.clone(),
            title: story.title.clone(),
            description: if is_label { above.trim_end().to_owned() } else { story.description.clone() },
            criteria: story.acceptance_criteria.clone(),
            notes: story.notes.clone(),
        }
    }
}

pub fn diff_if_short(repo: &Repo, from: Oid, to: Oid) -> Result<Option<String>> {
    Ok(Some(repo.diff(from, to)?).filter(|diff| diff.len() <= MAX_DIFF))
}

/// What a PRD set out to do, in a few lines.
pub fn intent(prd: &Prd) -> String {
    let line =
        |story: &Story| format!("\n- {}: {}. {}", story.id, story.title, shorten(&one_line(&story.description), 600));
    shorten(&prd.description, 2000).into_owned() + &prd.stories.iter().take(40).map(line).collect::<String>()
}

/// Puts the whole prompt together. `custom` is the user's template for this stage, with its tags filled in.
pub fn render(layout: &Layout, stage: Stage, brief: &Brief, custom: Option<String>) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_global("stage", stage.name());
    let fill = |template: &str| templates.render_str(template, minijinja::value::Serde(brief));

    let instructions = match custom {
        Some(custom) => {
            let built_in = if stage == Stage::Implement { String::new() } else { fill(built_in_instructions(stage))? };
            // The sections after the built-in instructions hold facts, such as the conflicted files, so they stay.
            let sections = built_in.find("\n## ").map_or("", |start| &built_in[start..]);
            let rules = fill(include_str!("../../config/prompts/own.md"))?;
            format!("{}\n\n{}\n{sections}", custom.trim_end(), rules.trim())
        }
        None => match read_ralph_md(layout, stage)? {
            Some(ralph_md) => ralph_md,
            None => fill(built_in_instructions(stage))?,
        },
    };
    let mut parts = vec![instructions.trim_end().to_owned()];
    if stage == Stage::Implement && brief.is_retry {
        parts.insert(0, fill(include_str!("../../config/prompts/retry.md"))?.trim().to_owned());
    }
    if stage != Stage::Design {
        parts.push(fill(include_str!("../../config/prompts/brief.md"))?.trim().to_owned());
    }
    parts.push(fill(include_str!("../../config/prompts/findings.md"))?.trim().to_owned());
    parts.push(fill(include_str!("../../config/prompts/steering.md"))?.trim().to_owned());
    if stage.is_iteration() && !stage.writes_document() {
        parts.push(fill(include_str!("../../config/prompts/course.md"))?.trim().to_owned());
    }
    if stage != Stage::Design && !stage.writes_document() {
        parts.push(fill(include_str!("../../config/prompts/report.md"))?.trim().to_owned());
    }
    parts.push("Begin now.\n".to_owned());
    parts.retain(|part| !part.is_empty());
    Ok(parts.join("\n\n"))
}

/// `.ralph/RALPH.md` replaces the instructions of the implement stage.
fn read_ralph_md(layout: &Layout, stage: Stage) -> Result<Option<String>> {
    if stage != Stage::Implement {
        return Ok(None);
    }
    let bytes = files::if_exists(fs::read(layout.ralph().join("RALPH.md"))).context("cannot read RALPH.md")?;
    Ok(bytes.map(|bytes| decode(&bytes).text.into_owned()))
}

fn built_in_instructions(stage: Stage) -> &'static str {
    match stage {
        Stage::Implement => include_str!("../../config/prompts/implement.md"),
        Stage::Fix => include_str!("../../config/prompts/fix.md"),
        Stage::Resolve => include_str!("../../config/prompts/resolve.md"),
        Stage::Review => include_str!("../../config/prompts/review.md"),
        Stage::Audit => include_str!("../../config/prompts/audit.md"),
        Stage::Loop => include_str!("../../config/prompts/loop.md"),
        Stage::Design => include_str!("../../config/prompts/design.md"),
        Stage::Plan => include_str!("../../config/prompts/plan.md"),
        Stage::Build => include_str!("../../config/prompts/build.md"),
        Stage::Prd => include_str!("../../config/prompts/prd.md"),
        Stage::Convert => include_str!("../../config/prompts/convert.md"),
    }
}
