//! The harness: a sealed scratch project, and verbs that keep a scenario short.
//!
//! ```ignore
//! let p = Project::new();
//! p.check("fast", "test ! -e broken");
//! p.agent("echo > broken; finish_story");
//! p.prd("a", 2);
//! p.once().exits(1);
//! p.assert_state("a", "failed");
//! ```
//!
//! Scripts are POSIX sh, with the functions of `verbs.sh`.

mod browser;
mod daemon;
#[cfg(target_os = "linux")]
mod disk;
mod git;
mod github;
mod leftovers;
#[cfg(feature = "kubernetes")]
mod pods;
mod project;
mod proxy;
mod queue;
mod random;
mod scripts;
mod small_image;
mod web_server;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use daemon::{Daemon, Run};
#[cfg(target_os = "linux")]
pub use disk::Disk;
pub use git::Repo;
pub use github::{GITHUB_TOKEN, GitHub};
pub use leftovers::docker;
pub use nix::sys::signal::Signal;
#[cfg(feature = "kubernetes")]
pub use pods::InPods;
pub use project::{Project, TEST_IMAGE};
pub use proxy::EngineProxy;
pub use queue::stories;
pub use random::{SeededRng, seeds};
pub use serde_json::{Value, json};
pub use small_image::SmallImage;
pub use web_server::{WebServer, respond};

/// Generous, since it only bounds a test that is already failing.
pub const DEADLINE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(DEADLINE, condition), "gave up waiting until {what}");
}

pub fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
    true
}

/// Looks for a key word, ignoring case. Exact wording is pinned only in `snapshots.rs`.
pub fn mentions(text: &str, word: &str) -> bool {
    text.to_lowercase().contains(&word.to_lowercase())
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(mentions(text, word), "`{word}` is missing from:\n{text}");
    }
}

/// Fails if a generated file of the manual is out of date. With `RALPHD_WRITE_DOCS` set, it writes the file instead.
#[track_caller]
pub fn assert_generated(path: &str, text: &str) {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("RALPHD_WRITE_DOCS").is_some() {
        std::fs::write(&file, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == text,
        "{path} is out of date; run `RALPHD_WRITE_DOCS=1 cargo test --test it reference_is_current`, and commit it"
    );
}
