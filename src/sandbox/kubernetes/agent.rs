//! Prepares a worktree in a pod for an agent, and collects the agent's work afterwards.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::payload::Reply;
use super::slot::PodSandbox;
use crate::error::{Unavailable, is_transient};
use crate::files;
use crate::git::durability::wait_for_gc;
use crate::git::line_endings::{self, normalized_files};
use crate::git::size::Growth;
use crate::git::{Oid, submodules, transfer};
use crate::patterns::Patterns;
use crate::sandbox::rules::{self, HidingInput, RunInspection, SetupCondition};
use crate::sandbox::slot_state::RunBaseline;
use crate::sandbox::{AgentInput, AgentOutput, ExtraRefs, MAX_READ_BACK, files_to_copy};

struct ImportedHead {
    /// The agent's HEAD, or the commit on which it began if there is `damage`.
    head: Oid,
    damage: Option<String>,
    /// The sidecar's reply, which holds the worktree's status against `head`.
    reply: Reply,
}

impl PodSandbox {
    pub(super) async fn begin_agent_run(&self, input: AgentInput) -> Result<()> {
        let checkout = self.current_checkout()?;
        let env_files = Patterns::new(&self.config.agent.env_files)?;
        let mut shown = Vec::new();
        if !self.config.agent.env_files.is_empty() {
            shown = self.record_user_files(&checkout)?;
            shown.retain(|path| rules::is_shown(path, &env_files));
        }
        let mut call = self.new_call_after_agent().await?;
        self.add_user_files(&mut call, &shown)?;
        call.payload.line("remove_untracked").line("list_status");
        let status = self.status(&self.send(call).await?, checkout.files())?;
        let hiding = HidingInput {
            status: &status,
            stored: &self.pod.record().stored,
            keep: &self.ignore.keep,
            checkout: &checkout,
            agent_input: &input,
            copied: &files_to_copy(self.runtime.layout.root(), &self.config),
            env_files: &env_files,
        };
        // Only the sidecar can tell whether a file exists. Its `hide` skips one that does not.
        let plan = rules::plan_hiding(&hiding, |_| true);
        self.pod.update(|record| record.stored.setup_outputs = plan.setup_outputs)?;

        let mut absent: Vec<&PathBuf> =
            status.files.iter().filter(|path| plan.hidden.binary_search(path).is_ok()).collect();
        absent.retain(|path| !submodules::is_inside(path, checkout.gitlinks()));
        let mut call = self.new_call().await?;
        self.add_command_environment(&mut call, &checkout, &absent)?;
        call.payload.line("begin_agent");
        for (number, path) in plan.hidden.iter().enumerate() {
            call.payload.call("hide", &[path, &number.to_string()]);
        }
        for (path, contents) in input.work {
            call.payload.put("put", &path, 0o600, contents);
        }
        for (path, contents) in input.private {
            call.payload.put("put_private", &path, 0o600, contents);
        }
        self.state().live.written_tree = None;
        self.pod.update(|record| record.stored.run = Some(plan.baseline))?;
        self.state().live.ignored_before_run = Some(plan.ignored);
        self.send(call).await?;
        Ok(())
    }

    pub(super) async fn collect_output(&self, baseline: &RunBaseline) -> Result<AgentOutput> {
        let repo = &self.runtime.repo;
        wait_for_gc(repo);
        let stored = self.pod.record().stored;
        let ignored_before = self.state().live.ignored_before_run.clone();
        let run = RunInspection::new(&stored, baseline, ignored_before.as_ref());
        let ImportedHead { head, damage, reply } = self.import_head(baseline, run.frozen()).await?;
        let tracked = baseline.tracked_at(repo, head)?;
        let status = self.status(&reply, tracked)?;
        let merging = reply.has("merging");
        let extra_ref = |name: &str| reply.oid(name).ok().filter(|commit| *commit != head);
        let extra_refs = ExtraRefs {
            branch: self.import_extra_ref(baseline, extra_ref("branch")).await?,
            stash: self.import_extra_ref(baseline, extra_ref("stash")).await?,
        };

        let changes = run.classify_changes(&status);
        let mut call = self.new_call().await?;
        call.payload.list("new", status.untracked.iter().filter(|path| run.is_new_work(path)));
        call.payload.call("snapshot", &[&head.to_string(), &self.config.limits.run_size.0.to_string()]);
        for (number, path) in baseline.input_files.iter().enumerate() {
            call.payload.call("fetch", &[path, &input_file_name(number), &MAX_READ_BACK.to_string()]);
        }
        let to_remove = run.paths_to_remove(&status, &self.state().live.paths_after_setup);
        call.payload.list("to_remove", &to_remove).line("remove_listed <\"$in/to_remove\"");
        call.payload.list("expected", &changes.expected).line("list_missing");
        let mut reply = self.send(call).await?;
        let snapshot = reply.oid("head")?;
        let pack = reply.pack.take().context("the pod sent no files")?;
        transfer::import_pack(repo, pack, snapshot)?;
        let tree = repo.restore_paths(repo.tree_of(snapshot)?, baseline.files, run.frozen())?;
        Growth::between(repo, tracked, tree)?.check(self.config.limits.run_size.0)?;
        let normalized = self.with_crlf(normalized_files(repo, baseline.files, tree)?).await?;
        let tree = repo.restore_paths(tree, baseline.files, &normalized)?;
        let committed = repo.changed_paths(baseline.files, tracked)?;
        self.state().live.has_check_outputs = false;

        let files = take_input_files(&mut reply, baseline);
        let setup = changes.setup_condition(!reply.paths("missing").is_empty());
        if setup == SetupCondition::Lost {
            self.pod.update(|record| record.stored.forget_setup())?;
        }
        let disturbed_setup = setup != SetupCondition::Intact;
        let output = AgentOutput {
            head,
            tree,
            merging,
            files,
            adjustments: run.adjustments(&status, &committed, &normalized),
            disturbed_setup,
            damage,
            extra_refs,
        };
        baseline.collapse_submodules(repo, output)
    }

