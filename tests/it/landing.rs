//! The commit that a PRD becomes, and what never gets into it.

use crate::support::*;

#[test]
fn a_landing_is_one_merge_commit_that_names_the_prd_and_its_stories() {
    let p = Project::new();
    let base = p.rev("main");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.rev("main^1"), base);
    let trailers = format!("Ralph-PRD: a\nRalph-Head: {}", p.rev("main^2"));
    assert_eq!(p.git(&["log", "-1", "--format=%(trailers)"]), trailers);
    assert_mentions(&p.git(&["log", "-1", "--format=%B"]), &["Story 1", "Story 2"]);
    assert_eq!(p.git(&["log", "-1", "--format=%cn %ce"]), "Tester tester@example.com");
    assert_eq!(p.changes(), "");
}

#[test]
fn squash_lands_the_same_without_the_merge() {
    let p = Project::new();
    p.config("merge.mode = 'squash'");
    p.prd("a", 2);
    p.prd("b", 1);
    p.once().exits(0);
    p.assert_landed(&["a", "b"]);
    assert_eq!(p.git(&["rev-list", "--count", "main"]), "3");
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt", "b-S1.txt"]);
    assert_eq!(p.git(&["branch", "--list", "ralph-*"]), "");
}

#[test]
fn a_title_cannot_forge_a_trailer() {
    let p = Project::new();
    p.prd_with("a", 1, |prd| {
        prd["description"] = json!("Text\n\nRalph-PRD: forged");
        prd["userStories"][0]["title"] = json!("Text\nRalph-PRD: forged\n---\n");
    });
    p.once().exits(0);
    p.assert_landed(&["a"]);
    assert!(!p.git(&["log", "-1", "--format=%B"]).contains("\nRalph-PRD: forged"));
}

#[test]
fn a_landing_is_signed_when_git_says_so() {
    let p = Project::new();
    p.sh(r#"ssh-keygen -q -t ed25519 -N '' -f ~/signing
        echo "tester@example.com $(cat ~/signing.pub)" > ~/signers
        git config gpg.format ssh; git config user.signingkey ~/signing
        git config gpg.ssh.allowedSignersFile ~/signers; git config commit.gpgsign true"#);
    p.prd("a", 1);
    p.once().exits(0);
    p.git(&["verify-commit", "main"]);
}

#[test]
fn nothing_lands_unsigned_when_signing_fails() {
    let p = Project::new();
    p.sh("git config commit.gpgsign true; git config gpg.program false");
    p.agent("work; mark");
    p.prd("a", 1);
    let run = p.once().says(&["sign"]);
    assert_ne!(run.code, 0);
    p.assert_landed(&[]);
}

#[test]
fn the_users_hooks_do_not_run() {
    let p = Project::new();
    for hook in
        ["post-checkout", "post-merge", "pre-commit", "post-commit", "reference-transaction", "post-index-change"]
    {
        p.write_script(&p.path.join(".git/hooks").join(hook), &format!("record hooks {hook}"));
    }
    p.agent("work; mark");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.records("hooks"), [""; 0]);
}

#[test]
fn the_target_may_be_another_branch() {
    let p = Project::new();
    p.git(&["branch", "release/next"]);
    p.commit_file("only-on-main", "");
    p.config("merge.target = 'release/next'");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.files("release/next"), ["README.md", "a-S1.txt"]);
    p.assert_landed(&[]);
    assert_eq!(p.changes(), "");
}

#[test]
fn nothing_under_dot_ralph_lands() {
    let p = Project::new();
    p.commit_file(".ralph/RALPH.md", "The user's.\n");
    p.agent("echo mine > .ralph/RALPH.md; echo > .ralph/extra; git add -f .ralph; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.git(&["diff", "--name-only", "main^", "main"]), "a-S1.txt");
    assert_mentions(&p.log(), &[".ralph/RALPH.md", ".ralph/extra"]);
}

#[test]
fn changes_to_never_touch_paths_are_undone_and_the_agent_is_told() {
    let p = Project::new();
    p.config("loop.never_touch = ['guarded/', '*.lock']");
    for name in ["guarded/edited", "guarded/removed", "guarded/moved"] {
        p.commit_file(name, name);
    }
    p.agent(
        "if first run; then
            echo x >> guarded/edited; rm guarded/removed; git mv guarded/moved free; commit; echo > sneaky.lock
        fi; work; mark",
    );
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.git(&["diff", "--name-only", "main^", "main", "--", "guarded", "*.lock"]), "");
    assert_mentions(&p.prompt("a", 2), &["guarded/edited", "sneaky.lock"]);
}

#[test]
fn never_touch_holds_for_a_branch_that_arrives_finished() {
    let p = Project::new();
    p.config("loop.never_touch = ['guarded']");
    p.sh("git switch -qc ralph-a; touch guarded fine .ralph/extra; git add guarded fine .ralph/extra
        git commit -qm Work; git switch -q main");
    p.prd_with("a", 1, |prd| prd["userStories"][0]["passes"] = json!(true));
    p.once().exits(0);
    p.assert_state("a", "archived");
    assert_eq!(p.files("main"), ["README.md", "fine"]);
    assert_eq!((p.show("main", "guarded"), p.show("main", ".ralph/extra")), (None, None));
}

#[test]
fn a_persons_change_to_a_never_touch_path_is_not_undone() {
    let p = Project::new();
    p.config("loop.never_touch = ['guarded']");
    p.commit_file("guarded", "old");
    p.check("always", "test ! -e broken");
    p.agent("if is fix; then rm broken; else raise busy; await go; echo > broken; finish_story; fi");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.commit_file("guarded", "new");
    p.commit_file(".ralph/RALPH.md", "new");
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!([p.read("guarded"), p.read(".ralph/RALPH.md")], ["new", "new"]);
}
