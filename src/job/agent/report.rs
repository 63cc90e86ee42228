//! Acts on what an agent wrote to `$RALPH_REPORT`.

use std::fs;

use anyhow::Result;

use super::{Collector, paths};
use crate::config::{Stage, TrajectoryGuard};
use crate::sandbox::AgentOutput;
use crate::state::{Feedback, OpenRun};
use crate::workflow::report::{AgentReport, Trajectory};
use crate::{files, text};

/// The log shows this many characters of one of the report's texts.
const MAX_LOGGED: usize = 400;

impl Collector<'_> {
    pub(super) fn read_report(&self, output: &AgentOutput) -> Result<AgentReport> {
        let bytes = output.files.get(&paths::report()).map(Vec::as_slice).unwrap_or_default();
        AgentReport::parse(self.context.secrets.redact(&String::from_utf8_lossy(bytes)).as_bytes())
    }

    /// Adds the agent's summary and caveats to the PRD's account.
    pub(super) fn add_to_account(&mut self, run: &OpenRun, output: &AgentOutput) {
        let Ok(report) = self.read_report(output) else { return };
        let has_several_stories = self.prd.is_some_and(|prd| prd.stories.len() > 1);
        let prefix = run.story.as_ref().filter(|_| has_several_stories).map(|story| format!("{story}: "));
        let line =
            |text: &str| text::one_line(&format!("{}{text}", prefix.as_deref().unwrap_or_default())).into_owned();
        let is_review = matches!(run.stage, Stage::Review | Stage::Audit);
        if let Some(summary) = report.summary.filter(|_| !is_review) {
            self.record.account.add_summary(&line(&summary));
        }
        for caveat in report.caveats {
            self.record.account.add_caveat(line(&caveat), is_review);
        }
    }

    /// Returns whether the report has all that the steering settings ask for. If not, the run's marks do not count.
    pub(super) fn apply_report(&mut self, output: &AgentOutput) -> Result<bool> {
        let config = self.workspace.config().clone();
        let guard = config.r#loop.trajectory_guard;
        let (report, read_error) = match self.read_report(output) {
            Ok(report) => (report, None),
            Err(error) => (AgentReport::default(), Some(error)),
        };
        let missing = report.apply(&mut self.record.steering, &config.r#loop);
        if guard != TrajectoryGuard::Off {
            self.announce_trajectory(&report);
        }
        self.add_to_progress_notes(&report)?;

        let fault = match read_error {
            // An unreadable report is a fault if it had required fields, or if going off course needs a plan.
            Some(error) if guard == TrajectoryGuard::RequireCorrectivePlan || !missing.is_empty() => {
                format!("cannot be read ({error})")
            }
            Some(error) => {
                self.events.warn(format!("the agent's report is ignored: {error}"));
                return Ok(true);
            }
            None if missing.is_empty() => return Ok(true),
            None => format!("does not have {}", missing.join(" and ")),
        };
        self.events.warn(format!("the agent's report {fault}, so nothing from this iteration counts as done"));
        self.record.feedback.push(Feedback::Note(format!(
            "The last agent's report {fault}, so its work did not count as done. Its commits are on this branch. \
             Check them, write the report, and mark the work as done again if it is finished."
        )));
        Ok(false)
    }

    fn announce_trajectory(&mut self, report: &AgentReport) {
        let details = text::shorten(report.trajectory_notes.as_deref().unwrap_or("it gave no details"), MAX_LOGGED);
        match report.trajectory {
            Some(Trajectory::Drift) => {
                self.events.warn(format!("the agent reports drift: {details}"));
                self.record.remarks.insert("an agent reported drift".to_owned());
            }
            Some(Trajectory::Risk) => self.events.info(format!("The agent sees a risk: {details}")),
            Some(Trajectory::OnTrack) | None => {}
        }
    }

    /// Reflections and plans go into the progress file, where every later agent and the owner find them.
    fn add_to_progress_notes(&self, report: &AgentReport) -> Result<()> {
        let sections = [
            ("Reflection", &report.reflection_summary),
            ("Next plan", &report.next_plan),
            ("Corrective plan", &report.corrective_plan),
        ];
        let mut added = String::new();
        for (label, content) in sections {
            let Some(content) = content else { continue };
            self.events.info(format!("{label}: {}", text::shorten(content, MAX_LOGGED)));
            added += &format!("\n{label} (run {}): {content}\n", self.record.runs);
        }
        if !added.is_empty() {
            let path = self.context.layout.progress(&self.record.id.slug);
            let notes = files::if_exists(fs::read(&path))?.unwrap_or_default();
            files::write_durably(&path, &[notes, added.into_bytes()].concat())?;
        }
        Ok(())
    }
}
