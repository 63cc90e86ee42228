//! Calls to a pod's sidecar: lines that call the functions of `sidecar.sh`, with the files and git objects
//! that those need.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::SIDECAR;
use super::exec::PodContainer;
use super::payload::{Payload, Reply};
use super::pod_state::Restarts;
use super::slot::PodSandbox;
use super::status::read_status;
use crate::error::{Unavailable, from_tool_message};
use crate::git::worktree::WorktreeStatus;
use crate::git::worktree::private::{self, PrivateRepoSpec};
use crate::git::{Oid, transfer};
use crate::sandbox::rules::stored_path;
use crate::sandbox::user_files::{read_file_to_copy, read_home_files, untracked_files_to_copy};
use crate::sandbox::{CheckoutSpec, stash_ref};
use crate::sync::blocking;
use crate::text;

/// Long enough to send a big repository over a slow connection.
const CALL_TIMEOUT: Duration = Duration::from_secs(3600);
/// The size of the largest reply.
const MAX_REPLY: usize = 2 << 30;
/// How many of the pod's commits are remembered. Older ones are nearly always in the history of newer ones.
const MAX_KNOWN_COMMITS: usize = 16;
const GITLINK_MODE: u32 = 0o160_000;

pub fn sidecar_payload() -> Payload {
    Payload::new(include_str!("sidecar.sh"))
}

/// One exec in the sidecar, and what to record once it has succeeded.
pub struct SidecarCall {
    pub payload: Payload,
    /// Whether the caller goes on without the result if the script fails. Such a failure is never
    /// transient, so that a full disk in the pod does not make the caller wait.
    pub is_optional: bool,
    sent_objects: Option<SentObjects>,
    ends_agent_run: bool,
}

/// What the pod has once a call has succeeded.
struct SentObjects {
    commits: Vec<Oid>,
    tags_digest: String,
}

impl SidecarCall {
    /// A call that changes nothing in the worktree, and so may be sent while a command runs.
    pub fn read_only() -> Self {
        Self { payload: sidecar_payload(), is_optional: false, sent_objects: None, ends_agent_run: false }
    }
}

impl PodSandbox {
    fn excludes(&self) -> String {
        self.ignore.excludes(&self.pod.record().stored)
    }

    /// Starts a call that works in the worktree. It first ends whatever may still be running there.
    pub(super) async fn new_call(&self) -> Result<SidecarCall> {
        self.ensure_nothing_runs().await?;
        let mut call = SidecarCall::read_only();
        call.payload.file("exclude", self.excludes()).file("keep", self.ignore.keep_file.as_str());
        call.payload.line(&format!("renew_lease {}", self.runtime.settings.orphan_timeout.0.as_secs()));
        if self.state().sidecar_may_be_busy {
            call.payload.line("kill_earlier_calls");
        }
        call.payload.line("begin");
        Ok(call)
    }

    /// Like [`Self::new_call`]. If an agent has run, the call also removes the agent's input and moves the
    /// hidden files back.
    pub(super) async fn new_call_after_agent(&self) -> Result<SidecarCall> {
        let mut call = self.new_call().await?;
        if let Some(baseline) = self.pod.record().stored.run {
            call.payload.line("remove \"$agent\"").line("sanitize");
            for path in &baseline.input_files {
                call.payload.call("remove_input", &[path]);
            }
            for (number, path) in baseline.hidden.iter().enumerate() {
                call.payload.call("unhide", &[path, &number.to_string()]);
            }
            call.ends_agent_run = true;
        }
        Ok(call)
    }

