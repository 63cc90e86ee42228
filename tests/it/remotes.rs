//! Pushes and pull requests, against a real bare remote.

use crate::support::*;

/// Another person's push to `origin`, as a shell command.
fn rival_push(p: &Project, file: &str) -> String {
    let rival = p.root.join("rival");
    if !rival.exists() {
        p.sh("git clone -q ../origin.git ../rival");
    }
    format!(
        "(unset $(git rev-parse --local-env-vars); cd {}; git pull -q; echo > {file}; git add .; git commit -qm {file}; git push -q)",
        rival.display()
    )
}

/// A `gh` that knows one repository's pull requests, as files in `$SHARED`.
fn scripted_gh(p: &Project) {
    p.program(
        "gh",
        r#"action="$1 $2"; all="$*"
        while [ $# -gt 0 ]; do [ "$1" = --head ] && branch=$2; shift; done
        case $action in
        'pr list') cat "$SHARED/pr-$branch" 2>/dev/null || echo '[]' ;;
        'pr create')
            raised gh-is-down && { echo 'gh is out of order' >&2; exit 1; }
            record created "$all"; cat > "$SHARED/body"
            printf '[{"url":"https://example.com/pull/1","state":"OPEN","headRefOid":"%s","mergeCommit":null}]' \
                "$(git rev-parse "$branch")" > "$SHARED/pr-$branch"
            echo https://example.com/pull/1 ;;
        esac"#,
    );
    p.config("merge.mode = 'pr'");
}

#[test]
fn nothing_is_pushed_unasked() {
    let p = Project::new();
    let origin = p.add_remote();
    let before = origin.git(&["show-ref"]);
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(origin.git(&["show-ref"]), before);
}

