//! Finds settings that parse but cannot work.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use super::{
    AgentRole, Config, ConfiguredAgent, ContainerConfig, EscalateConfig, LimitsConfig, MessageTemplate, NetworkMode,
    RuntimeKind, ServiceConfig, Size,
};
use crate::error::Problem;
use crate::patterns::Patterns;
use crate::text;

pub const MAX_WORKERS: usize = 256;

const ABOVE_ZERO: &str = "must be more than 0";
const INSIDE_REPOSITORY: &str = "takes paths inside the repository, relative to its root";

pub struct InvalidSetting {
    pub key: String,
    /// Its cause continues a sentence that starts with the key.
    pub problem: Problem,
}

type Validation = Result<(), InvalidSetting>;

/// Checks the values that can be wrong in one file alone. The first invalid one is reported.
pub fn check_values(config: &Config) -> Validation {
    let Config { notify, kubernetes, setup, .. } = config;
    let is_webhook = |url: &str| ["http://", "https://", "$"].iter().any(|start| url.starts_with(start));
    require("notify.webhook", notify.webhook.as_deref().is_none_or(is_webhook), "takes an http(s) URL, or \"$NAME\"")?;
    require("notify.timeout", !notify.timeout.0.is_zero(), ABOVE_ZERO)?;
    require("workers", (1..=MAX_WORKERS).contains(&config.workers), &format!("must be between 1 and {MAX_WORKERS}"))?;
    require("poll", !config.poll.0.is_zero(), ABOVE_ZERO)?;
    require("agent.escalate.after", config.agent.escalate.as_ref().is_none_or(|it| it.after > 0), ABOVE_ZERO)?;
    check_container(&config.container)?;
    for (name, service) in &config.services {
        check_service(name, service)?;
    }
    for (model, price) in &config.prices {
        if model.contains('*') || model.trim().is_empty() || model.ends_with('/') {
            let cause = format!("has `{}`, which is not a model name", text::one_line(model));
            return invalid("prices", Problem::new(cause, "use the start of the name, like [prices.\"gpt-5\"]"));
        }
        let mut parts = [Some(price.input), Some(price.output), price.cache_read, price.cache_write].into_iter();
        let is_valid = parts.all(|part| part.is_none_or(|usd| usd.is_finite() && usd >= 0.0));
        require("prices", is_valid, &format!("has a price below 0 for `{}`", text::one_line(model)))?;
    }
    check_env(&config.env)?;
    check_variable_names("setup.env", &setup.env)?;
    check_variable_names("checks.env", &config.checks.env)?;
    require("kubernetes.orphan_timeout", kubernetes.orphan_timeout.0.as_secs() >= 30, "must be at least \"30s\"")?;
    require("setup.keep", setup.keep.iter().all(|path| stays_inside(path.trim_start_matches('/'))), INSIDE_REPOSITORY)?;
    require("setup.copy", setup.copy.iter().all(|path| stays_inside(path)), INSIDE_REPOSITORY)?;
    check_limits(&config.limits)?;
    if let Some(problem) = config.merge.message.as_ref().and_then(MessageTemplate::problem) {
        return invalid("merge.message", problem);
    }
    if let Some(github) = &config.github {
        require("github.label", !github.label.trim().is_empty(), "must not be empty")?;
        require("github.poll", !github.poll.0.is_zero(), ABOVE_ZERO)?;
    }
    if config.log.timezone.as_deref().is_some_and(|name| jiff::tz::TimeZone::get(name).is_err()) {
        return invalid(
            "log.timezone",
            Problem::new("is not a known time zone", "write it like \"America/Los_Angeles\""),
        );
    }
    check_patterns("agent.env_files", &config.agent.env_files)?;
    check_patterns("guard.paths", &config.guard.paths)?;
    check_patterns("guard.ignore", &config.guard.ignore)?;
    check_patterns("setup.keep", &setup.keep)?;
    for command in &setup.commands {
        check_patterns("setup.commands", command.inputs())?;
    }
    check_patterns("merge.approval_paths", &config.merge.approval_paths)?;
    check_patterns("loop.never_touch", &config.r#loop.never_touch)
}

/// Checks what can be judged only after all files, variables and flags are merged.
pub fn check_combination(config: &Config) -> Validation {
    for ConfiguredAgent { role, program, .. } in config.agent.all() {
        if program.tool.needs_command() && program.command.is_empty() {
            let (key, subject) =
                if role == AgentRole::Main { ("agent.command".into(), "") } else { (role.key(), "a command ") };
            let hint = "set it in .ralph/config.toml, like [\"./agent\"]";
            return invalid(&key, Problem::new(format!("{subject}is needed for the agent `{}`", program.tool), hint));
        }
    }
    if let Some(escalate) = &config.agent.escalate
        && *escalate == (EscalateConfig { after: escalate.after, ..EscalateConfig::default() })
    {
        let hint = "give it a model or a tool, like { after = 2, model = \"opus\" }";
        return invalid("agent.escalate", Problem::new("does not set a stronger agent", hint));
    }
    check_network(config)
}

fn check_network(config: &Config) -> Validation {
    if config.has_slot_network() && config.runtime == RuntimeKind::Docker && config.container.network == "none" {
        let hint = "remove it, and use network.mode = \"allowlist\" with an empty network.allow";
        return invalid("container.network", Problem::new("cannot be \"none\" for a slot with its own network", hint));
    }
    let Some(name) = config.services.keys().next() else { return Ok(()) };
    let problem = if config.runtime == RuntimeKind::Host {
        Problem::new(
            "cannot run in the host runtime",
            "use runtime = \"docker\", or start the server yourself and remove the table",
        )
    } else if config.network_mode() == NetworkMode::Host {
        Problem::new("needs a separate network for each slot", "set network.mode to \"open\" or \"allowlist\"")
    } else if config.checks.network == "none" {
        Problem::new(
            "cannot be reached with checks.network = \"none\"",
            "remove that, and use network.mode = \"allowlist\"",
        )
    } else {
        return Ok(());
    };
    invalid(&format!("services.{name}"), problem)
}

fn check_service(name: &str, service: &ServiceConfig) -> Validation {
    const MAX_NAME_LENGTH: usize = 50;
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    let is_host_name = name.starts_with(|c: char| c.is_ascii_lowercase()) && name.chars().all(is_allowed);
    if !is_host_name || name.len() > MAX_NAME_LENGTH || name == "localhost" {
        let cause = format!("has `{}`, which cannot be a service's host name", text::one_line(name));
        return invalid("services", Problem::new(cause, "use lowercase letters, digits and `-`, like `db`"));
    }
    let table = format!("services.{name}");
    require(&table, !service.image.trim().is_empty(), "needs an image, like image = \"postgres:17\"")?;
    check_resources(&table, service.memory, service.cpus.unwrap_or_default())?;
    let has_plain_names = service.env.keys().all(|name| !name.is_empty() && !name.contains('='));
    require(&format!("{table}.env"), has_plain_names, "has a name that is empty or contains `=`")?;
    let is_absolute = service.tmpfs.iter().all(|path| path.starts_with('/'));
    require(&format!("{table}.tmpfs"), is_absolute, "takes absolute paths, like \"/var/lib/data\"")
}

fn check_resources(table: &str, memory: Size, cpus: f64) -> Validation {
    if memory.0 < 6 << 20 {
        return invalid(
            &format!("{table}.memory"),
            Problem::new("must be at least \"6m\"", "a number without a unit means bytes"),
        );
    }
    require(&format!("{table}.cpus"), cpus == 0.0 || cpus >= 0.01, "must be at least 0.01, or 0 for no limit")
}

fn check_container(container: &ContainerConfig) -> Validation {
    require("container.image", !container.image.trim().is_empty(), "must not be empty")?;
    check_resources("container", container.memory, container.cpus)?;
    require("container.pids", container.pids > 0, ABOVE_ZERO)?;
    let is_cache = |path: &String| (path.starts_with("~/") || path.starts_with('/')) && !path.contains("..");
    require("container.caches", container.caches.iter().all(is_cache), "takes paths like \"~/.npm\" or \"/cache\"")
}

fn check_env(env: &BTreeMap<String, String>) -> Validation {
    for (name, value) in env {
        let problem = if !is_variable_name(name) {
            Problem::new(format!("has `{name}`, which is not a valid variable name"), "use letters, digits and `_`")
        } else if name == "HOME" || name.starts_with("RALPH_") {
            Problem::new(format!("has {name}, which ralphd sets itself"), "remove it")
        } else if name == "PATH" && value.contains('$') {
            let hint = "write the whole list, or set PATH with ENV in .ralph/Dockerfile";
            Problem::new("has a `$` in PATH, but values are not expanded", hint)
        } else {
            continue;
        };
        return invalid("env", problem);
    }
    Ok(())
}

/// The message does not repeat a wrong entry, because that may be a secret value.
fn check_variable_names(key: &str, names: &[String]) -> Validation {
    if names.iter().all(|name| is_variable_name(name.strip_suffix('*').unwrap_or(name))) {
        return Ok(());
    }
    invalid(
        key,
        Problem::new("takes the names of variables, like [\"NPM_TOKEN\"]", "to set a value, use [env] instead"),
    )
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn check_limits(limits: &LimitsConfig) -> Validation {
    require("limits.iteration", !limits.iteration.0.is_zero(), ABOVE_ZERO)?;
    require("limits.idle", !limits.idle.0.is_zero(), ABOVE_ZERO)?;
    require("limits.step", !limits.step.0.is_zero(), ABOVE_ZERO)?;
    if limits.run_size.0 < 1 << 20 {
        return invalid(
            "limits.run_size",
            Problem::new("must be at least \"1m\"", "a number without a unit means bytes"),
        );
    }
    require("limits.iterations", limits.iterations != Some(0), ABOVE_ZERO)?;
    require("limits.tokens_per_run", limits.tokens_per_run != Some(0), ABOVE_ZERO)?;
    require("limits.usd_per_prd", limits.usd_per_prd.is_none_or(|usd| usd > 0.0), ABOVE_ZERO)?;
    require("limits.usd_per_day", limits.usd_per_day.is_none_or(|usd| usd > 0.0), ABOVE_ZERO)
}

fn check_patterns(key: &str, patterns: &[String]) -> Validation {
    match Patterns::new(patterns) {
        Ok(_) => Ok(()),
        Err(error) => invalid(key, Problem::without_hint(format!("has an invalid pattern: {error}"))),
    }
}

fn require(key: &str, is_valid: bool, cause: &str) -> Validation {
    if is_valid { Ok(()) } else { invalid(key, Problem::without_hint(cause)) }
}

fn invalid(key: &str, problem: Problem) -> Validation {
    Err(InvalidSetting { key: key.to_owned(), problem })
}

/// Whether `path` names something inside the repository, and outside `.git`.
fn stays_inside(path: &str) -> bool {
    let mut parts = Path::new(path).components().filter(|part| *part != Component::CurDir).peekable();
    parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(name) if name != ".git"))
}
