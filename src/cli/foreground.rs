//! Sees one job through: a running daemon gets it, or else this process runs it alone.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::Value;

use super::signals::Signals;
use super::{Exit, Project, add, print_err, print_out, run};
use crate::config::{Overrides, Tool};
use crate::control::{self, Follower, PrdOutcome};
use crate::files;
use crate::prd::Prd;
use crate::queue::archive::Summary;
use crate::queue::lock::{self, LockError};
use crate::queue::{Entry, PrdId, State};
use crate::state::DaemonInfo;
use crate::supervisor::{self, Options};
use crate::text::shell_word;
use crate::workflow::{Workflow, input_docs};

/// Which agent does the job.
#[derive(Args, Clone)]
pub struct AgentFlags {
    /// The agent CLI
    #[arg(long, visible_alias = "agent", value_name = "NAME", ignore_case = true)]
    pub tool: Option<Tool>,
    /// The model, whatever the config says
    #[arg(long, value_name = "M")]
    pub model: Option<String>,
}

impl AgentFlags {
    pub fn overrides(&self) -> Overrides {
        Overrides { tool: self.tool, model: self.model.clone(), ..Overrides::default() }
    }
}

#[derive(Args, Clone)]
pub struct JobFlags {
    #[command(flatten)]
    agent: AgentFlags,
    /// Run agents as plain processes, with no containment
    #[arg(long)]
    no_docker: bool,
}

/// For the jobs that land.
#[derive(Args, Clone)]
pub struct LandingFlags {
    /// Tag each iteration that passes the checks, as ralph-<job>/001, /002, ...
    #[arg(long)]
    tag: bool,
    /// Land on the remote's branch
    #[arg(long)]
    push: bool,
}

impl LandingFlags {
    pub fn apply(&self, workflow: Workflow) -> Workflow {
        Workflow { tag: self.tag, push: self.push, ..workflow }
    }
}

pub struct Foreground<'a> {
    pub project: &'a Project,
    pub flags: &'a JobFlags,
    pub workflow: Workflow,
    /// Becomes the end of its slug.
    pub name: String,
    pub title: String,
    pub task: String,
}

/// How a job ended, as far as this process saw.
pub struct Ended {
    pub id: PrdId,
    pub exit: Exit,
    pub summary: Option<Summary>,
}

