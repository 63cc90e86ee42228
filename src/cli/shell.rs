//! `ralphd shell`: a scratch copy of a PRD's branch, in a sandbox like its checks'.

use anyhow::{Result, ensure};
use clap::Args;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::signals::Signals;
use super::{Exit, Global, Project, print_err, progress};
use crate::config::{CheckLevel, Overrides};
use crate::events::Purpose;
use crate::git::Oid;
use crate::job::{Client, CommandKind, JobExit, ScratchOptions, Workspace};
use crate::landing::Target;
use crate::layout::Layout;
use crate::prd::Prd;
use crate::process::{NO_NETWORK, Stream};
use crate::queue::{Entry, branch_name};
use crate::sandbox::{self, CheckoutSpec};
use crate::text::{one_line, shell_word};
use crate::{control, files};

/// Starts the user's own shell, or a common one if the container does not have theirs.
const START_SHELL: &str = r#"for shell in "$SHELL" bash sh; do command -v "$shell" >/dev/null && exec "$shell"; done"#;
/// Prints all changes since the commit `$1` as a patch.
const PRINT_CHANGES: &str = "git add --all && git diff-index --cached --patch --binary \"$1\"";

/// Open a shell in a sandbox with a copy of a PRD's branch
///
/// The sandbox has the same setup as the checks. The branch and the running slots do not change. When you exit, your
/// changes are saved as a patch.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd shell login\n  ralphd shell login -- npm test")]
pub struct ShellArgs {
    /// The PRD's name, or a unique part of it
    name: String,
    /// Skip the setup commands
    #[arg(long)]
    no_setup: bool,
    /// Run directly on this machine, with no isolation
    #[arg(long)]
    no_docker: bool,
    /// Run this instead of a shell, and exit with its code
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(global: &Global, args: &ShellArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Project { repo, layout, .. } = &project;
    let entry = project.queue.find(&args.name)?;
    let config = project.config(&Overrides { no_docker: args.no_docker, ..Overrides::default() })?;
    let store = control::open_store(layout)?;
    let target = Target::find(repo, &store, &config)?;
    let branch = store.record(&entry.id)?.map_or_else(|| branch_name(entry.slug()), |record| record.branch);
    let tip = repo.tip(&branch)?;
    let target_commit = target.known_tip()?;
    let commit = tip.unwrap_or(target_commit);
    print_err(&match tip {
        Some(_) => format!("Opening a copy of {branch} at {}", commit.short()),
        None => format!("{} has no branch yet; opening a copy of {}", entry.slug(), target.name),
    });

    let runtime = sandbox::open(repo, layout, &repo.identity()?, &config, &progress::events()).await?;
    let signals = Signals::install()?;
    // The copy is detached. If it held the branch, the user could not check that out, and it could not land cleanly.
    let checkout = CheckoutSpec::detached(commit, &target.name, target_commit);
    let mut workspace = Workspace::open_scratch(ScratchOptions {
        repo,
        runtime,
        config: &config,
        checkout: &checkout,
        slug: Some(entry.slug()),
        events: progress::events(),
        show_output: Some(progress::show_output),
    })
    .await?;

    let setup = if args.no_setup { Ok(()) } else { set_up(&mut workspace, &checkout, &signals.shutdown).await };
    if setup.is_err() || signals.exit().is_some() {
        workspace.sandbox().destroy().await?;
        return setup.map(|()| signals.exit().unwrap_or(Exit::Failure));
    }
    let code = run_interactive(&workspace, &project, &entry, &args.command, &signals.shutdown).await;
    match save_changes(&workspace, layout, entry.slug(), commit).await {
        Ok(()) => workspace.sandbox().destroy().await?,
        Err(error) => print_err(&format!(
            "{} is kept until `ralphd clean`, because its changes cannot be saved: {error:#}",
            layout.show(&workspace.sandbox().work_dir())
        )),
    }
    Ok(Exit::Relayed(u8::try_from(code?).unwrap_or(u8::MAX)))
}

/// A failed command is only reported, since it may be what the user came to look at.
async fn set_up(workspace: &mut Workspace, checkout: &CheckoutSpec, cancel: &CancellationToken) -> Result<()> {
    match workspace.set_up(checkout, cancel).await {
        Ok(Some(failed)) => {
            print_err(&format!(
                "Setup failed (exit {}), so the remaining setup commands are skipped",
                failed.exit_code
            ));
            Ok(())
        }
        Err(JobExit::Error(error)) => Err(error),
        // The only other exit from setup is an interruption, which the caller sees in its signals.
        Ok(None) | Err(_) => Ok(()),
    }
}

async fn run_interactive(
    workspace: &Workspace,
    project: &Project,
    entry: &Entry,
    command: &[String],
    cancel: &CancellationToken,
) -> Result<i32> {
    let mut argv: Vec<&str> = command.iter().map(String::as_str).collect();
    if argv.is_empty() {
        argv = vec!["sh", "-c", START_SHELL];
        let prd_command = Prd::read(&project.queue.path(entry)).ok().and_then(|prd| prd.quality_checks);
        for check in workspace.config().checks.commands(CheckLevel::Gate, prd_command.as_deref()) {
            print_err(&format!("Check: {check}"));
        }
        print_err("Type `exit` to leave.");
    }
    let mut command = workspace.command(CommandKind::Check, &argv);
    let _session = workspace.network.connect(workspace.config(), Client::Check, &mut command, cancel).await?;
    workspace.sandbox().run_interactive(command).await
}

async fn save_changes(workspace: &Workspace, layout: &Layout, slug: &str, base: Oid) -> Result<()> {
    let mut patch = Vec::new();
    let mut stderr = Vec::new();
    let collect = |stream: Stream, chunk: &[u8]| match stream {
        Stream::Stdout => patch.extend_from_slice(chunk),
        Stream::Stderr => stderr.extend_from_slice(chunk),
    };
    let mut command = workspace.command(CommandKind::Check, &["sh", "-c", PRINT_CHANGES, "sh", &base.to_string()]);
    command.network = NO_NETWORK.to_owned();
    // Ctrl+C must not stop this, or the user's changes would be lost.
    let never_cancelled = CancellationToken::new();
    let end =
        workspace.run(Purpose::Check, command, workspace.config().limits.step.0, &never_cancelled, collect).await?;
    ensure!(end.exit.code == 0, "{}", one_line(&String::from_utf8_lossy(&stderr)));
    if !patch.is_empty() {
        let file = layout.runs(slug).join(format!("shell-{}.patch", Timestamp::now().as_millisecond()));
        files::create_durably(&file, &patch)?;
        let file = layout.show(&file);
        print_err(&format!(
            "Your changes are saved. To use them, run this on the PRD's branch: git apply {}",
            shell_word(&file)
        ));
    }
    Ok(())
}
