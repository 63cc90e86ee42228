//! The gate: the branch is merged with the target on the side and checked, and exactly that tree lands.
//!
//! Gates run side by side, and so they speculate. If A is ahead of B in the merge queue, B does not wait
//! for A: it is merged onto the commit that A is testing. If A then lands, B's result is already a result
//! on the real target. If A fails or the target moves, B's base has changed, so its test is stopped and
//! started again on the new base.
//!
//! The invariant is that **a result counts only when its branch is at the front of the queue and its base
//! is the target's tip**. Until then a green result lands nothing, and a red result or a conflict starts no
//! agent, since the fault may belong to a branch ahead. A landing moves the target from that base to the
//! commit that was checked, and does nothing if the target is no longer at that base.

mod approval;
mod audit;
mod delivery;
mod examination;
mod guards;
mod pull_request;
mod repair;
mod restarts;

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use restarts::Restarts;
use tokio_util::sync::CancellationToken;

use super::branch::{Restacked, merged_head};
use super::exit::{JobExit, StepResult};
use super::workspace::{CachePolicy, FailedCheck};
use super::{Context, Job};
use crate::config::{CheckLevel, MergeMode};
use crate::events::{Events, Phase};
use crate::git::durability::wait_for_gc;
use crate::git::{Conflicts, Merge, Oid, signing};
use crate::landing::{self, MergeQueue, Position, Ticket};
use crate::queue::archive::{Delivery, Summary};
use crate::state::Verified;
use crate::text::count;

/// How often the front of the merge queue looks for a person's commit on the target.
const TARGET_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The result of testing a branch on one base. `commit` is their merge.
enum GateResult {
    Green {
        commit: Oid,
    },
    /// The checks pass, but the guard has found something that nobody has approved.
    Flagged {
        commit: Oid,
    },
    Red {
        commit: Oid,
        failed: FailedCheck,
    },
    Conflicted(Conflicts),
}

impl Job {
    /// Returns the summary once the work is delivered, and `None` if the job needs another step first.
    pub(super) async fn gate(&mut self) -> StepResult<Option<Summary>> {
        let context = self.context.clone();
        self.settle_last_landing()?;
        let target = context.target.tip().await?;
        if let Some(summary) = self.already_landed(target)? {
            return Ok(Some(summary));
        }
        if let Some(summary) = self.nothing_to_land(target)? {
            return Ok(Some(summary));
        }
        if let Restacked::Conflicted { bridge, conflicts } = self.settle_dependencies(target).await? {
            return self.resolve(bridge, conflicts).await.map(|()| None);
        }
        let first_base = self.branch().base_tip()?;
        let head = self.ready_head(first_base).await?;

        // A branch that will not land depends on no other branch, so it gets a queue of its own.
        let is_merged_here = matches!(self.merge_mode(), MergeMode::Merge | MergeMode::Squash) && !self.is_stacked();
        let lands = is_merged_here && self.approval_reason(head, first_base)?.is_none();
        let changed = if lands { context.repo.paths_changed_since_fork(head, first_base)? } else { Vec::new() };
        if self.wait_for_turn(&changed).await? {
            return Ok(None);
        }
        let own_queue = MergeQueue::new(Events::default());
        let queue = if lands { &context.merge_queue } else { &own_queue };
        let ticket = queue.join(self.entry.slug(), first_base);
        if ticket.is_front() && !self.is_stacked() {
            ticket.retarget(context.target.known_tip()?);
        }
        let mut restarts = Restarts::new(&context, self.events.clone());
        loop {
            let (base, result) = self.test_until_front(&ticket, head, &mut restarts).await?;
            if self.have_settings_changed().await? {
                self.events.info("The settings changed during the gate; testing again");
                return Ok(None);
            }
            let target_was_rewritten = !context.repo.is_ancestor(first_base, base)?;
            if target_was_rewritten {
                let new_target = context.target.tip().await?;
                self.branch().check_foreign_commits(head, new_target)?;
            }
            // A failure on a base that the target has left meanwhile is tested again, and costs no agent run.
            if !matches!(result, GateResult::Green { .. }) && !self.is_stacked() {
                let tip = context.target.tip().await?;
                if tip != base {
                    ticket.retarget(tip);
                    continue;
                }
            }
            if lands && let GateResult::Conflicted(conflicts) = &result {
                self.turn.take(conflicts.paths());
            }
            // A branch that was ahead in the merge queue may have met a conflict meanwhile.
            if self.turn.ahead(&changed).is_some() {
                return Ok(None);
            }
            let commit = match result {
                GateResult::Green { commit } => commit,
                GateResult::Flagged { commit } => {
                    drop(ticket);
                    return self.settle_findings(base, commit).await.map(|()| None);
                }
                GateResult::Red { commit, failed } => {
                    drop(ticket);
                    return self.fix(base, commit, failed).await.map(|()| None);
                }
                GateResult::Conflicted(conflicts) => {
                    drop(ticket);
                    return self.resolve(base, conflicts).await.map(|()| None);
                }
            };

            if self.was_edited_during_gate(head).await? {
                return Ok(None);
            }
            if self.prd.quality_checks.is_none() && !self.checks(CheckLevel::Gate).is_empty() {
                Verified::save(&context.store, &self.config)?;
            }
            if let Some(reason) = self.approval_reason(head, base)? {
                return Err(self.hold_for_approval(head, &reason)?);
            }
            if !is_merged_here {
                return self.deliver(head).await;
            }
            // It seemed to need an approval, so it was tested outside the merge queue.
            if !lands {
                return Ok(None);
            }
            // A dependency may have been undone while the checks ran.
            self.settle_dependencies(base).await?;
            if let Some(summary) = self.land(base, commit, head).await? {
                ticket.land(commit);
                return Ok(Some(summary));
            }
            self.events.info(format!("{} has new commits; testing again", context.target.name));
            ticket.retarget(context.target.tip().await?);
        }
    }

