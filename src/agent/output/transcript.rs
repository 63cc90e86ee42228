//! The part of reading that all CLIs with JSON lines share: what is kept of a run, and the verdict on it.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Activity, Ending, Fields, Outcome, Reader, Report, reset_time, trouble};
use crate::process::Stream;
use crate::text;
use crate::usage::Usage;

const KEPT_BYTES: usize = 64 << 10;
const ERROR_LINES: usize = 8;
const ERROR_CHARS: usize = 2000;
const DETAIL_CHARS: usize = 1000;

/// The arguments that say most about a tool call, best first.
const TELLING_ARGUMENTS: &[&str] =
    &["command", "cmd", "pattern", "file_path", "filePath", "path", "url", "query", "description"];

pub type Show<'a> = &'a mut dyn FnMut(Activity);

/// One CLI's events.
pub trait Dialect: Default + Send + 'static {
    fn event(&mut self, event: &Fields, run: &mut Transcript, show: Show);

    /// A last word on the verdict, for a CLI with errors that need one.
    fn amend(&self, _report: &mut Report, _stderr: &Tail) {}
}

/// The end of a stream of plain lines.
#[derive(Default)]
pub struct Tail(String);

impl Tail {
    pub fn push(&mut self, line: &str) {
        if self.0.len() > 2 * KEPT_BYTES {
            self.0.drain(..self.0.len() - text::tail(&self.0, KEPT_BYTES).len());
        }
        self.0.push_str(text::tail(line, KEPT_BYTES));
        self.0.push('\n');
    }

    pub fn text(&self) -> &str {
        text::tail(&self.0, KEPT_BYTES).trim()
    }

    /// Lines with something on them, the last one first.
    pub fn last(&self, lines: usize) -> impl Iterator<Item = String> {
        let all = self.0.lines().rev().map(|line| text::one_line(line).trim().to_owned());
        all.filter(|line| !line.is_empty()).take(lines)
    }

    /// The last few lines as an error message.
    pub fn as_error(&self) -> Option<String> {
        let lines = self.last(ERROR_LINES).reduce(|later, line| format!("{line}\n{later}"))?;
        Some(text::tail(&lines, ERROR_CHARS).into())
    }
}

/// What is known of a run so far.
#[derive(Default)]
pub struct Transcript {
    /// The CLI has said how the run ended, and has done nothing since.
    pub settled: bool,
    /// Its latest word on that was success.
    pub succeeded: bool,
    /// The error that it gave up on.
    pub failure: Option<(Outcome, String)>,
    /// The error that it is still retrying.
    pub retrying: Option<(Outcome, String)>,
    pub resets_at: Option<Timestamp>,
    pub retry_after: Option<SignedDuration>,
    pub last_message: String,
    pub usage: Usage,
    pub turns: Option<u32>,
    pub model: Option<String>,
}

impl Transcript {
    /// The model answered, so earlier errors are over.
    pub fn progress(&mut self) {
        (self.settled, self.failure, self.retrying) = (false, None, None);
    }

    pub fn count_turn(&mut self) {
        self.turns = Some(self.turns.unwrap_or(0).saturating_add(1));
    }

    pub fn say(&mut self, message: &str, show: Show) {
        let message = message.trim();
        if !message.is_empty() {
            text::tail(message, KEPT_BYTES).clone_into(&mut self.last_message);
            show(Activity::Message(message.into()));
        }
    }

    pub fn succeed(&mut self) {
        self.progress();
        (self.settled, self.succeeded) = (true, true);
    }

    pub fn fail(&mut self, outcome: Option<Outcome>, error: &str) {
        (self.settled, self.succeeded) = (true, false);
        self.failure = Some((outcome.unwrap_or(Outcome::Failed), text::shorten(error, ERROR_CHARS).into()));
    }

    pub fn retry(&mut self, outcome: Option<Outcome>, notice: &str, show: Show) {
        let notice = text::shorten(notice, ERROR_CHARS).into_owned();
        self.retrying = outcome.map(|outcome| (outcome, notice.clone()));
        show(Activity::Notice(notice));
    }
}

