//! Adds up the tokens and the money of one agent run, and knows when it has spent what it may.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use crate::config::Config;
use crate::sync::lock;
use crate::usage::{Tokens, Usage};

/// A limit that a run has reached. Its text continues a sentence that starts with "the run".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    Tokens(u64),
    Money,
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(limit) => write!(f, "used up its {limit} tokens (limits.tokens_per_run)"),
            Self::Money => f.write_str("reached its cost limit"),
        }
    }
}

#[derive(Default)]
struct Requests {
    /// What each request under way has used so far, by a number of its own.
    running: BTreeMap<u64, Usage>,
    ended: Usage,
}

pub struct Meter {
    config: Arc<Config>,
    /// The model that was asked for. Its price counts if the model that answers has none.
    model: Option<String>,
    budget_usd: Option<f64>,
    requests: Mutex<Requests>,
    reached: OnceLock<Cap>,
    first_answering_model: OnceLock<String>,
}

impl Meter {
    pub fn new(config: Arc<Config>, model: Option<String>, budget_usd: Option<f64>) -> Self {
        Self {
            config,
            model,
            budget_usd,
            requests: Mutex::default(),
            reached: OnceLock::new(),
            first_answering_model: OnceLock::new(),
        }
    }

    /// The cost is `None` if no model that answered has a price.
    pub fn usage(&self) -> Usage {
        let requests = lock(&self.requests);
        let mut total = requests.ended;
        for usage in requests.running.values() {
            total += *usage;
        }
        total
    }

    /// The cost of the requests that are over. It never goes down, as an estimate can.
    pub fn settled_cost(&self) -> Option<f64> {
        lock(&self.requests).ended.cost_usd
    }

    /// Some CLIs do not say which model they chose.
    pub fn answering_model(&self) -> Option<String> {
        self.first_answering_model.get().cloned()
    }

    /// The limit for which a request was refused.
    pub fn reached(&self) -> Option<Cap> {
        self.reached.get().copied()
    }

    /// The run's usage, given what its CLI has reported. Each figure is the higher of the two counts, since a CLI
    /// misses the requests of the programs that it starts, and reports nothing if it is killed.
    pub fn complete(&self, reported: Usage, model: Option<&str>) -> Usage {
        let counted = self.usage();
        let cost_usd = match (reported.cost_usd.filter(|cost| *cost > 0.0), counted.cost_usd) {
            (Some(reported), Some(counted)) => Some(reported.max(counted)),
            (Some(cost), None) | (None, Some(cost)) => Some(cost),
            (None, None) => {
                let tokens =
                    Tokens { input: reported.input_tokens, output: reported.output_tokens, ..Tokens::default() };
                self.cost(tokens, model).filter(|_| reported.total_tokens() > 0).or(reported.cost_usd)
            }
        };
        Usage {
            input_tokens: reported.input_tokens.max(counted.input_tokens),
            output_tokens: reported.output_tokens.max(counted.output_tokens),
            cost_usd,
        }
    }

    fn cost(&self, tokens: Tokens, model: Option<&str>) -> Option<f64> {
        let price = [model, self.model.as_deref()].into_iter().flatten().find_map(|name| self.config.price_of(name))?;
        Some(price.of(tokens))
    }

    pub(super) fn refuse_if_spent(&self) -> Option<Cap> {
        let usage = self.usage();
        let tokens = self.config.limits.tokens_per_run.filter(|limit| usage.total_tokens() >= *limit);
        let is_out_of_money = self.budget_usd.zip(usage.cost_usd).is_some_and(|(budget, cost)| cost >= budget);
        let cap = tokens.map(Cap::Tokens).or(is_out_of_money.then_some(Cap::Money))?;
        Some(*self.reached.get_or_init(|| cap))
    }

    /// Replaces what is known about one request.
    pub(super) fn record(&self, request: u64, tokens: Tokens, model: Option<&str>) {
        if let Some(model) = model {
            self.first_answering_model.get_or_init(|| model.to_owned());
        }
        let usage = Usage { cost_usd: self.cost(tokens, model), ..tokens.to_usage() };
        lock(&self.requests).running.insert(request, usage);
    }

    pub(super) fn end(&self, request: u64) {
        let mut requests = lock(&self.requests);
        if let Some(usage) = requests.running.remove(&request) {
            requests.ended += usage;
        }
    }

    pub(super) fn forget(&self, request: u64) {
        lock(&self.requests).running.remove(&request);
    }
}
