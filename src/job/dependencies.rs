//! Finds out whether the PRDs in a `dependsOn` are done. The scheduler asks before a PRD starts, and its job asks
//! again before it lands.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use anyhow::Result;

use super::Context;
use crate::git::{Change, Merge, Oid, Reverts};
use crate::github::pull_request::Pulls;
use crate::prd::Prd;
use crate::queue::archive::{self, Archived};
use crate::queue::dependencies::{DependencyName, QueueIndex};
use crate::queue::summary::{Delivery, Prerequisite, PullEnding, Summary};
use crate::queue::{Entry, State, branch_name};
use crate::state::Record;
use crate::status::{WaitReason, policy};
use crate::sync::lock;
use crate::workflow::undo;

pub struct Unmet {
    pub reason: WaitReason,
    /// A green branch that has all the work that the PRD waits for.
    pub prerequisite: Option<Prerequisite>,
}

impl From<WaitReason> for Unmet {
    fn from(reason: WaitReason) -> Self {
        Self { reason, prerequisite: None }
    }
}

#[derive(Default)]
pub struct Dependencies(Mutex<Knowledge>);

#[derive(Default)]
struct Knowledge {
    /// The archive is read when it is first needed. From then on, newly archived PRDs are added to the list.
    archive: Option<Vec<Archived>>,
    /// The landings in the commit trailers of the target, and the tip at which they were read. They cover the PRDs
    /// that this clone's archive lacks.
    landings: Option<(Oid, Vec<(Oid, String)>)>,
    reverts: Reverts,
    /// The commit that merged each pull request, by its URL.
    merge_commits: HashMap<String, Oid>,
    /// The branches that PRDs have waited for since the remote was last asked, each with its pull request.
    awaited: HashSet<(String, Option<String>)>,
}

impl Dependencies {
    pub fn record_archived(&self, archived: Archived) {
        if let Some(archive) = &mut lock(&self.0).archive {
            archive.push(archived);
        }
    }

    /// Why `entry` has to wait for another PRD, if it does.
    pub fn unmet(
        &self,
        context: &Context,
        entry: &Entry,
        prd: &Prd,
        record: Option<&Record>,
        queue: &QueueIndex,
    ) -> Result<Option<Unmet>> {
        let built_on = record.map_or(Ok(None), |record| unlanded_prerequisite(context, record))?;
        let names: Vec<&String> =
            prd.depends_on.iter().chain(built_on.map(|prerequisite| &prerequisite.slug)).collect();
        if names.is_empty() {
            return Ok(None);
        }
        let mut knowledge = lock(&self.0);
        let target = context.target.known_tip()?;
        let (mut all, mut met) = (Vec::new(), Vec::new());
        for name in names {
            match knowledge.unmet(context, target, entry, name, queue)? {
                Some(unmet) => all.push(unmet),
                None => met.push(name),
            }
        }
        let mut holds_all = |one: &&Prerequisite| {
            let holds = |other: &Prerequisite| context.repo.is_ancestor(other.head, one.head).unwrap_or(false);
            all.iter().all(|unmet| unmet.prerequisite.as_ref().is_some_and(holds))
                && met.iter().all(|name| matches!(knowledge.unmet(context, one.head, entry, name, queue), Ok(None)))
        };
        let prerequisite = all.iter().filter_map(|unmet| unmet.prerequisite.as_ref()).find(&mut holds_all).cloned();
        let mut reason = all.into_iter().min_by_key(|unmet| unmet.prerequisite.is_some()).map(|unmet| unmet.reason);
        if let (Some(WaitReason::UnknownDependency { name }), Some(gone), Some(record)) = (&reason, built_on, record)
            && DependencyName::new(name).matches(&gone.slug)
        {
            let rebase = format!("git rebase --onto {} {} {}", context.target.name, gone.head.short(), record.branch);
            reason = Some(WaitReason::LostPrerequisite { slug: gone.slug.clone(), rebase });
        }
        Ok(reason.map(|reason| Unmet { reason, prerequisite }))
    }

    /// Whether a PRD has waited for something that only the remote can tell.
    pub fn awaits_remote(&self) -> bool {
        !lock(&self.0).awaited.is_empty()
    }

    /// Asks which of the awaited pull requests were merged, and then fetches the target.
    pub async fn ask_remote(&self, context: &Context) -> Result<()> {
        let awaited = std::mem::take(&mut lock(&self.0).awaited);
        for (branch, url) in awaited {
            let Some(url) = url else { continue };
            if let Some(commit) = Pulls::at(&context.repo, &url).merge_commit(&branch, &url).await? {
                lock(&self.0).merge_commits.insert(url, commit);
            }
        }
        context.target.tip().await?;
        Ok(())
    }
}

impl Knowledge {
    /// Why `target` does not have the work of the PRD named `text`.
    fn unmet(
        &mut self,
        context: &Context,
        target: Oid,
        entry: &Entry,
        text: &str,
        queue: &QueueIndex,
    ) -> Result<Option<Unmet>> {
        let name = DependencyName::new(text);
        if let Some(queued) = queue.find(&name, entry) {
            return Ok(Some(Unmet {
                reason: policy::dependency_wait(queued),
                prerequisite: green_branch(context, queued),
            }));
        }
        let (slug, is_undone) = if let Some(archived) = self.find_archived(context, &name)? {
            let mut summary = archived.summary();
            if let Some(unmet) = self.wait_for_merge(context, target, &archived, summary.as_mut())? {
                return Ok(Some(unmet));
            }
            let is_undone = summary.map(|summary| summary.is_undone(&context.repo, target, &mut self.reverts));
            (archived.slug, is_undone.transpose()?.unwrap_or(false))
        } else if let Some((to, slug)) = self.find_landing(context, target, &name)? {
            let change = context.repo.first_parent(to)?.map(|from| Change { from, to });
            (slug, change.map_or(Ok(false), |change| self.reverts.is_undone(&context.repo, target, change))?)
        } else {
            return Ok(Some(policy::missing_dependency(entry, text).into()));
        };
        let archive = self.archive.as_deref().unwrap_or_default();
        let is_undone =
            is_undone || undo::under_way(&context.repo, &context.queue, queue.entries, archive, &slug).is_some();
        Ok(is_undone.then(|| WaitReason::UndoneDependency { slug }.into()))
    }

