//! The state of the queue and its history, read from the files, and the rules for why a PRD waits.

pub mod history;
pub mod omissions;
pub mod policy;
mod reader;
pub mod snapshot;
mod wait_reason;
pub mod words;

pub use wait_reason::WaitReason;
