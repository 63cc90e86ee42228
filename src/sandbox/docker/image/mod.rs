//! Which image a project's containers use, and getting it onto the engine.

mod context;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::config::{Config, DEFAULT_IMAGE, Tool};
use crate::error::Unavailable;
use crate::sandbox::runner::Engine;
use context::{Context, Project};

/// On every image that ralphd built: a digest of what it was built from.
const SOURCE_LABEL: &str = "ralphd.source";

/// Takes one line of plain text at a time.
pub type Progress<'a> = &'a mut (dyn FnMut(&str) + Send);

/// What `ralphd image build` was asked for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub browser: bool,
    pub no_cache: bool,
    pub tag: Option<String>,
    /// Installed besides Claude Code and the configured agent.
    pub agents: Vec<Tool>,
    pub base: Option<String>,
    pub build_args: Vec<(String, String)>,
}

impl Request {
    /// Whether it says what goes into the built-in image.
    fn shapes_built_in(&self) -> bool {
        self.browser || self.base.is_some() || !self.agents.is_empty()
    }
}

/// The name of the image to run, built or pulled first if need be.
pub async fn ensure(
    engine: &Engine,
    config: &Config,
    ralph_dir: &Path,
    progress: Progress<'_>,
) -> Result<String, Unavailable> {
    let image = match plan(engine, config, ralph_dir).await? {
        Plan::Use(image) => image,
        Plan::Pull(image) => {
            progress(&format!("Pulling the image {image}"));
            transfer::pull(engine, &image, progress).await?;
            image
        }
        Plan::Build(_) => build(engine, config, ralph_dir, &Request::default(), progress).await?,
    };
    Ok(image)
}

/// How the image that a project's containers use comes to be there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plan {
    Use(String),
    Pull(String),
    Build(String),
}

/// What [`ensure`] would do. Changes nothing.
pub async fn plan(engine: &Engine, config: &Config, ralph_dir: &Path) -> Result<Plan, Unavailable> {
    let name = config.container.image.clone();
    let found = Found::of(engine, &name).await?;
    if !is_default(&name) {
        return Ok(if found.is_some() { Plan::Use(name) } else { Plan::Pull(name) });
    }
    let Some(project) = Project::read(ralph_dir)? else {
        return Ok(if found.is_some() { Plan::Use(name) } else { Plan::Build(name) });
    };
    let built_by_hand = found.as_ref().is_some_and(|image| image.source.is_none());
    Ok(match Found::of(engine, &project.tag).await? {
        Some(own) if own.is_current(&project, found.as_ref()) => Plan::Use(project.tag),
        // opentabs' docker-build.sh gives the default name to the image of this very Dockerfile.
        None if built_by_hand && !project.extends_default() => Plan::Use(name),
        _ => Plan::Build(project.tag),
    })
}

/// Builds the project's `.ralph/Dockerfile` if it has one, else the built-in image. Returns the tag.
pub async fn build(
    engine: &Engine,
    config: &Config,
    ralph_dir: &Path,
    request: &Request,
    progress: Progress<'_>,
) -> Result<String, Unavailable> {
    let mut builder = Builder { engine, config, request, progress };
    let project = Project::read(ralph_dir)?;
    let Some(project) = project.filter(|project| project.extends_default() || !request.shapes_built_in()) else {
        return builder.built_in(request.tag.as_deref().unwrap_or(DEFAULT_IMAGE)).await;
    };
    if project.extends_default() && (request.shapes_built_in() || !engine.has_image(DEFAULT_IMAGE).await?) {
        builder.built_in(DEFAULT_IMAGE).await?;
    }
    let source = source_of(&project, Found::of(engine, DEFAULT_IMAGE).await?.as_ref());
    let tag = request.tag.as_ref().unwrap_or(&project.tag);
    builder.run(tag, project.context()?, &source, BTreeMap::new()).await
}

fn is_default(image: &str) -> bool {
    image == DEFAULT_IMAGE || DEFAULT_IMAGE.strip_suffix(":latest") == Some(image)
}

/// An image that the engine has.
struct Found {
    id: String,
    source: Option<String>,
}

impl Found {
    async fn of(engine: &Engine, name: &str) -> Result<Option<Self>, Unavailable> {
        Ok(engine.image(name).await?.map(|image| Self {
            id: image.id.unwrap_or_default(),
            source: image.config.and_then(|config| config.labels?.remove(SOURCE_LABEL)),
        }))
    }

    fn is_current(&self, project: &Project, default: Option<&Self>) -> bool {
        self.source == Some(source_of(project, default))
    }
}

/// Changes with the project's files, and with the default image if they build on it.
fn source_of(project: &Project, default: Option<&Found>) -> String {
    let below = default.filter(|_| project.extends_default()).map_or("", |image| &image.id);
    crate::text::digest([&project.digest, below])
}

struct Builder<'a> {
    engine: &'a Engine,
    config: &'a Config,
    request: &'a Request,
    progress: Progress<'a>,
}

impl Builder<'_> {
    async fn built_in(&mut self, tag: &str) -> Result<String, Unavailable> {
        // Claude Code stays in, since other projects on this machine share the image.
        let mut agents = BTreeSet::from([Tool::Claude, self.config.agent.tool]);
        agents.extend(&self.request.agents);
        agents.remove(&Tool::Command);
        let names: Vec<&str> = agents.into_iter().map(Tool::name).collect();
        let mut arguments = BTreeMap::from([("AGENTS".to_owned(), names.join(" "))]);
        arguments.extend(self.request.base.clone().map(|base| ("BASE_IMAGE".into(), base)));
        self.run(tag, Context::built_in(self.request.browser)?, "built-in", arguments).await
    }

    async fn run(
        &mut self,
        tag: &str,
        context: Context,
        source: &str,
        mut arguments: BTreeMap<String, String>,
    ) -> Result<String, Unavailable> {
        arguments.extend(self.request.build_args.iter().cloned());
        (self.progress)(&format!("Building the image {tag} from {}", context.origin));
        let options = bollard::query_parameters::BuildImageOptions {
            dockerfile: context.dockerfile.into(),
            t: Some(tag.to_owned()),
            nocache: self.request.no_cache,
            forcerm: true,
            buildargs: Some(arguments.into_iter().collect()),
            labels: Some([(SOURCE_LABEL.to_owned(), source.to_owned())].into()),
            // What setup can download, a build can.
            networkmode: (self.config.container.network == "host").then(|| "host".into()),
            ..Default::default()
        };
        transfer::build(self.engine, options, context.tar, self.progress).await?;
        Ok(tag.to_owned())
    }
}
