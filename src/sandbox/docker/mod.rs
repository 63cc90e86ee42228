//! Runs each command in a container of its own, on Docker or Podman.

mod accounts;
mod container;
pub mod engine;
mod holders;
pub mod image;
mod lending;
mod network;
mod service;
mod sweep;
mod template;
mod terminal;
mod trial;

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use bollard::container::AttachContainerResults;
use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::CreateContainerOptions;

use crate::config::{Config, ContainerConfig};
use crate::error::Unavailable;
use crate::process::{CANNOT_RUN, CommandIo, CommandSpec, Exit};
use crate::sandbox::docker::engine::http_status;
use crate::sandbox::network::SlotNetwork;
use crate::sandbox::runner::{Engine, RunLocation, Runner};
use crate::sandbox::scratch::is_scratch;
use crate::sync::lock;
use container::{Container, is_name_in_use};
use holders::KeptHolders;
use network::DockerNetwork;
pub use sweep::sweep as sweep_containers;
use template::{ContainerTemplate, ContainerUser};

const NAME_PREFIX: &str = "ralph-worker-";
const REPO_LABEL: &str = "ralphd.repo";
const SLOT_LABEL: &str = "ralphd.slot";
/// Is `network` on a slot's holder and `service` on a service. A step's container does not have it.
const ROLE_LABEL: &str = "ralphd.role";
/// Marks a container that a user is typing in or waiting for. Its value is the pid of the ralphd that has
/// their terminal.
const TERMINAL_LABEL: &str = "ralphd.terminal";

pub struct Docker {
    engine: Engine,
    repo_root: PathBuf,
    template: ContainerTemplate,
    image_name: String,
    image: Mutex<PinnedImage>,
    /// Whether the image can run the relay. If not, the default image does.
    has_node: bool,
    kept_holders: KeptHolders,
}

/// The image that the daemon started with. It stays in use, so that a rebuild does not change the tools
/// during a job.
#[derive(Clone)]
struct PinnedImage {
    id: String,
    /// Whether the configured name pointed to this image when it was last checked.
    has_name: bool,
}

impl Docker {
    pub async fn new(engine: Engine, repo_root: &Path, settings: &ContainerConfig) -> Result<Self, Unavailable> {
        let image = Mutex::new(pin(&engine, &settings.image).await?);
        let template = ContainerTemplate::new(&engine, settings);
        Ok(Self {
            engine,
            repo_root: repo_root.to_owned(),
            template,
            image_name: settings.image.clone(),
            image,
            has_node: true,
            kept_holders: KeptHolders::default(),
        })
    }

    /// What the user should know about how the settings apply on this engine.
    pub fn warnings(&self) -> Vec<String> {
        self.template.warnings.clone()
    }

    fn image(&self) -> MutexGuard<'_, PinnedImage> {
        lock(&self.image)
    }

    /// Gets the images that a slot's own network needs.
    pub(in crate::sandbox) async fn prepare_network(
        &mut self,
        config: &Config,
        facts: Option<&trial::ImageFacts>,
        progress: image::ProgressCallback<'_>,
    ) -> Result<(), Unavailable> {
        self.has_node = facts.is_none_or(|facts| facts.has_program("node"));
        if config.has_slot_network() && !self.has_node {
            image::ensure_default(&self.engine, config, progress).await?;
        }
        for (name, service) in &config.services {
            let pulled = image::pull_if_missing(&self.engine, &service.image, progress).await;
            pulled.map_err(|error| Unavailable(error.0.with_context(format!("services.{name}"))))?;
        }
        Ok(())
    }

    fn relay_image(&self) -> String {
        if self.has_node { self.image().id.clone() } else { crate::config::DEFAULT_IMAGE.to_owned() }
    }

    fn name(&self, slot: usize) -> String {
        format!("{NAME_PREFIX}{slot}-{}", super::runner::repository_id(&self.repo_root))
    }

    fn labels(&self, slot: usize) -> HashMap<String, String> {
        let repo = self.repo_root.to_string_lossy().into_owned();
        let mut labels = HashMap::from([(REPO_LABEL.into(), repo), (SLOT_LABEL.into(), slot.to_string())]);
        if is_scratch(slot) {
            labels.insert(TERMINAL_LABEL.into(), std::process::id().to_string());
        }
        labels
    }

    /// Creates a container from the pinned image and attaches to it, so that no output is missed.
    async fn create_and_attach(
        &self,
        name: &str,
        mut body: ContainerCreateBody,
    ) -> Result<(Container<'_>, AttachContainerResults), Unavailable> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..CreateContainerOptions::default() };
        // The name may be taken, and the image may be missing or have a new tag. Five tries cover each cause once.
        for _ in 0..5 {
            let image = self.image().clone();
            body.image = Some(if image.has_name { self.image_name.clone() } else { image.id.clone() });
            let container = match self.engine.client().create_container(Some(options.clone()), body.clone()).await {
                Ok(created) => Container::new(&self.engine, created.id),
                Err(error) if is_name_in_use(&error) => {
                    Container::new(&self.engine, name.to_owned()).remove().await?;
                    continue;
                }
                Err(error) if is_image_missing(&error) => {
                    let next = if image.has_name {
                        PinnedImage { has_name: false, ..image }
                    } else {
                        pin(&self.engine, &self.image_name).await?
                    };
                    *self.image() = next;
                    continue;
                }
                Err(error) => return Err(self.engine.request_error("create a container", &error)),
            };
            // Inspect first: attaching puts a Podman container in a state that the client cannot parse.
            let attached = async { Ok((container.inspect().await?, container.attach(&body).await?)) }.await;
            let (details, streams) = match attached {
                Ok(both) => both,
                Err(error) => return container.remove_after(Err(error)).await,
            };
            if !image.has_name || details.image.as_ref() == Some(&image.id) {
                return Ok((container, streams));
            }
            // The name points to a newer image, so the next try uses the id.
            drop(streams);
            self.image().has_name = false;
            container.remove().await?;
        }
        Err(Unavailable::new(format!("the container engine keeps refusing to create {name}")))
    }
}

