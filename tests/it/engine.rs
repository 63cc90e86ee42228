//! Finding the container engine, cleaning up on it, and getting through its outages.

use std::path::Path;

use sha2::{Digest, Sha256};

use crate::support::*;

fn define_context(p: &Project, name: &str, host: &str) {
    let id: String = Sha256::digest(name).iter().map(|byte| format!("{byte:02x}")).collect();
    let meta = json!({"Name": name, "Metadata": {}, "Endpoints": {"docker": {"Host": host}}});
    p.write(p.home.join(format!(".docker/contexts/meta/{id}/meta.json")), meta.to_string());
}

/// Asserts that ralphd refuses to start, with these words in one line, and leaves the queue unchanged.
#[track_caller]
fn assert_refused(p: &Project, words: &[&str]) {
    p.prd("a", 1);
    let before = p.read(p.prd_path("a"));
    let run = p.once().exits(2);
    assert!(run.stderr.lines().any(|line| words.iter().all(|word| mentions(line, word))), "{}", run.stderr);
    p.assert_state("a", "ready");
    assert_eq!((p.read(p.prd_path("a")), p.calls()), (before, vec![]));
}

#[test]
fn the_engine_is_chosen_in_the_docker_clis_order() {
    let p = Project::in_containers();
    let dead = |name: &str| format!("unix://{}/{name}.sock", p.root.display());
    p.unset_env("DOCKER_HOST");
    define_context(&p, "current", &dead("one"));
    define_context(&p, "named", &dead("two"));
    p.write(p.home.join(".docker/config.json"), r#"{"currentContext": "current"}"#);
    assert_refused(&p, &["no container engine", "one.sock", "context `current`", "--no-docker"]);
    p.env("DOCKER_CONTEXT", "named");
    assert_refused(&p, &["no container engine", "two.sock", "context `named`"]);
    p.env("DOCKER_CONTEXT", "misspelt");
    assert_refused(&p, &["misspelt", "not defined"]);
    p.env("DOCKER_HOST", dead("three"));
    assert_refused(&p, &["no container engine", "three.sock", "DOCKER_HOST"]);
}

#[test]
fn a_contexts_engine_runs_the_work() {
    let p = Project::in_containers();
    let engine = EngineProxy::new(&p);
    p.unset_env("DOCKER_HOST");
    define_context(&p, "mine", &engine.address());
    p.env("DOCKER_CONTEXT", "mine");
    p.prd("a", 1);
    p.once().exits(0);
    p.assert_landed(&["a"]);
    assert_mentions(&p.log(), &[&engine.address()]);
    assert!(!engine.requests("/containers/create").is_empty());
}

#[test]
fn a_remote_engine_is_refused_by_name() {
    let p = Project::in_containers();
    for address in ["ssh://me@builder.invalid", "tcp://builder.invalid:2376"] {
        p.env("DOCKER_HOST", address);
        assert_refused(&p, &[address, "remote"]);
    }
    p.unset_env("DOCKER_HOST");
    define_context(&p, "far", "ssh://builder.invalid");
    p.env("DOCKER_CONTEXT", "far");
    assert_refused(&p, &["`far`", "builder.invalid", "remote"]);
}

#[test]
fn an_engine_below_the_oldest_api_is_refused() {
    let p = Project::in_containers();
    let engine = EngineProxy::new(&p);
    for api in ["1.40", "1.9"] {
        engine.rule(move |_| Some((200, json!({"Version": "19.03.15", "ApiVersion": api}))));
        assert_refused(&p, &["too old", api, "1.41"]);
    }
}

/// A container that the test made, and removes.
struct TestContainer(String);

impl TestContainer {
    fn new(name: &str, label: &str, mount: &Path) -> Self {
        std::fs::create_dir_all(mount).unwrap();
        let name = format!("{name}-{}", std::process::id());
        let volume = format!("{0}:{0}", mount.display());
        let options = ["--name", &name, "--label", label, "--volume", &volume, "--network", "none"];
        Self(docker(&[&["run", "--detach"], &options[..], &[TEST_IMAGE, "sleep", "600"]].concat()))
    }

    fn exists(&self) -> bool {
        !docker(&["ps", "--all", "--quiet", "--filter", &format!("id={}", self.0)]).is_empty()
    }
}

impl Drop for TestContainer {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["rm", "--force", &self.0]).output();
    }
}

#[test]
fn a_start_removes_this_repositorys_containers_and_no_others() {
    let p = Project::in_containers();
    let neighbour = p.root.join("repo-two");
    let label = |repo: &Path| format!("ralphd.repo={}", repo.display());
    let containers = [
        TestContainer::new("ralph-worker-7-ours", &label(&p.path), &p.shared),
        TestContainer::new("ralph-worker-0", "plain", &p.ralph("worktrees/old")),
        TestContainer::new("ralph-worker-7-theirs", &label(&neighbour), &p.shared),
        TestContainer::new("ralph-worker-1", "plain", &neighbour.join(".ralph/worktrees/old")),
        TestContainer::new("editor", "plain", &p.ralph("worktrees/old")),
    ];
    p.once().exits(0);
    assert_eq!(containers.each_ref().map(TestContainer::exists), [false, false, true, true, true]);
}

#[test]
fn running_out_of_memory_is_named_with_its_setting() {
    let p = Project::in_containers();
    p.config("container.memory = '64m'");
    p.agent(r#"if first greedy; then exec python3 -c 'b"x" * (1 << 30)'; fi; finish_story"#);
    p.prd("a", 1);
    p.once().exits(0);
    assert!(p.log().lines().any(|line| mentions(line, "out of memory") && line.contains("container.memory")));
}

/// One story and one iteration, so an outage that spent it would fail the PRD. The first run hangs.
fn start_interruptible(p: &Project) -> Daemon {
    p.config("limits.iterations = 1");
    p.agent("if first run; then echo early >early.txt; raise started; hang; fi; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("started");
    daemon
}

#[track_caller]
fn assert_recovered(p: &Project, daemon: Daemon) {
    daemon.wait().exits(0);
    p.assert_landed(&["a"]);
    assert!(p.show("main", "early.txt").is_some(), "the interrupted run's work was lost");
    p.assert_nothing_runs();
}

#[test]
fn work_pauses_while_the_engine_is_away_and_then_lands() {
    let p = Project::in_containers();
    let engine = EngineProxy::new(&p);
    let mut daemon = start_interruptible(&p);
    engine.go_down();
    p.await_log("could not");
    wait_until("the engine has been tried again and again", || engine.refused_requests() >= 4);
    assert!(daemon.is_running() && p.landed().is_empty());
    engine.come_back();
    assert_recovered(&p, daemon);
}

#[test]
fn a_dropped_output_stream_is_no_exit() {
    let p = Project::in_containers();
    let engine = EngineProxy::new(&p);
    let daemon = start_interruptible(&p);
    engine.cut("/attach");
    assert_recovered(&p, daemon);
}

#[test]
fn a_failed_inspection_is_no_exit() {
    let p = Project::in_containers();
    let engine = EngineProxy::new(&p);
    let daemon = start_interruptible(&p);
    let mut has_failed = false;
    engine.rule(move |line| {
        let inspects = line.contains("/containers/") && line.contains("/json") && !line.contains("/containers/json");
        if !inspects || has_failed {
            return None;
        }
        has_failed = true;
        Some((500, json!({"message": "busy"})))
    });
    docker(&["kill", &p.containers()[0]]);
    assert_recovered(&p, daemon);
}
