//! Keeps a workspace's services fit for the next step: up, filled by their `init` commands, and new for each run of
//! the checks.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::command::{CommandKind, CommandResult};
use crate::events::{CommandStatus, Phase};
use crate::git::Oid;
use crate::job::exit::StepResult;

impl Workspace {
    /// Removes the network and the services' data. No agent's work may be in the slot.
    pub(super) async fn renew_network(&mut self) -> Result<()> {
        self.network.stop().await?;
        self.notice_loss();
        Ok(())
    }

    /// Runs the `init` commands, once for each start of the services. Returns the one that failed, if one did.
    pub(super) async fn fill_services(
        &mut self,
        tree: Oid,
        cancel: &CancellationToken,
    ) -> StepResult<Option<CommandResult>> {
        let config = self.config.clone();
        let commands: Vec<&String> = config.services.values().flat_map(|service| &service.init).collect();
        if commands.is_empty() || !self.network.begin_filling(tree) {
            return Ok(None);
        }
        // Services that are half filled must not be used, whatever stops this.
        self.network.set_must_restart(true);
        self.checks.forget_outputs();
        for command in commands {
            if self.phase.current() != Some(Phase::Gate) {
                self.phase.enter(Phase::Setup, command);
            }
            let result = self.run_logged(CommandKind::Setup, command, cancel).await?;
            if result.failure.is_some() {
                self.announce(&result, CommandStatus::Failed);
                return Ok(Some(result));
            }
            self.announce(&result, CommandStatus::Passed);
        }
        self.network.set_must_restart(false);
        Ok(None)
    }
}
