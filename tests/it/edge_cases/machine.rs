//! Faults of the machine, such as a remote that hangs or a checkout that cannot be written.

use crate::support::*;

#[test]
fn a_signal_does_not_wait_for_a_remote_that_hangs() {
    for service in ["upload", "receive"] {
        let p = Project::new();
        p.add_remote();
        p.config("merge.push = true");
        let body = format!(r#"if raised down; then raise hanging; hang; fi; exec git {service}-pack "$@""#);
        p.git(&["config", &format!("remote.origin.{service}pack"), &p.script_command("remote", &body)]);
        p.agent("finish_story; raise down");
        p.prd("a", 1);
        let daemon = p.start();
        p.await_flag("hanging");
        daemon.stop().exits(143);
        p.assert_state("a", "ready");
        p.assert_nothing_runs();
        p.sh("rm ../shared/down");
        p.once().exits(0);
        p.assert_landed(&["a"]);
    }
}

/// Makes `z.bin` unwritable in the user's checkout, with a smudge filter that fails only there.
fn with_unwritable_file(p: &Project, agent: &str) {
    p.commit_file(".gitattributes", "z.bin filter=picky\n");
    let smudge = p.script_command("smudge", "if [ -d .git ] && ! raised fixed; then exit 1; fi; cat");
    p.sh(&format!("git config filter.picky.smudge '{smudge}'; git config filter.picky.clean cat"));
    p.git(&["config", "filter.picky.required", "true"]);
    p.agent(agent);
    p.prd("a", 1);
}

#[test]
fn a_checkout_that_cannot_be_written_is_left_as_it_was_and_blocks_once() {
    for agent in ["echo > z.bin; commit; mark", "echo more >> README.md; echo > z.bin; finish_story"] {
        let p = Project::new();
        with_unwritable_file(&p, agent);
        p.once().exits(1);
        p.assert_state("a", "blocked");
        assert_eq!(p.changes(), "");
        assert_mentions(&p.failure("a"), &["z.bin"]);
        p.raise("fixed");
        p.rename("a", "ready");
        p.once().exits(0);
        assert_eq!(p.changes(), "");
    }
}

#[test]
fn an_agents_script_that_no_slot_will_have_stops_the_start() {
    let p = Project::new();
    p.write_script(&p.path.join("agent"), "finish_story");
    p.prd("a", 1);
    for program in ["./agent", "/absent/agent"] {
        p.set("agent.command", vec![program]);
        p.once().exits(2).says(&[program]);
        p.assert_state("a", "ready");
    }
    p.sh("git add agent; git commit -q -m 'Add the agent'");
    p.set("agent.command", vec!["./agent"]);
    p.once().exits(0);
}

#[test]
fn a_restart_in_the_other_runtime_ends_what_the_crash_left_running() {
    for (before, after) in [("docker", "host"), ("host", "docker")] {
        let p = Project::in_containers();
        p.set("runtime", before);
        p.agent("if first run; then echo > draft; raise busy; hang; fi; finish_story");
        p.prd("a", 1);
        let daemon = p.start();
        p.await_flag("busy");
        daemon.kill();
        p.set("runtime", after);
        p.once().exits(0);
        p.assert_nothing_runs();
        assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "draft"]);
    }
}

#[test]
fn the_worktrees_may_be_linked_to_another_disk() {
    for p in [Project::new(), Project::in_containers()] {
        p.sh("mkdir ../disk; ln -s ../../disk .ralph/worktrees");
        p.prd("a", 2);
        p.once().exits(0);
        p.assert_landed(&["a"]);
        assert!(!p.has_branch("ralph-a"));
    }
}
