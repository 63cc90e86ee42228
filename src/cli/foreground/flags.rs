//! The flags that the commands for a single job share.

use clap::Args;

use crate::config::{Overrides, Tool};
use crate::workflow::Workflow;

/// Which agent does the job.
#[derive(Args, Clone)]
pub struct AgentFlags {
    /// The agent CLI [default: agent.tool, or claude]
    #[arg(long, visible_alias = "agent", value_name = "NAME", ignore_case = true)]
    pub tool: Option<Tool>,
    /// The model to use in place of the one in the config
    #[arg(long, value_name = "M")]
    pub model: Option<String>,
}

impl AgentFlags {
    pub fn overrides(&self) -> Overrides {
        Overrides { tool: self.tool, model: self.model.clone(), ..Overrides::default() }
    }
}

#[derive(Args, Clone)]
pub struct JobFlags {
    #[command(flatten)]
    pub(super) agent: AgentFlags,
    /// Run agents directly on this machine, where they can reach all your files
    #[arg(long)]
    pub(super) no_docker: bool,
}

/// For the jobs that land.
#[derive(Args, Clone)]
pub struct LandingFlags {
    /// Tag each iteration that passes the checks, as ralph-<job>/001, /002, ...
    #[arg(long)]
    tag: bool,
    /// Land work on the remote's branch, by pushing it
    #[arg(long)]
    push: bool,
}

impl LandingFlags {
    pub fn apply(&self, workflow: Workflow) -> Workflow {
        Workflow { tag: self.tag, push: self.push, ..workflow }
    }
}
