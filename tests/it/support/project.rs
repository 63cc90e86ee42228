use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Repo, docker};

/// Built by `scripts/test`: Debian with sh, git, jq and python3.
pub const TEST_IMAGE: &str = "ralphd-test:latest";

/// A repository with one commit on `main`, with its own home folder and environment. It derefs to the user's checkout.
pub struct Project {
    /// Holds everything below.
    pub root: PathBuf,
    pub home: PathBuf,
    /// Scripts, flags and records. Containers see it at the same path.
    pub shared: PathBuf,
    checkout: Repo,
    env: RefCell<BTreeMap<OsString, OsString>>,
    settings: RefCell<toml::Table>,
    pub(super) uses_containers: bool,
    pub(super) runs: Cell<u32>,
    _folder: tempfile::TempDir,
}

impl Project {
    /// On the host runtime, with an agent that finishes one story per run.
    pub fn new() -> Self {
        let project = Self::create(false);
        project.config("runtime = 'host'");
        project
    }

    /// The same in real containers.
    pub fn in_containers() -> Self {
        let image = docker(&["images", "--quiet", TEST_IMAGE]);
        assert!(!image.is_empty(), "the image {TEST_IMAGE} is missing; scripts/test builds it");
        let project = Self::create(true);
        let shared = project.shared.display();
        project.config(&format!("[container]\nimage = '{TEST_IMAGE}'\nmounts = ['{shared}:{shared}']"));
        project
    }

    fn create(uses_containers: bool) -> Self {
        let folder = tempfile::Builder::new().prefix("ralphd-it-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let home = root.join("home");
        let shared = root.join("shared");
        for path in [&home, &root.join("bin"), &root.join("tmp"), &root.join("repo")] {
            fs::create_dir(path).unwrap();
        }
        // The user in a container is not the one who runs the tests.
        for path in [&shared, &shared.join("prompts")] {
            fs::create_dir(path).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
        }
        // No test takes a real wake lock.
        for name in ["systemd-inhibit", "caffeinate"] {
            std::os::unix::fs::symlink("/usr/bin/true", root.join("bin").join(name)).unwrap();
        }
        let identity = "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n";
        fs::write(home.join(".gitconfig"), identity).unwrap();

        let env = sealed_environment(&root, &home);
        let project = Self {
            checkout: Repo { path: root.join("repo"), env: env.clone() },
            env: RefCell::new(env),
            settings: RefCell::default(),
            runs: Cell::new(0),
            _folder: folder,
            root,
            home,
            shared,
            uses_containers,
        };
        project.git(&["init", "-q", "--template="]);
        project.commit_file("README.md", "A scratch project.\n");
        project.config("poll = '1s'\nlimits.retry_delays = ['50ms', '50ms']");
        project.agent("finish_story");
        project
    }

    /// Merges TOML into `.ralph/config.toml`.
    pub fn config(&self, text: &str) {
        merge(&mut self.settings.borrow_mut(), text.parse().unwrap());
        self.save_config();
    }

    /// Sets one dotted key, for values that are awkward to quote.
    pub fn set(&self, key: &str, value: impl Into<toml::Value>) {
        let nested = key
            .rsplit('.')
            .fold(value.into(), |value, name| toml::Value::Table(toml::Table::from_iter([(name.to_owned(), value)])));
        self.config(&toml::to_string(&nested).unwrap());
    }

    /// Removes one dotted key, or a whole table.
    pub fn unset(&self, key: &str) {
        let mut settings = self.settings.borrow_mut();
        let mut path: Vec<&str> = key.split('.').collect();
        let name = path.pop().unwrap();
        path.into_iter().fold(&mut *settings, |table, inner| table[inner].as_table_mut().unwrap()).remove(name);
        drop(settings);
        self.save_config();
    }

    fn save_config(&self) {
        self.drop_file("config.toml", toml::to_string(&*self.settings.borrow()).unwrap());
    }

    /// Adds a variable to the environment of what is started from now on.
    pub fn env(&self, name: &str, value: impl AsRef<OsStr>) {
        self.env.borrow_mut().insert(name.into(), value.as_ref().into());
    }

    pub fn unset_env(&self, name: &str) {
        self.env.borrow_mut().remove(OsStr::new(name));
    }

    /// Any program, in the checkout and the sealed environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&*self.env.borrow()).current_dir(&self.path).stdin(Stdio::null());
        command
    }

    /// Another repository or worktree under `root`, which need not exist yet.
    pub fn repo_at(&self, name: &str) -> Repo {
        Repo { path: self.root.join(name), env: self.checkout.env.clone() }
    }

    /// A bare `origin` that holds `main`.
    pub fn add_remote(&self) -> Repo {
        self.sh("git init -q --bare ../origin.git && git remote add origin \"$PWD/../origin.git\"");
        self.git(&["push", "-q", "-u", "origin", "main"]);
        self.repo_at("origin.git")
    }

    fn print_evidence(&self) {
        let mut texts = vec![("ralph.log".to_owned(), self.log())];
        for run in 1..=self.runs.get() {
            let stderr = fs::read(self.root.join(format!("run-{run}.stderr"))).unwrap_or_default();
            texts.push((format!("stderr of run {run}"), String::from_utf8_lossy(&stderr).into_owned()));
        }
        texts.push((".ralph/".to_owned(), self.queue_names().join("\n")));
        for (title, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
            eprintln!("---- {title}");
            let lines: Vec<_> = text.lines().collect();
            for line in &lines[lines.len().saturating_sub(80)..] {
                eprintln!("{line:.300}");
            }
        }
    }
}

impl std::ops::Deref for Project {
    type Target = Repo;

    fn deref(&self) -> &Repo {
        &self.checkout
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.end_leftovers();
        if std::thread::panicking() {
            self.print_evidence();
            if std::env::var_os("RALPHD_TEST_KEEP").is_some() {
                self._folder.disable_cleanup(true);
                eprintln!("---- kept {}", self.root.display());
            }
        }
    }
}

fn sealed_environment(root: &Path, home: &Path) -> BTreeMap<OsString, OsString> {
    let mut path = root.join("bin").into_os_string();
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap());
    let mut env = BTreeMap::from([
        ("PATH".into(), path),
        ("HOME".into(), home.into()),
        ("TMPDIR".into(), root.join("tmp").into()),
        ("XDG_CONFIG_HOME".into(), home.join(".config").into()),
        ("XDG_CACHE_HOME".into(), home.join(".cache").into()),
        ("XDG_STATE_HOME".into(), home.join(".local/state").into()),
        ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
        ("GIT_CEILING_DIRECTORIES".into(), root.into()),
        ("TZ".into(), "UTC".into()),
        (super::leftovers::MARKER.into(), root.into()),
    ]);
    env.extend(std::env::var_os("DOCKER_HOST").map(|host| ("DOCKER_HOST".into(), host)));
    env
}

fn merge(into: &mut toml::Table, from: toml::Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(old)), toml::Value::Table(new)) => merge(old, new),
            (_, value) => {
                into.insert(key, value);
            }
        }
    }
}
