//! Gathers the facts that go into an agent's prompt.

use std::path::PathBuf;

use super::{document, paths};
use crate::config::{CheckLevel, Config};
use crate::layout::{FOLDER, Layout};
use crate::prd::{Prd, Story};
use crate::prompt::{Brief, NetworkBrief, SteeringBrief, WorkflowBrief};
use crate::state::{Record, Store};
use crate::workflow::JobKind;

/// Everything that a brief is made from. It needs no daemon and no sandbox.
pub struct BriefSource<'a> {
    pub layout: &'a Layout,
    pub store: &'a Store,
    pub config: &'a Config,
    /// The name of the target branch.
    pub target: &'a str,
    pub prd: &'a Prd,
    pub kind: &'a JobKind,
    pub record: &'a Record,
}

impl BriefSource<'_> {
    /// `level` says which checks the agent is told about.
    pub fn brief(&self, story: Option<&Story>, level: CheckLevel) -> Brief {
        let Self { config, prd, kind, record, .. } = *self;
        let mut protected = vec![format!("the rest of {FOLDER}/")];
        protected.extend_from_slice(&config.r#loop.never_touch);
        let workflow = kind.workflow().map(|workflow| {
            let output_path = to_text(paths::document(kind.stage()));
            WorkflowBrief::new(workflow, output_path, &record.questions, document::answers(workflow, record))
        });
        Brief {
            target: self.target.to_owned(),
            prd_path: to_text(paths::prd_copy(&record.id.slug)),
            progress_path: to_text(paths::progress_notes(&record.id.slug)),
            protected,
            checks: kind.checks(&config.checks, prd, level),
            network: NetworkBrief::new(config, record.attempt.refusals.iter().cloned().collect()),
            note: self.store.note(&record.id),
            feedback: record.feedback.iter().map(ToString::to_string).collect(),
            steering: self.steering(),
            workflow,
            ..Brief::new(prd, story)
        }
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