    pub(super) async fn send(&self, call: SidecarCall) -> Result<Reply> {
        let SidecarCall { mut payload, is_optional, sent_objects, ends_agent_run } = call;
        let (pod, restarts_before) = self.pod.ready(SIDECAR).await?;
        let sidecar = self.container(&pod, SIDECAR);
        let folder = self.pod.state_dir()?;
        let mut archive = tempfile::tempfile_in(&folder)?;
        let mut size = 0;
        payload.line("reply");
        self.state().sidecar_may_be_busy = true;
        let run = sidecar.run_script(payload, CALL_TIMEOUT, |chunk| {
            size += chunk.len();
            ensure!(
                size <= MAX_REPLY,
                "the pod has more than {} GiB of changes, which is too much to copy",
                MAX_REPLY >> 30
            );
            Ok(archive.write_all(chunk)?)
        });
        let result = run.await.and_then(|(code, stderr)| check_exit(&pod, code, &stderr, is_optional));
        if let Err(error) = result {
            return Err(match self.pod.diagnose(sidecar, restarts_before, true).await? {
                Some(restarts) => restart_error(&pod, restarts).into(),
                None => error,
            });
        }
        self.state().sidecar_may_be_busy = false;
        if let Some(sent) = sent_objects {
            self.record_commits(&sent.commits)?;
            self.pod.update(|record| record.tags_digest = sent.tags_digest)?;
        }
        if ends_agent_run {
            self.state().live.ignored_before_run = None;
            self.pod.update(|record| record.stored.run = None)?;
        }
        blocking(|| Reply::read(archive, &folder))
    }

    /// Records that the pod has `commits`, so that their history is not sent again.
    pub(super) fn record_commits(&self, commits: &[Oid]) -> Result<()> {
        self.pod.update(|record| {
            record.commits.retain(|known| !commits.contains(known));
            record.commits.extend(commits);
            record.commits.drain(..record.commits.len().saturating_sub(MAX_KNOWN_COMMITS));
        })
    }

    /// Adds to `call` the objects of `checkout` that the pod lacks, and the files for its private repository.
    pub(super) fn add_objects(&self, call: &mut SidecarCall, checkout: &CheckoutSpec) -> Result<()> {
        let repo = &self.runtime.repo;
        let record = self.pod.record();
        let identity = &self.runtime.identity;
        let spec = PrivateRepoSpec { checkout, identity, excludes: &self.excludes(), hidden: &[], isolated: true };
        for (name, mut contents) in private::metadata_files(repo, &spec)? {
            if name == "config" {
                // The user's values for these describe the supervisor's file system, and not the pod's.
                contents.extend(b"[core]\n\tignorecase = false\n\tfilemode = true\n\tsymlinks = true\n");
            }
            call.payload.file(&format!("git/{name}"), contents);
        }

        let mut commits = vec![checkout.commit, checkout.target_commit];
        commits.extend(checkout.submodules.as_ref().map(|expanded| expanded.tree));
        let mut wanted: Vec<Oid> = commits.iter().copied().filter(|commit| !record.commits.contains(commit)).collect();
        let tags: Vec<Oid> = repo.refs("refs/tags/*")?.into_iter().map(|(_, id)| id).collect();
        let tags_digest = text::digest(tags.iter().map(Oid::to_string));
        if record.tags_digest != tags_digest {
            wanted.extend(tags);
        }
        // The next agent is told of the last one's stash, which may have been made in another pod.
        if let Some(branch) = &checkout.branch
            && let Some(stash) = repo.resolve(&stash_ref(branch))?
            && !record.commits.contains(&stash)
        {
            wanted.push(stash);
        }
        if let Some(merging) = &checkout.merging {
            wanted.extend(merging.stages.iter().filter(|file| file.mode != GITLINK_MODE).map(|file| file.id));
            wanted.push(merging.tree);
        }
        if !wanted.is_empty() {
            let pack = tempfile::tempfile_in(self.pod.state_dir()?)?;
            transfer::export_pack(repo, &wanted, &record.commits, File::try_clone(&pack)?)?;
            call.payload.pack = Some(pack);
        }
        call.payload.line("receive_objects");
        call.sent_objects = Some(SentObjects { commits, tags_digest });
        Ok(())
    }

    /// Makes `call` prepare what a command sees: the private repository, setup's empty folders and the home
    /// folder. The tracked files in `absent` will not show as deleted.
    pub(super) fn add_command_environment(
        &self,
        call: &mut SidecarCall,
        checkout: &CheckoutSpec,
        absent: &[&PathBuf],
    ) -> Result<()> {
        self.add_objects(call, checkout)?;
        call.payload.file("stages", index_info(checkout, absent));
        call.payload.list("absent", absent).line("create_private_git");
        // A folder is removed along with its last file, so setup's empty folders have to be made again.
        for folder in &self.pod.record().stored.setup_empty_folders {
            call.payload.call("restore_folder", &[folder]);
        }
        for folder in checkout.empty_submodule_folders() {
            call.payload.call("restore_folder", &[&folder]);
        }
        for file in read_home_files(&self.runtime.identity) {
            let function = if file.overwrites { "put_home" } else { "put_home_if_absent" };
            call.payload.put(function, Path::new(&file.name), file.mode.unwrap_or(0o644), file.contents);
        }
        Ok(())
    }

