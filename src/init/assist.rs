//! Lets an agent correct a config and a Dockerfile until setup and the checks pass.
//! Nothing here writes the user's files.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use toml_edit::DocumentMut;

use crate::config::{self, CheckLevel, Config, DEFAULT_IMAGE, Overrides, RuntimeKind};
use crate::error::Problem;
use crate::job::trial::Trial;
use crate::layout::Layout;
use crate::sandbox::image::{self, BuildRequest};
use crate::sandbox::runner::Engine;
use crate::text;

/// Each round is one agent run and one try.
const MAX_ROUNDS: u32 = 3;
const CONFIG_COPY: &str = ".ralph/assist/config.toml";
const DOCKERFILE_COPY: &str = ".ralph/assist/Dockerfile";

/// The agent's text is tried before the user has seen it. So it cannot set mounts, commands for this machine, or
/// anything else that leads out of the sandbox.
const EDITABLE: [(&str, &str); 5] =
    [("setup", "commands"), ("setup", "keep"), ("container", "caches"), ("checks", "fast"), ("checks", "full")];

/// The texts of the two files.
#[derive(Clone, PartialEq, Eq)]
pub struct Draft {
    pub config: String,
    pub dockerfile: Option<String>,
}

pub struct Assistant<'a> {
    /// It has the user's own config.
    pub trial: Trial<'a>,
    pub layout: &'a Layout,
    /// Runs the agent in the last image that could be built.
    pub working_image: Option<String>,
}

impl Assistant<'_> {
    /// Returns the first draft that passes, or else the last failure.
    pub async fn repair(&mut self, original: &Draft) -> Result<Result<Draft, Problem>> {
        let mut draft = original.clone();
        let mut failure = self.try_draft(&draft).await?;
        for round in 1..=MAX_ROUNDS {
            let Some(problem) = &failure else { break };
            self.trial.events.info(format!(
                "{}. An agent is working on it (attempt {round} of {MAX_ROUNDS})",
                text::capitalize(&problem.cause)
            ));
            failure = match self.ask_agent(&draft, problem).await? {
                Ok(edited) => {
                    draft = edited;
                    self.try_draft(&draft).await?
                }
                Err(unreadable) => Some(unreadable),
            };
        }
        Ok(failure.map_or(Ok(draft), Err))
    }

    /// Removes the drafts' tag. Their layers stay, so that a kept Dockerfile builds quickly.
    pub async fn remove_image(&self) {
        if let Some(name) = &self.working_image
            && let Ok(engine) = Engine::find().await
        {
            image::remove_tag(&engine, name).await;
        }
    }

    async fn try_draft(&mut self, draft: &Draft) -> Result<Option<Problem>> {
        let mut config = match config::load_from(Path::new(CONFIG_COPY), draft.config.as_bytes(), &Overrides::default())
        {
            Ok(config) => config,
            Err(problem) => return Ok(Some(problem)),
        };
        if config.checks.is_empty() {
            return Ok(Some(Problem::without_hint("the config has no checks")));
        }
        if self.builds_image() {
            match self.build(draft.dockerfile.clone()).await? {
                Ok(name) => self.working_image = Some(name),
                Err(problem) => return Ok(Some(problem)),
            }
        }
        self.use_working_image(&mut config);
        Trial { config: &config, events: self.trial.events.clone(), ..self.trial }.run(CheckLevel::Gate).await
    }

    /// With an image of the user's own, or outside Docker, the Dockerfile is not used.
    fn builds_image(&self) -> bool {
        self.trial.config.runtime == RuntimeKind::Docker && self.trial.config.container.image == DEFAULT_IMAGE
    }

    fn use_working_image(&self, config: &mut Config) {
        if let Some(name) = &self.working_image {
            config.container.image.clone_from(name);
        }
    }

    async fn build(&self, dockerfile: Option<String>) -> Result<Result<String, Problem>> {
        let engine = Engine::find().await?;
        let request =
            BuildRequest { draft: Some(dockerfile.unwrap_or_else(plain_dockerfile)), ..BuildRequest::default() };
        let mut output = String::new();
        let mut progress = |line: &str| {
            self.trial.events.info(line);
            output += &format!("{line}\n");
        };
        let ralph = self.layout.ralph();
        let building = image::build(&engine, self.trial.config, &ralph, &request, &mut progress);
        let Some(built) = self.trial.cancel.run_until_cancelled(building).await else { bail!("interrupted") };
        Ok(built.map_err(|error| error.0.with_output(text::tail(&output, 8000))))
    }

    async fn ask_agent(&mut self, draft: &Draft, problem: &Problem) -> Result<Result<Draft, Problem>> {
        if self.builds_image() && self.working_image.is_none() {
            self.working_image = Some(self.build(None).await??);
        }
        let mut config = self.trial.config.clone();
        self.use_working_image(&mut config);
        let quoted: String = problem.output.lines().map(|line| format!("    {line}\n")).collect();
        let prompt = format!("{}\n{}.\n\n{quoted}", include_str!("assist.md"), text::capitalize(&problem.cause));
        let dockerfile = draft.dockerfile.clone().unwrap_or_else(plain_dockerfile);
        let given = [(CONFIG_COPY, &draft.config), (DOCKERFILE_COPY, &dockerfile)];
        let given = given.map(|(path, text)| (PathBuf::from(path), text.clone().into_bytes()));
        let trial = Trial { config: &config, events: self.trial.events.clone(), ..self.trial };
        let files = trial.run_agent(prompt, given.into()).await?;

        let read = |path: &str| files.get(Path::new(path)).map(|bytes| text::decode(bytes).text.into_owned());
        let dockerfile = read(DOCKERFILE_COPY).filter(|text| self.builds_image() && *text != plain_dockerfile());
        let config = take_editable(&draft.config, &read(CONFIG_COPY).unwrap_or_default());
        Ok(config.map(|config| Draft { config, dockerfile: dockerfile.or_else(|| draft.dockerfile.clone()) }))
    }
}

fn plain_dockerfile() -> String {
    format!("FROM {DEFAULT_IMAGE}\n")
}

/// `original`, with the settings from `edited` that an agent may change.
fn take_editable(original: &str, edited: &str) -> Result<String, Problem> {
    let parse = |text: &str| {
        text.parse::<DocumentMut>().map_err(|error| {
            Problem::without_hint(format!("{CONFIG_COPY} is not valid TOML")).with_output(error.to_string())
        })
    };
    let mut document = parse(original)?;
    let edited = parse(edited)?;
    if let Some(env) = edited.get("env") {
        document["env"] = env.clone();
    }
    for (table, key) in EDITABLE {
        if let Some(value) = edited.get(table).and_then(|settings| settings.get(key))
            && let Some(settings) = document.entry(table).or_insert_with(toml_edit::table).as_table_like_mut()
        {
            *settings.entry(key).or_insert(toml_edit::Item::None) = value.clone();
        }
    }
    Ok(document.to_string())
}
