//! Renders what people see: the status, a PRD's details, the log, the live screen and the report.

pub mod details;
pub mod log;
pub mod paint;
pub mod report;
pub mod status;
pub mod top;
