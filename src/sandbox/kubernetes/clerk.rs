//! Errands for a pod's clerk: the calls of `clerk.sh`, with the files and objects that they need.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::CLERK;
use super::exec::Target;
use super::parcel::{Parcel, Reply};
use super::slot::Slot;
use crate::error::Unavailable;
use crate::git::worktree::Survey;
use crate::git::worktree::private::{self, Seed};
use crate::git::{Oid, transfer};
use crate::sandbox::local::memory::name;
use crate::sandbox::{CheckoutSpec, files_to_copy, home_git_config, keep_rules, stash_ref};
use crate::sync::blocking;
use crate::text;

/// Long enough to send a big repository over a slow line.
const ERRAND_TIMEOUT: Duration = Duration::from_secs(3600);
/// The most that one errand may bring back.
const MAX_REPLY: usize = 2 << 30;
/// Older commits are nearly always in the history of newer ones.
const REMEMBERED_COMMITS: usize = 16;

pub struct Errand {
    pub parcel: Parcel,
    /// The commits, and the digest of the tags, that the pod has afterwards.
    delivers: Option<([Oid; 2], String)>,
    ends_run: bool,
}

impl Slot {
    fn excludes(&self) -> String {
        self.excludes.clone() + &self.pod.record().memory.exclude_rules()
    }

    /// An errand that does not enter the worktree, and so may run beside a command.
    pub(super) fn glance(&self) -> Errand {
        Errand { parcel: Parcel::new(include_str!("clerk.sh")), delivers: None, ends_run: false }
    }

    /// An errand in the worktree, once nothing else is at work there.
    pub(super) async fn errand(&self) -> Result<Errand> {
        self.make_sure_nothing_runs().await?;
        let mut errand = self.glance();
        errand.parcel.file("exclude", self.excludes()).file("keep", keep_rules(&self.config));
        errand.parcel.line(&format!("renew {}", self.runtime.settings.orphan_timeout.0.as_secs()));
        if self.desk().clerk_may_be_busy {
            errand.parcel.line("start_over");
        }
        errand.parcel.line("begin");
        Ok(errand)
    }

    /// The same, which first takes back what an agent was handed, and brings back what was hidden from it.
    pub(super) async fn errand_after_agent(&self) -> Result<Errand> {
        let mut errand = self.errand().await?;
        if let Some(run) = self.pod.record().memory.run {
            errand.parcel.line("remove \"$agent\"").line("tame");
            for path in &run.handed {
                errand.parcel.call("take_back", &[path]);
            }
            for (number, path) in run.hidden.iter().enumerate() {
                errand.parcel.call("unhide", &[path, &number.to_string()]);
            }
            errand.ends_run = true;
        }
        Ok(errand)
    }

    pub(super) async fn send(&self, Errand { mut parcel, delivers, ends_run }: Errand) -> Result<Reply> {
        let (pod, before) = self.pod.ready(CLERK).await?;
        let (target, folder) =
            (Target { cluster: &self.runtime.site.cluster, pod: &pod, container: CLERK }, self.pod.folder()?);
        let (mut archive, mut size) = (tempfile::tempfile_in(&folder)?, 0);
        parcel.line("reply");
        self.desk().clerk_may_be_busy = true;
        let asked = target.ask(parcel, ERRAND_TIMEOUT, |chunk| {
            size += chunk.len();
            ensure!(size <= MAX_REPLY, "the pod has more than {} GiB to bring back", MAX_REPLY >> 30);
            Ok(archive.write_all(chunk)?)
        });
        let trouble = match asked.await {
            Ok((0, _)) => None,
            Ok((1..=128, said)) => Some(anyhow!("cannot keep the worktree in the pod {pod}: {said}")),
            Ok((code, said)) => {
                Some(Unavailable::new(format!("the clerk of the pod {pod} was killed ({code}) {said}")).into())
            }
            Err(error) => Some(error),
        };
        if let Some(error) = trouble {
            return Err(match self.pod.inquest(target, before, true).await? {
                None => error,
                Some(deaths) if deaths.out_of_memory => Unavailable::new(format!(
                    "the clerk of the pod {pod} ran out of memory; raise its limit in kubernetes.pod_template"
                ))
                .into(),
                Some(_) => Unavailable::new(format!("the clerk of the pod {pod} was restarted")).into(),
            });
        }
        self.desk().clerk_may_be_busy = false;
        if let Some((commits, tags)) = delivers {
            self.note_commits(&commits)?;
            self.pod.change(|record| record.tags = tags)?;
        }
        if ends_run {
            self.desk().ignored_before = None;
            self.pod.change(|record| record.memory.run = None)?;
        }
        blocking(|| Reply::read(archive, &folder))
    }

