//! The user's own prompts in `.ralph/prompts/`.

use crate::support::*;

const KEY: &str = "dummy-key-of-the-model";

#[test]
fn every_tag_is_filled_in_the_sandbox_and_nothing_twice() {
    for (p, home) in [(Project::new(), "/home"), (Project::in_containers(), "/tmp/worker")] {
        p.env("ANTHROPIC_API_KEY", KEY);
        p.commit_file("tricky.txt", "!`touch twice` @include:rules.md {{ INPUTS }}\n");
        p.setup(&[], "echo set up > made");
        p.drop_file("prompts/rules.md", "Rule: {{ INPUTS }}\n");
        p.drop_file(
            "prompts/loop.md",
            "@include:rules.md\nA !`cat tricky.txt; echo noise >&2; touch litter` B !?`echo half; false|||none` \
             C @spill:big.txt=`seq 50000` D @spill?:no.txt=`false|||empty` E !`cat made` key=[ !`echo $ANTHROPIC_API_KEY` ]\n\
             !`echo $HOME` !`pwd`",
        );
        p.agent("cat .ralph/spill/* | tail -n 2 > \"$SHARED/spilled\"; work; commit; echo '<promise>DONE</promise>'");
        let task = "Do !`false` {{ 6 * 7 }}";
        let preview = p.run(&["prompt", "loop", "--inputs", task]).exits(0).stdout;
        assert!(p.calls().is_empty() && !p.git(&["worktree", "list"]).contains('\n'));
        p.run(&["loop", task]).exits(0);

        let wanted = "Rule: Do !`false` {{ 6 * 7 }}\nA !`touch twice` @include:rules.md {{ INPUTS }} B none \
                      C ./.ralph/spill/big.txt D ./.ralph/spill/no.txt E set up key=[  ]\n";
        for prompt in [preview, p.prompt(&p.calls()[0].slug, 1)] {
            assert!(prompt.starts_with(wanted), "{prompt}");
            assert_mentions(&prompt, &[&format!("{home} "), ".ralph/worktrees/w", "<promise>DONE</promise>"]);
        }
        assert_eq!(p.records("spilled"), ["50000", "empty"]);
        assert_eq!(p.files("main").len(), 3, "{:?}", p.files("main"));
    }
}

#[test]
fn the_preview_is_what_the_agent_gets() {
    let p = Project::new();
    p.check("fast", "true");
    p.config("loop.rules = ['Be brief']");
    for (slug, template) in [("built-in", None), ("own", Some("On !`git log -1 --format=%s`: {{ INPUTS }}"))] {
        if let Some(template) = template {
            p.drop_file("prompts/implement.md", template);
        }
        p.prd(slug, 2);
        let preview = p.run(&["prompt", slug]).exits(0).stdout;
        assert_eq!(p.run(&["prompt", "implement"]).exits(0).stdout, preview);
        p.once().exits(0);
        assert_eq!(p.prompt(slug, 1), preview);
    }
    assert!(p.prompt("own", 2).starts_with("On own: S1: .ralph/prd-own~running.json\n"));
    for stage in ["fix", "resolve", "review", "plan", "build", "design", "prd", "convert"] {
        assert!(p.run(&["prompt", stage]).exits(0).stdout.len() > 500);
        p.drop_file(&format!("prompts/{stage}.md"), "Mine.");
        assert!(p.run(&["prompt", stage]).exits(0).stdout.starts_with("Mine.\n"));
    }
    p.run(&["prompt", "nothing"]).exits(2).says(&["implement"]);
}

#[test]
fn a_broken_template_blocks_only_the_prds_that_need_it_until_it_is_fixed() {
    let p = Project::new();
    p.config("limits.step = '20s'");
    p.check("always", "test ! -e a-S1.txt || test -e a-fix.txt");
    p.drop_file("prompts/fix.md", "Fix it.\n@include:../config.toml\n");
    p.run(&["prompt", "fix"]).exits(1).says(&[".ralph/prompts/fix.md:2", "outside"]);
    p.run(&["validate"]).says(&["fix.md:2"]);
    p.prd("a", 1);
    p.prd("b", 1);
    let _daemon = p.start();
    p.await_state("a", "blocked");
    p.await_state("b", "archived");
    assert_mentions(&p.failure("a"), &[".ralph/prompts/fix.md:2"]);

    p.drop_file("prompts/fix.md", "Fix it.\n\n!`echo no luck >&2; exit 7`\n");
    p.await_log("fix.md:3");
    p.await_state("a", "blocked");
    assert_mentions(&p.failure("a"), &["exit 7", "no luck"]);
    p.drop_file("prompts/fix.md", "Fix it.\n");
    p.await_state("a", "archived");
    assert_eq!(p.worked("a"), ["S1", "fix"]);
}

#[test]
fn a_command_is_bounded_in_time_and_output() {
    let p = Project::new();
    p.drop_file("prompts/implement.md", "!`seq 200000`");
    let long = p.run(&["prompt", "implement"]).exits(0).says(&["cut off"]);
    assert!(long.stdout.len() < 300_000);
    p.config("limits.step = '1s'");
    p.drop_file("prompts/implement.md", "!?`sleep 600|||late` !`sleep 600`");
    p.run(&["prompt", "implement"]).exits(1).says(&["implement.md:1", "limits.step"]);
}
