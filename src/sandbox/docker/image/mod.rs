//! Which image a project's containers use, and getting it onto the engine.

mod context;
mod machine;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::config::{Config, DEFAULT_IMAGE, Tool};
use crate::error::Unavailable;
use crate::network;
use crate::sandbox::runner::Engine;
use context::{BuildContext, ProjectDockerfile};

/// The label on every image that ralphd built. Its value is a digest of what the image was built from.
const SOURCE_LABEL: &str = "ralphd.source";

/// A callback that gets the progress as lines of plain text.
pub type ProgressCallback<'a> = &'a mut (dyn FnMut(&str) + Send);

/// What `ralphd image build` was asked for.
#[derive(Clone, Debug, Default)]
pub struct BuildRequest {
    pub browser: bool,
    pub no_cache: bool,
    pub tag: Option<String>,
    /// The agents to install in addition to Claude Code and the configured agent.
    pub agents: Vec<Tool>,
    pub base: Option<String>,
    /// For example `linux/amd64`. By default, it is the engine's own.
    pub platform: Option<String>,
    pub build_args: Vec<(String, String)>,
    /// The text to build in place of `.ralph/Dockerfile`. Its image gets a tag of its own.
    pub draft: Option<String>,
}

impl BuildRequest {
    /// Whether the request changes what goes into the built-in image.
    fn changes_built_in(&self) -> bool {
        self.browser || self.base.is_some() || !self.agents.is_empty()
    }
}

/// Returns the name of the image to run. Builds or pulls the image first if that is needed.
pub async fn ensure(
    engine: &Engine,
    config: &Config,
    ralph_dir: &Path,
    progress: ProgressCallback<'_>,
) -> Result<String, Unavailable> {
    let image = match plan(engine, config, ralph_dir).await? {
        ImagePlan::Use(image) => image,
        ImagePlan::Pull(image) => {
            pull_if_missing(engine, &image, progress).await?;
            image
        }
        ImagePlan::Build(_) => build(engine, config, ralph_dir, &BuildRequest::default(), progress).await?,
    };
    Ok(image)
}

pub(super) async fn pull_if_missing(
    engine: &Engine,
    image: &str,
    progress: ProgressCallback<'_>,
) -> Result<(), Unavailable> {
    if !engine.has_image(image).await? {
        progress(&format!("Pulling the image {image}"));
        transfer::pull(engine, image, progress).await?;
    }
    Ok(())
}

/// Builds the default image if it is missing.
pub(super) async fn ensure_default(
    engine: &Engine,
    config: &Config,
    progress: ProgressCallback<'_>,
) -> Result<(), Unavailable> {
    if !engine.has_image(DEFAULT_IMAGE).await? {
        Builder { engine, config, request: &BuildRequest::default(), progress }.built_in(DEFAULT_IMAGE).await?;
    }
    Ok(())
}

/// How to get the image that a project's containers use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImagePlan {
    Use(String),
    Pull(String),
    Build(String),
}

/// Returns what [`ensure`] would do, and changes nothing.
pub async fn plan(engine: &Engine, config: &Config, ralph_dir: &Path) -> Result<ImagePlan, Unavailable> {
    let name = config.container.image.clone();
    let found = LocalImage::find(engine, &name).await?;
    if !is_default(&name) {
        return Ok(if found.is_some() { ImagePlan::Use(name) } else { ImagePlan::Pull(name) });
    }
    let Some(project) = ProjectDockerfile::read(ralph_dir)? else {
        return Ok(if found.is_some() { ImagePlan::Use(name) } else { ImagePlan::Build(name) });
    };
    let built_by_hand = found.as_ref().is_some_and(|image| image.source.is_none());
    Ok(match LocalImage::find(engine, &project.tag).await? {
        Some(own) if own.is_current(&project, found.as_ref()) => ImagePlan::Use(project.tag),
        // opentabs' docker-build.sh gives the default name to the image of this very Dockerfile.
        None if built_by_hand && !project.extends_default() => ImagePlan::Use(name),
        _ => ImagePlan::Build(project.tag),
    })
}

