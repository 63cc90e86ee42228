//! The tokens and money that agent runs have used.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// This includes cached input.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` means that the cost is unknown, which is not the same as free.
    pub cost_usd: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cost_usd = match (self.cost_usd, other.cost_usd) {
            (Some(own), Some(added)) => Some(own + added),
            (own, added) => own.or(added),
        };
    }
}

/// Tokens by what they cost. No token is in two fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    /// The same tokens, at an unknown cost.
    pub fn to_usage(self) -> Usage {
        let input_tokens = self.input.saturating_add(self.cache_read).saturating_add(self.cache_write);
        Usage { input_tokens, output_tokens: self.output, cost_usd: None }
    }
}

impl Usage {
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}
