//! Design, plan and build.

use super::*;

const PLAN: &str = "IMPLEMENTATION_PLAN.md";

/// Plans an item for each line of the spec, and builds the first open one.
const AGENT: &str = r#"record models "$RALPH_STAGE $RALPH_MODEL"
if is plan; then
    [ $CALL = 1 ] || [ -e IMPLEMENTATION_PLAN.md ] || sed 's/^/- [ ] /' specs/shop.md > IMPLEMENTATION_PLAN.md
    echo RALPH_PLAN_COMPLETE
elif item=$(grep -m1 -F '[ ]' IMPLEMENTATION_PLAN.md); then
    item=${item##* }
    echo built > "$item"
    sed "s/\[ \] $item/[x] $item/" IMPLEMENTATION_PLAN.md > new && mv new IMPLEMENTATION_PLAN.md
    commit
    echo RALPH_ITERATION_COMPLETE
else
    echo RALPH_COMPLETE
fi"#;

#[test]
fn specs_become_a_plan_and_the_plan_becomes_code() {
    let prepare = |p: &Project| {
        p.agent(AGENT);
        p.config("agent.models = { plan = 'deep', build = 'quick' }");
        p.write("specs/shop.md", "cart\ntax\nmail\n");
        p.write("specs/api.yaml", "openapi: 3.1.0\n");
    };
    with_and_without_a_daemon(prepare, |p| {
        p.run(&["plan"]).exits(0).says(&["there is no IMPLEMENTATION_PLAN.md"]);
        assert_eq!(p.files("main"), [PLAN, "README.md", "specs/api.yaml", "specs/shop.md"]);
        p.write(PLAN, "- [ ] tax\n- [ ] cart\n- [ ] mail\n");

        p.run(&["build", "1"]).exits(0).says(&["the plan may have more"]);
        assert_eq!(p.read(PLAN), "- [x] tax\n- [ ] cart\n- [ ] mail\n");
        p.run(&["build", "--tag"]).exits(0);
        let tags = [1, 2].map(|n| format!("ralph-{}/00{n}", job(p)));
        assert_eq!(p.git(&["tag"]), tags.join("\n"));
        assert_eq!(tags.map(|tag| p.show(&tag, "mail").is_some()), [false, true]);
        assert_eq!(p.records("models"), [&["plan deep"; 2][..], &["build quick"; 4]].concat());

        p.run(&["build"]).exits(0).says(&["nothing to do"]);
        p.run(&["plan"]).exits(0).says(&["nothing to do"]);
        assert_eq!(p.landed().len(), 3);
        assert_eq!(p.git(&["status", "--porcelain", "specs", PLAN]), "");
    });
}

#[test]
fn a_red_or_unfinished_item_is_neither_tagged_nor_landed() {
    let p = Project::new();
    p.commit_file(PLAN, "- [ ] cart\n");
    p.check("fast", "test ! -e broken");
    p.agent("work; [ $CALL = 1 ] || { echo > broken; echo RALPH_ITERATION_COMPLETE; }");
    p.run(&["build", "2", "--tag"]).exits(1).says(&["reached the iteration limit (2)"]);
    assert_eq!(p.git(&["tag"]), "");
    p.assert_landed(&[]);
}

#[test]
fn push_lands_on_the_remote_whichever_daemon_runs_the_job() {
    let p = Project::new();
    let remote = p.add_remote();
    p.agent(AGENT);
    p.write(PLAN, "- [ ] cart\n- [ ] tax\n");
    p.spawn(p.ralphd(&["build", "1", "--push"]).env("RALPHD_FAILPOINT", "checked")).wait().exits(137);
    p.once().exits(1).says(&["does not push"]);
    p.run(&["build", "1", "--push"]).exits(0);
    assert_eq!(remote.rev("main"), p.rev("main"));
    assert!(p.exists("cart") && !p.exists("tax"));
}

#[test]
fn a_phase_without_its_input_says_what_comes_first() {
    let p = Project::new();
    p.run(&["plan"]).exits(2).says(&["ralphd design"]);
    p.run(&["build"]).exits(2).says(&["ralphd plan"]);
    p.write("specs/a.md", "a\n");
    p.write(".gitignore", "specs/\n");
    p.run(&["plan"]).exits(2).says(&["git ignores specs"]);
    p.write(".gitignore", PLAN);
    p.run(&["plan"]).exits(2).says(&["git ignores", PLAN]);
    assert_eq!(p.queue_names(), ["config.toml"]);
}

#[test]
fn design_hands_the_terminal_to_the_agent_and_lists_the_specs() {
    let p = Project::new();
    let script =
        p.script("talk", "printf '%s\\n' \"$@\" > \"$SHARED/args\"; read -r answer && echo \"$answer\" > specs/new.md");
    p.config(&format!("[agent]\ntool = 'claude'\ncommand = ['sh', '{script}']\nmodels.design = 'opus'"));
    p.write("specs/old.md", "old\n");
    p.write("../typed", "Admins only\n");
    let typed = std::fs::File::open(p.root.join("typed")).unwrap();
    let run = p.spawn(p.ralphd(&["design", "Export {{ orders }}"]).stdin(typed)).wait().exits(0).says(&["ralphd plan"]);
    assert_eq!((run.stdout.as_str(), p.read("specs/new.md").as_str()), ("specs/new.md\n", "Admins only\n"));
    assert_eq!(p.records("args")[..2], ["--model", "opus"]);
    assert_mentions(&p.records("args").join("\n"), &["Export {{ orders }}", "specs/<topic>.md"]);
    p.run(&["design"]).exits(2).says(&["wrote nothing"]);
}

#[test]
fn a_new_bound_counts_from_where_the_build_was_interrupted() {
    let p = Project::new();
    p.commit_file(PLAN, "- [ ] cart\n- [ ] tax\n- [ ] mail\n");
    p.agent(&format!("[ $CALL != 2 ] || {{ raise busy; hang; }}\n{AGENT}"));
    let command = p.start_with(&["build"]);
    p.await_flag("busy");
    command.kill();
    p.run(&["build", "1"]).exits(0).says(&["iteration 1/1"]);
    assert_eq!(p.read(PLAN), "- [x] cart\n- [x] tax\n- [ ] mail\n");
}

#[test]
fn design_gets_the_guidance_and_a_template_is_never_a_flag() {
    let p = Project::new();
    let script = p.script("talk", "case $1 in -*) exit 2 ;; esac; mkdir specs; echo \"$1\" > specs/seen.md");
    p.config(&format!("loop.guidance = 'Keep it small'\n[agent]\ntool = 'claude'\ncommand = ['sh', '{script}']"));
    p.write(".ralph/prompts/design.md", "- Ask one question at a time\n");
    p.run(&["design"]).exits(0);
    assert_mentions(&p.read("specs/seen.md"), &["- Ask one question", "Keep it small"]);
}