/// Builds the project's `.ralph/Dockerfile` if it has one, else the built-in image. Returns the tag.
pub async fn build(
    engine: &Engine,
    config: &Config,
    ralph_dir: &Path,
    request: &BuildRequest,
    progress: ProgressCallback<'_>,
) -> Result<String, Unavailable> {
    let mut builder = Builder { engine, config, request, progress };
    let project = match &request.draft {
        Some(text) => Some(ProjectDockerfile::draft(ralph_dir, text)),
        None => ProjectDockerfile::read(ralph_dir)?,
    };
    let Some(mut project) = project.filter(|project| project.extends_default() || !request.changes_built_in()) else {
        return builder.built_in(request.tag.as_deref().unwrap_or(DEFAULT_IMAGE)).await;
    };
    if let Some(platform) = request.platform.as_ref().filter(|_| project.extends_default()) {
        // The default image must stay one that this machine can run.
        let base = DEFAULT_IMAGE.replace("latest", &platform.replace('/', "-"));
        project.start_from(&builder.built_in(&base).await?);
    } else if project.extends_default() && (request.changes_built_in() || !engine.has_image(DEFAULT_IMAGE).await?) {
        builder.built_in(DEFAULT_IMAGE).await?;
    }
    let source = source_digest(&project, LocalImage::find(engine, DEFAULT_IMAGE).await?.as_ref());
    let tag = request.tag.as_ref().unwrap_or(&project.tag);
    builder.run(tag, project.context()?, &source, BTreeMap::new()).await
}

/// Ignores errors, because a tag that stays does no harm.
pub async fn remove_tag(engine: &Engine, name: &str) {
    let options = bollard::query_parameters::RemoveImageOptions { noprune: true, ..Default::default() };
    let _ = engine.client().remove_image(name, Some(options), None).await;
}

fn is_default(image: &str) -> bool {
    image == DEFAULT_IMAGE || DEFAULT_IMAGE.strip_suffix(":latest") == Some(image)
}

/// An image that the engine has.
struct LocalImage {
    id: String,
    /// The value of [`SOURCE_LABEL`].
    source: Option<String>,
}

impl LocalImage {
    async fn find(engine: &Engine, name: &str) -> Result<Option<Self>, Unavailable> {
        Ok(engine.image(name).await?.map(|image| Self {
            id: image.id.unwrap_or_default(),
            source: image.config.and_then(|config| config.labels?.remove(SOURCE_LABEL)),
        }))
    }

    fn is_current(&self, project: &ProjectDockerfile, default: Option<&Self>) -> bool {
        self.source == Some(source_digest(project, default))
    }
}

/// The value of [`SOURCE_LABEL`] for a project's image. It changes with the project's files, and with the
/// default image if they build on it.
fn source_digest(project: &ProjectDockerfile, default: Option<&LocalImage>) -> String {
    let mut base_id = "";
    if let Some(image) = default
        && project.extends_default()
    {
        base_id = &image.id;
    }
    crate::text::digest([&project.digest, base_id])
}

struct Builder<'a> {
    engine: &'a Engine,
    config: &'a Config,
    request: &'a BuildRequest,
    progress: ProgressCallback<'a>,
}

impl Builder<'_> {
    async fn built_in(&mut self, tag: &str) -> Result<String, Unavailable> {
        // Claude Code is always installed, because other projects on this machine share the image.
        let mut agents = BTreeSet::from([Tool::Claude]);
        agents.extend(self.config.agent.installable_tools());
        agents.extend(self.request.agents.iter().filter(|tool| !tool.needs_command()));
        let names: Vec<&str> = agents.into_iter().map(Tool::name).collect();
        let mut arguments = BTreeMap::from([("AGENTS".to_owned(), names.join(" "))]);
        if let Some(base) = &self.request.base {
            arguments.insert("BASE_IMAGE".into(), base.clone());
        }
        self.run(tag, BuildContext::built_in(self.request.browser)?, "built-in", arguments).await
    }

    async fn run(
        &mut self,
        tag: &str,
        context: BuildContext,
        source: &str,
        mut arguments: BTreeMap<String, String>,
    ) -> Result<String, Unavailable> {
        let has_host_network = self.config.container.network == "host";
        arguments.extend(network::reachable_proxies(has_host_network));
        arguments.extend(machine::platform_arguments(
            self.engine,
            self.request.platform.as_deref(),
            &context.instructions,
        ));
        arguments.extend(self.request.build_args.iter().cloned());
        (self.progress)(&format!("Building the image {tag} from {}", context.origin));
        let options = bollard::query_parameters::BuildImageOptions {
            dockerfile: "Dockerfile".into(),
            t: Some(tag.to_owned()),
            nocache: self.request.no_cache,
            forcerm: true,
            platform: self.request.platform.clone().unwrap_or_default(),
            buildargs: Some(arguments.into_iter().collect()),
            labels: Some([(SOURCE_LABEL.to_owned(), source.to_owned())].into()),
            // A build must be able to download whatever setup can.
            networkmode: has_host_network.then(|| "host".into()),
            ..Default::default()
        };
        transfer::build(self.engine, options, context.tar, self.progress).await?;
        Ok(tag.to_owned())
    }
}
