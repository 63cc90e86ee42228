//! Walks a syntax tree, and gives each assertion, skip and case to the function that it is in.

use std::collections::HashSet;

use super::assertion::Assertion;
use super::language::{Definition, Language, ONLY, Role};
use super::node::{Node, fold};
use super::{Function, TestFile, control};
use crate::guard::paths;

/// The walk is recursive, so a file must not decide how deep it goes.
const MAX_DEPTH: usize = 150;
const MARKERS: [&str; 2] = ["decorator", "attribute_item"];
const IMPORTS: [&str; 4] = ["import_statement", "import_from_statement", "import_declaration", "use_declaration"];
/// A function whose name starts like this is taken to assert, even if it is defined in another file.
const HELPER_STARTS: [&str; 3] = ["check", "verify", "expect"];

/// Where in the file the walk is.
#[derive(Clone, Default)]
struct Scope {
    depth: usize,
    /// An index into `TestFile::functions`.
    function: usize,
    groups: Vec<String>,
    skips: Vec<String>,
    is_test_code: bool,
    mask: Option<&'static str>,
    conditions: usize,
}

struct Reader {
    language: Language,
    file: TestFile,
    /// Each call that may be one of a helper that asserts: the calling function, the called name, and the call.
    calls: Vec<(usize, String, Assertion)>,
    is_too_deep: bool,
}

pub fn read(root: Node<'_>, language: Language, path: &str, is_test_file: bool) -> Option<TestFile> {
    let file = TestFile { functions: vec![Function { line: 1, ..Function::default() }], ..TestFile::default() };
    let mut reader = Reader { language, file, calls: Vec::new(), is_too_deep: false };
    let mut scope = Scope { is_test_code: is_test_file, ..Scope::default() };
    if !language.is_collected(path) {
        scope.skips.push("a file name that the runner may not collect".to_owned());
    }
    if matches!(language, Language::Python | Language::Ruby | Language::Java) && !paths::is_in_test_folder(path) {
        scope.skips.push("a folder that the runner may not search".to_owned());
    }
    if language == Language::Go {
        scope.skips.extend(root.text().lines().filter(|line| line.starts_with("//go:build")).map(String::from));
    }
    reader.visit_children(root, &scope);
    reader.add_helper_calls();
    if language == Language::Python || language == Language::Ruby {
        reader.drop_redefined();
    }
    (!reader.is_too_deep).then_some(reader.file)
}

/// A test class also runs the tests of its base classes, which may be in any file. They count as one test.
fn inherited_tests(class: Node<'_>, name: &str, scope: &Scope) -> Option<Function> {
    let mut bases = class.field("superclasses").or(class.field("superclass"))?.words();
    bases.retain(|word| word.contains("Test") || word.contains("Mixin"));
    bases.retain(|word| !word.ends_with("TestCase") && word != "Test");
    (name.contains("Test") && !bases.is_empty()).then(|| Function {
        name: format!("class {name}"),
        line: class.line(),
        is_test: true,
        skips: scope.skips.clone(),
        cases: bases.iter().map(|base| vec![base.clone()]).collect(),
        words: bases,
        ..Function::default()
    })
}

impl Reader {
    fn visit_children(&mut self, parent: Node<'_>, scope: &Scope) {
        if scope.depth > MAX_DEPTH {
            self.is_too_deep = true;
            return;
        }
        let mut scope = Scope { depth: scope.depth + 1, ..scope.clone() };
        let mut markers = Vec::new();
        let children = parent.children();
        if children.is_empty() && scope.function == 0 && scope.is_test_code {
            self.file.functions[0].words.extend(parent.words());
        }
        for node in children {
            if MARKERS.contains(&node.kind()) {
                markers.push(node);
                continue;
            }
            let markers = std::mem::take(&mut markers);
            match self.language.definition(node, &markers).filter(|_| scope.function == 0) {
                Some(definition) => self.visit_definition(node, definition, &markers, &scope),
                None => self.visit(node, parent, &scope),
            }
            if control::is_condition(parent) {
                continue;
            }
            if control::is_exit(node) {
                scope.mask = Some("an early exit comes before it");
            } else if control::is_conditional_exit(node) && Assertion::read(node, self.language).is_none() {
                scope.conditions += 1;
            }
        }
    }

