//! Settings, the lock, what is refused at start, and what an earlier daemon left.

use crate::support::*;

/// Asserts that ralphd exits with 2, says these words and leaves the queue unchanged.
#[track_caller]
fn assert_refused(p: &Project, args: &[&str], words: &[&str]) {
    p.prd("a", 1);
    let before = p.read(p.prd_path("a"));
    let run = p.run(&[&["--once"], args].concat()).exits(2);
    assert_mentions(&run.stderr, words);
    assert!(!run.stderr.contains("panicked"));
    assert_eq!(p.read(".ralph/prd-a.json"), before);
    assert_eq!(p.calls(), []);
}

#[test]
fn no_repository_or_no_commit_is_refused() {
    let p = Project::new();
    p.sh("rm -rf .git");
    assert_refused(&p, &[], &["repository"]);
    p.git(&["init", "-q"]);
    assert_refused(&p, &[], &["commit"]);
}

#[test]
fn no_git_identity_is_refused() {
    let p = Project::new();
    p.git(&["config", "--global", "--remove-section", "user"]);
    assert_refused(&p, &[], &["user.email"]);
}

#[test]
fn no_engine_is_refused() {
    let p = Project::new();
    p.config("runtime = 'docker'");
    p.env("DOCKER_HOST", format!("unix://{}/absent.sock", p.root.display()));
    assert_refused(&p, &[], &["absent.sock"]);
}

