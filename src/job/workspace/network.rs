//! A workspace's own network: when it starts and starts anew, and what each command may reach through it.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::agent::ModelRoutes;
use crate::config::{Config, Destination, NetworkMode, SetupReach};
use crate::egress::{self, Allowlist, Gateway, Meter, Proxy, Refusal};
use crate::error::{Problem, Unavailable};
use crate::events::Events;
use crate::git::Oid;
use crate::process::{CommandSpec, NO_NETWORK};
use crate::sandbox::{Link, SlotNetwork};
use crate::sync::lock;
use crate::text;

/// A command could otherwise fill the log and the prompt with made-up hosts.
const MAX_REFUSALS: usize = 20;
/// This many lines from the end of a service's log go into ralphd's.
const LOGGED_LINES: usize = 15;

/// Who is about to use the network.
pub enum Client<'a> {
    Setup,
    Check,
    Agent { routes: &'a ModelRoutes, meter: Arc<Meter> },
}

pub struct Network {
    /// `None` in the `host` mode, where this type does nothing.
    slot: Option<Arc<dyn SlotNetwork>>,
    events: Events,
    state: Mutex<State>,
    refusals: Arc<Mutex<BTreeMap<Destination, Refusal>>>,
    /// The causes whose log has been shown.
    shown: Mutex<Vec<String>>,
}

#[derive(Default)]
struct State {
    link: Option<Arc<Link>>,
    /// Whether an agent or a check has been in the network, and may have left data or a bound port behind.
    is_used: bool,
    /// Whether the relay was lost. The services may be gone with it.
    is_broken: bool,
    /// The tree whose `init` commands have filled the services.
    filled_from: Option<Oid>,
}

/// One command's use of the network. Dropping it closes the command's connections.
pub struct Session(Option<(Arc<Link>, AbortOnDropHandle<()>)>);

impl Network {
    pub fn new(slot: Option<Arc<dyn SlotNetwork>>, events: Events) -> Self {
        Self { slot, events, state: Mutex::default(), refusals: Arc::default(), shown: Mutex::default() }
    }

    /// Takes the network of another sandbox. The last one must be stopped.
    pub(super) fn replace(&mut self, slot: Option<Arc<dyn SlotNetwork>>) {
        self.slot = slot;
        self.forget();
    }

    /// Starts the network if it is not up, and puts `command` into it.
    pub async fn open(
        &self,
        config: &Config,
        client: Client<'_>,
        command: &mut CommandSpec,
        cancel: &CancellationToken,
    ) -> Result<Session> {
        if command.network == NO_NETWORK {
            return Ok(Session(None));
        }
        let Some(link) = self.start(config, cancel).await? else { return Ok(Session(None)) };
        command.network.clone_from(&link.network);
        let is_setup = matches!(client, Client::Setup);
        lock(&self.state).is_used |= !is_setup;
        let is_open =
            config.network_mode() == NetworkMode::Open || (is_setup && config.network.setup == SetupReach::Open);
        let mut allowlist = if is_open { Allowlist::open(&config.network) } else { Allowlist::named(&config.network) };
        let mut gateway = None;
        if let Client::Agent { routes, meter } = client {
            allowlist = allowlist.with_trusted(&routes.direct);
            gateway = Some(Gateway::new(&routes.gateway, meter));
        }
        let server = egress::serve(&link.tunnel, Proxy::new(allowlist, self.refusal_recorder()), gateway);
        Ok(Session(Some((link, server))))
    }

