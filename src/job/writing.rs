//! Jobs whose result is a document for the user. Nothing of theirs reaches a branch.

use std::path::PathBuf;

use anyhow::Result;

use super::Job;
use super::stop::{Flow, Stop};
use crate::error::Problem;
use crate::layout::FOLDER;
use crate::sandbox::AgentOutput;
use crate::text::{count, some_of};
use crate::workflow::{Workflow, WorkflowKind, document};

impl Job {
    /// Where the agent writes the document, in the worktree.
    pub(super) fn output_path(&self) -> PathBuf {
        PathBuf::from(FOLDER).join(format!("output.{}", document::extension(self.stage())))
    }

    /// The last version that was refused, which the next agent gets to mend.
    fn refused_file(&self) -> PathBuf {
        self.context.layout.runs(self.entry.slug()).join(format!("refused.{}", document::extension(self.stage())))
    }

    pub(super) fn output_handout(&self) -> Option<(PathBuf, Vec<u8>)> {
        let so_far = || std::fs::read(self.refused_file()).unwrap_or_default();
        self.stage().writes_document().then(|| (self.output_path(), so_far()))
    }

    /// Saves the document if it is acceptable, and returns whether it was.
    pub(super) fn take_document(&mut self, workflow: &Workflow, harvest: &AgentOutput, said: &str) -> Result<bool> {
        let (context, stage) = (self.context.clone(), self.stage());
        let written = harvest.files.get(&self.output_path()).map(|bytes| String::from_utf8_lossy(bytes));
        let written = written.filter(|text| !text.trim().is_empty());
        let questions = self.report_in(harvest).unwrap_or_default().questions;
        if written.is_none()
            && !questions.is_empty()
            && workflow.kind == WorkflowKind::Prd
            && workflow.answers.is_none()
        {
            self.record.questions = questions;
            return Ok(false);
        }
        // A plain command has nothing but its output to answer with.
        let text = context.secrets.redact(written.as_deref().unwrap_or(said)).into_owned();
        let source = self.prd.next_story().map_or("", |story| &story.description);
        let mut problems = document::problems(stage, &text, source);
        if problems.is_empty() {
            let path = match document::save(&context.layout, stage, self.entry.slug(), &text) {
                Ok(path) => path,
                Err(error) => {
                    crate::files::write_atomically(&self.refused_file(), text.as_bytes())?;
                    let kept = context.layout.show(&self.refused_file());
                    return Err(error.context(format!("the document is kept in {kept}")));
                }
            };
            self.record.document = Some(context.layout.show(&path));
            return Ok(true);
        } else if written.is_some() {
            crate::files::write_atomically(&self.refused_file(), text.as_bytes())?;
        } else {
            problems = vec![format!("nothing was written to {}", self.output_path().display())];
        }
        self.events.info(format!("The document is not accepted: {}", some_of(&problems, 3)));
        self.record.feedback.push(format!("The document was not accepted. Mend this:\n- {}", problems.join("\n- ")));
        Ok(false)
    }

    /// No agent runs while its questions wait for the user. The note of a retry answers them too.
    pub(super) fn require_answers(&mut self) -> Flow<()> {
        if let Some(note) = self.context.store.note(&self.entry.id).filter(|_| !self.record.questions.is_empty()) {
            let answers = self.record.noted_answers.get_or_insert_default();
            if !answers.contains(&note) {
                *answers = format!("{answers}\n{note}").trim_start().to_owned();
            }
        }
        let questions = &self.record.questions;
        if questions.is_empty() || self.workflow().is_none_or(|workflow| workflow.answers.is_some()) {
            return Ok(());
        }
        let reason = format!("the agent has {} for you", count(questions.len(), "question", "questions"));
        let advice = "Run the same `ralphd prd` command again, on a terminal or with --answers FILE.";
        let listed: Vec<_> = questions.iter().enumerate().map(|(at, question)| question.numbered(at)).collect();
        Err(Stop::Block(Problem::new(reason, advice).with_output(listed.join("\n")), None))
    }
}
