//! The reader for all CLIs that print one JSON event per line. It also decides the outcome of the run.

use jiff::tz::TimeZone;

use super::{
    Activity, Ending, Fields, LastLines, MAX_ERROR_CHARS, MAX_ERROR_LINES, Outcome, Reader, Report, RunState, Show,
    errors, reset_time,
};
use crate::process::Stream;
use crate::text;

/// Understands the events of one CLI.
pub trait EventParser: Send + 'static {
    fn event(&mut self, event: &Fields, run: &mut RunState, show: Show);

    /// Corrects the finished report, for a CLI whose events do not show the cause of an error.
    fn refine_report(&self, _report: &mut Report, _stderr: &LastLines) {}
}

pub struct JsonLinesReader<P> {
    parser: P,
    run: RunState,
    saw_event: bool,
    /// The lines on stdout that were not JSON.
    plain: LastLines,
    stderr: LastLines,
    zone: TimeZone,
}

impl<P: EventParser> JsonLinesReader<P> {
    pub fn boxed(parser: P, zone: TimeZone) -> Box<dyn Reader> {
        Box::new(Self {
            parser,
            run: RunState::default(),
            saw_event: false,
            plain: LastLines::default(),
            stderr: LastLines::default(),
            zone,
        })
    }

    /// The outcome of the run, and its error message.
    fn outcome(&self, ending: Ending) -> (Outcome, String) {
        let run = &self.run;
        if run.succeeded && (ending.code == 0 || ending.stopped) {
            return (Outcome::Success, String::new());
        }
        if let Some((outcome, error)) = run.failure.clone() {
            // An error without a known cause may only be the CLI's reaction to ralphd's signal. If the CLI was
            // retrying another error when it was interrupted, that one is the real cause.
            let was_interrupted = outcome == Outcome::Killed || (outcome == Outcome::Failed && ending.stopped);
            if was_interrupted {
                return run.retrying.clone().unwrap_or((Outcome::Killed, error));
            }
            return (outcome, error);
        }
        if let Some(error) = self.error_in_plain_text(ending).or_else(|| run.retrying.clone()) {
            return error;
        }
        if ending.is_clean_exit() {
            return (Outcome::Success, String::new());
        }
        let did_nothing = !self.saw_event && !ending.changed;
        let outcome = if ending.was_killed() {
            Outcome::Killed
        } else if ending.never_started() || did_nothing {
            Outcome::StartupError
        } else {
            Outcome::Failed
        };
        let message = self.stderr.as_error().or_else(|| self.plain.as_error());
        (outcome, message.unwrap_or_else(|| ending.describe()))
    }

    /// A provider's error in the lines that were not JSON. They may only repeat the prompt, so unless the CLI exited
    /// with an error, just a well-known message in the last two lines counts.
    fn error_in_plain_text(&self, ending: Ending) -> Option<(Outcome, String)> {
        let failed = ending.code != 0 && !ending.was_killed();
        let line_count = if failed { MAX_ERROR_LINES } else { 2 };
        self.stderr.last(line_count).chain(self.plain.last(line_count)).find_map(|line| {
            let outcome = match errors::known_message(&line) {
                Some(outcome) => outcome,
                None if failed => errors::in_log_line(&line)?,
                None => return None,
            };
            Some((outcome, text::shorten(&line, MAX_ERROR_CHARS).into()))
        })
    }
}

impl<P: EventParser> Reader for JsonLinesReader<P> {
    fn line(&mut self, stream: Stream, line: &str, show: &mut dyn FnMut(Activity)) {
        let trimmed = line.trim();
        if trimmed.is_empty() {
            return;
        }
        if stream == Stream::Stderr {
            self.stderr.push(line);
            show(Activity::Notice(line.into()));
        } else if !trimmed.starts_with('{') {
            self.plain.push(line);
            show(Activity::Message(line.into()));
        } else {
            // A JSON line that was cut off is dropped. It holds text from the model or a tool, so as plain text it
            // could be taken for an error message.
            let Some(event) = Fields::parse(trimmed) else { return };
            self.saw_event = true;
            self.parser.event(&event, &mut self.run, show);
        }
    }

    fn has_result(&self) -> bool {
        self.run.has_result && (self.run.open_tasks.is_empty() || !self.run.succeeded)
    }

    fn asks_for_permissions(&self) -> bool {
        self.run.asks_for_permissions
    }

    fn cost_usd(&self) -> Option<f64> {
        self.run.usage.cost_usd
    }

    fn finish(self: Box<Self>, ending: Ending) -> Report {
        let (mut outcome, error) = self.outcome(ending);
        let Self { parser, run, plain, stderr, zone, .. } = *self;
        if let Outcome::RateLimited { until } = &mut outcome {
            let given = run.resets_at.or_else(|| ending.now.checked_add(run.retry_after?).ok());
            *until = given.filter(|time| *time > ending.now).or_else(|| reset_time(&error, ending.now, &zone));
        }
        let final_text = match outcome {
            Outcome::Success if run.last_message.is_empty() => plain.text().into(),
            Outcome::Success => run.last_message,
            _ => String::new(),
        };
        let mut usage = run.usage;
        // A CLI that has no price for its model reports a cost of 0, which really means "unknown".
        if usage.input_tokens > 0 || usage.output_tokens > 0 {
            usage.cost_usd = usage.cost_usd.filter(|cost| *cost > 0.0);
        }
        let RunState { turns, model, denied, waited_for_task, .. } = run;
        let mut report = Report { outcome, final_text, error, usage, turns, model, denied, waited_for_task };
        parser.refine_report(&mut report, &stderr);
        report
    }
}
