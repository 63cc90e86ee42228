//! What happens to a green branch on which the guard has found a `stop`. First an agent may undo it or give its
//! reason. Then a fresh agent audits it. If that one does not approve, the PRD waits for its owner.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::config::{CheckLevel, Config, Stage};
use crate::error::Problem;
use crate::git::Oid;
use crate::guard::{Kind, Level};
use crate::job::agent::Task;
use crate::job::exit::{JobExit, StepResult};
use crate::job::{Context, Job};
use crate::prompt::{self, Brief, GuardBrief};
use crate::state::{BlockCause, GuardState, Record};
use crate::status::omissions;
use crate::text::{count, one_line, shell_word, shorten};

/// An agent that answers each question with a new short cut is asked this many times.
const MAX_QUESTIONS: u32 = 2;
/// Each fix or merge after an audit calls for another one.
const MAX_AUDITS: u32 = 5;

impl Job {
    /// `commit` is the branch merged with `base`.
    pub(super) async fn settle_findings(&mut self, base: Oid, commit: Oid) -> StepResult<()> {
        let state = self.record.guard.clone().context("the guard has no findings")?;
        let attempt = &self.record.attempt.guard;
        let has_new_stop = state.stops().any(|finding| !attempt.asked_about.contains(&finding.key()));
        if has_new_stop && attempt.questions < MAX_QUESTIONS {
            return match self.ask_to_restore(&state).await {
                Err(JobExit::Block(_, Some(BlockCause::Question))) => {
                    self.record.question = None;
                    self.keep_for_owner(state.head)?;
                    Err(hold(&self.record, &state, "There was no audit, because the agent gave up."))
                }
                other => other,
            };
        }
        let refusal = attempt.refusal.clone().filter(|(change, _)| *change == state.change);
        let verdict = match refusal {
            Some((_, verdict)) => verdict,
            None if !self.config.guard.audit => "There was no audit, because guard.audit is false.".to_owned(),
            None if attempt.audits >= MAX_AUDITS => {
                format!("The change was audited {MAX_AUDITS} times, and keeps changing.")
            }
            None => match self.audit(&state, base, commit).await {
                Err(JobExit::Fail(problem)) => format!("The audit could not run: {}.", problem.cause),
                other => return other,
            },
        };
        self.keep_for_owner(state.head)?;
        if let Some(held) = &mut self.record.held {
            held.remarks.push(shorten(&one_line(verdict.trim_end_matches("RALPH_BLOCKED")), 600).into_owned());
        }
        Err(hold(&self.record, &state, &verdict))
    }

    async fn ask_to_restore(&mut self, state: &GuardState) -> StepResult<()> {
        for finding in state.stops().take(10) {
            self.events.warn(format!("guard: {finding}"));
        }
        let checkout = self.branch().checkout_of_tip()?;
        let from =
            self.context.repo.merge_base(checkout.commit, checkout.target_commit)?.unwrap_or(checkout.target_commit);
        self.set_up_for_agent(&checkout).await?;
        self.run_agent(Task {
            stage: Stage::Fix,
            story: None,
            title: title(state),
            number: self.record.attempt.guard.questions + 1,
            budget: MAX_QUESTIONS,
            brief: Brief { guard: Some(GuardBrief::new(state, from)), ..self.brief(None, CheckLevel::Gate)? },
            checkout,
        })
        .await
    }

    async fn audit(&mut self, state: &GuardState, base: Oid, commit: Oid) -> StepResult<()> {
        let audited = without_agent_settings(&self.context, &self.config, base, commit)?;
        let checkout = self.branch().detached_checkout(audited, base);
        let guard = GuardBrief {
            diff: prompt::diff_if_short(&self.context.repo, base, commit)?,
            answer: self.record.attempt.guard.answer.clone(),
            ..GuardBrief::new(state, base)
        };
        self.set_up_for_agent(&checkout).await?;
        let brief = Brief {
            guard: Some(guard),
            feedback: Vec::new(),
            caveats: Vec::new(),
            ..self.brief(None, CheckLevel::Gate)?
        };
        self.run_agent(Task {
            stage: Stage::Audit,
            story: None,
            title: title(state),
            number: self.record.attempt.guard.audits + 1,
            budget: MAX_AUDITS,
            checkout,
            brief,
        })
        .await
    }
}

fn hold(record: &Record, state: &GuardState, verdict: &str) -> JobExit {
    // What the agent has edited is easier to understand than the test run that failed because of it.
    let first = state.stops().min_by_key(|finding| finding.kind == Kind::BehaviourChanged);
    let first = first.map(ToString::to_string).unwrap_or_default();
    let more = match state.stops().count().saturating_sub(1) {
        0 => String::new(),
        others => format!(" (and {})", count(others, "more finding", "more findings")),
    };
    let slug = shell_word(&record.id.slug);
    let hint = format!(
        "Read the findings below. To have the agent undo them, run `ralphd reject {slug} --note TEXT` and say what \
         it must do. If the change is right, run `ralphd approve {slug}`."
    );
    let list = |title: &str, level: Level| {
        let findings = state.findings.iter().filter(|finding| finding.level == level);
        let lines: String = findings.map(|finding| format!("\n  {finding}")).collect();
        (!lines.is_empty()).then(|| format!("{title}{lines}"))
    };
    let mut parts = Vec::from_iter(list("These changes may make the tests or the checks weaker:", Level::Stop));
    parts.extend(list("These need no approval:", Level::Note));
    parts.extend(record.attempt.guard.answer.iter().map(|answer| format!("The agent said:\n{answer}")));
    parts.push(verdict.to_owned());
    let output = state.trial.iter().map(|trial| trial.output.trim()).filter(|output| !output.is_empty());
    parts.extend(output.map(|output| format!("The target branch's tests printed this on the new code:\n{output}")));
    let cause = format!("it changes the tests or the checks, and needs your approval: {first}{more}");
    JobExit::Block(Problem::new(cause, hint).with_output(parts.join("\n\n")), Some(BlockCause::Guard))
}

/// `commit`, with the target's versions of the files that instruct or start an agent. A branch must not be able
/// to tell its auditor what to say.
fn without_agent_settings(context: &Context, config: &Config, base: Oid, commit: Oid) -> Result<Oid> {
    let repo = &context.repo;
    let words: Vec<String> = config.agent.all().into_iter().flat_map(|agent| agent.program.command).collect();
    let is_program = |path: &Path| words.iter().any(|word| Path::new(word.trim_start_matches("./")) == path);
    let mut paths: Vec<PathBuf> = repo.changed_paths(base, commit)?;
    paths.retain(|path| omissions::is_read_by_agents(path) || is_program(path));
    if paths.is_empty() {
        return Ok(commit);
    }
    let tree = repo.restore_paths(commit, base, &paths)?;
    repo.commit(&context.identity, tree, &[commit], "Use the target's instructions for the audit")
}

fn title(state: &GuardState) -> String {
    format!("{} from the guard", count(state.stops().count(), "finding", "findings"))
}
