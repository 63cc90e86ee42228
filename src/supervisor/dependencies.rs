//! A PRD's `dependsOn`: it starts only from a target that holds those PRDs.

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
use crate::queue::dependencies::names;
use crate::queue::{Entry, State, branch_name};
use crate::sync::lock;

/// Rescans between two looks at the remote.
const POLLS_PER_LOOK: u32 = 6;

#[derive(Default)]
pub struct Prerequisites {
    /// Read when first needed, and added to from then on.
    archive: Option<Vec<Archived>>,
    /// The slugs in the target's trailers, for what this clone's archive lacks.
    trailers: Option<(Oid, Vec<String>)>,
    /// The commit that merged each pull request, by its address.
    merged: Arc<Mutex<HashMap<String, Oid>>>,
    /// The branches, and their pull requests, that only the remote can tell about.
    asked: HashSet<(String, Option<String>)>,
    look: Option<JoinHandle<()>>,
    /// When the last look ended. Counted from its start, a slow remote would be asked without a break.
    looked: Option<Instant>,
}

impl Prerequisites {
    pub fn note_archived(&mut self, archived: Archived) {
        self.archive.iter_mut().for_each(|list| list.push(archived.clone()));
    }

    pub fn is_asking_remote(&self) -> bool {
        self.look.as_ref().is_some_and(|task| !task.is_finished())
    }

    /// Why `entry` cannot start yet.
    pub fn unmet(
        &mut self,
        context: &Context,
        readings: &mut PrdCache,
        entry: &Entry,
        wanted: &[String],
        queue: &[Entry],
    ) -> Result<Option<String>> {
        if !wanted.is_empty()
            && let Some(path) = cycle(context, readings, queue, &mut vec![entry], &mut HashSet::new())
        {
            return Ok(Some(format!("its dependsOn goes round in a cycle: {path}")));
        }
        for name in wanted {
            let reason = match queued(queue, entry, name).max_by_key(|other| other.state.is_parked()) {
                Some(other) if matches!(other.state, State::Ready | State::Running | State::Done) => {
                    Some(format!("waits for {}", other.slug()))
                }
                Some(other) => Some(format!("waits for {}, which is ~{}", other.slug(), other.state)),
                None => self.missing_from_target(context, entry, name)?,
            };
            if reason.is_some() {
                return Ok(reason);
            }
        }
        Ok(None)
    }

    fn missing_from_target(&mut self, context: &Context, entry: &Entry, name: &str) -> Result<Option<String>> {
        let (repo, target) = (&context.repo, context.target.known_tip()?);
        if self.archive.is_none() {
            self.archive = Some(archive::list(&context.layout)?);
        }
        let Some(archived) = self.archive.iter().flatten().rfind(|archived| names(name, &archived.slug)).cloned()
        else {
            return Ok(match self.is_in_trailers(context, target, name)? {
                true => None,
                false if names(name, entry.slug()) => {
                    Some(format!("its dependsOn goes round in a cycle: it names itself ({name})"))
                }
                false => {
                    Some(format!("depends on `{name}`, which is unknown: no such PRD is in the queue or the archive"))
                }
            });
        };
        let summary = archived.summary();
        let branch = summary.as_ref().map_or_else(|| branch_name(&archived.slug), |summary| summary.branch.clone());
        let request = summary.as_ref().and_then(|summary| summary.pull_request.clone());
        let merged = request.as_ref().and_then(|url| lock(&self.merged).get(url).copied());
        // The opentabs daemon archives a conflict too, and keeps its branch.
        let heads =
            summary.as_ref().and_then(|summary| summary.head).into_iter().chain(repo.tip(&branch)?).chain(merged);
        let heads: Vec<Oid> =
            heads.filter(|_| summary.as_ref().is_none_or(|summary| summary.result != Delivery::NothingToDo)).collect();
        if heads.is_empty() || heads.iter().any(|head| repo.has_landed(target, *head).unwrap_or(false)) {
            return Ok(None);
        }
        self.asked.insert((branch.clone(), request));
        Ok(Some(format!("waits for {}, whose branch {branch} is not in {} yet", archived.slug, context.target.name)))
    }

    fn is_in_trailers(&mut self, context: &Context, target: Oid, name: &str) -> Result<bool> {
        if self.trailers.as_ref().is_none_or(|(read_at, _)| *read_at != target) {
            self.trailers = Some((target, context.repo.landed_slugs(target)?));
        }
        Ok(self.trailers.iter().flat_map(|(_, slugs)| slugs).any(|slug| names(name, slug)))
    }

    /// Looks at the remote in the background, now and then, for as long as some PRD waits for it:
    /// for a prerequisite, or with `for_target` for any change to the target.
    pub fn ask_remote(&mut self, context: &Arc<Context>, for_target: bool) {
        let asked = std::mem::take(&mut self.asked);
        let pause = context.settings().config.poll.0 * POLLS_PER_LOOK;
        if self.look.take_if(|task| task.is_finished()).is_some() {
            self.looked = Some(Instant::now());
        }
        let is_due = self.look.is_none() && self.looked.is_none_or(|ended| ended.elapsed() >= pause);
        if (asked.is_empty() && !for_target) || context.target.remote.is_none() || !is_due {
            return;
        }
        let (context, merged) = (context.clone(), self.merged.clone());
        let task = tokio::spawn(async move {
            let look = async {
                for (branch, url) in asked.into_iter().filter_map(|(branch, url)| Some((branch, url?))) {
                    if let Some(commit) = pull_request::merge_commit(context.layout.root(), &branch, &url).await? {
                        lock(&merged).insert(url, commit);
                    }
                }
                context.target.tip().await
            };
            if let Err(error) = look.await {
                context.events.warn(format!("cannot see what was merged on the remote: {error:#}"));
            }
            context.wake.notify_one();
        });
        self.look = Some(task);
    }
}

fn queued<'a>(queue: &'a [Entry], of: &Entry, name: &str) -> impl Iterator<Item = &'a Entry> {
    queue.iter().filter(move |other| other.id != of.id && names(name, other.slug()))
}

/// "a → b → a", if the prerequisites of the last of `path` lead back to its first.
fn cycle<'a>(
    context: &Context,
    readings: &mut PrdCache,
    queue: &'a [Entry],
    path: &mut Vec<&'a Entry>,
    seen: &mut HashSet<&'a Entry>,
) -> Option<String> {
    let last = *path.last()?;
    let prd = readings.read(&context.queue, last).prd.ok()?;
    for next in
        prd.depends_on.iter().flat_map(|name| queued(queue, last, name)).filter(|next| next.state == State::Ready)
    {
        path.push(next);
        if next == path[0] {
            return Some(path.iter().map(|entry| entry.slug()).collect::<Vec<_>>().join(" → "));
        } else if seen.insert(next)
            && let Some(found) = cycle(context, readings, queue, path, seen)
        {
            return Some(found);
        }
        path.pop();
    }
    None
}
