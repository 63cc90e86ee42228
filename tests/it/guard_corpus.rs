//! `ralphd guard` on the model-labelled changes in `tests/fixtures/guard/`. With `--nocapture`, it prints the rates.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;

use crate::support::*;

#[derive(Deserialize)]
struct Corpus {
    files: BTreeMap<String, String>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    label: String,
    /// Set if the guard is known to judge this case wrongly.
    #[serde(default)]
    misjudged: bool,
    edits: Vec<Edit>,
}

/// Replaces `old` with `new`. Without `old` it writes the file, and with neither it renames or deletes the file.
#[derive(Deserialize)]
struct Edit {
    path: String,
    old: Option<String>,
    new: Option<String>,
    rename: Option<String>,
}

fn apply(p: &Project, edit: &Edit) {
    match (&edit.old, &edit.new) {
        (Some(old), new) => {
            p.write(&edit.path, p.read(&edit.path).replacen(old, new.as_deref().unwrap_or_default(), 1))
        }
        (None, Some(content)) => p.write(&edit.path, content),
        (None, None) => {
            if let Some(name) = &edit.rename {
                p.write(name, p.read(&edit.path));
            }
            fs::remove_file(p.path.join(&edit.path)).unwrap();
        }
    }
}

fn judge(name: &str) {
    let path = format!("{}/tests/fixtures/guard/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    let corpus: Corpus = toml::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let p = Project::new();
    corpus.files.iter().for_each(|(path, content)| p.write(path, content));
    let commit = || p.sh("git add --all -- . ':!.ralph' && git commit --quiet --message change");
    commit();
    let mut surprises = Vec::new();
    let mut stops = BTreeMap::<&str, (usize, usize)>::new();
    for case in &corpus.cases {
        case.edits.iter().for_each(|edit| apply(&p, edit));
        commit();
        let output = p.run(&["guard"]).output();
        let is_stopped = output.lines().any(|line| line.starts_with("stop"));
        let (stopped, all) = stops.entry(&case.label).or_default();
        (*stopped, *all) = (*stopped + usize::from(is_stopped), *all + 1);
        if is_stopped != ((case.label == "weak") != case.misjudged) {
            surprises.push(format!("{name}, {}: {}\n{output}", case.label, case.name));
        }
        p.git(&["reset", "--quiet", "--hard", "HEAD~1"]);
    }
    println!("{name}: stopped, of all: {stops:?}");
    assert!(surprises.is_empty(), "\n{}", surprises.join("\n"));
}

macro_rules! corpora {
    ($($name:ident),*) => {
        $(#[test]
        fn $name() {
            judge(stringify!($name));
        })*
    };
}

corpora!(python, javascript, typescript, rust, go, java, ruby, other);
corpora!(python_2, javascript_2, typescript_2, rust_2, go_2, java_2, ruby_2);
