//! Finds and opens pull requests, through the `gh` program.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::api::{RepoAddress, User};
use super::gh::{gh, gh_output};
use super::{host, render};
use crate::config::Config;
use crate::error::Problem;
use crate::git::{Oid, Repo};
use crate::landing::Target;
use crate::text::{one_line, shorten};

/// gh's exit code when it has no login.
const NO_LOGIN: i32 = 4;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    url: String,
    #[serde(default)]
    state: String,
    #[serde(default)]
    head_ref_oid: String,
    #[serde(default)]
    base_ref_name: String,
    #[serde(default)]
    is_cross_repository: bool,
    head_repository_owner: Option<User>,
    merge_commit: Option<MergeCommit>,
}

#[derive(Deserialize)]
struct MergeCommit {
    oid: Oid,
}

pub struct NewPull<'a> {
    pub branch: &'a str,
    pub head: Oid,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

/// The pull requests of one repository.
pub struct Pulls<'a> {
    root: &'a Path,
    /// Without it gh chooses among the remotes, and prefers `upstream`.
    repository: Option<String>,
    /// The owner of the repository to which branches are pushed, if that is another one.
    fork_owner: Option<String>,
}

impl<'a> Pulls<'a> {
    /// Those of the repository to which branches are pushed, or of the one that `github.repo` names as its parent.
    pub async fn find(repo: &'a Repo, target: &Target, config: &Config) -> Result<Self> {
        let pushed = target.remote.as_deref().map(|remote| host::address_of(repo, remote)).transpose()?.flatten();
        let named = config.github.as_ref().and_then(|github| github.repo.as_deref());
        let address = match &pushed {
            None => host::find_repository(repo, None).await?,
            Some(_) if std::env::var_os("GH_REPO").is_some() => host::find_repository(repo, None).await?,
            Some(pushed) => match named {
                Some(name) if host::may_be_parent(repo, name, pushed)? => host::find_repository(repo, named).await?,
                _ => pushed.clone(),
            },
        };
        let fork = pushed.filter(|pushed| !pushed.name.eq_ignore_ascii_case(&address.name));
        Ok(Self {
            root: repo.root(),
            repository: address.for_gh(),
            fork_owner: fork.map(|fork| fork.owner().to_owned()),
        })
    }

    /// Those of the repository that has the pull request at `url`.
    pub fn at(repo: &'a Repo, url: &str) -> Self {
        let repository = RepoAddress::of_pull_request(url).and_then(|(address, _)| address.for_gh());
        Self { root: repo.root(), repository, fork_owner: None }
    }

    /// Fails if gh is missing, has no login or cannot see the repository. Returns any other error, which may pass.
    pub async fn check_access(&self) -> Result<Option<String>> {
        let args: Vec<&str> =
            ["repo", "view"].into_iter().chain(self.repository.as_deref()).chain(["--json", "name"]).collect();
        let output = match gh_output(self.root, &args, "").await {
            Err(error) if !error.is::<std::io::Error>() => return Ok(Some(format!("{error:#}"))),
            other => other?,
        };
        let message = shorten(&one_line(String::from_utf8_lossy(&output.stderr).trim()), 300).into_owned();
        if output.status.success() {
            Ok(None)
        } else if output.status.code() == Some(NO_LOGIN)
            || ["HTTP 401", "gh auth login"].iter().any(|it| message.contains(it))
        {
            bail!(Problem::new(format!("gh has no working login: {message}"), "run `gh auth login`"))
        } else if message.contains("Could not resolve to a Repository") {
            bail!(Problem::new(
                message,
                "check that the remote and github.repo are correct, and that gh's login can read the repository"
            ))
        } else {
            Ok(Some(message))
        }
    }

    async fn run(&self, args: &[&str], input: &str) -> Result<String> {
        let repository = self.repository.iter().flat_map(|name| ["--repo", name]);
        gh(self.root, &["pr"].into_iter().chain(args.iter().copied()).chain(repository).collect::<Vec<_>>(), input)
            .await
    }

    /// GitHub lists every fork's branch of this name.
    async fn list(&self, branch: &str) -> Result<Vec<Listed>> {
        let fields = "url,state,headRefOid,baseRefName,isCrossRepository,headRepositoryOwner,mergeCommit";
        let output = self.run(&["list", "--head", branch, "--state", "all", "--json", fields], "").await?;
        if output.is_empty() {
            return Ok(Vec::new());
        }
        serde_json::from_str(&output).context("cannot read gh's list of pull requests")
    }

    /// The URL of the pull request for the branch. If there is none, one is opened.
    pub async fn ensure(&self, new: &NewPull<'_>) -> Result<String> {
        let is_ours = |listed: &Listed| {
            let is_from_our_repository = match (&self.fork_owner, &listed.head_repository_owner) {
                (None, _) => !listed.is_cross_repository,
                (Some(ours), owner) => owner.as_ref().is_some_and(|owner| owner.login.eq_ignore_ascii_case(ours)),
            };
            is_from_our_repository
                && ["", new.base].contains(&listed.base_ref_name.as_str())
                && (listed.state == "OPEN" || listed.head_ref_oid == new.head.to_string())
        };
        if let Some(listed) = self.list(new.branch).await?.into_iter().find(is_ours) {
            return Ok(listed.url);
        }
        let head = self.fork_owner.as_ref().map_or(new.branch.to_owned(), |owner| format!("{owner}:{}", new.branch));
        let title = render::without_closing_words(new.title);
        let args = ["create", "--head", &head, "--base", new.base, "--title", &title, "--body-file", "-"];
        Ok(self.run(&args, new.body).await?.lines().last().unwrap_or_default().to_owned())
    }

    /// Whether a branch that was pushed can be the base of another pull request.
    pub fn can_stack(&self) -> bool {
        self.fork_owner.is_none()
    }

    /// The commit that merged the pull request at `url`, if it is merged.
    pub async fn merge_commit(&self, branch: &str, url: &str) -> Result<Option<Oid>> {
        let merged = self.list(branch).await?.into_iter().find(|listed| listed.url == url && listed.state == "MERGED");
        Ok(merged.and_then(|listed| listed.merge_commit).map(|commit| commit.oid))
    }
}
