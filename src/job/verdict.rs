//! What an agent run's ending means for the PRD's budget, and for the provider.

use jiff::Timestamp;

use super::Job;
use super::next::MAX_FAILED_RUNS;
use super::stop::{Flow, Stop};
use super::watchdog::Cut;
use crate::agent::{self, Choice, Outcome, Report};
use crate::config::Stage;
use crate::error::Problem;
use crate::events::{EventKind, PauseScope};
use crate::process::Exit;
use crate::sandbox::AgentOutput;
use crate::state::pauses::{Pause, PauseCause, back_off};
use crate::text::{self, one_line, shorten};

const FAILED_RUN: &str = "The last agent run failed. Its work so far is committed on this branch.";

pub struct Finished {
    pub stage: Stage,
    pub choice: Choice,
    pub report: Report,
    pub exit: Exit,
    pub cut: Option<Cut>,
    pub harvest: Option<AgentOutput>,
    pub seconds: f64,
    /// Whether the CLI was told how much it may spend.
    pub had_budget: bool,
}

enum Verdict {
    Succeeded,
    /// Spends an attempt, and loses its marks.
    Failed(String),
    /// Ended by us, or by its share of the money. This and `Provider` spend nothing.
    CutShort(&'static str),
    Provider(PauseCause, Option<Timestamp>, String),
    /// No other run of this PRD would do better.
    Hopeless(Problem),
}

/// The agent's reason, if its last line says that it is blocked.
fn blocked_by(final_text: &str) -> Option<String> {
    let (before, last) = final_text.trim_end().rsplit_once('\n').unwrap_or(("", final_text.trim_end()));
    let rest = last.trim().strip_prefix("RALPH_BLOCKED")?;
    let reason = if rest.is_empty() { text::tail(before.trim(), 600) } else { rest.strip_prefix(':')?.trim() };
    Some(if reason.is_empty() { "it gave no reason".to_owned() } else { one_line(reason).into_owned() })
}

impl Job {
    fn verdict(&self, run: &Finished) -> Verdict {
        let (said, limits) = (shorten(&one_line(run.report.error.trim()), 400).into_owned(), &self.config.limits);
        let hopeless = |what: &str, advice: &str| Verdict::Hopeless(Problem::new(format!("{what}: {said}"), advice));
        match (&run.report.outcome, run.cut) {
            (Outcome::Success, None | Some(Cut::Grace)) => Verdict::Succeeded,
            (_, Some(Cut::Interrupted)) => Verdict::CutShort("interrupted"),
            (Outcome::RateLimited { until }, _) => {
                Verdict::Provider(PauseCause::UsageLimit, *until, format!("usage limit: {said}"))
            }
            (Outcome::Overloaded, _) => {
                Verdict::Provider(PauseCause::Outage, None, format!("the provider is unavailable: {said}"))
            }
            (Outcome::Network, _) => Verdict::Provider(PauseCause::Outage, None, format!("network error: {said}")),
            (Outcome::Auth, _) => {
                let reason =
                    format!("the credentials were refused ({said}); log in again, or set a new key and restart ralphd");
                Verdict::Provider(PauseCause::Access, None, reason)
            }
            (Outcome::Billing, _) => {
                Verdict::Provider(PauseCause::Access, None, format!("no credit ({said}); add credit to the account"))
            }
            (Outcome::BadModel, _) => {
                hopeless("unknown model", "Correct the model's name in the PRD, or in [agent] of .ralph/config.toml.")
            }
            (Outcome::ContextOverflow, _) => {
                hopeless("the prompt is too long", "Split the story, or shorten it or the progress file.")
            }
            (Outcome::CapReached, _) if run.had_budget && run.report.usage.cost_usd > Some(0.0) => {
                Verdict::CutShort("reached its cost limit")
            }
            (_, Some(Cut::Total)) => {
                Verdict::Failed(format!("timed out after {} (limits.iteration)", limits.iteration))
            }
            (_, Some(Cut::Idle)) => Verdict::Failed(format!("timed out, idle for {} (limits.idle)", limits.idle)),
            _ if said.is_empty() || run.exit.out_of_memory => Verdict::Failed(self.explain_exit(run.exit)),
            _ if said.starts_with(&format!("exit code {},", run.exit.code)) => Verdict::Failed(said),
            _ => Verdict::Failed(format!("{}: {said}", self.explain_exit(run.exit))),
        }
    }

    fn announce_end(&self, run: &Finished, verdict: &Verdict) {
        let access = agent::access(&self.config, &self.context.host, run.choice.tool, self.runtime.is_isolated());
        self.events.emit(EventKind::AgentEnded {
            run: self.record.runs,
            problem: match verdict {
                Verdict::Succeeded => None,
                Verdict::CutShort(how) => Some((*how).to_owned()),
                Verdict::Failed(how) => Some(format!("failed: {how}")),
                Verdict::Provider(_, _, reason) | Verdict::Hopeless(Problem { cause: reason, .. }) => {
                    Some(reason.clone())
                }
            },
            seconds: run.seconds,
            turns: run.report.turns,
            agent: run.choice.tool,
            model: run.report.model.clone().or_else(|| run.choice.model.clone()),
            usage: run.report.usage,
            estimate: access.is_ok_and(|access| access.subscription),
        });
        if run.cut == Some(Cut::Grace) {
            self.events.info("The agent gave its result but did not exit, and was ended (limits.result_grace)");
        } else if run.exit.out_of_memory && matches!(verdict, Verdict::Succeeded) {
            self.events.warn(format!("a process was {}", self.explain_exit(run.exit)));
        }
    }

