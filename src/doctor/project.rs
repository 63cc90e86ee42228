//! The examinations that need no sandbox.

use super::{Findings, Level, Subject, gigabytes};
use crate::agent::{self, Access};
use crate::config::{self, AgentRole, CheckLevel, Config, GuardMode, MergeMode, RuntimeKind, SetupCommand};
use crate::git::{self, Identity};
use crate::github::pull_request::Pulls;
use crate::landing::Target;
use crate::process::bounded::quick_output;
use crate::queue::{lock, misnamed};
use crate::sandbox::{self, CheckoutSpec};
use crate::state::{Store, Verified};
use crate::status::omissions;
use crate::text::{count, shorten};
use crate::{control, files};

/// Less free space than this for each slot gives a warning.
const MIN_FREE_BYTES_PER_SLOT: u128 = 1 << 30;

/// What a sandbox is opened with.
pub(super) struct Start {
    pub identity: Identity,
    pub view: CheckoutSpec,
}

pub(super) fn examine_repository(subject: &Subject, findings: &mut Findings) -> Option<Start> {
    let Subject { repo, layout, config, .. } = subject;
    let topic = "repository";
    let fix = "check the output of `git status`";
    let identity = findings.require(topic, repo.identity(), fix);
    let target = findings.require(topic, Target::find(repo, &Store::new(layout), config), fix)?;
    let commit = findings.require(topic, target.local_tip(), fix)?;
    findings.require(topic, sandbox::check_support(repo, config, commit), fix)?;
    findings.require(topic, control::require_owner(layout), fix)?;
    if let Some(identity) = &identity {
        findings.require("signing", git::signing::check(repo, identity, commit, config.limits.step.0), fix);
    }
    let daemon = lock::holder(layout).map(|pid| format!(", daemon running (pid {pid})")).unwrap_or_default();
    findings.ok(topic, &format!("{}, landing on {}{daemon}", layout.root().display(), target.name));
    for problem in findings.require(topic, omissions::of_project(repo, config, commit), fix)? {
        findings.add_problem("setup", Level::Warning, &problem, fix);
    }
    let view = CheckoutSpec::detached(commit, &target.name, commit);
    Some(Start { identity: identity?, view })
}

pub(super) fn examine_files(subject: &Subject, findings: &mut Findings) {
    for problem in config::slips(&subject.layout.config_file()) {
        findings.add_problem("config", Level::Warning, &problem, "");
    }
    for name in misnamed::find(&subject.layout) {
        findings.add_problem("queue", Level::Warning, &misnamed::explain(&name), "");
    }
}

pub(super) async fn examine_pull_requests(subject: &Subject, findings: &mut Findings) {
    let Subject { repo, layout, config, .. } = subject;
    let Ok(target) = Target::find(repo, &Store::new(layout), config) else { return };
    if config.merge.mode != MergeMode::Pr {
        return;
    }
    let access = async { Pulls::find(repo, &target, config).await?.check_access().await };
    let fix = "check the output of `gh repo view`";
    match findings.require("github", access.await, fix) {
        Some(None) => findings.ok("github", "gh can see the repository"),
        Some(Some(error)) => findings.problem("github", &format!("gh cannot see the repository: {error}"), fix),
        None => {}
    }
}

pub(super) fn examine_credentials(subject: &Subject, findings: &mut Findings) -> Option<Access> {
    let Subject { config, host, .. } = subject;
    let checked = agent::check_all(config, host, config.runtime != RuntimeKind::Host);
    let fix = "set the agent's key, or log in with its CLI";
    let checked = findings.require("credentials", checked, fix)?;
    for (choice, access) in &checked {
        let role = if choice.role == AgentRole::Main { String::new() } else { format!(" ({})", choice.role.key()) };
        findings.ok("credentials", &format!("{}{role}: {}", choice.tool(), access.credential));
        for warning in &access.warnings {
            findings.add_problem("credentials", Level::Warning, warning, fix);
        }
    }
    checked.into_iter().next().map(|(_, access)| access)
}

/// Every setup command and check.
pub(super) fn commands(config: &Config) -> impl Iterator<Item = &str> {
    let checks = [&config.checks.fast, &config.checks.full, &config.checks.always].into_iter().flatten();
    config.setup.commands.iter().map(SetupCommand::run).chain(checks.map(String::as_str))
}

pub(super) fn examine_checks(subject: &Subject, findings: &mut Findings) {
    let config = &subject.config;
    match config.checks.commands(CheckLevel::Gate, None).len() {
        0 => findings.warning(
            "checks",
            "there are none, so a PRD without qualityChecks lands when its agent says that it is done",
            "set checks.fast in .ralph/config.toml, like [\"npm test\"]",
        ),
        number => findings.ok("checks", &count(number, "command", "commands")),
    }
    if config.guard.mode.is_none() && config.guard_mode() == GuardMode::Note {
        let text = "with tool = \"command\", a branch that weakens the tests is reported and still lands; guard.mode = \"hold\" stops it";
        findings.ok("guard", text);
    }
    for command in commands(config) {
        let parsed = quick_output("sh", &["-n", "-c", command]);
        if let Ok(output) = parsed
            && !output.status.success()
        {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let text = format!("sh cannot parse `{}`: {}", shorten(command, 80), stderr.trim());
            findings.problem("checks", &text, "edit the command in .ralph/config.toml");
        }
    }
    if !config.checks.is_empty() {
        examine_last_pass(subject, findings);
    }
}

fn examine_last_pass(subject: &Subject, findings: &mut Findings) {
    let fix = "run `ralphd check --sandbox --full`, which does not start an agent";
    match Verified::read(&Store::new(&subject.layout)) {
        Some(verified) if verified.holds_for(&subject.config) => {
            let day = subject.config.timezone().to_datetime(verified.time).date();
            findings.ok("checks", &format!("they passed in the sandbox on {day}"));
        }
        Some(_) => findings.warning("checks", "they have not passed in the sandbox since the config changed", fix),
        None => findings.warning("checks", "they have never passed in the sandbox", fix),
    }
}

pub(super) fn examine_disk(subject: &Subject, findings: &mut Findings) {
    let root = subject.layout.root();
    let fix = "free some space, for example with `ralphd clean`";
    let Some(disk) = findings.require("disk", nix::sys::statvfs::statvfs(root), "check the file system") else {
        return;
    };
    let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
    let text = format!("{} free", gigabytes(free));
    if files::disk_is_full(root) {
        findings.problem("disk", "it is full", fix);
    } else if free < MIN_FREE_BYTES_PER_SLOT * subject.config.workers as u128 {
        findings.warning("disk", &format!("only {text} for {}", count(subject.config.workers, "slot", "slots")), fix);
    } else {
        findings.ok("disk", &text);
    }
}
