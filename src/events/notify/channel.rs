//! The channels for notifications: the desktop, a webhook and a command.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::Signal;
use reqwest::{Client, StatusCode, Url, redirect};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::{Notification, escape_markup};
use crate::agent::{self, Host};
use crate::config::{NotifyConfig, WebhookFormat};
use crate::process::ProcessGroupGuard;
use crate::process::bounded::without_terminal;
use crate::text::one_line;

/// The delays before each retry of a webhook that is busy or cannot be reached.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(300), Duration::from_millis(1500)];

#[derive(Clone, Copy)]
pub(super) enum Channel {
    Desktop { ring_bell: fn() },
    Webhook,
    Command,
}

impl Channel {
    /// The name of the channel in a warning.
    pub fn name(self) -> &'static str {
        match self {
            Self::Desktop { .. } => "the desktop",
            Self::Webhook => "notify.webhook",
            Self::Command => "notify.command",
        }
    }

    pub fn is_enabled(self, settings: &NotifyConfig) -> bool {
        match self {
            Self::Desktop { .. } => settings.desktop,
            Self::Webhook => settings.webhook.is_some(),
            Self::Command => settings.command.is_some(),
        }
    }

    pub async fn send(self, notification: &Notification, settings: &NotifyConfig) -> Result<()> {
        match self {
            Self::Desktop { ring_bell } => {
                tokio::task::spawn_blocking(ring_bell);
                run(desktop_command(notification), b"").await
            }
            Self::Webhook => post(notification, settings).await,
            Self::Command => {
                let json = serde_json::to_string(notification)? + "\n";
                let script = settings.command.as_deref().unwrap_or_default();
                run(user_command(notification, script), json.as_bytes()).await
            }
        }
    }
}

fn desktop_command(notification: &Notification) -> Command {
    let is_mac = cfg!(target_os = "macos");
    let mut command = Command::new(if is_mac { "osascript" } else { "notify-send" });
    if is_mac {
        let script = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";
        command.args(["-e", script, &notification.title, &notification.message]);
    } else {
        command.args(["--app-name=ralphd", "--", &notification.title, &escape_markup(&notification.message)]);
    }
    command
}

fn user_command(notification: &Notification, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(&notification.repository);
    for name in agent::credential_names(&Host::current()) {
        command.env_remove(name);
    }
    command
        .env("RALPH_EVENT", notification.event.name())
        .env("RALPH_SLUG", notification.slug.as_deref().unwrap_or_default());
    command.env("RALPH_TITLE", &notification.title).env("RALPH_MESSAGE", &notification.message);
    command
}

async fn run(mut command: Command, input: &[u8]) -> Result<()> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    // Stderr goes to a file, because a child that stays in the background would hold a pipe open.
    let stderr_file = tempfile::NamedTempFile::new()?;
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(stderr_file.reopen()?);
    without_terminal(command.as_std_mut());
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
    let mut stderr = Vec::new();
    tokio::fs::File::open(stderr_file.path()).await?.take(4096).read_to_end(&mut stderr).await?;
    bail!("{status}: {}", one_line(String::from_utf8_lossy(&stderr).trim()))
}

/// The URL is itself a credential, so no error names it.
fn webhook_url(webhook: &str) -> Result<Url> {
    let url = match webhook.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
        Some(name) => std::env::var(name).map_err(|_| anyhow!("the variable {name} is not set"))?,
        None => webhook.to_owned(),
    };
    Url::parse(url.trim()).context("it is not a valid URL")
}

/// A header must be ASCII, so other text is encoded as in RFC 2047, which ntfy decodes.
fn header_text(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    format!("=?UTF-8?Q?{}?=", text.bytes().map(|byte| format!("={byte:02X}")).collect::<String>())
}

fn http_client() -> Result<Client> {
    crate::network::use_ring_for_tls();
    let user_agent = concat!("ralphd/", env!("CARGO_PKG_VERSION"));
    // A redirect would turn the POST into a GET, and look like success.
    Ok(Client::builder().redirect(redirect::Policy::none()).user_agent(user_agent).build()?)
}

async fn post(notification: &Notification, settings: &NotifyConfig) -> Result<()> {
    let url = webhook_url(settings.webhook.as_deref().unwrap_or_default())?;
    let is_ntfy = url.host_str().is_some_and(|host| host.contains("ntfy"));
    let as_text = settings.format.map_or(is_ntfy, |format| format == WebhookFormat::Text);
    let client = http_client()?;
    let mut delays = RETRY_DELAYS.into_iter();
    loop {
        let request = client.post(url.clone());
        let request = if as_text {
            request
                .header("Title", header_text(&notification.title))
                .header("Tags", notification.event.name())
                .body(notification.message.clone())
        } else {
            request.json(notification)
        };
        let (error, can_retry) = match request.send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => {
                let is_busy = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
                (anyhow!("it answered {status}"), is_busy)
            }
            Err(error) => {
                let is_unreachable = error.is_connect();
                (error.without_url().into(), is_unreachable)
            }
        };
        if !can_retry {
            return Err(error);
        }
        let Some(delay) = delays.next() else { return Err(error) };
        tokio::time::sleep(delay).await;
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
