//! `ralphd design`: a conversation with the user's own agent CLI, on the host.

use anyhow::{Result, bail};
use clap::Args;

use super::foreground::AgentFlags;
use super::{Exit, Global, Project, conversation, print_err, print_out};
use crate::agent::Host;

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd design
  ralphd design \"Let users export their orders\" --model opus

The agent runs in your checkout, with your own settings and its usual permission prompts.
When you exit the agent, ralphd lists the specs that it wrote.")]
pub struct DesignArgs {
    /// The idea to discuss; without it, the agent asks you
    idea: Vec<String>,
    #[command(flatten)]
    agent: AgentFlags,
}

pub async fn run(global: &Global, args: DesignArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let layout = &project.layout;
    let config = project.config(&args.agent.overrides())?;
    let before = conversation::specs(layout);
    let status =
        conversation::converse(layout, &config, &Host::with_checkout(&project.repo), args.idea.join(" ").trim())
            .await?;
    let mut written = conversation::specs(layout);
    written.retain(|path, content| before.get(path) != Some(content));
    for path in written.keys() {
        print_out(&crate::text::one_line(&layout.show(path)));
    }
    if !written.is_empty() {
        print_err("Next, run `ralphd plan` to make a plan from the specs. You do not need to commit them.");
    } else if status.success() {
        print_err("The agent wrote nothing in specs/.");
    } else {
        bail!("{} exited with {status}, and wrote nothing in specs/", config.agent.tool);
    }
    Ok(Exit::from_success(!written.is_empty()))
}
