//! What a model's tokens cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Config;
use crate::usage::Tokens;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of input, which is required.
    pub input: f64,
    /// The price of output, which is required.
    pub output: f64,
    /// The price of input that is read from the cache. By default it is that of `input`.
    #[serde(alias = "cached_input")]
    pub cache_read: Option<f64>,
    /// The price of input that is written to the cache. By default it is that of `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    pub fn of(&self, tokens: Tokens) -> f64 {
        let parts = [
            (tokens.input, self.input),
            (tokens.output, self.output),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
        ];
        parts.iter().map(|(count, price)| *count as f64 * price).sum::<f64>() / 1e6
    }
}

impl Config {
    /// The price under the longest name that `model` starts with, since providers add a date to a model's name.
    /// A provider in front, as in `openai/gpt-5`, does not count.
    pub fn price_of(&self, model: &str) -> Option<Price> {
        let bare = |name: &str| name.rsplit('/').next().unwrap_or(name).to_lowercase();
        let matching = self.prices.iter().filter(|(name, _)| bare(model).starts_with(&bare(name)));
        matching.max_by_key(|(name, _)| bare(name).len()).map(|(_, price)| *price)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_name_gives_the_price() {
        let text = "[prices]\nbig = { input = 2, output = 10, cache_read = 1 }\nbig-mini = { input = 1, output = 1 }";
        let config: Config = toml::from_str(text).unwrap();
        let tokens = Tokens { input: 1_000_000, output: 100_000, cache_read: 500_000, cache_write: 250_000 };
        let cost = |model| config.price_of(model).map(|price| price.of(tokens));
        assert_eq!([cost("maker/big-2026"), cost("big-mini-2026"), cost("small")], [Some(4.0), Some(1.85), None]);
    }
}
