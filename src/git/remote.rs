//! Fetching and pushing. No push is ever forced.

use std::process::Output;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::{Oid, Repo, branch_ref, partial_clone};
use crate::error::{from_tool_message, is_transient};

const NETWORK_TIMEOUT: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, PartialEq, Eq)]
pub enum Pushed {
    Yes,
    /// The remote answered, and rejected the push with this message.
    Refused(String),
}

pub fn tracking_ref(remote: &str, branch: &str) -> String {
    format!("refs/remotes/{remote}/{branch}")
}

/// Fetches `branch`. Returns its tip, or `None` if the remote has no such branch.
pub async fn fetch(repo: &Repo, remote: &str, branch: &str) -> Result<Option<Oid>> {
    let tracking = tracking_ref(remote, branch);
    let refspec = format!("+{}:{tracking}", branch_ref(branch));
    let args = ["fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--", remote, &refspec];
    let output = repo.git().args(args).output_within(NETWORK_TIMEOUT).await?;
    if String::from_utf8_lossy(&output.stderr).contains("couldn't find remote ref") {
        return Ok(None);
    }
    require_success("fetch", &output)?;
    let tip = repo.resolve(&tracking)?;
    if let Some(tip) = tip {
        partial_clone::fetch_missing_files(repo, tip)?;
    }
    Ok(tip)
}

/// After an error, it is not known whether the push arrived.
pub async fn push(repo: &Repo, remote: &str, commit: Oid, reference: &str) -> Result<Pushed> {
    // Git LFS uploads its files from a hook, and hooks are off.
    if repo.filters_in_use(commit)?.iter().any(|name| name == super::lfs::FILTER) {
        let upload = repo.git().args(["lfs", "push", remote, &commit.to_string()]);
        require_success("lfs push", &upload.output_within(NETWORK_TIMEOUT).await?)?;
    }
    let refspec = format!("{commit}:{reference}");
    let args = ["push", "--porcelain", "--no-follow-tags", "--no-recurse-submodules", "--", remote, &refspec];
    let output = repo.git().args(args).output_within(NETWORK_TIMEOUT).await?;
    if output.status.success() {
        return Ok(Pushed::Yes);
    }
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let Some(rejection) = stdout.lines().find(|line| line.starts_with('!') && line.contains("rejected]")) else {
        return Err(network_error("push", &stderr));
    };
    let summary = rejection.rsplit('\t').next().unwrap_or(rejection);
    Ok(Pushed::Refused(format!("{summary}\n{stderr}")))
}

fn require_success(subcommand: &str, output: &Output) -> Result<()> {
    if output.status.success() {
        return Ok(());
    }
    Err(network_error(subcommand, &String::from_utf8_lossy(&output.stderr)))
}

/// The error of a git command that talked to a remote. It is transient only if the local git reports a
/// shortage. A remote's full disk or quota is not a shortage of this machine, and may need a person.
fn network_error(subcommand: &str, stderr: &str) -> anyhow::Error {
    let message = format!("git {subcommand} failed: {}", stderr.trim());
    let names_shortage = |line: &str| is_transient(&from_tool_message(line.to_owned()));
    if stderr.lines().any(|line| is_from_local_git(line) && names_shortage(line)) {
        from_tool_message(message)
    } else {
        anyhow!(message)
    }
}

/// Git starts its own errors with `fatal:` or `error:`. It adds the word `remote` where it quotes the remote.
fn is_from_local_git(line: &str) -> bool {
    let error = line.strip_prefix("fatal: ").or_else(|| line.strip_prefix("error: "));
    error.is_some_and(|error| !error.starts_with("remote "))
}

/// The name and the URL of each remote, after `url.<base>.insteadOf`.
pub fn list(repo: &Repo) -> Result<Vec<(String, String)>> {
    let listed = repo.git().args(["remote", "--verbose"]).text()?;
    let lines = listed.lines().filter_map(|line| line.split_once(" (fetch)")?.0.split_once('\t'));
    Ok(lines.map(|(name, url)| (name.to_owned(), url.to_owned())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shortage_on_this_machine_is_transient() {
        for (stderr, expected) in [
            ("fatal: write error: No space left on device\nfatal: unpack-objects failed", true),
            ("error: cannot fork() for ssh: Resource temporarily unavailable", true),
            ("remote: fatal: write error: No space left on device\nfatal: the remote end hung up", false),
            ("fatal: remote error: quota exceeded", false),
            ("batch response: quota exceeded", false),
        ] {
            assert_eq!(is_transient(&network_error("push", stderr)), expected, "{stderr}");
        }
    }
}
