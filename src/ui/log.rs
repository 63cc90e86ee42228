//! Lines of the log: where they are, whose they are, and their colours.

use std::collections::HashSet;
use std::path::PathBuf;

use ratatui::style::Style;

use super::paint::{BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, PLAIN, RED, Text, YELLOW, line, span};
use crate::events::live_status::LiveStatus;
use crate::events::worker_tag;
use crate::layout::Layout;
use crate::queue::branch_name;
use crate::text::one_line;

/// The log of the daemon that runs, or ran last.
pub fn path(layout: &Layout) -> PathBuf {
    LiveStatus::read(layout).and_then(|board| board.log).map_or_else(|| layout.log(), |log| layout.root().join(log))
}

/// `HH:MM:SS [tag] message`, taken apart.
fn parts(text: &str) -> Option<(&str, &str, &str)> {
    let (clock, rest) = text.split_once(" [")?;
    let (tag, message) = rest.split_once("] ")?;
    Some((clock, tag, message))
}

fn slot_of(tag: &str) -> Option<usize> {
    tag.strip_prefix('W')?.split_once(':')?.0.parse().ok()
}

fn tone(message: &str) -> Style {
    const TONES: [(&[&str], Style); 5] = [
        (&["Landed", "Delivered", "Its branch is in"], GREEN.bold()),
        (&["Passed", "Check passed", "Setup passed", "Resumed"], GREEN),
        (&["Now ~", "Check failed", "Setup failed"], RED),
        (&["Warning", "Paused", "Cancelled", "Check is flaky", "Back to ready"], YELLOW),
        (&["▸", "·", "⏱", "──", "debug:", "Check skipped", "Setup skipped"], DIM),
    ];
    let toned = TONES.iter().find(|(starts, _)| starts.iter().any(|start| message.starts_with(start)));
    toned.map_or(if message.starts_with("Iteration") { BOLD } else { PLAIN }, |(_, style)| *style)
}

pub fn painted(text: &str) -> Text {
    let Some((clock, tag, message)) = parts(text) else { return line(text, PLAIN) };
    let colour = slot_of(tag).map_or(DIM, |slot| [CYAN, MAGENTA, BLUE, YELLOW][slot % 4]);
    Text::from(vec![span(clock, DIM), span(format!(" [{tag}] "), colour), span(message, tone(message))])
}

/// For a view that shows one PRD only.
pub fn painted_without_tag(text: &str) -> Text {
    let Some((clock, _, message)) = parts(text) else { return line(text, PLAIN) };
    Text::from(vec![span(format!("{clock} "), DIM), span(message, tone(message))])
}

/// Picks out one PRD's lines. It must see every line, in order.
pub struct Filter {
    slug: String,
    branch: String,
    /// Slots taken by another PRD with the same tag, which holds just 20 characters of a name.
    lookalikes: HashSet<usize>,
}

impl Filter {
    pub fn new(slug: &str) -> Self {
        Self { slug: slug.to_owned(), branch: branch_name(slug), lookalikes: HashSet::new() }
    }

    pub fn admits(&mut self, text: &str) -> bool {
        let Some((_, tag, message)) = parts(text) else { return false };
        let Some(slot) = slot_of(tag) else {
            return message.strip_prefix(&*one_line(&self.slug)).is_some_and(|rest| rest.starts_with(": "));
        };
        if tag != worker_tag(slot, &self.slug) {
            return false;
        }
        if let Some((branch, _)) = message.strip_prefix("Working on ").and_then(|rest| rest.split_once(", ")) {
            // A namesake's branch ends in a short hash.
            let is_hash = |hash: &str| hash.len() == 6 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
            let rest = branch.strip_prefix(&self.branch);
            match rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_hash)) {
                true => self.lookalikes.remove(&slot),
                false => self.lookalikes.insert(slot),
            };
        }
        !self.lookalikes.contains(&slot)
    }
}
