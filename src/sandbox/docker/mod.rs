//! Runs each command in a container of its own, on Docker or Podman.

mod container;
pub mod engine;
pub mod image;
mod sweep;
mod template;
mod terminal;

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bollard::container::AttachContainerResults;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::CreateContainerOptions;

use crate::config::ContainerConfig;
use crate::error::Unavailable;
use crate::process::{CANNOT_RUN, CommandIo, CommandSpec, Exit};
use crate::sandbox::docker::engine::status;
use crate::sandbox::runner::{Engine, RunLocation, Runner};
use crate::sandbox::scratch::is_scratch;
use container::Container;
pub use sweep::sweep as sweep_containers;
use template::{Template, User};

const NAME_PREFIX: &str = "ralph-worker-";
const REPO_LABEL: &str = "ralphd.repo";
const SLOT_LABEL: &str = "ralphd.slot";
/// On a container that a person is typing in or waiting for: the pid of the ralphd that holds their terminal.
const TERMINAL_LABEL: &str = "ralphd.terminal";

pub struct Docker {
    engine: Engine,
    repo_root: PathBuf,
    template: Template,
    image_name: String,
    image: Mutex<Pinned>,
}

/// The image that this run started with, so that a rebuild does not change the tools under a job.
#[derive(Clone)]
struct Pinned {
    id: String,
    /// Whether the configured name was last seen to mean this image.
    named: bool,
}

impl Docker {
    pub async fn new(engine: Engine, repo_root: &Path, settings: &ContainerConfig) -> Result<Self, Unavailable> {
        let image = Mutex::new(pin(&engine, &settings.image).await?);
        let template = Template::new(&engine, settings);
        Ok(Self { engine, repo_root: repo_root.to_owned(), template, image_name: settings.image.clone(), image })
    }

    /// What the user should know about how the settings apply on this engine.
    pub fn warnings(&self) -> Vec<String> {
        self.template.warnings.clone()
    }

    fn image(&self) -> MutexGuard<'_, Pinned> {
        self.image.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn name(&self, slot: usize) -> String {
        format!("{NAME_PREFIX}{slot}-{}", super::runner::repository_id(&self.repo_root))
    }

    fn labels(&self, slot: usize) -> HashMap<String, String> {
        let repo = self.repo_root.to_string_lossy().into_owned();
        let mut labels = HashMap::from([(REPO_LABEL.into(), repo), (SLOT_LABEL.into(), slot.to_string())]);
        labels.extend(is_scratch(slot).then(|| (TERMINAL_LABEL.into(), std::process::id().to_string())));
        labels
    }

    /// Creates a container from the pinned image and attaches to it, so that no output is missed.
    async fn open(
        &self,
        name: &str,
        mut body: ContainerCreateBody,
    ) -> Result<(Container<'_>, AttachContainerResults), Unavailable> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..CreateContainerOptions::default() };
        // Enough for each obstacle below to come up once.
        for _ in 0..5 {
            let image = self.image().clone();
            body.image = Some(if image.named { self.image_name.clone() } else { image.id.clone() });
            let container = match self.engine.client().create_container(Some(options.clone()), body.clone()).await {
                Ok(created) => Container::new(&self.engine, created.id),
                Err(error) if status(&error) == Some(409) || error.to_string().contains("already in use") => {
                    Container::new(&self.engine, name.to_owned()).remove().await?;
                    continue;
                }
                Err(error) if status(&error) == Some(404) && error.to_string().to_lowercase().contains("image") => {
                    let next = if image.named {
                        Pinned { named: false, ..image }
                    } else {
                        pin(&self.engine, &self.image_name).await?
                    };
                    *self.image() = next;
                    continue;
                }
                Err(error) => return Err(self.engine.trouble("create a container", &error)),
            };
            // In this order: attaching puts a Podman container in a state that cannot be read.
            match async { Ok((container.inspect().await?, container.attach(&body).await?)) }.await {
                Ok((seen, streams)) if !image.named || seen.image.as_ref() == Some(&image.id) => {
                    return Ok((container, streams));
                }
                Ok(_) => self.image().named = false,
                Err(trouble) => return container.finish(Err(trouble)).await,
            }
            container.remove().await?;
        }
        Err(Unavailable::new(format!("the container engine keeps refusing to create {name}")))
    }
}

async fn pin(engine: &Engine, name: &str) -> Result<Pinned, Unavailable> {
    match engine.image(name).await?.and_then(|image| image.id) {
        Some(id) => Ok(Pinned { id, named: true }),
        None => Err(Unavailable::new(format!("the image {name} is missing; pull it, or run `ralphd image build`"))),
    }
}

#[async_trait]
impl Runner for Docker {
    fn is_isolated(&self) -> bool {
        true
    }

    fn identity(&self) -> String {
        self.image().id.clone()
    }

    fn owner(&self) -> Option<(u32, u32)> {
        (self.template.user == User::StandIn).then(|| self.template.user.ids())
    }

    async fn run(&self, place: &RunLocation, process: CommandSpec, command_io: CommandIo) -> Result<Exit, Unavailable> {
        if let Some(flaw) = process.flaw() {
            return Ok(command_io.refuse(CANNOT_RUN, flaw).await);
        }
        let body = self.template.body(place, &process, self.labels(place.slot));
        let (container, streams) = self.open(&self.name(place.slot), body).await?;
        let exit = container.run(streams, &process, &command_io, &self.image_name).await;
        container.finish(exit).await
    }

    async fn run_interactive(&self, place: &RunLocation, process: CommandSpec) -> Result<i32, Unavailable> {
        if let Some(flaw) = process.flaw() {
            return Err(Unavailable::new(flaw));
        }
        let pid = std::process::id();
        let mut labels = self.labels(place.slot);
        labels.insert(TERMINAL_LABEL.into(), pid.to_string());
        let tty = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let mut body = self.template.body(place, &process, labels);
        (body.attach_stdin, body.open_stdin, body.stdin_once) = (Some(true), Some(true), Some(true));
        body.tty = Some(tty);
        if let (true, Ok(term)) = (tty, std::env::var("TERM")) {
            body.env.get_or_insert_default().insert(0, format!("TERM={term}"));
        }
        let (container, streams) = self.open(&format!("{}-terminal-{pid}", self.name(place.slot)), body).await?;
        let code = terminal::converse(&container, streams, tty).await;
        container.finish(code).await
    }

    async fn sweep(&self, slot: Option<usize>) -> Result<usize, Unavailable> {
        sweep::sweep(&self.engine, &self.repo_root, slot).await
    }
}