    fn visit_definition(&mut self, node: Node<'_>, definition: Definition, markers: &[Node<'_>], outer: &Scope) {
        let Definition { name, role, skips } = definition;
        let mut scope = outer.clone();
        if skips.iter().any(|skip| skip == ONLY) {
            self.file.functions[0].skips.push(format!("only, on {name}"));
        }
        scope.skips.extend(skips.into_iter().filter(|skip| skip != ONLY));
        let is_for_tests =
            |marker: &Node<'_>| marker.text().starts_with("#[cfg(") && marker.words().contains(&"test".to_owned());
        if !scope.is_test_code && (role == Role::Test || markers.iter().any(is_for_tests)) {
            scope.is_test_code = true;
            self.file.inline_tests.push(markers.first().unwrap_or(&node).range().start..node.range().end);
        }
        if role == Role::Group {
            if node.kind() == "mod_item" && node.field("body").is_none() && scope.is_test_code {
                self.file.modules.push(Function {
                    name: name.clone(),
                    line: node.line(),
                    skips: scope.skips.clone(),
                    ..Function::default()
                });
            }
            self.file.functions.extend(inherited_tests(node, &name, &scope));
            scope.groups.push(name);
        } else if scope.is_test_code {
            if role == Role::Test && scope.conditions > 0 {
                scope.skips.push("a condition around it".to_owned());
            }
            scope.function = self.file.functions.len();
            scope.conditions = 0;
            let mut words: Vec<String> = markers.iter().chain([&node]).flat_map(|part| part.words()).collect();
            words.retain(|word| word.trim_start_matches('"') != name);
            let (groups, skips) = (scope.groups.clone(), scope.skips.clone());
            let is_test = role == Role::Test;
            self.file.functions.push(Function {
                name,
                groups,
                line: node.line(),
                is_test,
                words,
                skips,
                ..Function::default()
            });
        } else {
            return;
        }
        for marker in markers {
            if marker.text().starts_with("#[case") || marker.text().starts_with("#[test_case") {
                self.file.functions[scope.function].cases.push(marker.words());
            }
            self.visit_children(*marker, &scope);
        }
        self.visit_children(node, &scope);
    }

    fn visit(&mut self, node: Node<'_>, parent: Node<'_>, scope: &Scope) {
        if !scope.is_test_code {
            return self.visit_children(node, scope);
        }
        if IMPORTS.contains(&node.kind()) {
            return;
        }
        let mut scope = scope.clone();
        if control::swallows_failures(node) {
            scope.mask = Some("its failure is caught and ignored");
        }
        let function = &mut self.file.functions[scope.function];
        if let Some(assertion) = Assertion::read(node, self.language) {
            let is_forgotten = parent.kind() == "expression_statement"
                && node.names().iter().any(|name| ["rejects", "resolves"].contains(&name.as_str()));
            let mask = if is_forgotten { Some("nothing waits for its result") } else { scope.mask };
            if scope.function == 0 {
                function.words.extend_from_slice(&assertion.words);
            }
            function.assertions.push(Assertion { mask, conditions: scope.conditions, ..assertion });
            if let Some(otherwise) = node.field("alternative") {
                self.visit(otherwise, node, &scope);
            }
            return;
        }
        function
            .skips
            .extend(control::skip_call(node, self.language, parent.kind()).or_else(|| control::skip_statement(node)));
        function.cases.extend(control::holder_of_cases(node).into_iter().flat_map(control::rows).map(Node::words));
        if ["call", "call_expression", "method_invocation", "macro_invocation"].contains(&node.kind())
            && let [name] | [_, name] = node.names().as_slice()
        {
            let call = Assertion {
                mask: scope.mask,
                conditions: scope.conditions,
                ..Assertion::new(node, None, node.words())
            };
            self.calls.push((scope.function, name.clone(), call));
        }
        scope.conditions += usize::from(control::is_condition(node));
        // What `with pytest.raises(...)` expects is no part of the block that it guards.
        if node.kind() == "with_clause" && scope.mask.is_some() && parent.text().contains("aises") {
            scope.mask = None;
        }
        self.visit_children(node, &scope);
    }

    /// Counts each call of a helper that asserts as an assertion.
    fn add_helper_calls(&mut self) {
        let asserts = |function: &&Function| {
            !function.is_test
                && (!function.assertions.is_empty() || function.words.iter().any(|word| word.starts_with("assert")))
        };
        let helpers: HashSet<String> =
            self.file.functions.iter().filter(asserts).map(|helper| fold(&helper.name)).collect();
        for (function, name, call) in std::mem::take(&mut self.calls) {
            let is_named_like_one = HELPER_STARTS.iter().any(|start| name.starts_with(start));
            if helpers.contains(&name) || is_named_like_one {
                self.file.functions[function].assertions.push(call);
            }
        }
    }

    /// A second function of the same name replaces the first.
    fn drop_redefined(&mut self) {
        let mut seen = HashSet::new();
        self.file.functions.reverse();
        let is_method = |function: &Function| function.words.iter().any(|word| word == "def");
        self.file.functions.retain(|function| {
            !function.is_test || !is_method(function) || seen.insert((function.groups.clone(), function.name.clone()))
        });
        self.file.functions.reverse();
    }
}
