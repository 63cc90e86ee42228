//! The prompt for one run, with the commands of the user's template run in the job's sandbox.

use std::path::PathBuf;
use std::time::Duration;

use super::Job;
use super::stop::{Flow, Stop};
use super::watchdog::{self, Cut, Limits};
use crate::config::{CheckLevel, Stage};
use crate::error::Problem;
use crate::events::Purpose;
use crate::layout::FOLDER;
use crate::process::Stream;
use crate::prompt::tags::{self, Command, Template};
use crate::prompt::{self, Brief, ReviewBrief};
use crate::sandbox::{CheckoutSpec, MAX_READ_BACK, Sandbox};
use crate::state::BlockCause;
use crate::text;
use crate::workflow::Workflow;

/// Of one command's output in the prompt itself.
const MAX_INLINE: usize = 200 << 10;
const MAX_STDERR: usize = 4 << 10;

pub struct Prompt {
    pub text: String,
    /// Spilled output, to be handed out with it.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

/// Why a command counts as failed, and what it said on stderr.
type Failure = (String, String);

impl Job {
    /// A fault in the template blocks this PRD alone, until the templates change.
    pub(super) async fn compose(
        &self,
        sandbox: &dyn Sandbox,
        stage: Stage,
        view: &CheckoutSpec,
        brief: &Brief,
    ) -> Flow<Prompt> {
        let layout = &self.context.layout;
        let digest = tags::digest(layout);
        let block = |reason: String, evidence: String| {
            let advice = "Correct the template; `ralphd prompt` tries it. The PRD then goes on by itself.";
            Stop::Block(
                Problem::new(reason, advice).with_output(evidence),
                Some(BlockCause::Template { digest: digest.clone() }),
            )
        };
        let template = Template::load(layout, stage).map_err(|error| block(format!("{error:#}"), String::new()))?;
        let (mut outputs, mut files) = (Vec::new(), Vec::new());
        for command in template.iter().flat_map(Template::commands) {
            sandbox.checkout(view).await?;
            let Command { place, script, fallback, spill } = command;
            let room = if spill.is_some() { MAX_READ_BACK as usize } else { MAX_INLINE };
            let output = match self.capture(sandbox, Purpose::Check, script, room).await? {
                Ok(output) => output,
                Err((problem, said)) => fallback.clone().ok_or_else(|| {
                    block(format!("{place}: `{}` failed ({problem})", text::shorten(script, 200)), said)
                })?,
            };
            outputs.push(match spill {
                None => text::plain(&output).trim_end_matches('\n').to_owned(),
                Some(name) => {
                    files.push((PathBuf::from(FOLDER).join("spill").join(name), output.into_bytes()));
                    format!("./{FOLDER}/spill/{name}")
                }
            });
        }
        let task = Workflow::of(&self.prd).and(self.prd.stories.first()).map(|story| &story.description);
        let own = template.map(|template| template.fill(task.unwrap_or(&brief.prd_path), &outputs));
        Ok(Prompt { text: prompt::render(layout, stage, brief, own)?, files })
    }

    /// Up to `room` bytes of a command's stdout, free of secrets.
    async fn capture(
        &self,
        sandbox: &dyn Sandbox,
        purpose: Purpose,
        script: &str,
        room: usize,
    ) -> Flow<Result<String, Failure>> {
        self.may_go_on()?;
        let stage = if purpose == Purpose::Setup { "setup" } else { "prompt" };
        let process = self.shell_process(stage, &self.config.container.network, script);
        let (step, secrets) = (self.config.limits.step, &self.context.secrets);
        let limits = Limits { total: step.0, idle: None, grace: Duration::ZERO };
        let (mut stdout, mut stderr, mut redactors) = (Vec::new(), Vec::new(), [secrets.stream(), secrets.stream()]);
        let start = |command_io| sandbox.run_command(purpose, process, command_io);
        let (run, cut) = watchdog::follow(sandbox, &limits, &self.interrupt, start, |stream, chunk| {
            if stream == Stream::Stderr {
                stderr.extend(redactors[1].push(chunk));
                stderr.drain(..stderr.len().saturating_sub(MAX_STDERR));
            } else if stdout.len() <= room {
                stdout.extend(redactors[0].push(chunk));
            }
            false
        })
        .await;
        let ([rest_of_stdout, rest_of_stderr], exit) = (redactors.map(|redactor| redactor.finish()), run?.exit);
        let problem = match cut {
            Some(Cut::Interrupted) => return Err(Stop::Interrupted),
            Some(_) => format!("timed out after {step}; raise limits.step"),
            None if exit.code != 0 => self.explain_exit(exit),
            None => {
                stdout.extend(rest_of_stdout);
                if stdout.len() > room {
                    stdout.truncate(room);
                    stdout.extend(b"\n[The rest of this output is cut off.]\n");
                }
                return Ok(Ok(String::from_utf8_lossy(&stdout).into_owned()));
            }
        };
        self.may_go_on()?;
        Ok(Err((problem, String::from_utf8_lossy(&[stderr, rest_of_stderr].concat()).into_owned())))
    }

    /// The prompt of the next run in `stage`. A template with commands needs a `side` sandbox, which is set up first.
    pub async fn preview(
        &self,
        stage: Stage,
        view: &CheckoutSpec,
        side: Option<&dyn Sandbox>,
    ) -> anyhow::Result<Result<Prompt, Problem>> {
        let story =
            self.prd.next_story().or(self.prd.stories.last()).filter(|_| !matches!(stage, Stage::Fix | Stage::Resolve));
        let depth = match story {
            _ if stage == Stage::Fix => CheckLevel::Gate,
            Some(story) if story.e2e_checkpoint && stage.is_iteration() => CheckLevel::Checkpoint,
            _ => CheckLevel::Story,
        };
        let from = self.record.steering.unreviewed_from.unwrap_or(view.commit).to_string();
        let review = (stage == Stage::Review).then(|| ReviewBrief { from, ..ReviewBrief::default() });
        let brief = Brief { review, ..self.brief(story, depth) };
        let sandbox = side.unwrap_or(&*self.sandbox);
        let composed = async {
            for command in self.config.setup.commands.iter().filter(|_| side.is_some() && !stage.writes_document()) {
                sandbox.checkout(view).await?;
                if let Err((problem, said)) = self.capture(sandbox, Purpose::Setup, command.run(), 0).await? {
                    let reason = format!("the setup command `{}` failed ({problem})", command.run());
                    return Err(Stop::Fail(Problem::new(reason, "").with_output(said)));
                }
            }
            self.compose(sandbox, stage, view, &brief).await
        };
        match composed.await {
            Ok(prompt) => Ok(Ok(Prompt { text: self.context.secrets.redact(&prompt.text).into_owned(), ..prompt })),
            Err(Stop::Fail(why) | Stop::Block(why, _)) => Ok(Err(why)),
            Err(Stop::Error(error)) => Err(error),
            Err(_) => Ok(Err(Problem::new("interrupted", ""))),
        }
    }
}
