//! The settings of the guard, which keeps agents from making the tests and the checks weaker.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::settings;
use super::{Config, Tool};

settings! {
    /// What happens to a branch that makes the tests or the checks weaker.
    GuardConfig {
        /// By default `hold`, or `note` for the agent `command`.
        mode: Option<GuardMode> = None,
        /// More files whose every change counts, in `.gitignore` syntax.
        paths: Vec<String> = Vec::new(),
        /// Files that the guard does not read, in `.gitignore` syntax.
        ignore: Vec<String> = Vec::new(),
        /// Lets a fresh agent decide whether the PRD asks for the change. Without it, the owner always decides.
        audit: bool = true,
        /// Also runs new tests on the old code, and notes it if they pass there.
        prove_tests: bool = false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GuardMode {
    Hold,
    Note,
    Off,
}

impl Config {
    /// The user's own program may not know the stage `audit`, so its work is not held unless they ask for that.
    pub fn guard_mode(&self) -> GuardMode {
        self.guard.mode.unwrap_or(if self.agent.tool == Tool::Command { GuardMode::Note } else { GuardMode::Hold })
    }
}
