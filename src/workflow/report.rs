//! What an agent writes into `$RALPH_REPORT`, and what the steering settings make of it.

use anyhow::{Result, anyhow, bail};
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
pub struct AgentReport {
    pub summary: Option<String>,
    pub caveats: Vec<String>,
    pub trajectory: Option<Trajectory>,
    pub trajectory_notes: Option<String>,
    pub corrective_plan: Option<String>,
    pub reflection_summary: Option<String>,
    pub next_plan: Option<String>,
    pub questions: Vec<Question>,
}

/// Keys and words match in any letter case, with or without `_` and `-`.
fn normalize(word: &str) -> String {
    word.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

/// Reads a string, or a list of strings as lines.
fn text_of(value: &Value) -> Option<String> {
    let text = match value {
        Value::Array(items) => items.iter().filter_map(text_of).collect::<Vec<_>>().join("\n"),
        other => other.as_str()?.trim().to_owned(),
    };
    (!text.is_empty()).then(|| shorten(&text, MAX_FIELD).into_owned())
}

fn question(value: &Value) -> Option<Question> {
    let options = value["options"].as_array().into_iter().flatten().filter_map(text_of).take(26).collect();
    Some(Question { question: text_of(value).or_else(|| text_of(&value["question"]))?, options })
}

impl AgentReport {
    /// An empty file is an empty report. The error is worded for the next agent.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let object: Map<String, Value> =
            serde_json::from_slice(bytes).map_err(|error| anyhow!("it is not one JSON object: {error}"))?;
        let field =
            |names: &[&str]| object.iter().find(|(key, _)| names.contains(&&*normalize(key))).map(|(_, value)| value);
        let text = |names: &[&str]| field(names).and_then(text_of);
        let trajectory = match text(&["trajectory"]).as_deref().map(normalize).as_deref() {
            None => None,
            Some("ontrack") => Some(Trajectory::OnTrack),
            Some("risk" | "atrisk") => Some(Trajectory::Risk),
            Some("drift") => Some(Trajectory::Drift),
            Some(_) => bail!("`trajectory` must be on_track, risk or drift"),
        };
        let questions = field(&["questions"]).and_then(Value::as_array).into_iter().flatten();
        let next_plan = text(&["nextiterationplan", "nextplan"]);
        let caveats = match field(&["caveats"]) {
            Some(Value::Array(items)) => items.iter().filter_map(text_of).collect(),
            other => Vec::from_iter(other.and_then(text_of)),
        };
        Ok(Self {
            summary: text(&["summary"]),
            caveats,
            trajectory,
            trajectory_notes: text(&["trajectorynotes"]),
            corrective_plan: text(&["correctiveplan"]),
            // Beside a plan, a summary also serves as the reflection.
            reflection_summary: text(&["reflectionsummary"]).or(next_plan.as_ref().and(text(&["summary"]))),
            next_plan,
            questions: questions.filter_map(question).take(MAX_QUESTIONS).collect(),
        })
    }

    /// Updates `steering` from this report, and returns the required fields that the report lacks.
    pub fn apply(&self, steering: &mut SteeringState, settings: &LoopConfig) -> Vec<&'static str> {
        let mut missing = Vec::new();
        steering.plans = self.next_plan.iter().chain(&self.corrective_plan).cloned().collect();
        if steering.iterations_until_reflection(settings) == Some(0) {
            if self.reflection_summary.is_none() {
                missing.push("reflectionSummary");
            }
            if self.next_plan.is_none() {
                missing.push("nextIterationPlan");
            }
            if missing.is_empty() {
                steering.reflected_in = steering.iterations + 1;
            }
        }

        let requires_plan = settings.trajectory_guard == TrajectoryGuard::RequireCorrectivePlan;
        if settings.trajectory_guard == TrajectoryGuard::Off || self.corrective_plan.is_some() {
            steering.unanswered_drift = None;
        } else if self.trajectory == Some(Trajectory::Drift) {
            steering.unanswered_drift = Some(self.trajectory_notes.clone().unwrap_or_default());
        } else if self.trajectory.is_some() || !requires_plan {
            // Where a plan is required, saying nothing does not clear an earlier drift.
            steering.unanswered_drift = None;
        }
        if requires_plan && steering.unanswered_drift.is_some() {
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
        let report =
            AgentReport::parse(br#"{"Trajectory": "ON_TRACK", "next_plan": ["a", "b"], "summary": " "}"#).unwrap();
        assert_eq!(report.trajectory, Some(Trajectory::OnTrack));
        assert_eq!((report.next_plan.as_deref(), report.reflection_summary), (Some("a\nb"), None));
        assert!(AgentReport::parse(br#"{"trajectory": "fine"}"#).is_err());
        assert!(AgentReport::parse(b"[]").is_err());
    }

    #[test]
    fn a_reflection_stays_due_until_it_is_given() {
        let settings = LoopConfig { reflect_every: 2, ..LoopConfig::default() };
        let reflection = AgentReport::parse(br#"{"reflectionSummary": "s", "nextIterationPlan": "p"}"#).unwrap();
        let mut steering = SteeringState::default();
        let silence = AgentReport::default();
        let seen = [&silence, &silence, &reflection, &silence].map(|report| {
            let seen = (steering.iterations_until_reflection(&settings), report.apply(&mut steering, &settings).len());
            steering.iterations += 1;
            seen
        });
        assert_eq!(seen, [(Some(1), 0), (Some(0), 2), (Some(0), 0), (Some(1), 0)]);
    }
}
