//! Runs one agent: may it start, what it gets, and what it leaves.

use std::path::PathBuf;
use std::time::Instant;

use jiff::Timestamp;

use super::meter::Meter;
use super::stop::{Flow, Stop};
use super::template::Prompt;
use super::transcript::Transcript;
use super::verdict::Finished;
use super::watchdog::{self, Limits};
use super::{Job, run_file};
use crate::agent::{self, AgentPreference, Choice, Ending, Launch, Request};
use crate::config::{CheckLevel, Config, Stage};
use crate::error::Problem;
use crate::events::{EventKind, Phase};
use crate::layout::FOLDER;
use crate::prd::{Prd, Story};
use crate::process::CommandSpec;
use crate::prompt::{Brief, WorkflowBrief};
use crate::sandbox::{AgentInput, CheckoutSpec};
use crate::state::OpenRun;
use crate::state::spend::{Grant, MIN_USD};
use crate::workflow::Workflow;
use crate::{failpoint, files};

/// What an agent is to do.
pub struct Task {
    pub stage: Stage,
    pub story: Option<Story>,
    /// For the log.
    pub title: String,
    /// This is try `attempt` of `budget`.
    pub attempt: u32,
    pub budget: u32,
    pub view: CheckoutSpec,
    pub brief: Brief,
}

