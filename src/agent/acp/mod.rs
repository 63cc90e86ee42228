//! Any agent that speaks the Agent Client Protocol (ACP) on its stdin and stdout.
//!
//! [`converse`] is ralphd's side of the conversation. The parser reads the agent's side, like any other CLI's output.

mod client;
mod events;

pub(crate) use client::{Turn, converse};
pub(super) use events::AcpParser;

use super::Access;
use super::launch::LaunchBuilder;
use super::providers::PROVIDERS;
use crate::error::Problem;

pub(super) fn prepare(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    builder.require_command()?;
    let patterns: Vec<&str> = builder.request.config.agent.env.iter().map(String::as_str).collect();
    let passed_on: Vec<&str> = builder.host.matching(&patterns).map(|(name, _)| name).collect();
    // The agent may reach each provider whose key it gets.
    for provider in PROVIDERS.iter().filter(|provider| provider.key_variables.iter().any(|key| passed_on.contains(key)))
    {
        builder.routes.allow_url(provider.url);
    }
    let source =
        if builder.request.is_isolated { "what agent.env names" } else { "whatever the agent finds by itself" };
    Ok(Access::new(source))
}