    /// Those of `paths` whose files have CRLF line endings in the pod.
    async fn with_crlf(&self, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Ok(paths);
        }
        let mut call = self.new_call().await?;
        for (number, path) in paths.iter().enumerate() {
            call.payload.call("fetch", &[path, &number.to_string(), &line_endings::MAX_SIZE.to_string()]);
        }
        let mut reply = self.send(call).await?;
        let mut found = Vec::new();
        for (number, path) in paths.into_iter().enumerate() {
            let contents = reply.take(&number.to_string());
            if contents.is_some_and(|contents| line_endings::has_crlf(&contents)) {
                found.push(path);
            }
        }
        Ok(found)
    }

    /// Imports the agent's commits, and points the sidecar's index at them.
    async fn import_head(&self, baseline: &RunBaseline, frozen: &[PathBuf]) -> Result<ImportedHead> {
        let repo = &self.runtime.repo;
        let base = baseline.files.to_string();
        let mut call = self.new_call().await?;
        let gitlinks: Vec<&PathBuf> = baseline.gitlinks.iter().map(|gitlink| &gitlink.path).collect();
        call.payload.list("frozen", frozen).list("gitlinks", &gitlinks).line("sanitize");
        call.payload.call("collect_head", &[&baseline.commit.to_string(), &baseline.target.to_string(), &base]);
        call.payload.line("list_status");
        let mut reply = self.send(call).await?;
        let pack = reply.pack.take();
        let Some(pack) = pack else {
            return Ok(ImportedHead { head: baseline.commit, damage: reply.text("damage"), reply });
        };
        let head = reply.oid("head")?;
        let mut commits = Growth::default();
        commits.add(Path::new("the pack of its commits"), pack.metadata()?.len());
        commits.check(self.config.limits.run_size.0)?;
        match transfer::import_pack(repo, pack, head) {
            Ok(()) => {
                self.record_commits(&[head])?;
                Ok(ImportedHead { head, damage: None, reply })
            }
            Err(error) if is_transient(&error) || files::disk_is_full(repo.common_dir()) => Err(error),
            Err(error) => {
                let mut call = self.new_call().await?;
                call.payload.list("frozen", frozen).list("gitlinks", &gitlinks);
                call.payload.call("reset_index", &[&base, &base]).line("list_status");
                let reply = self.send(call).await?;
                Ok(ImportedHead { head: baseline.commit, damage: Some(format!("{error:#}")), reply })
            }
        }
    }

    /// Returns `None` for a commit that cannot be imported, because the run's own work does not depend on
    /// it. It is still an error if the pod cannot be reached.
    async fn import_extra_ref(&self, baseline: &RunBaseline, commit: Option<Oid>) -> Result<Option<Oid>> {
        let Some(commit) = commit else { return Ok(None) };
        if commit == baseline.commit {
            return Ok(Some(commit));
        }
        let mut call = self.new_call().await?;
        call.is_optional = true;
        call.payload
            .call("import_commit", &[&commit.to_string(), &baseline.commit.to_string(), &baseline.target.to_string()]);
        let pack = match self.send(call).await {
            Ok(reply) => reply.pack,
            Err(error) if error.is::<Unavailable>() => return Err(error),
            Err(_) => None,
        };
        let Some(pack) = pack else { return Ok(None) };
        let imported = transfer::import_pack(&self.runtime.repo, pack, commit);
        if imported.is_err() {
            return Ok(None);
        }
        self.record_commits(&[commit])?;
        Ok(Some(commit))
    }
}

/// The name that one of the agent's input files has in a reply.
fn input_file_name(number: usize) -> String {
    format!("file-{number}")
}

fn take_input_files(reply: &mut Reply, baseline: &RunBaseline) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for (number, path) in baseline.input_files.iter().enumerate() {
        let contents = reply.take(&input_file_name(number));
        if let Some(contents) = contents.filter(|contents| contents.len() as u64 <= MAX_READ_BACK) {
            files.insert(path.clone(), contents);
        }
    }
    files
}
