//! What ralphd writes on a pull request. An agent's words in it mention nobody, close nothing and load nothing.

use crate::git::CommitInfo;
use crate::queue::account::Concern;
use crate::queue::summary::Summary;
use crate::text::{count, one_line, shorten};

/// GitHub takes 65,536 characters, and the PRD's description needs some of them.
const MAX_CHARS: usize = 40_000;
const MAX_FILES: usize = 50;

/// `description` is the body of the landing's message, whose trailers have to come last.
pub fn body(summary: &Summary, description: &str) -> String {
    let concerns = summary.concerns().into_iter().map(concern_line);
    let built_on =
        summary.prerequisite.iter().map(|it| format!("This builds on {}. Merge that first.", escape(&it.branch)));
    let mut files: Vec<String> = summary.files.iter().take(MAX_FILES).map(|file| escape(&file.path)).collect();
    if summary.files.len() > MAX_FILES {
        files.push(format!("and {}", count(summary.files.len() - MAX_FILES, "more file", "more files")));
    }
    let account = [
        section("Look at this first", built_on.chain(concerns)),
        section("What changed", summary.account.summary.lines().map(escape)),
        section("Checks that passed", summary.checks.iter().map(|check| escape(check))),
        section("Changed files", files.into_iter()),
    ];
    format!("{}\n### The task\n\n{description}", shorten(&account.concat(), MAX_CHARS))
}

/// Says what was done between two deliveries. `commits` are the new ones, newest first.
pub fn reply(before: &Summary, after: &Summary, commits: &[CommitInfo]) -> String {
    let said_before: Vec<&str> = before.account.summary.lines().collect();
    let said = after.account.summary.lines().filter(|line| !said_before.contains(line)).map(escape);
    let known: Vec<String> = before.concerns().into_iter().map(|concern| concern.text).collect();
    let concerns = after.concerns().into_iter().filter(|concern| !known.contains(&concern.text));
    let opening = match (commits.is_empty(), after.checks.is_empty()) {
        (true, _) => "ralphd worked on this, but changed nothing.",
        (false, true) => "ralphd has pushed new commits. The project has no checks for them.",
        (false, false) => "ralphd has pushed new commits, which pass the project's checks.",
    };
    let parts = [
        section("The agent says", said),
        section("Look at this first", concerns.map(concern_line)),
        section(
            "Commits",
            commits.iter().rev().map(|commit| format!("{} {}", commit.id.short(), escape(commit.subject()))),
        ),
    ];
    shorten(&format!("{opening}\n\n{}", parts.concat()), MAX_CHARS).trim_end().to_owned()
}

fn concern_line(concern: Concern) -> String {
    format!("**{}:** {}", concern.name(), escape(&concern.text))
}

fn section(title: &str, items: impl Iterator<Item = String>) -> String {
    let list: String = items.map(|item| format!("- {item}\n")).collect();
    if list.is_empty() { list } else { format!("### {title}\n\n{list}\n") }
}

/// A backslash does not keep GitHub from linking `@name`, `#7` or an address, but a space of no width does.
fn escape(text: &str) -> String {
    const NO_WIDTH: &str = "&#8203;";
    let text = one_line(text);
    let mut escaped = String::new();
    for (index, c) in text.char_indices() {
        if "\\`*_[]<>&|~$!".contains(c) || index == 0 && "#-+".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
        let so_far = text[..index + c.len_utf8()].as_bytes();
        let ends_with =
            |end: &str| so_far[so_far.len().saturating_sub(end.len())..].eq_ignore_ascii_case(end.as_bytes());
        if ["@", "#", "gh-", ":/", "www"].into_iter().any(ends_with) {
            escaped.push_str(NO_WIDTH);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_words_stay_text() {
        assert_eq!(
            escape("Fixes #7, GH-8 ![x](https://a.example)\n@team <b>"),
            r"Fixes #&#8203;7, GH-&#8203;8 \!\[x\](https:/&#8203;/a.example) @&#8203;team \<b\>"
        );
    }
}
