//! Compares the assertions of one function before and after a change.

use super::gains::Gains;
use super::pairs::{Located, best_partners};
use super::title;
use crate::guard::change::{similarity, without};
use crate::guard::finding::{Finding, Kind, quote, quote_both};
use crate::guard::syntax::{Assertion, Strength, has_wider_bound, is_literal};

/// Two assertions that share this much of their words are about the same thing.
const SAME_SUBJECT: f64 = 0.45;

pub fn findings(old: Located<'_>, new: Located<'_>, gains: &Gains<'_>) -> Vec<Finding> {
    let (before, after) = (&old.function.assertions, &new.function.assertions);
    let place = title(new.function);
    let mut findings = Vec::new();

    let hindered = without(after, before, |assertion| (&assertion.words, assertion.mask, assertion.conditions));
    for assertion in hindered {
        let mut same = before.iter().filter(|earlier| earlier.words == assertion.words);
        let is_still_there =
            after.iter().any(|other| other.words == assertion.words && other.mask.is_none() && other.conditions == 0);
        if let Some(reason) =
            same.next().and_then(|earlier| new_hindrance(earlier, assertion)).filter(|_| !is_still_there)
        {
            let detail = format!("in {place}, {} may no longer fail when it should: {reason}", quote(&assertion.text));
            findings.push(Finding::new(Kind::FailureMasked, new.path, assertion.line, detail));
        }
    }

    let mut lost = without(before, after, |assertion| &assertion.words);
    lost.retain(|assertion| !gains.have_same(assertion) && assertion.strength != Some(Strength::Vacuous));
    let gained = without(after, before, |assertion| &assertion.words);
    let partners = best_partners(&lost, &gained, 0.0, |one, other| similarity(&one.words, &other.words));
    let calls_new_helper = gained.iter().any(|assertion| assertion.strength.is_none());
    for (earlier, partner) in lost.into_iter().zip(partners) {
        let is_kept = gains.keep(earlier);
        let Some(later) = partner.map(|index| gained[index]) else {
            if !is_kept && !calls_new_helper {
                let detail = format!("{place} no longer has the assertion {}", quote(&earlier.text));
                findings.push(Finding::new(Kind::AssertionRemoved, old.path, earlier.line, detail));
            }
            continue;
        };
        // A range of values takes many more words than the one value that it replaces.
        let lacks_only_matcher = without(&earlier.words, &later.words, |word| *word).len() <= 1;
        let has_same_subject = lacks_only_matcher || similarity(&earlier.words, &later.words) >= SAME_SUBJECT;
        // A table that replaces several assertions often has a condition for its cases.
        let has_new_condition =
            later.conditions > earlier.conditions && new.function.cases.len() == old.function.cases.len();
        let kind = if later.mask.is_some() && earlier.mask.is_none() || has_new_condition && gained.len() == 1 {
            Kind::FailureMasked
        } else if is_looser(earlier, later) && (has_same_subject || !is_kept) {
            Kind::AssertionLoosened
        } else if !is_kept && later.strength <= earlier.strength && has_other_values(earlier, later) {
            Kind::ExpectationChanged
        } else {
            continue;
        };
        let (earlier_text, later_text) = quote_both(&earlier.text, &later.text);
        let detail = format!("in {place}, {earlier_text} is changed to {later_text}");
        findings.push(Finding::new(kind, new.path, later.line, detail));
    }
    findings
}

fn new_hindrance(earlier: &Assertion, later: &Assertion) -> Option<&'static str> {
    let has_new_condition = later.conditions > earlier.conditions;
    later.mask.filter(|_| earlier.mask.is_none()).or(has_new_condition.then_some("it now runs only under a condition"))
}

fn has_other_values(earlier: &Assertion, later: &Assertion) -> bool {
    earlier.words.iter().any(|word| is_literal(word) && !later.words.contains(word))
}

fn is_looser(earlier: &Assertion, later: &Assertion) -> bool {
    let (Some(before), Some(after)) = (earlier.strength, later.strength) else { return false };
    // `assertTrue(a)` is the usual way to write `assertEqual(a, True)`.
    let compares_to_boolean =
        earlier.words.iter().any(|word| ["true", "false"].contains(&word.to_lowercase().as_str()));
    let is_weaker = after < before && !(compares_to_boolean && after == Strength::Partial);
    is_weaker
        || after <= before && later.leniency() > earlier.leniency()
        || expects_less_of_error(earlier, later)
        || gains_tolerance(earlier, later)
        || has_wider_bound(earlier, later)
}

/// As when `raises(KeyError, match="id")` becomes `raises(KeyError)`.
fn expects_less_of_error(earlier: &Assertion, later: &Assertion) -> bool {
    let describes_error =
        |word: &&String| word.starts_with('"') || word.ends_with("Error") || word.ends_with("Exception");
    earlier.is_about_raising()
        && later.is_about_raising()
        && without(&earlier.words, &later.words, |word| *word).iter().any(describes_error)
        && without(&later.words, &earlier.words, |word| *word).iter().all(|word| word.contains("aises"))
}

/// As when `assertEquals(1.0, a)` becomes `assertEquals(1.0, a, 0.5)`.
fn gains_tolerance(earlier: &Assertion, later: &Assertion) -> bool {
    let Some((last, rest)) = later.words.split_last() else { return false };
    rest == earlier.words && last.parse::<f64>().is_ok_and(|tolerance| tolerance > 0.0)
}
