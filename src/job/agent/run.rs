//! Starts one agent in a workspace, and follows it to its end.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::budget::wait_for_budget;
use super::cost::CostTracker;
use super::prompt::PromptBuilder;
use super::transcript::Transcript;
use super::{choice, dialogue, document, paths, resume_provider};
use crate::agent::{self, Choice, Ending, Launch, Report, Request, WriteBack};
use crate::config::{AgentRole, Stage};
use crate::egress::{Cap, Meter};
use crate::events::{EventKind, Phase};
use crate::job::Context;
use crate::job::exit::{JobExit, StepResult};
use crate::job::workspace::watchdog::{self, Limits};
use crate::job::workspace::{Client, KillReason, Session, Workspace, run_file};
use crate::prd::{Prd, Story};
use crate::process::{CommandIo, CommandSpec, Exit, KILLED, Stream};
use crate::prompt::Brief;
use crate::queue::Entry;
use crate::sandbox::{AgentInput, AgentOutput, CheckoutSpec};
use crate::state::{Attempt, OpenRun, Record};
use crate::status::omissions;
use crate::{failpoint, files, text};

const LOGIN_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// What an agent is to do.
pub struct Task {
    pub stage: Stage,
    pub story: Option<Story>,
    /// Names the run in the log.
    pub title: String,
    /// The log shows this as try `number` of `budget`.
    pub number: u32,
    pub budget: u32,
    pub checkout: CheckoutSpec,
    pub brief: Brief,
}

pub struct FinishedRun {
    pub stage: Stage,
    pub choice: Choice,
    /// The provider that the run would have used if none were paused.
    pub wanted_provider: String,
    pub report: Report,
    pub exit: Exit,
    pub killed: Option<KillReason>,
    /// `None` if the slot was lost with the agent's work in it.
    pub output: Option<AgentOutput>,
    pub seconds: f64,
    /// Whether the CLI was told how much it may spend.
    pub had_cost_limit: bool,
    /// The limit for which the gateway refused a request.
    pub cap: Option<Cap>,
    /// Whether the model did any work in this run.
    pub was_paid: bool,
    /// Whether ralphd stopped the run because the CLI would ask before each step.
    pub asks_for_permissions: bool,
}

pub struct AgentRun<'a> {
    context: &'a Context,
    workspace: &'a Workspace,
    entry: &'a Entry,
    prd: &'a Prd,
    task: Task,
    /// The agent that would run if no provider were paused.
    wanted: Choice,
    choice: Choice,
    cancel: &'a CancellationToken,
}

impl<'a> AgentRun<'a> {
    pub fn new(
        context: &'a Context,
        workspace: &'a Workspace,
        entry: &'a Entry,
        prd: &'a Prd,
        task: Task,
        attempt: &Attempt,
        cancel: &'a CancellationToken,
    ) -> Self {
        let (config, host) = (workspace.config(), &context.host);
        let wanted = choice::choose(config, host, task.stage, prd, task.story.as_ref(), attempt);
        let choice = wanted.or_fallback(config, host, |provider| context.pauses.active(provider).is_some());
        Self { context, workspace, entry, prd, task, wanted, choice, cancel }
    }

    /// The run stays open in `record` until a [`super::Collector`] has taken its work.
    pub async fn run(self, record: &mut Record) -> StepResult<FinishedRun> {
        let provider = &self.choice.provider;
        let spent_usd = record.attempt.cost_usd;
        let budget_usd = match wait_for_budget(self.context, self.workspace, provider, spent_usd, self.cancel).await {
            Err(JobExit::Yield { reason, .. }) => {
                return Err(JobExit::Yield { provider: self.wanted.provider, reason });
            }
            granted => granted?,
        };
        let finished = self.run_with_budget(record, budget_usd).await;
        // A run that failed to start must not keep its share of the day's money.
        self.context.spend.release(self.workspace.slot(), None);
        finished
    }

