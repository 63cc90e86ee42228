//! The languages that the guard parses, and how each one defines a test.

use super::node::{Node, fold, is_string};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    JavaScript,
    Rust,
    Go,
    Java,
    Ruby,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Test,
    /// A class, a module or a `describe` block.
    Group,
    Helper,
}

pub struct Definition {
    pub name: String,
    pub role: Role,
    /// What keeps it from running, or from failing.
    pub skips: Vec<String>,
}

/// Words in a decorator, an attribute or an annotation that keep a test from running or from failing.
const SKIP_MARKERS: [&str; 11] = [
    "skip",
    "xfail",
    "expectedfailure",
    "ignore",
    "disabled",
    "enabled",
    "shouldpanic",
    "flaky",
    "pending",
    "todo",
    "fail",
];

impl Language {
    pub fn of(path: &str) -> Option<(Self, tree_sitter::Language)> {
        let (language, grammar) = match path.rsplit_once('.')?.1 {
            "py" => (Self::Python, tree_sitter_python::LANGUAGE),
            "js" | "jsx" | "mjs" | "cjs" => (Self::JavaScript, tree_sitter_javascript::LANGUAGE),
            "ts" | "mts" | "cts" => (Self::JavaScript, tree_sitter_typescript::LANGUAGE_TYPESCRIPT),
            "tsx" => (Self::JavaScript, tree_sitter_typescript::LANGUAGE_TSX),
            "rs" => (Self::Rust, tree_sitter_rust::LANGUAGE),
            "go" => (Self::Go, tree_sitter_go::LANGUAGE),
            "java" => (Self::Java, tree_sitter_java::LANGUAGE),
            "rb" => (Self::Ruby, tree_sitter_ruby::LANGUAGE),
            _ => return None,
        };
        Some((language, grammar.into()))
    }

    /// Whether the usual runners find tests in a file of this name.
    pub fn is_collected(self, path: &str) -> bool {
        let mut parts = path.rsplit('/');
        let name = parts.next().unwrap_or_default();
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        match self {
            Self::Python => stem.starts_with("test") || stem.ends_with("_test"),
            Self::JavaScript => {
                ["test", "spec"].iter().any(|word| stem.ends_with(word)) || parts.any(|name| name == "__tests__")
            }
            Self::Go => {
                stem.ends_with("_test") && !stem.starts_with(['_', '.']) && !parts.any(|name| name == "testdata")
            }
            Self::Java => {
                stem.starts_with("Test") || ["Test", "Tests", "TestCase"].iter().any(|end| stem.ends_with(end))
            }
            Self::Ruby => stem.starts_with("test_") || stem.ends_with("_test") || stem.ends_with("_spec"),
            Self::Rust => true,
        }
    }

    /// What `node` defines. `markers` are the decorators or attributes in front of it.
    pub fn definition(self, node: Node<'_>, markers: &[Node<'_>]) -> Option<Definition> {
        let mut definition = match self {
            Self::Python => python(node),
            Self::JavaScript => javascript(node),
            Self::Rust => rust(node, markers),
            Self::Go => go(node),
            Self::Java => java(node),
            Self::Ruby => ruby(node),
        }?;
        definition.skips.extend(markers.iter().filter_map(|marker| skip_in(*marker)));
        Some(definition)
    }
}

fn named(node: Node<'_>, role: Role) -> Definition {
    Definition { name: node.field_text("name").to_owned(), role, skips: Vec::new() }
}

fn test_or_helper(is_test: bool) -> Role {
    if is_test { Role::Test } else { Role::Helper }
}

/// The marker without its reason, if it is one that skips. Its cases or its title may hold any word.
pub fn skip_in(marker: Node<'_>) -> Option<String> {
    let words: Vec<String> = marker.words().into_iter().filter(|word| !is_string(word)).collect();
    let has_cases = words.iter().any(|word| ["parametrize", "case", "given"].contains(&word.as_str()));
    let skips = |word: &String| match has_cases {
        true => ["skip", "skipif", "xfail"].contains(&word.as_str()),
        false => SKIP_MARKERS.iter().any(|start| fold(word).starts_with(start)),
    };
    let found = words.iter().find(|word| skips(word))?;
    // A condition belongs to the skip, because a wider one skips more often.
    let condition =
        words.iter().skip_while(|word| *word != found).filter(|word| !["reason", "=", "]"].contains(&word.as_str()));
    Some(if has_cases { found.clone() } else { condition.cloned().collect::<Vec<_>>().join(" ") })
}

fn python(node: Node<'_>) -> Option<Definition> {
    let name = node.field_text("name");
    match node.kind() {
        "function_definition" => Some(named(node, test_or_helper(name.starts_with("test")))),
        "class_definition" => {
            let mut class = named(node, Role::Group);
            let bases = node.field_text("superclasses");
            let may_be_collected = name.starts_with("Test") || name.contains("Mixin") || name.contains("Base");
            if !may_be_collected && ["", "()", "(object)"].contains(&bases) {
                class.skips.push("a class that the runner does not collect".to_owned());
            }
            Some(class)
        }
        _ => None,
    }
}

fn javascript(node: Node<'_>) -> Option<Definition> {
    let is_function = |node: Node<'_>| ["arrow_function", "function_expression"].contains(&node.kind());
    match node.kind() {
        "function_declaration" => Some(named(node, Role::Helper)),
        "variable_declarator" if node.field("value").is_some_and(is_function) => Some(named(node, Role::Helper)),
        "call_expression" => block_call(node),
        _ => None,
    }
}

