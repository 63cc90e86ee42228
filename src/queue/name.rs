//! A PRD's file name: its slug and its state.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{git, text};

pub const EXTENSIONS: [&str; 4] = ["json", "md", "yaml", "yml"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Draft,
    Ready,
    Running,
    Failed,
    Conflict,
    Blocked,
    Done,
}

impl State {
    const ALL: [Self; 7] =
        [Self::Draft, Self::Ready, Self::Running, Self::Failed, Self::Conflict, Self::Blocked, Self::Done];

    pub fn name(self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Ready => "ready",
            Self::Running => "running",
            Self::Failed => "failed",
            Self::Conflict => "conflict",
            Self::Blocked => "blocked",
            Self::Done => "done",
        }
    }

    /// Whether the PRD stopped short and waits for a person.
    pub fn is_parked(self) -> bool {
        matches!(self, Self::Failed | Self::Conflict | Self::Blocked)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What stays the same while a PRD is renamed from state to state.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PrdId {
    pub slug: String,
    pub extension: String,
}

impl PrdId {
    /// The name in `state`. Where that is taken, `copy` 2, 3, ... give `~failed-2` and so on.
    pub fn file_name(&self, state: State, copy: u32) -> String {
        let Self { slug, extension } = self;
        match (state, copy) {
            (State::Ready, 1) => format!("prd-{slug}.{extension}"),
            (_, 1) => format!("prd-{slug}~{state}.{extension}"),
            _ => format!("prd-{slug}~{state}-{copy}.{extension}"),
        }
    }

    /// PRDs with the same key never run at the same time.
    pub fn key(&self) -> String {
        self.slug.to_lowercase()
    }
}

/// A PRD file in the queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub id: PrdId,
    pub state: State,
    pub file_name: String,
}

impl Entry {
    pub fn parse(file_name: &str) -> Option<Self> {
        let (stem, extension) = file_name.strip_prefix("prd-")?.rsplit_once('.')?;
        EXTENSIONS.iter().find(|known| known.eq_ignore_ascii_case(extension))?;
        let (slug, state) = stem
            .rsplit_once('~')
            .and_then(|(slug, suffix)| Some((slug, parse_state(suffix)?)))
            .unwrap_or((stem, State::Ready));
        // "prd-x~draft copy.json" was not meant to run.
        let lower = slug.to_lowercase();
        if slug.is_empty() || State::ALL.iter().any(|state| lower.contains(&format!("~{state}"))) {
            return None;
        }
        let id = PrdId { slug: slug.to_owned(), extension: extension.to_owned() };
        Some(Self { id, state, file_name: file_name.to_owned() })
    }

    pub fn slug(&self) -> &str {
        &self.id.slug
    }
}

fn parse_state(suffix: &str) -> Option<State> {
    let word = suffix.split_once('-').filter(|(_, copy)| copy.parse::<u32>().is_ok()).map_or(suffix, |(word, _)| word);
    State::ALL.into_iter().find(|state| state.name().eq_ignore_ascii_case(word))
}

/// Whether a file that is no PRD by name looks meant to be one.
pub fn looks_misnamed(file_name: &str) -> bool {
    let lower = file_name.to_lowercase();
    let ours = [".failure.txt", ".merge-conflict.txt"].iter().any(|ending| lower.ends_with(ending));
    let passing = ["~", ".tmp", ".swp", ".bak", ".part", ".orig"].iter().any(|ending| lower.ends_with(ending));
    let task_file = lower.rsplit_once('.').is_some_and(|(stem, extension)| {
        EXTENSIONS.contains(&extension)
            && ["prd", "task", "stories", "plan", "feature"].iter().any(|w| stem.contains(w))
    });
    !ours && !passing && !lower.starts_with('.') && (lower.starts_with("prd") || task_file)
}

fn fits(text: &str, shape: &str) -> bool {
    text.len() >= shape.len()
        && text.bytes().zip(shape.bytes()).all(|(byte, s)| if s == b'0' { byte.is_ascii_digit() } else { byte == s })
}

/// The `YYYY-MM-DD` that a slug starts with.
pub fn date_of(slug: &str) -> Option<&str> {
    fits(slug, "0000-00-00").then(|| &slug[..10])
}

/// The slug without its timestamp.
pub fn objective(slug: &str) -> &str {
    ["0000-00-00-000000-", "0000-00-00-"]
        .into_iter()
        .find(|shape| fits(slug, shape) && slug.len() > shape.len())
        .map_or(slug, |shape| &slug[shape.len()..])
}

/// `ralph-<slug>`, mended where that is no valid ref.
pub fn branch_name(slug: &str) -> String {
    let plain = format!("ralph-{slug}");
    if git::is_valid_branch_name(&plain) && !plain.contains(char::is_control) {
        return plain;
    }
    let mended: String = plain.chars().map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect();
    format!("{mended}-{}", &text::digest([slug])[..6])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_slug_and_state() {
        let read = |name| Entry::parse(name).map(|entry| (entry.id.slug, entry.state));
        assert_eq!(read("prd-a b.json"), Some(("a b".into(), State::Ready)));
        assert_eq!(read("prd-a~Draft.MD"), Some(("a".into(), State::Draft)));
        assert_eq!(read("prd-v1.2~failed-2.yml"), Some(("v1.2".into(), State::Failed)));
        assert_eq!(read("prd-a~b.json"), Some(("a~b".into(), State::Ready)));
        for other in ["prd.json", "prd-.json", "prd-a.txt", "prd-a~draft copy.json"] {
            assert_eq!(read(other), None);
            assert!(looks_misnamed(other));
        }
    }

    #[test]
    fn objectives_and_branches() {
        assert_eq!(objective("2026-03-04-120000-demo"), "demo");
        assert_eq!(objective("短い"), "短い");
        assert_eq!(branch_name("Größe"), "ralph-Größe");
        assert!(branch_name("a b").starts_with("ralph-a-b-"));
        assert_ne!(branch_name("a b"), branch_name("a:b"));
    }
}
