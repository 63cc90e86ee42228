//! Finds a number in an assertion that now lets more values pass.

use super::Assertion;
use super::node::{fold, is_number};

/// Whether `new` differs from `old` by a wider bound or tolerance.
pub fn has_wider_bound(old: &Assertion, new: &Assertion) -> bool {
    if old.words.len() != new.words.len() {
        return false;
    }
    let number = |word: &String| is_number(word).then(|| word.replace('_', "").parse::<f64>().ok()).flatten();
    let is_wider = |(index, (before, after)): (usize, (&String, &String))| match (number(before), number(after)) {
        (Some(before), Some(after)) if before != after => is_upper_bound(new, index) == Some(after > before),
        _ => false,
    };
    old.words.iter().zip(&new.words).enumerate().any(is_wider)
}

/// Whether a larger number at `index` lets more values pass. `None` if that number is no bound.
fn is_upper_bound(assertion: &Assertion, index: usize) -> Option<bool> {
    let words = &assertion.words;
    let before =
        words[..index].iter().rev().find(|word| !["=", ":", "-"].contains(&word.as_str())).map(|word| fold(word));
    let is_last = index + 1 == words.len();
    let has = |parts: &[&str]| words.iter().any(|word| parts.iter().any(|part| fold(word).contains(part)));
    let is_upper = match before.as_deref()? {
        "<" | "<=" => !assertion.is_inverted,
        ">" | ">=" => assertion.is_inverted,
        "delta" | "abs" | "rel" | "epsilon" | "atol" | "rtol" | "bewithin" | "within" | "offset" => true,
        "places" => false,
        _ if !is_last => return None,
        _ if has(&["tobecloseto"]) && is_number(&words[index - 1]) => false,
        _ if has(&["less", "below", "indelta", "inepsilon"]) => true,
        _ if has(&["greater", "above"]) => false,
        // JUnit takes a tolerance after the two values.
        _ if words[0] == "assertEquals" && is_number(&words[1]) && words[index].contains(['.', 'e']) => true,
        _ => return None,
    };
    Some(is_upper)
}