    async fn run_with_budget(&self, record: &mut Record, budget_usd: Option<f64>) -> StepResult<FinishedRun> {
        let sandbox = self.workspace.sandbox();
        let builder = PromptBuilder {
            layout: &self.context.layout,
            prd: self.prd,
            workspace: Some(self.workspace),
            checkout: &self.task.checkout,
            cancel: self.cancel,
        };
        let prompt = builder.build(self.task.stage, &self.task.brief).await?;
        let mut launch = self.plan_launch(budget_usd).await?;
        // The user's own CLI may have refreshed its login since the last run.
        self.context.collect_secrets(self.workspace.config());

        let instructions = self.read_instructions()?;
        let work = [self.work_files(prompt.files)?, instructions.clone()].concat();
        let input = AgentInput { work, private: std::mem::take(&mut launch.files) };
        sandbox.checkout(&self.task.checkout).await?;
        let config = self.workspace.config();
        let meter = Arc::new(Meter::new(config.clone(), self.choice.model.clone(), budget_usd));
        let run_number = self.next_run_number(record);
        let mut command = self.command(&launch, run_number, prompt.text.clone());
        let client = Client::Agent { routes: &launch.routes, meter: meter.clone() };
        let session = self.workspace.network.connect(config, client, &mut command, self.cancel).await?;
        sandbox.prepare_agent(input).await?;
        self.explain_choice(record);
        self.open_in_record(record, run_number)?;
        let mut transcript = self.open_run_files(run_number, &prompt.text)?;
        self.announce_start(run_number);

        let mut cost = CostTracker::new(self.context, self.workspace.slot(), meter.clone());
        let started = Instant::now();
        let (exit, killed) = self.follow(command, session, &mut transcript, &mut cost, record).await;
        let seconds = started.elapsed().as_secs_f64();
        failpoint::hit("agent-ended");
        if let Some(login) = &launch.write_back {
            self.save_refreshed_login(login).await;
        }
        self.context.collect_secrets(self.workspace.config());

        // An error is returned only after the cost is saved, since the run was paid for either way.
        // A run whose end was not seen counts as killed.
        let mut ending = Ending { code: KILLED, stopped: true, changed: true, now: Timestamp::now() };
        let collected = match exit {
            Ok(exit) => {
                ending.code = exit.code;
                ending.stopped = killed.is_some();
                sandbox.collect().await.map(|output| (exit, output))
            }
            Err(error) => Err(error),
        };
        if let Ok((_, Some(output))) = &collected {
            ending.changed = self.has_changes(output);
            for (path, _) in instructions.iter().filter(|(path, given)| output.files.get(path) != Some(given)) {
                record
                    .remarks
                    .insert(format!("an agent's edit to {} was not kept, because git ignores it", path.display()));
            }
        }
        ending.now = Timestamp::now();
        let has_worked = ending.changed || transcript.used_a_tool();
        let asks_for_permissions = transcript.asks_for_permissions();
        let mut report = transcript.finish(ending);
        report.usage = meter.complete(report.usage, report.model.as_deref());
        report.model = report.model.or_else(|| self.choice.model.clone()).or_else(|| meter.answering_model());
        if budget_usd.is_some() && report.usage.cost_usd.is_none() && report.usage.total_tokens() > 0 {
            let model = report.model.as_deref().map_or("the agent's model".into(), text::one_line);
            let remark = format!("the spending limits did not count {model}; add its price in [prices]");
            if record.remarks.insert(remark.clone()) {
                self.workspace.events().warn(remark);
            }
        }
        let was_paid = has_worked || report.usage.cost_usd > Some(0.0);
        cost.finish(record, report.usage)?;
        let (exit, output) = collected?;
        Ok(FinishedRun {
            stage: self.task.stage,
            choice: self.choice.clone(),
            wanted_provider: self.wanted.provider.clone(),
            report,
            exit,
            killed,
            output,
            seconds,
            had_cost_limit: budget_usd.is_some(),
            cap: meter.reached(),
            was_paid,
            asks_for_permissions,
        })
    }

    /// Asks the agent's adapter how to start it. Some logins can serve only one run at a time, so this may wait.
    async fn plan_launch(&self, budget_usd: Option<f64>) -> StepResult<Launch> {
        let tool = self.choice.tool();
        let request = Request {
            config: self.workspace.config(),
            host: &self.context.host,
            program: &self.choice.program,
            model: self.choice.model.as_deref(),
            is_isolated: self.workspace.is_isolated(),
            budget_usd,
            state_dir: &self.workspace.sandbox().agent_dir(),
            work_dir: &self.workspace.sandbox().work_dir(),
        };
        loop {
            let mut launch = agent::launch(&request).map_err(|problem| {
                JobExit::fail(format!("{tool} cannot be started: {problem}"), "Fix that, or choose another agent.")
            })?;
            let has_login = launch.write_back.as_mut().is_none_or(WriteBack::claim);
            if has_login {
                return Ok(launch);
            }
            drop(launch);
            self.workspace.phase().enter(Phase::Waiting, "for the login, which another run is using");
            tokio::time::sleep(LOGIN_POLL_INTERVAL).await;
            self.workspace.ensure_can_run(self.cancel)?;
        }
    }