/// The agent and model for a stage of a PRD.
pub fn choose(context: &super::Context, stage: Stage, prd: &Prd, story: Option<&Story>) -> Choice {
    let of_story = AgentPreference {
        agent: story.and_then(|story| story.agent),
        model: story.and_then(|story| story.model.as_deref()),
    };
    let of_prd = AgentPreference { agent: prd.agent, model: prd.model.as_deref() };
    let config = context.settings().config;
    let review_model = config.agent.models.get(&Stage::Review).map(String::as_str);
    let reviewer = AgentPreference { agent: config.r#loop.review_agent, model: review_model };
    let (below, above) = match stage {
        Stage::Review => (
            AgentPreference { agent: of_story.agent.or(of_prd.agent), model: of_story.model.or(of_prd.model) },
            reviewer,
        ),
        _ => (of_prd, of_story),
    };
    // The daemon's `--model` gives way to that of a job's own command, and to the reviewers' own.
    if Workflow::of(prd).is_some() && prd.model.is_some() || stage == Stage::Review && review_model.is_some() {
        return agent::choose(
            &Config { forced_model: None, ..Config::clone(&config) },
            &context.host,
            stage,
            below,
            above,
        );
    }
    agent::choose(&config, &context.host, stage, below, above)
}

impl Job {
    /// The agent's copy of the PRD, in the worktree.
    pub(super) fn copy_path(&self) -> PathBuf {
        PathBuf::from(FOLDER).join(format!("prd-{}~running.json", self.entry.slug()))
    }

    pub(super) fn notes_path(&self) -> PathBuf {
        PathBuf::from(FOLDER).join(format!("progress-{}.txt", self.entry.slug()))
    }

    pub(super) fn brief(&self, story: Option<&Story>, depth: CheckLevel) -> Brief {
        Brief {
            target: self.context.target.name.clone(),
            prd_path: self.copy_path().to_string_lossy().into_owned(),
            progress_path: self.notes_path().to_string_lossy().into_owned(),
            protected: [format!("the rest of {FOLDER}/")]
                .into_iter()
                .chain(self.config.r#loop.never_touch.clone())
                .collect(),
            checks: self.checks(depth),
            note: self.context.store.note(&self.entry.id),
            feedback: self.record.feedback.clone(),
            steering: self.steering(),
            workflow: self.workflow().map(|workflow| {
                WorkflowBrief::new(&workflow, self.output_path().to_string_lossy().into_owned(), &self.record.questions)
            }),
            ..Brief::new(&self.prd, story)
        }
    }

    /// Waits until an agent may run, and returns the money that it may spend.
    async fn clearance(&mut self, provider: &str) -> Flow<Option<f64>> {
        let give_way = |reason: String| Err(Stop::Yield { provider: provider.to_owned(), reason });
        loop {
            self.may_go_on()?;
            let limits = &self.config.limits;
            let of_prd = limits.usd_per_prd.map(|cap| cap - self.record.attempt.cost_usd);
            if let Some(cap) = limits.usd_per_prd.filter(|_| of_prd < Some(MIN_USD)) {
                let reason = format!(
                    "out of money: it has cost ${:.2}, and limits.usd_per_prd is ${cap:.2}",
                    self.record.attempt.cost_usd
                );
                return Err(Stop::Fail(Problem::new(
                    reason,
                    "Raise limits.usd_per_prd, or split the PRD. A retry gets the full amount again.",
                )));
            } else if let Some(pause) = self.context.pauses.active(provider) {
                return give_way(format!("{provider} is paused: {}", pause.reason));
            }
            let mut paused = self.context.paused.subscribe();
            let waiting_for = if *paused.borrow_and_update() {
                // Only `resume` would end this wait, and it calls the drain off.
                if self.context.store.controls().is_ok_and(|controls| controls.drain) {
                    return give_way("the queue is paused, and ralphd is stopping".to_owned());
                }
                "for `ralphd resume`"
            } else {
                match limits
                    .usd_per_day
                    .map(|cap| self.context.spend.grant(self.slot, self.config.workers, self.context.today(), cap))
                {
                    None => return Ok(of_prd),
                    Some(Grant::Allowed(share)) => return Ok(Some(of_prd.map_or(share, |left| left.min(share)))),
                    Some(Grant::Exhausted) => return give_way("limits.usd_per_day is reached".to_owned()),
                    Some(Grant::Promised) => "for other agents, who may need the rest of limits.usd_per_day",
                }
            };
            self.enter(Phase::Waiting, waiting_for);
            tokio::select! {
                _ = paused.changed() => {}
                () = self.interrupt.cancelled() => {}
                () = tokio::time::sleep(std::time::Duration::from_millis(250)) => {}
            }
        }
    }

    pub(super) async fn run_agent(&mut self, task: Task) -> Flow<()> {
        let choice = choose(&self.context, task.stage, &self.prd, task.story.as_ref());
        let budget_usd = self.clearance(&agent::provider(&choice)).await?;
        let finished = self.launch(&task, choice, budget_usd).await;
        // A run that never began must not keep its share of the day's money.
        self.context.spend.settle(self.slot, None);
        self.judge(finished?).await
    }

    async fn hand_out(&mut self, task: &Task, launch: &mut Launch, spilled: Vec<(PathBuf, Vec<u8>)>) -> Flow<()> {
        let notes = self.context.layout.progress(self.entry.slug());
        if !notes.exists() {
            let now = Timestamp::now().to_zoned_datetime(self.config.timezone()).strftime("%F %T %Z").to_string();
            let header = format!(
                "# Ralph Progress Log\nPRD: {}\nStarted: {now}\n---\n",
                crate::text::one_line(&self.entry.file_name)
            );
            files::write_atomically(&notes, header.as_bytes())?;
        }
        let mut work = vec![(self.copy_path(), self.prd.agent_copy()), (self.notes_path(), std::fs::read(notes)?)];
        work.extend([(self.report_path(), Vec::new())].into_iter().chain(self.output_handout()).chain(spilled));
        self.sandbox.checkout(&task.view).await?;
        self.sandbox.prepare_agent(AgentInput { work, private: std::mem::take(&mut launch.files) }).await?;
        self.record.runs =
            self.record.runs.max(run_file::last_number(&self.context.layout.runs(self.entry.slug()), "iter")) + 1;
        self.record.open_run = Some(OpenRun {
            slot: self.slot,
            stage: task.stage,
            story: task.story.as_ref().map(|story| story.id.clone()),
            base: task.view.commit,
            merging: task.view.merging.as_ref().map(|_| task.view.target_commit),
        });
        Ok(self.save()?)
    }

    fn process(&self, task: &Task, launch: &Launch, prompt: String) -> CommandSpec {
        let in_worktree = |path: PathBuf| self.sandbox.work_dir().join(path).to_string_lossy().into_owned();
        let own = [
            ("RALPH_PRD", in_worktree(self.copy_path())),
            ("RALPH_PROGRESS", in_worktree(self.notes_path())),
            ("RALPH_REPORT", in_worktree(self.report_path())),
            ("RALPH_STORY", task.story.as_ref().map(|story| story.id.clone()).unwrap_or_default()),
            ("RALPH_ITERATION", self.record.runs.to_string()),
        ];
        let output = task.stage.writes_document().then(|| ("RALPH_OUTPUT", in_worktree(self.output_path())));
        let own = own.into_iter().chain(output).map(|(name, value)| (name.to_owned(), value));
        CommandSpec {
            argv: launch.argv.clone(),
            env: launch.env.iter().cloned().chain(self.variables(task.stage.name())).chain(own).collect(),
            without_env: [launch.without_env.clone(), self.withheld_variables()].concat(),
            stdin: prompt.into_bytes(),
            network: self.config.container.network.clone(),
            stop_signal: launch.stop_signal,
            linger: self.config.limits.result_grace.0,
        }
    }

    async fn launch(&mut self, task: &Task, choice: Choice, budget_usd: Option<f64>) -> Flow<Finished> {
        let (context, config) = (self.context.clone(), self.config.clone());
        let (contained, state_dir) = (self.runtime.is_isolated(), self.sandbox.agent_dir());
        let (tool, model) = (choice.tool, choice.model.as_deref());
        let request =
            Request { config: &config, host: &context.host, tool, model, contained, budget_usd, state_dir: &state_dir };
        let cannot_start = |cause| {
            Stop::Fail(Problem::new(format!("{tool} cannot be started: {cause}"), "Mend that, or name another agent."))
        };
        let Prompt { text: prompt, files: spilled } =
            self.compose(&*self.sandbox, task.stage, &task.view, &task.brief).await?;
        let mut launch = loop {
            let mut launch = agent::launch(&request).map_err(cannot_start)?;
            if launch.write_back.as_mut().is_none_or(agent::WriteBack::claim) {
                break launch;
            }
            drop(launch);
            self.enter(Phase::Waiting, "for the login, which another run is using");
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            self.may_go_on()?;
        };
        self.hand_out(task, &mut launch, spilled).await?;

        let stem = context.layout.runs(self.entry.slug()).join(format!("iter-{:03}", self.record.runs));
        let mut transcript = Transcript::open(&stem, config.log.run_file_size, tool, &context.secrets, &self.events)?;
        std::fs::write(stem.with_added_extension("prompt.md"), context.secrets.redact(&prompt).as_bytes())?;
        let story = task.story.as_ref().map(|story| story.id.clone());
        self.enter(Phase::Agent, story.as_deref().unwrap_or(task.stage.name()));
        let Task { stage, attempt, budget, .. } = *task;
        let (run, title) = (self.record.runs, task.title.clone());
        self.events.emit(EventKind::AgentStarted {
            run,
            stage,
            attempt,
            budget,
            story,
            title,
            agent: tool,
            model: choice.model.clone(),
        });

        let limits = Limits {
            total: config.limits.iteration.0,
            idle: Some(config.limits.idle.0),
            grace: config.limits.result_grace.0,
        };
        let (process, began, provider) =
            (self.process(task, &launch, prompt), Instant::now(), agent::provider(&choice));
        let mut meter = Meter { context: &context, slot: self.slot, booked: 0.0 };
        let start = |command_io| self.sandbox.run_agent(process, command_io);
        let (exit, cut) = watchdog::follow(&*self.sandbox, &limits, &self.interrupt, start, |stream, chunk| {
            let was_unproven = !transcript.used_a_tool();
            transcript.read(stream, chunk);
            // A failure to save is met again, and reported, when the run ends.
            let _ = meter.book(&mut self.record, transcript.cost_usd());
            if was_unproven && transcript.used_a_tool() {
                let _ = context.provider_works(&provider);
            }
            transcript.has_result()
        })
        .await;
        let seconds = began.elapsed().as_secs_f64();
        failpoint::hit("agent-ended");

        if let Some(write_back) = &launch.write_back
            && let Some(bytes) = self.sandbox.agent_file(&write_back.from).await
            && let Err(error) = write_back.save(&bytes)
        {
            self.events.warn(format!("cannot save the refreshed login: {error}"));
        }
        let (code, stopped) = exit.as_ref().map_or((137, true), |exit| (exit.code, cut.is_some()));
        let harvested = async { Ok::<_, anyhow::Error>((exit?, self.sandbox.collect().await?)) }.await;
        let changed = harvested
            .as_ref()
            .map_or(true, |(_, harvest)| harvest.as_ref().is_none_or(|harvest| self.has_changes(harvest, task)));
        let report = transcript.finish(Ending { code, stopped, changed, now: Timestamp::now() });
        meter.close(&mut self.record, report.usage)?;
        let (exit, harvest) = harvested?;
        Ok(Finished { stage, choice, report, exit, cut, harvest, seconds, had_budget: budget_usd.is_some() })
    }
}