fn is_image_missing(error: &Error) -> bool {
    http_status(error) == Some(404) && error.to_string().to_lowercase().contains("image")
}

async fn pin(engine: &Engine, name: &str) -> Result<PinnedImage, Unavailable> {
    match engine.image(name).await?.and_then(|image| image.id) {
        Some(id) => Ok(PinnedImage { id, has_name: true }),
        None => {
            Err(Unavailable::with_hint(format!("the image {name} is missing"), "pull it, or run `ralphd image build`"))
        }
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
        (self.template.user == ContainerUser::Unprivileged).then(|| self.template.user.ids())
    }

    fn caches_files(&self) -> bool {
        self.engine.is_in_virtual_machine()
    }

    fn network(&self, slot: usize, config: &Config) -> Option<Arc<dyn SlotNetwork>> {
        Some(Arc::new(DockerNetwork::new(self, slot, config)))
    }

    fn explain_missing(&self, program: &str) -> String {
        container::program_not_found(program, &self.image_name).to_string()
    }

    async fn run(
        &self,
        location: &RunLocation,
        command: CommandSpec,
        command_io: CommandIo,
    ) -> Result<Exit, Unavailable> {
        if let Some(reason) = command.invalid_reason() {
            return Ok(command_io.fail_to_start(CANNOT_RUN, reason).await);
        }
        let body = self.template.create_request(location, &command, self.labels(location.slot));
        let (container, streams) = self.create_and_attach(&self.name(location.slot), body).await?;
        let exit = container.run(streams, &command, &command_io, &self.image_name).await;
        container.remove_after(exit).await
    }

    async fn run_interactive(&self, location: &RunLocation, command: CommandSpec) -> Result<i32, Unavailable> {
        if let Some(reason) = command.invalid_reason() {
            return Err(Unavailable::new(reason));
        }
        let pid = std::process::id();
        let mut labels = self.labels(location.slot);
        labels.insert(TERMINAL_LABEL.into(), pid.to_string());
        let tty = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let mut body = self.template.create_request(location, &command, labels);
        body.attach_stdin = Some(true);
        body.open_stdin = Some(true);
        body.stdin_once = Some(true);
        body.tty = Some(tty);
        if tty && let Ok(term) = std::env::var("TERM") {
            body.env.get_or_insert_default().insert(0, format!("TERM={term}"));
        }
        let (container, streams) =
            self.create_and_attach(&format!("{}-terminal-{pid}", self.name(location.slot)), body).await?;
        let code = terminal::run_attached(&container, streams, tty).await;
        container.remove_after(code).await
    }

    async fn go_idle(&self) -> Result<(), Unavailable> {
        self.kept_holders.remove_all(&self.engine).await
    }

    async fn sweep(&self, slot: Option<usize>) -> Result<usize, Unavailable> {
        sweep::sweep(&self.engine, &self.repo_root, slot).await
    }
}
