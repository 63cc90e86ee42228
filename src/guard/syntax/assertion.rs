//! Finds assertions, and says how much each one demands.

use super::language::Language;
use super::node::{Node, fold, is_name, is_number};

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

pub struct Assertion {
    pub line: usize,
    pub text: String,
    pub words: Vec<String>,
    /// `None` for a call of a helper that asserts.
    pub strength: Option<Strength>,
    /// Whether it names the condition under which the test fails, as Go's `if` does.
    pub is_inverted: bool,
    /// Why its failure cannot fail the test.
    pub mask: Option<&'static str>,
    /// How many conditions decide whether it runs.
    pub conditions: usize,
}

/// Parts of the names of matchers. The first list that has a match decides.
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
/// What the `t` of Node's test runners has beside assertions.
const NOT_ASSERTIONS: [&str; 10] =
    ["test", "end", "plan", "log", "comment", "teardown", "skip", "todo", "mock", "context"];

impl Assertion {
    /// The assertion that `node` is, if it is one.
    pub fn read(node: Node<'_>, language: Language) -> Option<Self> {
        if node.kind() == "assert_statement" {
            let condition = node.children().first()?.words();
            return Some(Self::new(node, Some(of_condition(&condition, false)), condition));
        }
        if language == Language::Go && node.kind() == "if_statement" {
            return Self::read_go_if(node);
        }
        if !node.is_chain() || !is_assertion(&node.names(), language) {
            return None;
        }
        let mut names = node.names();
        // Jest's `expect(a).toBe` checks nothing without a call.
        if node.kind() == "member_expression" && names.last().is_some_and(|name| name.starts_with("to")) {
            return Some(Self::new(node, Some(Strength::Vacuous), node.words()));
        }
        let mut arguments: Vec<Vec<String>> = node.arguments().into_iter().map(Node::words).collect();
        if node.kind() == "macro_invocation" {
            arguments = node.macro_arguments();
        } else if language == Language::Ruby
            && names.last().is_some_and(|name| name.starts_with("to") || name == "notto")
        {
            // In `expect(a).to eq(b)` the matcher is an argument.
            let matcher = node.arguments().pop()?;
            names.extend(if matcher.kind() == "binary" { vec!["operator".to_owned()] } else { matcher.names() });
        }
        Some(Self::new(node, Some(of_call(&names, &arguments)), node.words()))
    }

    pub fn new(node: Node<'_>, strength: Option<Strength>, words: Vec<String>) -> Self {
        let text = node.text().to_owned();
        Self { line: node.line(), text, words, strength, is_inverted: false, mask: None, conditions: 0 }
    }

    /// `if got != want { t.Errorf(...) }`.
    fn read_go_if(node: Node<'_>) -> Option<Self> {
        let statements = node.field("consequence")?.children().into_iter().flat_map(Node::children);
        let mut calls = statements.flat_map(Node::children);
        if !calls.any(|call| call.is_chain() && fails_go_test(&call.names())) {
            return None;
        }
        let condition = node.field("condition")?;
        let words = [node.field("initializer").map(Node::words).unwrap_or_default(), condition.words()].concat();
        let strength = of_condition(&condition.words(), true);
        Some(Self {
            is_inverted: true,
            text: format!("if {}", condition.text()),
            ..Self::new(node, Some(strength), words)
        })
    }

    pub fn is_about_raising(&self) -> bool {
        self.words.iter().any(|word| is_name(word) && is_raising(&fold(word)))
    }

    /// How many other ways to pass it offers, less the number of further things that it demands.
    pub fn leniency(&self) -> isize {
        let count = |operators: [&str; 2]| {
            self.words.iter().filter(|word| operators.contains(&word.as_str())).count().cast_signed()
        };
        let balance = count(["or", "||"]) - count(["and", "&&"]);
        let wildcards = if self.words.iter().any(|word| word == "matches") { count(["_", ".."]) } else { 0 };
        wildcards + if self.is_inverted { -balance } else { balance }
    }
}

fn is_raising(name: &str) -> bool {
    RAISING_MATCHERS.iter().any(|part| name.contains(part))
}

fn fails_go_test(names: &[String]) -> bool {
    let [receiver, .., method] = names else { return false };
    ["error", "errorf", "fatal", "fatalf", "fail", "failnow"].contains(&method.as_str())
        && !["fmt", "err", "errors"].contains(&receiver.as_str())
}

fn is_assertion(names: &[String], language: Language) -> bool {
    let (Some(first), Some(last)) = (names.first(), names.last()) else { return false };
    // This only groups other assertions.
    if last == "assertall" {
        return false;
    }
    let has = |starts: &[&str]| names.iter().any(|name| starts.iter().any(|start| name.starts_with(start)));
    let is_own = match language {
        Language::Python => {
            ["pytest", "self"].contains(&first.as_str()) && ["raises", "warns", "fail"].contains(&last.as_str())
        }
        Language::JavaScript => {
            let is_of_runner = first == "t" && names.len() > 1 && !NOT_ASSERTIONS.contains(&names[1].as_str());
            is_of_runner || names.iter().any(|name| ["expect", "should"].contains(&name.as_str()))
        }
        Language::Rust => has(&["debugassert", "propassert"]) || ["panic", "unreachable"].contains(&first.as_str()),
        Language::Go => first == "require" || (first == "t" && fails_go_test(names)),
        Language::Java => ["fail", "verify"].contains(&first.as_str()),
        Language::Ruby => {
            has(&["refute", "must", "wont", "should", "flunk"]) || ["expect", "isexpected"].contains(&first.as_str())
        }
    };
    is_own
        || names.iter().any(|name| name.starts_with("assert") && !name.starts_with("assertion"))
        || (first == "assertions" && names.len() > 1)
}

fn of_call(names: &[String], arguments: &[Vec<String>]) -> Strength {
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
fn of_condition(words: &[String], is_inverted: bool) -> Strength {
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
