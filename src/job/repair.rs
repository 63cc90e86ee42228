//! Agents that mend a red or conflicted branch, outside the merge queue and on the real target only.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Job;
use super::agent_run::Task;
use super::checks::Red;
use super::stop::{Flow, Stop};
use crate::config::{CheckLevel, Stage};
use crate::error::Problem;
use crate::git::{CommitInfo, Conflicts, Merge, Oid};
use crate::prd::Prd;
use crate::prompt::{self, Brief};
use crate::queue::archive;
use crate::queue::failure_report::Conflict;
use crate::sandbox::{AgentOutput, CheckoutSpec, Merging};
use crate::state::OpenRun;
use crate::text::{count, shorten, some_of};

/// Where a resolution that was refused is kept, until the branch goes.
pub fn refused_ref(branch: &str) -> String {
    format!("refs/ralphd/refused/{branch}")
}

fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

impl Job {
    /// `merged` is the branch merged with `target`, and is `red`.
    pub(super) async fn repair(&mut self, target: Oid, merged: Oid, mut red: Red) -> Flow<()> {
        if self.setup.warm || red.after_skipped || self.plain_setup_predates(target) {
            self.events.info("The gate is red in a warm slot; trying once from cold");
            self.start_cold().await?;
            match self.check(&self.view(None, merged, target), &self.checks(CheckLevel::Gate), false).await? {
                Some(again) => red = again,
                None => return Ok(()),
            }
        }
        let (fixes, allowed) = (self.record.attempt.fixes, self.config.checks.fix_attempts);
        let (context, head) = (self.context.clone(), self.head()?);
        if fixes >= allowed {
            let tried = count(fixes as usize, "fix attempt", "fix attempts");
            let reason = format!("the gate is red after {tried}: {}", red.ran.headline());
            let advice =
                format!("Merge {} into the branch and make it pass, or add a story that does.", context.target.name);
            let why = Problem::new(reason, advice).with_output(&red.ran.output);
            return Err(Stop::Fail(self.suspect_target(why, &red.ran.command).await?));
        }
        if !context.repo.is_ancestor(target, head)? {
            self.merge_in(head, target, context.repo.tree_of(merged)?)?;
            self.record.attempt.merged_target = true;
        }
        let view = self.view(Some(&self.record.branch), self.head()?, target);
        self.record.green = Some(view.commit);
        self.record.feedback.retain(|item| !item.starts_with("Run by the supervisor"));
        self.record.feedback.push(red.ran.report());
        self.set_up_for_agent(&view).await?;
        let (title, brief) = (red.ran.headline(), self.brief(None, CheckLevel::Gate));
        self.run_agent(Task { stage: Stage::Fix, story: None, title, attempt: fixes + 1, budget: allowed, view, brief })
            .await
    }

    pub(super) async fn resolve(&mut self, target: Oid, conflicts: Conflicts) -> Flow<()> {
        let (context, head, paths) = (self.context.clone(), self.head()?, conflicts.paths());
        let (resolves, allowed) = (self.record.attempt.resolves, self.config.merge.resolve_attempts);
        if resolves >= allowed {
            let refusal = self.record.attempt.last_failure.as_deref().filter(|_| resolves > 0).unwrap_or_default();
            return Err(Stop::Conflict(Box::new(Conflict {
                branch: self.record.branch.clone(),
                target: context.target.name.clone(),
                remote: context.target.remote.clone(),
                commits: context.repo.commits(head, target)?.iter().map(CommitInfo::line).collect(),
                files: names(&paths),
                output: format!("{}{refusal}", conflicts.report),
            })));
        }
        // Seen from the branch, so that "ours" in the markers is what the agent takes it for.
        let Merge::Conflicted(Conflicts { tree, stages, .. }) = context.repo.merge(head, target, target)? else {
            self.record.attempt.resolves += 1;
            return Ok(());
        };
        let on_branch = self.view(Some(&self.record.branch), head, target);
        self.set_up_for_agent(&on_branch).await?;
        let brief = Brief {
            conflicts: names(&paths),
            other_side: self.other_side(target, head, &paths)?,
            description: prompt::intent(&self.prd),
            outline: Vec::new(),
            ..self.brief(None, CheckLevel::Story)
        };
        let view = CheckoutSpec { merging: Some(Merging { tree, stages }), ..on_branch };
        let title = format!("conflicts in {}", some_of(&names(&paths), 3));
        self.run_agent(Task {
            stage: Stage::Resolve,
            story: None,
            title,
            attempt: resolves + 1,
            budget: allowed,
            view,
            brief,
        })
        .await
    }

