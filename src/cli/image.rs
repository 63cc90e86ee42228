//! `ralphd image`: the image that containers start from.

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};

use super::{Exit, Global, print_err, print_out};
use crate::config::{self, Overrides, Tool};
use crate::git::Repo;
use crate::layout::Layout;
use crate::sandbox::image::{self, BuildRequest, ImagePlan};
use crate::sandbox::runner::Engine;

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd image build")]
pub struct ImageArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Build the project's .ralph/Dockerfile, or else the built-in image
    Build(BuildArgs),
}

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd image build --agent codex\n  ralphd image build --browser --no-cache")]
struct BuildArgs {
    /// Include Playwright's browsers and the Chrome DevTools MCP server
    #[arg(long)]
    browser: bool,
    /// Run every step again, and use no cached one
    #[arg(long, alias = "force")]
    no_cache: bool,
    /// Give the image this name
    #[arg(long, short, value_name = "T")]
    tag: Option<String>,
    /// Install this agent's CLI too; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = installable_agent())]
    agent: Vec<Tool>,
    /// Start from this Debian or Ubuntu image
    #[arg(long, value_name = "IMAGE")]
    base: Option<String>,
    /// Build for another kind of machine, such as linux/amd64 [default: the engine's own]
    #[arg(long, value_name = "OS/ARCH", requires = "tag", value_parser = platform)]
    platform: Option<String>,
    /// Set a build argument; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = build_argument)]
    build_arg: Vec<(String, String)>,
}

fn installable_agent() -> impl TypedValueParser<Value = Tool> {
    let tools = <Tool as clap::ValueEnum>::value_variants().iter().filter(|tool| !tool.needs_command());
    PossibleValuesParser::new(tools.map(|tool| tool.name())).try_map(|name| name.parse::<Tool>())
}

fn platform(text: &str) -> Result<String, &'static str> {
    let is_valid = text.strip_prefix("linux/").is_some_and(|rest| {
        rest.split('/').all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric()))
    });
    if is_valid { Ok(text.to_owned()) } else { Err("write it like linux/amd64 or linux/arm64") }
}

fn build_argument(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub async fn run(global: &Global, args: ImageArgs) -> Result<Exit> {
    let Action::Build(BuildArgs { browser, no_cache, tag, agent, base, platform, build_arg }) = args.action;
    let request =
        BuildRequest { browser, no_cache, tag, agents: agent, base, platform, build_args: build_arg, draft: None };

    // The built-in image needs no repository.
    let dir = global.work_dir();
    ensure!(dir.is_dir(), "{} is not a folder", dir.display());
    let layout = Repo::discover(dir).map_or_else(|_| Layout::new(dir), |repo| Layout::new(repo.root()));
    let config = config::load(&layout.config_file(), &Overrides::default())?;

    let engine = Engine::find().await?;
    let built = image::build(&engine, &config, &layout.ralph(), &request, &mut print_err).await?;
    let plan = image::plan(&engine, &config, &layout.ralph()).await?;
    let (ImagePlan::Use(used) | ImagePlan::Pull(used) | ImagePlan::Build(used)) = plan;
    if used != built && request.platform.is_none() {
        let hint = if built == config::DEFAULT_IMAGE && used != config.container.image {
            format!("start .ralph/Dockerfile with `FROM {built}`")
        } else {
            format!("set container.image = \"{built}\"")
        };
        print_err(&format!("In this folder ralphd runs {used}. To run the new image, {hint}."));
    }
    print_out(&built);
    Ok(Exit::Success)
}
