//! Reads what a reviewer or an auditor has decided, from the last line of its last message.

use super::RunOutcome;
use crate::agent::ends_with_sentinel;
use crate::config::Stage;
use crate::events::{EventKind, Events};
use crate::guard::Finding;
use crate::state::{Approver, Feedback, Record};
use crate::text;

const REJECT: &str = "<review>REJECT</review>";
const REVIEW_OK: &str = "<review>OK</review>";
const AUDIT_OK: &str = "<audit>OK</audit>";
/// This many bytes are kept from the end of an agent's reasons.
const MAX_REASONS: usize = 4 << 10;

fn reasons(final_text: &str) -> String {
    text::plain(text::tail(final_text.trim(), MAX_REASONS)).into_owned()
}

fn reasons_before(sentinel: &str, final_text: &str) -> String {
    reasons(final_text.trim_end().trim_end_matches(sentinel))
}

/// `final_text` has no secrets in it.
pub fn apply_review(record: &mut Record, events: &Events, final_text: &str, has_changes: bool) {
    record.steering.reviews += 1;
    if ends_with_sentinel(final_text, REJECT) {
        let reasons = reasons_before(REJECT, final_text);
        let text = format!("The reviewer rejected the work: {}", text::shorten(&text::one_line(&reasons), 200));
        events.emit(EventKind::Verdict { approves: false, text, reasons: reasons.clone() });
        record.unverified_marks = None;
        record.steering.reviews = 0;
        record.attempt.last_failure = Some("the reviewer rejected the work".to_owned());
        record.feedback.push(Feedback::Note(format!("A reviewer rejected the last attempt, and said:\n\n{reasons}")));
    } else if has_changes {
        events.info("The reviewer added a fix, so the checks run again");
    } else if ends_with_sentinel(final_text, REVIEW_OK) {
        let text = "The reviewer approves".to_owned();
        events.emit(EventKind::Verdict { approves: true, text, reasons: reasons_before(REVIEW_OK, final_text) });
    } else if ends_with_sentinel(final_text, "<review>SKIP</review>") {
        events.info("The reviewer found nothing to review");
    } else {
        events.warn("the reviewer changed nothing and gave no verdict, which counts as a skip");
        record.remarks.insert("a review ended without a verdict".to_owned());
    }
}

/// These runs have their own budget. One that an outage or a shutdown ends is done again.
pub fn apply_run_about_findings(
    record: &mut Record,
    events: &Events,
    stage: Stage,
    outcome: &RunOutcome,
    final_text: &str,
) {
    let ending = match outcome {
        RunOutcome::Succeeded => Ok(final_text),
        RunOutcome::Failed(failure) => Err(failure.as_str()),
        _ => return,
    };
    if stage == Stage::Audit { apply_audit(record, events, ending) } else { apply_answer(record, ending.ok()) }
}

/// Counts a run that was asked about the guard's findings. `final_text` is absent if it failed.
fn apply_answer(record: &mut Record, final_text: Option<&str>) {
    let attempt = &mut record.attempt.guard;
    attempt.questions += 1;
    attempt.asked_about.extend(record.guard.iter().flat_map(|state| state.stops().map(Finding::key)));
    attempt.answer = final_text.map(reasons).filter(|answer| !answer.is_empty());
}

/// `ending` is the auditor's last message without secrets, or why its run failed. Anything but its approval refuses.
fn apply_audit(record: &mut Record, events: &Events, ending: Result<&str, &str>) {
    record.attempt.guard.audits += 1;
    let Some(state) = &mut record.guard else { return };
    let refusal = match ending {
        Ok(final_text) if ends_with_sentinel(final_text, AUDIT_OK) => {
            let text = "The audit finds that the PRD asks for these changes".to_owned();
            events.emit(EventKind::Verdict { approves: true, text, reasons: reasons_before(AUDIT_OK, final_text) });
            state.approver = Some(Approver::Audit);
            return;
        }
        Ok(final_text) => format!("The audit did not approve, and said:\n{}", reasons(final_text)),
        Err(failure) => format!("The audit failed: {failure}."),
    };
    let text = "The audit does not approve".to_owned();
    events.emit(EventKind::Verdict { approves: false, text, reasons: ending.map(reasons).unwrap_or_default() });
    record.attempt.guard.refusal = Some((state.change.clone(), refusal));
}