    /// The commit that is to land, once it is signed and setup has been tried on it.
    async fn ready_head(&mut self, base: Oid) -> StepResult<Oid> {
        let target = self.context.target.known_tip()?;
        let mut head = self.prepare_head(target, base)?;
        // In a squash, the branch's own commits go nowhere.
        if self.merge_mode() != MergeMode::Squash {
            let timeout = self.config.limits.step.0;
            let signed = self.branch().sign(head, base, timeout)?;
            if signed != head {
                self.record.approved =
                    self.record.approved.map(|approved| if approved == head { signed } else { approved });
                self.save()?;
                head = signed;
            }
        }
        if !self.checks(CheckLevel::Gate).is_empty() {
            let checkout = self.branch().checkout_of_tip()?;
            self.ensure_first_setup(&checkout).await?;
        }
        Ok(head)
    }

    /// Tests the branch on whatever is ahead of it, until it has a result at the front of the queue.
    /// Returns that result and its base.
    async fn test_until_front(
        &mut self,
        ticket: &Ticket<'_>,
        head: Oid,
        restarts: &mut Restarts<'_>,
    ) -> StepResult<(Oid, GateResult)> {
        let context = self.context.clone();
        let cancel = self.cancel.clone();
        let is_stacked = self.is_stacked();
        loop {
            let position = cancel.run_until_cancelled(ticket.position()).await.ok_or(JobExit::Interrupted)?;
            restarts.note_test(position);
            // An outdated test is asked to stop and not dropped, so that it cleans up after its command.
            let cancel_test = cancel.child_token();
            let cancel_when_outdated = async {
                if !is_stacked {
                    wait_until_outdated(&context, ticket, position.base).await;
                    cancel_test.cancel();
                }
                pending().await
            };
            let result = tokio::select! {
                result = self.test_at(ticket, position, head, &cancel_test) => result,
                never = cancel_when_outdated => never,
            };
            let result = match result {
                Err(JobExit::Interrupted) if !cancel.is_cancelled() => continue,
                // A branch ahead may be the cause, for example with a test that leaves a path which is too long.
                Err(JobExit::Error(error)) if position.ahead > 0 && !self.workspace.is_machine_error(&error) => {
                    ticket.offer(position.base, None);
                    self.workspace.start_cold().await?;
                    cancel.run_until_cancelled(ticket.reaches_front(position.base)).await;
                    continue;
                }
                other => other?,
            };

            if !matches!(result, GateResult::Green { .. }) {
                // The branches behind this one must not build on it.
                ticket.offer(position.base, None);
            }
            if !ticket.is_front() {
                self.phase.enter(Phase::Waiting, "for the branches ahead in the merge queue");
            }
            let waited = cancel.run_until_cancelled(ticket.reaches_front(position.base)).await;
            let has_same_base = waited.ok_or(JobExit::Interrupted)?;
            if has_same_base {
                return Ok((position.base, result));
            }
        }
    }

