//! The parts of a brief that only some jobs have.

use serde::Serialize;

use crate::config::{Config, NetworkMode, TrajectoryGuard};
use crate::state::Question;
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
    pub fn new(config: &Config, refusals: Vec<String>) -> Self {
        Self {
            services: config.services.iter().map(|(name, service)| (name.clone(), service.image.clone())).collect(),
            has_allowlist: config.network_mode() == NetworkMode::Allowlist,
            allowed: config.network.allow.iter().map(ToString::to_string).collect(),
            refusals,
        }
    }
}
