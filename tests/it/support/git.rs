use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// A checkout or a bare repository, as a person with git sees it.
pub struct Repo {
    pub path: PathBuf,
    pub(super) env: BTreeMap<OsString, OsString>,
}

impl Repo {
    fn output(&self, program: &str, args: &[&str]) -> Output {
        let mut command = Command::new(program);
        // Keeps a test's `git status` from taking the index lock while the daemon needs it.
        command.env_clear().envs(&self.env).env("GIT_OPTIONAL_LOCKS", "0");
        command.args(args).current_dir(&self.path).stdin(Stdio::null()).output().unwrap()
    }

    #[track_caller]
    fn succeed(&self, program: &str, args: &[&str]) -> String {
        let output = self.output(program, args);
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{program} {args:?} failed:\n{stdout}{stderr}");
        stdout.trim_end().to_owned()
    }

    /// Runs git, and returns its output without the last newline.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.succeed("git", args)
    }

    pub fn git_succeeds(&self, args: &[&str]) -> bool {
        self.output("git", args).status.success()
    }

    /// Runs `sh -e` here.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.succeed("sh", &["-ec", script])
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.path.join(name);
        match fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => panic!("{}: {error}", path.display()),
        }
    }

    pub fn exists(&self, name: impl AsRef<Path>) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    /// Commits this file alone, and returns the commit.
    #[track_caller]
    pub fn commit_file(&self, name: &str, content: &str) -> String {
        self.write(name, content);
        self.git(&["add", "-f", "--", name]);
        self.git(&["commit", "-q", "-m", &format!("Write {name}"), "--", name]);
        self.rev("HEAD")
    }

    #[track_caller]
    pub fn rev(&self, revision: &str) -> String {
        self.git(&["rev-parse", "--verify", revision])
    }

    pub fn has_branch(&self, name: &str) -> bool {
        self.git_succeeds(&["show-ref", "--verify", &format!("refs/heads/{name}")])
    }

    /// A committed file, if it is there.
    pub fn show(&self, revision: &str, name: &str) -> Option<String> {
        let output = self.output("git", &["cat-file", "blob", &format!("{revision}:{name}")]);
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }

    #[track_caller]
    pub fn files(&self, revision: &str) -> Vec<String> {
        let names = self.git(&["ls-tree", "-r", "-z", "--name-only", revision]);
        names.split_terminator('\0').map(String::from).collect()
    }

    /// `git status`, less the files that the test itself put in `.ralph/`.
    #[track_caller]
    pub fn changes(&self) -> String {
        self.git(&["status", "--porcelain", "--untracked-files=all", "--", ".", ":!.ralph"])
    }

    /// The slug and commit of each landing on a branch's first-parent line, oldest first.
    #[track_caller]
    pub fn landings_on(&self, branch: &str) -> Vec<(String, String)> {
        let format = "--format=%H %(trailers:key=Ralph-PRD,valueonly,separator=%x2C)";
        let log = self.git(&["log", "--first-parent", "--reverse", format, branch, "--"]);
        let commits = log.lines().filter_map(|line| line.split_once(' '));
        commits.filter(|(_, slug)| !slug.is_empty()).map(|(id, slug)| (slug.to_owned(), id.to_owned())).collect()
    }

    /// The slugs that landed on `main`, oldest first.
    #[track_caller]
    pub fn landed(&self) -> Vec<String> {
        self.landings_on("main").into_iter().map(|(slug, _)| slug).collect()
    }

    /// Exactly these landed on `main`, in any order.
    #[track_caller]
    pub fn assert_landed(&self, slugs: &[&str]) {
        let mut landed = self.landed();
        let mut expected = slugs.to_vec();
        landed.sort();
        expected.sort();
        assert_eq!(landed, expected, "what landed on main");
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        self.git(&["fsck", "--full", "--no-dangling"]);
    }
}