    pub(super) async fn judge(&mut self, run: Finished) -> Flow<()> {
        let verdict = self.verdict(&run);
        if !matches!(verdict, Verdict::Succeeded) {
            // A run that a full disk broke is collected later, like an interrupted one.
            self.has_room()?;
        }
        self.announce_end(&run, &verdict);
        match verdict {
            // A review comes between two iterations, and must not use up what is meant for the second.
            Verdict::Succeeded if run.stage == Stage::Review => self.forget_failed_run(),
            Verdict::Succeeded => {
                self.record.feedback.clear();
                self.context.store.remove_note(&self.entry.id)?;
            }
            _ => {}
        }
        let keeps_marks = !matches!(verdict, Verdict::Failed(_) | Verdict::Hopeless(_));
        let said = Some(run.report.final_text.as_str())
            .filter(|said| matches!(verdict, Verdict::Succeeded) && blocked_by(said).is_none());
        let taken = self.absorb(run.harvest.as_ref(), keeps_marks, said)?;
        if matches!(verdict, Verdict::Succeeded | Verdict::Failed(_)) {
            self.count_attempt(run.stage, taken);
            self.outages = 0;
        }
        match &verdict {
            Verdict::Succeeded => self.record.attempt.failed_in_a_row = 0,
            Verdict::Failed(how) => self.note_failed_run(how),
            _ => {}
        }
        self.save()?;

        let provider = agent::provider(&run.choice);
        match verdict {
            Verdict::Provider(trouble, until, reason) => self.meet_trouble(provider, trouble, until, reason).await,
            Verdict::Hopeless(why) => Err(Stop::Fail(why)),
            Verdict::CutShort(_) => Ok(()),
            Verdict::Succeeded => {
                self.context.provider_works(&provider)?;
                let advice = "Give it what it asks for. `ralphd retry --note TEXT` passes a message to the next agent.";
                blocked_by(&run.report.final_text).map_or(Ok(()), |reason| {
                    let why = Problem::new(format!("the agent is blocked: {reason}"), advice);
                    Err(Stop::Block(why.with_output(text::tail(&run.report.final_text, 8 << 10)), None))
                })
            }
            Verdict::Failed(_) => {
                self.context.provider_works(&provider)?;
                let failed = self.record.attempt.failed_in_a_row;
                // A silent hang is how some CLIs meet a limit, so it is not tried again at once.
                let delay = self.config.limits.retry_delays.get(failed.saturating_sub(1) as usize).copied();
                match delay.filter(|_| run.cut == Some(Cut::Idle) && failed < MAX_FAILED_RUNS) {
                    Some(delay) => self.wait(delay.0, &format!("{delay} after the hang")).await,
                    None => Ok(()),
                }
            }
        }
    }

    fn count_attempt(&mut self, stage: Stage, taken: bool) {
        let attempt = &mut self.record.attempt;
        match stage {
            Stage::Fix => attempt.fixes += 1,
            // The next conflict would be another one, with attempts of its own.
            Stage::Resolve => attempt.resolves = if taken { 0 } else { attempt.resolves + 1 },
            Stage::Review => {}
            _ => {
                attempt.iterations += 1;
                self.record.steering.iterations += 1;
            }
        }
    }

    fn note_failed_run(&mut self, how: &str) {
        self.record.attempt.failed_in_a_row += 1;
        self.record.attempt.last_failure = Some(how.to_owned());
        self.forget_failed_run();
        self.record.feedback.push(FAILED_RUN.to_owned());
    }

    fn forget_failed_run(&mut self) {
        self.record.feedback.retain(|item| item != FAILED_RUN);
    }

    async fn meet_trouble(
        &mut self,
        provider: String,
        trouble: PauseCause,
        until: Option<Timestamp>,
        reason: String,
    ) -> Flow<()> {
        let (delays, now) = (self.config.limits.retry_delays.clone(), Timestamp::now());
        let earlier = self.context.pauses.current().providers.remove(&provider);
        if let Some(delay) = delays.get(self.outages).filter(|_| trouble == PauseCause::Outage && earlier.is_none()) {
            self.outages += 1;
            return self.wait(delay.0, &format!("{delay} to try {provider} again")).await;
        }
        let until = until.filter(|until| *until > now);
        // Slots that meet the same trouble together must not lengthen the wait.
        if earlier.as_ref().is_none_or(|pause| pause.until <= now || until > Some(pause.until)) {
            let round =
                earlier.map_or(if trouble == PauseCause::Outage { delays.len() } else { 0 }, |pause| pause.round + 1);
            let until = until.map_or_else(|| now.checked_add(back_off(&delays, round)), Ok)?;
            let pause = Pause { trouble, reason: reason.clone(), until, round };
            self.context.pauses.change(|stops| stops.providers.insert(provider.clone(), pause))?;
            self.context.events.emit(EventKind::Paused {
                scope: PauseScope::Provider(provider.clone()),
                reason: reason.clone(),
                until: Some(until),
            });
        }
        Err(Stop::Yield { provider, reason })
    }
}

#[cfg(test)]
mod tests {
    use super::blocked_by;

    #[test]
    fn only_a_last_line_of_its_own_blocks() {
        assert_eq!(blocked_by("No API key.\nRALPH_BLOCKED\n").as_deref(), Some("No API key."));
        assert_eq!(blocked_by("RALPH_BLOCKED: no key").as_deref(), Some("no key"));
        for text in ["RALPH_BLOCKED\nbut then it worked", "I am not RALPH_BLOCKED", "RALPH_BLOCKED is not needed"] {
            assert_eq!(blocked_by(text), None);
        }
    }
}
