//! The ways in which a notice goes out.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::Signal;
use reqwest::{Client, StatusCode, Url, redirect};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::{Notice, escape_markup};
use crate::agent::{self, Host};
use crate::config::{NotifyConfig, WebhookFormat};
use crate::process::ProcessGroupGuard;
use crate::text::one_line;

/// The waits before further tries of a webhook that is busy or cannot be reached.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(300), Duration::from_millis(1500)];

#[derive(Clone, Copy)]
pub(super) enum Channel {
    Desktop { ring: fn() },
    Webhook,
    Command,
}

impl Channel {
    pub fn setting(self) -> &'static str {
        match self {
            Self::Desktop { .. } => "the desktop",
            Self::Webhook => "notify.webhook",
            Self::Command => "notify.command",
        }
    }

    pub fn is_on(self, settings: &NotifyConfig) -> bool {
        match self {
            Self::Desktop { .. } => settings.desktop,
            Self::Webhook => settings.webhook.is_some(),
            Self::Command => settings.command.is_some(),
        }
    }

    pub async fn send(self, notice: &Notice, settings: &NotifyConfig) -> Result<()> {
        match self {
            Self::Desktop { ring } => {
                tokio::task::spawn_blocking(ring);
                run(desktop_command(notice), b"").await
            }
            Self::Webhook => post(notice, settings).await,
            Self::Command => {
                let json = serde_json::to_string(notice)? + "\n";
                run(user_command(notice, settings.command.as_deref().unwrap_or_default()), json.as_bytes()).await
            }
        }
    }
}

fn desktop_command(notice: &Notice) -> Command {
    let is_mac = cfg!(target_os = "macos");
    let mut command = Command::new(if is_mac { "osascript" } else { "notify-send" });
    if is_mac {
        let script = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";
        command.args(["-e", script, &notice.title, &notice.message]);
    } else {
        command.args(["--app-name=ralphd", "--", &notice.title, &escape_markup(&notice.message)]);
    }
    command
}

fn user_command(notice: &Notice, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(&notice.repository);
    for name in agent::credential_names(&Host::current()) {
        command.env_remove(name);
    }
    command.env("RALPH_EVENT", notice.event.name()).env("RALPH_SLUG", notice.slug.as_deref().unwrap_or_default());
    command.env("RALPH_TITLE", &notice.title).env("RALPH_MESSAGE", &notice.message);
    command
}

async fn run(mut command: Command, input: &[u8]) -> Result<()> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    // A file, since a child that stays in the background would hold a pipe open.
    let said = tempfile::NamedTempFile::new()?;
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(said.reopen()?).process_group(0);
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let group = ProcessGroupGuard::new(&child, &[Signal::SIGKILL]);
    if let Some(mut stdin) = child.stdin.take() {
        // A command is free not to read its input.
        let _ = stdin.write_all(input).await;
    }
    let status = child.wait().await?;
    group.disarm();
    if status.success() {
        return Ok(());
    }
    let mut start = Vec::new();
    tokio::fs::File::open(said.path()).await?.take(4096).read_to_end(&mut start).await?;
    bail!("{status}: {}", one_line(String::from_utf8_lossy(&start).trim()))
}

/// The address is itself a credential, so no error names it.
fn address(webhook: &str) -> Result<Url> {
    let address = match webhook.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
        Some(name) => std::env::var(name).map_err(|_| anyhow!("the variable {name} is not set"))?,
        None => webhook.to_owned(),
    };
    Url::parse(address.trim()).context("it is no URL")
}

/// A header is ASCII, so anything else goes as in RFC 2047, which ntfy decodes.
fn header_text(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    format!("=?UTF-8?Q?{}?=", text.bytes().map(|byte| format!("={byte:02X}")).collect::<String>())
}

async fn post(notice: &Notice, settings: &NotifyConfig) -> Result<()> {
    let url = address(settings.webhook.as_deref().unwrap_or_default())?;
    let is_ntfy = url.host_str().is_some_and(|host| host.contains("ntfy"));
    let as_text = settings.format.map_or(is_ntfy, |format| format == WebhookFormat::Text);
    // It fails only if a provider is installed already.
    #[expect(deprecated, reason = "the Kubernetes client uses ring, and rustls cannot choose between two providers")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would turn the POST into a GET, and look like success.
    let agent = concat!("ralphd/", env!("CARGO_PKG_VERSION"));
    let client = Client::builder().redirect(redirect::Policy::none()).user_agent(agent).build()?;
    let mut delays = RETRY_DELAYS.into_iter();
    loop {
        let request = client.post(url.clone());
        let request = match as_text {
            true => request
                .header("Title", header_text(&notice.title))
                .header("Tags", notice.event.name())
                .body(notice.message.clone()),
            false => request.json(notice),
        };
        let (error, may_pass) = match request.send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => {
                (anyhow!("it answered {status}"), status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
            }
            Err(error) => {
                let may_pass = error.is_connect();
                (error.without_url().into(), may_pass)
            }
        };
        tokio::time::sleep(delays.next().filter(|_| may_pass).ok_or(error)?).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_title_fits_in_a_header() {
        assert_eq!(header_text("in shop"), "in shop");
        assert_eq!(header_text("ö 1"), "=?UTF-8?Q?=C3=B6=20=31?=");
    }
}
