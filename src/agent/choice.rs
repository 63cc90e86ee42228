//! Chooses the CLI and the model for a run.

use super::Host;
use super::tools::claude_settings;
use crate::config::{AgentConfig, AgentRole, Config, ConfiguredAgent, Program, Stage, Tool};
use crate::error::Problem;
use crate::text::one_line;

pub const MODEL_FLAG: &str = "--model";

/// The agent and the model that a PRD or a story asks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct AgentPreference<'a> {
    pub agent: Option<Tool>,
    pub model: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub role: AgentRole,
    pub program: Program,
    /// `None` lets the CLI choose.
    pub model: Option<String>,
    /// The flag, the setting or the file that named the model.
    pub model_source: &'static str,
    /// All runs with the same provider pause together.
    pub provider: String,
}

impl Choice {
    fn new(
        config: &Config,
        host: &Host,
        role: AgentRole,
        program: Program,
        named: Option<(&str, &'static str)>,
    ) -> Self {
        let named = named.map(|(model, source)| (model.to_owned(), source));
        let of_cli = || if program.tool == Tool::Claude { claude_settings::default_model(host) } else { None };
        let (model, model_source) = named.or_else(of_cli).unzip();
        let provider = provider(&config.agent, &program, model.as_deref());
        Self { role, program, model, model_source: model_source.unwrap_or_default(), provider }
    }

    /// The choice for a run whose PRD and story ask for nothing.
    pub fn usual(config: &Config, host: &Host, stage: Stage) -> Self {
        choose(config, host, stage, AgentPreference::default(), AgentPreference::default())
    }

    /// The main agent, then each fallback, then the escalation.
    pub fn all(config: &Config, host: &Host) -> Vec<Self> {
        let of_entry = |ConfiguredAgent { role, program, model }| {
            if role == AgentRole::Main {
                return Self::usual(config, host, Stage::Implement);
            }
            let agent = &config.agent;
            let own = model.and_then(|name| resolve(agent, name.trim(), program.tool, program.tool));
            let main_model = agent.model.as_deref().filter(|_| program.command == agent.program(program.tool).command);
            let inherited = || resolve(agent, main_model?.trim(), agent.tool, program.tool);
            let named = own.map(|model| (model, "its own setting")).or_else(|| Some((inherited()?, "agent.model")));
            Self::new(config, host, role, program, named)
        };
        config.agent.all().into_iter().map(of_entry).collect()
    }

    pub fn fallbacks(config: &Config, host: &Host) -> impl Iterator<Item = Self> + use<> {
        let all = if config.agent.fallback.is_empty() { Vec::new() } else { Self::all(config, host) };
        all.into_iter().filter(|choice| matches!(choice.role, AgentRole::Fallback(_)))
    }

    /// The first agent whose provider is not paused, of this one and the fallbacks. If all are, it is this one.
    pub fn or_fallback(&self, config: &Config, host: &Host, is_paused: impl Fn(&str) -> bool) -> Self {
        let is_free = |choice: &Self| !is_paused(&choice.provider);
        let fallback = if is_free(self) { None } else { Self::fallbacks(config, host).find(is_free) };
        fallback.unwrap_or_else(|| self.clone())
    }

    pub fn tool(&self) -> Tool {
        self.program.tool
    }

    /// For example `codex (gpt-5)`.
    pub fn label(&self) -> String {
        let name = if self.tool().needs_command() { self.program.name() } else { self.tool().name() };
        let model = self.model.as_ref().map(|model| format!(" ({model})")).unwrap_or_default();
        one_line(&format!("{name}{model}")).into_owned()
    }
}

/// The model is the first of these that suits the tool: `--model`, the story's, the PRD's, the stage's,
/// `agent.model`, and Claude Code's own setting.
pub fn choose(config: &Config, host: &Host, stage: Stage, prd: AgentPreference, story: AgentPreference) -> Choice {
    let agent = &config.agent;
    let prd_tool = prd.agent.unwrap_or(agent.tool);
    let tool = story.agent.unwrap_or(prd_tool);
    // Each model name comes with the tool that it was written for.
    let candidates = [
        (config.forced_model.as_deref(), agent.tool, MODEL_FLAG),
        (story.model, tool, "the story"),
        (prd.model, prd_tool, "the PRD"),
        (agent.models.get(&stage).map(String::as_str), agent.tool, "agent.models"),
        (agent.model.as_deref(), agent.tool, default_source(config)),
    ];
    let named = candidates
        .into_iter()
        .find_map(|(name, written_for, source)| Some((resolve(agent, name?.trim(), written_for, tool)?, source)));
    Choice::new(config, host, AgentRole::Main, agent.program(tool), named)
}

fn default_source(config: &Config) -> &'static str {
    if config.is_model_from_variable { "RALPH_MODEL" } else { "agent.model" }
}