    /// The last PRD of that name in the archive.
    fn find_archived(&mut self, context: &Context, name: &DependencyName) -> Result<Option<Archived>> {
        if self.archive.is_none() {
            self.archive = Some(archive::list(&context.layout)?);
        }
        Ok(self.archive.iter().flatten().rfind(|archived| name.matches(&archived.slug)).cloned())
    }

    /// The wait for an archived PRD, if it has work that never reached `target`. This adds to `summary` the commit
    /// that merged its pull request.
    fn wait_for_merge(
        &mut self,
        context: &Context,
        target: Oid,
        archived: &Archived,
        mut summary: Option<&mut Summary>,
    ) -> Result<Option<Unmet>> {
        let repo = &context.repo;
        if let Some(summary) = &mut summary
            && let Some(commit) = summary.pull_request.as_ref().and_then(|url| self.merge_commits.get(url))
        {
            summary.following.merge_commit = Some(*commit);
        }
        let summary = summary.as_deref();
        if summary.is_some_and(|summary| summary.result == Delivery::NothingToDo) {
            return Ok(None);
        }
        // The branch counts even without a summary: the opentabs daemon archives a conflict too, and keeps its branch.
        let branch = summary.map_or_else(|| branch_name(&archived.slug), |summary| summary.branch.clone());
        let delivered = summary.map_or([None; 2], |summary| [summary.head, summary.following.merge_commit]);
        let heads: Vec<Oid> = delivered.into_iter().chain([repo.tip(&branch)?]).flatten().collect();
        if heads.is_empty() || heads.iter().any(|head| repo.has_landed(target, *head).unwrap_or(false)) {
            return Ok(None);
        }
        // `git pull --rebase` drops the commit that landed, and gives the branch's own commits new ids.
        if let Some(fingerprint) = summary.and_then(|summary| summary.fingerprint.as_ref())
            && fingerprint.is_in(repo, target)?
        {
            return Ok(None);
        }
        // A pull request that was merged into another one reaches the target in that one's squash.
        if let [Some(head), Some(_merge_commit)] = delivered
            && repo.has_commit(head)?
            && matches!(repo.merge(target, head, target)?, Merge::Clean { tree } if tree == repo.tree_of(target)?)
        {
            return Ok(None);
        }
        let pull_request = summary.and_then(|summary| summary.pull_request.clone());
        let open = summary
            .filter(|summary| summary.following.merge_commit.is_none() && summary.is_open(repo).unwrap_or(false));
        let prerequisite = open.and_then(|summary| summary.head).map(|head| Prerequisite {
            slug: archived.slug.clone(),
            branch: branch.clone(),
            head,
            delivery: summary.map(|summary| summary.result),
        });
        self.awaited.insert((branch.clone(), pull_request));
        if summary.is_some_and(|summary| summary.following.ending == Some(PullEnding::Closed)) {
            return Ok(Some(WaitReason::ClosedDependency { slug: archived.slug.clone() }.into()));
        }
        let target = context.target.name.clone();
        Ok(Some(Unmet {
            reason: WaitReason::UnmergedDependency { slug: archived.slug.clone(), branch, target },
            prerequisite,
        }))
    }

    fn find_landing(&mut self, context: &Context, target: Oid, name: &DependencyName) -> Result<Option<(Oid, String)>> {
        if self.landings.as_ref().is_none_or(|(read_at, _)| *read_at != target) {
            self.landings = Some((target, context.repo.landings(target)?));
        }
        Ok(self.landings.iter().flat_map(|(_, landings)| landings).find(|(_, slug)| name.matches(slug)).cloned())
    }
}

/// The prerequisite whose commits the branch has, and the target lacks. It counts even if the PRD no longer names it.
fn unlanded_prerequisite<'a>(context: &Context, record: &'a Record) -> Result<Option<&'a Prerequisite>> {
    let repo = &context.repo;
    let Some(prerequisite) = &record.tips.prerequisite else { return Ok(None) };
    let Some(tip) = repo.tip(&record.branch)? else { return Ok(None) };
    let Some(shared) = repo.merge_base(tip, prerequisite.head)? else { return Ok(None) };
    Ok((!repo.is_ancestor(shared, context.target.known_tip()?)?).then_some(prerequisite))
}

/// The branch of a queued PRD, if it has passed its checks and waits for its owner or for its own prerequisite.
fn green_branch(context: &Context, entry: &Entry) -> Option<Prerequisite> {
    let record = context.store.record(&entry.id).ok()??;
    let held = match entry.state {
        State::Blocked => record.awaiting_approval()?,
        State::Ready => record.held.as_ref().filter(|_| record.waits_for_prerequisite)?,
        _ => return None,
    };
    let head = held.head.filter(|head| context.repo.has_commit(*head).unwrap_or(false))?;
    Some(Prerequisite { slug: entry.id.slug.clone(), branch: record.branch.clone(), head, delivery: None })
}
