//! `init`, `check` and `skills install`.

use crate::support::*;

/// A committed project with these files and no config.
pub fn project(files: &[(&str, &str)]) -> Project {
    let p = Project::new();
    for (name, content) in files {
        p.write(name, content);
    }
    p.sh("rm -r .ralph && git add -A && git commit -q --allow-empty -m files");
    p
}

pub fn settings(p: &Project) -> Value {
    toml::from_str(&p.run(&["--print-config"]).exits(0).stdout).unwrap()
}

/// With the config that `init` writes, the first PRD lands and the second, which runs `breakage`, does not.
fn guards_the_target(p: &Project, breakage: &str) {
    p.run(&["init", "--no-docker"]).exits(0);
    let written = p.read(".ralph/config.toml");
    p.config(&written);
    p.config("workers = 1\nlimits.iterations = 1");
    p.agent(&format!("if is b; then {breakage}; fi; finish_story"));
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(1);
    p.assert_landed(&["a"]);
    assert_mentions(&p.failure("b"), &["the check"]);
    assert!(!mentions(&p.failure("b"), "fails on main too"));
    p.run(&["check", "--full", "--setup"]).exits(0);
}

#[test]
fn a_make_project_is_guarded() {
    let p =
        project(&[("Makefile", "lint := no\nall:\n\tsh -n hello.sh\ntest: all\n\tsh hello.sh\n"), ("hello.sh", "")]);
    guards_the_target(&p, "echo 'exit 1' > hello.sh");
    assert_eq!(settings(&p)["checks"]["fast"], json!(["make all", "make test"]));
}

#[test]
fn a_python_project_is_guarded() {
    let test = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(self): assert calc.TWO == 2\n";
    let p = project(&[("calc.py", "TWO = 2\n"), ("tests/test_calc.py", test)]);
    p.env("PYTHONDONTWRITEBYTECODE", "1");
    guards_the_target(&p, "echo 'TWO = 33' > calc.py");
}

#[test]
fn a_cargo_project_is_guarded() {
    let manifest = "[package]\nname = 'calc'\nedition = '2021'\n[lib]\ndoctest = false\n";
    let p =
        project(&[("Cargo.toml", manifest), ("src/lib.rs", "#[test]\nfn works() {}\n"), (".gitignore", "target\n")]);
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    p.env("PATH", format!("{}:{}", toolchain.display(), std::env::var("PATH").unwrap()));
    guards_the_target(&p, "echo '#[test] fn fails() { panic!() }' >> src/lib.rs");
}

#[test]
fn what_cannot_be_used_is_said() {
    let p = project(&[]);
    p.write("package.json", "{ not json");
    p.run(&["init"]).exits(0).says(&["package.json cannot be read", "commit package.json", "unchecked"]);
    p.run(&["check"]).exits(2).says(&["no checks"]);
}

#[test]
fn nothing_is_overwritten() {
    let p = project(&[("Makefile", "test:\n"), (".git/hooks/pre-commit", "mine")]);
    p.run(&["init", "--print"]).exits(0).says(&["make test"]);
    assert!(!p.exists(".ralph"));
    p.write(".ralph/config.toml", "# mine\n");
    p.run(&["init", "--hook"]).exits(1).says(&["exists", "add `ralphd check`"]);
    assert_eq!([p.read(".ralph/config.toml"), p.read(".git/hooks/pre-commit")], ["# mine\n", "mine"]);
}

#[test]
fn the_hook_refuses_a_red_commit() {
    let p = project(&[("Makefile", "test:\n\ttest ! -e broken && test -z \"$$GIT_INDEX_FILE\"\n")]);
    p.put_ralphd_on_path();
    p.run(&["init"]).exits(0).says(&["--hook"]);
    assert!(!p.exists(".git/hooks/pre-commit"));
    p.run(&["init", "--hook"]).exits(0);
    p.commit_file("fine", "");
    p.sh("touch broken && git add broken");
    assert!(!p.git_succeeds(&["commit", "-m", "broken"]));
}

