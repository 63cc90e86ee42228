//! The one agent run that is no job: a person is there, so it has their terminal and no sandbox.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::agent::{self, AgentPreference, Host};
use crate::config::{Config, Stage, Tool};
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
    let own = prompt::tags::Template::load(layout, Stage::Design)?.map(|template| template.fill(idea, &[]));
    prompt::render(layout, Stage::Design, &Brief { description: idea.to_owned(), steering, ..Brief::default() }, own)
}

pub async fn converse(layout: &Layout, config: &Config, idea: &str) -> Result<ExitStatus> {
    let choice =
        agent::choose(config, &Host::current(), Stage::Design, AgentPreference::default(), AgentPreference::default());
    let mut prompt = prompt(layout, config, idea)?;
    // A template may begin like a flag, or like pi's way to name a file.
    if prompt.starts_with(['-', '@']) {
        prompt.insert(0, '\n');
    }
    let program = config.agent.command.first().map_or(choice.tool.name(), String::as_str);
    let mut command = Command::new(program);
    command.args(config.agent.command.iter().skip(1)).current_dir(layout.root());
    command.env("RALPH_STAGE", Stage::Design.name()).env_remove("CLAUDECODE");
    match (choice.tool, choice.model) {
        (_, None) => &mut command,
        (Tool::Command, Some(model)) => command.env("RALPH_MODEL", model),
        (_, Some(model)) => command.args(["--model", &model]),
    };
    match choice.tool {
        Tool::Claude | Tool::Codex | Tool::Pi => command.arg(prompt),
        Tool::Opencode => command.args(["--prompt", &prompt]),
        // These read their first message from stdin, and the rest from the terminal itself.
        Tool::Amp | Tool::Command => {
            let mut file = tempfile::tempfile()?;
            file.write_all(prompt.as_bytes()).and_then(|()| file.rewind())?;
            command.stdin(file)
        }
    };
    // Ctrl+C belongs to the conversation.
    let _interrupts = signal(SignalKind::interrupt())?;
    let cannot_start = || format!("cannot start `{program}`; design needs the agent CLI on this machine");
    command.status().await.with_context(cannot_start)
}
