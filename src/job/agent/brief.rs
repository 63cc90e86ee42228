//! Gathers the facts that go into an agent's prompt.

use std::path::PathBuf;

use anyhow::Result;

use super::{document, paths};
use crate::config::{CheckLevel, Config, GuardMode};
use crate::git::{CommitInfo, Oid, Repo};
use crate::landing::message::PRD_TRAILER;
use crate::layout::{FOLDER, Layout};
use crate::prd::{Prd, Story};
use crate::prompt::{Brief, HistoryBrief, NetworkBrief, SandboxBrief, SteeringBrief, WorkflowBrief};
use crate::state::{Feedback, Record, Store};
use crate::text::{one_line, shorten};
use crate::workflow::JobKind;

const EXAMPLE_SUBJECTS: usize = 5;
const MAX_LANDED: usize = 15;

/// Everything that a brief is made from. It needs no daemon and no sandbox.
pub struct BriefSource<'a> {
    pub repo: &'a Repo,
    pub layout: &'a Layout,
    pub store: &'a Store,
    pub config: &'a Config,
    /// The name of the target branch.
    pub target: &'a str,
    pub target_commit: Oid,
    pub prd: &'a Prd,
    pub kind: &'a JobKind,
    pub record: &'a Record,
}

impl BriefSource<'_> {
    /// `level` says which checks the agent is told about.
    pub fn brief(&self, story: Option<&Story>, level: CheckLevel) -> Result<Brief> {
        let Self { config, prd, kind, record, .. } = *self;
        let mut protected = vec![format!("the rest of {FOLDER}/")];
        protected.extend_from_slice(&config.r#loop.never_touch);
        let workflow = kind.workflow().map(|workflow| {
            let output_path = to_text(paths::document(kind.stage()));
            WorkflowBrief::new(workflow, output_path, &record.questions, document::answers(workflow, record))
        });
        let checks = kind.checks(&config.checks, prd, level);
        let mut later_checks = kind.checks(&config.checks, prd, CheckLevel::Gate);
        later_checks.retain(|check| !checks.contains(check));
        let is_retry = story.is_some_and(|story| record.attempt.last_story.as_ref() == Some(&story.id));
        Ok(Brief {
            is_retry: is_retry && workflow.is_none(),
            sandbox: SandboxBrief::new(config),
            history: self.history()?,
            target: self.target.to_owned(),
            prd_path: to_text(paths::prd_copy(&record.id.slug)),
            progress_path: to_text(paths::progress_notes(&record.id.slug)),
            protected,
            checks,
            later_checks,
            is_guarded: config.guard_mode() == GuardMode::Hold,
            network: NetworkBrief::new(config, &record.attempt.refusals),
            caveats: self.caveats(),
            notes: record.notes_with(self.store.note(&record.id)),
            feedback: record.feedback.iter().map(|feedback| self.describe(feedback)).collect(),
            steering: self.steering(),
            workflow,
            ..Brief::new(prd, story)
        })
    }

    fn caveats(&self) -> Vec<String> {
        let account = &self.record.account;
        account.caveats.iter().chain(&account.doubts).map(|caveat| shorten(caveat, 200).into_owned()).collect()
    }

    fn describe(&self, feedback: &Feedback) -> String {
        match (feedback, &self.record.attempt.last_failure) {
            (Feedback::FailedRun, Some(cause)) => format!("{feedback} ralphd saw this: {cause}"),
            _ => feedback.to_string(),
        }
    }

    fn history(&self) -> Result<HistoryBrief> {
        let Self { repo, target_commit, record, .. } = *self;
        let subject = |commit: &CommitInfo| shorten(&one_line(commit.subject()), 120).into_owned();
        let examples = repo.recent_commits_without(target_commit, PRD_TRAILER, EXAMPLE_SUBJECTS)?;
        let mut landed = Vec::new();
        if let Some(start) = record.tips.start
            && repo.has_commit(start)?
        {
            landed = repo.commits(target_commit, start)?;
            landed.retain(|commit| !commit.is_merge);
        }
        Ok(HistoryBrief {
            example_subjects: examples.iter().map(subject).collect(),
            landed: landed.iter().take(MAX_LANDED).map(subject).collect(),
            more_landed: landed.len().saturating_sub(MAX_LANDED),
        })
    }

    fn steering(&self) -> SteeringBrief {
        let settings = &self.config.r#loop;
        let steering = &self.record.steering;
        SteeringBrief {
            rules: settings.rules.clone(),
            guidance: settings.guidance.clone().filter(|text| !text.trim().is_empty()),
            report_path: to_text(paths::report()),
            reflect: steering.iterations_until_reflection(settings) == Some(0),
            reflect_instructions: settings.reflect_instructions.clone(),
            guard: settings.trajectory_guard,
            drift: steering.unanswered_drift.clone(),
            plans: steering.plans.clone(),
        }
    }
}

fn to_text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}
