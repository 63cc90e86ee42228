//! Pull requests, and GitHub issues as a source of PRDs. Each issue gets a comment on how its PRD ended.

mod api;
mod feedback;
pub mod follow;
mod gh;
mod host;
mod intake;
mod ledger;
pub mod pull_request;
pub mod pull_text;
mod render;
mod report;
mod trust;

use anyhow::Result;
pub use api::RateLimited;
pub use intake::{IntakeOptions, Standing};
pub use ledger::Ledger;

use crate::config::{Config, GithubConfig};
use crate::events::Events;
use crate::git::Repo;
use crate::landing::Target;
use crate::layout::Layout;
use crate::queue::{Entry, Queue, State, objective};

const TOKEN_VARIABLES: [&str; 4] = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

/// Queues a repository's issues and reports on them. The daemon and a command may each have one at the
/// same time.
pub struct Tracker<'a> {
    pub layout: &'a Layout,
    pub repo: &'a Repo,
    pub target: &'a Target,
    pub config: &'a Config,
    pub events: &'a Events,
}

impl Tracker<'_> {
    fn settings(&self) -> GithubConfig {
        self.config.github.clone().unwrap_or_default()
    }

    /// The issues' PRDs that are ready or running.
    pub async fn under_way(&self) -> Result<Vec<Entry>> {
        let records = Ledger::open(self.layout).await?.records;
        let mut entries = Queue::new(self.layout).scan()?;
        entries.retain(|entry| {
            let is_from_issue = records.iter().any(|record| record.slug == entry.id.slug);
            is_from_issue && matches!(entry.state, State::Ready | State::Running)
        });
        Ok(entries)
    }
}

/// The number of the issue that a PRD is named after.
fn issue_number(slug: &str) -> Option<u64> {
    objective(slug).strip_prefix("gh-")?.split('-').next()?.parse().ok()
}

/// The variables that a job's processes on the host must not inherit. A container inherits none anyway.
pub fn withheld_variables(config: &Config, slug: &str) -> Vec<String> {
    let uses_issues = config.github.is_some() || issue_number(slug).is_some();
    if uses_issues { TOKEN_VARIABLES.map(String::from).to_vec() } else { Vec::new() }
}
