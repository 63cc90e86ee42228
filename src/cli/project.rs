//! The repository that a command works on.

use std::path::Path;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::Global;
use crate::config::{self, Config, Overrides};
use crate::events::live_status::LiveStatus;
use crate::git::Repo;
use crate::layout::Layout;
use crate::queue::Queue;
use crate::state::Store;
use crate::ui::details::Sources;

pub struct Project {
    pub repo: Repo,
    pub layout: Layout,
    pub queue: Queue,
    pub store: Store,
}

impl Project {
    pub fn open(global: &Global) -> Result<Self> {
        let repo = Repo::discover(global.dir.as_deref().unwrap_or(Path::new(".")))?;
        let layout = Layout::new(repo.root());
        Ok(Self { queue: Queue::new(&layout), store: Store::new(&layout), repo, layout })
    }

    pub fn config(&self, flags: &Overrides) -> Result<Config> {
        Ok(config::load(&self.layout.config_file(), flags)?)
    }

    /// The configured time zone. It is the system's if the config is broken, so that the queue can still be shown.
    pub fn timezone(&self) -> TimeZone {
        self.config(&Overrides::default()).map_or_else(|_| TimeZone::system(), |config| config.timezone())
    }

    /// What `show` and `top` read a PRD's details from.
    pub fn detail_sources(&self) -> Sources {
        let last_target = LiveStatus::read(&self.layout).map(|status| status.target);
        let target = last_target.filter(|target| !target.is_empty()).or_else(|| self.repo.current_branch());
        Sources { repo: self.repo.clone(), layout: self.layout.clone(), zone: self.timezone(), target }
    }
}
