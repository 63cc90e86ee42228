//! The notes that a stopped PRD leaves for a person.

use std::io;

use jiff::ZonedDateTime;

use super::{Entry, State};
use crate::error::Problem;
use crate::files;
use crate::layout::Layout;
use crate::text::{one_line, plain, shell_word};

/// The text of `<slug>.failure.txt`. Pass `branch` if it holds work.
pub fn failure(entry: &Entry, state: State, problem: &Problem, branch: Option<&str>, now: &ZonedDateTime) -> String {
    let slug = one_line(entry.slug());
    let mut lines = vec![
        format!("{slug}{}{}", reason_separator(state), one_line(&problem.cause)),
        String::new(),
        format!("Timestamp: {}", now.strftime("%F %T %Z")),
    ];
    if let Some(branch) = branch {
        lines.push(format!("Branch: {branch} (kept, with the work so far)"));
    }
    lines.push(format!("\nWhat to do:\n  {}", plain(problem.hint.as_deref().unwrap_or_default())));
    lines.push(format!(
        "  To try again, rename the PRD to {}, or run: ralphd retry {}",
        one_line(&entry.id.file_name(State::Ready, 1)),
        shell_word(&slug),
    ));
    if state == State::Failed && branch.is_some() {
        lines.push("  Add --note TEXT to that command to give the next agent some advice.".to_owned());
    }
    if !problem.output.trim().is_empty() {
        lines.push(format!("\nOutput:\n{}", plain(problem.output.trim_end())));
    }
    lines.join("\n") + "\n"
}

/// The cause in a note that [`failure`] wrote, or the first line of any other note.
///
/// This is only for a PRD without a record, such as one that failed in another clone.
pub fn reason_in(note: &str, state: State) -> Option<&str> {
    let first_line = note.lines().next()?;
    Some(first_line.split_once(&reason_separator(state)).map_or(first_line, |(_, reason)| reason))
}

fn reason_separator(state: State) -> String {
    format!(" is {state}: ")
}

/// A conflict that no agent resolved.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub branch: String,
    pub target: String,
    /// The remote that holds the target, if work goes there.
    pub remote: Option<String>,
    /// The branch's own commits, one line for each.
    pub commits: Vec<String>,
    pub files: Vec<String>,
    /// The output of git, and why an agent's resolution was refused.
    pub output: String,
}

/// The text of `<slug>.merge-conflict.txt`.
pub fn conflict_note(entry: &Entry, conflict: &Conflict, worker: &str, now: &ZonedDateTime) -> String {
    let list = |bullet: &str, items: &[String]| -> String {
        items.iter().map(|item| format!("  {bullet}{}\n", one_line(item))).collect()
    };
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
        commands = list("", &commands_to_resolve(conflict)),
        files = list("- ", &conflict.files),
        output = plain(conflict.output.trim_end()),
        ready = one_line(&entry.id.file_name(State::Ready, 1)),
    )
}

/// The commands that merge the branch by hand. They can be pasted into a shell.
fn commands_to_resolve(conflict: &Conflict) -> Vec<String> {
    let target = shell_word(&conflict.target);
    let remote = conflict.remote.as_deref().map(shell_word);
    let files: Vec<_> = conflict.files.iter().map(|file| shell_word(&one_line(file)).into_owned()).collect();
    let mut commands = vec![format!("git switch {target}")];
    if let Some(remote) = &remote {
        commands.push(format!("git pull --ff-only {remote} {target}"));
    }
    commands.push(format!("git merge --no-edit {}", shell_word(&conflict.branch)));
    commands.push("# Now edit the conflicted files.".into());
    commands.push(format!("git add -- {}", files.join(" ")));
    commands.push("git commit --no-edit".into());
    if let Some(remote) = &remote {
        commands.push(format!("git push {remote} {target}"));
    }
    commands
}

/// Removes both notes of a PRD.
pub fn remove(layout: &Layout, slug: &str) -> io::Result<()> {
    for note in [layout.failure_note(slug), layout.conflict_note(slug)] {
        if note.exists() {
            files::remove_any(&note)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn the_cause_is_read_back_from_a_failure_note() {
        let entry = Entry::parse("prd-login.json").unwrap();
        let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
        let problem = Problem::new("the build is failed: twice; really", "Fix it.").with_output("log");
        for state in [State::Failed, State::Blocked] {
            let note = failure(&entry, state, &problem, Some("ralph-login"), &now);
            assert_eq!(reason_in(&note, state), Some(problem.cause.as_str()));
        }
    }

    #[test]
    fn any_other_note_gives_its_first_line() {
        assert_eq!(reason_in("Parked by Ann\nuntil Monday", State::Failed), Some("Parked by Ann"));
        assert_eq!(reason_in("", State::Failed), None);
    }
}
