//! The JSON schema of a PRD in its native shape, for editors and for agents that write one.
#![expect(dead_code, reason = "these types exist for their schema")]

use schemars::{JsonSchema, Schema};

use super::MAX_STORIES;
use crate::config::Tool;

pub fn schema() -> Schema {
    schemars::schema_for!(Prd)
}

/// A piece of work for ralphd. All its stories land together. Other keys are kept, and shown to the agent.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Prd {
    project: Option<String>,
    /// The overall goal of the stories.
    description: Option<String>,
    /// Run from the repository's root, in place of `checks.fast` and `checks.full`.
    quality_checks: Option<Commands>,
    /// Where the agent is told to work.
    working_directory: Option<String>,
    /// Names of PRDs that must land first, with or without their timestamps.
    depends_on: Option<Vec<String>>,
    agent: Option<Tool>,
    model: Option<String>,
    #[schemars(length(min = 1, max = MAX_STORIES))]
    user_stories: Vec<Story>,
    /// Reserved for the options of ralphd's own kinds of job.
    ralphd: Option<serde_json::Map<String, serde_json::Value>>,
}

/// One shell command, or several that must all pass.
#[derive(JsonSchema)]
#[serde(untagged)]
enum Commands {
    One(String),
    Several(Vec<String>),
}

/// What one fresh agent does in one run.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Story {
    /// Unique in this file.
    #[schemars(length(min = 1))]
    id: String,
    title: String,
    description: Option<String>,
    acceptance_criteria: Option<Vec<String>>,
    /// The lowest number runs first.
    priority: Option<f64>,
    /// Set by ralphd once the checks have passed.
    passes: bool,
    /// Runs `checks.full` after this story too.
    e2e_checkpoint: Option<bool>,
    agent: Option<Tool>,
    model: Option<String>,
    /// Ids of stories that must pass first.
    depends_on: Option<Vec<String>>,
    notes: Option<String>,
}
