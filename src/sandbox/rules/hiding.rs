//! What is hidden from an agent, and what is remembered so that its changes can be found afterwards.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::{roots, stored_path};
use crate::git::worktree::WorktreeStatus;
use crate::layout;
use crate::patterns::Patterns;
use crate::sandbox::slot_state::{RunBaseline, StoredSlotState};
use crate::sandbox::{AgentInput, CheckoutSpec};

/// Whether agents must not see the file at `path`. That is true of secrets and of PRD files.
pub fn is_hidden_from_agents(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_example = || name.split('.').any(|part| ["example", "sample", "template", "dist"].contains(&part));
    let is_secret = name.starts_with(".env") && !is_example();
    let is_prd = name.starts_with("prd-") && path.starts_with(layout::FOLDER);
    is_secret || is_prd
}

/// Whether `path` is a `.env*` file that `agent.env_files` lets agents see.
pub fn is_shown(path: &Path, env_files: &Patterns) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env")) && env_files.covers(path, false)
}

pub struct HidingInput<'a> {
    pub status: &'a WorktreeStatus,
    pub stored: &'a StoredSlotState,
    pub keep: &'a Patterns,
    pub checkout: &'a CheckoutSpec,
    pub agent_input: &'a AgentInput,
    /// The files that `setup.copy` names.
    pub copied: &'a [PathBuf],
    /// The value of `agent.env_files`.
    pub env_files: &'a Patterns,
}

pub struct HidingPlan {
    /// The files to move out of the worktree. They are sorted, as in [`RunBaseline::hidden`].
    pub hidden: Vec<PathBuf>,
    /// The new value of [`StoredSlotState::setup_outputs`].
    pub setup_outputs: BTreeSet<String>,
    /// Store this before moving any file, so that a later daemon can move the files back.
    pub baseline: RunBaseline,
    /// Every path that is ignored.
    pub ignored: HashSet<PathBuf>,
}

/// Plans [`Sandbox::prepare_agent`](crate::sandbox::Sandbox::prepare_agent). It hides secrets, PRD files,
/// the files of `setup.copy`, and files that the agent's input would overwrite. A path for which
/// `may_exist` is false is left out.
pub fn plan_hiding(input: &HidingInput<'_>, may_exist: impl Fn(&Path) -> bool) -> HidingPlan {
    let HidingInput { status, stored, keep, checkout, agent_input, copied, env_files } = *input;
    let ignored: HashSet<PathBuf> = status.ignored.iter().cloned().collect();
    // A file that setup made may have become a tracked file since. The agent may then change it.
    let is_untracked = |path: &&String| ignored.contains(Path::new(path)) || keep.covers(Path::new(path), false);
    let setup_outputs = stored.setup_outputs.iter().filter(is_untracked).cloned().collect();

    let input_files: Vec<PathBuf> = agent_input.work.iter().map(|(path, _)| path.clone()).collect();
    let in_the_way = status.files.iter().filter(|path| is_hidden_from_agents(path) || input_files.contains(path));
    // A name that is not UTF-8 cannot be stored, so its file could not be moved back.
    let can_hide = |path: &&PathBuf| may_exist(path) && path.to_str().is_some();
    let hidden: BTreeSet<&PathBuf> =
        in_the_way.chain(copied).filter(|path| !is_shown(path, env_files)).filter(can_hide).collect();
    let hidden: Vec<PathBuf> = hidden.into_iter().cloned().collect();

    let baseline = RunBaseline {
        commit: checkout.commit,
        files: checkout.files(),
        target: checkout.target_commit,
        hidden: hidden.iter().map(|path| stored_path(path)).collect(),
        input_files,
        ignored_roots: roots(&status.ignored).into_iter().map(|path| stored_path(path)).collect(),
        gitlinks: checkout.gitlinks().to_vec(),
    };
    HidingPlan { hidden, setup_outputs, baseline, ignored }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::super::tests::{names, oid, paths, patterns};
    use super::*;
    use crate::sandbox::Merging;

    /// Plans a run in a merge, with `TASK.md` as its input and `local.cfg` in `setup.copy`.
    fn plan(status: &WorktreeStatus, stored: &StoredSlotState, may_exist: fn(&Path) -> bool) -> HidingPlan {
        let checkout = CheckoutSpec {
            branch: None,
            commit: oid(1),
            target: "main".into(),
            target_commit: oid(2),
            merging: Some(Merging { tree: oid(3), stages: Vec::new() }),
            submodules: None,
        };
        let input = HidingInput {
            status,
            stored,
            keep: &patterns("cache"),
            checkout: &checkout,
            agent_input: &AgentInput { work: vec![("TASK.md".into(), Vec::new())], private: Vec::new() },
            copied: &paths("local.cfg"),
            env_files: &patterns(".env.shown"),
        };
        plan_hiding(&input, may_exist)
    }

    #[test]
    fn secrets_and_prds_are_hidden_but_examples_are_not() {
        for path in paths(".env web/.env.local .envrc .ralph/prd-a.json") {
            assert!(is_hidden_from_agents(&path), "{path:?}");
        }
        for path in paths(".env.example .env.local.sample .env.template .env.dist a.env docs/prd-a.md .ralph/x") {
            assert!(!is_hidden_from_agents(&path), "{path:?}");
        }
    }

    #[test]
    fn the_baseline_names_each_hidden_file_once() {
        let status = WorktreeStatus {
            files: paths("src/a local.cfg TASK.md .env"),
            ignored: paths("deps deps/lib"),
            ..WorktreeStatus::default()
        };
        let plan = plan(&status, &StoredSlotState::default(), |_| true);
        assert_eq!(plan.hidden, paths(".env TASK.md local.cfg"));
        assert_eq!(plan.ignored, paths("deps deps/lib").into_iter().collect());
        let expected = RunBaseline {
            commit: oid(1),
            files: oid(3),
            target: oid(2),
            hidden: [".env", "TASK.md", "local.cfg"].map(String::from).into(),
            input_files: paths("TASK.md"),
            ignored_roots: names("deps"),
            gitlinks: Vec::new(),
        };
        assert_eq!(plan.baseline, expected);
    }

    #[test]
    fn a_file_that_is_absent_or_whose_name_cannot_be_stored_is_not_hidden() {
        let files = vec![".env".into(), OsStr::from_bytes(b".env.\xff").into()];
        let status = WorktreeStatus { files, ..WorktreeStatus::default() };
        let stored = StoredSlotState::default();
        assert_eq!(plan(&status, &stored, |path| path != Path::new("local.cfg")).hidden, paths(".env"));
        assert_eq!(plan(&status, &stored, |_| true).hidden, paths(".env local.cfg"));
    }

    #[test]
    fn a_setup_output_that_became_tracked_is_released_to_the_agent() {
        let status = WorktreeStatus { ignored: paths("generated vendor"), ..WorktreeStatus::default() };
        let setup_outputs = names("generated vendor/ cache/index tracked");
        let plan = plan(&status, &StoredSlotState { setup_outputs, ..StoredSlotState::default() }, |_| true);
        assert_eq!(plan.setup_outputs, names("generated vendor/ cache/index"));
    }
}
