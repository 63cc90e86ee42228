//! `ralphd prd`: from an idea to a PRD in Markdown.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::convert::read_text;
use super::foreground::{Foreground, JobFlags};
use super::signals::Signals;
use super::{Exit, Global, Project, print_err};
use crate::prd::Prd;
use crate::queue::State;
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
    /// What to call it
    name: String,
    /// The feature, in a sentence or a page
    #[arg(required = true)]
    idea: Vec<String>,
    /// Answers in any form, in place of questions on the terminal; an empty file lets the agent decide
    #[arg(long, value_name = "FILE")]
    answers: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

pub async fn run(global: &Global, args: PrdArgs) -> Result<Exit> {
    let (project, idea) = (Project::open(global)?, args.idea.join(" "));
    if idea.trim().is_empty() || !args.name.contains(char::is_alphanumeric) {
        bail!("give a name and an idea, as in: ralphd prd export \"Let users export their orders\"");
    }
    let mut job = Foreground {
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
        let ended = job.run().await?;
        if let Some(path) = ended.announce_document() {
            print_err(&format!("Read and edit it; then `ralphd convert {}` makes stories of it.", shell_word(path)));
        }
        let blocked = project.queue.current(&ended.id)?.filter(|entry| entry.state == State::Blocked);
        let workflow = blocked.and_then(|entry| Workflow::of(&Prd::read(&project.queue.path(&entry)).ok()?));
        let is_unanswered = workflow.is_some_and(|workflow| workflow.answers.is_none());
        let record = project.store.record(&ended.id)?.filter(|record| is_unanswered && record.noted_answers.is_none());
        let questions = record.map(|record| record.questions).unwrap_or_default();
        if questions.is_empty() {
            return Ok(ended.exit);
        } else if !std::io::stdin().is_terminal() {
            questions.iter().enumerate().for_each(|(at, question)| print_err(&format!("\n{}", question.numbered(at))));
            print_err("\nWrite your answers into a file, and run the same command with --answers FILE.");
            return Ok(ended.exit);
        }
        let (signals, asking) = (Signals::install()?, tokio::task::spawn_blocking(move || ask(&questions)));
        match signals.shutdown.run_until_cancelled(asking).await {
            Some(answers) => job.workflow.answers = Some(answers??),
            None => return Ok(signals.exit().unwrap_or(Exit::Failure)),
        }
    }
}

fn ask(questions: &[Question]) -> Result<String> {
    print_err("\nAnswer with letters or in your own words. An empty answer lets the agent decide.");
    let mut answers = String::new();
    for (at, question) in questions.iter().enumerate() {
        print_err(&format!("\n{}", question.numbered(at)));
        let mut line = String::new();
        write!(std::io::stderr(), "> ")?;
        std::io::stdin().read_line(&mut line)?;
        answers += &format!("{}. {}\n", at + 1, question.spell_out(&line));
    }
    Ok(answers)
}
