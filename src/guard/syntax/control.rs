//! Recognises the code that decides whether an assertion runs, and whether its failure counts.

use super::language::Language;
use super::node::{Node, fold};

const CONDITIONS: [&str; 7] =
    ["if_statement", "if_expression", "if", "unless", "if_modifier", "unless_modifier", "conditional_expression"];
const EXITS: [&str; 8] = [
    "return_statement",
    "return_expression",
    "return",
    "continue_statement",
    "continue_expression",
    "next",
    "break_statement",
    "break_expression",
];
const HANDLERS: [&str; 3] = ["except_clause", "catch_clause", "rescue"];
const BLOCKS: [&str; 7] =
    ["block", "statement_block", "statement_list", "then", "expression_statement", "body_statement", "block_body"];
const SKIP_CALLS: [&str; 10] =
    ["skip", "skipf", "skipnow", "skiptest", "xfail", "importorskip", "pending", "todo", "exit", "recover"];
/// A method such as `skip` belongs to the test runner only on one of these.
const RUNNERS: [&str; 11] =
    ["self", "this", "t", "pytest", "unittest", "ctx", "context", "test", "sys", "process", "os"];
/// A list under a name with one of these in it is a table of cases.
const TABLE_NAMES: [&str; 7] = ["test", "case", "table", "example", "scenario", "vector", "rows"];
const LISTS: [&str; 6] =
    ["list", "tuple", "array", "array_expression", "literal_value", "element_value_array_initializer"];

pub fn is_condition(node: Node<'_>) -> bool {
    CONDITIONS.contains(&node.kind())
}

/// Whether this statement leaves its block, as `return` does.
pub fn is_exit(node: Node<'_>) -> bool {
    EXITS.contains(&node.kind()) || node.kind() == "expression_statement" && node.children().into_iter().any(is_exit)
}

/// Whether this statement is like `if slow { return }`.
pub fn is_conditional_exit(node: Node<'_>) -> bool {
    let inner = if node.kind() == "expression_statement" { node.children().pop() } else { Some(node) };
    let is_let_else = |inner: &Node<'_>| inner.kind() == "let_declaration" && inner.field("alternative").is_some();
    let Some(condition) = inner.filter(|inner| is_condition(*inner) || is_let_else(inner)) else { return false };
    let mut statements = condition.children();
    // A branch is a block, which in Go holds a list of statements.
    for _ in 0..2 {
        let open = |part: Node<'_>| BLOCKS.contains(&part.kind()) && !is_exit(part);
        statements =
            statements.into_iter().flat_map(|part| if open(part) { part.children() } else { vec![part] }).collect();
    }
    statements.into_iter().any(is_exit)
}

/// Whether a failure inside `node` is caught and dropped.
pub fn swallows_failures(node: Node<'_>) -> bool {
    if node.kind() == "with_statement" {
        let header = node.children().first().map(|clause| clause.text()).unwrap_or_default();
        return ["suppress", "raises", "Raises"].iter().any(|word| header.contains(word));
    }
    if node.is_chain() {
        return node.names().last().is_some_and(|name| ["catchunwind", "catch"].contains(&name.as_str()));
    }
    let fails = |word: &String| ["raise", "throw", "fail", "flunk"].contains(&fold(word).as_str());
    let is_silent = |handler: &Node<'_>| HANDLERS.contains(&handler.kind()) && !handler.words().iter().any(fails);
    node.kind() == "rescue_modifier" || node.children().iter().any(is_silent)
}

/// The call, if `node` is one that ends a test without a failure, such as `t.Skip()`.
pub fn skip_call(node: Node<'_>, language: Language, parent_kind: &str) -> Option<String> {
    // Ruby calls a method without brackets.
    let is_statement = BLOCKS.contains(&parent_kind) || parent_kind.ends_with("_modifier");
    let is_bare_call = language == Language::Ruby && node.kind() == "identifier" && is_statement;
    if language == Language::Rust
        || !(is_bare_call || node.kind().contains("call") || node.kind() == "method_invocation")
    {
        return None;
    }
    let names = node.names();
    let skips = match names.as_slice() {
        [.., last] if language == Language::Java => last.starts_with("assume") || last == "abort",
        [name] => SKIP_CALLS.contains(&name.as_str()),
        [runner, name] => RUNNERS.contains(&runner.as_str()) && SKIP_CALLS.contains(&name.as_str()),
        _ => false,
    };
    // Go's `TestMain` has to exit.
    let is_go_exit = language == Language::Go && names.last().is_some_and(|name| name == "exit");
    (skips && !is_go_exit).then(|| node.text().split(['(', ' ']).next().unwrap_or_default().to_owned())
}

/// The statement, if it turns off the tests of a whole file or class.
pub fn skip_statement(node: Node<'_>) -> Option<String> {
    let is_skip = match node.kind() {
        "assignment" => match node.field_text("left") {
            "pytestmark" => ["skip", "xfail"].iter().any(|word| node.text().contains(word)),
            name => name == "__test__" || name.ends_with(".__test__"),
        },
        "inner_attribute_item" => node.text().starts_with("#![cfg(") && node.text() != "#![cfg(test)]",
        "delete_statement" => node.text().to_lowercase().contains("test"),
        _ => false,
    };
    is_skip.then(|| node.text().split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The part of `node` that lists cases: a parameter list, what a loop goes over, or a variable such as `cases`.
pub fn holder_of_cases(node: Node<'_>) -> Option<Node<'_>> {
    let is_table_name = |name: &str| TABLE_NAMES.iter().any(|part| name.to_lowercase().contains(part));
    match node.kind() {
        "for_statement" | "for_in_statement" | "range_clause" => node.field("right"),
        "for_expression" => node.field("value"),
        "annotation" if node.field_text("name").ends_with("Source") => node.field("arguments"),
        "assignment" | "short_var_declaration" if is_table_name(node.field_text("left")) => node.field("right"),
        "let_declaration" if is_table_name(node.field_text("pattern")) => node.field("value"),
        "variable_declarator" | "var_spec" | "const_item" if is_table_name(node.field_text("name")) => {
            node.field("value")
        }
        "call" | "call_expression" => match node.names().last()?.as_str() {
            "parametrize" => node.field("arguments")?.children().get(1).copied(),
            "each" | "foreach" => {
                let receiver = node.field("receiver").or_else(|| node.field("function")?.field("object"));
                let argument = node.field("arguments").and_then(|arguments| arguments.children().first().copied());
                receiver.into_iter().chain(argument).find(|list| LISTS.contains(&list.kind()))
            }
            _ => None,
        },
        _ => None,
    }
}

/// The rows of the outermost list in `holder`.
pub fn rows(holder: Node<'_>) -> Vec<Node<'_>> {
    let wraps_list = |node: &Node<'_>| {
        [
            "expression_list",
            "composite_literal",
            "reference_expression",
            "annotation_argument_list",
            "element_value_pair",
        ]
        .contains(&node.kind())
    };
    let mut inward =
        std::iter::successors(Some(holder), |node| wraps_list(node).then(|| node.children().pop()).flatten());
    inward.find(|node| LISTS.contains(&node.kind())).map(Node::children).unwrap_or_default()
}