impl Activity {
    pub(in crate::agent) fn tool(name: &str, arguments: &Fields) -> Self {
        let detail = TELLING_ARGUMENTS.iter().find_map(|key| arguments.text(key)).or_else(|| arguments.first_text());
        Self::Tool { name: name.into(), detail: text::shorten(&detail.unwrap_or_default(), DETAIL_CHARS).into() }
    }
}

pub struct JsonLines<D> {
    dialect: D,
    run: Transcript,
    saw_event: bool,
    /// What came on stdout that was not JSON.
    plain: Tail,
    stderr: Tail,
    zone: TimeZone,
}

impl<D: Dialect> JsonLines<D> {
    pub fn boxed(zone: TimeZone) -> Box<dyn Reader> {
        let (dialect, run, plain, stderr) = Default::default();
        Box::new(Self { dialect, run, saw_event: false, plain, stderr, zone })
    }

    fn verdict(&self, ending: Ending) -> (Outcome, String) {
        let run = &self.run;
        if run.succeeded && (ending.code == 0 || ending.stopped) {
            return (Outcome::Success, String::new());
        }
        match &run.failure {
            // An error that names no cause may be the echo of our own signal, or of the one being retried.
            Some((outcome @ (Outcome::Failed | Outcome::Killed), error))
                if ending.stopped || *outcome == Outcome::Killed =>
            {
                return run.retrying.clone().unwrap_or((Outcome::Killed, error.clone()));
            }
            Some(failure) => return failure.clone(),
            None => {}
        }
        if let Some(found) = self.cause_in_plain_text(ending).or_else(|| run.retrying.clone()) {
            return found;
        }
        let outcome = match ending.code {
            _ if ending.killed() => Outcome::Killed,
            0 => return (Outcome::Success, String::new()),
            _ if ending.never_started() || !(self.saw_event || ending.changed) => Outcome::StartupError,
            _ => Outcome::Failed,
        };
        (outcome, self.stderr.as_error().or_else(|| self.plain.as_error()).unwrap_or_else(|| ending.describe()))
    }

    /// Plain text may be an echo of the prompt, so the less it looks like a failed run, the more it takes to count.
    fn cause_in_plain_text(&self, ending: Ending) -> Option<(Outcome, String)> {
        let failed = ending.code != 0 && !ending.killed();
        let depth = if failed { ERROR_LINES } else { 2 };
        self.stderr.last(depth).chain(self.plain.last(depth)).find_map(|line| {
            let outcome = trouble::known_message(&line).or_else(|| failed.then(|| trouble::in_log_line(&line))?)?;
            Some((outcome, text::shorten(&line, ERROR_CHARS).into()))
        })
    }
}

impl<D: Dialect> Reader for JsonLines<D> {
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
        } else if let Some(event) = Fields::parse(trimmed) {
            // A cut line is dropped, not kept as plain text: it holds the words of the agent or of a tool.
            self.saw_event = true;
            self.dialect.event(&event, &mut self.run, show);
        }
    }

    fn has_result(&self) -> bool {
        self.run.settled
    }

    fn cost_usd(&self) -> Option<f64> {
        self.run.usage.cost_usd
    }

    fn finish(self: Box<Self>, ending: Ending) -> Report {
        let (mut outcome, error) = self.verdict(ending);
        let Self { dialect, run, plain, stderr, zone, .. } = *self;
        if let Outcome::RateLimited { until } = &mut outcome {
            let given = run.resets_at.or_else(|| ending.now.checked_add(run.retry_after?).ok());
            *until = given.filter(|time| *time > ending.now).or_else(|| reset_time(&error, ending.now, &zone));
        }
        let final_text = match outcome {
            Outcome::Success if run.last_message.is_empty() => plain.text().into(),
            Outcome::Success => run.last_message,
            _ => String::new(),
        };
        // A CLI that has no price for its model reports 0.
        let mut usage = run.usage;
        usage.cost_usd =
            usage.cost_usd.filter(|cost| *cost > 0.0 || (usage.input_tokens, usage.output_tokens) == (0, 0));
        let mut report = Report { outcome, final_text, error, usage, turns: run.turns, model: run.model };
        dialect.amend(&mut report, &stderr);
        report
    }
}
