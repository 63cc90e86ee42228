//! Finds out whether the PRDs in a `dependsOn` are done. A PRD starts only from a target that holds their work.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use tokio::task::JoinHandle;

use crate::git::Oid;
use crate::github::pull_request;
use crate::job::Context;
use crate::queue::archive::{self, Archived, Delivery};
use crate::queue::cache::PrdCache;
use crate::queue::dependencies::{DependencyName, cycle_through};
use crate::queue::{Entry, branch_name};
use crate::status::{WaitReason, policy};
use crate::sync::lock;

/// The time between two polls of the remote, as a multiple of the `poll` setting.
const RESCANS_PER_REMOTE_POLL: u32 = 6;

/// The commit that merged each pull request, by its URL.
type MergeCommits = Mutex<HashMap<String, Oid>>;

#[derive(Default)]
pub(super) struct DependencyResolver {
    /// The archive is read when it is first needed. From then on, newly archived PRDs are added to the list.
    archive: Option<Vec<Archived>>,
    /// The slugs in the commit trailers of the target, and the tip at which they were read. They cover the PRDs that
    /// this clone's archive lacks.
    landed_slugs: Option<(Oid, Vec<String>)>,
    merge_commits: Arc<MergeCommits>,
    /// The branches that PRDs have waited for in this tick. Only the remote can tell whether they were merged.
    awaited: HashSet<AwaitedBranch>,
    poll: Option<JoinHandle<()>>,
    /// The next poll is timed from the end of the last one. Otherwise a slow remote would be polled without a break.
    last_poll_ended: Option<Instant>,
}

#[derive(PartialEq, Eq, Hash)]
struct AwaitedBranch {
    name: String,
    pull_request: Option<String>,
}

impl DependencyResolver {
    pub fn record_archived(&mut self, archived: Archived) {
        if let Some(archive) = &mut self.archive {
            archive.push(archived);
        }
    }

    pub fn is_polling_remote(&self) -> bool {
        self.poll.as_ref().is_some_and(|task| !task.is_finished())
    }

    /// Why `entry` has to wait because of its `depends_on`, if it does.
    pub fn first_unmet(
        &mut self,
        context: &Context,
        prds: &mut PrdCache,
        entry: &Entry,
        depends_on: &[String],
        queue: &[Entry],
    ) -> Result<Option<WaitReason>> {
        if depends_on.is_empty() {
            return Ok(None);
        }
        let read_names = |other: &Entry| match prds.read(&context.queue, other).prd {
            Ok(prd) => DependencyName::list(&prd.depends_on),
            Err(_) => Vec::new(),
        };
        if let Some(slugs) = cycle_through(entry, queue, read_names) {
            return Ok(Some(WaitReason::Cycle(slugs)));
        }
        for text in depends_on {
            let name = DependencyName::new(text);
            if let Some(queued) = name.find_queued(queue, entry) {
                return Ok(Some(policy::dependency_wait(queued)));
            }
            let target = context.target.known_tip()?;
            let reason = match self.find_archived(context, &name)? {
                Some(archived) => self.wait_for_merge(context, target, archived)?,
                None if self.is_in_trailers(context, target, &name)? => None,
                None => Some(policy::missing_dependency(entry, text)),
            };
            if reason.is_some() {
                return Ok(reason);
            }
        }
        Ok(None)
    }

    /// The last PRD of that name in the archive.
    fn find_archived(&mut self, context: &Context, name: &DependencyName) -> Result<Option<Archived>> {
        if self.archive.is_none() {
            self.archive = Some(archive::list(&context.layout)?);
        }
        Ok(self.archive.iter().flatten().rfind(|archived| name.matches(&archived.slug)).cloned())
    }

    /// The wait for an archived PRD, if it has work that is not in `target`.
    fn wait_for_merge(&mut self, context: &Context, target: Oid, archived: Archived) -> Result<Option<WaitReason>> {
        let summary = archived.summary();
        let summary = summary.as_ref();
        let branch = summary.map_or_else(|| branch_name(&archived.slug), |summary| summary.branch.clone());
        // The branch counts even without a summary: the opentabs daemon archives a conflict too, and keeps its branch.
        let branch_tip = context.repo.tip(&branch)?;
        if summary.is_some_and(|summary| summary.result == Delivery::NothingToDo) {
            return Ok(None);
        }
        let pull_request = summary.and_then(|summary| summary.pull_request.clone());
        let merge_commit = pull_request.as_ref().and_then(|url| lock(&self.merge_commits).get(url).copied());
        let delivered_head = summary.and_then(|summary| summary.head);
        let heads: Vec<Oid> = [delivered_head, branch_tip, merge_commit].into_iter().flatten().collect();
        if heads.is_empty() || heads.iter().any(|head| context.repo.has_landed(target, *head).unwrap_or(false)) {
            return Ok(None);
        }
        // `git pull --rebase` drops the commit that landed, and gives the branch's own commits new ids.
        if let Some(fingerprint) = summary.and_then(|summary| summary.fingerprint.as_ref())
            && fingerprint.is_in(&context.repo, target)?
        {
            return Ok(None);
        }
        self.awaited.insert(AwaitedBranch { name: branch.clone(), pull_request });
        Ok(Some(WaitReason::UnmergedDependency { slug: archived.slug, branch, target: context.target.name.clone() }))
    }

    fn is_in_trailers(&mut self, context: &Context, target: Oid, name: &DependencyName) -> Result<bool> {
        if self.landed_slugs.as_ref().is_none_or(|(read_at, _)| *read_at != target) {
            self.landed_slugs = Some((target, context.repo.landed_slugs(target)?));
        }
        Ok(self.landed_slugs.iter().flat_map(|(_, slugs)| slugs).any(|slug| name.matches(slug)))
    }

    /// Polls the remote in the background at intervals, for as long as some PRD waits for it. A PRD waits for the
    /// branch of a dependency or, with `waits_for_target`, for any change to the target.
    pub fn poll_remote_if_due(&mut self, context: &Arc<Context>, waits_for_target: bool) {
        let awaited = std::mem::take(&mut self.awaited);
        if self.poll.as_ref().is_some_and(JoinHandle::is_finished) {
            self.poll = None;
            self.last_poll_ended = Some(Instant::now());
        }
        let interval = context.settings().config.poll.0 * RESCANS_PER_REMOTE_POLL;
        let is_due = self.poll.is_none() && self.last_poll_ended.is_none_or(|ended| ended.elapsed() >= interval);
        let is_needed = waits_for_target || !awaited.is_empty();
        if !is_due || !is_needed || context.target.remote.is_none() {
            return;
        }
        let context = context.clone();
        let merge_commits = self.merge_commits.clone();
        self.poll = Some(tokio::spawn(async move {
            if let Err(error) = poll_remote(&context, awaited, &merge_commits).await {
                context.events.warn(format!("cannot see what was merged on the remote: {error:#}"));
            }
            context.wake.notify_one();
        }));
    }
}

/// Asks which of the pull requests were merged, and then fetches the target.
async fn poll_remote(context: &Context, awaited: HashSet<AwaitedBranch>, merge_commits: &MergeCommits) -> Result<()> {
    for branch in awaited {
        let Some(url) = branch.pull_request else { continue };
        if let Some(commit) = pull_request::merge_commit(context.layout.root(), &branch.name, &url).await? {
            lock(merge_commits).insert(url, commit);
        }
    }
    context.target.tip().await?;
    Ok(())
}