/// Refuses a model that `--model`, a fallback or the escalation names, if its agent cannot use it. The same fault in
/// `agent.model` is only returned as a warning.
pub fn check_models(config: &Config) -> Result<Option<Problem>, Problem> {
    let mut warning = None;
    for ConfiguredAgent { role, program: Program { tool, .. }, model } in config.agent.all() {
        let Some(model) = model.map(str::trim).filter(|model| !model.is_empty()) else { continue };
        if resolve(&config.agent, model, tool, tool).is_some() {
            continue;
        }
        let hint = match tool {
            Tool::Amp => "remove the model, and put `--mode` in the agent's arguments",
            Tool::Codex => "choose an OpenAI model, or use the tool claude",
            _ => "include the provider, like anthropic/claude-sonnet-4-5",
        };
        let problem = Problem::new(format!("{tool} cannot use the model `{}`", one_line(model)), hint);
        match role {
            AgentRole::Main if config.forced_model.is_some() => return Err(problem.with_context(MODEL_FLAG)),
            AgentRole::Main => warning = Some(problem.with_context(format!("{} is not used", default_source(config)))),
            _ => return Err(problem.with_context(role.key())),
        }
    }
    Ok(warning)
}

/// The model that `name` stands for, if `tool` can use it. An alias comes before the name itself.
fn resolve<'a>(agent: &'a AgentConfig, name: &'a str, written_for: Tool, tool: Tool) -> Option<&'a str> {
    if name.is_empty() {
        return None;
    }
    // An alias can give `opus` a meaning for the configured tool. Claude Code must still get its own `opus`.
    let alias_written_for = if is_claude_model(name) && tool == Tool::Claude { agent.tool } else { written_for };
    if let Some((_, model)) = agent.aliases.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name))
        && suits(model, alias_written_for, tool)
    {
        return Some(model);
    }
    suits(name, written_for, tool).then_some(name)
}

fn suits(model: &str, written_for: Tool, tool: Tool) -> bool {
    match tool {
        Tool::Claude => written_for == tool || is_claude_model(model),
        Tool::Command | Tool::Acp => written_for == tool,
        Tool::Codex | Tool::Opencode | Tool::Pi => written_for == tool && !is_claude_model(model),
        Tool::Amp => false,
    }
}

/// Whether `model` is spelled as Claude Code spells it. Tools with many providers write `anthropic/claude-…` instead.
fn is_claude_model(model: &str) -> bool {
    let model = model.to_lowercase();
    let has_family = ["opus", "sonnet", "haiku", "claude"].iter().any(|family| model.starts_with(family));
    model.starts_with("arn:aws:bedrock") || (!model.contains('/') && (has_family || model.contains("anthropic.claude")))
}

/// A tool that the config starts in several ways may reach another provider with each, so all but the first get a
/// number.
fn provider(agent: &AgentConfig, program: &Program, model: Option<&str>) -> String {
    let tool = program.tool;
    // A story may name the tool, and then gets its usual program.
    let mut ways = vec![agent.program(tool)];
    ways.retain(|usual| !(tool.needs_command() && usual.command.is_empty()));
    for other in agent.all() {
        if other.program.tool == tool && !ways.contains(&other.program) {
            ways.push(other.program);
        }
    }
    let name = match ways.iter().position(|way| way == program) {
        Some(index @ 1..) => format!("{tool}-{}", index + 1),
        _ => tool.name().to_owned(),
    };
    match (tool, model.and_then(|model| model.split_once('/'))) {
        (Tool::Opencode | Tool::Pi, Some((provider, _))) => format!("{name}/{provider}"),
        _ => name,
    }
}
