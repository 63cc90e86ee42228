//! Tells whether a changed command line still checks all that it checked.

use std::sync::LazyLock;

use regex::Regex;

use crate::guard::change::without;
use crate::text::pattern;

/// Flags of common tools that make a run stricter, or that change only what it prints.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^-(v+|q|ra|race|count=1|shuffle=on|cover\S*|W(all|extra|error|pedantic|shadow|conversion))$",
        r"|^--(strict|durations|cov$|cov=|cov-report|cov-branch|coverage$|color|verbose|locked|tb=|all-|workspace|check-leaks)",
    ))
});

pub fn only_harmless_ones_are_added(old: &str, new: &str) -> bool {
    let (before, after) = (old.split_whitespace(), new.split_whitespace());
    let is_harmless =
        |flag: &&str| HARMLESS.is_match(flag) || flag.starts_with("--cov-fail-under") && !old.contains("fail-under");
    without(before.clone(), after.clone(), |word| *word).is_empty()
        && without(after, before, |word| *word).iter().all(is_harmless)
}