    /// The files that the agent finds in its worktree, and that are read back afterwards.
    fn work_files(&self, spilled: Vec<(PathBuf, Vec<u8>)>) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let layout = &self.context.layout;
        let slug = self.entry.slug();
        let notes = layout.progress(slug);
        if !notes.exists() {
            let now = Timestamp::now().to_zoned_datetime(self.workspace.config().timezone());
            let prd_copy = paths::prd_copy(slug);
            let prd_name = prd_copy.file_name().unwrap_or_default().to_string_lossy();
            let prd_name = text::one_line(&prd_name);
            let header = format!("# Ralph Progress Log\nPRD: {prd_name}\nStarted: {}\n---\n", now.strftime("%F %T %Z"));
            files::write_atomically(&notes, header.as_bytes())?;
        }
        let mut work = vec![
            (paths::prd_copy(slug), self.prd.agent_copy()),
            (paths::progress_notes(slug), fs::read(notes)?),
            (paths::report(), Vec::new()),
        ];
        let stage = self.task.stage;
        if stage.writes_document() {
            let last_draft = fs::read(document::refused_file(layout, slug, stage)).unwrap_or_default();
            work.push((paths::document(stage), last_draft));
        }
        work.extend(spilled);
        Ok(work)
    }

    /// The owner's instructions for agents that git ignores, such as `CLAUDE.local.md`.
    fn read_instructions(&self) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let repo = &self.context.repo;
        let paths = omissions::instruction_files(repo, self.task.checkout.files())?;
        Ok(paths
            .into_iter()
            .filter_map(|path| fs::read(repo.root().join(&path)).ok().map(|bytes| (path, bytes)))
            .collect())
    }

    fn next_run_number(&self, record: &Record) -> u32 {
        let last_run_on_disk = run_file::last_number(&self.context.layout.runs(self.entry.slug()), "iter");
        record.runs.max(last_run_on_disk) + 1
    }

    /// Saves the run before it starts, so that after a crash the next daemon collects its work.
    fn open_in_record(&self, record: &mut Record, run_number: u32) -> Result<()> {
        record.runs = run_number;
        let checkout = &self.task.checkout;
        record.open_run = Some(OpenRun {
            slot: self.workspace.slot(),
            stage: self.task.stage,
            story: self.story_id(),
            base: checkout.commit,
            merging: checkout.merging.is_some().then_some(checkout.target_commit),
        });
        self.context.store.save(record)
    }

    fn open_run_files(&self, run_number: u32, prompt: &str) -> Result<Transcript> {
        let Context { layout, secrets, .. } = self.context;
        let stem = layout.runs(self.entry.slug()).join(format!("iter-{run_number:03}"));
        let max_size = self.workspace.config().log.run_file_size;
        let transcript = Transcript::open(&stem, max_size, self.choice.tool(), secrets, self.workspace.events())?;
        fs::write(stem.with_added_extension("prompt.md"), secrets.redact(prompt).as_bytes())?;
        Ok(transcript)
    }

    /// Says in the log and in the PRD's summary why the run has another agent or model than the owner would expect.
    fn explain_choice(&self, record: &mut Record) {
        let label = self.choice.label();
        let subject = self.story_id().unwrap_or_else(|| format!("the stage {}", self.task.stage));
        let subject = text::one_line(&subject);
        let remark = match self.choice.role {
            AgentRole::Fallback(_) => format!("{subject} went to {label}, because {} was paused", self.wanted.provider),
            AgentRole::Escalation => format!("{subject} went to {label}, because earlier runs did not get it to pass"),
            AgentRole::Main => {
                let Some(model) = self.unused_model_flag() else { return };
                format!("{subject} went to {label} as its PRD asks, so --model {} did not apply", text::one_line(model))
            }
        };
        if record.remarks.insert(remark.clone()) {
            self.workspace.events().info(remark);
        }
    }

    /// The value of `--model`, if this iteration does not use it. A workflow's command puts the same value in its PRD.
    fn unused_model_flag(&self) -> Option<&str> {
        let model = self.workspace.config().forced_model.as_deref().filter(|model| !model.trim().is_empty())?;
        let is_used = self.choice.model_source == agent::MODEL_FLAG || self.prd.model.as_deref() == Some(model);
        (self.task.stage.is_iteration() && !is_used).then_some(model)
    }

    fn announce_start(&self, run_number: u32) {
        let task = &self.task;
        let story = self.story_id();
        self.workspace.phase().enter(Phase::Agent, story.as_deref().unwrap_or(task.stage.name()));
        self.workspace.events().emit(EventKind::AgentStarted {
            run: run_number,
            stage: task.stage,
            attempt: task.number,
            budget: task.budget,
            story,
            title: task.title.clone(),
            agent: self.choice.tool(),
            model: self.choice.model.clone(),
        });
    }

    fn command(&self, launch: &Launch, run_number: u32, prompt: String) -> CommandSpec {
        let slug = self.entry.slug();
        let stage = self.task.stage;
        let in_worktree = |path: PathBuf| self.workspace.sandbox().work_dir().join(path).to_string_lossy().into_owned();
        let mut run_variables = vec![
            ("RALPH_PRD", in_worktree(paths::prd_copy(slug))),
            ("RALPH_PROGRESS", in_worktree(paths::progress_notes(slug))),
            ("RALPH_REPORT", in_worktree(paths::report())),
            ("RALPH_STORY", self.story_id().unwrap_or_default()),
            ("RALPH_ITERATION", run_number.to_string()),
        ];
        if stage.writes_document() {
            run_variables.push(("RALPH_OUTPUT", in_worktree(paths::document(stage))));
        }
        let mut command = self.workspace.agent_command(launch, stage.name(), prompt);
        command.env.extend(run_variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        command
    }

    async fn follow(
        &self,
        command: CommandSpec,
        session: Session,
        transcript: &mut Transcript,
        cost: &mut CostTracker<'_>,
        record: &mut Record,
    ) -> (Result<Exit>, Option<KillReason>) {
        let sandbox = self.workspace.sandbox();
        let limits = Limits::for_agent(&self.workspace.config().limits);
        let provider = &self.choice.provider;
        let cancel = self.cancel.child_token();
        let read = |stream: Stream, chunk: &[u8]| {
            let had_used_a_tool = transcript.used_a_tool();
            transcript.read(stream, chunk);
            // Both calls are made again when the run ends, and an error is reported then.
            let _ = cost.update(record, transcript.cost_usd());
            if transcript.used_a_tool() && !had_used_a_tool {
                self.context.early_failures.record_working(provider);
                let _ = resume_provider(self.context, provider);
            }
            if transcript.asks_for_permissions() {
                cancel.cancel();
            }
            transcript.has_result()
        };
        let start =
            |io: CommandIo| session.watch(io.stop.clone(), dialogue::run_cli(sandbox, &self.choice, command, io));
        watchdog::follow(sandbox, &limits, &cancel, start, read).await
    }

    async fn save_refreshed_login(&self, login: &WriteBack) {
        let Some(bytes) = self.workspace.sandbox().agent_file(&login.from).await else { return };
        if let Err(error) = login.save(&bytes) {
            self.workspace.events().warn(format!("cannot save the refreshed login: {error}"));
        }
    }

    /// Whether the agent made a commit, changed a file or marked a story.
    fn has_changes(&self, output: &AgentOutput) -> bool {
        let checkout = &self.task.checkout;
        let prd_copy = output.files.get(&paths::prd_copy(self.entry.slug()));
        output.head != checkout.commit
            || self.context.repo.tree_of(checkout.files()).ok() != Some(output.tree)
            || prd_copy.is_some_and(|copy| self.prd.claimed_in(copy).is_ok_and(|marks| !marks.is_empty()))
    }

    fn story_id(&self) -> Option<String> {
        self.task.story.as_ref().map(|story| story.id.clone())
    }
}
