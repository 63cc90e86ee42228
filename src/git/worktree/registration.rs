//! The folders in `.git/worktrees/` through which git knows the slots. ralphd writes them itself, because git and
//! libgit2 both want to make the worktree's folder, and a slot's folder must stay the same one.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{Signature, Time};

use crate::git::Repo;
use crate::git::program::path_from;
use crate::{files, text};

/// The administrative folder for the worktree at `dir`. The digest tells the slots of two checkouts apart.
pub(super) fn admin_dir(repo: &Repo, dir: &Path) -> PathBuf {
    let name = format!("{}{}", name_prefix(dir), &text::digest([dir.as_os_str().as_encoded_bytes()])[..6]);
    repo.common.join("worktrees").join(name)
}

fn name_prefix(dir: &Path) -> String {
    format!("ralph-{}-", dir.file_name().unwrap_or_default().to_string_lossy())
}

fn write_link_back(admin: &Path, dir: &Path) -> Result<()> {
    let link = [dir.canonicalize()?.join(".git").as_os_str().as_encoded_bytes(), b"\n"].concat();
    Ok(files::write_durably(&admin.join("gitdir"), &link)?)
}

/// Makes git know the folder `dir` as a worktree with no files. The folder `admin` appears whole or not at all.
pub(super) fn register(repo: &Repo, dir: &Path, admin: &Path) -> Result<()> {
    let empty_commit = repo.with(|repo| {
        let author = Signature::new("ralphd", "ralphd@localhost", &Time::new(0, 0))?;
        let tree = repo.find_tree(repo.treebuilder(None)?.write()?)?;
        Ok(repo.commit(None, &author, &author, "An empty worktree\n", &tree, &[])?)
    })?;
    let draft = repo.common.join("ralphd").join(admin.file_name().unwrap_or_default());
    files::write_durably(&draft.join("HEAD"), format!("{empty_commit}\n").as_bytes())?;
    files::write_durably(&draft.join("commondir"), b"../..\n")?;
    write_link_back(&draft, dir)?;
    fs::create_dir_all(repo.common.join("worktrees"))?;
    Ok(fs::rename(draft, admin)?)
}

/// After the project's folder was moved or copied, connects git with the slots in `slots_dir` again.
pub fn repair_moved_worktrees(repo: &Repo, slots_dir: &Path) -> Result<()> {
    for entry in files::if_exists(fs::read_dir(repo.common.join("worktrees")))?.into_iter().flatten() {
        let old_admin = entry?.path();
        let link = fs::read(old_admin.join("gitdir")).unwrap_or_default();
        let Some(old_dir) = path_from(link.trim_ascii_end()).parent().map(Path::to_owned) else { continue };
        let name = old_admin.file_name().unwrap_or_default().to_string_lossy();
        let dir = slots_dir.join(old_dir.file_name().unwrap_or_default());
        let admin = admin_dir(repo, &dir);
        if !name.starts_with(&name_prefix(&old_dir)) || old_admin == admin || is_in_a_checkout_of(repo, &old_dir) {
            continue;
        }
        if dir.is_dir() && !admin.exists() {
            write_link_back(&old_admin, &dir)?;
            fs::rename(&old_admin, &admin)?;
            super::Worktree::at(repo, &dir, false).link_to(&admin)?;
        } else if old_dir.parent().is_some_and(|folder| folder.ends_with(".ralph/worktrees")) {
            files::remove_any(&old_admin)?;
        }
    }
    Ok(())
}

/// Whether `dir` is still a slot of this repository, as it is if another of its checkouts has a queue too.
fn is_in_a_checkout_of(repo: &Repo, dir: &Path) -> bool {
    let Some(slots_dir) = dir.parent().filter(|folder| folder.is_dir()) else { return false };
    // Slots that were linked to another disk are in no repository, and nothing tells whose they are.
    Repo::discover(slots_dir).map_or(true, |owner| owner.common == repo.common)
}
