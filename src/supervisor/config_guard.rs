//! Reads the config so that no check falls away by accident. [`floor`](crate::config::floor) has the rules.
//!
//! What was last accepted is remembered in the git directory, where `git clean` and `git stash` do not reach it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::floor::{ConfigVersions, Damage, StashedVersion};
use crate::config::{self, CheckLevel, ChecksConfig, Config, Overrides};
use crate::error::Problem;
use crate::files;
use crate::git::{Oid, Repo, staged_file, stash};
use crate::json_file::{is_damaged, read_json, write_json};
use crate::landing::Target;
use crate::layout::{CONFIG_FILE, Layout};
use crate::text::{shell_word, shorten, some_of};

/// A config with fewer checks than before must stay the same for this long, because it may be half saved.
pub(super) const DEBOUNCE_FOR_FEWER_CHECKS: Duration = Duration::from_secs(4);

/// Why the config is read.
#[derive(Clone, Copy)]
pub(super) enum Occasion<'a> {
    Start,
    /// A daemon that has this config reads the files again.
    Reload(&'a Config),
}

/// The checks that were last in force, and the branch that they were for.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct LastChecks {
    target: String,
    checks: ChecksConfig,
}

pub(super) struct ConfigGuard<'a> {
    pub repo: &'a Repo,
    pub layout: &'a Layout,
    pub target: &'a Target,
}

/// A config, with the checks that its file lacks put back.
pub(super) struct Reading {
    pub config: Config,
    /// Which checks were put back, and why.
    pub kept: Vec<String>,
    /// The commands that were checks before, and are none now.
    pub dropped: Vec<String>,
    /// Whether there are fewer checks than before, and not only other ones.
    pub has_fewer_checks: bool,
    file: Vec<u8>,
}

impl ConfigGuard<'_> {
    pub fn read(&self, flags: &Overrides, occasion: Occasion<'_>) -> Result<Reading> {
        let versions = self.versions()?;
        let last_checks = self.last_checks()?;
        let target = &self.target.name;
        let mut kept = Vec::new();
        let mut config = match occasion {
            // Nothing in that branch's config, such as its setup, is meant for the target.
            Occasion::Reload(in_force) if versions.is_from_another_branch() => {
                if versions.on_disk != versions.last {
                    kept.push(format!(
                        "the config in your checkout differs from the one on {target}, so ralphd keeps its current \
                         config"
                    ));
                }
                in_force.clone()
            }
            _ => config::load_from(&self.layout.config_file(), &versions.on_disk, flags)?,
        };

        let only_on_target = versions.checks_only_on_target();
        config.checks.add_missing(&only_on_target);
        let lacking = only_on_target.without(&config::checks_in(&versions.on_disk)).commands(CheckLevel::Gate, None);
        if !lacking.is_empty() {
            kept.push(format!(
                "some checks of {target} are missing in your checkout, but they still apply: {}",
                list(&lacking)
            ));
        }
        let mut protected = versions.never_touch_only_on_target();
        protected.retain(|pattern| !config.r#loop.never_touch.contains(pattern));
        config.r#loop.never_touch.extend(protected);
        versions.keep_approvals_of_target(&mut config.merge);
        let stashed = config.checks.add_missing(&versions.stashed_checks(&last_checks));
        if !stashed.is_empty() {
            kept.push(format!("checks that you have stashed apply until you drop that stash: {}", list(&stashed)));
        }

        let dropped = last_checks.without(&config.checks).commands(CheckLevel::Gate, None);
        if let Some(damage) = versions.damage() {
            let had_checks = !last_checks.is_empty() && !versions.last.is_empty();
            let is_all_gone = damage == Damage::Gone && had_checks && !versions.is_from_another_branch();
            // A start waits for a save that is under way, and one that failed would hardly end with a whole line.
            let is_meant =
                damage == Damage::CutShort && matches!(occasion, Occasion::Start) && versions.on_disk.ends_with(b"\n");
            if is_all_gone || (!dropped.is_empty() && !is_meant) {
                bail!(self.refusal(damage));
            }
        }
        let count = |checks: &ChecksConfig| checks.commands(CheckLevel::Gate, None).len();
        let has_fewer_checks = count(&config.checks) < count(&last_checks);
        Ok(Reading { config, kept, dropped, has_fewer_checks, file: versions.on_disk })
    }

    fn refusal(&self, damage: Damage) -> Problem {
        let copy = self.layout.show(&self.copy_file());
        let restore = format!("run `cp {} {CONFIG_FILE}` to restore the last version", shell_word(&copy));
        let (cause, other_way) = match damage {
            Damage::Gone => (
                "is missing or empty, and without it work would land unchecked",
                "to continue without checks, write `# no checks` in it",
            ),
            Damage::CutShort => (
                "looks incomplete: its end is missing, including a check",
                "if you meant to remove the check, add a comment at the end of the file",
            ),
        };
        Problem::new(format!("{CONFIG_FILE} {cause}"), format!("{restore}; {other_way}"))
    }

    /// Remembers `reading` as the config in force.
    pub fn accept(&self, reading: &Reading) -> Result<()> {
        let last = LastChecks { target: self.target.name.clone(), checks: reading.config.checks.clone() };
        if read_json(&self.checks_file()).ok().flatten().as_ref() != Some(&last) {
            write_json(&self.checks_file(), &last)?;
        }
        // A file that is empty or lacks some checks is no use as a copy.
        if reading.kept.is_empty() && !reading.file.is_empty() && config::read(&self.copy_file())? != reading.file {
            files::write_durably(&self.copy_file(), &reading.file)?;
        }
        Ok(())
    }

    fn copy_file(&self) -> PathBuf {
        self.repo.ralphd_dir().join("last-config.toml")
    }

    fn checks_file(&self) -> PathBuf {
        self.repo.ralphd_dir().join("last-checks.json")
    }

    fn last_checks(&self) -> Result<ChecksConfig> {
        match read_json::<LastChecks>(&self.checks_file()) {
            Ok(Some(last)) if last.target == self.target.name => Ok(last.checks),
            Ok(_) => Ok(ChecksConfig::default()),
            Err(error) if is_damaged(&error) => Ok(config::checks_in(&config::read(&self.copy_file())?)),
            Err(error) => Err(error),
        }
    }

    fn versions(&self) -> Result<ConfigVersions> {
        let in_commit =
            |commit: Oid| self.repo.read_file(commit, Path::new(CONFIG_FILE)).map(Option::unwrap_or_default);
        let mut stashes = Vec::new();
        for stash in stash::list(self.repo)? {
            for commit in stash.files {
                stashes.push(StashedVersion { stashed: in_commit(commit)?, base: in_commit(stash.base)? });
            }
        }
        Ok(ConfigVersions {
            on_disk: config::read(&self.layout.config_file())?,
            last: config::read(&self.copy_file())?,
            on_target: in_commit(self.target.known_tip()?)?,
            on_head: self.repo.head()?.map(in_commit).transpose()?.unwrap_or_default(),
            staged: staged_file(self.repo, CONFIG_FILE)?,
            stashes,
        })
    }
}

impl Reading {
    /// What the owner should know about the checks.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.kept.clone();
        if !self.dropped.is_empty() {
            warnings.push(format!(
                "these checks are no longer in the config, and no longer apply: {}",
                list(&self.dropped)
            ));
        }
        warnings
    }
}

fn list(commands: &[String]) -> String {
    let quoted: Vec<String> = commands.iter().map(|command| format!("`{}`", shorten(command, 80))).collect();
    some_of(&quoted, 5)
}
