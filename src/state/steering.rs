//! The parts of a record that carry steering, review and questions from one agent run to the next.

use serde::{Deserialize, Serialize};

use crate::config::LoopConfig;
use crate::git::Oid;

/// What a job remembers for steering and review.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SteeringState {
    /// The iterations that have ended, across retries.
    pub iterations: u32,
    /// The last iteration that gave a reflection.
    pub reflected_in: u32,
    /// [`Self::iterations_until_reflection`] when the last step began, for `status`.
    pub countdown: Option<u32>,
    /// An agent's notes on a drift that has no corrective plan yet.
    pub unanswered_drift: Option<String>,
    /// What the last report planned for the next iteration.
    pub plans: Vec<String>,
    /// Whether the last iteration ended as it should, so that its commit may be tagged.
    pub ended_well: bool,
    /// Where the work that has not been reviewed begins.
    pub unreviewed_from: Option<Oid>,
    /// How many reviews the claimed work has had.
    pub reviews: u32,
}

impl SteeringState {
    /// 0 means that the next or running iteration has to reflect. `None` means that reflection is off.
    pub fn iterations_until_reflection(&self, settings: &LoopConfig) -> Option<u32> {
        let last_before = settings.reflect_every.checked_sub(1)?;
        Some(last_before.saturating_sub(self.iterations.saturating_sub(self.reflected_in)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub question: String,
    pub options: Vec<String>,
}

impl Question {
    /// The question as an item of a numbered list, with a letter for each option. `index` counts from 0.
    pub fn numbered(&self, index: usize) -> String {
        let options = ('A'..='Z').zip(&self.options).map(|(letter, option)| format!("\n   {letter}. {option}"));
        format!("{}. {}{}", index + 1, self.question, options.collect::<String>())
    }

    pub fn numbered_list(questions: &[Self]) -> Vec<String> {
        questions.iter().enumerate().map(|(index, question)| question.numbered(index)).collect()
    }

    /// Replaces an answer such as "a, c" by the text of those options. Any other answer stays as it is.
    pub fn spell_out(&self, answer: &str) -> String {
        let option = |word: &str| {
            let mut options = ('A'..='Z').zip(&self.options);
            options.find(|(letter, _)| word.eq_ignore_ascii_case(&letter.to_string())).map(|(_, text)| text.as_str())
        };
        let chosen: Option<Vec<&str>> =
            answer.trim().split([',', ' ']).filter(|word| !word.is_empty()).map(option).collect();
        match chosen {
            Some(chosen) if chosen.is_empty() => "Decide for yourself.".to_owned(),
            Some(chosen) => chosen.join("; "),
            None => answer.trim().to_owned(),
        }
    }
}
