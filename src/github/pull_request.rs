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
    let args = ["pr", "list", "--head", branch, "--state", "all", "--json", "url,state,headRefOid,mergeCommit"];
    let output = gh(root, &args, "").await?;
    if output.is_empty() {
        return Ok(Vec::new());
    }
    serde_json::from_str(&output).context("cannot read gh's list of pull requests")
}

/// The URL of the pull request for `branch` at `head`. If there is none, one is opened with `message`.
pub async fn ensure(root: &Path, branch: &str, head: Oid, target: &str, message: &str) -> Result<String> {
    let is_ours = |request: &PullRequest| request.state == "OPEN" || request.head_ref_oid == head.to_string();
    if let Some(request) = list(root, branch).await?.into_iter().find(is_ours) {
        return Ok(request.url);
    }
    let (title, body) = message.split_once("\n\n").unwrap_or((message, ""));
    let args = ["pr", "create", "--head", branch, "--base", target, "--title", title, "--body-file", "-"];
    let output = gh(root, &args, body).await?;
    Ok(output.lines().last().unwrap_or_default().to_owned())
}

/// The commit that merged the pull request at `url`, if it is merged.
pub async fn merge_commit(root: &Path, branch: &str, url: &str) -> Result<Option<Oid>> {
    let merged = list(root, branch).await?.into_iter().find(|request| request.url == url && request.state == "MERGED");
    Ok(merged.and_then(|request| request.merge_commit).map(|commit| commit.oid))
}
