//! The settings of the guard, which keeps agents from making the tests and the checks weaker.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::settings;
use super::{Config, Tool};

settings! {
    /// What happens to a branch that makes the tests or the checks weaker.
    GuardConfig {
        /// `hold` stops the branch until it is approved, and `note` lands it with the findings. By default it is
        /// `hold`, or `note` for `agent.tool = "command"`, whose program may not know the stage `audit`.
        mode: Option<GuardMode> = None,
        /// Patterns for more files. Any change to one of them stops the branch.
        paths: Vec<String> = Vec::new(),
        /// Patterns for files that the guard does not read. This overrides `guard.paths`.
        ignore: Vec<String> = Vec::new(),
        /// Lets a fresh agent decide whether the PRD asks for the change. With `false`, you always decide.
        audit: bool = true,
        /// Also runs new tests on the old code, and adds a note if they all pass there.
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
