//! The git commands that are running. A lock file does not say who holds it, and git does not keep it open while it
//! waits for an editor.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::process::bounded::quick_output;

/// The commands that may run for hours, and never lock the index or a branch.
const READERS: [&str; 9] = [
    "blame",
    "cat-file",
    "check-ignore",
    "credential-cache--daemon",
    "daemon",
    "diff",
    "fsmonitor--daemon",
    "log",
    "show",
];

pub(super) struct Process {
    pid: Pid,
    argv: Vec<String>,
    /// `None` where the system does not tell it.
    directory: Option<PathBuf>,
}

impl Process {
    /// Whether this still runs, and may work on the checkout at `dir`. Git makes that its working directory.
    pub fn is_running_in(&self, dir: &Path) -> bool {
        match &self.directory {
            // A process that has ended has no working directory, even before its parent has waited for it.
            Some(_) => fs::read_link(format!("/proc/{}/cwd", self.pid))
                .is_ok_and(|directory| dir.canonicalize().is_ok_and(|dir| dir == directory)),
            None => kill(self.pid, None).is_ok(),
        }
    }
}

/// Whether a git command that may hold a lock runs in or below one of `folders`.
pub(super) fn is_running_in(folders: &[&Path]) -> bool {
    let is_near = |process: &Process| match &process.directory {
        Some(directory) => folders.iter().any(|folder| directory.starts_with(folder)),
        None => true,
    };
    processes().iter().any(|process| may_hold_lock(&process.argv) && is_near(process))
}

/// The commands that may be changing the branch of a checkout.
pub(super) fn switches() -> Vec<Process> {
    processes().into_iter().filter(|process| may_switch(&process.argv)).collect()
}

fn processes() -> Vec<Process> {
    if cfg!(target_os = "linux") {
        let read = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            let command_line = fs::read(entry.path().join("cmdline")).ok()?;
            let argv = String::from_utf8_lossy(&command_line).split_terminator('\0').map(String::from).collect();
            Some(Process { pid, argv, directory: Some(fs::read_link(entry.path().join("cwd")).ok()?) })
        };
        return fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect();
    }
    let listing = quick_output("/bin/ps", &["-xww", "-o", "pid=,command="]).map(|ps| ps.stdout).unwrap_or_default();
    let read = |line: &str| {
        let mut words = line.split_whitespace();
        let pid = Pid::from_raw(words.next()?.parse().ok()?);
        Some(Process { pid, argv: words.map(String::from).collect(), directory: None })
    };
    String::from_utf8_lossy(&listing).lines().filter_map(read).collect()
}

/// The first word that is no option and no value of `-c` or `-C`, if the program is git.
fn subcommand(argv: &[String]) -> Option<&str> {
    let mut words = argv.iter().map(String::as_str);
    if words.next()?.rsplit('/').next() != Some("git") {
        return None;
    }
    while let Some(word) = words.next() {
        if word == "-c" || word == "-C" {
            words.next();
        } else if !word.starts_with('-') {
            return Some(word);
        }
    }
    None
}

fn may_hold_lock(argv: &[String]) -> bool {
    subcommand(argv).is_some_and(|name| !READERS.contains(&name))
}

/// For an alias, git starts a second process with the real command.
fn may_switch(argv: &[String]) -> bool {
    // `git checkout --patch` waits for a person, and stays on its branch.
    let asks_questions = argv.iter().any(|word| word == "-p" || word == "--patch");
    matches!(subcommand(argv), Some("switch" | "checkout")) && !asks_questions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn argv(line: &str) -> Vec<String> {
        line.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn only_a_git_command_that_writes_may_hold_a_lock() {
        for line in ["git commit -a", "/usr/bin/git -c a=b -C log commit -m log", "git my-alias"] {
            assert!(may_hold_lock(&argv(line)), "{line}");
        }
        for line in ["git log -p", "git -c a=b cat-file --batch", "vim .git/COMMIT_EDITMSG", "gitk", ""] {
            assert!(!may_hold_lock(&argv(line)), "{line}");
        }
    }

    #[test]
    fn a_checkout_that_asks_questions_is_no_switch() {
        assert!(may_switch(&argv("git -C shop checkout -")));
        assert!(!may_switch(&argv("git checkout -p")));
        assert!(!may_switch(&argv("git log switch")));
    }
}
