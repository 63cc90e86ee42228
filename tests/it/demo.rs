//! `ralphd demo`, and the example config.

use crate::support::*;

fn scratch_repository(p: &Project) -> Repo {
    let name = std::fs::read_dir(p.root.join("tmp")).unwrap().flatten().map(|item| item.file_name());
    let name = name.map(|name| name.into_string().unwrap()).find(|name| name.starts_with("ralphd-demo-")).unwrap();
    p.repo_at(&format!("tmp/{name}"))
}

/// The three things that the demo says it shows are in its log, and the held PRD has not landed.
fn assert_shown(p: &Project, output: &str) -> Repo {
    assert_mentions(output, &["FAILED: leap_year 1900", "FAILED: format", "tests/greet.sh:3", "Look and decide"]);
    let demo = scratch_repository(p);
    demo.assert_landed(&["1-prices", "2-dates", "3-leap-years"]);
    assert_mentions(&demo.sh("sh test.sh"), &["ok: leap_year 1900", "ok: format_"]);
    demo
}

#[test]
fn the_demo_needs_no_repository_identity_key_or_image_and_its_advice_works() {
    let p = Project::new();
    std::fs::remove_file(p.home.join(".gitconfig")).unwrap();
    p.env("RALPH_IMAGE", "ralphd-test-absent:latest");
    let run = p.spawn(p.ralphd(&["demo"]).current_dir(&p.home)).wait();
    let output = run.exits(0).says(&["scripted", "on the host"]).stdout;
    let demo = assert_shown(&p, &output);

    p.put_ralphd_on_path();
    let advice = output.split("Look and decide:").nth(1).unwrap();
    p.spawn(p.command("sh").args(["-c", advice])).wait().exits(0);
    assert_mentions(&demo.sh("sh test.sh"), &["ok: greet\n", "ok: greet Ada King"]);
}

#[test]
fn the_demo_uses_docker_when_the_image_is_there() {
    let p = Project::in_containers();
    p.env("RALPH_IMAGE", TEST_IMAGE);
    assert_shown(&p, &p.run(&["demo"]).exits(0).says(&["in Docker", TEST_IMAGE]).stdout);
}

#[test]
fn the_opentabs_example_runs_that_projects_setup_and_checks() {
    let p = Project::new();
    p.commit_file("plugins/e2e-test/package.json", "{}");
    p.program("npm", "record npm \"${PWD##*/}: $*\"");
    let agent = p.script("agent", "begin_call; record model \"$RALPH_MODEL\"; finish_story");
    let example = include_str!("../../config/examples/opentabs.toml");
    p.drop_file("config.toml", example.replace("[agent]", &format!("[agent]\ncommand = ['sh', '{agent}']")));
    p.run(&["--print-config"]).exits(0).says(&["model = \"sonnet\""]);
    p.prd("a", 1);
    p.run(&["--once", "--no-docker", "--tool", "command"]).exits(0);
    let setup = ["w0: ci", "w0: run build", "e2e-test: ci", "e2e-test: run build"].map(String::from);
    let checks = ["build", "type-check", "lint", "knip", "test", "test:e2e"].map(|script| format!("w0: run {script}"));
    assert_eq!(p.records("npm"), [&setup[..], &checks].concat());
}
