use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Project, wait_until};

/// One run of the scripted agent.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub slug: String,
    pub stage: String,
    pub story: String,
    pub slot: String,
}

impl Project {
    /// Replaces the agent. The prompt has been read, and `$CALL` counts this PRD's runs from 1.
    pub fn agent(&self, body: &str) {
        let script = self.script("agent", &format!("begin_call\n{body}"));
        self.set("agent.tool", "command");
        self.set("agent.command", vec!["sh".to_owned(), script]);
    }

    /// The same, standing in for Claude Code, with the events of `claude.sh` and a dummy key.
    pub fn claude(&self, body: &str) {
        let version = "[ \"$1\" != --version ] || { echo '2.1.0 (Claude Code)'; exit; }";
        self.agent("");
        self.script("agent", &format!("{version}\n{}\nbegin_call\ninit\n{body}", include_str!("claude.sh")));
        self.set("agent.tool", "claude");
        self.env("ANTHROPIC_API_KEY", "dummy-key-for-tests");
    }

    /// An agent that needs no shared folder. `$RALPH_ITERATION` counts its runs.
    pub fn inline_agent(&self, body: &str) {
        let script = format!("set -e\n{}\n{body}", include_str!("verbs.sh"));
        self.set("agent.command", vec!["sh".to_owned(), "-c".to_owned(), script]);
    }

    /// Makes this script the one command of `checks.<kind>`.
    pub fn check(&self, kind: &str, body: &str) {
        self.set(&format!("checks.{kind}"), vec![self.script_command(kind, body)]);
    }

    /// Makes this script the one setup command, which runs again when `inputs` change.
    pub fn setup(&self, inputs: &[&str], body: &str) {
        let run = self.script_command("setup", body);
        self.config(&format!("setup.commands = [{{ run = '{run}', inputs = {inputs:?} }}]"));
    }

    /// Writes a script that every runtime can reach, and returns its path.
    pub fn script(&self, name: &str, body: &str) -> String {
        let path = self.shared.join(format!("{name}.sh"));
        self.write_script(&path, body);
        path.display().to_string()
    }

    /// Run through `sh`, since a file that was just written can be "busy" while other tests fork.
    pub fn script_command(&self, name: &str, body: &str) -> String {
        format!("sh {}", self.script(name, body))
    }

    /// Puts a scripted program first on the host's `PATH`.
    pub fn program(&self, name: &str, body: &str) {
        self.write_script(&self.root.join("bin").join(name), body);
    }

    pub fn put_ralphd_on_path(&self) {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_ralphd"), self.root.join("bin/ralphd")).unwrap();
    }

    pub fn write_script(&self, path: &Path, body: &str) {
        let text = format!("#!/bin/sh\nSHARED='{}'\n{}\n{body}\n", self.shared.display(), include_str!("verbs.sh"));
        // Renamed into place, so that a script which is running goes on reading the old text.
        let draft = self.root.join("script.draft");
        fs::write(&draft, text).unwrap();
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Lets a script that says `await <flag>` go on.
    pub fn raise(&self, flag: &str) {
        fs::write(self.shared.join(flag), "").unwrap();
    }

    pub fn raised(&self, flag: &str) -> bool {
        self.shared.join(flag).exists()
    }

    /// Waits for a script to say `raise <flag>`.
    #[track_caller]
    pub fn await_flag(&self, flag: &str) {
        wait_until(&format!("`{flag}` is raised"), || self.raised(flag));
    }

    /// The lines that scripts wrote with `record <name> <line>`.
    pub fn records(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.shared.join(name)).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn calls(&self) -> Vec<Call> {
        let parse = |line: &String| {
            let mut fields = line.rsplitn(4, '|').map(String::from);
            let slot = fields.next()?;
            let story = fields.next()?;
            let stage = fields.next()?;
            let slug = fields.next()?;
            Some(Call { slug, stage, story, slot })
        };
        self.records("calls").iter().filter_map(parse).collect()
    }

    /// What each run for this PRD was about: its story, or its stage when that is not `implement`.
    pub fn worked(&self, slug: &str) -> Vec<String> {
        let calls = self.calls().into_iter().filter(|call| call.slug == slug);
        calls.map(|call| if call.stage == "implement" { call.story } else { call.stage }).collect()
    }

    /// The prompt of this PRD's run number `call`, from 1.
    #[track_caller]
    pub fn prompt(&self, slug: &str, call: usize) -> String {
        self.read(self.shared.join(format!("prompts/{slug}.{call}")))
    }
}
