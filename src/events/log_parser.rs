//! Reads the lines of the log file back, for `ralphd logs` and `ralphd top`.
//!
//! Only the log file holds the agents' output, so these two commands cannot use the journal's typed
//! events. All parsing of log text belongs in this file. Its tests check that it agrees with `format`.

use std::collections::HashSet;

use super::format::marker::*;
use super::log::LineParts;
use super::{Tone, worker_tag};
use crate::queue::branch_name;
use crate::text::one_line;

/// Each tone, with the words that its messages start with.
const TONES: [(Tone, &[&str]); 6] = [
    (Tone::Delivered, &[LANDED, DELIVERED, MERGED_BY_HAND]),
    (Tone::Success, &[STORIES_PASSED, CHECK_PASSED, SETUP_PASSED, RESUMED]),
    (Tone::Failure, &[PARKED, CHECK_FAILED, SETUP_FAILED]),
    (Tone::Warning, &[WARNING, PAUSED, CANCELLED, CHECK_FLAKY, BACK_TO_READY]),
    (Tone::Muted, &[TOOL_CALL, NOTICE, AGENT_ENDED, DATE, DEBUG, CHECK_SKIPPED, SETUP_SKIPPED]),
    (Tone::Heading, &[ITERATION]),
];

/// Parses `HH:MM:SS [tag] message`.
pub fn parse(line: &str) -> Option<LineParts<'_>> {
    let (clock, rest) = line.split_once(" [")?;
    let (tag, message) = rest.split_once("] ")?;
    Some(LineParts { clock, tag, slot: slot_of(tag), message, tone: tone_of(message) })
}

fn slot_of(tag: &str) -> Option<usize> {
    let (slot, _name) = tag.strip_prefix(SLOT_TAG)?.split_once(':')?;
    slot.parse().ok()
}

fn tone_of(message: &str) -> Tone {
    let entry = TONES.iter().find(|(_, prefixes)| prefixes.iter().any(|prefix| message.starts_with(prefix)));
    entry.map_or(Tone::Plain, |(tone, _)| *tone)
}

/// Whether the line holds one of the signs that mark an agent's output.
pub fn is_agent_output(line: &str) -> bool {
    [TOOL_CALL, AGENT_MESSAGE, NOTICE].iter().any(|sign| line.contains(sign))
}

/// The branch in the message that a job starts with. Other messages give `None`.
fn claimed_branch(message: &str) -> Option<&str> {
    let (branch, _stories) = message.strip_prefix(CLAIMED)?.split_once(AFTER_BRANCH)?;
    Some(branch)
}

/// Selects the lines of one PRD. It must see every line of the log, in order.
pub struct PrdFilter {
    slug: String,
    branch: String,
    /// The slots in which another PRD runs under the same tag. A tag holds only 20 characters of a name.
    slots_of_others: HashSet<usize>,
}

impl PrdFilter {
    pub fn new(slug: &str) -> Self {
        Self { slug: slug.to_owned(), branch: branch_name(slug), slots_of_others: HashSet::new() }
    }

    pub fn slug(&self) -> &str {
        &self.slug
    }

    /// Reads the next line of the log, and returns whether it is about this PRD.
    pub fn accept(&mut self, line: &str) -> bool {
        let Some(LineParts { tag, slot, message, .. }) = parse(line) else { return false };
        let Some(slot) = slot else {
            return message.strip_prefix(&*one_line(&self.slug)).is_some_and(|rest| rest.starts_with(AFTER_SLUG));
        };
        if tag != worker_tag(slot, &self.slug) {
            return false;
        }
        if let Some(branch) = claimed_branch(message) {
            if self.is_own_branch(branch) {
                self.slots_of_others.remove(&slot);
            } else {
                self.slots_of_others.insert(slot);
            }
        }
        !self.slots_of_others.contains(&slot)
    }

