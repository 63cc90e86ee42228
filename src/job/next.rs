//! What a job does next: a pure function of its record and its PRD.

use crate::config::LimitsConfig;
use crate::prd::Prd;
use crate::state::Record;

/// This many failed agent runs in a row fail the PRD.
pub const MAX_FAILED_RUNS: u32 = 3;
/// This many iterations in a row that change nothing fail a loop, whose budget is large.
pub const MAX_IDLE_RUNS: u32 = 3;

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Take an interrupted run's work out of its slot.
    Collect,
    /// Check the last run's work, and save or take back its marks.
    Verify,
    /// Run an agent on this story.
    Implement {
        story: String,
    },
    /// Run an agent on what people want changed in the finished work.
    Revise,
    /// Every story has passed, so try to land.
    Gate,
    TooManyFailedRuns,
    OutOfIterations,
    Stuck,
}

/// The iterations that an attempt may use. By default that is one for each open story, plus a third of
/// that number, and at least two, to spare.
pub fn budget(record: &Record, limits: &LimitsConfig) -> u32 {
    let open = u32::try_from(record.attempt.stories_seen_open.len()).unwrap_or(u32::MAX / 2);
    record.attempt.own_budget.or(limits.iterations).unwrap_or(open + open.div_ceil(3).max(2))
}

pub fn step(record: &Record, prd: &Prd, limits: &LimitsConfig) -> Step {
    if record.open_run.is_some() {
        return Step::Collect;
    }
    if record.unverified_marks.is_some() {
        return Step::Verify;
    }
    if prd.next_story().is_none() && record.requests.is_empty() {
        return Step::Gate;
    }
    if record.attempt.failed_in_a_row >= MAX_FAILED_RUNS {
        return Step::TooManyFailedRuns;
    }
    let Some(story) = prd.next_story() else { return Step::Revise };
    if record.attempt.iterations >= budget(record, limits) {
        Step::OutOfIterations
    } else if record.attempt.own_budget.is_some() && record.attempt.idle_in_a_row >= MAX_IDLE_RUNS {
        Step::Stuck
    } else {
        Step::Implement { story: story.id.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::PrdId;

    fn record(open: usize) -> Record {
        let mut record = Record::new(PrdId { slug: "a".into(), extension: "json".into() }, "ralph-a".into());
        record.attempt.stories_seen_open = (0..open).map(|n| n.to_string()).collect();
        record
    }

    #[test]
    fn the_budget_grows_by_a_third_and_by_at_least_two() {
        let budgets = [1, 3, 6, 7, 15].map(|open| budget(&record(open), &LimitsConfig::default()));
        assert_eq!(budgets, [3, 5, 8, 10, 20]);
    }

    #[test]
    fn marks_of_the_last_allowed_run_are_still_judged() {
        let prd =
            Prd::parse("prd-a.json", br#"{"userStories": [{"id": "0", "title": "t", "passes": false}]}"#).unwrap();
        let mut record = record(1);
        record.attempt.iterations = 3;
        assert_eq!(step(&record, &prd, &LimitsConfig::default()), Step::OutOfIterations);
        record.unverified_marks = Some(vec!["0".into()]);
        assert_eq!(step(&record, &prd, &LimitsConfig::default()), Step::Verify);
    }
}
