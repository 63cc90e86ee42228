//! The parts of a brief that only some jobs have.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::config::{Config, NetworkMode, RuntimeKind, TrajectoryGuard};
use crate::egress::Refusal;
use crate::git::Oid;
use crate::state::{GuardState, Question};
use crate::workflow::{Workflow, document};

#[derive(Default, Serialize)]
pub struct SteeringBrief {
    pub rules: Vec<String>,
    pub guidance: Option<String>,
    pub report_path: String,
    /// Whether this iteration is a reflection checkpoint.
    pub reflect: bool,
    pub reflect_instructions: Option<String>,
    pub guard: TrajectoryGuard,
    /// The notes on a drift that nobody has answered with a plan.
    pub drift: Option<String>,
    /// What the last agent planned for this one.
    pub plans: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct WorkflowBrief {
    /// The sentinel that says that nothing is left to do.
    pub last_line: Option<String>,
    /// Where a document is to be written.
    pub output_path: Option<String>,
    pub max_criteria: usize,
    /// What an earlier agent asked the user.
    pub questions: Vec<String>,
    pub answers: Option<String>,
}

impl WorkflowBrief {
    pub fn new(workflow: &Workflow, output_path: String, questions: &[Question], answers: Option<&str>) -> Self {
        Self {
            last_line: workflow.last_line(),
            output_path: workflow.kind.stage().writes_document().then_some(output_path),
            max_criteria: document::MAX_CRITERIA,
            questions: Question::numbered_list(questions),
            answers: answers.map(str::to_owned),
        }
    }
}

#[derive(Default, Serialize)]
pub struct ReviewBrief {
    /// The commit before the work.
    pub from: String,
    /// Absent where it is too long for a prompt.
    pub diff: Option<String>,
    /// Stories that the same work claims too.
    pub other_stories: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct NetworkBrief {
    /// Each service's name and image.
    pub services: Vec<(String, String)>,
    pub has_allowlist: bool,
    pub allowed: Vec<String>,
    pub refusals: Vec<String>,
}

impl NetworkBrief {
    pub fn new(config: &Config, refusals: &BTreeSet<Refusal>) -> Self {
        Self {
            services: config.services.iter().map(|(name, service)| (name.clone(), service.image.clone())).collect(),
            has_allowlist: config.network_mode() == NetworkMode::Allowlist,
            allowed: config.network.allow.iter().map(ToString::to_string).collect(),
            refusals: Refusal::describe_all(refusals),
        }
    }
}

#[derive(Default, Serialize)]
pub struct SandboxBrief {
    pub is_isolated: bool,
    pub time_limit: String,
    pub idle_limit: String,
    pub setup: Vec<String>,
    /// The files that setup and checks get, and agents do not.
    pub copied: Vec<String>,
    pub shown_env_files: Vec<String>,
}

impl SandboxBrief {
    pub fn new(config: &Config) -> Self {
        Self {
            is_isolated: config.runtime != RuntimeKind::Host,
            time_limit: config.limits.iteration.to_string(),
            idle_limit: config.limits.idle.to_string(),
            setup: config.setup.commands.iter().map(|command| command.run().to_owned()).collect(),
            copied: config.setup.copy.clone(),
            shown_env_files: config.agent.env_files.clone(),
        }
    }
}

/// The subjects of commits on the target.
#[derive(Default, Serialize)]
pub struct HistoryBrief {
    /// They show how the project writes its own.
    pub example_subjects: Vec<String>,
    /// What has reached the target since the branch began.
    pub landed: Vec<String>,
    pub more_landed: usize,
}

#[derive(Default, Serialize)]
pub struct GuardBrief {
    /// The commit before the change.
    pub from: String,
    pub findings: Vec<String>,
    /// What the target's tests print on the new code, if they fail there.
    pub output: String,
    pub diff: Option<String>,
    /// The reason that an agent gave for the findings.
    pub answer: Option<String>,
}

impl GuardBrief {
    pub fn new(state: &GuardState, from: Oid) -> Self {
        Self {
            from: from.to_string(),
            findings: state.findings.iter().map(|finding| format!("{}: {finding}", finding.level)).collect(),
            output: state.trial.as_ref().map(|trial| trial.output.trim().to_owned()).unwrap_or_default(),
            ..Self::default()
        }
    }
}
