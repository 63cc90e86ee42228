//! Why a ready PRD does not start.

use std::fmt;
use std::path::PathBuf;

use jiff::ZonedDateTime;

use crate::events::PauseScope;
use crate::queue::{State, objective};

/// The journal, the live status and `status --json` hold a reason as the text that `Display` gives.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitReason {
    /// The daemon finishes its running PRDs, and starts no other.
    Draining,
    SameNameRunning,
    QueuePaused,
    /// A running job waits for the container engine, the disk or the remote.
    JobsStalled,
    /// The slugs along the cycle, such as `[a, b, a]`.
    Cycle(Vec<String>),
    DependsOnItself {
        name: String,
    },
    UnknownDependency {
        name: String,
    },
    /// A dependency is still in the queue. `state` is set where the message names it.
    QueuedDependency {
        slug: String,
        state: Option<State>,
    },
    /// A dependency is done, but its work is not in the target.
    UnmergedDependency {
        slug: String,
        branch: String,
        target: String,
    },
    /// A dependency was reverted, or a PRD that reverts it is in the queue.
    UndoneDependency {
        slug: String,
    },
    ClosedDependency {
        slug: String,
    },
    /// The branch is built on a PRD that is gone. `rebase` is the command that takes that PRD's commits out.
    LostPrerequisite {
        slug: String,
        rebase: String,
    },
    /// The running PRD `slug` changes a file that this one names.
    LikelyConflict {
        slug: String,
        file: PathBuf,
    },
    /// The reason of the hold on the target.
    RedTarget(String),
    /// `limits.usd_per_day`, which is reached.
    DailyCap(f64),
    Paused {
        scope: PauseScope,
        until: Option<ZonedDateTime>,
        reason: String,
    },
    /// The error with which the start failed.
    StartFailed(String),
    /// The last reason of a daemon that has ended.
    AtLastRun(String),
    /// A stored reason that [`WaitReason::from_stored`] keeps as text.
    Other(String),
}

impl WaitReason {
    /// Reads a reason that a daemon stored, in any release. The result displays as `text`.
    ///
    /// Only a wait for another PRD is taken apart, because no reader needs the parts of the other reasons.
    pub fn from_stored(text: &str) -> Self {
        let parsed = Self::parse_dependency(text).filter(|reason| reason.to_string() == text);
        parsed.unwrap_or_else(|| Self::Other(text.to_owned()))
    }

    fn parse_dependency(text: &str) -> Option<Self> {
        let rest = text.strip_prefix("waits for ")?;
        let starts_other_reason =
            ["the next start: ", "the running PRD of ", "tomorrow: "].iter().any(|start| rest.starts_with(start));
        if starts_other_reason {
            return None;
        }
        if let Some((slug, state)) = rest.rsplit_once(", which is ~")
            && let Ok(state) = state.parse()
        {
            return Some(Self::QueuedDependency { slug: slug.to_owned(), state: Some(state) });
        }
        if let Some((slug, place)) = rest.rsplit_once(", whose branch ")
            && let Some((branch, target)) = place.strip_suffix(" yet").and_then(|place| place.split_once(" is not in "))
        {
            return Some(Self::UnmergedDependency { slug: slug.into(), branch: branch.into(), target: target.into() });
        }
        Some(Self::QueuedDependency { slug: rest.to_owned(), state: None })
    }

