//! What an agent writes into `$RALPH_REPORT`, and what the steering settings make of it.

use serde_json::{Map, Value};

use crate::config::{LoopConfig, TrajectoryGuard};
use crate::state::{Question, SteeringState};
use crate::text::shorten;

const MAX_FIELD: usize = 4000;
const MAX_QUESTIONS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trajectory {
    OnTrack,
    Risk,
    Drift,
}

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub trajectory: Option<Trajectory>,
    pub trajectory_notes: Option<String>,
    pub corrective_plan: Option<String>,
    pub reflection_summary: Option<String>,
    pub next_plan: Option<String>,
    pub questions: Vec<Question>,
}

/// Keys and words match in any letter case, with or without `_` and `-`.
fn fold(word: &str) -> String {
    word.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

/// A text, or a list of texts as lines.
fn prose(value: &Value) -> Option<String> {
    let text = match value {
        Value::Array(items) => items.iter().filter_map(prose).collect::<Vec<_>>().join("\n"),
        other => other.as_str()?.trim().to_owned(),
    };
    (!text.is_empty()).then(|| shorten(&text, MAX_FIELD).into_owned())
}

fn question(value: &Value) -> Option<Question> {
    let options = value["options"].as_array().into_iter().flatten().filter_map(prose).take(26).collect();
    Some(Question { question: prose(value).or_else(|| prose(&value["question"]))?, options })
}

impl Report {
    /// An empty file is an empty report. The error is for the agent.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let object: Map<String, Value> =
            serde_json::from_slice(bytes).map_err(|error| format!("it is not one JSON object: {error}"))?;
        let field = |names: &[&str]| object.iter().find(|(key, _)| names.contains(&&*fold(key))).map(|(_, it)| it);
        let text = |names: &[&str]| field(names).and_then(prose);
        let trajectory = match text(&["trajectory"]).as_deref().map(fold).as_deref() {
            None => None,
            Some("ontrack") => Some(Trajectory::OnTrack),
            Some("risk" | "atrisk") => Some(Trajectory::Risk),
            Some("drift") => Some(Trajectory::Drift),
            Some(_) => return Err("`trajectory` must be on_track, risk or drift".to_owned()),
        };
        let questions = field(&["questions"]).and_then(Value::as_array).into_iter().flatten();
        Ok(Self {
            trajectory,
            trajectory_notes: text(&["trajectorynotes"]),
            corrective_plan: text(&["correctiveplan"]),
            reflection_summary: text(&["reflectionsummary", "summary"]),
            next_plan: text(&["nextiterationplan", "nextplan"]),
            questions: questions.filter_map(question).take(MAX_QUESTIONS).collect(),
        })
    }

    /// Updates `course` from this report, and returns the required fields that the report lacks.
    pub fn apply(&self, steering: &mut SteeringState, settings: &LoopConfig) -> Vec<&'static str> {
        let (mut missing, guard) = (Vec::new(), settings.trajectory_guard);
        steering.plans = self.next_plan.iter().chain(&self.corrective_plan).cloned().collect();
        if steering.reflection_in(settings) == Some(0) {
            missing.extend(self.reflection_summary.is_none().then_some("reflectionSummary"));
            missing.extend(self.next_plan.is_none().then_some("nextIterationPlan"));
            if missing.is_empty() {
                steering.reflected_in = steering.iterations + 1;
            }
        }
        match self.trajectory {
            _ if guard == TrajectoryGuard::Off || self.corrective_plan.is_some() => steering.unanswered_drift = None,
            Some(Trajectory::Drift) => {
                steering.unanswered_drift = Some(self.trajectory_notes.clone().unwrap_or_default())
            }
            None if guard == TrajectoryGuard::RequireCorrectivePlan => {}
            _ => steering.unanswered_drift = None,
        }
        if guard == TrajectoryGuard::RequireCorrectivePlan && steering.unanswered_drift.is_some() {
            missing.push("correctivePlan");
        }
        missing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_are_read_in_any_spelling() {
        let report = Report::parse(br#"{"Trajectory": "ON_TRACK", "next_plan": ["a", "b"], "summary": " "}"#).unwrap();
        assert_eq!(report.trajectory, Some(Trajectory::OnTrack));
        assert_eq!((report.next_plan.as_deref(), report.reflection_summary), (Some("a\nb"), None));
        assert!(Report::parse(br#"{"trajectory": "fine"}"#).is_err());
        assert!(Report::parse(b"[]").is_err());
    }

    #[test]
    fn a_reflection_stays_due_until_it_is_given() {
        let settings = LoopConfig { reflect_every: 2, ..LoopConfig::default() };
        let reflection = Report::parse(br#"{"reflectionSummary": "s", "nextIterationPlan": "p"}"#).unwrap();
        let (mut steering, silence) = (SteeringState::default(), Report::default());
        let seen = [&silence, &silence, &reflection, &silence].map(|report| {
            let seen = (steering.reflection_in(&settings), report.apply(&mut steering, &settings).len());
            steering.iterations += 1;
            seen
        });
        assert_eq!(seen, [(Some(1), 0), (Some(0), 2), (Some(0), 0), (Some(1), 0)]);
    }
}
