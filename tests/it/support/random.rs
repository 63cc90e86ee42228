use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// Repeatable random choices, for scenarios that are too slow for proptest to shrink.
pub struct SeededRng(TestRng);

/// The seeds from 1 to `default_count`, or to `RALPHD_TEST_SEEDS` if that is set.
pub fn seeds(default_count: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("RALPHD_TEST_SEEDS").map_or(default_count, |count| count.parse().unwrap());
    (1..=count).inspect(|seed| eprintln!("seed {seed}"))
}

impl SeededRng {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// The sleep only varies how processes interleave. No assertion may depend on it.
    pub fn sleep_up_to_millis(&mut self, max: usize) {
        std::thread::sleep(Duration::from_millis(self.below(max) as u64));
    }
}
