//! The coding-agent CLIs behind one interface. An adapter describes a launch and reads output; it starts nothing.

mod choice;
mod host;
mod launch;
mod output;
mod providers;
mod secrets;
#[cfg(test)]
mod tests;
mod tools;

use jiff::tz::TimeZone;

pub(crate) use choice::{AgentPreference, Choice, choose, provider};
pub(crate) use host::Host;
pub(crate) use launch::{Launch, Request};
pub use output::{Activity, Ending, Outcome, Reader, Report, ends_with_sentinel};
pub(crate) use secrets::{credential_names, secrets};
pub(crate) use tools::codex_login::WriteBack;

use crate::config::{Config, Stage, Tool};
use crate::error::Problem;
use launch::Plan;
use output::JsonLines;
use tools::{amp, claude, claude_events, codex, command, opencode, pi};

/// How an agent will reach its model.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Access {
    /// The kind of credential and where it is from, never its value.
    pub credential: String,
    /// Whether the reported cost is only an estimate of what an API key would have paid.
    pub subscription: bool,
    pub warnings: Vec<String>,
    pub base_url: Option<String>,
}

impl Access {
    fn by(credential: impl Into<String>) -> Self {
        Self { credential: credential.into(), ..Self::default() }
    }

    fn by_subscription(credential: impl Into<String>) -> Self {
        Self { subscription: true, ..Self::by(credential) }
    }
}

/// Describes one run.
pub(crate) fn launch(request: &Request) -> Result<Launch, Problem> {
    plan(request).map(|(launch, _)| launch).map_err(Problem::without_hint)
}

/// The start-up check. It plans a run, so that what it reports is what a run gets.
pub(crate) fn access(config: &Config, host: &Host, tool: Tool, contained: bool) -> Result<Access, Problem> {
    let wish = AgentPreference { agent: Some(tool), model: None };
    let model = choose(config, host, Stage::Implement, wish, AgentPreference::default()).model;
    let model = model.as_deref();
    let request = Request { config, host, tool, model, contained, budget_usd: None, state_dir: "state".as_ref() };
    let (launch, mut access) = plan(&request).map_err(Problem::without_hint)?;
    if let Some(program) = launch.argv.first().filter(|program| !contained && host.lacks_program(program)) {
        return Err(Problem::new(
            format!("`{program}` is not on PATH"),
            "install it, or give its path in `agent.command`",
        ));
    }
    access.base_url = access.base_url.as_deref().map(launch::without_credentials);
    Ok(access)
}

fn plan(request: &Request) -> Result<(Launch, Access), String> {
    let mut plan = Plan::new(request);
    let access = match request.tool {
        Tool::Claude => claude::prepare(&mut plan),
        Tool::Codex => codex::prepare(&mut plan),
        Tool::Opencode => opencode::prepare(&mut plan),
        Tool::Pi => pi::prepare(&mut plan),
        Tool::Amp => amp::prepare(&mut plan),
        Tool::Command => command::prepare(&mut plan),
    }?;
    Ok((plan.finish(), access))
}

/// A reader for the output of one run that [`launch`] described.
pub(crate) fn reader(tool: Tool) -> Box<dyn Reader> {
    reader_in(tool, if tool == Tool::Codex { codex::ZONE } else { TimeZone::system() })
}

/// A reader for a CLI whose clock was in `zone`, which is how times without a zone are read.
pub fn reader_in(tool: Tool, zone: TimeZone) -> Box<dyn Reader> {
    match tool {
        Tool::Claude | Tool::Amp => JsonLines::<claude_events::Events>::boxed(zone),
        Tool::Codex => JsonLines::<codex::Events>::boxed(zone),
        Tool::Opencode => JsonLines::<opencode::Events>::boxed(zone),
        Tool::Pi => JsonLines::<pi::Events>::boxed(zone),
        Tool::Command => Box::new(command::Output::new(zone)),
    }
}
