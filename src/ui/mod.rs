//! Renders what people see: the status, a PRD's details, the log, the live screen and the report.

mod account;
pub mod details;
pub mod diff;
pub mod log;
pub mod paint;
pub mod report;
mod runs;
mod sources;
pub mod status;
pub mod top;
pub mod web;

pub use sources::Sources;
