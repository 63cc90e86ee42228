//! Whether one of the user's git commands is running. A lock file does not say who holds it, and git does not
//! keep it open while it waits for an editor.

use std::fs;
use std::path::{Path, PathBuf};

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

/// Whether a git command that may hold a lock runs in or below one of `folders`.
pub(super) fn is_running_in(folders: &[&Path]) -> bool {
    let is_near = |directory: &Option<PathBuf>| match directory {
        Some(directory) => folders.iter().any(|folder| directory.starts_with(folder)),
        None => true,
    };
    processes().iter().any(|(command_line, directory)| may_hold_lock(command_line) && is_near(directory))
}

/// The command line of each process, and its working directory where the system tells it.
fn processes() -> Vec<(String, Option<PathBuf>)> {
    if cfg!(target_os = "linux") {
        let folders = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |folder: PathBuf| {
            let command_line = fs::read(folder.join("cmdline")).ok()?;
            let directory = fs::read_link(folder.join("cwd")).ok()?;
            Some((String::from_utf8_lossy(&command_line).replace('\0', " "), Some(directory)))
        };
        return folders.filter_map(read).collect();
    }
    let listing = quick_output("/bin/ps", &["-xww", "-o", "command="]).map(|ps| ps.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).lines().map(|line| (line.to_owned(), None)).collect()
}

fn may_hold_lock(command_line: &str) -> bool {
    let mut words = command_line.split_whitespace();
    if words.next().and_then(|program| program.rsplit('/').next()) != Some("git") {
        return false;
    }
    // The subcommand is the first word that is no option, and no value of `-c` or `-C`.
    while let Some(word) = words.next() {
        if word == "-c" || word == "-C" {
            words.next();
        } else if !word.starts_with('-') {
            return !READERS.contains(&word);
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::may_hold_lock;

    #[test]
    fn only_a_git_command_that_writes_may_hold_a_lock() {
        for line in ["git commit -a", "/usr/bin/git -c a=b -C log commit -m log", "git my-alias"] {
            assert!(may_hold_lock(line), "{line}");
        }
        for line in ["git log -p", "git -c a=b cat-file --batch", "vim .git/COMMIT_EDITMSG", "gitk", ""] {
            assert!(!may_hold_lock(line), "{line}");
        }
    }
}
