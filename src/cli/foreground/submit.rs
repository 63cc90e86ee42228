//! Puts a foreground job in the queue, or continues the same job from an earlier command.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::ForegroundJob;
use crate::cli::{Project, add, print_err};
use crate::control::Follower;
use crate::error::Problem;
use crate::files;
use crate::prd::Prd;
use crate::queue::{Entry, PrdId, State, lock, objective};
use crate::workflow::Workflow;

/// The keys of a job's file that come from the command's flags.
const FLAG_KEYS: [&str; 3] = ["ralphd", "agent", "model"];

impl ForegroundJob<'_> {
    /// Makes the job ready. The follower is created first, so that it cannot miss the end of the job.
    pub(super) fn submit(&self) -> Result<(PrdId, Follower)> {
        let file = self.job_file()?;
        Prd::parse("the job.json", &to_bytes(&file))?;
        match self.find_unfinished()? {
            Some((entry, prd)) => self.resubmit(entry, &prd, &file),
            None => self.submit_new(&file),
        }
    }

    /// The file holds the flags and this shell's variables too, so that they apply in whichever daemon runs it.
    fn job_file(&self) -> Result<Value> {
        let config = self.project.config(&self.overrides())?;
        crate::agent::check_models(&config)?;
        let mut file = self.workflow.file(&self.title, &self.task);
        if self.flags.agent.tool.is_some() || non_empty_variable("RALPH_AGENT").is_some() {
            file["agent"] = config.agent.tool.name().into();
        }
        if let Some(model) =
            config.agent.model.filter(|_| config.forced_model.is_some() || config.is_model_from_variable)
        {
            file["model"] = model.into();
        }
        Ok(file)
    }

    /// Finds the same job from an earlier command, if it was interrupted or did not succeed.
    fn find_unfinished(&self) -> Result<Option<(Entry, Prd)>> {
        let queue = &self.project.queue;
        let name = add::slug_of(&self.name);
        for entry in queue.scan()? {
            let is_unfinished = !matches!(entry.state, State::Draft | State::Done);
            if is_unfinished
                && objective(entry.slug()) == name
                && let Ok(prd) = Prd::read(&queue.path(&entry))
                && self.is_same_job(&prd)
            {
                return Ok(Some((entry, prd)));
            }
        }
        Ok(None)
    }

    fn is_same_job(&self, prd: &Prd) -> bool {
        Workflow::of(prd).is_some_and(|workflow| workflow.kind == self.workflow.kind)
            && prd.stories.first().is_some_and(|story| story.description.trim() == self.task.trim())
    }

    fn submit_new(&self, file: &Value) -> Result<(PrdId, Follower)> {
        let Project { layout, queue, .. } = self.project;
        // The job is a draft until its follower exists.
        let draft = add::enqueue(self.project, &self.name, "json", State::Draft, &to_bytes(file))?;
        let follower = Follower::new(layout, &draft.id)?;
        let ready = queue.rename(&draft, State::Ready)?;
        Ok((ready.id, follower))
    }

    /// Writes this command's flags into the earlier job's file, and makes that job ready if it is parked.
    fn resubmit(&self, entry: Entry, prd: &Prd, file: &Value) -> Result<(PrdId, Follower)> {
        let Project { layout, queue, .. } = self.project;
        let slug = entry.slug();
        let follower = Follower::new(layout, &entry.id)?;
        let old: Value = serde_json::from_slice(&prd.bytes()).with_context(|| format!("cannot read {slug}"))?;
        let new = self.with_new_flags(&old, file);
        if new != old {
            let already_running = || {
                Problem::new(
                    format!("{slug} is already running, with different flags"),
                    format!("wait for it, or run `ralphd cancel {slug}`"),
                )
            };
            if entry.state == State::Running && lock::holder(layout).is_some() {
                bail!(already_running());
            }
            let is_replaced = files::replace_if_unchanged(&queue.path(&entry), &prd.bytes(), &to_bytes(&new))?;
            if !is_replaced {
                bail!(already_running());
            }
        }
        if entry.state.is_parked() {
            files::if_exists(queue.rename(&entry, State::Ready))?;
        }
        print_err(&format!(
            "Continuing {slug}. To start from the beginning instead, first run `ralphd cancel {slug}`."
        ));
        Ok((entry.id, follower))
    }

    /// A copy of the `old` job file, with the flags of `file`.
    fn with_new_flags(&self, old: &Value, file: &Value) -> Value {
        let mut new = old.clone();
        for key in FLAG_KEYS {
            if let Some(value) = file.get(key) {
                new[key] = value.clone();
            } else if let Some(object) = new.as_object_mut() {
                object.shift_remove(key);
            }
        }
        // The earlier answers are kept, because they may have been typed on a terminal and exist nowhere else.
        if self.workflow.answers.is_none()
            && let Some(answers) = old["ralphd"].get("answers")
        {
            new["ralphd"]["answers"] = answers.clone();
        }
        new
    }
}

/// An empty variable counts as not set, unlike an empty flag.
fn non_empty_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn to_bytes(file: &Value) -> Vec<u8> {
    format!("{file:#}\n").into_bytes()
}
