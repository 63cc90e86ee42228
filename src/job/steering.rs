//! The owner's rules and guidance on the way to an agent, and the agent's report on the way back.

use std::path::PathBuf;

use anyhow::Result;

use super::Job;
use crate::config::{self, Overrides, TrajectoryGuard};
use crate::layout::FOLDER;
use crate::prompt::SteeringBrief;
use crate::sandbox::AgentOutput;
use crate::workflow::report::{Report, Trajectory};
use crate::{files, text};

impl Job {
    /// `$RALPH_REPORT`, in the worktree.
    pub(super) fn report_path(&self) -> PathBuf {
        PathBuf::from(FOLDER).join("report.json")
    }

    pub(super) fn steering(&self) -> SteeringBrief {
        let (settings, steering) = (&self.config.r#loop, &self.record.steering);
        // Read anew: guidance that was set a moment ago must not wait for the reload.
        let now = config::load(&self.context.layout.config_file(), &Overrides::default());
        let guidance = now.map_or_else(|_| settings.guidance.clone(), |config| config.r#loop.guidance);
        SteeringBrief {
            rules: settings.rules.clone(),
            guidance: guidance.filter(|text| !text.trim().is_empty()),
            report_path: self.report_path().to_string_lossy().into_owned(),
            reflect: steering.reflection_in(settings) == Some(0),
            reflect_instructions: settings.reflect_instructions.clone(),
            guard: settings.trajectory_guard,
            drift: steering.unanswered_drift.clone(),
            plans: steering.plans.clone(),
        }
    }

    pub(super) fn report_in(&self, harvest: &AgentOutput) -> Result<Report, String> {
        let bytes = harvest.files.get(&self.report_path()).map_or(&[][..], Vec::as_slice);
        Report::parse(self.context.secrets.redact(&String::from_utf8_lossy(bytes)).as_bytes())
    }

    /// Takes in an iteration's report, and returns whether its claims may count.
    pub(super) fn heed_report(&mut self, harvest: &AgentOutput) -> Result<bool> {
        let config = self.config.clone();
        let (settings, guard) = (&config.r#loop, config.r#loop.trajectory_guard);
        if self.stage().writes_document() {
            return Ok(true);
        }
        let (report, unreadable) = match self.report_in(harvest) {
            Ok(report) => (report, None),
            Err(cause) => (Report::default(), Some(cause)),
        };
        let missing = report.apply(&mut self.record.steering, settings);
        let notes = report.trajectory_notes.as_deref().unwrap_or("it gave no details");
        match report.trajectory.filter(|_| guard != TrajectoryGuard::Off) {
            Some(Trajectory::Drift) => {
                self.events.warn(format!("the agent reports drift: {}", text::shorten(notes, 400)));
                self.record.remarks.insert("an agent reported drift".to_owned());
            }
            Some(Trajectory::Risk) => self.events.info(format!("The agent sees a risk: {}", text::shorten(notes, 400))),
            _ => {}
        }
        self.keep_in_notes(&report)?;
        let problem = match unreadable {
            // An unreadable report may be hiding a drift.
            Some(cause) if guard == TrajectoryGuard::RequireCorrectivePlan || !missing.is_empty() => {
                format!("cannot be read ({cause})")
            }
            Some(cause) => {
                self.events.warn(format!("the agent's report is left aside: {cause}"));
                return Ok(true);
            }
            None if missing.is_empty() => return Ok(true),
            None => format!("lacks {}", missing.join(" and ")),
        };
        self.events.warn(format!("the agent's report {problem}, so this iteration finishes nothing"));
        self.record.feedback.push(format!(
            "The last agent's report {problem}, so its claim to be done did not count. Its commits are on this \
             branch. Check them, write the report, and claim the work again if it is done."
        ));
        Ok(false)
    }

    /// Reflections and corrections go into the progress file, where every later agent and the owner find them.
    fn keep_in_notes(&self, report: &Report) -> Result<()> {
        let parts = [
            ("Reflection", &report.reflection_summary),
            ("Next plan", &report.next_plan),
            ("Corrective plan", &report.corrective_plan),
        ];
        let mut added = String::new();
        for (label, text) in parts.iter().filter_map(|(label, text)| Some((label, text.as_ref()?))) {
            self.events.info(format!("{label}: {}", text::shorten(text, 400)));
            added += &format!("\n{label} (run {}): {text}\n", self.record.runs);
        }
        if !added.is_empty() {
            let path = self.context.layout.progress(self.entry.slug());
            let notes = files::if_exists(std::fs::read(&path))?.unwrap_or_default();
            files::write_durably(&path, &[notes, added.into_bytes()].concat())?;
        }
        Ok(())
    }
}
