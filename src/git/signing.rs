//! Signs the commits that go on the target, if `commit.gpgsign` is set.

use std::time::Duration;

use anyhow::Result;

use super::{Identity, Oid, Repo};
use crate::error::{Problem, is_transient};
use crate::text;

/// Long enough to touch a hardware key, or to type a passphrase into a window.
const SIGNER_TIMEOUT: Duration = Duration::from_secs(60);

/// Writes a commit for the target. The inner error says why it cannot be signed within `timeout`.
pub fn commit(
    repo: &Repo,
    identity: &Identity,
    tree: Oid,
    parents: &[Oid],
    message: &str,
    timeout: Duration,
) -> Result<Result<Oid, Problem>> {
    if !repo.is_enabled("commit.gpgsign")? {
        return repo.commit(identity, tree, parents, message).map(Ok);
    }
    let parent_args = parents.iter().flat_map(|parent| ["-p".to_owned(), parent.to_string()]);
    let git = repo
        .git()
        .within(timeout.min(SIGNER_TIMEOUT))
        .setting(&format!("user.name={}", identity.name))
        .setting(&format!("user.email={}", identity.email))
        .args(["commit-tree", "-S", &tree.to_string()])
        .args(parent_args)
        .input(text::plain(message).as_bytes());
    match git.text() {
        Ok(commit) => Ok(Ok(commit.parse()?)),
        Err(error) if is_transient(&error) => Err(error),
        Err(error) => Ok(Err(Problem::new(
            format!("commit.gpgsign is set, but a commit cannot be signed: {}", text::one_line(&format!("{error:#}"))),
            "ralphd has no terminal to ask for a passphrase, so add the key to ssh-agent or gpg-agent first",
        ))),
    }
}

/// Fails if a commit for the target could not be signed. No ref names the commit that this makes.
pub fn check(repo: &Repo, identity: &Identity, target: Oid, timeout: Duration) -> Result<()> {
    if repo.is_enabled("commit.gpgsign")? {
        commit(repo, identity, repo.tree_of(target)?, &[], "A test of the signing key", timeout)??;
    }
    Ok(())
}
