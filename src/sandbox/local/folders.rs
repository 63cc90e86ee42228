//! Where a slot keeps the files that are outside its worktree.

use std::path::PathBuf;

pub(super) struct SlotFolders {
    /// The folder that holds all of the others.
    pub root: PathBuf,
    pub state_file: PathBuf,
    /// The repository that commands see in place of the user's.
    pub private_git: PathBuf,
    pub home: PathBuf,
    /// The agent's own files, such as its prompt.
    pub agent: PathBuf,
    /// Holds the files that are hidden from an agent during its run.
    pub hidden: PathBuf,
}

impl SlotFolders {
    pub fn at(root: PathBuf) -> Self {
        Self {
            state_file: root.join("slot.json"),
            private_git: root.join("git"),
            home: root.join("home"),
            agent: root.join("agent"),
            hidden: root.join("hidden"),
            root,
        }
    }
}
