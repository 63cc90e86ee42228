//! Finds changes to what a check runs, and to how strictly it runs.

mod flags;
mod hooks;
mod scripts;
pub mod settings;
mod tool_config;

pub use hooks::is_hook_file;
pub use scripts::CheckScripts;

use super::change::ChangedFile;
use super::finding::Finding;

pub fn findings(files: &[ChangedFile], scripts: &CheckScripts) -> Vec<Finding> {
    let by_file = files.iter().flat_map(|file| scripts.findings(file).into_iter().chain(hooks::finding(file)));
    by_file.chain(tool_config::findings(files)).collect()
}
