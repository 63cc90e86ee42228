//! `ralphd prompt`.

use anyhow::{Result, bail};
use clap::Args;

use super::signals::Signals;
use super::{Exit, Global, Project, conversation, print_err, print_out};
use crate::config::{Config, Overrides, RuntimeKind, Stage};
use crate::events::Events;
use crate::job::Job;
use crate::prd::Prd;
use crate::prompt::tags::Template;
use crate::queue::{Entry, PrdId, State, branch_name};
use crate::sandbox::CheckoutSpec;
use crate::sandbox::scratch::ScratchSandbox;
use crate::state::Record;
use crate::workflow::{self, Workflow, WorkflowKind};
use crate::{control, supervisor, text};

/// Print what an agent would be told
///
/// No agent runs. The commands of a template in .ralph/prompts/ do, after setup, in a sandbox of their own.
#[derive(Args)]
#[command(after_help = "Examples:
  ralphd prompt implement
  ralphd prompt loop --inputs \"docs/plan.md\"
  ralphd prompt login --stage review")]
pub struct PromptArgs {
    /// A queued PRD, or a stage: implement, fix, resolve, review, loop, plan, build, design, prd or convert
    name: String,
    /// For a PRD, another stage than its own
    #[arg(long, value_parser = parse_stage)]
    stage: Option<Stage>,
    /// For a stage, the task of a made-up job
    #[arg(long, value_name = "TEXT")]
    inputs: Option<String>,
    /// Run commands as plain processes, with no containment
    #[arg(long)]
    no_docker: bool,
}

fn parse_stage(name: &str) -> Result<Stage, String> {
    let name = name.strip_suffix(".md").unwrap_or(name);
    let found = Stage::ALL.into_iter().find(|stage| stage.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| format!("the stages are {}", Stage::ALL.map(Stage::name).join(", ")))
}

/// The stage, and the job to show it for.
fn subject(project: &Project, args: &PromptArgs) -> Result<(Stage, Entry, Prd)> {
    let queue = &project.queue;
    let Some(stage) = parse_stage(&args.name).ok().filter(|_| args.stage.is_none()) else {
        let entry = match queue.find(&args.name) {
            Err(error) => bail!("{error}; and {}", parse_stage("").err().unwrap_or_default()),
            Ok(entry) => entry,
        };
        let prd = Prd::read(&queue.path(&entry))?;
        let (own, stage) = (workflow::stage_of(&prd), args.stage.unwrap_or(workflow::stage_of(&prd)));
        if stage != own && (stage.is_iteration() || stage == Stage::Design) {
            bail!("{} never has the stage {}; try `ralphd prompt {1}`", entry.slug(), stage.name());
        }
        return Ok((stage, entry, prd));
    };
    let own = if stage.is_iteration() { stage } else { Stage::Implement };
    let queued = queue.scan()?.entries.into_iter().filter(|_| args.inputs.is_none() && stage != Stage::Design);
    let mut queued = queued.filter_map(|entry| Some((Prd::read(&queue.path(&entry)).ok()?, entry)));
    if let Some((prd, entry)) = queued.find(|(prd, _)| workflow::stage_of(prd) == own) {
        print_err(&format!("For {}:", entry.slug()));
        return Ok((stage, entry, prd));
    }
    let task = args.inputs.as_deref().unwrap_or("(the task)");
    let kind = [WorkflowKind::Loop, WorkflowKind::Plan, WorkflowKind::Build, WorkflowKind::Prd, WorkflowKind::Convert]
        .into_iter()
        .find(|it| it.stage() == stage);
    let file = match kind {
        Some(kind) => Workflow::new(kind).file(task, task),
        None => serde_json::json!({"userStories": [{"id": "US-1", "title": task, "passes": false}]}),
    };
    let id = PrdId { slug: "example".to_owned(), extension: "json".to_owned() };
    let entry = Entry { file_name: id.file_name(State::Ready, 1), id, state: State::Ready };
    let prd = Prd::parse(&entry.file_name, file.to_string().as_bytes())?;
    Ok((stage, entry, prd))
}

pub async fn run(global: &Global, args: PromptArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Project { repo, layout, store, .. } = &project;
    let config = project.config(&Overrides { no_docker: args.no_docker, ..Overrides::default() })?;
    let (stage, entry, prd) = subject(&project, &args)?;
    let runs_commands = match Template::load(layout, stage) {
        Ok(template) => template.is_some_and(|template| template.commands().next().is_some()),
        Err(error) => return Ok(fail(&format!("{error:#}"))),
    };
    if stage == Stage::Design {
        print_out(
            text::plain(&conversation::prompt(layout, &config, args.inputs.as_deref().unwrap_or_default())?).trim_end(),
        );
        return Ok(Exit::Success);
    } else if runs_commands {
        control::open_store(layout)?;
        repo.exclude(crate::layout::EXCLUDES)?;
        print_err("Running setup and the template's commands");
    }

    // With nothing to run, no engine is needed.
    let config = if runs_commands { config } else { Config { runtime: RuntimeKind::Host, ..config } };
    let context = supervisor::inspect(repo.clone(), config, &Events::default()).await?;
    let record = store.record(&entry.id)?.unwrap_or_else(|| Record::new(entry.id.clone(), branch_name(entry.slug())));
    let (target, target_commit) = (context.target.name.clone(), context.target.known_tip()?);
    let commit = repo.tip(&record.branch)?.unwrap_or(target_commit);
    let view = CheckoutSpec { branch: None, commit, target, target_commit, merging: None };
    let (signals, settings) = (Signals::install()?, context.settings());
    let side = match runs_commands {
        true => Some(ScratchSandbox::open(&*settings.runtime, layout, &settings.config, &view).await?),
        false => None,
    };
    let job =
        Job::new(&context, side.as_ref().map_or(0, |side| side.slot), entry, record, prd, signals.shutdown.clone());
    let previewed = async { job?.preview(stage, &view, side.as_ref().map(|side| &*side.sandbox)).await }.await;
    if let Some(side) = side {
        side.sandbox.destroy().await?;
    }
    Ok(signals.exit().unwrap_or(match previewed? {
        Err(why) => fail(format!("{}\n{}", why.cause, why.output).trim_end()),
        Ok(prompt) => {
            print_out(text::plain(&prompt.text).trim_end());
            prompt
                .files
                .iter()
                .for_each(|(path, bytes)| print_err(&format!("{} holds {} bytes", path.display(), bytes.len())));
            Exit::Success
        }
    }))
}

fn fail(reason: &str) -> Exit {
    print_err(&format!("error: {reason}"));
    Exit::Failure
}
