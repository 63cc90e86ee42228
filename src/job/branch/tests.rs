use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::config::{Config, Stage};
use crate::job::JobExit;
use crate::queue::PrdId;
use crate::sandbox::{AgentOutput, ExtraRefs};
use crate::state::{OpenRun, Store};

/// A repository on `main`, with the branch `ralph-a` started at its first commit.
struct Fixture {
    folder: TempDir,
    repo: Repo,
    layout: Layout,
    identity: Identity,
    target: Target,
    events: Events,
    record: Record,
    start: Oid,
}

fn git(folder: &TempDir, script: &str) -> Oid {
    let mut shell = Command::new("sh");
    shell.current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    shell.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_AUTHOR_NAME", "A"), ("GIT_COMMITTER_NAME", "A"), ("EMAIL", "a@b")]);
    let output = shell.args(["-ec", &format!("{{\n{script}\n}} >&2; git rev-parse HEAD")]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let start = git(&folder, "git init -b main; echo start >shared; git add .; git commit -m start");
        let repo = Repo::discover(folder.path()).unwrap();
        let layout = Layout::new(repo.root());
        let mut fixture = Self {
            target: Target::find(&repo, &Store::new(&layout), &Config::default()).unwrap(),
            identity: Identity { name: "A".into(), email: "a@b".into() },
            events: Events::default(),
            record: Record::new(PrdId { slug: "a".into(), extension: "json".into() }, "ralph-a".into()),
            folder,
            repo,
            layout,
            start,
        };
        fixture.branch().start_at(start).unwrap();
        fixture
    }

    fn branch(&mut self) -> Branch<'_> {
        Branch {
            repo: &self.repo,
            layout: &self.layout,
            identity: &self.identity,
            target: &self.target,
            events: &self.events,
            name: &self.record.branch,
            tips: &mut self.record.tips,
            feedback: &mut self.record.feedback,
            adjustments: &mut self.record.adjustments,
        }
    }

    /// Makes a commit on `parent` that writes one file, and moves no branch.
    fn commit_on(&self, parent: Oid, path: &str, content: &str) -> Oid {
        git(&self.folder, &format!("git switch --detach {parent}"));
        let file = self.folder.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
        git(&self.folder, "git add --force .; git commit -m work")
    }

    fn agent_output(&self, head: Oid) -> AgentOutput {
        AgentOutput {
            head,
            tree: self.repo.tree_of(head).unwrap(),
            merging: false,
            files: BTreeMap::new(),
            adjustments: Default::default(),
            disturbed_setup: false,
            damage: None,
            extra_refs: ExtraRefs::default(),
        }
    }

    fn add_agent_work(&mut self, base: Oid, head: Oid) -> Oid {
        let run = OpenRun { slot: 0, stage: Stage::Implement, story: None, base, merging: None };
        let output = self.agent_output(head);
        self.branch().add_agent_work(&Config::default(), &run, &output).unwrap();
        self.branch().tip().unwrap()
    }

    fn has_file(&self, commit: Oid, path: &str) -> bool {
        self.repo.read_file(commit, path.as_ref()).unwrap().is_some()
    }
}

#[test]
fn an_agent_cannot_take_the_branch_back_behind_a_green_commit() {
    let mut f = Fixture::new();
    let green = f.add_agent_work(f.start, f.commit_on(f.start, "one", ""));
    f.branch().mark_green(green);
    let tip = f.add_agent_work(green, f.commit_on(f.start, "two", ""));
    assert!(f.repo.is_ancestor(green, tip).unwrap());
    assert!(f.has_file(tip, "two"));
    assert_eq!(f.record.tips.head, Some(tip));
}

#[test]
fn a_commit_that_a_person_made_during_the_run_is_kept() {
    let mut f = Fixture::new();
    f.repo.set_ref("refs/heads/ralph-a", f.commit_on(f.start, "by-hand", "")).unwrap();
    let tip = f.add_agent_work(f.start, f.commit_on(f.start, "by-agent", ""));
    assert!(f.has_file(tip, "by-hand") && f.has_file(tip, "by-agent"));
}

#[test]
fn a_change_to_the_queue_is_undone_and_the_next_agent_is_told() {
    let mut f = Fixture::new();
    let tip = f.add_agent_work(f.start, f.commit_on(f.start, ".ralph/config.toml", ""));
    assert!(!f.has_file(tip, ".ralph/config.toml"));
    assert!(f.record.feedback[0].to_string().ends_with(".ralph/config.toml"));
    let start = f.start;
    assert!(f.branch().has_no_agent_changes(tip, start).unwrap());
}

#[test]
fn a_commit_that_was_dropped_from_the_target_blocks_the_branch_once() {
    let mut f = Fixture::new();
    let start = f.start;
    let dropped = f.commit_on(start, "dropped", "");
    f.branch().start_at(dropped).unwrap();
    let head = f.commit_on(dropped, "own", "");
    let blocked = f.branch().check_foreign_commits(head, start);
    assert!(matches!(blocked, Err(JobExit::Block(problem, None)) if problem.cause.contains("1 commit")));
    f.branch().check_foreign_commits(head, start).unwrap();
}

#[test]
fn a_resolution_is_refused_until_its_markers_are_gone() {
    let mut f = Fixture::new();
    let ours = f.add_agent_work(f.start, f.commit_on(f.start, "shared", "ours\n"));
    let theirs = f.commit_on(f.start, "shared", "theirs\n");
    let mut resolve_as = |content: &str| {
        let output = AgentOutput { head: ours, merging: true, ..f.agent_output(f.commit_on(ours, "shared", content)) };
        let resolution = f.branch().add_resolution(&Config::default(), ours, theirs, &output).unwrap();
        (resolution, f.branch().tip().unwrap())
    };

    let (resolution, tip) = resolve_as("<<<<<<< a\nours\n=======\ntheirs\n>>>>>>> b\n");
    assert!(matches!(resolution, Resolution::Refused(reason) if reason.contains("markers are left in shared")));
    assert_eq!(tip, ours);
    let (resolution, tip) = resolve_as("ours\ntheirs\n");
    assert!(matches!(resolution, Resolution::Accepted(commit) if commit == tip));
    assert!(f.repo.is_ancestor(theirs, tip).unwrap());
}
