//! The coding-agent CLIs behind one interface. An adapter describes a launch and parses output. It starts no process.

pub(crate) mod acp;
mod choice;
mod host;
mod launch;
mod output;
mod providers;
mod routes;
mod secrets;
#[cfg(test)]
mod tests;
mod tools;

use jiff::tz::TimeZone;

pub(crate) use choice::{AgentPreference, Choice, MODEL_FLAG, check_models, choose};
pub(crate) use host::Host;
pub(crate) use launch::{Launch, Request};
pub use output::{Activity, Ending, Outcome, Reader, Report, ends_with_sentinel};
pub(crate) use routes::ModelRoutes;
pub(crate) use secrets::{credential_names, secrets};
pub(crate) use tools::claude_settings::{explain_denial, find_disabled_bypass};
pub(crate) use tools::codex_login::WriteBack;

use crate::config::{AgentRole, Config, Tool};
use crate::error::Problem;
use launch::LaunchBuilder;
use output::JsonLinesReader;
use tools::{amp, claude, claude_events, codex, command, opencode, pi};

/// How an agent will reach its model.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Access {
    /// The kind of credential and where it comes from, but never its value.
    pub credential: String,
    /// Whether the reported cost is only an estimate of what an API key would have paid.
    pub subscription: bool,
    /// What the user should know, although it does not stop a run.
    pub warnings: Vec<Problem>,
    pub base_url: Option<String>,
    /// Whether the gateway holds the credential, so that the container does not.
    pub is_behind_gateway: bool,
}

impl Access {
    fn new(credential: impl Into<String>) -> Self {
        Self { credential: credential.into(), ..Self::default() }
    }

    fn by_subscription(credential: impl Into<String>) -> Self {
        Self { subscription: true, ..Self::new(credential) }
    }

    fn warn(&mut self, problem: Problem) {
        self.warnings.push(problem);
    }
}

/// Describes one run.
pub(crate) fn launch(request: &Request) -> Result<Launch, Problem> {
    let (launch, _) = prepare(request)?;
    Ok(launch)
}

/// Checks each agent that the config names, the main one first.
pub(crate) fn check_all(config: &Config, host: &Host, is_isolated: bool) -> Result<Vec<(Choice, Access)>, Problem> {
    let model_warning = check_models(config)?;
    let mut checked: Vec<(Choice, Access)> = Vec::new();
    for choice in Choice::all(config, host) {
        let role = choice.role;
        let name_entry =
            |problem: Problem| if role == AgentRole::Main { problem } else { problem.with_context(role.key()) };
        let mut access = access(config, host, &choice, is_isolated).map_err(name_entry)?;
        access.warnings.retain(|warning| checked.iter().all(|(_, earlier)| !earlier.warnings.contains(warning)));
        let shares_provider = checked.iter().any(|(earlier, _)| earlier.provider == choice.provider);
        match role {
            AgentRole::Main => access.warnings.extend(model_warning.clone()),
            AgentRole::Fallback(_) if shares_provider => access.warn(name_entry(Problem::new(
                format!(
                    "it uses {} like an earlier agent in the list, so both pause at the same time",
                    choice.provider
                ),
                "choose another tool, or a model from another provider",
            ))),
            _ => {}
        }
        checked.push((choice, access));
    }
    Ok(checked)
}

/// Checks that an agent can be started and can reach its model. It prepares a real launch, so that it reports exactly
/// what a run would get.
pub(crate) fn access(config: &Config, host: &Host, choice: &Choice, is_isolated: bool) -> Result<Access, Problem> {
    let (state_dir, work_dir) = ("state".as_ref(), "work".as_ref());
    let (program, model) = (&choice.program, choice.model.as_deref());
    let request = Request { config, host, program, model, is_isolated, budget_usd: None, state_dir, work_dir };
    let (launch, mut access) = prepare(&request)?;
    if !is_isolated
        && let Some(program) = launch.argv.first()
        && host.lacks_program(program)
    {
        let hint = "install it, or give its path in `agent.command`";
        return Err(Problem::new(format!("`{program}` is not on PATH"), hint));
    }
    access.base_url = access.base_url.as_deref().map(launch::without_credentials);
    access.is_behind_gateway = launch.routes.keep_keys_outside();
    if access.is_behind_gateway {
        access.credential += ", which the gateway keeps out of the container";
    } else if config.has_slot_network() && choice.tool() != Tool::Command {
        let reason = if config.gateway.enabled { "the gateway does not support it" } else { "the gateway is off" };
        access.credential += &format!(", which goes into the container because {reason}");
    }
    if config.limits.tokens_per_run.is_some() && launch.routes.gateway.is_empty() {
        access.warn(Problem::new(
            "limits.tokens_per_run has no effect, because this agent does not use the gateway",
            "use an API key, and set network.mode to \"open\" or \"allowlist\"",
        ));
    }
    Ok(access)
}

fn prepare(request: &Request) -> Result<(Launch, Access), Problem> {
    let mut builder = LaunchBuilder::new(request);
    let access = match request.program.tool {
        Tool::Claude => claude::prepare(&mut builder),
        Tool::Codex => codex::prepare(&mut builder),
        Tool::Opencode => opencode::prepare(&mut builder),
        Tool::Pi => pi::prepare(&mut builder),
        Tool::Amp => amp::prepare(&mut builder),
        Tool::Command => command::prepare(&mut builder),
        Tool::Acp => acp::prepare(&mut builder),
    }?;
    Ok((builder.build(), access))
}

/// A reader for the output of one run that [`launch`] described.
pub(crate) fn reader(tool: Tool) -> Box<dyn Reader> {
    reader_in(tool, if tool == Tool::Codex { codex::ZONE } else { TimeZone::system() })
}

/// Like [`reader`], for a CLI that ran in the time zone `zone`. A time that names no zone is read in that one.
pub fn reader_in(tool: Tool, zone: TimeZone) -> Box<dyn Reader> {
    match tool {
        Tool::Claude | Tool::Amp => JsonLinesReader::boxed(claude_events::ClaudeParser, zone),
        Tool::Codex => JsonLinesReader::boxed(codex::CodexParser, zone),
        Tool::Opencode => JsonLinesReader::boxed(opencode::OpencodeParser::default(), zone),
        Tool::Pi => JsonLinesReader::boxed(pi::PiParser, zone),
        Tool::Acp => JsonLinesReader::boxed(acp::AcpParser::default(), zone),
        Tool::Command => Box::new(command::PlainTextReader::new(zone)),
    }
}
