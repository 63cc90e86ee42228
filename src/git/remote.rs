//! Fetching and pushing. Nothing here is ever forced.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::program::succeeded;
use super::{Oid, Repo, branch_ref};

const PATIENCE: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, PartialEq, Eq)]
pub enum Pushed {
    Yes,
    /// The remote answered, and said no.
    Refused(String),
}

pub fn tracking_ref(remote: &str, branch: &str) -> String {
    format!("refs/remotes/{remote}/{branch}")
}

impl Repo {
    /// The remote's tip of `branch`, or `None` if it has no such branch.
    pub async fn fetch(&self, remote: &str, branch: &str) -> Result<Option<Oid>> {
        let tracking = tracking_ref(remote, branch);
        let refspec = format!("+{}:{tracking}", branch_ref(branch));
        let fetch =
            ["fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--", remote, &refspec];
        let output = self.git().args(fetch).output_within(PATIENCE).await?;
        if String::from_utf8_lossy(&output.stderr).contains("couldn't find remote ref") {
            return Ok(None);
        }
        succeeded("fetch", output)?;
        self.resolve(&tracking)
    }

    /// An error means that it is not known whether the push arrived.
    pub async fn push(&self, remote: &str, commit: Oid, reference: &str) -> Result<Pushed> {
        // With hooks off, nothing else would upload the large files.
        if self.filters_in_use(commit)?.iter().any(|name| name == "lfs") {
            let upload = self.git().args(["lfs", "push", remote, &commit.to_string()]);
            succeeded("lfs push", upload.output_within(PATIENCE).await?)?;
        }
        let refspec = format!("{commit}:{reference}");
        let push = ["push", "--porcelain", "--no-follow-tags", "--no-recurse-submodules", "--", remote, &refspec];
        let output = self.git().args(push).output_within(PATIENCE).await?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        match stdout.lines().find(|line| line.starts_with('!') && line.contains("rejected]")) {
            _ if output.status.success() => Ok(Pushed::Yes),
            Some(line) => Ok(Pushed::Refused(format!("{}\n{stderr}", line.rsplit('\t').next().unwrap_or(line)))),
            None => Err(anyhow!("git push failed: {}", stderr.trim())),
        }
    }
}
