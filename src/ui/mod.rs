//! What people see: the queue as a snapshot, as text, as a live screen and as a report.

pub mod details;
pub mod log;
pub mod paint;
pub mod report;
pub mod status;
pub mod top;