    /// Returns the files of `setup.copy` that `checkout` does not track. They are recorded as setup's, so
    /// they are never committed.
    pub(super) fn record_user_files(&self, checkout: &CheckoutSpec) -> Result<Vec<PathBuf>> {
        let paths = untracked_files_to_copy(&self.runtime.repo, self.runtime.layout.root(), &self.config, checkout)?;
        self.pod.update(|record| record.stored.setup_outputs.extend(paths.iter().map(|path| stored_path(path))))?;
        Ok(paths)
    }

    /// Makes `call` copy `paths` from the user's checkout into the worktree.
    pub(super) fn add_user_files(&self, call: &mut SidecarCall, paths: &[PathBuf]) -> Result<()> {
        let root = self.runtime.layout.root();
        for path in paths {
            let contents = read_file_to_copy(root, path)?;
            let mode = fs::metadata(root.join(path))?.permissions().mode() & 0o777;
            call.payload.put("put", path, mode, contents);
        }
        Ok(())
    }

    /// Reads the reply to `list_status`. The sidecar's index was that of the tree or commit `tracked`.
    pub(super) fn status(&self, reply: &Reply, tracked: Oid) -> Result<WorktreeStatus> {
        let tracked_files = self.runtime.repo.files(tracked)?.into_iter().map(|(path, _)| path).collect();
        Ok(read_status(reply, tracked_files, &self.ignore.keep))
    }

    pub(super) fn container<'a>(&'a self, pod: &'a str, name: &'static str) -> PodContainer<'a> {
        PodContainer { cluster: &self.runtime.pods.cluster, pod, name }
    }
}

/// Messages call the sidecar "the clerk", because that is its container's name.
fn check_exit(pod: &str, code: i32, stderr: &str, is_optional: bool) -> Result<()> {
    match code {
        0 => Ok(()),
        1..=128 => {
            let message = format!("cannot update the worktree in the pod {pod}: {stderr}");
            Err(if is_optional { anyhow!(message) } else { from_tool_message(message) })
        }
        _ => {
            Err(Unavailable::new(format!("the container `clerk` of the pod {pod} was killed ({code}) {stderr}")).into())
        }
    }
}

fn restart_error(pod: &str, restarts: Restarts) -> Unavailable {
    if restarts.out_of_memory {
        let cause = format!("the container `clerk` of the pod {pod} ran out of memory");
        Unavailable::with_hint(cause, "raise its limit in kubernetes.pod_template")
    } else {
        Unavailable::new(format!("the container `clerk` of the pod {pod} was restarted"))
    }
}

/// The input for `git update-index -z --index-info` that adds the submodules, and the conflicts of a merge.
fn index_info(checkout: &CheckoutSpec, absent: &[&PathBuf]) -> Vec<u8> {
    let line = |info: String, path: &Path| [info.as_bytes(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat();
    let gitlinks =
        checkout.gitlinks().iter().flat_map(|link| line(format!("{GITLINK_MODE:o} {}", link.commit), &link.path));
    let stages =
        checkout.merging.iter().flat_map(|merging| &merging.stages).filter(|file| !absent.contains(&&file.path));
    // Mode 0 removes a path's ordinary entry, which cannot exist beside its stages.
    let removals = stages.clone().flat_map(|file| line(format!("0 {}", file.id), &file.path));
    let additions = stages.flat_map(|file| line(format!("{:o} {} {}", file.mode, file.id, file.stage), &file.path));
    gitlinks.chain(removals).chain(additions).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::is_transient;

    #[test]
    fn a_full_disk_is_transient_unless_the_call_is_optional() {
        let error = |code, stderr, is_optional| check_exit("p", code, stderr, is_optional).unwrap_err();
        let full = "fatal: write error: No space left on device";
        assert!(is_transient(&error(128, full, false)));
        assert!(!is_transient(&error(128, full, true)));
        assert!(!is_transient(&error(128, "fatal: bad object", false)));
        assert!(is_transient(&error(137, "", true)), "a killed sidecar is never the PRD's fault");
    }
}
