//! Which checks apply, and running them on one tree.

use super::Job;
use super::command::Ran;
use super::stop::Flow;
use crate::config::CheckLevel;
use crate::error::Problem;
use crate::events::{CommandStatus, EventKind, PauseScope, Phase, Purpose};
use crate::git::Oid;
use crate::sandbox::CheckoutSpec;
use crate::state::pauses::Hold;
use crate::text;

pub struct Red {
    pub ran: Ran,
    /// Whether it came after a check that was skipped, and whose output this slot therefore lacks.
    pub after_skipped: bool,
}

impl Job {
    pub(super) fn checks(&self, depth: CheckLevel) -> Vec<String> {
        if self.stage().writes_document() {
            return Vec::new();
        }
        self.config.checks.commands(depth, self.prd.quality_checks.as_deref())
    }

    fn pass_key(&self, tree: Oid, command: &str) -> String {
        let setup = self.config.setup.commands.iter().map(|command| command.run().to_owned());
        text::digest([tree.to_string(), command.to_owned(), self.runtime.identity()].into_iter().chain(setup))
    }

    /// Runs `commands` on `view` until one is red. With `remembered`, earlier passes count.
    pub(super) async fn check(
        &mut self,
        view: &CheckoutSpec,
        commands: &[String],
        remembered: bool,
    ) -> Flow<Option<Red>> {
        let tree = self.context.repo.tree_of(view.commit)?;
        let (mut is_ready, mut after_skipped) = (false, false);
        for command in commands {
            let key = self.pass_key(tree, command);
            if remembered && self.context.check_cache.contains(&key) {
                self.announce_skipped(Purpose::Check, command, "it has passed on this tree");
                after_skipped |= !self.passed_here.contains(&key);
                continue;
            }
            if !std::mem::replace(&mut is_ready, true)
                && let Some(ran) = self.set_up(view).await?
            {
                return Ok(Some(Red { ran, after_skipped: false }));
            }
            if self.phase != Some(Phase::Gate) {
                self.enter(Phase::Checks, command);
            }
            let ran = self.run_check(command).await?;
            if ran.problem.is_some() {
                return Ok(Some(Red { ran, after_skipped }));
            } else if !ran.changed_tracked {
                self.context.check_cache.add(&key)?;
                self.passed_here.insert(key);
            }
        }
        Ok(None)
    }

    async fn run_check(&mut self, command: &str) -> Flow<Ran> {
        let mut reruns = 0;
        loop {
            let ran = self.run_command(Purpose::Check, command).await?;
            let verdict = match (&ran.problem, reruns) {
                (Some(_), _) => CommandStatus::Failed,
                (None, 0) => CommandStatus::Passed,
                (None, _) => CommandStatus::Flaky,
            };
            self.announce(&ran, verdict);
            if verdict == CommandStatus::Flaky {
                self.record.remarks.insert(format!("flaky: {command}"));
            }
            if verdict != CommandStatus::Failed || reruns >= self.config.checks.retries {
                return Ok(ran);
            }
            reruns += 1;
        }
    }

    /// `command` has failed this PRD. If it is the project's and fails on the bare target too,
    /// the other PRDs are held, and the explanation says so.
    pub(super) async fn suspect_target(&mut self, mut why: Problem, command: &str) -> Flow<Problem> {
        let own = if self.prd.quality_checks.is_some() {
            Vec::new()
        } else {
            self.config.checks.commands(CheckLevel::Checkpoint, None)
        };
        let mut commands = [own, self.config.checks.always.clone()].concat();
        match commands.iter().position(|check| check == command) {
            Some(position) => commands.truncate(position + 1),
            None if self.config.setup.commands.iter().any(|setup| setup.run() == command) => commands.clear(),
            None => return Ok(why),
        }
        let (target, name) = (self.context.target.tip().await?, self.context.target.name.clone());
        self.events.emit(EventKind::TryingTarget { target: name.clone() });
        self.start_cold().await?;
        let view = self.view(None, target, target);
        let red = match self.set_up(&view).await? {
            Some(ran) => Some(ran),
            None => self.check(&view, &commands, false).await?.map(|red| red.ran),
        };
        if let Some(ran) = red {
            let reason = format!("{name} is red itself: {}", ran.headline());
            let hold = Hold { target, settings: self.context.settings().digest(), reason: reason.clone() };
            self.context.pauses.change(|stops| stops.hold = Some(hold))?;
            let held = format!("{reason}; other PRDs stay ready until {name} or the config changes");
            self.context.events.emit(EventKind::Paused { scope: PauseScope::Target, reason: held, until: None });
            why.cause += &format!("; it fails on {name} too");
            why.hint = Some(format!(
                "Mend {name} or .ralph/config.toml: {reason}. Other PRDs wait until one of the two changes."
            ));
        }
        Ok(why)
    }
}
