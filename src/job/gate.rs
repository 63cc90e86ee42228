//! The gate: the branch is merged with the target aside and checked, and exactly that tree lands.

use std::future::pending;
use std::time::Duration;

use super::checks::Red;
use super::stop::{Flow, Stop};
use super::story::nothing_changed;
use super::{Context, Job};
use crate::config::{CheckLevel, MergeMode};
use crate::error::Problem;
use crate::events::Phase;
use crate::git::{Conflicts, Merge, Oid, is_attributes_file};
use crate::landing::{self, MergeQueue, Position, Ticket};
use crate::queue::archive::{Delivery, Summary};
use crate::text::count;

/// How often the front of the queue looks for a person's commit on the target.
const LOOK_AT_TARGET: Duration = Duration::from_millis(500);

/// What became of a branch on one base.
enum Trial {
    Green { commit: Oid },
    Red { commit: Oid, red: Red },
    Conflicted(Conflicts),
}

impl Job {
    /// Returns the summary once the work is delivered, and `None` after a repair.
    pub(super) async fn gate(&mut self) -> Flow<Option<Summary>> {
        let target = self.context.target.tip().await?;
        if let Some(summary) = self.already_landed(target)? {
            return Ok(Some(summary));
        }
        if let Some(summary) = self.ends_without_landing(target)? {
            return Ok(Some(summary));
        }
        let head = self.fit_to_land(target)?;
        if !self.checks(CheckLevel::Gate).is_empty() {
            self.set_up_patiently(&self.branch_view()?).await?;
        }
        let context = self.context.clone();
        // Where nothing lands, no branch is ahead of another.
        let alone = MergeQueue::new(crate::events::Events::default());
        let lands = matches!(self.config.merge.mode, MergeMode::Merge | MergeMode::Squash);
        let ticket = if lands { &context.merge_queue } else { &alone }.join(self.entry.slug(), target);
        if ticket.is_front() {
            ticket.retarget(context.target.known_tip()?);
        }
        loop {
            let (base, trial) = self.real_trial(&ticket, head).await?;
            if !context.repo.is_ancestor(target, base)? {
                self.mind_stowaways(head, context.target.tip().await?)?;
            }
            match trial {
                Trial::Green { commit } => {
                    let checks = self.checks(CheckLevel::Gate);
                    self.reread().await?;
                    if self.prd.next_story().is_some()
                        || self.checks(CheckLevel::Gate) != checks
                        || self.head()? != head
                    {
                        return Ok(None);
                    } else if !lands {
                        return self.deliver(head).await;
                    } else if let Some(summary) = self.land(base, commit, head).await? {
                        ticket.land(commit);
                        return Ok(Some(summary));
                    }
                    self.events.info(format!("{} moved meanwhile; testing again", context.target.name));
                }
                _ if context.target.tip().await? != base => {}
                Trial::Red { commit, red } => {
                    drop(ticket);
                    return self.repair(base, commit, red).await.map(|()| None);
                }
                Trial::Conflicted(conflicts) => {
                    drop(ticket);
                    return self.resolve(base, conflicts).await.map(|()| None);
                }
            }
            ticket.retarget(context.target.tip().await?);
        }
    }

    /// The summary of a landing that happened without this job seeing it.
    pub(super) fn already_landed(&self, target: Oid) -> anyhow::Result<Option<Summary>> {
        let (repo, record) = (&self.context.repo, &self.record);
        if let Some(summary) = &record.landing
            && let Some(commit) = summary.commit
            && repo.is_ancestor(commit, target)?
        {
            if let Some(remark) = self.context.target.follow(commit)? {
                self.events.warn(remark);
            }
            return Ok(Some(summary.clone()));
        }
        Ok(super::merged_head(&self.context, record, target)?
            .map(|head| self.summary(Delivery::MergedByHand, Some(head))))
    }

