//! The phrases that `status`, `top`, `show` and `report` share.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::events::live_status::PauseInfo;
use crate::events::{self, PauseScope, Phase};
use crate::layout::Layout;
use crate::queue::State;
use crate::queue::archive::{Delivery, Summary};
use crate::text::{self, shell_word};
use crate::usage::Usage;

/// The reason of the pause of the whole queue.
pub const PAUSED_BY_OWNER: &str = "by `ralphd pause`";

pub fn seconds_between(from: Timestamp, to: Timestamp) -> u64 {
    u64::try_from(to.duration_since(from).as_secs()).unwrap_or(0)
}

/// A duration without fractions of a second, which would flicker on a live display.
pub fn elapsed(seconds: u64) -> String {
    if seconds < 10 { format!("{seconds}s") } else { text::duration(Duration::from_secs(seconds)) }
}

/// A cost, or the empty string if it is unknown.
pub fn dollars(cost_usd: Option<f64>) -> String {
    if cost_usd.is_none() {
        return String::new();
    }
    events::cost(&Usage { cost_usd, ..Usage::default() }, false)
}

/// "14:05" today, else "Mar 4 14:05".
pub fn clock(time: Timestamp, zone: &TimeZone) -> String {
    let is_today = zone.to_datetime(time).date() == zone.to_datetime(Timestamp::now()).date();
    if is_today { zone.to_datetime(time).strftime("%H:%M").to_string() } else { dated_clock(time, zone) }
}

pub fn dated_clock(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%b %-d %H:%M").to_string()
}

pub fn phase(phase: Option<Phase>) -> &'static str {
    match phase {
        None => "starting",
        Some(Phase::Setup) => "setup",
        Some(Phase::Agent) => "agent",
        Some(Phase::Checks) => "checks",
        Some(Phase::Gate) => "gate",
        Some(Phase::Waiting) => "waiting",
    }
}

pub fn pause(scope: &PauseScope, pause: &PauseInfo, zone: &TimeZone) -> String {
    let until = pause.until.map(|until| match seconds_between(Timestamp::now(), until) {
        0 => ", retrying now".to_owned(),
        left => format!(" until {} (in {})", clock(until, zone), elapsed(left)),
    });
    format!("{scope} paused{}: {}", until.unwrap_or_default(), pause.reason)
}

/// What the user can do to end a pause.
pub fn pause_hint(scope: &PauseScope) -> &'static str {
    match scope {
        PauseScope::Queue => "ralphd resume",
        PauseScope::Target => "fix the target branch or the config, or run: ralphd resume",
        PauseScope::Budget => "wait, or raise limits.usd_per_day",
        PauseScope::Machine => "ralphd doctor",
        PauseScope::Scheduler => "fix the cause, and ralphd continues automatically",
        PauseScope::Gate => "commit to another branch for a while, or make the checks faster",
        PauseScope::Provider(_) => "wait, or retry now: ralphd resume",
    }
}

/// What the user can do about a parked PRD. `name` is what commands take for it.
pub(super) fn next_step(layout: &Layout, state: State, slug: &str, name: &str) -> String {
    let name = shell_word(name);
    match state {
        State::Conflict => format!("follow {}, or: ralphd retry {name}", layout.show(&layout.conflict_note(slug))),
        _ => format!("ralphd show {name}, then: ralphd retry {name}"),
    }
}

/// The two ways to decide on a PRD, with the likelier one first. `name` is what commands take for it.
pub fn decisions(name: &str, is_held_by_guard: bool) -> String {
    let name = shell_word(name);
    let (approve, reject) = (format!("ralphd approve {name}"), format!("ralphd reject {name} --note TEXT"));
    if is_held_by_guard { format!("{reject}, or: {approve}") } else { format!("{approve}, or: {reject}") }
}

pub(super) fn answer_step(name: &str) -> String {
    format!("ralphd answer {} TEXT", shell_word(name))
}

fn delivery_name(result: Delivery) -> &'static str {
    match result {
        Delivery::Landed => "landed",
        Delivery::MergedByHand => "merged by hand",
        Delivery::PullRequest => "pull request",
        Delivery::Branch => "left on its branch",
        Delivery::NothingToDo => "nothing to do",
        Delivery::Written => "written",
    }
}

/// For example, "landed on main as 1a2b3c4; unchecked".
pub(super) fn delivery(summary: &Summary) -> String {
    let remarks: String = summary.remarks.iter().map(|remark| format!("; {remark}")).collect();
    format!("{}{remarks}", destination(summary))
}

/// For example, "landed on main as 1a2b3c4".
pub fn destination(summary: &Summary) -> String {
    let destination = match (summary.result, summary.commit, &summary.pull_request) {
        (Delivery::Landed, Some(commit), _) => format!(" on {} as {}", summary.target, commit.short()),
        (Delivery::Branch, ..) => format!(" {}", summary.branch),
        (Delivery::Written, ..) => format!(" to {}", summary.document.as_deref().unwrap_or_default()),
        (_, _, Some(url)) => format!(" {url}"),
        _ => String::new(),
    };
    let ending = summary.following.ending.map(|ending| format!(", {ending}")).unwrap_or_default();
    format!("{}{destination}{ending}", delivery_name(summary.result))
}