#[test]
fn a_push_is_gated_against_the_remotes_tip_and_the_checkout_follows() {
    let p = Project::new();
    let origin = p.add_remote();
    p.sh(&rival_push(&p, "theirs"));
    p.check("always", "test -e theirs");
    p.prd("a", 1);
    p.run(&["--once", "--push"]).exits(0);
    origin.assert_landed(&["a"]);
    assert_eq!((p.rev("main"), p.changes()), (origin.rev("main"), String::new()));
    assert_eq!(origin.git(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn a_lost_race_is_gated_again_and_never_forced() {
    let p = Project::new();
    let origin = p.add_remote();
    p.config("merge.push = true");
    let during_gate = rival_push(&p, "one");
    let during_push = rival_push(&p, "two");
    p.check("always", &format!("record gated \"$(ls | xargs)\"; if first gate; then {during_gate}; fi"));
    let hook = format!(
        "if [ \"$(git log -1 --format=%s main)\" = one ] && first push; then unset GIT_QUARANTINE_PATH; {during_push}; fi"
    );
    p.write_script(&origin.path.join("hooks/pre-receive"), &hook);
    p.prd("a", 1);
    p.once().exits(0);
    origin.assert_landed(&["a"]);
    assert_eq!(origin.files("main"), ["README.md", "a-S1.txt", "one", "two"]);
    assert_eq!(p.records("gated").last().unwrap(), "README.md a-S1.txt one two");
    assert_eq!(p.worked("a"), ["S1"]);
}

#[test]
fn many_prds_land_once_each_beside_a_busy_pusher() {
    let p = Project::new();
    let origin = p.add_remote();
    p.config("workers = 3\nmerge.push = true");
    let slugs = ["a", "b", "c", "d", "e"];
    for slug in slugs {
        p.prd(slug, 1);
    }
    p.sh("git clone -q ../origin.git ../rival");
    let daemon = p.start_with(&["--once"]);
    let rival = p.repo_at("rival");
    for n in 0..8 {
        rival.commit_file(&format!("theirs-{n}"), "");
        rival.sh("until git pull -q --rebase && git push -q; do :; done");
    }
    daemon.wait().exits(0);
    origin.assert_landed(&slugs);
    assert_eq!(origin.files("main").len(), 1 + 5 + 8);
}

#[test]
fn a_refused_push_is_never_counted_as_landed() {
    let p = Project::new();
    let origin = p.add_remote();
    p.config("merge.push = true");
    p.write_script(
        &origin.path.join("hooks/pre-receive"),
        "raised allowed || { echo 'protected branch' >&2; exit 1; }",
    );
    p.prd("a", 1);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &["protected branch"]);
    p.assert_landed(&[]);
    assert!(p.has_branch("ralph-a") && p.archives().is_empty());

    p.raise("allowed");
    p.rename("a", "ready");
    p.once().exits(0);
    origin.assert_landed(&["a"]);
    assert_eq!(p.worked("a"), ["S1"]);
}

#[test]
fn a_remote_that_is_away_for_a_while_loses_nothing() {
    let p = Project::new();
    let origin = p.add_remote();
    p.config("merge.push = true");
    p.agent("raise busy; await go; finish_story");
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_flag("busy");
    p.sh("mv ../origin.git ../away.git");
    p.raise("go");
    p.await_log("does not appear to be a git repository");
    p.assert_landed(&[]);
    p.sh("mv ../away.git ../origin.git");
    p.await_state("a", "archived");
    origin.assert_landed(&["a"]);
}

#[test]
fn the_users_unpushed_commits_are_neither_published_nor_lost() {
    let p = Project::new();
    let origin = p.add_remote();
    let private = p.commit_file("private", "");
    p.prd("a", 1);
    p.run(&["--once", "--push"]).exits(0);
    assert_eq!(origin.files("main"), ["README.md", "a-S1.txt"]);
    assert_eq!(p.rev("main"), private);
}

#[test]
fn pushing_with_no_remote_is_refused_at_start() {
    let p = Project::new();
    p.prd("a", 1);
    p.run(&["--once", "--push"]).exits(2).says(&["remote"]);
    p.assert_state("a", "ready");
}

#[test]
fn a_crash_after_the_push_lands_nothing_twice() {
    let p = Project::new();
    let origin = p.add_remote();
    p.config("merge.push = true\nmerge.mode = 'squash'");
    p.prd("a", 1);
    p.crash_at("pushed");
    p.once().exits(0);
    origin.assert_landed(&["a"]);
    p.assert_state("a", "archived");
    assert_eq!(p.rev("main"), origin.rev("main"));
}

#[test]
fn branch_mode_leaves_a_checked_branch_unmerged() {
    let p = Project::new();
    let origin = p.add_remote();
    p.config("merge.mode = 'branch'\nchecks.fix_attempts = 0");
    p.check("full", "test ! -e red-S1.txt");
    p.prd("green", 1);
    p.prd("red", 1);
    p.once().exits(1);
    assert_eq!([p.state("green"), p.state("red")], ["archived", "failed"]);
    assert_eq!(p.files("ralph-green"), ["README.md", "green-S1.txt"]);
    assert_eq!(p.files("main"), ["README.md"]);
    assert!(!origin.has_branch("ralph-green"));
}

#[test]
fn pr_mode_pushes_the_branch_and_opens_one_pull_request_across_a_crash() {
    for failpoint in ["pushed", "marked-done"] {
        let p = Project::new();
        let origin = p.add_remote();
        scripted_gh(&p);
        p.prd("a", 2);
        p.crash_at(failpoint);
        p.once().exits(0);
        assert_eq!(p.records("created").len(), 1);
        assert_mentions(&p.records("created")[0], &["--head ralph-a", "--base main"]);
        assert_mentions(&p.read(p.shared.join("body")), &["Story 1", "Story 2"]);
        assert_mentions(&p.summary("a").to_string(), &["example.com/pull/1"]);
        assert_eq!(origin.rev("ralph-a"), p.rev("ralph-a"));
        assert_eq!([origin.files("main"), p.files("main")], [["README.md"], ["README.md"]]);
    }
}

#[test]
fn a_pull_request_that_cannot_be_opened_is_not_delivered() {
    let p = Project::new();
    p.add_remote();
    scripted_gh(&p);
    p.raise("gh-is-down");
    p.prd("a", 1);
    p.once().exits(1).says(&["out of order"]);
    assert!(p.archives().is_empty());
}

#[test]
fn a_quota_at_github_blocks_the_prd_after_the_retries() {
    let p = Project::new();
    p.add_remote();
    p.program("gh", r#"[ "$1" = --version ] && exit; record gh-calls "$*"; echo 'API quota exceeded' >&2; exit 1"#);
    p.config("merge.mode = 'pr'\nlimits.retry_delays = ['10ms', '10ms']");
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_state("a", "blocked");
    assert_mentions(&p.failure("a"), &["quota exceeded"]);
    assert_eq!(p.records("gh-calls").iter().filter(|call| call.starts_with("pr ")).count(), 3);
}

#[test]
fn a_dependent_prd_waits_until_the_pull_request_is_merged() {
    let p = Project::new();
    let origin = p.add_remote();
    scripted_gh(&p);
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.once().exits(1);
    assert_eq!([p.state("a"), p.state("b")], ["archived", "ready"]);

    p.sh("git clone -q ../origin.git ../web; cd ../web; git merge -q --squash origin/ralph-a; git commit -qm Squashed; git push -q");
    let merged = json!([{
        "url": "https://example.com/pull/1", "state": "MERGED",
        "headRefOid": origin.rev("ralph-a"), "mergeCommit": {"oid": origin.rev("main")},
    }]);
    p.write(p.shared.join("pr-ralph-a"), merged.to_string());
    p.once().exits(0);
    assert!(origin.show("ralph-b", "a-S1.txt").is_some());
}

#[test]
fn fixing_a_red_target_on_the_remote_lifts_the_hold() {
    let p = Project::new();
    p.add_remote();
    p.config("workers = 1\npoll = '200ms'\nmerge.push = true");
    p.check("fast", "test -e fixed");
    p.prd("a", 1);
    p.prd("b", 1);
    let _daemon = p.start();
    p.await_state("a", "failed");
    p.sh(&rival_push(&p, "fixed"));
    p.await_state("b", "archived");
}

#[test]
fn a_conflict_that_someone_merges_on_the_remote_is_archived() {
    let p = Project::new();
    p.add_remote();
    p.config("poll = '200ms'\nmerge.push = true\nmerge.resolve_attempts = 0");
    p.agent(&format!("{}; echo mine > both; finish_story", rival_push(&p, "both")));
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_state("a", "conflict");
    p.repo_at("rival").sh("git fetch -q ../repo ralph-a; git merge -q -X theirs --no-edit FETCH_HEAD; git push -q");
    p.await_state("a", "archived");
}
