//! The agents that a config names: the main one, its fallbacks, and the one that takes over a story that keeps failing.

use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::settings::settings;
use super::{AgentConfig, Tool};

settings! {
    /// An agent that works while another one's provider is paused.
    FallbackConfig {
        /// Its CLI. By default it is `agent.tool`.
        tool: Option<Tool> = None,
        /// Its model. It overrides the model of the story and `--model`.
        model: Option<String> = None,
        /// Like `agent.command`. An entry with the main agent's tool inherits that one's.
        command: Vec<String> = Vec::new(),
        /// Like `agent.args`. An entry with the main agent's tool and no `command` inherits that one's.
        args: Vec<String> = Vec::new(),
    }
}

settings! {
    /// A stronger agent, for a story that keeps failing.
    EscalateConfig {
        /// After how many unsuccessful runs on a story, or fixes at the gate, this agent takes over.
        after: u32 = 2,
        /// Its CLI. By default it is `agent.tool`.
        tool: Option<Tool> = None,
        /// Its model.
        model: Option<String> = None,
        /// Like `agent.command`.
        command: Vec<String> = Vec::new(),
        /// Like `agent.args`.
        args: Vec<String> = Vec::new(),
    }
}

/// How an agent is started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    pub tool: Tool,
    /// It is empty if the tool's usual program is meant.
    pub command: Vec<String>,
    pub args: Vec<String>,
}

impl Program {
    /// The name or the path of the executable.
    pub fn name(&self) -> &str {
        self.command.first().map_or(self.tool.name(), String::as_str)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentRole {
    Main,
    /// Its place in the list, from 1.
    Fallback(usize),
    Escalation,
}

impl AgentRole {
    /// Where the config names this agent.
    pub fn key(self) -> String {
        match self {
            Self::Main => "agent".to_owned(),
            Self::Fallback(number) => format!("agent.fallback, entry {number}"),
            Self::Escalation => "agent.escalate".to_owned(),
        }
    }
}

pub struct ConfiguredAgent<'a> {
    pub role: AgentRole,
    pub program: Program,
    pub model: Option<&'a str>,
}

impl AgentConfig {
    /// `agent.command` and `agent.args` were written for the configured tool, so no other tool gets them.
    pub fn program(&self, tool: Tool) -> Program {
        if tool == self.tool {
            Program { tool, command: self.command.clone(), args: self.args.clone() }
        } else {
            Program { tool, command: Vec::new(), args: Vec::new() }
        }
    }

    /// The main agent, then each fallback, then the escalation.
    pub fn all(&self) -> Vec<ConfiguredAgent<'_>> {
        let main = (AgentRole::Main, None, &self.model, &self.command, &self.args);
        let fallbacks = self.fallback.iter().zip(1..);
        let fallbacks = fallbacks.map(|(it, n)| (AgentRole::Fallback(n), it.tool, &it.model, &it.command, &it.args));
        let escalation =
            self.escalate.iter().map(|it| (AgentRole::Escalation, it.tool, &it.model, &it.command, &it.args));
        let entries = [main].into_iter().chain(fallbacks).chain(escalation);
        entries
            .map(|(role, tool, model, command, args)| {
                let mut program = self.program(tool.unwrap_or(self.tool));
                if !command.is_empty() {
                    program.command.clone_from(command);
                }
                if !command.is_empty() || !args.is_empty() {
                    program.args.clone_from(args);
                }
                ConfiguredAgent { role, program, model: model.as_deref() }
            })
            .collect()
    }

    /// The CLIs that an image has to have.
    pub fn installable_tools(&self) -> BTreeSet<Tool> {
        self.all().iter().map(|agent| agent.program.tool).filter(|tool| !tool.needs_command()).collect()
    }
}

/// Makes `tool` the agent of the merged `settings`, and removes what they say about the agent that it replaces.
pub(super) fn switch_tool(settings: &mut Table, tool: Tool) {
    let Value::Table(agent) = settings.entry("agent").or_insert_with(|| Table::new().into()) else { return };
    let replaced = agent.insert("tool".into(), tool.name().into());
    let stale_keys: &[&str] = match &replaced {
        Some(replaced) if replaced.as_str() == Some(tool.name()) => return,
        // `--tool command` has no program without `agent.command`, so it keeps one that does not start the other CLI.
        Some(replaced) if tool == Tool::Command && !starts_cli(agent, replaced) => {
            &["model", "models", "aliases", "args"]
        }
        Some(_) => &["model", "models", "aliases", "command", "args"],
        // Settings that name no tool are for the default one, or for the program that they name.
        None if tool == AgentConfig::default().tool || tool.needs_command() => return,
        // A model is kept, because one of Claude's is never sent to another tool.
        None => &["command", "args"],
    };
    agent.retain(|key, _| !stale_keys.contains(&key));
    // An entry without a tool, or with the replaced one, builds on the settings that are gone now.
    let is_independent = |entry: &Value| entry.get("tool").is_some_and(|tool| Some(tool) != replaced.as_ref());
    agent.retain(|key, value| key != "escalate" || is_independent(value));
    if let Some(Value::Array(fallbacks)) = agent.get_mut("fallback") {
        fallbacks.retain(is_independent);
    }
}

/// Whether `command` in the table `agent` starts the CLI of `tool`. With `acp`, it always does.
fn starts_cli(agent: &Table, tool: &Value) -> bool {
    let name = tool.as_str().unwrap_or_default();
    let mut words = agent.get("command").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    name == Tool::Acp.name() || words.any(|word| Path::new(word).ends_with(name))
}
