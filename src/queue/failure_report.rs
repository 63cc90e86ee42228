//! The notes that a stopped PRD leaves for a person.

use std::io;

use jiff::ZonedDateTime;

use super::{Entry, State};
use crate::error::Problem;
use crate::files;
use crate::layout::Layout;
use crate::text::{one_line, plain, shell_word};

/// `<slug>.failure.txt`. `branch` is named where it holds work.
pub fn failure(entry: &Entry, state: State, why: &Problem, branch: Option<&str>, now: &ZonedDateTime) -> String {
    let mut lines = vec![format!("{} is {state}: {}", one_line(entry.slug()), one_line(&why.cause)), String::new()];
    lines.push(format!("Timestamp: {}", now.strftime("%F %T %Z")));
    lines.extend(branch.map(|branch| format!("Branch: {branch} (kept, with the work so far)")));
    lines.push(format!("\nWhat to do:\n  {}", plain(why.hint.as_deref().unwrap_or_default())));
    lines.push(format!(
        "  To try again, rename the PRD to {}, or run: ralphd retry {}",
        one_line(&entry.id.file_name(State::Ready, 1)),
        shell_word(&one_line(entry.slug())),
    ));
    if !why.output.trim().is_empty() {
        lines.push(format!("\nOutput:\n{}", plain(why.output.trim_end())));
    }
    lines.join("\n") + "\n"
}

/// A conflict that no agent resolved.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub branch: String,
    pub target: String,
    /// The remote that holds the target, if work goes there.
    pub remote: Option<String>,
    /// The branch's own commits, a line each.
    pub commits: Vec<String>,
    pub files: Vec<String>,
    /// What git said, and why an agent's resolution was refused.
    pub output: String,
}

/// `<slug>.merge-conflict.txt`. The commands under "To resolve" can be pasted into a shell.
pub fn breadcrumb(entry: &Entry, conflict: &Conflict, worker: &str, now: &ZonedDateTime) -> String {
    let (branch, target) = (shell_word(&conflict.branch), shell_word(&conflict.target));
    let list = |lead: &str, items: &[String]| -> String {
        items.iter().map(|item| format!("  {lead}{}\n", one_line(item))).collect()
    };
    let remote = conflict.remote.as_deref().map(shell_word);
    let files: Vec<_> = conflict.files.iter().map(|file| shell_word(&one_line(file)).into_owned()).collect();
    let mut commands = vec![format!("git switch {target}")];
    commands.extend(remote.as_ref().map(|remote| format!("git pull --ff-only {remote} {target}")));
    commands.push(format!("git merge --no-edit {branch}"));
    commands.push("# Now edit the conflicted files.".into());
    commands.push(format!("git add -- {}", files.join(" ")));
    commands.push("git commit --no-edit".into());
    commands.extend(remote.as_ref().map(|remote| format!("git push {remote} {target}")));
    format!(
        "Merge conflict: {slug}\n\nBranch: {name}\nCommits: {count}\n{commits}Timestamp: {time}\nWorker: {worker}\n\n\
         To resolve:\n{commands}\nConflicted files:\n{files}\nMerge output:\n{output}\n\n\
         Once the branch is merged, ralphd archives the PRD, deletes the branch and removes this file.\n\
         To let an agent try again instead, rename the PRD to {ready}.\n",
        slug = one_line(entry.slug()),
        name = conflict.branch,
        count = conflict.commits.len(),
        commits = list("", &conflict.commits),
        time = now.strftime("%F %T %Z"),
        commands = list("", &commands),
        files = list("- ", &conflict.files),
        output = plain(conflict.output.trim_end()),
        ready = one_line(&entry.id.file_name(State::Ready, 1)),
    )
}

pub fn remove(layout: &Layout, slug: &str) -> io::Result<()> {
    for note in [layout.failure_note(slug), layout.conflict_note(slug)] {
        if note.exists() {
            files::remove_any(&note)?;
        }
    }
    Ok(())
}