    /// The branch's tip, once nothing on it speaks against landing.
    fn fit_to_land(&mut self, target: Oid) -> Flow<Oid> {
        let (found, context) = (self.head()?, self.context.clone());
        if context.repo.merge_base(found, target)?.is_none() {
            let reason = format!("{} shares no history with {}", self.record.branch, context.target.name);
            return Err(Stop::Fail(Problem::new(
                reason,
                "Rename or delete the branch. In a shallow clone, run `git fetch --unshallow`.",
            )));
        }
        self.mind_stowaways(found, target)?;
        let head = self.undo_protected(found, target)?;
        self.move_branch(found, head)?;
        if self.changed_nothing(head, target)? && !self.record.attempt.merged_target {
            let advice = "Reopen its stories, and say in them how the checks are to be met.";
            let undone = Stop::Block(Problem::new("a fix agent undid all of the PRD's work", advice), None);
            return Err(if self.record.attempt.fixes > 0 { undone } else { nothing_changed() });
        } else if let Some(place) = context.repo.find_secret(head, target, &context.secrets)? {
            let advice = "Rewrite the branch so that no commit holds the secret, or delete the branch. Consider replacing the secret.";
            return Err(Stop::Block(
                Problem::new(format!("the branch holds a secret from your environment: {place}"), advice),
                None,
            ));
        }
        if let Some(filter) = self.filter_turned_on(head, target)? {
            let reason = format!("the branch turns on the git filter `{filter}`, which would run on this machine");
            let advice = "Take that out of .gitattributes on the branch, or review the branch and merge it yourself.";
            return Err(Stop::Block(Problem::new(reason, advice), None));
        }
        self.record.head = Some(head);
        Ok(head)
    }

    /// A contained agent must not get one of the user's programs run by landing in their checkout.
    fn filter_turned_on(&self, head: Oid, target: Oid) -> anyhow::Result<Option<String>> {
        let repo = &self.context.repo;
        if !self.runtime.is_isolated() || !repo.changed_paths(target, head)?.iter().any(|path| is_attributes_file(path))
        {
            return Ok(None);
        }
        Ok(repo.filters_in_use(head)?.into_iter().next())
    }

    /// Tries the branch on what is ahead of it, until a result turns out to be one on the real target.
    async fn real_trial(&mut self, ticket: &Ticket<'_>, head: Oid) -> Flow<(Oid, Trial)> {
        let (context, cancel) = (self.context.clone(), self.interrupt.clone());
        loop {
            let Some(position) = cancel.run_until_cancelled(ticket.position()).await else {
                return Err(Stop::Interrupted);
            };
            let outdated = cancel.child_token();
            self.interrupt = outdated.clone();
            let trial = tokio::select! {
                trial = self.trial(ticket, position, head) => trial,
                never = async {
                    goes_out_of_date(&context, ticket, position.base).await;
                    outdated.cancel();
                    pending().await
                } => never,
            };
            self.interrupt = cancel.clone();
            let trial = match trial {
                Err(Stop::Interrupted) if !cancel.is_cancelled() => continue,
                other => other?,
            };
            if !matches!(trial, Trial::Green { .. }) {
                ticket.offer(position.base, None);
            }
            if !ticket.is_front() {
                self.enter(Phase::Waiting, "for the branches ahead in the merge queue");
            }
            match cancel.run_until_cancelled(ticket.reaches_front(position.base)).await {
                Some(true) => return Ok((position.base, trial)),
                Some(false) => {}
                None => return Err(Stop::Interrupted),
            }
        }
    }

    async fn trial(&mut self, ticket: &Ticket<'_>, Position { base, ahead }: Position, head: Oid) -> Flow<Trial> {
        let (context, commands) = (self.context.clone(), self.checks(CheckLevel::Gate));
        let mut on = format!("{} at {}", context.target.name, base.short());
        if ahead > 0 {
            on = format!("{} and {} ahead", context.target.name, count(ahead, "branch", "branches"));
        }
        self.enter(Phase::Gate, &format!("merged with {on}{}", if commands.is_empty() { ", unchecked" } else { "" }));
        let tree = match context.repo.merge(base, head, context.target.known_tip()?)? {
            Merge::Clean { tree } => landing::undo_protected(&context.repo, &self.config, base, tree)?.0,
            Merge::Conflicted(conflicts) => return Ok(Trial::Conflicted(conflicts)),
        };
        let parents = if self.config.merge.mode == MergeMode::Squash { vec![base] } else { vec![base, head] };
        let message = context.secrets.redact(&landing::message(self.entry.slug(), &self.prd, head)).into_owned();
        let commit = context.repo.commit_for_target(&context.identity, tree, &parents, &message)?;
        ticket.offer(base, Some(commit));
        Ok(match self.check(&self.view(None, commit, base), &commands, true).await? {
            Some(red) => Trial::Red { commit, red },
            None => Trial::Green { commit },
        })
    }
}

async fn goes_out_of_date(context: &Context, ticket: &Ticket<'_>, base: Oid) {
    let follow_people = async {
        loop {
            if context.target.remote.is_none()
                && ticket.is_front()
                && let Ok(tip) = context.target.local_tip()
            {
                ticket.retarget(tip);
            }
            tokio::time::sleep(LOOK_AT_TARGET).await;
        }
    };
    tokio::select! {
        () = ticket.outdated(base) => {}
        never = follow_people => never,
    }
}
