//! Finds the assertions of each language and test framework.

use super::language::Language;
use super::node::{Node, fold, is_name};
use super::strength::{Strength, fails_go_test, is_raising, of_call, of_condition};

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
