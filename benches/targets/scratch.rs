//! A sealed repository with a queue, and the daemon on it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub const IMAGE: &str = "ralphd-test:latest";

/// Commits one changed file, and marks the story.
pub const FINISH_STORY: &str = r#"
echo "$RALPH_SLUG $RALPH_STORY" >> "${FILE:-$RALPH_SLUG.txt}"
git add -A && git commit -qm "$RALPH_STORY"
sed -i "/\"$RALPH_STORY\"/s/false/true/" "$RALPH_PRD"
"#;

pub struct Scratch {
    pub repo: PathBuf,
    /// Containers see it at the same path, as `$SHARED`.
    pub shared: PathBuf,
    root: tempfile::TempDir,
}

pub fn prd(stories: usize) -> String {
    let stories: Vec<String> =
        (1..=stories).map(|n| format!(r#"{{"id": "S{n}", "title": "Story", "passes": false}}"#)).collect();
    format!("{{\"userStories\": [\n{}\n]}}\n", stories.join(",\n"))
}

impl Scratch {
    /// `prepare` is a script that fills the repository before its first commit.
    pub fn new(prepare: &str) -> Result<Self> {
        let root = tempfile::Builder::new().prefix("ralphd-bench-").tempdir()?;
        let scratch = Self { repo: root.path().join("repo"), shared: root.path().join("shared"), root };
        fs::create_dir_all(scratch.repo.join(".ralph"))?;
        fs::create_dir(&scratch.shared)?;
        fs::set_permissions(&scratch.shared, fs::Permissions::from_mode(0o777))?;
        scratch.sh(&format!(
            "git init -q -b main && git config user.name Bench && git config user.email bench@example.com
             echo bench > README.md\n{prepare}\ngit add -A && git commit -qm Start"
        ))?;
        Ok(scratch)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let passed = ["PATH", "DOCKER_HOST"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(passed).env("HOME", self.root.path()).current_dir(&self.repo).stdin(Stdio::null());
        command
    }

    pub fn sh(&self, script: &str) -> Result<String> {
        let output = self.command("sh").args(["-ec", script]).output()?;
        ensure!(output.status.success(), "{script}\nfailed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub fn agent_script(&self) -> PathBuf {
        self.shared.join("agent.sh")
    }

    /// `settings` are dotted keys.
    pub fn configure(&self, agent: &str, settings: &str) -> Result<()> {
        let shared = self.shared.display();
        let script = self.agent_script();
        fs::write(&script, format!("set -e\nSHARED={shared}\n{agent}"))?;
        let mut config =
            format!("{settings}\nagent.command = ['sh', '{}']\ncontainer.image = '{IMAGE}'\n", script.display());
        for (key, value) in
            [("agent.tool", "'command'".to_owned()), ("container.mounts", format!("['{shared}:{shared}']"))]
        {
            if !settings.contains(key) {
                config += &format!("{key} = {value}\n");
            }
        }
        Ok(fs::write(self.repo.join(".ralph/config.toml"), config)?)
    }

    /// Renames a PRD into place, and returns when.
    pub fn queue(&self, slug: &str, stories: usize) -> Result<SystemTime> {
        self.queue_text(slug, &prd(stories))
    }

    pub fn queue_text(&self, slug: &str, text: &str) -> Result<SystemTime> {
        let draft = self.root.path().join("draft");
        fs::write(&draft, text)?;
        let now = SystemTime::now();
        fs::rename(draft, self.repo.join(format!(".ralph/prd-{slug}.json")))?;
        Ok(now)
    }

    pub fn ralphd(&self, args: &[&str]) -> Command {
        let mut command = self.command(&program());
        command.args(args).env("ANTHROPIC_API_KEY", "dummy-key-for-the-benchmark").stdout(Stdio::null());
        command
    }

    pub fn start(&self, args: &[&str]) -> Result<Daemon> {
        Ok(Daemon(self.ralphd(args).spawn()?))
    }

    pub fn drain(&self) -> Result<()> {
        ensure!(self.ralphd(&["--once"]).status()?.success(), "not every PRD landed:\n{}", self.log());
        Ok(())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.repo.join(".ralph/ralph.log")).unwrap_or_default()
    }

    pub fn await_log(&self, words: &str, times: usize) -> Result<()> {
        wait_until(|| self.log().matches(words).count() >= times).with_context(|| self.log())
    }
}

pub fn wait_until(mut condition: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !condition() {
        ensure!(began.elapsed() < Duration::from_secs(900), "gave up waiting");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// How long after `since` a script wrote `date +%s%N` to `stamp`.
pub fn time_to_stamp(stamp: &Path, since: SystemTime) -> Result<Duration> {
    let nanos = fs::read_to_string(stamp)?.trim().parse()?;
    Ok((SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)).duration_since(since)?)
}

pub struct Daemon(pub Child);

impl Daemon {
    /// A line of its `/proc/<pid>/status`, in MB.
    pub fn memory(&self, field: &str) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let kilobytes: f64 =
            status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()?;
        Some(kilobytes * 1024.0 / 1e6)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        cpu_time(self.0.id())
    }
}

/// The CPU time of a process and of its finished children. The kernel counts it in ticks of 10 ms.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let ticks = stat.split_whitespace().skip(13).take(4).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(Duration::from_millis(ticks * 10))
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.0.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM);
            let _ = self.0.wait();
        }
    }
}

/// The ralphd to measure. The variable `RALPHD` can name another one, such as the program in a package.
pub fn program() -> String {
    std::env::var("RALPHD").unwrap_or_else(|_| env!("CARGO_BIN_EXE_ralphd").to_owned())
}
