//! A node of a syntax tree, and the words that it is made of.

use std::ops::Range;

const STRINGS: [&str; 7] = [
    "string",
    "string_literal",
    "raw_string_literal",
    "interpreted_string_literal",
    "template_string",
    "regex",
    "char_literal",
];
const CONSTANTS: [&str; 8] = ["true", "false", "True", "False", "None", "nil", "null", "undefined"];
/// Formatters add and remove these, and they say nothing about what a test checks.
const PUNCTUATION: [&str; 6] = [",", ";", "(", ")", ".", "\n"];
/// In each grammar, the field that holds what comes before the last name of `a.b().c`.
const RECEIVER_FIELDS: [&str; 7] = ["function", "object", "receiver", "operand", "value", "macro", "path"];
const NAME_FIELDS: [&str; 5] = ["attribute", "property", "field", "name", "method"];
const CHAIN_KINDS: [&str; 9] = [
    "call",
    "call_expression",
    "method_invocation",
    "macro_invocation",
    "attribute",
    "member_expression",
    "selector_expression",
    "field_expression",
    "scoped_identifier",
];

#[derive(Clone, Copy)]
pub struct Node<'a> {
    node: tree_sitter::Node<'a>,
    source: &'a str,
}

impl<'a> Node<'a> {
    pub fn root(tree: &'a tree_sitter::Tree, source: &'a str) -> Self {
        Self { node: tree.root_node(), source }
    }

    fn wrap(self, node: tree_sitter::Node<'a>) -> Self {
        Self { node, ..self }
    }

    pub fn kind(self) -> &'a str {
        self.node.kind()
    }

    pub fn range(self) -> Range<usize> {
        self.node.byte_range()
    }

    pub fn text(self) -> &'a str {
        self.source.get(self.range()).unwrap_or_default()
    }

    pub fn line(self) -> usize {
        self.node.start_position().row + 1
    }

    pub fn field(self, name: &str) -> Option<Self> {
        Some(self.wrap(self.node.child_by_field_name(name)?))
    }

    pub fn field_text(self, name: &str) -> &'a str {
        self.field(name).map(Self::text).unwrap_or_default()
    }

    pub fn is_comment(self) -> bool {
        self.kind().ends_with("comment")
    }

    /// The named children, without comments.
    pub fn children(self) -> Vec<Self> {
        let mut cursor = self.node.walk();
        let children = self.node.named_children(&mut cursor).map(|child| self.wrap(child));
        children.filter(|child| !child.is_comment()).collect()
    }

    /// The leaves of the tree. A string is one word that starts with `"`, whichever quotes it has.
    pub fn words(self) -> Vec<String> {
        let mut words = Vec::new();
        let mut stack = vec![self];
        while let Some(next) = stack.pop() {
            if next.is_comment() {
                continue;
            }
            if STRINGS.contains(&next.kind()) && next.node.is_named() {
                words.push(format!("\"{}", next.text().trim_matches(['"', '\'', '`'])));
            } else if next.node.child_count() > 0 {
                let children: Vec<_> = next.node.children(&mut next.node.walk()).collect();
                stack.extend(children.into_iter().rev().map(|child| self.wrap(child)));
            } else if !PUNCTUATION.contains(&next.text()) && !next.text().is_empty() {
                words.push(next.text().to_owned());
            }
        }
        words
    }

    /// Whether this is a call or a member access, such as `expect(a).to.be.true`.
    pub fn is_chain(self) -> bool {
        CHAIN_KINDS.contains(&self.kind())
    }

    /// The links of a chain, from the first to the last.
    fn links(self) -> Vec<Self> {
        let receiver =
            |link: &Self| RECEIVER_FIELDS.iter().filter(|_| link.is_chain()).find_map(|name| link.field(name));
        let mut links: Vec<Self> = std::iter::successors(Some(self), receiver).collect();
        links.reverse();
        links
    }

    /// The names of a chain in small letters and without `_`: `assertthat` and `isequalto` for
    /// `assertThat(a).isEqualTo(b)`.
    pub fn names(self) -> Vec<String> {
        let name = |link: Self| match link.is_chain() {
            true => NAME_FIELDS.iter().find_map(|name| link.field(name)),
            false => Some(link).filter(|first| first.node.child_count() == 0),
        };
        self.links().into_iter().filter_map(name).map(|name| fold(name.text())).collect()
    }

    /// The arguments of all calls in a chain.
    pub fn arguments(self) -> Vec<Self> {
        self.links().into_iter().filter_map(|link| link.field("arguments")).flat_map(Self::children).collect()
    }

    /// The words of each argument of a Rust macro, which the grammar does not tell apart.
    pub fn macro_arguments(self) -> Vec<Vec<String>> {
        let Some(tokens) = self.children().pop() else { return Vec::new() };
        let parts: Vec<Self> = tokens.node.children(&mut tokens.node.walk()).map(|part| self.wrap(part)).collect();
        let arguments = parts.split(|part| part.text() == ",");
        let words = arguments.map(|parts| parts.iter().flat_map(|part| part.words()).collect::<Vec<_>>());
        words.filter(|words| !words.is_empty()).collect()
    }
}

pub fn fold(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

pub fn is_number(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
}

pub fn is_string(word: &str) -> bool {
    word.starts_with('"')
}

pub fn is_literal(word: &str) -> bool {
    is_number(word) || is_string(word) || CONSTANTS.contains(&word)
}

pub fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_alphabetic() || c == '_') && !is_literal(word)
}
