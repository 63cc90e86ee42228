//! Runs the `gh` program, which holds the user's GitHub login.

use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::error::Problem;
use crate::process::ProcessGroupGuard;
use crate::process::bounded::without_terminal;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Runs `gh` in the repository at `root`. An exit status that is not zero is no error here.
pub(super) async fn gh_output(root: &Path, args: &[&str], input: &str) -> Result<Output> {
    let mut command = Command::new("gh");
    command.args(args).current_dir(root).env("GH_PROMPT_DISABLED", "1").env("NO_COLOR", "1").kill_on_drop(true);
    // With these variables, gh would colour its JSON.
    command.env_remove("CLICOLOR_FORCE").env_remove("GH_FORCE_TTY");
    without_terminal(command.as_std_mut());
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.context(Problem::new("cannot run gh", "install the GitHub CLI and run `gh auth login`"))?;
    let group = ProcessGroupGuard::new(&child, &[Signal::SIGKILL]);
    let finished = async {
        if let Some(mut stdin) = child.stdin.take() {
            // If gh stops reading, its exit status says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(TIMEOUT, finished).await.context("gh timed out")??;
    group.disarm();
    Ok(output)
}

/// Runs `gh` and returns its stdout. A failure that gh reports is never transient: words such as
/// "quota exceeded" come from GitHub, and are not about this machine.
pub async fn gh(root: &Path, args: &[&str], input: &str) -> Result<String> {
    let output = gh_output(root, args, input).await?;
    if !output.status.success() {
        bail!("gh failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
