//! What is green for ralphd is green in a fresh clone too, or the owner is told why it may not be.

use crate::support::*;

fn remarks(p: &Project, slug: &str) -> String {
    p.summary(slug)["remarks"].to_string()
}

#[test]
fn the_gate_does_not_pass_on_what_an_earlier_check_built() {
    let p = Project::new();
    p.commit_file(".gitignore", "out/\n");
    p.commit_file("x.lib", "x\n");
    p.commit_file("y.lib", "y\n");
    p.config("checks.fix_attempts = 0");
    p.check("fast", "mkdir -p out; cp *.lib out/; [ ! -e a-S1.txt ] || test -e out/x.lib");
    p.agent("raise began; await go; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("began");
    p.sh("git rm -q x.lib; git commit -qm 'Drop x'");
    p.raise("go");
    daemon.wait().exits(1);
    p.assert_landed(&[]);
}

#[test]
fn a_package_that_only_the_users_checkout_has_is_named() {
    let p = Project::new();
    p.commit_file(".gitignore", "node_modules/\n");
    for package in ["declared", "@acme/undeclared"] {
        p.write(format!("node_modules/{package}/index.js"), "");
    }
    p.env("VIRTUAL_ENV", p.path.join(".venv"));
    p.config("setup.commands = ['mkdir -p node_modules/declared']\nchecks.fast = ['true']");
    p.prd("a", 2);
    p.once().exits(0);
    assert_mentions(&remarks(&p, "a"), &["node_modules (@acme/undeclared)", "$VIRTUAL_ENV"]);
    assert_eq!(p.log().matches("Warning: the checks could use packages").count(), 1);
}

#[test]
fn a_check_can_compare_with_origin_main() {
    let p = Project::new();
    p.check("fast", "git diff --name-only origin/main | grep a-S1.txt");
    p.prd("a", 1);
    p.once().exits(0);
}

/// The check that the engine shows a container the slot as it is now.
#[test]
fn no_mount_source_is_made_again_and_a_stale_view_starts_no_command() {
    let p = Project::in_containers();
    p.config("workers = 1");
    let look = r#"record seen "$(stat -c '%i %w' . "$HOME" "$(git rev-parse --git-dir)" | tr '\n' ' ')""#;
    p.agent(&format!("{look}; test ! -e .ralphd-step && finish_story"));
    p.check("fast", look);
    p.prd("a", 2);
    p.prd("b", 1);
    p.once().exits(0);
    let mut seen = p.records("seen");
    assert_eq!(seen.len(), 6);
    seen.dedup();
    assert_eq!(seen.len(), 1, "{seen:?}");

    // An old copy over the slot's folder stands in for the engine's cache.
    let p = Project::in_containers();
    p.write(p.root.join("old-token"), "old\n");
    let stale = format!("{}/old-token:{}/.ralphd-step:ro", p.root.display(), p.ralph("worktrees/w0").display());
    p.set("container.mounts", vec![format!("{0}:{0}", p.shared.display()), stale]);
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_log("an outdated copy of the slot's files");
    assert_eq!(p.calls(), []);
}

#[test]
fn the_token_of_a_container_that_never_started_does_not_land() {
    let p = Project::in_containers();
    p.agent("if first run; then echo token > .ralphd-step; raise busy; hang; fi; finish_story");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.kill();
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt"]);
}

#[test]
fn status_names_the_command_that_resumes_prds_which_came_as_running() {
    let p = Project::new();
    for slug in ["a", "b"] {
        p.prd(slug, 1);
        p.rename(slug, "running");
    }
    p.sh("git add -f .ralph/prd-* && git commit -qm 'Share the queue'");
    let _daemon = p.start();
    p.await_log("came with the repository");
    p.run(&["status"]).says(&["ralphd retry --all"]);
    p.run(&["retry", "--all"]).exits(0).says(&["2 PRDs are ready"]);
    p.await_state("a", "archived");
    p.await_state("b", "archived");
}
