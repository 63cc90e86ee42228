//! Signs the commits that ralphd adds, if `commit.gpgsign` is set.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use super::history::{Parents, walk};
use super::program::Git;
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
    run_signer(signer(repo, identity, tree, parents, timeout).input(text::plain(message).as_bytes()))
}

/// Writes signed copies of the commits of `head` that `base` lacks, and returns that of `head`. The history of
/// `signed` stays as it is. Any other signature is replaced, because it may be an agent's own. No ref moves.
pub fn sign_commits(
    repo: &Repo,
    identity: &Identity,
    head: Oid,
    base: Oid,
    signed: Option<Oid>,
    timeout: Duration,
) -> Result<Result<Oid, Problem>> {
    if !repo.is_enabled("commit.gpgsign")? {
        return Ok(Ok(head));
    }
    let originals: Vec<Original> =
        repo.with(|repo| Ok(walk(repo, head, base, Parents::All)?.iter().rev().map(Original::read).collect()))?;
    let mut copies: HashMap<Oid, Oid> = HashMap::new();
    for original in originals {
        let parents: Vec<Oid> = original.parents.iter().map(|parent| *copies.get(parent).unwrap_or(parent)).collect();
        if let Some(signed) = signed
            && repo.is_ancestor(original.id, signed)?
        {
            continue;
        }
        let git = signer(repo, identity, original.tree, &parents, timeout)
            .env("GIT_AUTHOR_NAME", &original.author_name)
            .env("GIT_AUTHOR_EMAIL", &original.author_email)
            .env("GIT_AUTHOR_DATE", &original.author_date)
            .input(original.message);
        match run_signer(git)? {
            Ok(copy) => copies.insert(original.id, copy),
            Err(problem) => return Ok(Err(problem)),
        };
    }
    Ok(Ok(*copies.get(&head).unwrap_or(&head)))
}

/// A commit that is to be signed.
struct Original {
    id: Oid,
    tree: Oid,
    parents: Vec<Oid>,
    author_name: String,
    author_email: String,
    author_date: String,
    message: Vec<u8>,
}

impl Original {
    fn read(commit: &git2::Commit<'_>) -> Self {
        let author = commit.author();
        let time = author.when();
        let minutes = time.offset_minutes().abs();
        Self {
            id: Oid(commit.id()),
            tree: Oid(commit.tree_id()),
            parents: commit.parent_ids().map(Oid).collect(),
            author_name: String::from_utf8_lossy(author.name_bytes()).into_owned(),
            author_email: String::from_utf8_lossy(author.email_bytes()).into_owned(),
            author_date: format!("@{} {}{:02}{:02}", time.seconds(), time.sign(), minutes / 60, minutes % 60),
            message: commit.message_raw_bytes().to_vec(),
        }
    }
}

fn signer(repo: &Repo, identity: &Identity, tree: Oid, parents: &[Oid], timeout: Duration) -> Git {
    repo.git()
        .within(timeout.min(SIGNER_TIMEOUT))
        .setting(&format!("user.name={}", identity.name))
        .setting(&format!("user.email={}", identity.email))
        .args(["commit-tree", "-S", &tree.to_string()])
        .args(parents.iter().flat_map(|parent| ["-p".to_owned(), parent.to_string()]))
}

fn run_signer(git: Git) -> Result<Result<Oid, Problem>> {
    match git.text() {
        Ok(commit) => Ok(Ok(commit.parse()?)),
        Err(error) if is_transient(&error) => Err(error),
        Err(error) => Ok(Err(Problem::new(
            format!("commit.gpgsign is set, but a commit cannot be signed: {}", text::one_line(&format!("{error:#}"))),
            "ralphd cannot ask for a passphrase, so add the key to ssh-agent or gpg-agent first",
        ))),
    }
}

/// Fails if a commit could not be signed. No ref names the commit that this makes.
pub fn check(repo: &Repo, identity: &Identity, target: Oid, timeout: Duration) -> Result<()> {
    if repo.is_enabled("commit.gpgsign")? {
        commit(repo, identity, repo.tree_of(target)?, &[], "A test of the signing key", timeout)??;
    }
    Ok(())
}
