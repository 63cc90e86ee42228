//! The repository that a command works on.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::tz::TimeZone;

use super::{Global, print_err};
use crate::config::{self, Config, Overrides};
use crate::events::live_status::LiveStatus;
use crate::git::Repo;
use crate::layout::{FOLDER, Layout};
use crate::queue::Queue;
use crate::state::Store;
use crate::status::snapshot::{Row, StatusReader};
use crate::ui::Sources;

pub struct Project {
    pub repo: Repo,
    pub layout: Layout,
    pub queue: Queue,
    pub store: Store,
}

impl Project {
    pub fn open(global: &Global) -> Result<Self> {
        let dir = global.work_dir();
        let repo = Repo::discover(dir)?;
        let layout = Layout::new(repo.root());
        if let Some(queue) = queue_below_root(dir, repo.root()) {
            print_err(&format!(
                "warning: {} is not used, because a repository has only one queue: {}. Move the PRDs there.",
                layout.show(&queue),
                layout.ralph().display()
            ));
        }
        Ok(Self { queue: Queue::new(&layout), store: Store::new(&layout), repo, layout })
    }

    pub fn config(&self, flags: &Overrides) -> Result<Config> {
        Ok(config::load(&self.layout.config_file(), flags)?)
    }

    /// The configured time zone. It is the system's if the config is broken, so that the queue can still be shown.
    pub fn timezone(&self) -> TimeZone {
        self.config(&Overrides::default()).map_or_else(|_| TimeZone::system(), |config| config.timezone())
    }

    /// The row of the PRD that `name` means, in the queue or the archive.
    pub fn find_row(&self, name: &str) -> Result<Row> {
        StatusReader::new(&self.layout, self.timezone()).row(&self.queue.find_anywhere(name)?)
    }

    /// What `show` and `top` read a PRD's details from.
    pub fn detail_sources(&self) -> Sources {
        let last_target = LiveStatus::read(&self.layout).map(|status| status.target);
        let target = last_target.filter(|target| !target.is_empty()).or_else(|| self.repo.current_branch());
        Sources { repo: self.repo.clone(), layout: self.layout.clone(), zone: self.timezone(), target }
    }
}

/// A `.ralph` folder in `dir`, or between `dir` and the repository's root.
fn queue_below_root(dir: &Path, root: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().ok()?;
    let folders = dir.ancestors().take_while(|folder| *folder != root && folder.starts_with(root));
    folders.map(|folder| folder.join(FOLDER)).find(|queue| queue.is_dir())
}
