//! `ralphd demo`: the real pipeline on a scratch repository, with a scripted agent.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;

use super::{Exit, Global, Project, print_out, run};
use crate::config::{Overrides, Tool};
use crate::git::{self, Identity};
use crate::layout::FOLDER;
use crate::queue::{Queue, State};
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
    embedded!("queue": "config.toml", "prd-1-prices.md", "prd-2-dates.md", "prd-3-leap-years.md", "prd-4-greeting.md");

/// The PRD whose agent deletes a test. It is the only one that stays in the queue.
const HELD: &str = "4-greeting";

const GLOSSARY: &str = "\
A PRD is a list of tasks, which are called stories. When they are done, the gate runs the checks on a
trial merge. If they pass, the work lands, which means that it is merged into main.";

const EXPLANATION: &str = "
What happened:
  1. A check failed. The agent said that 3-leap-years was done, but ralphd ran the tests itself.
     The next agent got their output and fixed the code.
  2. Two branches failed only together. 1-prices and 2-dates each added a function named `format`.
     ralphd tested the merged result before it landed, and had the second one fixed.
  3. A test was deleted. The checks passed for 4-greeting, but only without that test.
     The guard stopped the branch, and it waits for your decision.
";

const NEXT_STEPS: &str = "  ralphd show greeting                             # why the guard stopped it
  ralphd diff greeting                             # the change
  ralphd reject greeting --note 'Keep the test'    # send it back to the agent
  ralphd --once                                    # the agent fixes it, and you are asked again
  ralphd approve greeting && ralphd --once         # let it land";

/// See ralphd at work on an example, with no API key or setup
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd demo\n  ralphd demo --no-docker")]
pub struct DemoArgs {
    /// Do not use containers, even if the worker image exists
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

    print_out(&format!("This demo works on four PRDs in a temporary repository, {}.", dir.display()));
    print_out(GLOSSARY);
    print_out("The agent is scripted: no model is called. The queue, the checks and the merges are real.");
    match host_reason {
        Some(reason) => print_out(&format!("It runs on the host, without containers, because {reason}.\n")),
        None => print_out(&format!("It runs in Docker, on the image {image}.\n")),
    }
    let exit = run::serve_demo(&project, Options { once: true, overrides, ..Options::default() }).await?;
    if exit != Exit::Failure || !has_ended_as_planned(&project)? {
        return Ok(exit);
    }
    print_out(EXPLANATION);
    print_out(&format!("This is main now:\n{}", git::demo::short_log(&project.repo, "main")?));
    print_out(&format!("Look and decide:\n  cd {}\n{NEXT_STEPS}", text::shell_word(&dir.to_string_lossy())));
    Ok(Exit::Success)
}

fn has_ended_as_planned(project: &Project) -> Result<bool> {
    let entries = Queue::new(&project.layout).scan()?;
    Ok(matches!(&entries[..], [only] if only.slug() == HELD && only.state == State::Blocked))
}

async fn why_no_docker(image: &str) -> Option<String> {
    let Ok(engine) = Engine::find().await else { return Some("no container engine is running".to_owned()) };
    let has_image = engine.has_image(image).await.unwrap_or(false);
    (!has_image).then(|| format!("the image {image} does not exist yet (`ralphd image build` makes it)"))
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
