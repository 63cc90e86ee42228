//! `ralphd loop`: repeats one task until the agent promises that it is done, and the gate passes.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Args;

use super::foreground::{ForegroundJob, JobFlags, LandingFlags};
use super::{Exit, Global, Project, print_err};
use crate::error::Problem;
use crate::workflow::{Workflow, WorkflowKind, input_docs};

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd loop \"Add a --json flag to the list command, with tests\"
  ralphd loop \"docs/plan.md docs/prd.md\" 20
  ralphd loop \"Port the tests to pytest\" --promise PORTED --model sonnet

You do not need to commit the specs and plans that the task mentions. After an interruption or a
failure, run the same command again to continue the job.")]
pub struct LoopArgs {
    /// The task, or the files that describe it; a number after a quoted task sets --max-iterations
    #[arg(required = true)]
    task: Vec<String>,
    /// The maximum number of agent runs [default: limits.iterations, or 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_iterations: Option<u32>,
    /// The completion signal: the agent prints <promise>TEXT</promise> when it is done [default: DONE]
    #[arg(long, value_name = "TEXT", visible_alias = "completion-promise", value_parser = parse_promise)]
    promise: Option<String>,
    #[command(flatten)]
    landing: LandingFlags,
    #[command(flatten)]
    job: JobFlags,
}

fn parse_promise(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let text = text.strip_prefix("<promise>").and_then(|text| text.strip_suffix("</promise>")).unwrap_or(text).trim();
    if text.is_empty() || text.contains(char::is_control) {
        Err("it must be one line of text, and not empty")
    } else {
        Ok(text.into())
    }
}

pub async fn run(global: &Global, args: LoopArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let working_dir = global.dir.clone().unwrap_or_else(|| ".".into());
    let mut words = args.task;
    let iterations = args.max_iterations.or_else(|| take_count(&mut words, &working_dir));
    let task = words.join(" ");
    if task.trim().is_empty() {
        bail!(Problem::new("the task is empty", "say what to do, for example: ralphd loop \"Add a --json flag\""));
    }
    let named_files = input_docs::named_in(&task, project.layout.root(), &working_dir);
    let (inside, outside): (Vec<_>, Vec<_>) = named_files.into_iter().partition(|path| path.is_relative());
    for path in outside {
        print_err(&format!(
            "warning: {} is outside the repository, so an agent in a sandbox cannot read it",
            path.display()
        ));
    }
    let workflow = args.landing.apply(Workflow {
        iterations,
        promise: args.promise,
        input_docs: inside,
        ..Workflow::new(WorkflowKind::Loop)
    });
    let job = ForegroundJob {
        project: &project,
        flags: &args.job,
        workflow,
        name: job_name(&task),
        title: task.clone(),
        task,
    };
    Ok(job.run().await?.exit)
}

/// Removes a last number that is a count, as in `loop "plan.md prd.md" 5`. In `loop fix issue 5` it is part of the task.
fn take_count(words: &mut Vec<String>, working_dir: &Path) -> Option<u32> {
    let (last, task) = words.split_last()?;
    let count = last.parse().ok().filter(|count| *count > 0)?;
    let is_whole_task = |word: &String| word.contains(' ') || working_dir.join(word).exists();
    if task.is_empty() || !task.iter().all(is_whole_task) {
        return None;
    }
    words.pop();
    print_err(&format!(
        "Using {count} as the maximum number of agent runs. If it is part of the task, put it inside the quotes."
    ));
    Some(count)
}

/// "loop", followed by the first words of the task.
fn job_name(task: &str) -> String {
    let words: Vec<_> = task.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(4).collect();
    format!("loop {}", words.join(" ").chars().take(40).collect::<String>())
}
