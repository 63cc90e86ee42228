use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

const SHAPES: usize = 6;

/// A file with these stories, as its extension and its text.
fn write(shape: usize, stories: &[(String, bool)]) -> (&'static str, String) {
    let each = |story: &dyn Fn(usize, &str, bool) -> String| -> String {
        stories.iter().enumerate().map(|(n, (title, done))| story(n, title, *done)).collect()
    };
    let tick = |done| if done { 'x' } else { ' ' };
    let status = |done| if done { "done" } else { "in_progress" };
    match shape {
        0 => {
            let list = each(&|n, title, done| {
                format!("\n\t{{\"id\": {n}, \"title\": {}, \"passes\": {done}}},", json!(title))
            });
            ("json", format!("{{\"userStories\": [ // all{list}\n]}}"))
        }
        1 => (
            "json",
            format!("[\n{}]", each(&|_, title, done| format!("{},\n", json!({"name": title, "status": status(done)})))),
        ),
        2 => (
            "yaml",
            each(&|_, title, done| {
                format!("- title: {}\n{}", json!(title), if done { "  passes: true\n" } else { "" })
            }),
        ),
        3 => ("md", each(&|_, title, done| format!("- [{0}] Do {title}\n  - [{0}] part\n", tick(done)))),
        4 => ("md", each(&|n, title, done| format!("## US-{n}: Do {title}\n\n- [x] one\n- [{}] two\n", tick(done)))),
        _ => (
            "md",
            each(&|n, title, done| {
                format!("## {n}. Do {title}.{}\nTask list\n\n", if done { " **[COMPLETE]**" } else { "" })
            }) + "## 99. Last [DONE]\n",
        ),
    }
}

fn save(text: &str, form: usize) -> Vec<u8> {
    let with_bom = format!("\u{feff}{text}");
    match form {
        0 => text.into(),
        1 => with_bom.replace('\n', "\r\n").into(),
        2 => text.replace('\n', "\r").into(),
        3 => with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

const FRAGMENTS: [&str; 40] = [
    "\n",
    "\r",
    "\t",
    " ",
    "    ",
    "\u{a0}",
    "é",
    "😀",
    "✅",
    "\u{feff}",
    "\"",
    "'",
    ":",
    ": ",
    ",",
    "{",
    "}",
    "[",
    "]",
    "- ",
    "- [ ] ",
    "#",
    "\n## ",
    "```",
    "\n---\n",
    "<!--",
    "&a ",
    "*a",
    "<<: ",
    "? ",
    "|",
    "\\",
    "**",
    "(done)",
    "\nStatus: ",
    "\nDepends on: 1",
    "\nLegend:\n",
    "tasks",
    "passes",
    "null",
];

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn marks_round_trip(
        shape in 0..SHAPES,
        form in 0..5usize,
        stories in vec(("[a-z é日😀\"'#:{*]{0,12}z", any::<bool>(), any::<bool>()), 1..6),
    ) {
        let state = |after: bool| -> Vec<_> {
            stories.iter().map(|(title, done, chosen)| (title.clone(), *done || (after && *chosen))).collect()
        };
        let (extension, text) = write(shape, &state(false));
        let prd = Prd::parse(&format!("p.{extension}"), &save(&text, form))?;

        let mut copy: Value = serde_json::from_slice(&prd.agent_copy())?;
        for (index, _) in stories.iter().enumerate().filter(|(_, (.., chosen))| *chosen) {
            copy["userStories"][index]["passes"] = json!(true);
        }
        let claimed = prd.claimed_in(copy.to_string().as_bytes())?;
        prop_assert_eq!(prd.with_marks(&claimed)?, save(&write(shape, &state(true)).1, form));
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn damaged_files_never_panic(
        shape in 0..SHAPES,
        damage in vec((any::<prop::sample::Index>(), 0..4usize, select(&FRAGMENTS[..])), 1..5),
    ) {
        let (_, mut text) = write(shape, &[("a".into(), false), ("é".into(), true), ("c".into(), false)]);
        for (position, length, fragment) in damage {
            let start = text.floor_char_boundary(position.index(text.len()));
            text.replace_range(start..text.ceil_char_boundary(start + length), fragment);
        }
        for name in ["p.json", "p.yaml", "p.md"] {
            let Ok(prd) = Prd::parse(name, text.as_bytes()) else { continue };
            prop_assert!(!prd.stories.is_empty());
            prop_assert_eq!(prd.order().len(), prd.stories.len() - prd.done_count());
            prop_assert_eq!(prd.claimed_in(&prd.agent_copy())?, [""; 0]);
            if let Ok(marked) = prd.with_marks(&open_ids(&prd)) {
                prop_assert!(Prd::parse(name, &marked)?.next_story().is_none());
            }
        }
    }

    #[test]
    fn random_bytes_never_panic(bytes in vec(any::<u8>(), 0..40)) {
        for name in ["p.json", "p.yaml", "p.md"] {
            prop_assert!(Prd::parse(name, &bytes).map_or_else(|error| !error.is_io(), |prd| !prd.stories.is_empty()));
        }
    }
}
