//! Points at which a debug build can be made to crash. Release builds ignore them.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::getpid;

static SETTING: LazyLock<String> =
    LazyLock::new(|| std::env::var("RALPHD_FAILPOINT").ok().filter(|_| cfg!(debug_assertions)).unwrap_or_default());

/// With `RALPHD_FAILPOINT=<name>[:<n>]`, dies by SIGKILL at the n-th hit.
pub fn hit(name: &str) {
    static HITS: AtomicUsize = AtomicUsize::new(0);
    let (wanted, nth) = SETTING.split_once(':').unwrap_or((&SETTING, "1"));
    if wanted == name && nth.parse() == Ok(HITS.fetch_add(1, Ordering::Relaxed) + 1) {
        let _ = kill(getpid(), Signal::SIGKILL);
        std::process::abort();
    }
}

/// With `RALPHD_FAILPOINT=panic:<slug>`, panics in that PRD's job.
pub fn panic_in(slug: &str) {
    assert!(SETTING.strip_prefix("panic:") != Some(slug), "failpoint in {slug}");
}