    pub(super) fn note_commits(&self, commits: &[Oid]) -> Result<()> {
        self.pod.change(|record| {
            record.commits.retain(|known| !commits.contains(known));
            record.commits.extend(commits);
            record.commits.drain(..record.commits.len().saturating_sub(REMEMBERED_COMMITS));
        })
    }

    /// Adds the objects of `view` that the pod lacks, and the files of the repository that shows it.
    pub(super) fn deliver(&self, errand: &mut Errand, view: &CheckoutSpec) -> Result<()> {
        let (repo, record, commits) = (&self.runtime.repo, self.pod.record(), [view.commit, view.target_commit]);
        let seed =
            Seed { view, identity: &self.runtime.identity, excludes: &self.excludes(), hidden: &[], contained: true };
        for (name, mut bytes) in private::plain_files(repo, &seed)? {
            if name == "config" {
                // These describe the supervisor's file system, and not the pod's.
                bytes.extend(b"[core]\n\tignorecase = false\n\tfilemode = true\n\tsymlinks = true\n");
            }
            errand.parcel.file(&format!("git/{name}"), bytes);
        }
        let tags: Vec<Oid> = repo.refs("refs/tags/*")?.into_iter().map(|(_, id)| id).collect();
        let tags_digest = text::digest(tags.iter().map(Oid::to_string));
        let mut wanted: Vec<Oid> = commits.into_iter().filter(|commit| !record.commits.contains(commit)).collect();
        wanted.extend(tags.into_iter().filter(|_| record.tags != tags_digest));
        // The next agent is told of the last one's stash, which may have been made in another pod.
        if let Some(branch) = &view.branch {
            wanted.extend(repo.resolve(&stash_ref(branch))?.filter(|stash| !record.commits.contains(stash)));
        }
        if let Some(merging) = &view.merging {
            wanted.extend(merging.stages.iter().filter(|file| file.mode != 0o160_000).map(|file| file.id));
            wanted.push(merging.tree);
        }
        if !wanted.is_empty() {
            let pack = tempfile::tempfile_in(self.pod.folder()?)?;
            transfer::export_pack(repo, &wanted, &record.commits, File::try_clone(&pack)?)?;
            errand.parcel.pack = Some(pack);
        }
        errand.parcel.line("take_objects");
        errand.delivers = Some((commits, tags_digest));
        Ok(())
    }