    /// What the commits that collide with the branch were for: their PRDs, or else their messages.
    fn other_side(&self, target: Oid, head: Oid, paths: &[PathBuf]) -> Result<Vec<String>> {
        let (repo, archived) = (&self.context.repo, archive::list(&self.context.layout)?);
        let mut commits = repo.commits_touching(target, head, paths)?;
        if commits.is_empty() {
            commits = repo.commits(target, head)?;
        }
        let describe = |commit: &CommitInfo| {
            let folder = commit.trailer("Ralph-PRD").and_then(|slug| archived.iter().rfind(|prd| prd.slug == slug));
            match folder.and_then(|folder| Some((&folder.slug, Prd::read(&folder.prd_file()?).ok()?))) {
                Some((slug, prd)) => {
                    format!("Commit {}, for the PRD {slug}: {}", commit.id.short(), prompt::intent(&prd))
                }
                None => format!("Commit {}: {}", commit.id.short(), shorten(commit.message.trim(), 2000)),
            }
        };
        Ok(commits.iter().take(12).map(describe).collect())
    }

    /// The merge commit of a resolution, unless it is refused.
    pub(super) fn accept_resolution(
        &mut self,
        run: &OpenRun,
        target: Oid,
        harvest: &AgentOutput,
    ) -> Result<Option<Oid>> {
        let context = self.context.clone();
        let repo = &context.repo;
        let (has_ours, has_theirs) =
            (repo.is_ancestor(run.base, harvest.head)?, repo.is_ancestor(target, harvest.head)?);
        let mut parents = vec![harvest.head];
        parents.extend((!has_ours).then_some(run.base));
        parents.extend((!has_theirs && harvest.merging).then_some(target));
        let commit = if parents.len() == 1 && repo.tree_of(harvest.head)? == harvest.tree {
            harvest.head
        } else {
            repo.commit(
                &context.identity,
                harvest.tree,
                &parents,
                &format!("Merge {} into {}", context.target.name, self.record.branch),
            )?
        };
        let Some(fault) = self.fault_in_resolution(run.base, target, commit, harvest)? else {
            self.record.attempt.merged_target = true;
            return Ok(Some(commit));
        };
        let kept = refused_ref(&self.record.branch);
        repo.set_ref(&kept, commit)?;
        self.events.warn(format!("the resolution is refused: {fault}"));
        self.record.feedback.push(format!("The last resolution was refused and the merge begun again: {fault}"));
        self.record.attempt.last_failure =
            Some(format!("An agent's resolution was refused: {fault}. It is kept as {kept}."));
        Ok(None)
    }

    fn fault_in_resolution(
        &self,
        ours: Oid,
        theirs: Oid,
        result: Oid,
        harvest: &AgentOutput,
    ) -> Result<Option<String>> {
        let (repo, target) = (&self.context.repo, &self.context.target.name);
        let Merge::Conflicted(conflicts) = repo.merge(ours, theirs, theirs)? else {
            return Ok(Some("there was no conflict".into()));
        };
        let (conflicted, edited) = (conflicts.paths(), repo.changed_paths(conflicts.tree, result)?);
        if !repo.is_ancestor(theirs, result)? {
            return Ok(Some(format!("it drops the commits of {target}")));
        }
        for path in conflicted.iter().chain(&edited) {
            let (found, one, other) =
                (self.markers(result, path)?, self.markers(ours, path)?, self.markers(theirs, path)?);
            if (0..found.len()).any(|kind| found[kind] > one[kind] + other[kind]) {
                return Ok(Some(format!("conflict markers are left in {}", path.display())));
            }
        }
        if edited.is_empty() && harvest.head == ours {
            return Ok(Some("the conflicts were left as they were".to_owned()));
        }
        // Taking one side wholesale keeps the other's commits in name only.
        for (side, other) in [(ours, target.as_str()), (theirs, "the branch")] {
            let differing = repo.changed_paths(side, result)?;
            let undone = edited.iter().find(|path| !conflicted.contains(path) && !differing.contains(path));
            if let Some(path) = undone.or(conflicted.first().filter(|_| differing.is_empty())) {
                return Ok(Some(format!("it drops what {other} changed in {}", path.display())));
            }
        }
        Ok(None)
    }

    /// How many lines of each kind of conflict marker a file has.
    fn markers(&self, commit: Oid, path: &Path) -> Result<[usize; 3]> {
        let content = self.context.repo.read_file(commit, path)?.unwrap_or_default();
        let is_marker =
            |line: &[u8], sign: u8| line.starts_with(&[sign; 7]) && line.get(7).is_none_or(u8::is_ascii_whitespace);
        Ok([b'<', b'=', b'>']
            .map(|sign| content.split(|byte| *byte == b'\n').filter(|line| is_marker(line, sign)).count()))
    }
}
