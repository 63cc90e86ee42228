//! What `scripts/fuzz` tests. Each function takes any bytes, and panics if a parser breaks one of its rules.

use std::fs;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::agent::{self, Ending, Outcome};
use crate::config::{Stage, Tool};
use crate::layout::Layout;
use crate::prd::Prd;
use crate::process::Stream;
use crate::prompt::tags::{self, Template};

fn readings(input: &[u8]) -> impl Iterator<Item = (&'static str, Prd)> {
    let names = ["prd-a.json", "prd-a.jsonl", "prd-a.md", "prd-a.yaml"];
    names.into_iter().filter_map(|name| Some((name, Prd::parse(name, input).ok()?)))
}

/// A file that is accepted is kept byte for byte, has usable stories, and gives an agent a copy that claims nothing.
pub fn task_files(input: &[u8]) {
    for (_, prd) in readings(input) {
        assert_eq!(prd.bytes(), input);
        let mut ids: Vec<&str> = prd.stories.iter().map(|story| story.id.as_str()).collect();
        ids.sort_unstable();
        ids.dedup();
        assert!(ids.len() == prd.stories.len() && !ids.contains(&""), "the ids are {ids:?}");
        assert_eq!(prd.order().len() + prd.done_count(), prd.stories.len());
        assert_eq!(prd.claimed_in(&prd.agent_copy()).expect("the agent's copy can be read"), [""; 0]);
    }
}

/// A mark in the agent's copy claims that story alone, and marking the user's file changes no other story.
pub fn marks(input: &[u8]) {
    for (name, mut prd) in readings(input) {
        // Anything can come back from an agent as its copy.
        let _ = prd.claimed_in(input);
        for _ in 0..3 {
            let Some(id) = prd.next_story().map(|story| story.id.clone()) else { break };
            let position = prd.stories.iter().position(|story| story.id == id).expect("the story is in the list");
            let Ok(mut copy) = serde_json::from_slice::<Value>(&prd.agent_copy()) else { break };
            copy["userStories"][position]["passes"] = Value::Bool(true);
            let claimed = prd.claimed_in(copy.to_string().as_bytes()).expect("the marked copy can be read");
            assert_eq!(claimed, [id]);

            // A file that cannot take a mark is refused with a message, and stays as it is.
            let Ok(bytes) = prd.with_marks(&claimed) else { break };
            let marked = Prd::parse(name, &bytes).expect("the marked file can be read");
            assert_eq!(marked.done_count(), prd.done_count() + 1);
            assert_eq!(marked.with_marks(&claimed).expect("a second mark does nothing"), bytes);
            prd = marked;
        }
    }
}

/// No output of an agent gives a cost that could break a cap, or a last message for a run that failed.
pub fn streams(input: &[u8]) {
    let ending = Ending { code: input.len() as i32 % 2, stopped: false, changed: true, now: Timestamp::UNIX_EPOCH };
    let is_usable = |cost: Option<f64>| cost.is_none_or(|usd| usd.is_finite() && usd >= 0.0);
    for tool in [Tool::Claude, Tool::Codex, Tool::Opencode, Tool::Pi, Tool::Command, Tool::Acp] {
        let mut reader = agent::reader_in(tool, TimeZone::UTC);
        for line in String::from_utf8_lossy(input).lines() {
            let stream = if line.starts_with('{') || line.len() % 2 == 0 { Stream::Stdout } else { Stream::Stderr };
            reader.line(stream, line, &mut |_| ());
            assert!(is_usable(reader.cost_usd()));
        }
        let report = reader.finish(ending);
        assert!(is_usable(report.usage.cost_usd));
        assert!(report.outcome == Outcome::Success || report.final_text.is_empty());
        if let Outcome::RateLimited { until: Some(until) } = report.outcome {
            assert!(until > ending.now);
        }
    }
}

/// What is filled into a template stays text, and a template reads no file outside its folder.
pub fn template_tags(input: &[u8]) {
    const OUTSIDE: &str = "a text that lies outside the folder of templates";
    const FILLING: &str = "!`filled in` @include:part.md {{ INPUTS }}";
    static ROOT: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a folder can be made"));
    let layout = Layout::new(ROOT.path().canonicalize().expect("the folder exists"));
    let folder = tags::folder(&layout);
    // The second half of the input is a file that the template can include.
    let part = &input[input.len() / 2..];
    fs::create_dir_all(&folder).expect("a folder can be made");
    for (name, content) in [("implement.md", input), ("part.md", part), ("../outside.md", OUTSIDE.as_bytes())] {
        fs::write(folder.join(name), content).expect("a file can be written");
    }

    let Ok(Some(template)) = Template::load(&layout, Stage::Implement) else { return };
    let outputs = vec![FILLING.to_owned(); template.commands().count()];
    let text = template.fill(FILLING, &outputs);
    assert!(text.matches(FILLING).count() >= outputs.len());
    assert!(!text.contains(OUTSIDE) || String::from_utf8_lossy(input).contains(OUTSIDE));
    for name in template.commands().filter_map(|command| command.spill.as_deref()) {
        assert!(!name.contains('/') && !matches!(name, "" | "." | ".."), "the file for @spill is {name:?}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_hold_for_the_inputs_that_fuzzing_starts_from() {
        let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
        let check = |folder: &str, target: fn(&[u8])| {
            let files: Vec<_> = crate::files::all_files(&fixtures.join(folder)).collect();
            assert!(!files.is_empty(), "{folder}");
            for (path, _) in files {
                target(&fs::read(path).unwrap());
            }
        };
        check("prds", task_files);
        check("prds", marks);
        check("streams/codex", streams);
        check("templates", template_tags);
    }
}