    /// A PRD whose usual branch name is taken gets that name with a short hash at the end.
    fn is_own_branch(&self, branch: &str) -> bool {
        let Some(suffix) = branch.strip_prefix(&self.branch) else { return false };
        let is_hash = |hash: &str| hash.len() == 6 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        suffix.is_empty() || suffix.strip_prefix('-').is_some_and(is_hash)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use strum::EnumCount;

    use super::*;
    use crate::config::{Config, Stage, Tool};
    use crate::events::log::{Lines, LogLine};
    use crate::events::{CommandStatus, Event, EventKind, PauseScope, Phase, Purpose, ShutdownReason};
    use crate::queue::State;
    use crate::queue::archive::Delivery;
    use crate::redact::Secrets;
    use crate::usage::Usage;

    fn text() -> String {
        "some text".to_owned()
    }

    fn claimed(branch: &str) -> EventKind {
        EventKind::Claimed { branch: branch.to_owned(), stories_total: 2, stories_done: 0 }
    }

    /// An event of every kind, in every form that has its own wording.
    fn samples() -> Vec<EventKind> {
        use CommandStatus::{Failed, Flaky, Passed, Skipped};
        use Delivery::{Branch, Landed, MergedByHand, NothingToDo, PullRequest, Written};

        let mut kinds = vec![
            EventKind::Started { pid: 1, workers: 1, target: text(), runtime: text() },
            EventKind::Scaled { workers: 2 },
            EventKind::Drained { done: 1, not_done: 0 },
            EventKind::Stopped { reason: ShutdownReason::Drained, done: 1, not_done: 0 },
            EventKind::Paused { scope: PauseScope::Queue, reason: text(), until: None },
            EventKind::Paused { scope: PauseScope::Budget, reason: text(), until: Some(Timestamp::UNIX_EPOCH) },
            EventKind::Resumed { scope: PauseScope::Queue },
            EventKind::Reloaded { problem: None },
            EventKind::Reloaded { problem: Some(text()) },
            EventKind::MergeQueue { slugs: vec![text()] },
            EventKind::Waiting { reason: Some(text()) },
            claimed("ralph-login"),
            EventKind::Phase { phase: Phase::Gate, detail: text() },
            EventKind::Phase { phase: Phase::Waiting, detail: text() },
            EventKind::TryingTarget { target: text() },
            EventKind::MixingTests { text: text() },
            EventKind::Verdict { approves: true, text: text(), reasons: text() },
            EventKind::ToolCall { name: text(), detail: text() },
            EventKind::Message { text: text() },
            EventKind::Notice { text: text() },
            EventKind::StoriesPassed { stories: vec![text()], stories_total: 2, stories_done: 1 },
            EventKind::Info { text: text() },
            EventKind::Warning { text: text() },
            EventKind::Unknown,
        ];
        for purpose in [Purpose::Setup, Purpose::Check] {
            for verdict in [Passed, Flaky, Skipped, Failed] {
                let command = text();
                kinds.push(EventKind::CommandEnded {
                    purpose,
                    command,
                    verdict,
                    detail: text(),
                    seconds: 1.0,
                    output: None,
                });
            }
        }
        for result in [Landed, MergedByHand, PullRequest, Branch, Written, NothingToDo] {
            kinds.push(EventKind::Done { result, target: text(), commit: None, detail: text(), folder: text() });
        }
        for state in [State::Ready, State::Draft, State::Failed, State::Conflict, State::Blocked] {
            kinds.push(EventKind::Ended { state, reason: text() });
        }
        kinds.extend(agent_samples());
        kinds
    }

    fn agent_samples() -> [EventKind; 5] {
        let started = |stage, story| EventKind::AgentStarted {
            run: 1,
            stage,
            attempt: 1,
            budget: 3,
            story,
            title: text(),
            agent: Tool::Claude,
            model: None,
        };
        let ended = |problem| EventKind::AgentEnded {
            run: 1,
            problem,
            seconds: 1.0,
            turns: None,
            agent: Tool::Claude,
            model: None,
            usage: Usage::default(),
            estimate: false,
            is_try: true,
        };
        [
            started(Stage::Implement, Some(text())),
            started(Stage::Implement, None),
            started(Stage::Review, Some(text())),
            ended(None),
            ended(Some(text())),
        ]
    }

    fn log_line(slug: Option<&str>, slot: Option<usize>, kind: EventKind) -> Option<LogLine> {
        let event = Event { time: Timestamp::UNIX_EPOCH, slug: slug.map(str::to_owned), slot, kind };
        Lines::new(&Config::default(), Secrets::default()).format(&event)
    }

    #[test]
    fn there_is_a_sample_of_every_kind_of_event() {
        let kinds: HashSet<_> = samples().iter().map(std::mem::discriminant).collect();
        assert_eq!(kinds.len(), EventKind::COUNT);
    }

    #[test]
    fn a_parsed_line_has_the_tone_and_the_owner_of_its_event() {
        let owners = [(None, None), (Some("login"), None), (Some("login"), Some(3)), (Some("search"), Some(3))];
        for kind in samples() {
            for (slug, slot) in owners {
                let Some(line) = log_line(slug, slot, kind.clone()) else { continue };
                let text = line.to_string();
                assert_eq!(parse(&text), Some(line.parts()));
                assert_eq!(PrdFilter::new("login").accept(&text), slug == Some("login"), "{text}");
                assert_eq!(is_agent_output(&text), kind.is_agent_output(), "{text}");
            }
        }
    }

    #[test]
    fn the_branch_tells_apart_two_prds_with_the_same_tag() {
        let slug = "2026-03-04-login";
        let mut filter = PrdFilter::new(slug);
        let mut accept = |slug, kind| filter.accept(&log_line(Some(slug), Some(0), kind).unwrap().to_string());
        assert!(!accept("login", claimed("ralph-login")));
        assert!(!accept("login", EventKind::Info { text: text() }));
        assert!(accept(slug, claimed("ralph-2026-03-04-login-0a1b2c")));
        assert!(accept(slug, EventKind::Info { text: text() }));
    }
}
