//! An adapter for each CLI. Its `prepare` function describes the launch, and its parser reads the output.

pub mod amp;
pub mod claude;
pub mod claude_events;
pub mod claude_settings;
pub mod codex;
pub mod codex_login;
pub mod command;
pub mod opencode;
pub mod pi;
