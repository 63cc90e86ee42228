//! How much an assertion demands, going by its matcher and its operators.

use super::node::{fold, is_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// It cannot fail.
    Vacuous,
    /// Nearly any value passes, as with "is not null".
    Weak,
    /// It checks a part or a bound of the value.
    Partial,
    Exact,
}

/// Parts of the names of matchers.
const WEAK_MATCHERS: [&str; 15] = [
    "notnull",
    "notnone",
    "notnil",
    "tobedefined",
    "instance",
    "kindof",
    "notequal",
    "assertne",
    "notempty",
    "exist",
    "notthrow",
    "nothingraised",
    "respond",
    "notsame",
    "notzero",
];
const PARTIAL_MATCHERS: [&str; 25] = [
    "contain",
    "include",
    "match",
    "greater",
    "less",
    "close",
    "almost",
    "indelta",
    "inepsilon",
    "within",
    "with",
    "length",
    "size",
    "regex",
    "above",
    "below",
    "between",
    "operator",
    "property",
    "positive",
    "subset",
    "oneof",
    "approx",
    "like",
    "countequal",
];
const WHOLE_PARTIAL_MATCHERS: [&str; 8] =
    ["tobecalled", "assertcalledonce", "assertin", "assertnotin", "len", "tohavebeencalled", "assertcalled", "isin"];
const BOOLEAN_MATCHERS: [&str; 13] = [
    "assert",
    "debugassert",
    "propassert",
    "refute",
    "asserttrue",
    "assertfalse",
    "ok",
    "true",
    "false",
    "tobetruthy",
    "tobefalsy",
    "betruthy",
    "truthy",
];
const RAISING_MATCHERS: [&str; 5] = ["raise", "throw", "reject", "warns", "panics"];
const BROAD_ERRORS: [&str; 6] =
    ["Exception", "BaseException", "Throwable", "Error", "StandardError", "RuntimeException"];
/// An argument with one of these stands for many values, or is only a part of the result.
const PARTIAL_WORDS: [&str; 18] = [
    "approx",
    "any",
    "anything",
    "anyint",
    "anystring",
    "objectcontaining",
    "arraycontaining",
    "stringcontaining",
    "len",
    "length",
    "size",
    "count",
    "abs",
    "round",
    "contains",
    "includes",
    "startswith",
    "hasprefix",
];
const WEAK_WORDS: [&str; 9] =
    ["isinstance", "instanceof", "typeof", "isok", "issome", "iserr", "callable", "hasattr", "isa?"];

pub fn is_raising(name: &str) -> bool {
    RAISING_MATCHERS.iter().any(|part| name.contains(part))
}

pub fn fails_go_test(names: &[String]) -> bool {
    let [receiver, .., method] = names else { return false };
    ["error", "errorf", "fatal", "fatalf", "fail", "failnow"].contains(&method.as_str())
        && !["fmt", "err", "errors"].contains(&receiver.as_str())
}

pub fn of_call(names: &[String], arguments: &[Vec<String>]) -> Strength {
    // Testify takes the test as its first argument.
    let arguments = if arguments.first().is_some_and(|first| *first == ["t"]) { &arguments[1..] } else { arguments };
    let words = arguments.concat();
    let last = names.last().map(String::as_str).unwrap_or_default();
    let is_negated = names.iter().any(|name| ["not", "notto", "tonot"].contains(&name.as_str()))
        || ["refute", "wont"].iter().any(|start| last.starts_with(start) && last != *start);
    // As in `mock.assert_called_with(1)`, whose arguments may well be constants.
    let has_subject_in_front =
        !["self", "assert", "expect", "require"].iter().any(|start| names[0].starts_with(start)) && names[0] != "t";
    let has_matcher = |parts: &[&str]| names.iter().any(|name| parts.iter().any(|part| name.contains(part)));

    if ["fail", "flunk", "panic", "unreachable"].contains(&last) || fails_go_test(names) && names[0] == "t" {
        Strength::Exact
    } else if BOOLEAN_MATCHERS.contains(&last) && !arguments.is_empty() {
        // JUnit 4 has the message in front.
        let condition = arguments.iter().find(|words| words.iter().any(|word| is_name(word))).unwrap_or(&arguments[0]);
        of_condition(condition, last.contains("false") || last == "refute")
    } else if names == ["expect"] || names == ["assertthat"] && arguments.len() == 1 {
        Strength::Vacuous
    } else if has_matcher(&["thrownby"]) {
        of_raising(&words)
    } else if is_negated || has_matcher(&WEAK_MATCHERS) || ["bea", "bean", "a", "an"].contains(&last) {
        Strength::Weak
    } else if has_matcher(&RAISING_MATCHERS) {
        of_raising(&words)
    } else if is_constant(&words) && !has_subject_in_front || matches!(arguments, [one, other, ..] if one == other) {
        Strength::Vacuous
    } else {
        let is_exact =
            ["exactly", "snapshot", "calledwith", "calledoncewith", "receive"].iter().any(|part| last.contains(part));
        let is_partial = has_matcher(&PARTIAL_MATCHERS) || WHOLE_PARTIAL_MATCHERS.contains(&last);
        of_words(&words).min(if is_partial && !is_exact { Strength::Partial } else { Strength::Exact })
    }
}

fn of_raising(words: &[String]) -> Strength {
    if words.iter().any(|word| word == "AssertionError") {
        Strength::Vacuous
    } else if words.iter().any(|word| BROAD_ERRORS.contains(&word.as_str())) {
        Strength::Weak
    } else {
        Strength::Exact
    }
}

fn is_constant(words: &[String]) -> bool {
    !words.is_empty() && !words.iter().any(|word| is_name(word) && !["not", "is", "eq", "be"].contains(&word.as_str()))
}

/// The most that an assertion with these arguments can demand.
fn of_words(words: &[String]) -> Strength {
    let has = |list: &[&str]| words.iter().any(|word| list.contains(&fold(word).as_str()));
    if has(&WEAK_WORDS) {
        Strength::Weak
    } else if has(&PARTIAL_WORDS) {
        Strength::Partial
    } else {
        Strength::Exact
    }
}

/// `is_inverted` says that the test fails if the condition holds.
pub fn of_condition(words: &[String], is_inverted: bool) -> Strength {
    let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    let (equal, unequal) = (["==", "===", "is", "equals"], ["!=", "!==", "is not"]);
    let (equal, unequal) = if is_inverted { (&unequal[..], &equal[..]) } else { (&equal[..], &unequal[..]) };
    let (operators, constants) =
        if is_inverted { (["&&", "and"], ["false", "False"]) } else { (["||", "or"], ["true", "True"]) };
    let is_short_cut = |pair: &[String]| {
        pair.iter().any(|word| operators.contains(&word.as_str()))
            && pair.iter().any(|word| constants.contains(&word.as_str()))
    };
    let has_equal_sides =
        words.iter().position(|word| equal.contains(&word.as_str())).is_some_and(|at| words[..at] == words[at + 1..]);
    let is_not = words.windows(2).any(|pair| pair == ["is", "not"]);
    let has_open_bound = words.windows(2).any(|pair| pair[0] == ">=" && pair[1] == "0");

    if words == ["False"] || words == ["false"] && !is_inverted {
        Strength::Exact
    } else if is_constant(words) || has_equal_sides || words.windows(2).any(is_short_cut) {
        Strength::Vacuous
    } else if has_open_bound || is_not || has(unequal) && !has(equal) {
        Strength::Weak
    } else if has(equal) || has(&["DeepEqual", "Equal", "Is"]) {
        of_words(words)
    } else {
        of_words(words).min(Strength::Partial)
    }
}
