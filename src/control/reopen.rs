//! Brings a PRD back from the archive, whose branch or pull request needs more work.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::error::Problem;
use crate::git::Repo;
use crate::guard::Finding;
use crate::layout::Layout;
use crate::queue::archive::Archived;
use crate::queue::summary::{PullEnding, Summary};
use crate::queue::{Entry, Queue};
use crate::state::{BranchTips, Record, Reopened, Store};
use crate::text::shell_word;

/// Nothing changes on the disk until [`Reopening::commit`].
pub struct Reopening<'a> {
    layout: &'a Layout,
    archived: &'a Archived,
    file: PathBuf,
    reopened: Reopened,
    pub record: Record,
}

impl<'a> Reopening<'a> {
    pub fn of(repo: &Repo, layout: &'a Layout, archived: &'a Archived) -> Result<Self> {
        let slug = shell_word(&archived.slug);
        let summary = match archived.summary() {
            Some(summary) if summary.is_open(repo)? => summary,
            Some(summary) if summary.following.ending == Some(PullEnding::Closed) => {
                bail!(Problem::new(format!("the pull request of {slug} was closed"), "to try again, queue a new PRD"));
            }
            _ => {
                let hint = format!("to revert work that has landed, run `ralphd undo {slug}`");
                bail!(Problem::new(format!("{slug} is done, and has no branch that waits to be merged"), hint));
            }
        };
        let file = archived.prd_file().with_context(|| format!("the archive has no PRD file for {slug}"))?;
        let entry = file.file_name().and_then(|name| Entry::parse(name.to_str()?)).context("the PRD has no name")?;
        if let Some(other) = Queue::new(layout).scan()?.iter().find(|other| other.id.key() == entry.id.key()) {
            bail!(Problem::new(
                format!("{} is in the queue, and uses the same branch", other.file_name),
                "finish that PRD first"
            ));
        }

        let Summary { head, base, pushed, approved, .. } = summary;
        let prerequisite = summary.prerequisite.clone();
        let mut record = Record {
            approved,
            started: summary.started,
            runs: summary.iterations,
            usage: summary.usage,
            account: summary.account.clone(),
            tips: BranchTips {
                head,
                green: head,
                start: base,
                signed: head,
                pushed,
                remote: head,
                prerequisite,
                ..BranchTips::default()
            },
            ..Record::new(entry.id, summary.branch.clone())
        };
        // No agent is asked to take back what was delivered.
        record.attempt.guard.asked_about = summary.findings.iter().map(Finding::key).collect();
        let folder = archived.folder.strip_prefix(layout.archive())?.to_owned();
        Ok(Self { layout, archived, file, reopened: Reopened { folder, delivered: summary, lands: false }, record })
    }

    pub fn delivered(&mut self) -> &mut Summary {
        &mut self.reopened.delivered
    }

    /// Asks for the work to land, whatever `merge.mode` says.
    pub fn land(&mut self) {
        self.reopened.lands = true;
    }

    pub fn commit(self, store: &Store) -> Result<()> {
        let record = Record { reopened: Some(self.reopened), ..self.record };
        // The record is saved first, because a job may start as soon as the file is in the queue.
        store.save(&record)?;
        Ok(self.archived.take_out(self.layout, &self.file, &record.id)?)
    }
}
