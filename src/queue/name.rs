//! A PRD's file name: its slug and its state.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::{git, text};

const EXTENSIONS: [&str; 5] = ["json", "jsonl", "md", "yaml", "yml"];

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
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
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the PRD stopped before it was done, and waits for a person.
    pub fn is_parked(self) -> bool {
        matches!(self, Self::Failed | Self::Conflict | Self::Blocked)
    }
}

/// What stays the same while a PRD is renamed from state to state.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PrdId {
    pub slug: String,
    pub extension: String,
}

impl PrdId {
    /// The file name in `state`. Where that name is taken, `copy` 2, 3, ... give `~failed-2` and so on.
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
        if !has_prd_extension(file_name) {
            return None;
        }
        let (slug, state) = stem
            .rsplit_once('~')
            .and_then(|(slug, suffix)| Some((slug, parse_state(suffix)?)))
            .unwrap_or((stem, State::Ready));
        // A name such as "prd-x~draft copy.json" has a state inside its slug, and was not meant to run.
        let lower = slug.to_lowercase();
        if slug.is_empty() || State::VARIANTS.iter().any(|state| lower.contains(&format!("~{state}"))) {
            return None;
        }
        let id = PrdId { slug: slug.to_owned(), extension: extension.to_owned() };
        Some(Self { id, state, file_name: file_name.to_owned() })
    }

    pub fn slug(&self) -> &str {
        &self.id.slug
    }
}

/// Reads a suffix such as `failed` or `failed-2`.
fn parse_state(suffix: &str) -> Option<State> {
    let word = match suffix.split_once('-') {
        Some((word, copy)) if copy.parse::<u32>().is_ok() => word,
        _ => suffix,
    };
    word.parse().ok()
}

/// Whether the name ends like that of a file that ralphd can read as a PRD.
pub fn has_prd_extension(file_name: &str) -> bool {
    file_name.rsplit_once('.').is_some_and(|(_, end)| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(end)))
}

/// Whether `text` starts with `pattern`, in which `0` stands for any digit.
fn starts_like(text: &str, pattern: &str) -> bool {
    let matches = |(byte, expected): (u8, u8)| if expected == b'0' { byte.is_ascii_digit() } else { byte == expected };
    text.len() >= pattern.len() && text.bytes().zip(pattern.bytes()).all(matches)
}

/// The `YYYY-MM-DD` that a slug starts with.
pub(super) fn date_of(slug: &str) -> Option<&str> {
    starts_like(slug, "0000-00-00").then(|| &slug[..10])
}

/// The slug without its timestamp.
pub fn objective(slug: &str) -> &str {
    ["0000-00-00-000000-", "0000-00-00-"]
        .into_iter()
        .find(|pattern| starts_like(slug, pattern) && slug.len() > pattern.len())
        .map_or(slug, |pattern| &slug[pattern.len()..])
}

/// `ralph-<slug>`. If that is not a valid branch name, it is sanitized, and a digest keeps it unique.
pub fn branch_name(slug: &str) -> String {
    let plain = format!("ralph-{slug}");
    if git::is_valid_branch_name(&plain) && !plain.contains(char::is_control) {
        return plain;
    }
    let sanitized: String = plain.chars().map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect();
    format!("{sanitized}-{}", &text::digest([slug])[..6])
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
        }
    }

    #[test]
    fn slugs_give_objectives_and_valid_branch_names() {
        assert_eq!(objective("2026-03-04-120000-demo"), "demo");
        assert_eq!(objective("短い"), "短い");
        assert_eq!(branch_name("Größe"), "ralph-Größe");
        assert!(branch_name("a b").starts_with("ralph-a-b-"));
        assert_ne!(branch_name("a b"), branch_name("a:b"));
    }
}
