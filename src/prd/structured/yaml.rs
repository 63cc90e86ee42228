//! Parses YAML from events, so that every value keeps its position in the file.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

use super::tree::{MapEntry, Node, NodeKind, too_deep, too_many_values};
use crate::prd::error::Diagnostic;
use crate::prd::{MAX_BYTES, MAX_DEPTH, MAX_VALUES};

/// The parser's anchor id for a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// A list or a map whose end has not been read yet. A map's children are keys and values in turn.
struct OpenCollection {
    start: usize,
    anchor: usize,
    is_map: bool,
    braces: bool,
    children: Vec<Node>,
}

#[derive(Default)]
struct TreeBuilder {
    open: Vec<OpenCollection>,
    documents: Vec<Node>,
    anchors: HashMap<usize, Node>,
    /// Roughly the memory that anchors and aliases have cost so far.
    copied: usize,
    values: usize,
}

pub fn parse(text: &str) -> Result<Node, Diagnostic> {
    let mut builder = TreeBuilder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let offset = error.marker().byte_offset().unwrap_or(0);
            let hint = if text.contains(":\u{a0}") || text.contains("\n\u{a0}") {
                "replace the no-break spaces in this file with plain ones"
            } else {
                "fix the syntax there (indent with spaces, and quote text that contains `: `)"
            };
            Diagnostic::at(offset, format!("invalid YAML: {}", error.info()), hint)
        })?;
        builder.handle(event, span.byte_range().unwrap_or_default())?;
    }
    let mut documents = builder.documents.into_iter().filter(|document| !document.is_blank());
    match (documents.next(), documents.next()) {
        (_, Some(second)) => {
            Err(Diagnostic::at(second.span.start, "a second YAML document starts", "keep one per file"))
        }
        (first, None) => Ok(first.unwrap_or(Node::new(0..0, NodeKind::Null))),
    }
}

impl TreeBuilder {
    fn handle(&mut self, event: Event<'_>, span: Range<usize>) -> Result<(), Diagnostic> {
        let is_map = matches!(event, Event::MappingStart { .. });
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let kind = match (style, value.to_lowercase().as_str()) {
                    (ScalarStyle::Plain { .. }, "" | "~" | "null") => NodeKind::Null,
                    (ScalarStyle::Plain { .. }, "true" | "false") => NodeKind::Literal(value.into_owned()),
                    (ScalarStyle::Plain { .. }, word) if word.parse::<f64>().is_ok() => {
                        NodeKind::Literal(value.into_owned())
                    }
                    _ => NodeKind::Text(value.into_owned()),
                };
                self.add(Node::new(span, kind), anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let circular = || {
                    Diagnostic::at(
                        span.start,
                        "this alias is inside its own anchor",
                        "replace the alias with its value",
                    )
                };
                let original = self.anchors.get(&anchor_id).ok_or_else(circular)?;
                let copy = counted_copy(original, self.open.len(), span.start, &mut self.copied)?;
                self.add(Node { alias: Some(span), ..copy }, NO_ANCHOR)
            }
            Event::SequenceStart { style, anchor_id, .. } | Event::MappingStart { style, anchor_id, .. } => {
                if self.open.len() > MAX_DEPTH {
                    return Err(too_deep(span.start));
                }
                let braces = style == StructureStyle::Flow;
                self.open.push(OpenCollection {
                    start: span.start,
                    anchor: anchor_id,
                    is_map,
                    braces,
                    children: Vec::new(),
                });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(OpenCollection { start, anchor, is_map, braces, children }) = self.open.pop() else {
                    return Ok(());
                };
                // A block's end event comes only with the next token, after any comments. Its last child ends it.
                let last_child_end = children.iter().map(Node::written_end).max();
                let end = if braces { span.end } else { last_child_end.unwrap_or(span.end) };
                let kind = if is_map {
                    NodeKind::Map { entries: pair_up(children), braces }
                } else {
                    NodeKind::List(children)
                };
                self.add(Node::new(start..end, kind), anchor)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), Diagnostic> {
        let is_key = self.open.last().is_some_and(|open| open.is_map && open.children.len() % 2 == 0);
        if !is_key {
            self.values += 1;
        }
        if self.values > MAX_VALUES {
            return Err(too_many_values(node.span.start));
        }
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, counted_copy(&node, 0, node.span.start, &mut self.copied)?);
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => self.documents.push(node),
        }
        Ok(())
    }
}

/// Copies `node`, and adds its size to `copied`. The limits stop a small file whose aliases expand without bound.
fn counted_copy(node: &Node, depth: usize, offset: usize, copied: &mut usize) -> Result<Node, Diagnostic> {
    let mut rest = vec![(node, depth)];
    while let Some((node, depth)) = rest.pop() {
        *copied += size_of::<MapEntry>() + node.entries().iter().map(|entry| entry.key.len()).sum::<usize>();
        if let NodeKind::Text(text) | NodeKind::Literal(text) = &node.kind {
            *copied += text.len();
        }
        if depth > MAX_DEPTH {
            return Err(too_deep(offset));
        }
        if *copied as u64 > 4 * MAX_BYTES {
            return Err(Diagnostic::at(offset, "the YAML aliases expand beyond the size limit", "use fewer of them"));
        }
        let children = node.items().iter().chain(node.entries().iter().map(|entry| &entry.value));
        rest.extend(children.map(|child| (child, depth + 1)));
    }
    Ok(node.clone())
}

/// Makes entries from a map's keys and values. A merge key (`<<`) adds the entries that the map lacks.
fn pair_up(children: Vec<Node>) -> Vec<MapEntry> {
    let mut entries = Vec::new();
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        if key.scalar() == Some("<<") {
            merged.extend(value.items().iter().chain([&value]).flat_map(Node::entries).cloned());
        } else {
            entries.push(MapEntry::new(key.prose(), key.alias.unwrap_or(key.span), value));
        }
    }
    if !merged.is_empty() {
        let mut names: HashSet<String> = entries.iter().map(|entry| entry.name.clone()).collect();
        for entry in merged {
            let is_new = names.insert(entry.name.clone());
            if is_new {
                entries.push(MapEntry { inherited: true, ..entry });
            }
        }
    }
    entries
}
