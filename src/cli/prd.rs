//! `ralphd prd`: has an agent turn an idea into a PRD in Markdown.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::convert::read_text;
use super::foreground::{ForegroundJob, JobFlags};
use super::signals::Signals;
use super::{Exit, Global, Project, print_err, print_out};
use crate::prd::Prd;
use crate::queue::{PrdId, State};
use crate::state::Question;
use crate::text::shell_word;
use crate::workflow::{Workflow, WorkflowKind};

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd prd export \"Let users export their orders as CSV\"
  ralphd prd export \"Let users export their orders as CSV\" --answers answers.txt

The result is tasks/prd-NAME.md. Without a terminal, the agent's questions are printed and the
exit code is 1; run the same command again with --answers.")]
pub struct PrdArgs {
    /// The name of the PRD
    name: String,
    /// A description of the feature, short or long
    #[arg(required = true)]
    idea: Vec<String>,
    /// A file with your answers to the agent's questions; if it is empty, the agent decides
    #[arg(long, value_name = "FILE")]
    answers: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

pub async fn run(global: &Global, args: PrdArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let idea = args.idea.join(" ");
    if idea.trim().is_empty() || !args.name.contains(char::is_alphanumeric) {
        bail!("give a name and an idea, for example: ralphd prd export \"Let users export their orders\"");
    }
    let mut job = ForegroundJob {
        project: &project,
        flags: &args.job,
        workflow: Workflow {
            answers: args.answers.as_deref().map(read_text).transpose()?,
            ..Workflow::new(WorkflowKind::Prd)
        },
        name: format!("prd {}", args.name),
        title: format!("Write the PRD for {}", args.name),
        task: idea,
    };
    loop {
        let result = job.run().await?;
        if let Some(path) = result.document() {
            print_out(path);
            print_err(&format!(
                "Read and edit it, then run `ralphd convert {}` to turn it into stories.",
                shell_word(path)
            ));
        }
        let questions = open_questions(&project, &result.id)?;
        if questions.is_empty() {
            return Ok(result.exit);
        }
        if !std::io::stdin().is_terminal() {
            for (index, question) in questions.iter().enumerate() {
                print_err(&format!("\n{}", question.numbered(index)));
            }
            print_err("\nWrite your answers into a file, and run the same command with --answers FILE.");
            return Ok(result.exit);
        }
        let signals = Signals::install()?;
        let asking = tokio::task::spawn_blocking(move || ask(&questions));
        match signals.shutdown.run_until_cancelled(asking).await {
            Some(answers) => job.workflow.answers = Some(answers??),
            None => return Ok(signals.exit().unwrap_or(Exit::Failure)),
        }
    }
}

/// The agent's questions, if the job is blocked and has no answers yet.
fn open_questions(project: &Project, id: &PrdId) -> Result<Vec<Question>> {
    let blocked = project.queue.current(id)?.filter(|entry| entry.state == State::Blocked);
    let prd = blocked.and_then(|entry| Prd::read(&project.queue.path(&entry)).ok());
    let is_unanswered = prd.and_then(|prd| Workflow::of(&prd)).is_some_and(|workflow| workflow.answers.is_none());
    Ok(match project.store.record(id)? {
        Some(record) if is_unanswered && record.noted_answers.is_none() => record.questions,
        _ => Vec::new(),
    })
}

fn ask(questions: &[Question]) -> Result<String> {
    print_err("\nAnswer with letters or in your own words. An empty answer lets the agent decide.");
    let mut answers = String::new();
    for (index, question) in questions.iter().enumerate() {
        print_err(&format!("\n{}", question.numbered(index)));
        let mut line = String::new();
        write!(std::io::stderr(), "> ")?;
        std::io::stdin().read_line(&mut line)?;
        answers += &format!("{}. {}\n", index + 1, question.spell_out(&line));
    }
    Ok(answers)
}
