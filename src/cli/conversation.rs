//! The conversation of `ralphd design`. A person takes part in it, so it is no job: it runs on their
//! terminal, without a sandbox.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::agent::{self, Choice, Host};
use crate::config::{Config, Stage, Tool};
use crate::error::Problem;
use crate::layout::Layout;
use crate::prompt::{self, Brief, SteeringBrief};
use crate::text;
use crate::workflow::SPECS;

/// Each file in `specs/`, with a digest of its content.
pub fn specs(layout: &Layout) -> BTreeMap<PathBuf, String> {
    let items = ignore::WalkBuilder::new(layout.root().join(SPECS)).standard_filters(false).build().flatten();
    let paths = items.map(ignore::DirEntry::into_path).filter(|path| path.is_file());
    paths.map(|path| (path.clone(), text::digest(std::fs::read(path)))).collect()
}

pub fn prompt(layout: &Layout, config: &Config, idea: &str) -> Result<String> {
    let guidance = config.r#loop.guidance.clone().filter(|text| !text.trim().is_empty());
    let steering = SteeringBrief { rules: config.r#loop.rules.clone(), guidance, ..SteeringBrief::default() };
    let custom = prompt::tags::Template::load(layout, Stage::Design)?.map(|template| template.fill(idea, &[]));
    prompt::render(layout, Stage::Design, &Brief { description: idea.to_owned(), steering, ..Brief::default() }, custom)
}

pub async fn converse(layout: &Layout, config: &Config, host: &Host, idea: &str) -> Result<ExitStatus> {
    agent::check_models(config)?;
    let choice = Choice::usual(config, host, Stage::Design);
    let mut prompt = prompt(layout, config, idea)?;
    // The CLI would read a leading `-` as a flag, and pi would read a leading `@` as a file name.
    if prompt.starts_with(['-', '@']) {
        prompt.insert(0, '\n');
    }
    let program = choice.program.name();
    let mut command = Command::new(program);
    command.args(config.agent.command.iter().skip(1)).current_dir(layout.root());
    command.env("RALPH_STAGE", Stage::Design.name()).env_remove("CLAUDECODE");
    if let Some(model) = &choice.model {
        if choice.tool() == Tool::Command {
            command.env("RALPH_MODEL", model);
        } else {
            command.args(["--model", model]);
        }
    }
    match choice.tool() {
        Tool::Claude | Tool::Codex | Tool::Pi => command.arg(prompt),
        Tool::Opencode => command.args(["--prompt", &prompt]),
        Tool::Acp => bail!(Problem::new(
            "`ralphd design` needs an interactive agent, and an ACP agent is not interactive",
            "choose another agent with --tool",
        )),
        // These read their first message from stdin, and the rest from the terminal itself.
        Tool::Amp | Tool::Command => {
            let mut file = tempfile::tempfile()?;
            file.write_all(prompt.as_bytes()).and_then(|()| file.rewind())?;
            command.stdin(file)
        }
    };
    // While this handler exists, Ctrl+C goes to the agent and does not end ralphd.
    let _interrupts = signal(SignalKind::interrupt())?;
    let cannot_start =
        || Problem::new(format!("cannot start `{program}`"), "`ralphd design` needs the agent CLI on this machine");
    command.status().await.with_context(cannot_start)
}