fn ruby(node: Node<'_>) -> Option<Definition> {
    match node.kind() {
        "method" => Some(named(node, test_or_helper(node.field_text("name").starts_with("test_")))),
        "class" | "module" => Some(named(node, Role::Group)),
        "call" if node.field("block").is_some() => block_call(node),
        _ => None,
    }
}

/// A call such as `it("adds", ...)` or `describe.skip(...)`, in JavaScript or in Ruby.
fn block_call(node: Node<'_>) -> Option<Definition> {
    const TESTS: [&str; 5] = ["it", "test", "specify", "scenario", "example"];
    const GROUPS: [&str; 4] = ["describe", "context", "suite", "feature"];
    const MODIFIERS: [&str; 9] = ["skip", "skipif", "runif", "todo", "failing", "fails", "fixme", "pending", "only"];
    const PLAIN: [&str; 7] = ["each", "for", "concurrent", "serial", "sequential", "rspec", "deno"];
    let names = node.names();
    let mut role = None;
    let mut skips = Vec::new();
    for name in &names {
        let known = |name: &str| TESTS.contains(&name) || GROUPS.contains(&name);
        // `xit` skips a test, and `fit` skips all others.
        let bare = name.strip_prefix(['x', 'f']).filter(|rest| known(rest)).unwrap_or(name);
        if known(bare) {
            role = Some(if TESTS.contains(&bare) { Role::Test } else { Role::Group });
        } else if !MODIFIERS.contains(&bare) && !PLAIN.contains(&bare) {
            return None;
        }
        if MODIFIERS.contains(&bare) || bare != name {
            skips.push(if bare != name && name.starts_with('f') { ONLY.to_owned() } else { name.clone() });
        }
    }
    let arguments = node.field("arguments").map(Node::children).unwrap_or_default();
    for option in
        arguments.iter().skip(1).filter(|argument| ["object", "pair", "simple_symbol"].contains(&argument.kind()))
    {
        let words = option.words();
        let words = words.iter().map(|word| word.trim_start_matches(':').replace("focus", ONLY));
        skips.extend(words.filter(|word| MODIFIERS.contains(&word.as_str()) || word == "if"));
    }
    let title = arguments.first().map(|title| title.text().trim_matches(['"', '\'', '`'])).unwrap_or_default();
    Some(Definition { name: title.to_owned(), role: role?, skips })
}

/// The skip of a test that makes the runner leave out all other tests.
pub const ONLY: &str = "only";

fn rust(node: Node<'_>, attributes: &[Node<'_>]) -> Option<Definition> {
    let is_condition = |attribute: &&Node<'_>| attribute.text().starts_with("#[cfg(");
    let is_test = |attribute: &Node<'_>| {
        let path = attribute.text().split('(').next().unwrap_or_default();
        path.contains("test") || path.contains("quickcheck")
    };
    let mut definition = match node.kind() {
        "function_item" => named(node, test_or_helper(attributes.iter().any(is_test))),
        "macro_definition" => named(node, Role::Helper),
        "mod_item" => named(node, Role::Group),
        _ => return None,
    };
    let conditions = attributes.iter().filter(is_condition).map(|attribute| attribute.text().replace(' ', ""));
    definition.skips.extend(conditions.filter(|condition| condition != "#[cfg(test)]"));
    Some(definition)
}

fn go(node: Node<'_>) -> Option<Definition> {
    if !["function_declaration", "method_declaration"].contains(&node.kind()) {
        return None;
    }
    let name = node.field_text("name");
    if name == "TestMain" {
        let mut main = named(node, Role::Helper);
        let code: String = node.text().split_whitespace().collect();
        if !code.contains(".Run()") || code.contains("Exit(0)") {
            main.skips.push("a TestMain that drops the tests' result".to_owned());
        }
        return Some(main);
    }
    if name.starts_with("Example") && !node.text().to_lowercase().contains("output:") {
        return Some(Definition { skips: vec!["no `// Output:` comment".to_owned()], ..named(node, Role::Test) });
    }
    let rest = ["Test", "Fuzz", "Example"].iter().find_map(|start| name.strip_prefix(start));
    Some(named(node, test_or_helper(rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase)))))
}

fn java(node: Node<'_>) -> Option<Definition> {
    let modifiers = node.children().into_iter().find(|child| child.kind() == "modifiers");
    let annotations = modifiers.map(Node::children).unwrap_or_default();
    let has_modifier =
        |word: &str| modifiers.is_some_and(|all| all.text().split_whitespace().any(|other| other == word));
    let mut definition = match node.kind() {
        "class_declaration" => named(node, Role::Group),
        "method_declaration" => {
            let is_annotated = annotations.iter().any(|annotation| annotation.field_text("name").contains("Test"));
            let is_junit_3 = node.field_text("name").starts_with("test") && has_modifier("public");
            let mut method = named(node, test_or_helper(is_annotated || is_junit_3));
            if method.role == Role::Test && !is_annotated {
                method.skips.push("no @Test annotation".to_owned());
            }
            if is_annotated && (has_modifier("private") || has_modifier("static")) {
                method.skips.push("a modifier that JUnit does not run".to_owned());
            }
            method
        }
        _ => return None,
    };
    definition.skips.extend(annotations.into_iter().filter_map(skip_in));
    Some(definition)
}
