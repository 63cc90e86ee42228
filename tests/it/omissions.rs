//! What the checkout has reaches the agent, or a warning says why not.

use crate::support::*;

#[test]
fn hooks_that_will_not_run_are_named_at_the_start() {
    let p = Project::new();
    p.check("fast", "true");
    p.run(&["init", "--hook"]).exits(0);
    assert!(!p.once().exits(0).output().contains("hook"), "ralphd runs those checks itself");
    p.write_script(&p.path.join(".git/hooks/commit-msg"), "false");
    for command in ["--once", "doctor"] {
        p.run(&[command]).says(&["your commit-msg hook", "checks.always"]);
    }
}

#[test]
fn settings_that_stay_behind_are_named() {
    let p = Project::new();
    p.commit_file(".gitignore", ".mcp.json\n");
    p.commit_file(".codex/config.toml", "");
    for name in [".mcp.json", ".claude/settings.json", "AGENTS.md"] {
        p.write(name, "{}");
    }
    let run = p.once().exits(0).says(&["not get .mcp.json", "not get .claude/settings.json", "not get AGENTS.md"]);
    assert!(!run.output().contains(".codex"));
}

#[test]
fn uncommitted_files_that_a_prd_names_are_named() {
    let p = Project::new();
    p.commit_file("docs/old.md", "");
    p.write("docs/new.md", "");
    p.write("README.md", "Edited.\n");
    p.prd_with("a", 1, |prd| prd["description"] = "See `docs/new.md`, [this](./README.md) and docs/old.md.".into());
    p.once().exits(0).says(&["the PRD mentions README.md, docs/new.md, but"]);
}

#[test]
fn a_queue_in_a_subfolder_is_named() {
    let p = Project::new();
    p.write("apps/web/.ralph/prd-a.json", "{}");
    p.write("apps/web/src/file", "");
    p.run(&["-C", "apps/web/src", "--once"]).exits(0).says(&["apps/web/.ralph is not used"]);
}

#[test]
fn setup_copy_takes_globs() {
    let p = Project::new();
    p.commit_file(".gitignore", "*.local\n");
    for name in ["a.local", "apps/web/b.local", "apps/[id].local", "other/c.local"] {
        p.write(name, "");
    }
    p.set("setup.copy", vec!["*.local", "apps/**/b.local", "apps/[id].local", "none/*"]);
    p.check("fast", "find . -name '*.local' | LC_ALL=C sort >\"$SHARED/found\"");
    p.run(&["check", "--sandbox"]).exits(0).says(&["setup.copy lists none/*"]);
    assert_eq!(p.records("found"), ["./a.local", "./apps/[id].local", "./apps/web/b.local"]);
}
