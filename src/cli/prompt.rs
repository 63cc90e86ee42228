//! `ralphd prompt`.

use anyhow::{Result, bail};
use clap::Args;

use super::signals::Signals;
use super::{Exit, Global, Project, conversation, print_err, print_out};
use crate::agent::{self, Host};
use crate::config::{Config, Overrides, Stage};
use crate::error::Problem;
use crate::events::Events;
use crate::job::{BriefSource, JobExit, ScratchOptions, Workspace, preview_prompt};
use crate::landing::Target;
use crate::layout::EXCLUDES;
use crate::prd::Prd;
use crate::prompt::tags::Template;
use crate::queue::{PrdId, branch_name};
use crate::redact::Secrets;
use crate::sandbox::{self, CheckoutSpec};
use crate::state::Record;
use crate::workflow::{JobKind, Workflow, WorkflowKind};
use crate::{control, text};

/// Print the prompt that an agent would get
///
/// No agent runs. If a template in .ralph/prompts/ has commands, they run after setup, in a separate sandbox.
#[derive(Args)]
#[command(after_help = "Examples:
  ralphd prompt implement
  ralphd prompt loop --inputs \"docs/plan.md\"
  ralphd prompt login --stage review")]
pub struct PromptArgs {
    /// A queued PRD, or a stage: implement, fix, resolve, review, audit, loop, plan, build, design, prd or convert
    name: String,
    /// With a PRD: print the prompt for this stage instead
    #[arg(long, value_parser = parse_stage)]
    stage: Option<Stage>,
    /// With a stage: the example task to put in the prompt
    #[arg(long, value_name = "TEXT")]
    inputs: Option<String>,
    /// Run commands directly on this machine, with no isolation
    #[arg(long)]
    no_docker: bool,
}

/// The stage and the PRD whose prompt is printed.
struct PromptSubject {
    stage: Stage,
    id: PrdId,
    prd: Prd,
}

pub async fn run(global: &Global, args: PromptArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let layout = &project.layout;
    let config = project.config(&Overrides { no_docker: args.no_docker, ..Overrides::default() })?;
    let subject = match (parse_stage(&args.name), args.stage) {
        // A PRD may have had this name before the stage did.
        (Ok(Stage::Audit), None) if project.queue.find(&args.name).is_ok() => {
            subject_for_prd(&project, &args.name, None)?
        }
        (Ok(stage), None) => subject_for_stage(&project, stage, args.inputs.as_deref())?,
        _ => subject_for_prd(&project, &args.name, args.stage)?,
    };
    let runs_commands = match Template::load(layout, subject.stage) {
        Ok(template) => template.is_some_and(|template| template.commands().next().is_some()),
        Err(error) => return Ok(fail(&format!("{error:#}"))),
    };
    if subject.stage == Stage::Design {
        let prompt = conversation::prompt(layout, &config, args.inputs.as_deref().unwrap_or_default())?;
        print_out(text::plain(&prompt).trim_end());
        return Ok(Exit::Success);
    }
    if runs_commands {
        control::open_store(layout)?;
        project.repo.exclude(EXCLUDES)?;
        print_err("Running setup and the template's commands");
    }
    print_prompt(&project, &config, &subject, runs_commands).await
}

