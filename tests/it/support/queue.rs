use std::fs;
use std::path::{Path, PathBuf};

use super::{Project, Value, json, mentions, wait_until};

/// A PRD with the open stories `S1`, `S2`, ...
pub fn stories(count: usize) -> Value {
    let story = |n| {
        json!({
            "id": format!("S{n}"), "title": format!("Story {n}"), "description": format!("Do part {n}."),
            "acceptanceCriteria": [format!("Part {n} works")], "priority": n, "passes": false,
        })
    };
    json!({"project": "scratch", "description": "A test.", "userStories": (1..=count).map(story).collect::<Vec<_>>()})
}

impl Project {
    /// A path under `.ralph/`.
    pub fn ralph(&self, name: &str) -> PathBuf {
        self.path.join(".ralph").join(name)
    }

    /// Puts a whole file in `.ralph/` at once.
    pub fn drop_file(&self, name: &str, content: impl AsRef<[u8]>) {
        let draft = self.root.join("dropped.draft");
        let path = self.ralph(name);
        fs::write(&draft, content).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Queues a PRD with this many open stories.
    pub fn prd(&self, slug: &str, count: usize) {
        self.prd_with(slug, count, |_| ());
    }

    pub fn prd_with(&self, slug: &str, count: usize, edit: impl FnOnce(&mut Value)) {
        let mut prd = stories(count);
        edit(&mut prd);
        self.drop_file(&format!("prd-{slug}.json"), format!("{prd:#}\n"));
    }

    /// Renames a PRD, as a person would to retry (`ready`) or cancel (`draft`) it.
    #[track_caller]
    pub fn rename(&self, slug: &str, state: &str) {
        let suffix = if state == "ready" { String::new() } else { format!("~{state}") };
        fs::rename(self.prd_path(slug), self.ralph(&format!("prd-{slug}{suffix}.json"))).unwrap();
    }

    pub fn queue_names(&self) -> Vec<String> {
        children(&self.ralph("")).iter().map(|path| file_name(path)).collect()
    }

    /// Every folder `archive/<date>/<name>`.
    pub fn archives(&self) -> Vec<PathBuf> {
        children(&self.ralph("archive")).iter().flat_map(|day| children(day)).collect()
    }

    #[track_caller]
    pub fn archive(&self, slug: &str) -> PathBuf {
        let found = self.archives().into_iter().find(|path| file_name(path) == format!("prd-{slug}~done"));
        found.unwrap_or_else(|| panic!("{slug} is not archived"))
    }

    fn find(&self, slug: &str) -> Option<(String, PathBuf)> {
        let state_of = |path: &Path| {
            let name = file_name(path);
            let (stem, _) = name.strip_prefix(&format!("prd-{slug}"))?.rsplit_once('.')?;
            if stem.is_empty() { Some("ready".to_owned()) } else { stem.strip_prefix('~').map(String::from) }
        };
        let queued = children(&self.ralph("")).into_iter().find_map(|path| Some((state_of(&path)?, path)));
        queued.or_else(|| {
            let mut archived = self.archives().into_iter().flat_map(|folder| children(&folder));
            archived.find(|path| state_of(path).is_some()).map(|path| ("archived".to_owned(), path))
        })
    }

    /// By the file's name: `ready`, `running`, `failed`, ..., or `archived`, or `missing`.
    pub fn state(&self, slug: &str) -> String {
        self.find(slug).map_or("missing".to_owned(), |(state, _)| state)
    }

    #[track_caller]
    pub fn assert_state(&self, slug: &str, state: &str) {
        assert_eq!(self.state(slug), state, "the state of {slug}");
    }

    #[track_caller]
    pub fn await_state(&self, slug: &str, state: &str) {
        wait_until(&format!("{slug} is {state}"), || self.state(slug) == state);
    }

    /// Where the PRD is now, in the queue or the archive.
    #[track_caller]
    pub fn prd_path(&self, slug: &str) -> PathBuf {
        self.find(slug).unwrap_or_else(|| panic!("{slug} is nowhere")).1
    }

    /// `passes` of each story, in the user's file.
    #[track_caller]
    pub fn marks(&self, slug: &str) -> Vec<bool> {
        let prd: Value = serde_json::from_str(&self.read(self.prd_path(slug))).unwrap();
        prd["userStories"].as_array().unwrap().iter().map(|story| story["passes"] == true).collect()
    }

    /// The agents' notes, in the queue or the archive.
    #[track_caller]
    pub fn notes(&self, slug: &str) -> String {
        let queued = self.ralph(&format!("progress-{slug}.txt"));
        self.read(if self.state(slug) == "archived" { self.archive(slug).join("progress.txt") } else { queued })
    }

    #[track_caller]
    pub fn failure(&self, slug: &str) -> String {
        self.read(self.ralph(&format!("{slug}.failure.txt")))
    }

    #[track_caller]
    pub fn summary(&self, slug: &str) -> Value {
        serde_json::from_str(&self.read(self.archive(slug).join("summary.json"))).unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.ralph("ralph.log")).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn await_log(&self, word: &str) {
        wait_until(&format!("the log mentions `{word}`"), || mentions(&self.log(), word));
    }

    /// `status --json --all`.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.run(&["status", "--json", "--all"]).exits(0).json()
    }

    /// This PRD's entry in `status`, or null.
    #[track_caller]
    pub fn status_of(&self, slug: &str) -> Value {
        self.status()["prds"].as_array().unwrap().iter().find(|prd| prd["slug"] == slug).cloned().unwrap_or_default()
    }

    /// Waits until the PRD is `ready` with a reason, and returns the reason.
    #[track_caller]
    pub fn await_reason(&self, slug: &str) -> String {
        let mut reason = None;
        wait_until(&format!("{slug} waits with a reason"), || {
            let status = self.status_of(slug);
            if status["state"] == "ready" {
                reason = status["reason"].as_str().map(String::from);
            }
            reason.is_some()
        });
        reason.unwrap()
    }

    /// Waits until a file in this PRD's `runs/` has a line that is just `word`.
    #[track_caller]
    pub fn await_output(&self, slug: &str, word: &str) {
        wait_until(&format!("{slug} has printed `{word}`"), || {
            let files = fs::read_dir(self.ralph("runs").join(slug)).into_iter().flatten().flatten();
            files
                .filter_map(|file| fs::read_to_string(file.path()).ok())
                .any(|text| text.lines().any(|line| line == word))
        });
    }

    /// How many files in this PRD's `runs/` have `part` in their name.
    pub fn run_files(&self, slug: &str, part: &str) -> usize {
        let files = fs::read_dir(self.ralph("runs").join(slug)).into_iter().flatten().flatten();
        files.filter(|file| mentions(&file.file_name().to_string_lossy(), part)).count()
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap().to_string_lossy().into_owned()
}
