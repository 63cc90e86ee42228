//! Builds the prompt for one run. The commands in the user's template run in the workspace.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::BriefSource;
use crate::config::{CheckLevel, Stage};
use crate::error::Problem;
use crate::job::exit::{JobExit, StepResult};
use crate::job::workspace::Workspace;
use crate::layout::{FOLDER, Layout};
use crate::prd::Prd;
use crate::prompt::tags::{self, Command, Template};
use crate::prompt::{self, Brief, GuardBrief, ReviewBrief};
use crate::sandbox::{CheckoutSpec, MAX_READ_BACK};
use crate::state::BlockCause;
use crate::text;
use crate::workflow::JobKind;

/// At most this many bytes of one command's output go into the prompt itself.
const MAX_INLINE_OUTPUT: usize = 200 << 10;

pub struct Prompt {
    pub text: String,
    /// The output of `@spill` commands, which the agent gets as files in its worktree.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

pub(super) struct PromptBuilder<'a> {
    pub layout: &'a Layout,
    pub prd: &'a Prd,
    /// Only a template with commands needs one.
    pub workspace: Option<&'a Workspace>,
    pub checkout: &'a CheckoutSpec,
    pub cancel: &'a CancellationToken,
}

impl PromptBuilder<'_> {
    /// A fault in the template blocks this PRD alone, until the templates change.
    pub async fn build(&self, stage: Stage, brief: &Brief) -> StepResult<Prompt> {
        let digest = tags::digest(self.layout);
        let block = |problem: Problem| {
            let hint = "Fix the template, and test it with `ralphd prompt`. The PRD then continues automatically.";
            let cause = BlockCause::Template { digest: digest.clone() };
            JobExit::Block(Problem { hint: Some(hint.to_owned()), ..problem }, Some(cause))
        };
        let template = Template::load(self.layout, stage);
        let template = template.map_err(|error| block(Problem::without_hint(format!("{error:#}"))))?;

        let mut replacements = Vec::new();
        let mut files = Vec::new();
        for command in template.iter().flat_map(Template::commands) {
            let output = self.run(command).await?.map_err(block)?;
            if let Some(name) = &command.spill {
                files.push((Path::new(FOLDER).join("spill").join(name), output.into_bytes()));
                replacements.push(format!("./{FOLDER}/spill/{name}"));
            } else {
                replacements.push(text::plain(&output).trim_end_matches('\n').to_owned());
            }
        }

        // `{{ INPUTS }}` stands for a workflow's task, and otherwise for the path of the PRD.
        let inputs = match (JobKind::of(self.prd), self.prd.stories.first()) {
            (JobKind::Workflow(_), Some(story)) => &story.description,
            _ => &brief.prd_path,
        };
        let filled = template.map(|template| template.fill(inputs, &replacements));
        Ok(Prompt { text: prompt::render(self.layout, stage, brief, filled)?, files })
    }

    /// The command's output, or its fallback if it fails.
    async fn run(&self, command: &Command) -> StepResult<Result<String, Problem>> {
        let Some(workspace) = self.workspace else {
            return Ok(Err(Problem::without_hint(format!(
                "{}: the template changed while it was in use",
                command.location
            ))));
        };
        workspace.sandbox().checkout(self.checkout).await?;
        let max_bytes = if command.spill.is_some() { MAX_READ_BACK as usize } else { MAX_INLINE_OUTPUT };
        let output = workspace.capture(&command.script, max_bytes, self.cancel).await?;
        Ok(output.or_else(|problem| command.fallback.clone().ok_or_else(|| problem.with_context(&command.location))))
    }
}

/// The prompt that the next run in `stage` would get. If there is a `workspace`, it is set up first.
pub async fn preview_prompt(
    source: &BriefSource<'_>,
    stage: Stage,
    checkout: &CheckoutSpec,
    mut workspace: Option<&mut Workspace>,
    cancel: &CancellationToken,
) -> StepResult<Prompt> {
    if let Some(workspace) = &mut workspace
        && !stage.writes_document()
        && let Some(failed) = workspace.set_up(checkout, cancel).await?
    {
        return Err(JobExit::Fail(Problem::without_hint(failed.headline()).with_output(failed.output)));
    }

    let prd = source.prd;
    let story = match stage {
        Stage::Fix | Stage::Resolve | Stage::Audit => None,
        _ => prd.next_story().or(prd.stories.last()),
    };
    let level = if matches!(stage, Stage::Fix | Stage::Audit) {
        CheckLevel::Gate
    } else if stage.is_iteration() && story.is_some_and(|story| story.e2e_checkpoint) {
        CheckLevel::Checkpoint
    } else {
        CheckLevel::Story
    };
    let mut brief = source.brief(story, level)?;
    if stage == Stage::Review {
        let from = source.record.steering.unreviewed_from.unwrap_or(checkout.commit);
        brief.review = Some(ReviewBrief { from: from.to_string(), ..ReviewBrief::default() });
    }
    if stage == Stage::Audit {
        let from = checkout.target_commit;
        let unaudited = GuardBrief { from: from.to_string(), ..GuardBrief::default() };
        brief.guard = Some(source.record.guard.as_ref().map_or(unaudited, |state| GuardBrief::new(state, from)));
    }
    let builder = PromptBuilder { layout: source.layout, prd, workspace: workspace.as_deref(), checkout, cancel };
    builder.build(stage, &brief).await
}