async fn print_prompt(
    project: &Project,
    config: &Config,
    subject: &PromptSubject,
    runs_commands: bool,
) -> Result<Exit> {
    let Project { repo, layout, store, .. } = project;
    let PromptSubject { stage, id, prd } = subject;
    let target = Target::find(repo, store, config)?;
    // With no command to run, no container engine is needed.
    let runtime = if runs_commands {
        Some(sandbox::open(repo, layout, &repo.identity()?, config, &Events::default()).await?)
    } else {
        None
    };
    let record = store.record(id)?.unwrap_or_else(|| Record::new(id.clone(), branch_name(&id.slug)));
    let target_commit = target.known_tip()?;
    let commit = repo.tip(&record.branch)?.unwrap_or(target_commit);
    let checkout = CheckoutSpec::detached(commit, &target.name, target_commit);

    let signals = Signals::install()?;
    let mut workspace = None;
    if let Some(runtime) = runtime {
        let options = ScratchOptions {
            repo,
            runtime,
            config,
            checkout: &checkout,
            slug: Some(&id.slug),
            events: Events::default(),
            show_output: None,
        };
        workspace = Some(Workspace::open_scratch(options).await?);
    }
    let source = BriefSource {
        repo,
        layout,
        store,
        config,
        target: &target.name,
        target_commit: checkout.target_commit,
        prd,
        kind: &JobKind::of(prd),
        record: &record,
    };
    let preview = preview_prompt(&source, *stage, &checkout, workspace.as_mut(), &signals.shutdown).await;
    if let Some(workspace) = workspace {
        workspace.sandbox().destroy().await?;
    }

    let exit = match preview {
        Ok(prompt) => {
            let secrets = Secrets::new(agent::secrets(config, &Host::with_checkout(&project.repo)));
            print_out(text::plain(&secrets.redact(&prompt.text)).trim_end());
            for (path, bytes) in &prompt.files {
                print_err(&format!("{} has {} bytes", path.display(), bytes.len()));
            }
            Exit::Success
        }
        Err(JobExit::Fail(problem) | JobExit::Block(problem, _)) => {
            fail(format!("{}\n{}", problem.cause, problem.output).trim_end())
        }
        Err(JobExit::Error(error)) => return Err(error),
        Err(_) => fail("interrupted"),
    };
    Ok(signals.exit().unwrap_or(exit))
}

fn parse_stage(name: &str) -> Result<Stage, String> {
    let name = name.strip_suffix(".md").unwrap_or(name);
    Stage::ALL.into_iter().find(|stage| stage.name().eq_ignore_ascii_case(name)).ok_or_else(list_stages)
}

fn list_stages() -> String {
    format!("the stages are {}", Stage::ALL.map(Stage::name).join(", "))
}

fn subject_for_prd(project: &Project, name: &str, stage: Option<Stage>) -> Result<PromptSubject> {
    let entry = match project.queue.find(name) {
        Ok(entry) => entry,
        Err(error) => bail!("{error}; and {}", list_stages()),
    };
    let prd = Prd::read(&project.queue.path(&entry))?;
    let own_stage = JobKind::of(&prd).stage();
    let stage = stage.unwrap_or(own_stage);
    if stage != own_stage && (stage.is_iteration() || stage == Stage::Design) {
        let cause = format!("{} never has the stage {}", entry.slug(), stage.name());
        bail!(Problem::new(cause, format!("try `ralphd prompt {}`", stage.name())));
    }
    Ok(PromptSubject { stage, id: entry.id, prd })
}

/// Takes the first queued PRD that has `stage`. If there is none, or the user gave a task, an example stands in.
fn subject_for_stage(project: &Project, stage: Stage, task: Option<&str>) -> Result<PromptSubject> {
    let entries = project.queue.scan()?;
    if task.is_none() && stage != Stage::Design {
        let own_stage = if stage.is_iteration() { stage } else { Stage::Implement };
        for entry in entries {
            if let Ok(prd) = Prd::read(&project.queue.path(&entry))
                && JobKind::of(&prd).stage() == own_stage
            {
                print_err(&format!("For {}:", entry.slug()));
                return Ok(PromptSubject { stage, id: entry.id, prd });
            }
        }
    }

    let task = task.unwrap_or("(the task)");
    let file = match WorkflowKind::ALL.into_iter().find(|kind| kind.stage() == stage) {
        Some(kind) => Workflow::new(kind).file(task, task),
        None => serde_json::json!({"userStories": [{"id": "US-1", "title": task, "passes": false}]}),
    };
    let id = PrdId { slug: "example".to_owned(), extension: "json".to_owned() };
    Ok(PromptSubject { stage, id, prd: Prd::parse("prd-example.json", file.to_string().as_bytes())? })
}

fn fail(reason: &str) -> Exit {
    print_err(&format!("error: {reason}"));
    Exit::Failure
}
