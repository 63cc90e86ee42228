//! What ralphd knows about a slot's worktree. Both back ends use these types.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{CheckoutSpec, Stamps};
use crate::files;
use crate::git::submodules::{self, Gitlink};
use crate::git::{Oid, Repo};
use crate::sandbox::AgentOutput;
use crate::state::Adjustment;

const NO_CHECKOUT: &str = "nothing is checked out";

/// The part of a slot's state that is only in memory. A restart loses it.
#[derive(Default)]
pub struct SlotState {
    pub checkout: Option<CheckoutSpec>,
    /// The tree that the tracked files are known to equal.
    pub written_tree: Option<Oid>,
    /// The tree that was written before an interactive command. The user may have edited the files
    /// since, and one more command may run to read those edits.
    tree_before_interactive: Option<Oid>,
    /// Every path that was ignored when the agent's run began. It can be too long a list to store.
    pub ignored_before_run: Option<HashSet<PathBuf>>,
    /// Every path that is not tracked and was there after the last setup command.
    pub paths_after_setup: HashSet<PathBuf>,
    /// Whether a check has run since the outputs of checks were last removed.
    pub has_check_outputs: bool,
}

impl SlotState {
    pub fn require_checkout(&self) -> Result<&CheckoutSpec> {
        self.checkout.as_ref().context(NO_CHECKOUT)
    }

    /// Notes that a command may change the tracked files. Returns the tree to restore afterwards.
    pub fn begin_command(&mut self) -> Result<Oid> {
        let written = self.written_tree.take();
        let before_interactive = self.tree_before_interactive.take();
        written.or(before_interactive).context(NO_CHECKOUT)
    }

    /// Notes that the user may change the tracked files.
    pub fn begin_interactive(&mut self) {
        self.tree_before_interactive = self.written_tree.take();
    }
}

/// The part of a slot's state that lasts across jobs and restarts. It is all of `slot.json`, and a part
/// of `pod.json`. Paths are relative to the worktree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredSlotState {
    /// Whether containers or host processes last ran here. A pod leaves it unset.
    #[serde(rename = "contained")]
    pub isolated: Option<bool>,
    pub stamps: Stamps,
    /// What setup made or `setup.copy` added, and git would not ignore. A folder ends in `/`.
    #[serde(rename = "leavings")]
    pub setup_outputs: BTreeSet<String>,
    /// The roots of all that setup made, whether it is ignored or kept or neither.
    #[serde(rename = "made_by_setup")]
    pub setup_roots: BTreeSet<String>,
    /// The folders that setup left empty.
    #[serde(rename = "folders")]
    pub setup_empty_folders: BTreeSet<String>,
    /// What setup or checks made that `setup.keep` names, and git would not ignore.
    pub kept: BTreeSet<String>,
    /// Set from just before an agent's run until the hidden files are back in place.
    pub run: Option<RunBaseline>,
}

impl StoredSlotState {
    /// Writes `json`, which holds this state. The write waits for the disk only during an agent's run,
    /// because all else in a slot can be made again.
    pub fn write_file(&self, path: &Path, json: &[u8]) -> io::Result<()> {
        if self.run.is_some() { files::write_durably(path, json) } else { files::write_atomically(path, json) }
    }

    /// Makes every setup command run again.
    pub fn forget_setup(&mut self) {
        self.stamps.clear();
        self.setup_roots.clear();
    }
}

/// The state of the worktree when an agent's run began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunBaseline {
    pub commit: Oid,
    /// The tree or commit whose files were written out. It differs from `commit` during a merge.
    pub files: Oid,
    pub target: Oid,
    /// The files that are hidden from the agent. The n-th one is in the slot's `hidden/<n>`.
    pub hidden: Vec<String>,
    /// The files that the agent was given in the worktree.
    #[serde(rename = "handed")]
    pub input_files: Vec<PathBuf>,
    /// The roots of what was ignored.
    #[serde(rename = "ignored")]
    pub ignored_roots: BTreeSet<String>,
    /// The submodules whose files are in `files`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gitlinks: Vec<Gitlink>,
}

impl RunBaseline {
    /// The tree or commit that says which files are tracked, if the agent's HEAD is at `head`.
    pub fn tracked_at(&self, repo: &Repo, head: Oid) -> Result<Oid> {
        if head == self.commit {
            Ok(self.files)
        } else if self.gitlinks.is_empty() {
            Ok(head)
        } else {
            submodules::graft(repo, head, self.files, &self.gitlinks)
        }
    }

    /// `output`, without the files of the submodules and with the agent's changes to them named.
    pub fn collapse_submodules(&self, repo: &Repo, mut output: AgentOutput) -> Result<AgentOutput> {
        if self.gitlinks.is_empty() {
            return Ok(output);
        }
        // In a merge that is not committed, the pins are those of the merged files and not those of HEAD.
        let pins = if output.head == self.commit {
            self.gitlinks.clone()
        } else {
            submodules::remaining_gitlinks(repo, output.head, &self.gitlinks)?
        };
        let (tree, dropped) = submodules::collapse(repo, output.tree, &pins, self.files, &self.gitlinks)?;
        output.tree = tree;
        output.adjustments.replace_paths(Adjustment::Submodule, &dropped);
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_names_and_their_order_do_not_change() {
        let json = concat!(
            r#"{"contained":true,"stamps":{"0":"a"},"leavings":["b"],"made_by_setup":["c"],"folders":["d"],"#,
            r#""kept":["e"],"run":{"commit":"ID","files":"ID","target":"ID","hidden":["f"],"handed":["g"],"#,
            r#""ignored":["h"]}}"#
        )
        .replace("ID", &"1".repeat(40));
        let state: StoredSlotState = serde_json::from_str(&json).unwrap();
        assert_eq!(serde_json::to_string(&state).unwrap(), json);
    }

    #[test]
    fn one_command_may_follow_an_interactive_one() {
        let tree: Oid = "1".repeat(40).parse().unwrap();
        let mut state = SlotState { written_tree: Some(tree), ..SlotState::default() };
        state.begin_interactive();
        assert_eq!(state.written_tree, None);
        assert_eq!(state.begin_command().unwrap(), tree);
        assert!(state.begin_command().is_err());
    }
}