    /// The text for a narrow column. It leaves the timestamp out of a dependency's slug, which would fill the column.
    pub fn to_short_string(&self) -> String {
        let mut short = self.clone();
        if let Self::QueuedDependency { slug, .. } | Self::UnmergedDependency { slug, .. } = &mut short {
            *slug = objective(slug).to_owned();
        }
        short.to_string()
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Draining => f.write_str("waits for the next start: ralphd is stopping"),
            Self::SameNameRunning => f.write_str("waits for the running PRD of the same name"),
            Self::QueuePaused => f.write_str("the queue is paused; to continue, run `ralphd resume`"),
            Self::JobsStalled => f.write_str("waits until the running PRDs can continue"),
            Self::Cycle(slugs) => write!(f, "its dependsOn forms a cycle: {}", slugs.join(" → ")),
            Self::DependsOnItself { name } => {
                write!(f, "its dependsOn forms a cycle: it depends on itself ({name})")
            }
            Self::UnknownDependency { name } => {
                write!(f, "depends on `{name}`, which is unknown: no such PRD is in the queue or the archive")
            }
            Self::QueuedDependency { slug, state: None } => write!(f, "waits for {slug}"),
            Self::QueuedDependency { slug, state: Some(state) } => write!(f, "waits for {slug}, which is ~{state}"),
            Self::UnmergedDependency { slug, branch, target } => {
                write!(f, "waits for {slug}, whose branch {branch} is not in {target} yet")
            }
            Self::UndoneDependency { slug } => write!(f, "depends on {slug}, whose work was undone"),
            Self::ClosedDependency { slug } => {
                write!(
                    f,
                    "depends on {slug}, whose pull request was closed; merge that, or queue a new PRD with the same \
                     name"
                )
            }
            Self::LostPrerequisite { slug, rebase } => write!(
                f,
                "is built on {slug}, which no longer exists; queue a new PRD with that name, or remove it from \
                 dependsOn and run `{rebase}`"
            ),
            Self::LikelyConflict { slug, file } => {
                write!(f, "starts after {slug}, to avoid a conflict in {}", file.display())
            }
            Self::DailyCap(cap) => write!(f, "waits for tomorrow: limits.usd_per_day (${cap:.2}) is reached"),
            Self::Paused { scope, until: None, reason } => write!(f, "{scope} is paused: {reason}"),
            Self::Paused { scope, until: Some(until), reason } => {
                write!(f, "{scope} is paused until {}: {reason}", until.strftime("%F %T %Z"))
            }
            Self::StartFailed(error) => write!(f, "cannot be started: {error}"),
            Self::AtLastRun(reason) => write!(f, "when ralphd last ran: {reason}"),
            Self::RedTarget(text) | Self::Other(text) => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLUG: &str = "2026-03-04-120000-log in";

    fn dependency_reasons() -> [WaitReason; 3] {
        [
            WaitReason::QueuedDependency { slug: SLUG.into(), state: None },
            WaitReason::QueuedDependency { slug: SLUG.into(), state: Some(State::Failed) },
            WaitReason::UnmergedDependency { slug: SLUG.into(), branch: "ralph-x".into(), target: "main".into() },
        ]
    }

    #[test]
    fn a_wait_for_another_prd_is_read_back_whole() {
        for reason in dependency_reasons() {
            assert_eq!(WaitReason::from_stored(&reason.to_string()), reason);
        }
    }

    #[test]
    fn every_other_reason_is_read_back_as_its_text() {
        let reasons = [
            WaitReason::Draining,
            WaitReason::SameNameRunning,
            WaitReason::QueuePaused,
            WaitReason::JobsStalled,
            WaitReason::Cycle(vec!["a".into(), "b".into(), "a".into()]),
            WaitReason::DependsOnItself { name: "a".into() },
            WaitReason::UnknownDependency { name: "a".into() },
            WaitReason::RedTarget("main is red itself: `false` failed".into()),
            WaitReason::UndoneDependency { slug: "a".into() },
            WaitReason::DailyCap(2.5),
            WaitReason::Paused { scope: PauseScope::Machine, until: None, reason: "no disk".into() },
            WaitReason::StartFailed("no branch".into()),
            WaitReason::AtLastRun(format!("waits for {SLUG}")),
            WaitReason::Other("words from a later release".into()),
        ];
        for text in reasons.map(|reason| reason.to_string()) {
            let stored = WaitReason::from_stored(&text);
            assert_eq!(stored.to_short_string(), text);
            assert_eq!(stored, WaitReason::Other(text));
        }
    }

    #[test]
    fn the_short_text_drops_the_timestamp_of_a_dependency() {
        assert_eq!(
            dependency_reasons().map(|reason| reason.to_short_string()),
            [
                "waits for log in",
                "waits for log in, which is ~failed",
                "waits for log in, whose branch ralph-x is not in main yet"
            ]
        );
    }
}
