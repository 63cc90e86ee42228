//! The state of the queue and its past, read from the files. Every view shows these values.

pub mod history;
pub mod snapshot;
pub mod words;
