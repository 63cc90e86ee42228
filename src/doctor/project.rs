//! What can be told without a sandbox.

use std::process::{Command, Stdio};

use super::{Findings, Level, Subject, gigabytes};
use crate::agent::{self, Access};
use crate::config::{Config, RuntimeKind, SetupCommand};
use crate::git::Identity;
use crate::landing::Target;
use crate::queue::lock;
use crate::sandbox::CheckoutSpec;
use crate::state::Store;
use crate::text::{count, shorten};
use crate::{control, files};

/// Less free space than this for each slot is worth a warning.
const ROOM_PER_SLOT: u128 = 1 << 30;

/// What a sandbox is opened with.
pub(super) struct Start {
    pub identity: Identity,
    pub view: CheckoutSpec,
}

pub(super) fn repository(subject: &Subject, found: &mut Findings) -> Option<Start> {
    let Subject { repo, layout, config, .. } = subject;
    let (topic, fix) = ("repository", "see what `git status` says");
    let identity = found.require(topic, repo.identity(), fix);
    let target = found.require(topic, Target::find(repo, &Store::new(layout), config), fix)?;
    let commit = found.require(topic, target.local_tip(), fix)?;
    found.require(topic, repo.check_support(commit, config.runtime != RuntimeKind::Host), fix)?;
    found.require(topic, control::require_owner(layout), fix)?;
    let daemon = lock::holder(layout).map(|pid| format!(", served by pid {pid}")).unwrap_or_default();
    found.ok(topic, &format!("{}, landing on {}{daemon}", layout.root().display(), target.name));
    let view = CheckoutSpec { branch: None, commit, target: target.name, target_commit: commit, merging: None };
    Some(Start { identity: identity?, view })
}

pub(super) fn credentials(subject: &Subject, found: &mut Findings) -> Option<Access> {
    let Subject { config, host, .. } = subject;
    let access = agent::access(config, host, config.agent.tool, config.runtime != RuntimeKind::Host);
    let fix = "set the agent's key, or log in with its CLI";
    let access = found.require("credentials", access.map_err(anyhow::Error::msg), fix)?;
    found.ok("credentials", &format!("{}: {}", config.agent.tool, access.credential));
    access.warnings.iter().for_each(|warning| found.add_message("credentials", Level::Warning, warning, fix));
    Some(access)
}

fn all_checks(config: &Config) -> impl Iterator<Item = &str> {
    [&config.checks.fast, &config.checks.full, &config.checks.always].into_iter().flatten().map(String::as_str)
}

/// Every setup command and check.
pub(super) fn commands(config: &Config) -> impl Iterator<Item = &str> {
    config.setup.commands.iter().map(SetupCommand::run).chain(all_checks(config))
}

pub(super) fn checks(subject: &Subject, found: &mut Findings) {
    let Subject { config, layout, .. } = subject;
    match all_checks(config).count() {
        0 => found.warning(
            "checks",
            "there are none, so a PRD without qualityChecks lands on its agent's word",
            "set checks.fast in .ralph/config.toml, like [\"npm test\"]",
        ),
        number => found.ok("checks", &count(number, "command", "commands")),
    }
    for command in commands(config) {
        let parsed = Command::new("sh").args(["-n", "-c", command]).stdin(Stdio::null()).output();
        if let Some(output) = parsed.ok().filter(|output| !output.status.success()) {
            let said = String::from_utf8_lossy(&output.stderr);
            let text = format!("sh cannot read `{}`: {}", shorten(command, 80), said.trim());
            found.problem("checks", &text, "correct the command in .ralph/config.toml");
        }
    }
    for path in config.setup.copy.iter().filter(|path| !layout.root().join(path).exists()) {
        found.warning("setup", &format!("setup.copy names {path}, which does not exist"), "create it, or take it out");
    }
}

pub(super) fn disk(subject: &Subject, found: &mut Findings) {
    let (root, fix) = (subject.layout.root(), "free some space, starting with `ralphd clean`");
    let Some(disk) = found.require("disk", nix::sys::statvfs::statvfs(root), "check the file system") else { return };
    let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
    let text = format!("{} free", gigabytes(free));
    if files::disk_is_full(root) {
        found.problem("disk", "it is full", fix);
    } else if free < ROOM_PER_SLOT * subject.config.workers as u128 {
        found.warning("disk", &format!("only {text} for {}", count(subject.config.workers, "slot", "slots")), fix);
    } else {
        found.ok("disk", &text);
    }
}
