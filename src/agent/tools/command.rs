//! Any program as an agent: the prompt on stdin, the final message on stdout.

use jiff::tz::TimeZone;

use crate::agent::launch::LaunchBuilder;
use crate::agent::output::{LastLines, errors, reset_time};
use crate::agent::{Access, Activity, Ending, Outcome, Reader, Report};
use crate::error::Problem;
use crate::process::Stream;
use crate::usage::Usage;

/// The exit code by which a program says that its provider has a problem, and that a later run may work.
const EX_TEMPFAIL: i32 = 75;

pub fn prepare(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    builder.require_command()?;
    if let Some(model) = builder.request.model {
        builder.env("RALPH_MODEL", model);
    }
    Ok(Access::new("none (the command uses its own)"))
}

pub struct PlainTextReader {
    stdout: LastLines,
    stderr: LastLines,
    zone: TimeZone,
}

impl PlainTextReader {
    pub fn new(zone: TimeZone) -> Self {
        Self { stdout: LastLines::default(), stderr: LastLines::default(), zone }
    }

    /// The outcome of the run, and its error message.
    fn outcome(&self, ending: Ending) -> (Outcome, String) {
        if let Some(error) = self.provider_error(ending) {
            return error;
        }
        if ending.is_clean_exit() {
            return (Outcome::Success, String::new());
        }
        let outcome = if ending.was_killed() {
            Outcome::Killed
        } else if ending.code == EX_TEMPFAIL {
            Outcome::Overloaded
        } else if ending.never_started() {
            Outcome::StartupError
        } else {
            Outcome::Failed
        };
        let message = self.stderr.as_error().or_else(|| self.stdout.as_error());
        (outcome, message.unwrap_or_else(|| ending.describe()))
    }

    /// The provider's error in the last line of output. A model may have written that line, so it counts only if the
    /// run changed nothing or exited with [`EX_TEMPFAIL`].
    fn provider_error(&self, ending: Ending) -> Option<(Outcome, String)> {
        let is_declared = ending.code == EX_TEMPFAIL;
        if ending.changed && !is_declared {
            return None;
        }
        self.stderr.last(1).chain(self.stdout.last(1)).find_map(|line| {
            let mut outcome = if is_declared { errors::classify(None, &line)? } else { errors::known_message(&line)? };
            if let Outcome::RateLimited { until } = &mut outcome {
                *until = reset_time(&line, ending.now, &self.zone);
            }
            Some((outcome, line))
        })
    }
}

impl Reader for PlainTextReader {
    fn line(&mut self, stream: Stream, line: &str, show: &mut dyn FnMut(Activity)) {
        match stream {
            Stream::Stdout => self.stdout.push(line),
            Stream::Stderr => self.stderr.push(line),
        }
        if !line.trim().is_empty() {
            show(match stream {
                Stream::Stdout => Activity::Message(line.into()),
                Stream::Stderr => Activity::Notice(line.into()),
            });
        }
    }

    /// A plain program gives its result only by exiting.
    fn has_result(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>, ending: Ending) -> Report {
        let (outcome, error) = self.outcome(ending);
        let final_text = if outcome == Outcome::Success { self.stdout.text().into() } else { String::new() };
        Report {
            outcome,
            final_text,
            error,
            usage: Usage::default(),
            turns: None,
            model: None,
            denied: None,
            waited_for_task: false,
        }
    }
}
