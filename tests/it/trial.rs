//! `check --sandbox`, `init --verify` and `init --assist` prove the checks before an agent is paid.

use crate::image::engine_with_default_image;
use crate::init::project;
use crate::support::*;

#[test]
fn the_sandbox_checks_the_committed_target_and_doctor_knows() {
    let p = Project::in_containers();
    p.setup(&[], "echo >made");
    p.check("fast", r#"test -e made && test ! -e uncommitted && test "$HOME" = /tmp/worker"#);
    p.check("full", "test ! -e broken");
    p.write("uncommitted", "");
    p.run(&["check", "--sandbox"]).exits(0).says(&["1 check passed"]);
    p.run(&["doctor"]).says(&["never passed"]);
    p.run(&["check", "--sandbox", "--full"]).exits(0);
    p.run(&["doctor"]).says(&["they passed in the sandbox"]);
    p.config("env.MODE = 'other'");
    p.run(&["doctor"]).says(&["since the config changed"]);

    p.commit_file("broken", "");
    p.run(&["check", "--sandbox", "--full"]).exits(1).says(&["failed (exit 1) on main", "setup.copy"]);
    assert!(!p.exists("made") && p.containers().is_empty());
    assert_eq!(p.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_green_gate_counts_as_a_pass() {
    let p = Project::new();
    p.check("fast", "true");
    p.prd("a", 1);
    p.once().exits(0);
    p.run(&["doctor"]).says(&["they passed in the sandbox"]);
}

#[test]
fn verify_says_what_to_change() {
    let p = project(&[("Makefile", "test:\n\tno-such-linter .\n")]);
    p.run(&["init", "--no-docker", "--verify"]).exits(1).says(&["`no-such-linter` is not installed", "--assist"]);
    p.program("no-such-linter", "true");
    p.run(&["init", "--verify"]).exits(0).says(&["1 check passed"]);
}

#[test]
fn assist_shows_its_change_and_takes_only_what_stays_in_the_sandbox() {
    let p = Project::in_containers();
    p.config(r#"checks.fast = ['test "$MODE" = test']"#);
    let script = p.script(
        "assistant",
        r#"grep -q 'failed (exit 1)'; echo x >>README.md
        printf 'runtime = "host"\nnotify.command = "touch ran"\n[env]\nMODE = "test"\n' >.ralph/assist/config.toml"#,
    );
    p.set("agent.command", vec!["sh".to_owned(), script]);
    let before = p.read(".ralph/config.toml");
    p.run(&["init", "--assist"]).exits(1).says(&["+MODE = \"test\"", "git apply .ralph/state/assist.patch"]);
    assert_eq!(p.read(".ralph/config.toml"), before);
    p.git(&["apply", "--check", ".ralph/state/assist.patch"]);

    p.run(&["init", "--assist", "--yes"]).exits(0);
    let after = p.read(".ralph/config.toml");
    assert!(
        after.contains("MODE = \"test\"") && !after.contains("touch ran") && !after.contains("\"host\""),
        "{after}"
    );
    assert!(!p.read("README.md").contains('x'));
    p.run(&["check", "--sandbox"]).exits(0);
}

#[test]
fn assist_builds_the_agents_dockerfile_and_tells_it_of_a_failed_build() {
    let p = Project::in_containers();
    let base = SmallImage::new(&p);
    p.unset("container.image");
    p.drop_file("Dockerfile", base.dockerfile(""));
    p.config("checks.fast = ['test -e /tool']");
    let script = p.script(
        "assistant",
        r#"case $(cat) in *no-such-installer*) step='echo >/tool' ;; *) step=no-such-installer ;; esac
        read -r from <.ralph/assist/Dockerfile; printf '%s\nRUN %s\n' "$from" "$step" >.ralph/assist/Dockerfile"#,
    );
    p.set("agent.command", vec!["sh".to_owned(), script]);
    p.run(&["init", "--assist", "--yes"]).exits(0).says(&["attempt 2 of 3", "+RUN echo >/tool"]);
    p.run(&["check", "--sandbox"]).exits(0);
}

#[test]
fn assist_changes_nothing_if_the_agent_finds_no_way() {
    let p = Project::new();
    p.config("checks.fast = ['false']");
    p.set("agent.command", vec!["sh", "-c", "echo 'checks.fast = []' >.ralph/assist/config.toml"]);
    let before = p.read(".ralph/config.toml");
    p.run(&["init", "--assist", "--yes"]).exits(1).says(&["attempt 3 of 3", "no checks"]);
    assert_eq!(p.read(".ralph/config.toml"), before);
}

#[test]
fn an_image_without_the_agent_borrows_it_and_the_probe_names_what_else_it_lacks() {
    let p = Project::in_containers();
    let base = SmallImage::new(&p);
    let _engine = engine_with_default_image(&p, json!({}));
    p.set("container.image", base.id.as_str());
    p.unset("agent.command");
    p.env("OPENAI_API_KEY", "dummy-key-for-tests");
    p.env("ANTHROPIC_API_KEY", "dummy-key-for-tests");
    p.config("agent.tool = 'codex'\nchecks.fast = ['codex --version && ! mkdir /opt/agents/mine']");
    p.run(&["check", "--sandbox"]).exits(0).says(&["has no codex", "codex-cli"]);
    p.once().exits(0);
    p.config("agent.tool = 'claude'");
    p.once().exits(2).says(&["no bash"]);
}
