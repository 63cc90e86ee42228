//! The `ralphd` program. `docs/architecture.md` explains how its modules fit together.
//!
//! This crate is not a library: only [`cli::main`] is meant to be called. The hidden modules export
//! the few items that the integration tests use.

pub mod cli;

#[doc(hidden)]
pub mod agent;
#[doc(hidden)]
pub mod config;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzz;
#[doc(hidden)]
pub mod sandbox;
#[doc(hidden)]
pub mod state;

mod clean;
mod control;
mod doctor;
mod egress;
mod error;
mod events;
mod failpoint;
mod files;
mod git;
mod github;
mod guard;
mod init;
mod job;
mod json_file;
mod landing;
mod layout;
mod network;
mod patterns;
mod prd;
mod process;
mod prompt;
mod queue;
mod redact;
mod service;
mod status;
mod supervisor;
mod sync;
mod text;
mod ui;
mod usage;
mod workflow;