#[test]
fn a_login_alone_is_refused_in_containers() {
    let p = Project::in_containers();
    p.claude("finish_story; result 0");
    p.unset_env("ANTHROPIC_API_KEY");
    p.write(p.home.join(".claude/.credentials.json"), r#"{"claudeAiOauth": {"accessToken": "dummy"}}"#);
    assert_refused(&p, &[], &["claude setup-token"]);
    p.run(&["--once", "--no-docker"]).exits(0);
}

#[test]
fn a_missing_agent_or_target_is_refused() {
    let p = Project::new();
    p.config("merge.target = 'absent-branch'");
    assert_refused(&p, &[], &["absent-branch"]);
    p.unset("merge");
    p.git(&["checkout", "-q", "--detach"]);
    assert_refused(&p, &[], &["merge.target"]);
    p.git(&["checkout", "-q", "main"]);
    p.config("agent.command = ['absent-program']");
    assert_refused(&p, &[], &["absent-program"]);
}

#[test]
fn wrong_flags_and_keys_are_refused_with_a_suggestion() {
    let p = Project::new();
    assert_refused(&p, &["--worker", "3"], &["--workers"]);
    assert_refused(&p, &["--workers"], &["--workers"]);
    assert_refused(&p, &["--workers=0"], &["workers"]);
    assert_refused(&p, &["--poll", "0"], &["poll"]);
    assert_refused(&p, &["--agent", "nobody"], &["claude"]);
    p.config("checks.fats = ['true']");
    assert_refused(&p, &[], &["config.toml", "fats", "fast"]);
}

#[test]
fn settings_go_flag_environment_project_user_default() {
    let p = Project::new();
    let printed = |flags: &[&str]| -> toml::Table {
        p.run(&[&["--print-config"], flags].concat()).exits(0).stdout.parse().unwrap()
    };
    let model = |flags: &[&str]| printed(flags)["agent"]["model"].as_str().unwrap().to_owned();
    assert_eq!(printed(&[])["workers"].as_integer(), Some(2));
    p.write(p.home.join(".config/ralphd/config.toml"), "agent.model = 'user'");
    assert_eq!(model(&[]), "user");
    p.config("agent.model = 'project'");
    assert_eq!(model(&[]), "project");
    p.env("RALPH_MODEL", "environment");
    assert_eq!(model(&[]), "environment");
    assert_eq!(model(&["--model", "flag"]), "flag");
    assert_eq!(p.queue_names(), ["config.toml"]);
}

#[test]
fn the_project_is_found_from_a_subfolder_a_flag_or_a_variable() {
    let p = Project::new();
    p.commit_file("deep/file", "");
    p.prd("a", 1);
    p.spawn(p.ralphd(&["--once"]).current_dir(p.path.join("deep"))).wait().exits(0);
    p.prd("b", 1);
    p.spawn(p.ralphd(&["--once", "-C", "repo"]).current_dir(&p.root)).wait().exits(0);
    p.prd("c", 1);
    p.spawn(p.ralphd(&["--once"]).current_dir(&p.home).env("RALPH_WORKSPACE", &p.path)).wait().exits(0);
    p.assert_landed(&["a", "b", "c"]);
}

#[test]
fn start_up_names_the_credential_and_the_model_but_no_secret() {
    let p = Project::new();
    p.claude("finish_story; result 1");
    p.env("CLAUDE_CODE_OAUTH_TOKEN", "dummy-subscription-token");
    p.write(p.home.join(".claude/settings.json"), r#"{"model": "from-settings"}"#);
    let run = p.once().exits(0).says(&["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "from-settings"]);
    assert!(!run.output().contains("dummy-"));
    p.unset_env("ANTHROPIC_API_KEY");
    p.prd("a", 1);
    p.once().exits(0).says(&["estimate"]);
}

#[test]
fn a_second_daemon_is_refused_until_the_first_is_gone() {
    let p = Project::new();
    p.agent("if first run; then raise busy; hang; fi; finish_story");
    p.prd("a", 1);
    let first = p.start();
    p.await_flag("busy");
    assert_eq!(p.read(".ralph/.ralph.pid").trim(), first.pid().to_string());
    p.once().exits(2).says(&[&first.pid().to_string()]);
    p.assert_state("a", "running");

    first.kill();
    let second = p.start();
    p.await_state("a", "archived");
    p.once().exits(2).says(&[&second.pid().to_string()]);
}

#[test]
fn a_live_ralph_sh_holds_the_lock_but_a_recycled_pid_does_not() {
    let p = Project::new();
    p.drop_file("ralph.sh", "touch \"$1\"; sleep 600; exit\n");
    let original = p.spawn(p.command("sh").arg(".ralph/ralph.sh").arg(p.shared.join("up")));
    p.await_flag("up");
    p.drop_file(".ralph.pid", format!("{}\n", original.pid()));
    assert_refused(&p, &[], &["ralph.sh"]);

    let unrelated = p.spawn(p.command("sleep").arg("600"));
    p.drop_file(".ralph.pid", format!("{}\n", unrelated.pid()));
    p.once().exits(0);
}

#[test]
fn a_ralph_sh_with_no_config_gets_a_warning_and_the_example() {
    let p = Project::new();
    p.sh("mkdir -p $XDG_CONFIG_HOME/ralphd; mv .ralph/config.toml $XDG_CONFIG_HOME/ralphd");
    p.drop_file("ralph.sh", "");
    p.once().exits(0).says(&["opentabs.toml"]);
}

#[test]
fn the_originals_worktree_is_taken_over_with_its_work() {
    let p = Project::new();
    p.drop_file("prd-a~running.json", stories(2).to_string());
    p.sh("git worktree add -q -b ralph-a .ralph/worktrees/a; cd .ralph/worktrees/a
        echo > committed.txt; git add .; git commit -qm S1; echo > loose.txt; mkdir .ralph
        jq '.userStories[0].passes = true' ../../prd-a~running.json > .ralph/prd-a~running.json
        echo 'old notes' > .ralph/progress-a.txt; echo > .ralph/worker.sh");
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S2.txt", "committed.txt", "loose.txt"]);
    assert_mentions(&p.notes("a"), &["old notes"]);
    assert!(!p.exists(".ralph/worktrees/a"));
}

#[test]
fn more_running_prds_than_slots_are_all_recovered() {
    let p = Project::new();
    for slug in ["a", "b", "c"] {
        p.drop_file(&format!("prd-{slug}~running.json"), stories(1).to_string());
    }
    p.run(&["--once", "--workers=1"]).exits(0);
    p.assert_landed(&["a", "b", "c"]);
}

#[test]
fn a_running_prd_that_came_with_the_clone_is_left_alone() {
    let p = Project::new();
    p.commit_file(".ralph/prd-a~running.json", &stories(1).to_string());
    p.once().exits(0).says(&["prd-a~running.json"]);
    p.assert_state("a", "running");
    assert_eq!(p.calls(), []);
}

#[test]
fn only_this_repositorys_orphaned_containers_are_removed() {
    let ours = Project::in_containers();
    let theirs = Project::in_containers();
    let start =
        |option: &str, value: String| docker(&["run", "-d", "--rm", option, &value, TEST_IMAGE, "sleep", "300"]);
    let label = |p: &Project| format!("ralphd.repo={}", p.path.display());
    ours.git(&["worktree", "add", "-q", "-b", "ralph-old", ".ralph/worktrees/old"]);
    let worktree = ours.ralph("worktrees/old").display().to_string();
    start("--label", label(&ours));
    start("--label", label(&theirs));
    let name = format!("--name=ralph-worker-{}", std::process::id());
    let mount = format!("{worktree}:{worktree}");
    let originals = docker(&["run", "-d", "--rm", &name, "-v", &mount, TEST_IMAGE, "sleep", "300"]);
    ours.once().exits(0);
    assert_eq!((ours.containers().len(), theirs.containers().len()), (0, 1));
    assert_eq!(docker(&["ps", "--quiet", "--filter", &format!("id={originals}")]), "");
}
