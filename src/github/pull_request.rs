//! Pull requests, through the `gh` program.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::gh::gh;
use crate::git::Oid;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullRequest {
    url: String,
    #[serde(default)]
    state: String,
    #[serde(default)]
    head_ref_oid: String,
    merge_commit: Option<MergeCommit>,
}

#[derive(Deserialize)]
struct MergeCommit {
    oid: Oid,
}

async fn list(root: &Path, branch: &str) -> Result<Vec<PullRequest>> {
    let said =
        gh(root, &["pr", "list", "--head", branch, "--state", "all", "--json", "url,state,headRefOid,mergeCommit"], "")
            .await?;
    if said.is_empty() {
        return Ok(Vec::new());
    }
    serde_json::from_str(&said).context("cannot read gh's list of pull requests")
}

/// The address of the one pull request for `branch` at `head`, opened with `message` if there is none.
pub async fn ensure(root: &Path, branch: &str, head: Oid, target: &str, message: &str) -> Result<String> {
    let is_ours = |request: &PullRequest| request.state == "OPEN" || request.head_ref_oid == head.to_string();
    if let Some(request) = list(root, branch).await?.into_iter().find(is_ours) {
        return Ok(request.url);
    }
    let (title, body) = message.split_once("\n\n").unwrap_or((message, ""));
    let said =
        gh(root, &["pr", "create", "--head", branch, "--base", target, "--title", title, "--body-file", "-"], body)
            .await?;
    Ok(said.lines().last().unwrap_or_default().to_owned())
}

/// The commit that merged the pull request at `url`, if one has.
pub async fn merge_commit(root: &Path, branch: &str, url: &str) -> Result<Option<Oid>> {
    let merged = list(root, branch).await?.into_iter().find(|request| request.url == url && request.state == "MERGED");
    Ok(merged.and_then(|request| request.merge_commit).map(|commit| commit.oid))
}
