//! `ralphd plan`: has agents write a plan from the specs.

use anyhow::{Result, bail};
use clap::Args;

use super::foreground::{ForegroundJob, JobFlags, LandingFlags};
use super::{Exit, Global, Project};
use crate::config::Overrides;
use crate::error::Problem;
use crate::landing::Target;
use crate::patterns::Patterns;
use crate::workflow::{PLAN_FILE, SPECS, Workflow, WorkflowKind, input_docs};

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd plan
  ralphd plan 3 --model opus

You do not need to commit the files in specs/. The plan lands like any other work.")]
pub struct PlanArgs {
    /// The maximum number of agent runs [default: limits.iterations, or 20]
    #[arg(value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    iterations: Option<u32>,
    #[command(flatten)]
    landing: LandingFlags,
    #[command(flatten)]
    job: JobFlags,
}

/// The workflow of `plan` or `build`, which both keep the plan up to date. It fails with `if_missing` if an
/// agent would find nothing at `input`.
pub fn workflow(project: &Project, kind: WorkflowKind, input: &str, if_missing: Problem) -> Result<Workflow> {
    let repo = &project.repo;
    let config = project.config(&Overrides::default())?;
    if repo.ignores(PLAN_FILE.as_ref())? {
        bail!(ignored_by_git(PLAN_FILE, "no change to it could land"));
    }
    if Patterns::new(&config.r#loop.never_touch)?.covers(PLAN_FILE.as_ref(), false) {
        bail!(Problem::new(
            format!("loop.never_touch includes {PLAN_FILE}, which the agent must keep up to date"),
            format!("add \"!{PLAN_FILE}\" to that list")
        ));
    }
    let target = Target::find(repo, &project.store, &config)?.known_tip()?;
    let is_committed = repo.files(target)?.iter().any(|(path, _)| path.starts_with(input));
    if !is_committed && input_docs::documents(repo, &[input.into()])?.is_empty() {
        if repo.root().join(input).exists() && repo.ignores(input.as_ref())? {
            bail!(ignored_by_git(input, "no agent would see it"));
        }
        bail!(if_missing);
    }
    Ok(Workflow { input_docs: vec![SPECS.into(), PLAN_FILE.into()], ..Workflow::new(kind) })
}

fn ignored_by_git(path: &str, consequence: &str) -> Problem {
    Problem::new(
        format!("git ignores {path}, so {consequence}"),
        format!("to find the rule, run `git check-ignore -v {path}`"),
    )
}

pub async fn run(global: &Global, args: PlanArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let no_specs = Problem::new(
        "there are no specs to plan from",
        "write specs/*.md yourself, or with an agent in `ralphd design`",
    );
    let workflow = Workflow { iterations: args.iterations, ..workflow(&project, WorkflowKind::Plan, SPECS, no_specs)? };
    let job = ForegroundJob {
        project: &project,
        flags: &args.job,
        workflow: args.landing.apply(workflow),
        name: "plan".to_owned(),
        title: "Plan the work that the specs ask for".to_owned(),
        task: format!("Make {PLAN_FILE} cover what {SPECS}/ asks for and the code lacks."),
    };
    Ok(job.run().await?.exit)
}
