//! Sends notifications. Each channel has its own queue, so a slow one delays neither the work nor other channels.

mod channel;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use channel::Channel;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Event, EventKind, Events, PauseScope, ShutdownReason, Sink};
use crate::config::{Config, Occasion};
use crate::queue::State;
use crate::redact::Secrets;
use crate::text::{one_line, shorten};

/// How many notifications may wait for one channel. Later ones are dropped.
const MAX_QUEUED: usize = 256;

/// As JSON, a notification is a message for both Slack and Discord, with extra fields.
#[derive(Clone, Serialize)]
struct Notification {
    /// The title and the message, with Slack's three special characters escaped.
    text: String,
    /// The same for Discord.
    content: String,
    /// Keeps Discord from acting on an `@everyone` in the text.
    allowed_mentions: Value,
    title: String,
    message: String,
    event: Occasion,
    slug: Option<String>,
    state: Option<State>,
    repository: PathBuf,
    time: Timestamp,
}

/// Slack and desktop notifications both read `<` as markup.
fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Discord reads its messages as Markdown, and takes at most 2,000 characters.
fn escape_markdown(text: &str) -> String {
    let escaped = |c: char| ["\\*_~`|[<".contains(c).then_some('\\'), Some(c)];
    text.chars().flat_map(escaped).flatten().take(2000).collect()
}

/// A notification, with the config that was in use when its event happened.
#[derive(Clone)]
struct Queued {
    notification: Notification,
    config: Arc<Config>,
}

/// The tasks that send notifications, one for each channel.
pub struct Notifier {
    tasks: JoinSet<()>,
}

impl Notifier {
    /// `config` returns the config that is currently in use.
    pub fn start(
        events: &Events,
        root: &Path,
        secrets: &Secrets,
        config: impl Fn() -> Arc<Config> + Send + 'static,
        ring_bell: fn(),
    ) -> Self {
        let mut tasks = JoinSet::new();
        let mut queues = Vec::new();
        for channel in [Channel::Desktop { ring_bell }, Channel::Webhook, Channel::Command] {
            let (sender, receiver) = mpsc::channel(MAX_QUEUED);
            tasks.spawn(send_loop(channel, receiver, events.clone()));
            queues.push((channel, sender));
        }
        events.add(Dispatcher {
            config: Box::new(config),
            queues,
            paused: HashSet::new(),
            root: root.to_owned(),
            secrets: secrets.clone(),
        });
        Self { tasks }
    }

    /// Waits at most `timeout` for the queued notifications to be sent. Call it after the daemon's last event.
    pub async fn finish(mut self, events: &Events, timeout: Duration) {
        let all_sent = async { while self.tasks.join_next().await.is_some() {} };
        let result = tokio::time::timeout(timeout, all_sent).await;
        if result.is_err() {
            events.warn("a notification was not sent, because ralphd is exiting");
            self.tasks.shutdown().await;
        }
    }
}

/// Sends one channel's notifications. Several failures in a row cause only one warning.
async fn send_loop(channel: Channel, mut queue: mpsc::Receiver<Queued>, events: Events) {
    let mut was_failing = false;
    while let Some(Queued { notification, config }) = queue.recv().await {
        let timeout = config.notify.timeout;
        let result = tokio::time::timeout(timeout.0, channel.send(&notification, &config.notify)).await;
        let result = result.unwrap_or_else(|_| Err(anyhow!("no answer within {timeout} (notify.timeout)")));
        if !was_failing && let Err(error) = &result {
            events.warn(format!("cannot notify through {}: {error:#}", channel.name()));
        }
        was_failing = result.is_err();
    }
}

/// The sink that turns events into notifications, and queues them for each channel that is enabled.
struct Dispatcher {
    config: Box<dyn Fn() -> Arc<Config> + Send>,
    queues: Vec<(Channel, mpsc::Sender<Queued>)>,
    /// The scopes that are paused. Each failed retry pauses a provider again, but only the first pause is sent.
    paused: HashSet<PauseScope>,
    root: PathBuf,
    secrets: Secrets,
}

impl Dispatcher {
    /// The entry of `notify.on` that covers this event, and the new state of its PRD.
    fn occasion(&self, kind: &EventKind) -> Option<(Occasion, Option<State>)> {
        match kind {
            EventKind::Done { .. } => Some((Occasion::Landed, Some(State::Done))),
            EventKind::Ended { state: State::Blocked, .. } => Some((Occasion::Blocked, Some(State::Blocked))),
            EventKind::Ended { state, .. } if state.is_parked() => Some((Occasion::Failed, Some(*state))),
            EventKind::Paused { scope, .. } if !self.paused.contains(scope) => Some((Occasion::Paused, None)),
            EventKind::Drained { .. } | EventKind::Stopped { reason: ShutdownReason::Drained, .. } => {
                Some((Occasion::Drained, None))
            }
            _ => None,
        }
    }

    fn notification_for(&self, event: &Event) -> Option<Queued> {
        let (occasion, state) = self.occasion(&event.kind)?;
        let config = (self.config)();
        if !config.notify.on.contains(&occasion) {
            return None;
        }
        let clean = |text: &str| shorten(&one_line(&self.secrets.redact(text)), 1000).into_owned();
        let description = event.kind.describe(&config.timezone())?;
        let message = match &event.slug {
            Some(slug) => clean(&format!("{slug}: {description}")),
            None => clean(&description),
        };
        let title = format!("ralphd in {}", one_line(&self.root.file_name().unwrap_or_default().to_string_lossy()));
        let notification = Notification {
            text: escape_markup(&format!("{title}: {message}")),
            content: escape_markdown(&format!("{title}: {message}")),
            allowed_mentions: json!({ "parse": [] }),
            title,
            message,
            event: occasion,
            slug: event.slug.as_deref().map(clean),
            state,
            repository: self.root.to_string_lossy().into_owned().into(),
            time: event.time,
        };
        Some(Queued { notification, config })
    }
}

impl Sink for Dispatcher {
    fn receive(&mut self, event: &Event) {
        if let Some(queued) = self.notification_for(event) {
            for (channel, queue) in &self.queues {
                if channel.is_enabled(&queued.config.notify) {
                    // A channel whose queue is full has been reported as failing already.
                    let _ = queue.try_send(queued.clone());
                }
            }
        }
        match &event.kind {
            EventKind::Paused { scope, .. } => {
                self.paused.insert(scope.clone());
            }
            EventKind::Resumed { scope } => {
                self.paused.remove(scope);
            }
            // Closing the queues ends their tasks, which `Notifier::finish` waits for.
            EventKind::Stopped { .. } => self.queues.clear(),
            _ => {}
        }
    }
}
