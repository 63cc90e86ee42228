//! GitHub issues as a source of PRDs: taking them in, and telling each how its work ended.

mod api;
pub mod gh;
mod intake;
mod ledger;
pub mod pull_request;
mod report;
mod trust;
mod wording;

use anyhow::Result;
pub use api::RateLimited;
pub use intake::{IntakeOptions, Standing};

use crate::config::{Config, GithubConfig};
use crate::events::Events;
use crate::git::Repo;
use crate::landing::Target;
use crate::layout::Layout;
use crate::queue::{Entry, Queue, State, objective};
pub use ledger::Ledger;

const TOKENS: [&str; 4] = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

/// One repository's dealings with its issues. The daemon and a command may each have one at the same time.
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
        let tickets = Ledger::open(self.layout).await?.tickets;
        let mut entries = Queue::new(self.layout).scan()?.entries;
        entries.retain(|entry| {
            matches!(entry.state, State::Ready | State::Running) && tickets.iter().any(|it| it.slug == entry.id.slug)
        });
        Ok(entries)
    }
}

/// The number of the issue that a PRD is named after.
fn number_in(slug: &str) -> Option<u64> {
    objective(slug).strip_prefix("gh-")?.split('-').next()?.parse().ok()
}

/// Variables that a job's processes on the host must not inherit. A container gets none unasked.
pub fn withheld_variables(config: &Config, slug: &str) -> Vec<String> {
    let uses_issues = config.github.is_some() || number_in(slug).is_some();
    TOKENS.into_iter().filter(|_| uses_issues).map(String::from).collect()
}
