//! The template for a landing commit's message.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Problem;

const TAGS: [&str; 4] = ["NAME", "DESCRIPTION", "STORIES", "TYPE"];

static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{\s*(.*?)\s*\}\}").expect("the pattern is valid"));

/// A text with the tags `{{ NAME }}`, `{{ DESCRIPTION }}`, `{{ STORIES }}` and `{{ TYPE }}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MessageTemplate(String);

impl MessageTemplate {
    /// The values are inserted once, so a tag inside one of them stays text.
    pub fn fill(&self, name: &str, description: &str, stories: &str, commit_type: &str) -> String {
        let values = [name, description, stories, commit_type];
        TAG.replace_all(&self.0, |tag: &Captures<'_>| position(&tag[1]).map_or("", |index| values[index])).into_owned()
    }

    /// Its cause continues a sentence that starts with the key.
    pub(super) fn problem(&self) -> Option<Problem> {
        if self.0.trim().is_empty() {
            return Some(Problem::new("is empty", "write it like \"{{ TYPE }}: {{ NAME }}\", or remove it"));
        }
        let unknown = TAG.captures_iter(&self.0).find(|tag| position(&tag[1]).is_none())?;
        Some(Problem::new(format!("has the unknown tag `{}`", &unknown[0]), format!("use {}", TAGS.join(", "))))
    }
}

fn position(tag: &str) -> Option<usize> {
    TAGS.iter().position(|known| known.eq_ignore_ascii_case(tag))
}
