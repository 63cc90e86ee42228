//! Chooses the CLI and the model for a run.

use super::Host;
use super::tools::claude;
use crate::config::{AgentConfig, Config, Stage, Tool};

/// The agent and the model that a PRD or a story asks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct AgentPreference<'a> {
    pub agent: Option<Tool>,
    pub model: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub tool: Tool,
    /// `None` lets the CLI choose.
    pub model: Option<String>,
}

/// The model is the first of these that suits the tool: `--model`, the story's, the PRD's, the stage's,
/// `agent.model`, and Claude Code's own setting.
pub fn choose(config: &Config, host: &Host, stage: Stage, prd: AgentPreference, story: AgentPreference) -> Choice {
    let agent = &config.agent;
    let prd_tool = prd.agent.unwrap_or(agent.tool);
    let tool = story.agent.unwrap_or(prd_tool);
    // Each model name comes with the tool that it was written for.
    let candidates = [
        (config.forced_model.as_deref(), agent.tool),
        (story.model, tool),
        (prd.model, prd_tool),
        (agent.models.get(&stage).map(String::as_str), agent.tool),
        (agent.model.as_deref(), agent.tool),
    ];
    let model = candidates.into_iter().find_map(|(name, written_for)| resolve(agent, name?.trim(), written_for, tool));
    let model = match model {
        Some(model) => Some(model.to_owned()),
        None if tool == Tool::Claude => claude::default_model(host),
        None => None,
    };
    Choice { tool, model }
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
        Tool::Command => written_for == tool,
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

/// The name of the provider that a run uses. All slots with the same provider pause together.
pub fn provider(choice: &Choice) -> String {
    match (choice.tool, choice.model.as_deref().and_then(|model| model.split_once('/'))) {
        (Tool::Opencode | Tool::Pi, Some((provider, _))) => format!("{}/{provider}", choice.tool),
        (tool, _) => tool.name().into(),
    }
}