/// Unlike a flag, an empty variable says nothing.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Foreground<'_> {
    fn overrides(&self) -> Overrides {
        Overrides { no_docker: self.flags.no_docker, push: self.workflow.push, ..self.flags.agent.overrides() }
    }

    /// The file holds the flags and this shell's variables too, so that they bind whichever daemon runs it.
    fn file(&self) -> Result<Value> {
        let config = self.project.config(&self.overrides())?;
        let mut file = self.workflow.file(&self.title, &self.task);
        if self.flags.agent.tool.is_some() || variable("RALPH_AGENT").is_some() {
            file["agent"] = config.agent.tool.name().into();
        }
        if let Some(model) = self.flags.agent.model.clone().or_else(|| variable("RALPH_MODEL")) {
            file["model"] = model.into();
        }
        Ok(file)
    }

    /// Refuses, before anything is queued, what the running daemon or this process could not do.
    async fn check_fit(&self) -> Result<()> {
        let Project { layout, store, repo, .. } = self.project;
        control::require_owner(layout)?;
        for _ in 0..100 {
            let Some(pid) = lock::holder(layout) else {
                match supervisor::preflight(repo.clone(), self.project.config(&self.overrides())?) {
                    Err(error) if matches!(error.downcast_ref(), Some(LockError::Held(_))) => continue,
                    claim => return claim.map(drop),
                }
            };
            let lacking = match DaemonInfo::of(store, pid)? {
                Some(serving) if self.flags.no_docker && !serving.on_host => "--no-docker",
                Some(serving) if self.workflow.push && !serving.pushes => "--push",
                Some(_) => return Ok(()),
                None => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            bail!(
                "{lacking} cannot hold: the daemon that would run this job (pid {pid}) runs without it; \
                 leave it out, or first end that daemon with `ralphd stop`"
            );
        }
        bail!("the ralphd that runs here is of another release, and cannot take this job; restart it")
    }

    /// The same job from an earlier command, if it was interrupted or stopped short.
    fn unfinished(&self) -> Result<Option<(Entry, Prd)>> {
        let queue = &self.project.queue;
        let is_same = |prd: &Prd| {
            Workflow::of(prd).is_some_and(|workflow| workflow.kind == self.workflow.kind)
                && prd.stories.first().is_some_and(|story| story.description.trim() == self.task.trim())
        };
        let name = add::slug_of(&self.name);
        let mut entries = queue.scan()?.entries.into_iter().filter(|entry| {
            !matches!(entry.state, State::Draft | State::Done) && crate::queue::objective(entry.slug()) == name
        });
        Ok(entries.find_map(|entry| Prd::read(&queue.path(&entry)).ok().filter(is_same).map(|prd| (entry, prd))))
    }

    /// Puts the job in the queue, or readies the one that is there.
    fn submit(&self) -> Result<(PrdId, Follower)> {
        let Project { layout, queue, .. } = self.project;
        let (file, bytes) = (self.file()?, |file: &Value| format!("{file:#}\n").into_bytes());
        Prd::parse("the job.json", &bytes(&file))?;
        let Some((entry, prd)) = self.unfinished()? else {
            // A draft at first, since a follower must be there before the job can end.
            let entry = add::enqueue(self.project, &self.name, "json", State::Draft, &bytes(&file))?;
            let follower = Follower::new(layout, &entry.id)?;
            return Ok((queue.rename(&entry, State::Ready)?.id, follower));
        };
        let (follower, slug) = (Follower::new(layout, &entry.id)?, entry.slug());
        let old: Value = serde_json::from_slice(&prd.bytes()).with_context(|| format!("cannot read {slug}"))?;
        let mut new = old.clone();
        for key in ["ralphd", "agent", "model"] {
            match file.get(key) {
                Some(value) => new[key] = value.clone(),
                None => drop(new.as_object_mut().map(|keys| keys.shift_remove(key))),
            }
        }
        // They may have been typed on a terminal, and be nowhere else.
        if let Some(answers) = old["ralphd"].get("answers").filter(|_| self.workflow.answers.is_none()) {
            new["ralphd"]["answers"] = answers.clone();
        }
        let is_live = entry.state == State::Running && lock::holder(layout).is_some();
        if new != old && (is_live || !files::replace_if_unchanged(&queue.path(&entry), &prd.bytes(), &bytes(&new))?) {
            bail!("{slug} is running already, with other flags; wait for it, or run `ralphd cancel {slug}`");
        } else if entry.state.is_parked() {
            files::if_exists(queue.rename(&entry, State::Ready))?;
        }
        print_err(&format!("Going on with {slug}. To start afresh instead, first run `ralphd cancel {slug}`."));
        Ok((entry.id, follower))
    }

    /// Says which of the named files the agent will not see as the user does.
    fn warn_of_files_left_behind(&self) -> Result<()> {
        let (repo, named) = (&self.project.repo, &self.workflow.carry);
        let documents = input_docs::documents(repo, named)?;
        let mut left = repo.uncommitted(named)?;
        left.retain(|path| !documents.contains(path));
        for path in named.iter().filter(|path| repo.root().join(path).exists()) {
            left.extend(repo.ignores(path)?.then(|| path.clone()));
        }
        if !left.is_empty() {
            let names = crate::text::some_of(&left.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(), 8);
            print_err(&format!(
                "warning: the agent will not see what is uncommitted in {names}; \
                 only specs and plans that git does not ignore are carried to its branch"
            ));
        }
        Ok(())
    }

    pub async fn run(&self) -> Result<Ended> {
        self.check_fit().await?;
        self.warn_of_files_left_behind()?;
        let (id, mut follower) = self.submit()?;
        let Project { layout, store, .. } = self.project;
        let (exit, outcome) = loop {
            let Some(pid) = lock::holder(layout) else {
                let options =
                    Options { once: true, only: vec![id.clone()], max_wait: None, overrides: self.overrides() };
                match run::serve(self.project, options).await {
                    Err(error) if matches!(error.downcast_ref(), Some(LockError::Held(_))) => continue,
                    Err(error) => {
                        print_err(&format!("{} stays in the queue; the same command goes on with it.", id.slug));
                        return Err(error);
                    }
                    Ok(exit) => break (exit, follower.outcome()?),
                }
            };
            let last_run = || store.record(&id).ok().flatten().map(|record| record.runs);
            let before = last_run();
            match self.follow(pid, &id, follower).await? {
                Err(exit) => break (exit, None),
                // That daemon was running another command's job alone.
                Ok(PrdOutcome::Unserved) if last_run() == before => follower = Follower::new(layout, &id)?,
                Ok(outcome) => break (Exit::from_success(matches!(outcome, PrdOutcome::Done(_))), Some(outcome)),
            }
        };
        Ok(self.conclude(id, exit, outcome))
    }

    /// The `Err` inside is the exit for a signal, which ends the following and not the job.
    async fn follow(&self, pid: i32, id: &PrdId, follower: Follower) -> Result<Result<PrdOutcome, Exit>> {
        let slug = shell_word(&id.slug);
        print_err(&format!(
            "Handed to ralphd (pid {pid}). Ctrl+C only stops following; `ralphd cancel {slug}` ends the job."
        ));
        let (zone, signals) = (self.project.config(&self.overrides())?.timezone(), Signals::install()?);
        let followed = follower.until_end(|event| {
            if let Some(message) = event.message(&zone) {
                print_out(&format!("{} {message}", event.time.to_zoned_datetime(zone.clone()).strftime("%T")));
            }
        });
        let outcome = signals.shutdown.run_until_cancelled(followed).await.transpose()?;
        Ok(outcome.ok_or(signals.exit().unwrap_or(Exit::Failure)))
    }

    fn conclude(&self, id: PrdId, exit: Exit, outcome: Option<PrdOutcome>) -> Ended {
        let (layout, slug) = (&self.project.layout, &id.slug);
        let summary = match outcome {
            Some(PrdOutcome::Done(archived)) => archived.summary(),
            other => {
                print_err(&match other {
                    Some(PrdOutcome::Stopped { state: State::Draft, .. } | PrdOutcome::Gone) => {
                        format!("{slug} was cancelled.")
                    }
                    Some(PrdOutcome::Stopped { state, reason }) => {
                        let why = if state == State::Conflict {
                            layout.conflict_note(slug)
                        } else {
                            layout.failure_note(slug)
                        };
                        format!(
                            "{slug} is ~{state}: {reason}\nSee {}; the same command tries again.",
                            layout.show(&why)
                        )
                    }
                    Some(_) => {
                        format!("{slug} is not finished; the same command, or the next daemon, goes on with it.")
                    }
                    None => format!("{slug} goes on in the daemon."),
                });
                None
            }
        };
        let exit = if exit == Exit::Success && summary.is_none() { Exit::Failure } else { exit };
        Ended { id, exit, summary }
    }
}

impl Ended {
    /// Prints the path of the document that the job wrote, and returns it.
    pub fn announce_document(&self) -> Option<&str> {
        self.summary.as_ref()?.document.as_deref().inspect(|path| print_out(path))
    }
}
