//! Points at which a debug build can be made to crash. Release builds ignore them.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::getpid;

static SETTING: LazyLock<String> = LazyLock::new(|| {
    if cfg!(debug_assertions) { std::env::var("RALPHD_FAILPOINT").unwrap_or_default() } else { String::new() }
});

/// With `RALPHD_FAILPOINT=<name>[:<n>]`, kills this process with SIGKILL at the n-th hit of `name`.
pub fn hit(name: &str) {
    static HITS: AtomicUsize = AtomicUsize::new(0);
    let (wanted, fatal_hit) = SETTING.split_once(':').unwrap_or((&SETTING, "1"));
    if wanted != name {
        return;
    }
    let hits = HITS.fetch_add(1, Ordering::Relaxed) + 1;
    if fatal_hit.parse() == Ok(hits) {
        let _ = kill(getpid(), Signal::SIGKILL);
        std::process::abort();
    }
}

/// With `RALPHD_FAILPOINT=panic:<slug>`, panics in that PRD's job.
pub fn panic_in(slug: &str) {
    assert!(SETTING.strip_prefix("panic:") != Some(slug), "failpoint in {slug}");
}
