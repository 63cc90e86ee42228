//! `ralphd build`: has agents build the plan, one item at a time.

use anyhow::Result;
use clap::Args;

use super::foreground::{ForegroundJob, JobFlags, LandingFlags};
use super::{Exit, Global, Project, plan};
use crate::error::Problem;
use crate::workflow::{PLAN_FILE, Workflow, WorkflowKind};

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd build              # the whole plan
  ralphd build 1            # one item
  ralphd build --tag --push

You do not need to commit your edits to IMPLEMENTATION_PLAN.md and specs/.")]
pub struct BuildArgs {
    /// Land after at most N iterations, even if the plan has more open items
    #[arg(value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    iterations: Option<u32>,
    #[command(flatten)]
    landing: LandingFlags,
    #[command(flatten)]
    job: JobFlags,
}

pub async fn run(global: &Global, args: BuildArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let no_plan = Problem::new(format!("there is no {PLAN_FILE} to build from"), "write one, or run `ralphd plan`");
    let workflow =
        Workflow { iterations: args.iterations, ..plan::workflow(&project, WorkflowKind::Build, PLAN_FILE, no_plan)? };
    let job = ForegroundJob {
        project: &project,
        flags: &args.job,
        workflow: args.landing.apply(workflow),
        name: "build".to_owned(),
        title: "Build from the plan".to_owned(),
        task: format!("Build the open items of {PLAN_FILE}, one in each iteration."),
    };
    Ok(job.run().await?.exit)
}