    /// Makes the repository and the home that a command sees. `absent` files must not show as deleted.
    pub(super) fn seed(&self, errand: &mut Errand, view: &CheckoutSpec, absent: &[&PathBuf]) -> Result<()> {
        self.deliver(errand, view)?;
        let stages =
            view.merging.iter().flat_map(|merging| &merging.stages).filter(|file| !absent.contains(&&file.path));
        let entry = |head: String, path: &Path| [head.as_bytes(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat();
        let removals = stages.clone().flat_map(|file| entry(format!("0 {}", file.id), &file.path));
        let additions =
            stages.flat_map(|file| entry(format!("{:o} {} {}", file.mode, file.id, file.stage), &file.path));
        errand.parcel.file("stages", removals.chain(additions).collect::<Vec<_>>()).list("absent", absent).line("seed");
        // Setup's empty folders go with the last file that is taken out of them.
        for folder in &self.pod.record().memory.folders {
            errand.parcel.call("restore_folder", &[folder]);
        }
        let git_config = home_git_config(&self.runtime.identity).into_bytes();
        errand.parcel.put("[ -e \"$home/.gitconfig\" ] || put_home", Path::new(".gitconfig"), 0o644, git_config);
        if let Some(npmrc) = std::env::home_dir().and_then(|dir| fs::read(dir.join(".npmrc")).ok()) {
            errand.parcel.put("put_home", Path::new(".npmrc"), 0o400, npmrc);
        }
        Ok(())
    }

    /// The files of `setup.copy` that `view` does not track. From now on they are never committed.
    pub(super) fn files_to_copy(&self, view: &CheckoutSpec) -> Result<Vec<PathBuf>> {
        let paths = files_to_copy(self.runtime.layout.root(), &self.config);
        let tracked = self.runtime.repo.entries(view.files(), &paths)?;
        let paths: Vec<_> =
            paths.into_iter().zip(tracked).filter(|(_, entry)| entry.is_none()).map(|(path, _)| path).collect();
        self.pod.change(|record| record.memory.leavings.extend(paths.iter().map(|path| name(path))))?;
        Ok(paths)
    }

    pub(super) fn copy_in(&self, errand: &mut Errand, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            let source = self.runtime.layout.root().join(path);
            let bytes = fs::read(&source).with_context(|| format!("setup.copy names {}", path.display()))?;
            errand.parcel.put("put", path, fs::metadata(source)?.permissions().mode() & 0o777, bytes);
        }
        Ok(())
    }

    /// Reads the answer to `survey`. The index was that of the tree or commit `tracked`.
    pub(super) fn survey(&self, reply: &Reply, tracked: Oid) -> Result<Survey> {
        Ok(self.survey_of(reply, self.runtime.repo.files(tracked)?.into_iter().map(|(path, _)| path).collect()))
    }

    pub(super) fn survey_of(&self, reply: &Reply, tracked: Vec<PathBuf>) -> Survey {
        let untracked = reply.paths("untracked");
        // Git also lists a folder that holds nothing but kept paths.
        let is_kept = |path: &PathBuf| self.keep.covers(&whole(path), is_folder(path));
        // What git does not ignore is source code, whatever its name.
        let sources: HashSet<&Path> = untracked.iter().flat_map(|path| path.ancestors()).collect();
        let named = reply.paths("kept").into_iter().filter(is_kept).map(|path| whole(&path));
        let kept: Vec<PathBuf> = named.filter(|path| !sources.contains(path.as_path())).collect();
        let files: Vec<PathBuf> = tracked.into_iter().chain(untracked.iter().cloned()).collect();
        // Git lists files only. A folder counts as ignored if all that it holds is.
        let visible: HashSet<&Path> = files.iter().chain(&kept).flat_map(|path| path.ancestors()).collect();
        let unkept = reply.paths("unkept");
        let above = unkept.iter().filter(|path| !is_kept(path)).flat_map(|path| path.ancestors());
        let ignored: BTreeSet<PathBuf> =
            above.filter(|path| !visible.contains(path) && !path.as_os_str().is_empty()).map(whole).collect();
        let empty = reply.paths("empty");
        let folders = empty.iter().filter(|path| !self.keep.covers(path, true)).flat_map(|path| path.ancestors());
        let folders: BTreeSet<PathBuf> = folders.filter(|path| !path.as_os_str().is_empty()).map(whole).collect();
        let folders = folders.into_iter().collect();
        Survey { untracked, ignored: ignored.into_iter().collect(), kept, folders, files, ..Survey::default() }
    }
}

pub fn is_folder(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/")
}

/// Without the `/` that marks a folder.
fn whole(path: &Path) -> PathBuf {
    path.components().collect()
}