    /// Makes the commit that would land on `position.base`, and runs the gate's checks on it.
    async fn test_at(
        &mut self,
        ticket: &Ticket<'_>,
        position: Position,
        head: Oid,
        cancel: &CancellationToken,
    ) -> StepResult<GateResult> {
        let context = self.context.clone();
        let base = position.base;
        let commands = self.checks(CheckLevel::Gate);
        let merged_with = match position.ahead {
            0 => format!("{} at {}", self.base_branch(), base.short()),
            ahead => format!(
                "{} and {}",
                context.target.name,
                count(ahead, "branch that lands first", "branches that land first")
            ),
        };
        let unchecked = if commands.is_empty() { ", unchecked" } else { "" };
        self.phase.enter(Phase::Gate, &format!("testing a merge with {merged_with}{unchecked}"));

        wait_for_gc(&context.repo);
        let merged_tree = match context.repo.merge(base, head, context.target.known_tip()?)? {
            Merge::Clean { tree } => tree,
            Merge::Conflicted(conflicts) => return Ok(GateResult::Conflicted(conflicts)),
        };
        let unprotected = self.branch().with_pushed_changes(base, base)?;
        let (tree, _) = landing::undo_protected(&context.repo, &self.config, unprotected, merged_tree)?;
        let parents = if self.merge_mode() == MergeMode::Squash { vec![base] } else { vec![base, head] };
        let message = self.landing_message(head)?;
        let timeout = self.config.limits.step.0;
        let commit = signing::commit(&context.repo, &context.identity, tree, &parents, &message, timeout)?;
        let commit = commit.map_err(|problem| JobExit::Block(problem, None))?;
        ticket.offer(base, Some(commit));

        let checkout = self.branch().detached_checkout(commit, base);
        if let Some(failed) = self.run_checks(&checkout, &commands, CachePolicy::SkipPassed, cancel).await? {
            return Ok(GateResult::Red { commit, failed });
        }
        let may_land = self.examine(base, commit, head, cancel).await?;
        Ok(if may_land { GateResult::Green { commit } } else { GateResult::Flagged { commit } })
    }

    /// Whether the result was found under other checks, or in another sandbox, than those that are in force now.
    async fn have_settings_changed(&self) -> StepResult<bool> {
        let reading = self.context.settings.for_landing(|| self.context.config_stamp());
        let latest = self.cancel.run_until_cancelled(reading).await.ok_or(JobExit::Interrupted)?;
        Ok(!self.workspace.settings().has_same_gate(&latest))
    }

    /// Whether the user has opened a story, changed the PRD's checks or moved the branch while the checks ran.
    async fn was_edited_during_gate(&mut self, head: Oid) -> StepResult<bool> {
        let checks_before = self.checks(CheckLevel::Gate);
        self.reload_prd().await?;
        Ok(self.prd.next_story().is_some()
            || self.checks(CheckLevel::Gate) != checks_before
            || self.branch().tip()? != head)
    }

    /// The summary, if the work is on the target already: after a crash in mid-landing, or a merge by hand.
    pub(super) fn already_landed(&self, target: Oid) -> Result<Option<Summary>> {
        if let Some(summary) = &self.record.landing
            && let Some(commit) = summary.commit
            && self.context.repo.is_ancestor(commit, target)?
        {
            if let Some(remark) = self.context.target.follow(commit)? {
                self.events.warn(remark);
            }
            return Ok(Some(summary.clone()));
        }
        let merged = merged_head(&self.context.repo, &self.record, target)?;
        Ok(merged.map(|head| self.summary(Delivery::MergedByHand, Some(head))))
    }

    /// The summary, if this kind of job may finish without a change and has done so.
    fn nothing_to_land(&mut self, target: Oid) -> Result<Option<Summary>> {
        if !self.kind.may_change_nothing() {
            return Ok(None);
        }
        let head = self.branch().tip()?;
        let repo = &self.context.repo;
        let base = repo.merge_base(head, target)?.unwrap_or(target);
        let is_empty = self.kind.writes_document() || repo.tree_of(base)? == repo.tree_of(head)?;
        Ok(is_empty.then(|| self.summary(Delivery::NothingToDo, Some(head))))
    }
}

/// Returns once `base` is no longer what this ticket would land on.
async fn wait_until_outdated(context: &Context, ticket: &Ticket<'_>, base: Oid) {
    // The merge queue does not hear of a person's commit on the target, so its front looks for one.
    let follow_local_target = async {
        loop {
            if context.target.remote.is_none()
                && ticket.is_front()
                && let Ok(tip) = context.target.local_tip()
            {
                ticket.retarget(tip);
            }
            tokio::time::sleep(TARGET_POLL_INTERVAL).await;
        }
    };
    tokio::select! {
        () = ticket.outdated(base) => {}
        never = follow_local_target => never,
    }
}
