//! Any program as an agent: the prompt on stdin, the final message on stdout.

use jiff::tz::TimeZone;

use crate::agent::launch::Plan;
use crate::agent::output::{Tail, reset_time, trouble};
use crate::agent::{Access, Activity, Ending, Outcome, Reader, Report};
use crate::config::Tool;
use crate::process::Stream;
use crate::usage::Usage;

/// `EX_TEMPFAIL`: the provider is in trouble, try later.
const TRY_LATER: i32 = 75;

pub fn prepare(plan: &mut Plan) -> Result<Access, String> {
    let agent = &plan.request.config.agent;
    if agent.tool != Tool::Command || agent.command.is_empty() {
        return Err(
            "the agent `command` needs `tool = \"command\"` and `command = [\"./program\"]` under [agent]".into()
        );
    }
    if let Some(model) = plan.request.model {
        plan.set("RALPH_MODEL", model);
    }
    Ok(Access::by("none (the command brings its own)"))
}

pub struct Output {
    stdout: Tail,
    stderr: Tail,
    zone: TimeZone,
}

impl Output {
    pub fn new(zone: TimeZone) -> Self {
        Self { stdout: Tail::default(), stderr: Tail::default(), zone }
    }

    /// Its words are an agent's words, so they count as provider trouble only if it did nothing else or says so.
    fn trouble(&self, ending: Ending) -> Option<(Outcome, String)> {
        let declared = ending.code == TRY_LATER;
        let mut last_lines = self.stderr.last(1).chain(self.stdout.last(1)).filter(|_| declared || !ending.changed);
        last_lines.find_map(|line| {
            let outcome = if declared { trouble::classify(None, &line) } else { trouble::known_message(&line) };
            match outcome? {
                Outcome::RateLimited { .. } => {
                    Some((Outcome::RateLimited { until: reset_time(&line, ending.now, &self.zone) }, line))
                }
                outcome => Some((outcome, line)),
            }
        })
    }
}

impl Reader for Output {
    fn line(&mut self, stream: Stream, line: &str, show: &mut dyn FnMut(Activity)) {
        let (tail, activity): (_, fn(String) -> Activity) = match stream {
            Stream::Stdout => (&mut self.stdout, Activity::Message),
            Stream::Stderr => (&mut self.stderr, Activity::Notice),
        };
        tail.push(line);
        if !line.trim().is_empty() {
            show(activity(line.into()));
        }
    }

    /// Only its exit says that it is done.
    fn has_result(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>, ending: Ending) -> Report {
        let (outcome, error) = self.trouble(ending).unwrap_or_else(|| {
            let outcome = match ending.code {
                _ if ending.killed() => Outcome::Killed,
                0 => return (Outcome::Success, String::new()),
                TRY_LATER => Outcome::Overloaded,
                _ if ending.never_started() => Outcome::StartupError,
                _ => Outcome::Failed,
            };
            (outcome, self.stderr.as_error().or_else(|| self.stdout.as_error()).unwrap_or_else(|| ending.describe()))
        });
        let final_text = if outcome == Outcome::Success { self.stdout.text().into() } else { String::new() };
        Report { outcome, final_text, error, usage: Usage::default(), turns: None, model: None }
    }
}
