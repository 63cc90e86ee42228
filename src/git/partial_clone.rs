//! Fetches what a partial clone lacks of one commit. The git program would do that by itself, but libgit2 and the git
//! in a sandbox cannot.

use anyhow::Result;

use super::{Oid, Repo};
use crate::error::Unavailable;

/// The remote that has promised the missing objects, if this is a partial clone.
pub(super) fn promisor_remote(repo: &Repo) -> Result<Option<String>> {
    let settings = repo.settings_matching(|key| key.starts_with("remote.") && key.ends_with(".promisor"))?;
    let name = |key: &str| Some(key.strip_prefix("remote.")?.strip_suffix(".promisor")?.to_owned());
    Ok(settings.iter().filter(|(_, value)| value != "false").find_map(|(key, _)| name(key)))
}

/// Makes sure that all files of a tree or commit are here. Its history may stay incomplete.
pub fn fetch_missing_files(repo: &Repo, id: Oid) -> Result<()> {
    let Some(remote) = promisor_remote(repo)? else { return Ok(()) };
    let fetch = || {
        // If even the tree is missing, this makes git fetch it.
        let tree = repo.git().args(["rev-parse", "--verify", &format!("{id}^{{tree}}")]).text()?;
        loop {
            let listed = repo.git().args(["rev-list", "--objects", "--missing=print", "--quiet", &tree]).text()?;
            let missing: Vec<&str> = listed.lines().filter_map(|line| line.strip_prefix('?')).collect();
            if missing.is_empty() {
                return anyhow::Ok(());
            }
            let flags =
                ["--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none", "--stdin"];
            let git = repo.git().setting("fetch.negotiationAlgorithm=noop").args(["fetch", "-q"]).args(flags);
            git.args(["--", &remote]).input(missing.join("\n") + "\n").run()?;
            let has_arrived = repo.has_object(missing[0].parse()?)?;
            anyhow::ensure!(has_arrived, "it did not send {}", missing[0]);
        }
    };
    fetch().map_err(|error| {
        Unavailable::new(format!("this partial clone cannot fetch files from {remote}: {error:#}")).into()
    })
}
