//! What the agents of a PRD have said about their work, and what its owner has told them.

use serde::{Deserialize, Serialize};

use crate::guard::Finding;

/// A loop of a hundred runs keeps only its last summaries and its first caveats.
const MAX_ITEMS: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// What was changed. It has a line for each agent that said so.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// What the agents assumed, and what they could not verify.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// The caveats of reviewers and auditors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<OwnerNote>,
}

/// An answer, the note of a retry, or the reason for a rejection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnerNote {
    /// What an agent had asked.
    pub question: Option<String>,
    pub text: String,
    #[serde(default)]
    pub is_rejection: bool,
}

/// One thing that a person should look at before they trust a change.
#[derive(Clone, Debug, Serialize)]
pub struct Concern {
    /// "stop", "doubt", "caveat" or "note".
    pub label: &'static str,
    pub text: String,
}

impl Concern {
    /// The label that people see. They would take "stop" for a command.
    pub fn name(&self) -> &'static str {
        if self.label == "stop" { "weaker" } else { self.label }
    }
}

impl Account {
    /// `line` has no line break.
    pub fn add_summary(&mut self, line: &str) {
        let mut lines: Vec<&str> = self.summary.lines().filter(|earlier| *earlier != line).collect();
        lines.push(line);
        self.summary = lines[lines.len().saturating_sub(MAX_ITEMS)..].join("\n");
    }

    pub fn add_caveat(&mut self, text: String, is_of_reviewer: bool) {
        let list = if is_of_reviewer { &mut self.doubts } else { &mut self.caveats };
        if !list.contains(&text) && list.len() < MAX_ITEMS {
            list.push(text);
        }
    }

    /// The gravest come first. `remarks` are those of a summary.
    pub fn concerns(&self, findings: &[Finding], remarks: &[String]) -> Vec<Concern> {
        let (stops, notes): (Vec<&Finding>, Vec<&Finding>) = findings.iter().partition(|finding| finding.is_stop());
        let texts = |findings: Vec<&Finding>| findings.iter().map(ToString::to_string).collect();
        let other_remarks = remarks.iter().filter(|remark| !remark.starts_with(Finding::REMARK_PREFIX));
        let groups: [(&'static str, Vec<String>); 5] = [
            ("stop", texts(stops)),
            ("doubt", self.doubts.clone()),
            ("caveat", self.caveats.clone()),
            ("note", texts(notes)),
            ("note", other_remarks.cloned().collect()),
        ];
        groups
            .into_iter()
            .flat_map(|(label, texts)| texts.into_iter().map(move |text| Concern { label, text }))
            .collect()
    }
}
