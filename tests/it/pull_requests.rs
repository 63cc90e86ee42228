//! Pull requests from their opening to their end, with the real `gh` against the mock.

use crate::support::*;

struct Hub {
    github: GitHub,
    origin: Repo,
    /// Another person's clone.
    colleague: Repo,
}

/// `origin` is acme/shop on GitHub, and git finds that in a folder.
fn project() -> (Project, Hub) {
    let p = Project::new();
    let (origin, github) = (p.add_remote(), GitHub::serve(&p));
    std::os::unix::fs::symlink(&origin.path, github.folder.join("origin")).unwrap();
    p.sh("git clone -q ../origin.git ../colleague && git remote remove github");
    p.git(&["remote", "set-url", "origin", "https://github.com/acme/shop.git"]);
    p.git(&["config", &format!("url.{}.insteadOf", origin.path.display()), "https://github.com/acme/shop.git"]);
    p.config("merge.mode = 'pr'\nmerge.follow = true\ngithub = { enabled = false, poll = '300ms' }");
    p.check("fast", "test ! -e broken");
    p.agent(r#"account "Did $RALPH_STAGE $CALL."; if is implement; then finish_story; else work; commit; fi"#);
    let colleague = p.repo_at("colleague");
    (p, Hub { github, origin, colleague })
}

fn opened() -> (Project, Hub) {
    let (p, hub) = project();
    p.prd("a", 1);
    p.once().exits(0);
    (p, hub)
}

fn comment(id: u64, login: &str, association: &str, text: &str) -> Value {
    json!({"id": id, "user": {"login": login}, "author_association": association, "body": text})
}

impl Hub {
    fn pulls(&self) -> Vec<Value> {
        self.github.get("pulls.json").as_array().cloned().unwrap_or_default()
    }

    fn add(&self, list: &str, item: Value) {
        self.github.edit("pull-50.json", |pull| {
            pull[list] = pull[list].as_array().into_iter().flatten().cloned().chain([item]).collect();
        });
    }

    fn replies(&self) -> Vec<String> {
        let all = self.github.get("pull-50.json")["conversation"].as_array().cloned().unwrap_or_default();
        all.iter().map(|it| it["body"].as_str().unwrap().to_owned()).filter(|it| it.contains("<!-- ralphd")).collect()
    }

    fn push(&self, branch: &str, script: &str) {
        self.colleague.sh(&format!("git fetch -q && git switch -q -C {branch} origin/{branch} && {script}"));
        self.colleague.sh("git add -A && git commit -q --allow-empty -m 'By a person' && git push -q -f origin HEAD");
    }

    fn squash(&self, index: usize) {
        let branch = self.pulls()[index]["headRefName"].as_str().unwrap().to_owned();
        self.push("main", &format!("git merge -q --squash origin/{branch}"));
        self.github.edit("pulls.json", |pulls| {
            pulls[index]["state"] = json!("MERGED");
            pulls[index]["mergeCommit"] = json!({"oid": self.origin.rev("main")});
        });
    }
}

#[test]
fn the_title_comes_from_the_prd_and_the_body_has_the_account() {
    let (p, hub) = project();
    p.agent("account 'Adds it. Fixes #7.' 'Ask @team <img src=x>'; finish_story");
    p.drop_file("prd-cards.md", "# PRD: Gift cards\n\n- [ ] Sell them\n");
    p.once().exits(0);
    let pull = &hub.pulls()[0];
    let body = pull["body"].as_str().unwrap();
    assert_eq!(pull["title"], "Gift cards");
    let places = ["Ask @&#8203;team \\<img", "Adds it.", "fast.sh", "Changed files", "Ralph-PRD: cards"];
    assert!(places.map(|words| body.find(words).unwrap()).is_sorted() && !body.contains("#7"), "{body}");
}

#[test]
fn a_pull_request_goes_where_its_branch_went_and_is_not_a_strangers() {
    for (setting, head_owner) in [(None, "acme"), (Some("acme/shop"), "me")] {
        let (p, hub) = project();
        p.git(&["remote", "add", "upstream", "https://github.com/big/shop.git"]);
        if let Some(name) = setting {
            p.set("github.repo", name);
            p.git(&["remote", "set-url", "origin", "https://github.com/me/shop.git"]);
            p.git(&[
                "config",
                &format!("url.{}.insteadOf", hub.origin.path.display()),
                "https://github.com/me/shop.git",
            ]);
        }
        let other = |base: &str, owner: &str| {
            json!({
                "url": "https://github.com/acme/shop/pull/9", "state": "OPEN", "headRefName": "ralph-a", "baseRefName": base,
                "isCrossRepository": owner != "acme", "headRepositoryOwner": {"login": owner},
            })
        };
        hub.github.put("pulls.json", &json!([other("main", "stranger"), other("release", head_owner)]));
        p.config("merge.follow = false");
        p.prd("a", 1);
        p.once().exits(0);
        assert_eq!(p.summary("a")["pull_request"], "https://github.com/acme/shop/pull/52");
        assert_eq!(hub.pulls()[2]["headRepositoryOwner"]["login"], head_owner);
        assert!(!hub.github.requests().concat().contains("big"));
    }
}

#[test]
fn without_a_login_nothing_is_paid_for() {
    let (p, _hub) = project();
    p.prd("a", 1);
    p.env("GH_TOKEN", "another-dummy-token");
    p.once().exits(2).says(&["gh auth login"]);
    p.unset_env("GH_TOKEN");
    p.once().exits(2).says(&["gh auth login"]);
    p.run(&["doctor"]).exits(1).says(&["gh auth login"]);
    assert!(p.calls().is_empty());
}

#[test]
fn comments_and_red_ci_go_to_an_agent_once_across_any_crash() {
    let (p, hub) = opened();
    let mut on_line = comment(1, "colleague", "MEMBER", "Name it better.");
    on_line
        .as_object_mut()
        .unwrap()
        .extend(json!({"path": "a-S1.txt", "line": 1, "diff_hunk": "+a S1"}).as_object().unwrap().clone());
    hub.add("comments", on_line);
    hub.add("conversation", comment(2, "passer", "NONE", "Unwanted advice."));
    hub.add("conversation", comment(3, "private-member", "NONE", "Add a note."));
    hub.github.put("people.json", &json!({"private-member": "write"}));
    for (id, state) in [(4, "CHANGES_REQUESTED"), (5, "APPROVED"), (6, "PENDING")] {
        let mut review = comment(id, "colleague", "MEMBER", &format!("A review: {state}"));
        review["state"] = json!(state);
        hub.add("reviews", review);
    }
    let run = |id: u64, conclusion: &str| json!({"id": id, "name": format!("job {id}"), "conclusion": conclusion, "app": {"slug": "github-actions"}});
    let head = hub.origin.rev("ralph-a");
    hub.github.edit("pull-50.json", |pull| {
        pull["check_runs"][&head] = json!([run(1, "success"), run(2, "cancelled"), run(3, "failure")]);
        pull["statuses"][&head] = json!([{"context": "other-ci", "state": "error", "description": "Out of luck"}]);
    });
    let log = "2026-01-01T00:00:00.1Z \u{1b}[31mAssertionError: 1 != 2\n##[error]exit 1\nCleaning up\n";
    p.write(hub.github.folder.join("log-3"), log);

    for point in ["reopening", "claimed", "pushed", "replied", "archiving"] {
        p.crash_at(point);
    }
    p.once().exits(0);
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1", "fix"]);
    let prompt = p.prompt("a", 2);
    let wanted = [
        "a-S1.txt, line 1",
        "> Name it better.",
        "Add a note.",
        "CHANGES_REQUESTED",
        "    AssertionError: 1 != 2",
        "Out of luck",
    ];
    assert_mentions(&prompt, &wanted);
    assert!(
        ["Unwanted", "APPROVED", "PENDING", "job 2", "Cleaning"].iter().all(|word| !prompt.contains(word)),
        "{prompt}"
    );
    assert_eq!(
        (hub.origin.rev("ralph-a^"), hub.pulls().len(), hub.replies().len(), p.archives().len()),
        (head, 1, 1, 1)
    );
    assert_mentions(&hub.replies()[0], &["pass the project's checks", "Did fix 2."]);
}

#[test]
fn a_daemon_that_is_killed_in_a_round_follows_the_pull_request_to_its_merge() {
    let (p, hub) = project();
    p.agent("is implement && { finish_story; exit; }; work; commit; first round && { raise busy; hang; }; :");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_state("a", "archived");
    hub.add("comments", comment(1, "colleague", "MEMBER", "Once more."));
    p.await_flag("busy");
    daemon.kill();
    let daemon = p.start();
    wait_until("it has replied", || hub.replies().len() == 1);
    p.await_state("a", "archived");
    hub.squash(0);
    p.await_log("#50 was merged");
    daemon.stop();
    assert_eq!(hub.origin.show("main", "a-fix.txt").unwrap().lines().count(), 2);
    let asked = hub.github.requests().iter().filter(|line| line.contains("pulls/50")).count();
    p.once().exits(0);
    assert_eq!(hub.github.requests().iter().filter(|line| line.contains("pulls/50")).count(), asked);
    p.run(&["show", "a"]).says(&["pull/50, merged"]);

    p.run(&["undo", "a"]).exits(0);
    p.once().exits(0);
    assert_eq!(hub.pulls()[1]["title"], "Undo a");
    hub.squash(1);
    p.once().exits(0);
    assert_eq!(
        (hub.origin.files("main"), p.status_of("a")["undone"].as_bool()),
        (vec!["README.md".to_owned()], Some(true))
    );
}

#[test]
fn commits_that_people_push_are_kept_even_in_the_middle_of_a_round() {
    let (p, hub) = opened();
    p.config("loop.never_touch = ['lock']");
    hub.push("ralph-a", "git commit -q --amend -m Reworded && echo theirs > lock");
    hub.add("comments", comment(1, "colleague", "MEMBER", "Once more."));
    p.agent("raise busy; await pushed; echo mine > lock; work; commit");
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    hub.push("ralph-a", "touch second");
    let pushed = hub.origin.rev("ralph-a");
    p.raise("pushed");
    daemon.wait().exits(0);
    assert!(hub.origin.git_succeeds(&["merge-base", "--is-ancestor", &pushed, "ralph-a"]));
    assert_eq!(hub.origin.files("ralph-a"), ["README.md", "a-S1.txt", "a-fix.txt", "lock", "second"]);
    hub.add("comments", comment(2, "colleague", "MEMBER", "And again."));
    p.once().exits(0);
    assert_eq!((hub.origin.show("ralph-a", "lock").unwrap().trim(), p.calls().len()), ("theirs", 3));
}

#[test]
fn a_commit_that_a_person_drops_stays_away() {
    let (p, hub) = project();
    p.set("github.repo", "acme/only-issues");
    p.prd("a", 2);
    p.once().exits(0);
    hub.origin.git(&["branch", "-f", "ralph-a", "ralph-a^"]);
    hub.add("comments", comment(1, "colleague", "MEMBER", "Not that way."));
    p.once().exits(0);
    assert_eq!(hub.origin.files("ralph-a"), ["README.md", "a-S1.txt", "a-fix.txt"]);
}

#[test]
fn a_round_needs_a_new_approval_only_if_it_changes_something() {
    let (p, hub) = project();
    p.config("merge.approval = 'always'");
    p.agent("is implement && finish_story; [ $CALL = 3 ] && { work; commit; }; :");
    p.prd("a", 1);
    p.once().exits(1);
    assert!(!hub.origin.has_branch("ralph-a"));
    p.run(&["approve", "a"]).exits(0);
    p.once().exits(0);
    for (id, code) in [(1, 0), (2, 1)] {
        hub.add("comments", comment(id, "colleague", "MEMBER", "Why?"));
        p.once().exits(code);
    }
    assert_mentions(&hub.replies().concat(), &["but changed nothing"]);
    assert_eq!(hub.origin.files("ralph-a"), ["README.md", "a-S1.txt"]);
}

#[test]
fn a_conflict_with_the_base_is_resolved_and_pushed() {
    let (p, hub) = opened();
    hub.push("main", "echo theirs > a-S1.txt");
    p.agent("echo both > a-S1.txt; commit");
    p.once().exits(0);
    p.once().exits(0);
    assert_eq!((p.worked("a"), hub.replies().len()), (vec!["S1".to_owned(), "resolve".to_owned()], 1));
    assert!(hub.origin.git_succeeds(&["merge-base", "--is-ancestor", "main", "ralph-a"]));
}

#[test]
fn a_round_is_checked_and_guarded_before_it_is_pushed() {
    for (change, state) in [("touch broken", "failed"), ("git rm -q test_old.py", "blocked")] {
        let (p, hub) = project();
        p.commit_file("test_old.py", "def test_old():\n    assert old() == 1\n");
        p.git(&["push", "-q"]);
        p.config("guard.mode = 'hold'\nchecks.fix_attempts = 0");
        p.agent(&format!("if is implement; then finish_story; elif first round; then {change}; commit; fi"));
        p.prd("a", 1);
        p.once().exits(0);
        let head = hub.origin.rev("ralph-a");
        hub.add("comments", comment(1, "colleague", "MEMBER", "Once more."));
        p.once().exits(1);
        assert_eq!((p.state("a"), hub.origin.rev("ralph-a")), (state.to_owned(), head.clone()));

        hub.github.edit("pulls.json", |pulls| pulls[0]["state"] = json!("CLOSED"));
        p.once().exits(0).says(&["closed before the last work was pushed"]);
        assert_eq!(hub.origin.rev("ralph-a"), head);
    }
}

#[test]
fn the_rounds_are_bounded() {
    let (p, hub) = opened();
    for id in 1..=7 {
        hub.add("comments", comment(id, "colleague", "MEMBER", "Once more."));
        p.once().exits(0);
    }
    assert_eq!((p.calls().len(), hub.replies().len()), (6, 6));
    assert_mentions(&hub.replies()[5], &["which is the limit"]);
}

#[test]
fn stacked_pull_requests_move_to_the_target_after_a_squash() {
    let (p, hub) = project();
    p.config("merge.stack = true");
    p.agent("echo $RALPH_SLUG >> list; commit; mark");
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.once().exits(0);
    assert_eq!(hub.pulls()[1]["baseRefName"], "ralph-a");
    assert_mentions(hub.pulls()[1]["body"].as_str().unwrap(), &["builds on ralph-a"]);
    hub.squash(0);
    p.once().exits(0);
    assert_eq!(hub.pulls()[1]["baseRefName"], "main");
    hub.squash(1);
    assert_eq!((hub.origin.show("main", "list").unwrap().trim(), p.calls().len()), ("a\nb", 2));
}

#[test]
fn a_chain_that_is_merged_from_its_top_or_closed_leaves_nothing_in_the_dark() {
    let (p, hub) = project();
    p.config("merge.stack = true");
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.once().exits(0);
    hub.push("ralph-a", "git merge -q --squash origin/ralph-b");
    hub.github.edit("pulls.json", |pulls| {
        pulls[1]["state"] = json!("MERGED");
        pulls[1]["mergeCommit"] = json!({"oid": hub.origin.rev("ralph-a")});
    });
    hub.squash(0);
    p.once().exits(0);
    p.prd_with("c", 1, |prd| prd["dependsOn"] = json!(["b"]));
    p.once().exits(0);
    assert_eq!(hub.pulls()[2]["baseRefName"], "main");

    hub.github.edit("pulls.json", |pulls| pulls[2]["state"] = json!("CLOSED"));
    p.once().exits(0);
    p.prd_with("d", 1, |prd| prd["dependsOn"] = json!(["c"]));
    p.once().exits(1).says(&["c, whose pull request was closed"]);
}

#[test]
fn a_prerequisite_that_is_written_anew_replaces_the_old_one_in_its_dependent() {
    let (p, hub) = project();
    p.config("merge.stack = true\nmerge.approval = 'always'");
    p.agent("first run && touch dump.csv; finish_story");
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.once().exits(1);
    p.sh("rm .ralph/prd-a~blocked.json && git branch -q -D ralph-a");
    p.prd("a", 1);
    p.once().exits(1);
    p.run(&["approve", "a", "b"]).exits(0);
    p.once().exits(0);
    assert_eq!(hub.origin.files("ralph-b"), ["README.md", "a-S1.txt", "b-S1.txt"]);
}
