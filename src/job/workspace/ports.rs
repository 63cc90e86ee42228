//! Keeps checks on the host from failing each other over a port.
//!
//! Checks run side by side, until one fails because a port is taken. From then on they take turns.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use regex::Regex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::config::MAX_WORKERS;

const ALL_PERMITS: u32 = MAX_WORKERS as u32;

static PORT_IS_TAKEN: LazyLock<Regex> = LazyLock::new(|| {
    let signs = r"(?i)EADDRINUSE|AddrInUse|address (is )?(already )?in use|port \S+ (is|was) (already )?in use|:\d+\S* is already used";
    Regex::new(signs).expect("the pattern is valid")
});

pub struct PortTurns {
    permits: Semaphore,
    is_one_at_a_time: AtomicBool,
}

impl Default for PortTurns {
    fn default() -> Self {
        Self { permits: Semaphore::new(MAX_WORKERS), is_one_at_a_time: AtomicBool::new(false) }
    }
}

impl PortTurns {
    /// Waits until a check may run. It holds the result meanwhile.
    pub(super) async fn wait(&self) -> Option<SemaphorePermit<'_>> {
        let needed = if self.is_one_at_a_time.load(Ordering::Relaxed) { ALL_PERMITS } else { 1 };
        self.permits.acquire_many(needed).await.ok()
    }

    /// Makes checks take turns from now on. Returns whether that is new.
    pub(super) fn take_turns(&self) -> bool {
        !self.is_one_at_a_time.swap(true, Ordering::Relaxed)
    }
}

pub(super) fn says_port_is_taken(output: &str) -> bool {
    PORT_IS_TAKEN.is_match(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_port_is_known_in_the_words_of_common_tools() {
        for output in [
            "OSError: [Errno 98] Address already in use",
            "Error: listen EADDRINUSE: address already in use :::3000",
            "listen tcp :8080: bind: address already in use",
            "Os { code: 98, kind: AddrInUse",
            "Error: Port 5173 is already in use",
            "Web server failed to start. Port 8080 was already in use.",
            "Error: http://localhost:3000 is already used, make sure that nothing is running",
        ] {
            assert!(says_port_is_taken(output), "{output}");
        }
        assert!(!says_port_is_taken("error: the name `port` is already in use"));
    }
}
