//! The ignore rules that ralphd adds to those of the project.

use anyhow::Result;

use crate::layout;
use crate::patterns::Patterns;
use crate::sandbox::slot_state::StoredSlotState;

pub struct IgnoreRules {
    /// The paths that `setup.keep` names.
    pub keep: Patterns,
    /// `setup.keep` in the syntax of an ignore file, for a back end that asks git to match it.
    #[cfg(feature = "kubernetes")]
    pub keep_file: String,
    /// The rules that do not depend on the slot's state.
    fixed: String,
}

impl IgnoreRules {
    /// `user_excludes` are the user's own rules from outside the worktree. `keep` is `setup.keep`.
    pub fn new(user_excludes: &str, keep: &[String]) -> Result<Self> {
        let keep_file: String = keep.iter().map(|rule| without_leading_dot(rule).to_owned() + "\n").collect();
        Ok(Self {
            keep: Patterns::new(keep)?,
            fixed: format!("{user_excludes}/{}/\n{}", layout::FOLDER, anchor_at_top(&keep_file)),
            #[cfg(feature = "kubernetes")]
            keep_file,
        })
    }

    /// The text of `info/exclude`: the fixed rules, setup's outputs and the kept paths.
    pub fn excludes(&self, stored: &StoredSlotState) -> String {
        let paths = stored.setup_outputs.iter().chain(&stored.kept);
        let path_rules: String = paths.map(|path| format!("/{}\n", escape(path))).collect();
        format!("{}{path_rules}", self.fixed)
    }
}

/// Turns `./build` into `/build`, which is how git writes it.
fn without_leading_dot(rule: &str) -> &str {
    if rule.starts_with("./") { &rule[1..] } else { rule }
}

/// Makes the rules that would match at any depth match only at the top. Further down, a name such as
/// `target` or `build` may well be a folder of source code.
fn anchor_at_top(rules: &str) -> String {
    let anchor = |rule: &str| {
        let matches_at_any_depth = !rule.starts_with('!') && !rule.trim_end_matches('/').contains('/');
        if matches_at_any_depth { format!("/{rule}\n") } else { format!("{rule}\n") }
    };
    rules.lines().map(anchor).collect()
}

/// A pattern that matches `path`. A wildcard stands for each character that a rule cannot hold.
fn escape(path: &str) -> String {
    let escape_one = |character: char| match character {
        '*' | '?' | '[' | ']' | '{' | '}' | '\\' | ' ' => format!("\\{character}"),
        '\n' | '\r' | char::REPLACEMENT_CHARACTER => "*".to_owned(),
        _ => character.to_string(),
    };
    path.chars().map(escape_one).collect()
}

#[cfg(test)]
mod tests {
    use super::super::tests::names;
    use super::*;

    #[test]
    fn kept_names_are_ignored_only_at_the_top() {
        let keep = ["target", "deps/", "./build", "**/cache", "!target/doc", ".venv"].map(String::from);
        let rules = IgnoreRules::new("*.swp\n", &keep).unwrap();
        assert_eq!(
            rules.excludes(&StoredSlotState::default()),
            "*.swp\n/.ralph/\n/target\n/deps/\n/build\n**/cache\n!target/doc\n/.venv\n"
        );
    }

    #[test]
    fn setup_outputs_and_kept_paths_are_ignored_by_their_exact_names() {
        let stored = StoredSlotState {
            setup_outputs: ["a [1]*", "big/", "line\nbreak"].map(String::from).into(),
            kept: names("web/cache"),
            ..StoredSlotState::default()
        };
        let excludes = IgnoreRules::new("", &[]).unwrap().excludes(&stored);
        assert_eq!(excludes, "/.ralph/\n/a\\ \\[1\\]\\*\n/big/\n/line*break\n/web/cache\n");
    }
}
