//! One tree for both JSON and YAML, in which each value knows its position in the file.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::{Map, Value};

use crate::prd::error::{Diagnostic, quoted};
use crate::prd::words::fold;
use crate::prd::{MAX_DEPTH, MAX_VALUES};

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Range<usize>,
    pub kind: NodeKind,
    /// If this node is a copy that was made for a YAML alias, the range of that alias. `span` is then the original's.
    pub alias: Option<Range<usize>>,
}

#[derive(Clone, Debug)]
pub enum NodeKind {
    Null,
    /// A number or a boolean, as it was spelled.
    Literal(String),
    Text(String),
    List(Vec<Node>),
    Map {
        entries: Vec<MapEntry>,
        /// Whether the map is written in braces, as opposed to YAML's block style.
        braces: bool,
    },
}

#[derive(Clone, Debug)]
pub struct MapEntry {
    pub key: String,
    /// The key, folded.
    pub name: String,
    pub key_span: Range<usize>,
    pub value: Node,
    /// Whether the entry came through a YAML merge key (`<<`).
    pub inherited: bool,
}

impl MapEntry {
    pub fn new(key: String, key_span: Range<usize>, value: Node) -> Self {
        Self { name: fold(&key), key, key_span, value, inherited: false }
    }

    /// A diagnostic at this entry. `cause` continues a sentence that starts with the key.
    pub fn diagnostic(&self, cause: &str, hint: &str) -> Diagnostic {
        Diagnostic::at(self.key_span.start, format!("{} {cause}", quoted(&self.key)), hint)
    }
}

pub fn too_deep(offset: usize) -> Diagnostic {
    Diagnostic::at(offset, format!("the nesting is deeper than the limit of {MAX_DEPTH} levels"), "flatten it")
}

pub fn too_many_values(offset: usize) -> Diagnostic {
    Diagnostic::at(
        offset,
        format!("there are more values than the limit of {MAX_VALUES}"),
        "split it into several PRDs",
    )
}

impl Node {
    pub fn new(span: Range<usize>, kind: NodeKind) -> Self {
        Self { span, kind, alias: None }
    }

    /// Where this node ends in the file. For a copy, that is the end of its alias.
    pub fn written_end(&self) -> usize {
        self.alias.as_ref().unwrap_or(&self.span).end
    }

    pub fn scalar(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Literal(text) | NodeKind::Text(text) => Some(text.trim()),
            _ => None,
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, NodeKind::Map { .. })
    }

    pub fn is_blank(&self) -> bool {
        matches!(self.kind, NodeKind::Null) || self.scalar() == Some("")
    }

    pub fn items(&self) -> &[Node] {
        if let NodeKind::List(items) = &self.kind { items } else { &[] }
    }

    pub fn entries(&self) -> &[MapEntry] {
        if let NodeKind::Map { entries, .. } = &self.kind { entries } else { &[] }
    }

    /// The entries under these space-separated, folded names, in the order of the names. A duplicate is an error.
    pub fn all(&self, names: &str) -> Result<Vec<&MapEntry>, Diagnostic> {
        let mut found = Vec::new();
        for name in names.split(' ') {
            let mut same = self.entries().iter().filter(|entry| entry.name == name);
            found.extend(same.next());
            if let Some(again) = same.next() {
                return Err(again.diagnostic("is a duplicate key", "remove one of them"));
            }
        }
        Ok(found)
    }

    /// The first of [`Node::all`] whose value is not blank.
    pub fn get(&self, names: &str) -> Result<Option<&MapEntry>, Diagnostic> {
        Ok(self.all(names)?.into_iter().find(|entry| !entry.value.is_blank()))
    }

    /// The value under the first of these names, if it is a single value.
    pub fn text_of(&self, names: &str) -> Option<&str> {
        self.get(names).ok()??.value.scalar()
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries().iter().any(|entry| entry.name == name)
    }

    /// This node as JSON, without the entries whose keys start at the offsets in `left_out`.
    pub fn to_json(&self, left_out: &HashSet<usize>) -> Value {
        match &self.kind {
            NodeKind::Null => Value::Null,
            NodeKind::Literal(word) => word.to_lowercase().parse().unwrap_or_else(|_| word.as_str().into()),
            NodeKind::Text(text) => text.as_str().into(),
            NodeKind::List(items) => items.iter().map(|item| item.to_json(left_out)).collect(),
            NodeKind::Map { .. } => Value::Object(self.to_json_fields(left_out)),
        }
    }

    /// Like [`Node::to_json`], for the entries of a map. Any other node has none.
    pub fn to_json_fields(&self, left_out: &HashSet<usize>) -> Map<String, Value> {
        let kept = self.entries().iter().filter(|entry| !left_out.contains(&entry.key_span.start));
        kept.map(|entry| (entry.key.clone(), entry.value.to_json(left_out))).collect()
    }

    /// This node as text for a prompt, whatever its kind.
    pub fn prose(&self) -> String {
        match &self.kind {
            NodeKind::Null => String::new(),
            NodeKind::Literal(text) | NodeKind::Text(text) => text.trim().to_owned(),
            NodeKind::List(items) => items.iter().map(Node::prose).collect::<Vec<_>>().join("\n"),
            NodeKind::Map { entries, .. } => {
                let parts = entries.iter().map(|entry| format!("{}: {}", entry.key, entry.value.prose()));
                parts.collect::<Vec<_>>().join("; ")
            }
        }
    }
}