    fn refusal_recorder(&self) -> impl Fn(&Refusal) + Send + Sync + 'static {
        let (refusals, events) = (self.refusals.clone(), self.events.clone());
        move |refusal| {
            let mut refusals = lock(&refusals);
            if refusals.len() < MAX_REFUSALS && !refusals.contains_key(&refusal.destination) {
                refusals.insert(refusal.destination.clone(), refusal.clone());
                events.warn(refusal.to_string());
            }
        }
    }

    /// A sentence for each host that a command of this workspace was kept from.
    pub fn refusals(&self) -> Vec<String> {
        lock(&self.refusals).values().map(ToString::to_string).collect()
    }

    pub(super) async fn start(&self, config: &Config, cancel: &CancellationToken) -> Result<Option<Arc<Link>>> {
        let Some(slot) = &self.slot else { return Ok(None) };
        {
            let mut state = lock(&self.state);
            if state.link.take_if(|link| link.tunnel.closed().is_cancelled()).is_some() {
                // Only `Workspace::set_up` can fill new services, so the step has to begin again.
                state.is_broken = true;
                bail!(relay_lost());
            }
            if state.link.is_some() {
                return Ok(state.link.clone());
            }
        }
        let began = Instant::now();
        let started = slot.start(cancel).await;
        let link = Arc::new(started.inspect_err(|error| self.show_log(&Problem::from_error(error)))?);
        if !config.services.is_empty() {
            let names: Vec<&String> = config.services.keys().collect();
            self.events.info(format!("Started {} in {}", text::some_of(&names, 8), text::duration(began.elapsed())));
        }
        lock(&self.state).link = Some(link.clone());
        Ok(Some(link))
    }

    /// Logs the output of `problem`, unless that was done for the same cause.
    fn show_log(&self, problem: &Problem) {
        let mut shown = lock(&self.shown);
        if problem.output.trim().is_empty() || shown.contains(&problem.cause) {
            return;
        }
        shown.push(problem.cause.clone());
        self.events.warn(format!("{}. The end of its log:", problem.cause));
        let lines: Vec<&str> = problem.output.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(LOGGED_LINES)..] {
            self.events.info(format!("  {line}"));
        }
    }

    /// Says which service has ended, if one has.
    pub(super) async fn ended_service(&self) -> Option<Problem> {
        lock(&self.state).link.as_ref()?;
        let problem = self.slot.as_ref()?.ended_service().await?;
        self.show_log(&problem);
        Some(problem)
    }

    pub(super) async fn needs_repair(&self) -> bool {
        let is_broken = {
            let state = lock(&self.state);
            state.is_broken || state.link.as_ref().is_some_and(|link| link.tunnel.closed().is_cancelled())
        };
        is_broken || self.ended_service().await.is_some()
    }

    /// Whether checks on `tree` would find the services as a new clone's are.
    pub(super) fn is_fresh_for(&self, tree: Oid) -> bool {
        let state = lock(&self.state);
        !state.is_used && state.filled_from.is_none_or(|filled_from| filled_from == tree)
    }

    /// Notes that the `init` commands of `tree` are about to run. Returns `false` if some have run already.
    pub(super) fn begin_filling(&self, tree: Oid) -> bool {
        let mut state = lock(&self.state);
        let is_empty = state.filled_from.is_none();
        state.filled_from.get_or_insert(tree);
        is_empty
    }

    /// While this is set, the next setup starts the network anew.
    pub(super) fn set_broken(&self, is_broken: bool) {
        lock(&self.state).is_broken = is_broken;
    }

    pub(super) async fn stop(&self) -> Result<()> {
        if let Some(slot) = &self.slot {
            // If this fails, it must be tried again before the services are trusted.
            self.set_broken(true);
            slot.stop().await?;
        }
        self.forget();
        Ok(())
    }

    /// Call this when the network is gone.
    pub(super) fn forget(&self) {
        *lock(&self.state) = State::default();
    }
}

impl Session {
    /// Awaits a command. If the relay is lost meanwhile, this cancels `stop`, and the command's end means nothing.
    pub async fn watch<T>(&self, stop: CancellationToken, run: impl Future<Output = Result<T>>) -> Result<T> {
        let Some((link, _)) = &self.0 else { return run.await };
        let closed = link.tunnel.closed();
        let stop_without_relay = async {
            closed.cancelled().await;
            stop.cancel();
            pending().await
        };
        let ended = tokio::select! {
            ended = run => ended?,
            never = stop_without_relay => never,
        };
        if closed.is_cancelled() {
            bail!(relay_lost());
        }
        Ok(ended)
    }
}

fn relay_lost() -> Unavailable {
    Unavailable::new("the relay of the slot's network has ended")
}