#[test]
fn ralphi_settings_are_imported() {
    let yaml = "project:\n  name: x\ncommands:\n  test: echo \"a\" && true\n  dev: serve\n  lint: 'true'\nrules:\n  - Be brief\n\
        loop:\n  guidance: |\n    One\n    Two\n  reviewPasses: 1\n  trajectoryGuard: warn_on_drift\n  reflectEvery: 3\n\
        boundaries:\n  never_touch: ['*.lock']\nengine: pi\n";
    let p = project(&[(".ralphi/config.yaml", yaml)]);
    p.run(&["init"]).exits(0).says(&["commands.dev", "not imported"]);
    let settings = settings(&p);
    assert_eq!(settings["checks"]["fast"], json!(["echo \"a\" && true", "true"]));
    assert_eq!(settings["agent"]["tool"], "pi");
    let steering = json!({
        "rules": ["Be brief"], "guidance": "One\nTwo\n", "review_passes": 1, "trajectory_guard": "warn_on_drift",
        "reflect_every": 3, "never_touch": ["*.lock"],
    });
    for (key, value) in steering.as_object().unwrap() {
        assert_eq!(settings["loop"][key], *value);
    }

    let p = project(&[(".ralphi/config.yaml", "commands:\n  test: [")]);
    p.run(&["init"]).exits(2).says(&[".ralphi/config.yaml", "line"]);
    assert!(!p.exists(".ralph/config.toml"));
}

#[test]
fn a_project_with_the_opentabs_script_gets_its_settings() {
    let p = project(&[]);
    p.write(".ralph/ralph.sh", "cd plugins/e2e-test");
    p.run(&["init", "--tool", "codex"]).exits(0).says(&["opentabs", "npm run knip"]);
    let agent = &settings(&p)["agent"];
    assert_eq!((&agent["tool"], &agent["model"]), (&json!("codex"), &Value::Null));
}

#[test]
fn check_runs_from_the_root_until_one_fails() {
    let p = Project::new();
    p.write("sub/file", "");
    p.check("fast", "test -e sub/file && record ran fast");
    p.check("full", "record ran full; exit 3");
    p.check("always", "record ran always");
    p.run(&["-C", "sub", "check"]).exits(0);
    p.run(&["check", "--full"]).exits(1).says(&["exit 3"]);
    assert_eq!(p.records("ran"), ["fast", "fast", "full"]);
}

#[test]
fn skills_go_where_each_cli_looks_and_edits_are_kept() {
    let p = project(&[]);
    p.run(&["skills", "install"]).exits(0);
    for folder in [".claude/commands", ".opencode/commands", ".pi/prompts"] {
        assert_mentions(&p.read(format!("{folder}/ralph-loop.md")), &["description:", "$ARGUMENTS"]);
    }
    assert!(p.read(".agents/skills/ralph-cancel/SKILL.md").starts_with("---\nname: ralph-cancel\ndescription: "));
    p.write(".claude/skills/ralphd/SKILL.md", "mine");
    p.run(&["skills", "install"]).exits(0).says(&["kept", "unchanged"]);
    assert_eq!(p.read(".claude/skills/ralphd/SKILL.md"), "mine");
    p.run(&["skills", "install", "--force"]).exits(0);
    assert_eq!(p.read(".claude/skills/ralphd/SKILL.md"), p.read(".agents/skills/ralphd/SKILL.md"));

    p.run(&["skills", "install", "--global", "--tool", "pi,opencode"]).exits(0);
    for name in
        [".agents/skills/ralphd/SKILL.md", ".pi/agent/prompts/ralph-prd.md", ".config/opencode/commands/ralph-prd.md"]
    {
        assert!(p.home.join(name).exists(), "{name}");
    }
    assert!(!p.home.join(".claude").exists());
}

#[test]
fn the_help_lists_only_the_tools_that_init_accepts() {
    let p = Project::new();
    p.run(&["init", "--help"]).exits(0).says(&["claude, codex, opencode, pi, amp]"]);
    p.run(&["init", "--tool", "ACP"]).exits(2).says(&["agent.command", "without --tool"]);
}
