//! The account of a Markdown file: what became of each line that could be a task.

use serde::Serialize;

/// A box, a numbered item, or a heading that looks like a task.
#[derive(Clone, Debug, Serialize)]
pub struct Item {
    /// From 1.
    pub line: usize,
    pub kind: ItemKind,
    pub text: String,
    /// The nearest heading above it.
    pub section: Option<String>,
    pub role: Role,
    /// The id of the story that it is, or that it is a part of.
    pub story: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ItemKind {
    Box,
    Heading,
    Numbered,
    /// Any other line with which a story starts.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Story,
    Part,
    /// It is in no story. The agent still sees it, as context.
    Aside,
}
