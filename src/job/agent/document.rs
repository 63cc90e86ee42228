//! The runs of `ralphd prd` and `ralphd convert`. Their result is a file for the user, and no commit.

use std::path::PathBuf;

use anyhow::Result;

use super::{Collector, paths};
use crate::config::Stage;
use crate::error::Problem;
use crate::files;
use crate::job::exit::{JobExit, StepResult};
use crate::layout::Layout;
use crate::prd::Prd;
use crate::sandbox::AgentOutput;
use crate::state::{Feedback, Question, Record, Store};
use crate::text::{count, some_of};
use crate::workflow::{JobKind, Workflow, WorkflowKind, document};

/// Keeps the last version that was refused, which the next agent gets to correct.
pub(super) fn refused_file(layout: &Layout, slug: &str, stage: Stage) -> PathBuf {
    layout.runs(slug).join(format!("refused.{}", document::extension(stage)))
}

/// The user's answers to the agent's questions, from their command or from the note of a retry.
pub(super) fn answers<'a>(workflow: &'a Workflow, record: &'a Record) -> Option<&'a str> {
    workflow.answers.as_deref().or(record.noted_answers.as_deref())
}

/// Blocks the PRD while an agent's questions have no answers. The note of a retry counts as answers.
pub fn require_answers(store: &Store, kind: &JobKind, record: &mut Record) -> StepResult<()> {
    if record.questions.is_empty() {
        return Ok(());
    }
    if let Some(note) = store.note(&record.id) {
        let noted = record.noted_answers.get_or_insert_default();
        if !noted.contains(&note) {
            *noted = format!("{noted}\n{note}").trim_start().to_owned();
        }
    }
    if kind.workflow().is_none_or(|workflow| answers(workflow, record).is_some()) {
        return Ok(());
    }
    let problem = Problem::new(
        format!("the agent has {} for you", count(record.questions.len(), "question", "questions")),
        "Run the same `ralphd prd` command again, on a terminal or with --answers FILE.",
    );
    Err(JobExit::Block(problem.with_output(Question::numbered_list(&record.questions).join("\n")), None))
}

impl Collector<'_> {
    /// Saves the document if it is acceptable, and returns whether it was.
    pub(super) fn save_document(
        &mut self,
        prd: &Prd,
        workflow: &Workflow,
        output: &AgentOutput,
        final_text: &str,
    ) -> Result<bool> {
        let layout = &self.context.layout;
        let stage = workflow.kind.stage();
        let written = output.files.get(&paths::document(stage)).map(|bytes| String::from_utf8_lossy(bytes));
        let written = written.filter(|text| !text.trim().is_empty());
        let questions = self.read_report(output).unwrap_or_default().questions;
        let may_ask = workflow.kind == WorkflowKind::Prd && answers(workflow, self.record).is_none();
        if may_ask && written.is_none() && !questions.is_empty() {
            self.record.questions = questions;
            return Ok(false);
        }

        // An agent that is a plain command may print the document instead of writing the file.
        let text = self.context.secrets.redact(written.as_deref().unwrap_or(final_text)).into_owned();
        let source = prd.next_story().map_or("", |story| &story.description);
        let refused = refused_file(layout, &self.record.id.slug, stage);
        let mut problems = document::problems(stage, &text, source);
        if problems.is_empty() {
            match document::save(layout, stage, &self.record.id.slug, &text) {
                Ok(path) => self.record.document = Some(layout.show(&path)),
                Err(error) => {
                    files::write_atomically(&refused, text.as_bytes())?;
                    return Err(error.context(format!("the document is kept in {}", layout.show(&refused))));
                }
            }
            return Ok(true);
        }

        if written.is_some() {
            files::write_atomically(&refused, text.as_bytes())?;
        } else {
            problems = vec![format!("nothing was written to {}", paths::document(stage).display())];
        }
        self.events.info(format!("The document is not accepted: {}", some_of(&problems, 3)));
        let note = format!("The document was not accepted. Fix this:\n- {}", problems.join("\n- "));
        self.record.feedback.push(Feedback::Note(note));
        Ok(false)
    }
}
