//! The copy of a PRD that an agent works on, and the done marks that the agent sets in it.

use serde_json::{Map, Value, json};

use super::words::fold;
use super::{Prd, PrdError, Story, decode, structured};

impl Prd {
    /// The PRD as JSON with `userStories`, each with `id` and `passes`. A file in that shape is returned unchanged.
    pub fn agent_copy(&self) -> Vec<u8> {
        let bytes = self.bytes();
        if self.is_native(&bytes) {
            return bytes;
        }
        let mut root = Map::new();
        insert_unless_empty(&mut root, "project", json!(self.project));
        insert_unless_empty(&mut root, "description", json!(self.description));
        insert_unless_empty(&mut root, "qualityChecks", json!(self.quality_checks));
        insert_unless_empty(&mut root, "workingDirectory", json!(self.working_directory));
        // `branchName` is left out: ralphd chooses the branch, and an agent that reads of another may switch to it.
        add_other_fields(&mut root, &self.original.context, &["userstories", "branchname"]);
        let stories = self.stories.iter().zip(&self.original.extras).map(|(story, extra)| story_json(story, extra));
        root.insert("userStories".into(), stories.collect());
        format!("{:#}\n", Value::Object(root)).into_bytes()
    }

    /// What the file says outside its stories, as text for a prompt.
    pub fn surroundings(&self) -> String {
        const KNOWN: [&str; 9] = [
            "userstories",
            "branchname",
            "project",
            "name",
            "title",
            "qualitychecks",
            "workingdirectory",
            "dependson",
            "ralphd",
        ];
        let mut fields = Map::from_iter([("description".to_owned(), json!(self.description))]);
        add_other_fields(&mut fields, &self.original.context, &KNOWN);
        let show = |(key, value): (String, Value)| match value {
            _ if ["description", "model", "agent"].contains(&key.as_str()) || key.starts_with('$') => None,
            Value::String(text) if key == "document" => Some(text),
            Value::String(text) => Some(format!("{key}: {text}")),
            other => Some(format!("{key}: {other}")),
        };
        fields.into_iter().filter_map(show).collect::<Vec<_>>().join("\n\n")
    }

    fn is_native(&self, bytes: &[u8]) -> bool {
        let Ok(file) = serde_json::from_slice::<Value>(bytes) else { return false };
        let Some(list) = file["userStories"].as_array() else { return false };
        let is_same = |(json, story): (&Value, &Story)| json["id"] == story.id && json["passes"] == story.passes;
        list.len() == self.stories.len() && list.iter().zip(&self.stories).all(is_same)
    }

    /// The stories that are open here and done in the agent's copy. Nothing else in the copy counts.
    pub fn claimed_in(&self, copy: &[u8]) -> Result<Vec<String>, PrdError> {
        const NAME: &str = "the agent's copy of the PRD";
        let text = decode(NAME, copy)?.normalized_text();
        let done = structured::done_ids(&text).map_err(|diagnostic| diagnostic.locate(NAME, &text))?;
        let claimed = self.stories.iter().filter(|story| !story.passes && done.contains(&story.id));
        Ok(claimed.map(|story| story.id.clone()).collect())
    }
}

fn story_json(story: &Story, extra: &Map<String, Value>) -> Value {
    let mut fields = Map::new();
    fields.insert("id".into(), json!(story.id));
    fields.insert("title".into(), json!(story.title));
    fields.insert("description".into(), json!(story.description));
    fields.insert("acceptanceCriteria".into(), json!(story.acceptance_criteria));
    let as_json = |n: f64| if n == f64::from(n as i32) { json!(n as i32) } else { json!(n) };
    insert_unless_empty(&mut fields, "priority", json!(story.priority.map(as_json)));
    insert_unless_empty(&mut fields, "dependsOn", json!(story.depends_on));
    insert_unless_empty(&mut fields, "e2eCheckpoint", json!(story.e2e_checkpoint.then_some(true)));
    insert_unless_empty(&mut fields, "notes", json!(story.notes));
    fields.insert("passes".into(), json!(story.passes));
    add_other_fields(&mut fields, extra, &[]);
    Value::Object(fields)
}

fn insert_unless_empty(fields: &mut Map<String, Value>, key: &str, value: Value) {
    if !(value.is_null() || value == "" || value == json!([])) {
        fields.insert(key.to_owned(), value);
    }
}

/// Adds the file's other fields. It skips those in `excluded`, and those that `fields` has under another spelling or,
/// for a text or a list, under another name.
fn add_other_fields(fields: &mut Map<String, Value>, others: &Map<String, Value>, excluded: &[&str]) {
    let ours: Vec<(String, Value)> = fields.iter().map(|(key, value)| (fold(key), value.clone())).collect();
    for (key, value) in others {
        let name = fold(key);
        let is_prose = value.is_array() || value.as_str().is_some_and(|text| text.contains(' '));
        let is_repeat = ours.iter().any(|(our_name, our_value)| *our_name == name || (is_prose && our_value == value));
        if !is_repeat && !excluded.contains(&name.as_str()) {
            fields.insert(key.clone(), value.clone());
        }
    }
}
