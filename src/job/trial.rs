//! Runs setup and checks on the target as a gate would, outside any job.
//! `ralphd init --assist` also runs an agent there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::agent::run_errand;
use super::exit::JobExit;
use super::workspace::{CachePolicy, CheckFinding, CommandKind, CommandResult, ScratchOptions, Workspace};
use crate::config::{CheckLevel, Config};
use crate::control;
use crate::egress::Refusal;
use crate::error::Problem;
use crate::events::Events;
use crate::git::Repo;
use crate::landing::Target;
use crate::layout::Layout;
use crate::sandbox::{self, CheckoutSpec};
use crate::state::{CheckCache, Store};
use crate::status::omissions;
use crate::text;

pub struct Trial<'a> {
    pub repo: &'a Repo,
    pub config: &'a Config,
    /// Hears of an image's build, and of each command as it starts.
    pub events: Events,
    pub show_output: Option<fn(&[u8])>,
    pub cancel: &'a CancellationToken,
}

impl Trial<'_> {
    /// Returns the first failure, with advice. An error means that nothing could be tried.
    pub async fn run(&self, level: CheckLevel) -> Result<Option<Problem>> {
        let store = control::open_store(&Layout::new(self.repo.root()))?;
        let (mut workspace, checkout) = self.open_workspace(&store).await?;
        let checks = self.config.checks.commands(level, None);
        // Passes go into the daemon's cache, which then knows that the target is green.
        let cache = CheckCache::load(&store)?;
        let run_all = async {
            if let Some(failed) = workspace.set_up(&checkout, self.cancel).await? {
                return Ok(Some(failed));
            }
            let failed = workspace.run_checks(&checkout, &checks, &cache, CachePolicy::RunAll, self.cancel).await?;
            Ok(failed.map(|check| check.result))
        };
        let result = run_all.await;
        for finding in workspace.take_findings() {
            if let CheckFinding::Flaky(command) = finding {
                self.events.warn(format!("the check `{command}` is flaky: it failed, and then passed on a rerun"));
            }
        }
        workspace.sandbox().destroy().await?;
        match result {
            Ok(Some(failed)) => Ok(Some(explain(&failed, &workspace, &checkout.target))),
            Ok(None) => Ok(None),
            Err(JobExit::Error(error)) => Err(error),
            Err(_) => bail!("interrupted"),
        }
    }

    /// Runs the configured agent once on a copy of the target, and returns `files` as it left them.
    pub async fn run_agent(
        &self,
        prompt: String,
        files: Vec<(PathBuf, Vec<u8>)>,
    ) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
        let store = control::open_store(&Layout::new(self.repo.root()))?;
        let (workspace, _) = self.open_workspace(&store).await?;
        let result = run_errand(&workspace, &store, prompt, files, self.cancel).await;
        workspace.sandbox().destroy().await?;
        result
    }

    /// Opens a scratch slot with the target's files. Destroy its sandbox afterwards.
    async fn open_workspace(&self, store: &Store) -> Result<(Workspace, CheckoutSpec)> {
        let Self { repo, config, events, show_output, cancel } = self;
        let target = Target::find(repo, store, config)?;
        let commit = target.known_tip()?;
        sandbox::check_support(repo, config, commit)?;
        for problem in omissions::of_project(repo, config, commit)? {
            events.warn(problem.to_string());
        }
        let layout = Layout::new(repo.root());
        let identity = repo.identity()?;
        let opening = sandbox::open(repo, &layout, &identity, config, events);
        let Some(runtime) = cancel.run_until_cancelled(opening).await.transpose()? else { bail!("interrupted") };
        let checkout = CheckoutSpec::detached(commit, &target.name, commit);
        let options = ScratchOptions {
            repo,
            runtime,
            config,
            checkout: &checkout,
            slug: None,
            events: events.clone(),
            show_output: *show_output,
        };
        Ok((Workspace::open_scratch(options).await?, checkout))
    }
}

fn explain(failed: &CommandResult, workspace: &Workspace, target: &str) -> Problem {
    let mut cause = format!("{} on {target}", failed.headline());
    let refusals = Refusal::describe_all(&workspace.network.refusals());
    let hint = if let Some(program) = failed.missing_program() {
        cause += &format!(", because `{program}` is not installed");
        workspace.how_to_add(program)
    } else if !refusals.is_empty() {
        text::capitalize(&refusals.join("; "))
    } else if let Some(name) = workspace.config().service_filled_by(&failed.command) {
        format!("Make the command work, or fix it in services.{name}.init")
    } else if failed.kind == CommandKind::Setup {
        "Fix it in setup.commands. If it needs a system package, install that in .ralph/Dockerfile. If it needs a \
         token, add the variable to setup.env"
            .to_owned()
    } else {
        format!(
            "If it passes in your checkout, something is missing in the sandbox: a package (.ralph/Dockerfile), a \
             variable ([env]) or an uncommitted file (setup.copy). If it fails there too, fix {target} or remove the \
             check"
        )
    };
    Problem::new(cause, hint + ".").with_output(&failed.output)
}
