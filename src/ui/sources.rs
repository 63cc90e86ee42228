//! The repository that a view shows, and what its owner can do from there.

use anyhow::{Result, bail};
use jiff::tz::TimeZone;

use crate::agent::{self, Host};
use crate::config::{self, Overrides};
use crate::git::{Change, FileDiff, Oid, Repo};
use crate::layout::Layout;
use crate::queue::Found;
use crate::redact::Secrets;
use crate::status::snapshot::{Action, Row};
use crate::workflow::undo;
use crate::{control, text};

pub struct Sources {
    pub repo: Repo,
    pub layout: Layout,
    pub zone: TimeZone,
    /// The branch that work lands on.
    pub target: Option<String>,
}

impl Sources {
    pub fn change(&self, row: &Row) -> Result<Option<Change>> {
        row.change(&self.repo, self.target.as_deref())
    }

    /// The PRD's change, with at most `max_bytes` of lines that are safe to show.
    pub fn diffs(&self, row: &Row, max_bytes: usize) -> Result<Vec<FileDiff>> {
        let Some(Change { from, to }) = self.change(row)? else { return Ok(Vec::new()) };
        // A branch that holds a secret does not land, and a report that shows it may be passed on.
        let config = config::load(&self.layout.config_file(), &Overrides::default()).unwrap_or_default();
        let secrets = Secrets::new(agent::secrets(&config, &Host::with_checkout(&self.repo)));
        let mut files = self.repo.file_diffs(from, to, max_bytes)?;
        for file in &mut files {
            let lines = file.rows.iter_mut().map(|row| &mut row.text);
            for text in lines.chain([&mut file.change.path]).chain(&mut file.remark) {
                *text = text::visible(&secrets.redact(text));
            }
        }
        Ok(files)
    }

    /// `text` is the note or the answer. `seen` is the branch's tip that the owner was shown.
    pub fn act(&self, action: Action, found: &Found, text: &str, seen: Option<Oid>) -> Result<String> {
        let Self { repo, layout, .. } = self;
        match (action, found) {
            (Action::Approve, _) => control::approve(repo, layout, found, seen),
            (Action::Reject, _) => control::reject(repo, layout, found, text, seen),
            (Action::Undo, _) => {
                undo::queue(repo, layout, &config::load(&layout.config_file(), &Overrides::default())?, found)
            }
            (Action::Answer, Found::Queued(entry)) => control::answer(layout, entry, text),
            (Action::Retry, Found::Queued(entry)) => {
                control::retry(layout, entry, Some(text).filter(|text| !text.trim().is_empty()))
            }
            (Action::Cancel, Found::Queued(entry)) => control::cancel(layout, entry),
            (_, Found::Archived(archived)) => bail!("{} is already done", archived.slug),
        }
    }
}
