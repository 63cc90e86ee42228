//! `ralphd demo`: the real pipeline on a scratch repository, with a scripted agent.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;

use super::{Exit, Global, Project, print_out, run};
use crate::config::{Overrides, Tool};
use crate::git::{self, Identity};
use crate::layout::FOLDER;
use crate::sandbox::runner::Engine;
use crate::supervisor::Options;
use crate::text;

macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../config/demo/", $folder, "/", $name)))),*]
    };
}

/// Each file's path and content.
type EmbeddedFiles = &'static [(&'static str, &'static str)];

const PROJECT: EmbeddedFiles =
    embedded!("project": "README.md", "test.sh", "scripted-agent.sh", "lib/greet.sh", "tests/greet.sh");
const QUEUE: EmbeddedFiles =
    embedded!("queue": "config.toml", "prd-1-text.json", "prd-2-dates.json", "prd-3-banner.json");

/// Try ralphd on a scratch repository, with a scripted agent and no key
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd demo\n  ralphd demo --no-docker")]
pub struct DemoArgs {
    /// Use plain processes even if the worker image is there
    #[arg(long)]
    no_docker: bool,
}

pub async fn run(args: DemoArgs) -> Result<Exit> {
    let dir = tempfile::Builder::new().prefix("ralphd-demo-").tempdir().context("cannot make a scratch folder")?.keep();
    create_repository(&dir)?;
    let project = Project::open(&Global { dir: Some(dir.clone()) })?;
    let mut overrides = Overrides { tool: Some(Tool::Command), ..Overrides::default() };
    let image = project.config(&overrides)?.container.image;
    let host_reason = if args.no_docker { Some("you asked for that".to_owned()) } else { why_no_docker(&image).await };
    overrides.no_docker = host_reason.is_some();
    let config = project.layout.config_file();
    let runtime = if overrides.no_docker { "host" } else { "docker" };
    fs::write(&config, format!("runtime = \"{runtime}\"\n{}", fs::read_to_string(&config)?))?;

    print_out(&format!("This demo works on three PRDs in a scratch repository, {}.", dir.display()));
    print_out("The agent is scripted: no model is called. The queue, the checks and the merges are real.");
    match host_reason {
        Some(reason) => print_out(&format!("It runs on the host, as plain processes, since {reason}.\n")),
        None => print_out(&format!("It runs in Docker, on the image {image}.\n")),
    }
    let exit = run::serve(&project, Options { once: true, overrides, ..Options::default() }).await?;
    if exit == Exit::Success {
        let log = git::demo::short_log(&project.repo, "main")?;
        print_out(
            "\nThe agent marked DATE-1 as done too early. The checks caught that, and only the mended story landed.",
        );
        print_out(&format!("This is main now:\n{log}"));
        print_out(&format!("Look around with: cd {} && ralphd report", text::shell_word(&dir.to_string_lossy())));
    }
    Ok(exit)
}

async fn why_no_docker(image: &str) -> Option<String> {
    let Ok(engine) = Engine::find().await else { return Some("no container engine answers".to_owned()) };
    let has_image = engine.has_image(image).await.unwrap_or(false);
    (!has_image).then(|| format!("the image {image} is not there (`ralphd image build` makes it)"))
}

fn create_repository(dir: &Path) -> Result<()> {
    write_all(dir, PROJECT)?;
    let identity = Identity { name: "ralphd demo".to_owned(), email: "demo@example.com".to_owned() };
    git::demo::init_repository(dir, "main", &identity, "Start the toolbox")?;
    write_all(&dir.join(FOLDER), QUEUE)
}

fn write_all(dir: &Path, files: EmbeddedFiles) -> Result<()> {
    for (name, content) in files {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        fs::write(path, content)?;
    }
    Ok(())
}
