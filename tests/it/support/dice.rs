use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// Seeded choices, for scenarios that are too slow to shrink.
pub struct Dice(TestRng);

/// The first few seeds, or as many as `RALPHD_TEST_SEEDS` asks for.
pub fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("RALPHD_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap());
    (1..=count).inspect(|seed| eprintln!("seed {seed}"))
}

impl Dice {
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

    /// Only varies the interleaving; no assertion may depend on it.
    pub fn dawdle(&mut self, most_millis: usize) {
        std::thread::sleep(Duration::from_millis(self.below(most_millis) as u64));
    }
}
