//! Unusual things that people, agents and the machine do while a PRD is unfinished.

mod branches;
mod machine;
mod worktree;
