//! Which CLI and which model do a piece of work.

use super::Host;
use super::tools::claude;
use crate::config::{Config, Stage, Tool};

/// What a PRD or a story names.
#[derive(Clone, Copy, Debug, Default)]
pub struct AgentPreference<'a> {
    pub agent: Option<Tool>,
    pub model: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub tool: Tool,
    /// `None` leaves it to the CLI.
    pub model: Option<String>,
}

/// The first model that fits the tool, of: `--model`, the story's, the PRD's, the stage's, `agent.model`, and Claude
/// Code's own setting.
pub fn choose(config: &Config, host: &Host, stage: Stage, prd: AgentPreference, story: AgentPreference) -> Choice {
    let agent = &config.agent;
    let prd_tool = prd.agent.unwrap_or(agent.tool);
    let tool = story.agent.unwrap_or(prd_tool);
    // Each name, with the tool that its author had in mind.
    let names = [
        (config.forced_model.as_deref(), agent.tool),
        (story.model, tool),
        (prd.model, prd_tool),
        (agent.models.get(&stage).map(String::as_str), agent.tool),
        (agent.model.as_deref(), agent.tool),
    ];
    let model = names.into_iter().find_map(|(name, meant_for)| {
        let name = name.map(str::trim).filter(|name| !name.is_empty())?;
        let alias = agent.aliases.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
        // An alias that gives `opus` a meaning for another tool does not take it from Claude Code.
        let meant_for_alias = if is_claudes(name) && tool == Tool::Claude { agent.tool } else { meant_for };
        let aliased = alias.map(|(_, model)| model.as_str()).filter(|model| fits(model, meant_for_alias, tool));
        aliased.or(fits(name, meant_for, tool).then_some(name)).map(String::from)
    });
    Choice { tool, model: model.or_else(|| (tool == Tool::Claude).then(|| claude::default_model(host)).flatten()) }
}

fn fits(model: &str, meant_for: Tool, tool: Tool) -> bool {
    match tool {
        Tool::Claude => meant_for == tool || is_claudes(model),
        Tool::Command => meant_for == tool,
        Tool::Codex | Tool::Opencode | Tool::Pi => meant_for == tool && !is_claudes(model),
        Tool::Amp => false,
    }
}

/// A name as Claude Code spells it. `anthropic/claude-…` is the spelling of tools with many providers.
fn is_claudes(model: &str) -> bool {
    let model = model.to_lowercase();
    let family = ["opus", "sonnet", "haiku", "claude"].iter().any(|family| model.starts_with(family));
    model.starts_with("arn:aws:bedrock") || (!model.contains('/') && (family || model.contains("anthropic.claude")))
}

/// The key under which slots pause together.
pub fn provider(choice: &Choice) -> String {
    match (choice.tool, choice.model.as_deref().and_then(|model| model.split_once('/'))) {
        (Tool::Opencode | Tool::Pi, Some((provider, _))) => format!("{}/{provider}", choice.tool),
        (tool, _) => tool.name().into(),
    }
}
