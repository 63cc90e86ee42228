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
use crate::text::some_of;

pub(super) fn prepare(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    builder.require_command()?;
    let patterns: Vec<&str> = builder.request.config.agent.env.iter().map(String::as_str).collect();
    let passed_on: Vec<&str> = builder.host.matching(&patterns).map(|(name, _)| name).collect();
    // The agent may reach each provider whose key it gets.
    for provider in PROVIDERS.iter().filter(|provider| provider.key_variables.iter().any(|key| passed_on.contains(key)))
    {
        builder.routes.allow_url(provider.url);
    }
    if !builder.request.is_isolated {
        return Ok(Access::new("whatever the agent finds automatically"));
    }
    if !passed_on.is_empty() {
        return Ok(Access::new(format!("the variables in agent.env ({})", some_of(&passed_on, 5))));
    }
    let mut access = Access::new("none");
    access.warn(Problem::new(
        format!("{} gets no key, because none of the variables in agent.env is set", builder.request.program.name()),
        "if it needs one, export the key and add its variable to agent.env",
    ));
    Ok(access)
}
