//! Tells a person who is away. Each channel has a queue of its own, so none holds up work or another channel.

mod channel;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use channel::Channel;
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Event, EventKind, Events, Sink};
use crate::config::{Config, Occasion};
use crate::events::PauseScope;
use crate::queue::State;
use crate::redact::Secrets;
use crate::text::{one_line, shorten};

/// The notices that may wait for one channel. Later ones are dropped.
const BACKLOG: usize = 256;

/// What is sent. As JSON, it is a Slack message with more fields.
#[derive(Clone, Serialize)]
struct Notice {
    /// Title and message, with Slack's three special characters escaped.
    text: String,
    title: String,
    message: String,
    event: Occasion,
    slug: Option<String>,
    state: Option<State>,
    repository: PathBuf,
    time: Timestamp,
}

/// Slack and desktop notifications both take `<` for markup.
fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

type Letter = (Notice, Arc<Config>);

/// The deliveries under way.
pub struct Notifier(JoinSet<()>);

impl Notifier {
    /// `config` gives the settings of the moment, and `ring` rings the terminal's bell.
    pub fn start(
        events: &Events,
        root: &Path,
        secrets: &Secrets,
        config: impl Fn() -> Arc<Config> + Send + 'static,
        ring: fn(),
    ) -> Self {
        let mut tasks = JoinSet::new();
        let queues = [Channel::Desktop { ring }, Channel::Webhook, Channel::Command].map(|channel| {
            let (queue, letters) = mpsc::channel(BACKLOG);
            tasks.spawn(deliver(channel, letters, events.clone()));
            (channel, queue)
        });
        let (root, secrets) = (root.to_owned(), secrets.clone());
        events.add(Sorter { config: Box::new(config), queues: queues.into(), paused: HashSet::new(), root, secrets });
        Self(tasks)
    }

    /// After the daemon's last event: gives what is still queued this long to go out.
    pub async fn finish(mut self, events: &Events, patience: Duration) {
        if tokio::time::timeout(patience, async { while self.0.join_next().await.is_some() {} }).await.is_err() {
            events.warn("a notification was still on its way, and is given up");
            self.0.shutdown().await;
        }
    }
}

async fn deliver(channel: Channel, mut letters: mpsc::Receiver<Letter>, events: Events) {
    let mut was_failing = false;
    while let Some((notice, config)) = letters.recv().await {
        let limit = config.notify.timeout;
        let sent = tokio::time::timeout(limit.0, channel.send(&notice, &config.notify)).await;
        let sent = sent.unwrap_or_else(|_| Err(anyhow::anyhow!("no answer within {limit} (notify.timeout)")));
        if let (Err(error), false) = (&sent, was_failing) {
            events.warn(format!("cannot notify through {}: {error:#}", channel.setting()));
        }
        was_failing = sent.is_err();
    }
}

/// Picks the events that are worth a notice.
struct Sorter {
    config: Box<dyn Fn() -> Arc<Config> + Send>,
    queues: Vec<(Channel, mpsc::Sender<Letter>)>,
    /// The scopes that are paused. Each further try of a provider pauses it again, which is no news.
    paused: HashSet<PauseScope>,
    root: PathBuf,
    secrets: Secrets,
}

impl Sorter {
    fn occasion(&mut self, kind: &EventKind) -> Option<(Occasion, Option<State>)> {
        match kind {
            EventKind::Done { .. } => return Some((Occasion::Landed, Some(State::Done))),
            EventKind::Ended { state: State::Blocked, .. } => return Some((Occasion::Blocked, Some(State::Blocked))),
            EventKind::Ended { state, .. } if state.is_parked() => return Some((Occasion::Failed, Some(*state))),
            EventKind::Paused { scope, .. } if self.paused.insert(scope.clone()) => {
                return Some((Occasion::Paused, None));
            }
            EventKind::Drained { .. } => return Some((Occasion::Drained, None)),
            EventKind::Stopped { reason, .. } if reason == "drained" => return Some((Occasion::Drained, None)),
            EventKind::Resumed { scope } => drop(self.paused.remove(scope)),
            _ => {}
        }
        None
    }

    fn post(&mut self, event: &Event) -> Option<()> {
        let (occasion, state) = self.occasion(&event.kind)?;
        let config = Some((self.config)()).filter(|config| config.notify.on.contains(&occasion))?;
        let clean = |text: &str| shorten(&one_line(&self.secrets.redact(text)), 1000).into_owned();
        let what = event.kind.describe(&config.timezone())?;
        let message = clean(&event.slug.as_ref().map_or(what.clone(), |slug| format!("{slug}: {what}")));
        let title = format!("ralphd in {}", one_line(&self.root.file_name().unwrap_or_default().to_string_lossy()));
        let notice = Notice {
            text: escape_markup(&format!("{title}: {message}")),
            slug: event.slug.as_deref().map(clean),
            repository: self.root.to_string_lossy().into_owned().into(),
            event: occasion,
            time: event.time,
            title,
            message,
            state,
        };
        for (_, queue) in self.queues.iter().filter(|(channel, _)| channel.is_on(&config.notify)) {
            // A channel that is this far behind has been reported as failing.
            let _ = queue.try_send((notice.clone(), config.clone()));
        }
        Some(())
    }
}

impl Sink for Sorter {
    fn receive(&mut self, event: &Event) {
        self.post(event);
        if matches!(event.kind, EventKind::Stopped { .. }) {
            self.queues.clear();
        }
    }
}
