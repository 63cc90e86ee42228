//! The files that `prd` and `convert` give back: what makes one acceptable, and where it goes.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::Stage;
use crate::files;
use crate::layout::Layout;
use crate::prd::{PROSE, Prd};
use crate::queue::{PrdId, State, objective};

/// A story with more acceptance criteria than this is too much for one agent run.
pub const MAX_CRITERIA: usize = 10;

pub fn extension(stage: Stage) -> &'static str {
    if stage == Stage::Convert { "json" } else { "md" }
}

/// What the agent has to correct in `text`, which it made from `source`.
pub fn problems(stage: Stage, text: &str, source: &str) -> Vec<String> {
    let prd = match Prd::parse(&format!("output.{}", extension(stage)), text.as_bytes()) {
        Ok(prd) => prd,
        Err(error) => return vec![error.to_string()],
    };
    let mut problems = Vec::new();
    if prd.reader == PROSE {
        problems.push("the file has no stories; write each under a heading like `### US-1: Title`".to_owned());
    }
    if prd.options.is_some() {
        problems.push("the key `ralphd` is reserved; remove it".to_owned());
    }
    // `qualityChecks` would replace the project's checks, which an agent must not choose.
    if prd.quality_checks.as_ref().is_some_and(|command| stage == Stage::Prd || !sets_checks(source, command)) {
        problems.push("remove `qualityChecks`; the project's own checks apply".to_owned());
    }
    if prd.next_story().is_none() {
        problems.push("every story is marked done; leave the work that is still to do open".to_owned());
    }
    if stage == Stage::Convert {
        problems.extend(prd.warnings.iter().cloned().chain(story_problems(&prd)));
    }
    problems
}

/// Whether `source` sets `qualityChecks` to `command`. Just mentioning the command is not enough.
fn sets_checks(source: &str, command: &str) -> bool {
    let sets_it_when_read_as = |name: &str| {
        Prd::parse(name, source.as_bytes()).is_ok_and(|prd| prd.quality_checks.as_deref() == Some(command))
    };
    let mut settings = source.lines().filter_map(|line| line.split_once(':'));
    settings.any(|(key, value)| key.trim() == "qualityChecks" && value.trim().trim_matches('`') == command)
        || ["source.md", "source.json", "source.yaml"].into_iter().any(sets_it_when_read_as)
}

fn story_problems(prd: &Prd) -> Vec<String> {
    let mut problems = Vec::new();
    let open = || prd.stories.iter().filter(|story| !story.passes);
    for story in open() {
        match story.acceptance_criteria.len() {
            0 => problems.push(format!("{} has no acceptanceCriteria; say how to tell that it is done", story.id)),
            1..=MAX_CRITERIA => {}
            count => problems.push(format!(
                "{} has {count} acceptanceCriteria; split it into stories with at most {MAX_CRITERIA} each",
                story.id
            )),
        }
    }
    if let Some((listed, runs)) = open().zip(prd.order()).find(|(listed, runs)| listed.id != runs.id) {
        problems.push(format!(
            "{} would run before {}; list the stories in the order of their priority and dependsOn",
            runs.id, listed.id
        ));
    }
    problems
}

/// Saves the document of the job `slug` under a free name. Saving it again changes nothing.
pub fn save(layout: &Layout, stage: Stage, slug: &str, text: &str) -> Result<PathBuf> {
    // For example, the job `2026-01-31-120000-prd-login` writes `tasks/prd-login.md`.
    let job_name = objective(slug);
    let time = &slug[..slug.len() - job_name.len()];
    let name = job_name.strip_prefix(&format!("{}-", stage.name())).unwrap_or(job_name);
    let mut copy = 1;
    loop {
        let name = if copy == 1 { name.to_owned() } else { format!("{name}-{copy}") };
        let path = if stage == Stage::Convert {
            let id = PrdId { slug: format!("{time}{name}"), extension: "json".to_owned() };
            layout.ralph().join(id.file_name(State::Draft, 1))
        } else {
            layout.root().join("tasks").join(format!("prd-{name}.md"))
        };
        match files::create_durably(&path, text.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && path.symlink_metadata().is_ok() => {
                if fs::read(&path).is_ok_and(|existing| existing == text.as_bytes()) {
                    return Ok(path);
                }
                copy += 1;
            }
            written => return written.with_context(|| format!("cannot write {}", layout.show(&path))).map(|()| path),
        }
    }
}
