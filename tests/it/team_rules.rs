//! ralphd's commits follow the project's rules for messages and signatures.

use crate::support::*;

/// The rules of commitlint's conventional config that a message of ralphd's could break.
const LINT: &str = r#"! git log --format=%s main..HEAD | grep -vE '^((feat|fix|chore): [^A-Z].*[^.]$|Merge )' &&
    ! git log --format=%B main..HEAD | grep -E '.{101}'"#;

fn message(p: &Project) -> String {
    p.git(&["log", "-1", "--format=%B", "main"])
}

#[test]
fn every_commit_of_ralphds_follows_the_projects_convention() {
    for evidence in ["linter", "history"] {
        let p = Project::new();
        if evidence == "linter" {
            p.commit_file("commitlint.config.js", "");
        } else {
            p.sh("for n in 1 2 3 4 5; do git commit -q --allow-empty -m \"fix(app): number $n\"; done");
        }
        p.config("loop.never_touch = ['README.md']");
        p.check("always", LINT);
        p.agent("work; git add -A; git commit -qm 'fix: one'; echo >loose; echo >>README.md; mark");
        p.prd_with("Slow_Login", 1, |prd| prd["description"] = "A long description. ".repeat(20).into());
        p.once().exits(0);
        assert_eq!(p.calls().len(), 1);
        assert!(message(&p).starts_with("fix: slow login\n"), "{}", message(&p));
        p.assert_landed(&["Slow_Login"]);
    }
}

#[test]
fn agents_commits_do_not_change_a_projects_habit() {
    let p = Project::new();
    p.sh("for n in 1 2 3 4 5; do git commit -q --allow-empty -m \"Change $n\"; done");
    p.config("workers = 1");
    p.agent("work; git add -A; for n in $(seq 9); do git commit -q --allow-empty -m 'feat: more'; done; mark");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0);
    assert!(message(&p).starts_with("Land b\n"));
}

#[test]
fn the_message_is_a_template_and_keeps_its_trailers() {
    let p = Project::new();
    p.set("merge.message", "[bot] {{ name }}\n\n{{DESCRIPTION}}\n{{ STORIES }}");
    p.prd_with("a", 1, |prd| prd["description"] = "Ralph-PRD: {{ TYPE }}".into());
    p.once().exits(0);
    assert!(message(&p).starts_with("[bot] a\n\nRalph-PRD: {{ TYPE }}\n- S1: Story 1\n\nRalph-PRD: a\nRalph-Head: "));
    p.assert_landed(&["a"]);

    p.set("merge.message", "{{ TITLE }}");
    p.once().exits(2).says(&["config.toml:", "unknown tag `{{ TITLE }}`"]);
}

#[test]
fn every_commit_is_signed_when_git_says_so() {
    for (mode, tip) in [("merge", "main"), ("branch", "ralph-a")] {
        let p = Project::new();
        let start = p.rev("main");
        p.sh(r#"ssh-keygen -q -t ed25519 -N '' -f ~/signing
            echo "tester@example.com $(cat ~/signing.pub)" > ~/signers
            git config gpg.format ssh; git config user.signingkey ~/signing
            git config gpg.ssh.allowedSignersFile ~/signers; git config commit.gpgsign true"#);
        p.set("merge.mode", mode);
        p.agent(
            r#"[ -e "$SHARED/key" ] || ssh-keygen -q -t ed25519 -N '' -f "$SHARED/key"; work; git add -A
            git -c gpg.format=ssh commit -qm Work -S"$SHARED/key" --date '2020-01-02 03:04 -0330'; echo >>loose; mark"#,
        );
        p.prd("a", 2);
        p.once().exits(0);
        let signatures = p.git(&["log", "--format=%G?", &format!("{start}..{tip}")]);
        assert!(signatures.lines().count() >= 4 && signatures.lines().all(|state| state == "G"), "{signatures}");
        assert_mentions(&p.git(&["log", "--format=%s %ai", tip]), &["Work 2020-01-02 03:04:00 -0330"]);
        assert_eq!(p.has_branch("ralph-a"), mode == "branch");
    }
}
