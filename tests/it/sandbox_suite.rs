//! What every runtime must do alike. No scenario uses a shared folder, since a pod has none.

use crate::support::*;

macro_rules! on_every_runtime {
    ($($scenario:ident,)*) => {
        mod host {
            $(#[test] fn $scenario() { super::$scenario(&super::Project::new()) })*
        }
        mod docker {
            $(#[test] fn $scenario() { super::$scenario(&super::Project::in_containers()) })*
        }
        #[cfg(feature = "kubernetes")]
        mod kubernetes {
            $(#[test] #[ignore = "needs scripts/test-kubernetes"] fn $scenario() { super::$scenario(&super::InPods::new()) })*
        }
    };
}

on_every_runtime! {
    what_the_agent_leaves_is_what_is_checked_and_lands,
    what_setup_and_checks_leave_never_lands,
    secrets_and_other_prds_are_hidden_from_the_agent,
    kept_paths_stay_warm_and_all_else_is_cleaned,
    a_source_folder_named_like_a_kept_one_lands,
    only_setups_empty_folders_reach_a_check,
    an_agent_that_ends_on_another_branch_loses_nothing,
    a_conflict_reaches_the_agent_as_a_merge_in_progress,
    a_wrecked_repository_loses_no_file,
    no_process_outlives_its_step,
    a_quiet_agent_is_stopped_unless_it_writes,
    a_killed_supervisor_loses_no_work,
    what_is_dropped_or_added_is_named_to_the_next_agent_and_in_the_summary,
    a_chosen_env_file_can_be_seen_and_edited,
    line_endings_that_git_rewrites_are_not_the_agents_work,
    a_check_sees_nothing_that_a_check_of_another_tree_made,
    a_check_that_fixes_files_is_named,
    a_check_that_fixes_line_endings_is_named,
    a_huge_file_fails_only_its_own_prd,
    the_size_limit_counts_what_a_run_adds_in_total,
    a_damaged_record_or_slot_state_loses_no_file,
    setup_agent_and_checks_get_the_same_variables_and_certificates,
    ignored_instructions_reach_the_agent_and_never_land,
    submodules_are_there_and_a_change_inside_one_is_named,
    a_submodule_can_be_removed_or_pinned_to_a_commit_that_exists,
    a_submodule_that_is_not_checked_out_is_named_and_stays_pinned,
    a_partial_clone_works_and_stays_partial,
}

fn what_the_agent_leaves_is_what_is_checked_and_lands(p: &Project) {
    p.commit_file(".gitignore", "ignored/\n");
    p.commit_file("doomed", "x");
    p.git(&["tag", "-am", "One", "v1"]);
    p.inline_agent(
        r#"grep -q 'Story 1'; test "$(git describe)" = v1; test "$(git branch --show-current)" = ralph-a
        test -z "$(git status --porcelain)"
        finish_story; rm doomed; echo more >>README.md; echo odd >"it's -a \$file"; ln -s README.md link
        echo 'exit 0' >tool; chmod +x tool; head -c 3000000 /dev/urandom >big; git hash-object big >big.id
        mkdir ignored; echo x >ignored/crutch; mkfifo pipe
        git init -q nested; echo inner >nested/file; mkdir closed; echo x >closed/file; chmod 0 closed"#,
    );
    p.set("checks.fast", vec![r#"./tool && test ! -e ignored && test -z "$(git status --porcelain)""#]);
    p.prd("a", 1);
    p.once().exits(0);
    let odd = "it's -a $file";
    let expected =
        [".gitignore", "README.md", "a-S1.txt", "big", "big.id", "closed/file", odd, "link", "nested/file", "tool"];
    assert_eq!(p.files("main"), expected);
    assert_eq!(p.rev("main:big"), p.read("big.id").trim());
    assert!(p.read("link").ends_with("more\n"));
    assert_mentions(&p.read(p.archive("a").join("progress.txt")), &["finished S1"]);
    assert_eq!(p.run_files("a", "prompt"), 1);
    p.assert_sound();
}

fn what_setup_and_checks_leave_never_lands(p: &Project) {
    p.commit_file(".gitignore", "deps/\n");
    p.set("setup.commands", vec!["mkdir -p deps; echo x >deps/lib; echo x >generated; echo setup >>README.md"]);
    p.set(
        "checks.fast",
        vec!["test -f deps/lib && test -f generated && ! grep setup README.md && echo x | tee report >>README.md"],
    );
    p.inline_agent("test -f deps/lib; test ! -e report; : >.gitignore; echo y >generated; work; mark");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.files("main"), [".gitignore", "README.md", "a-S1.txt", "a-S2.txt"]);
    assert_eq!(p.read("README.md"), "A scratch project.\n");
    assert_eq!(p.run_files("a", "prompt"), 2);
}

fn secrets_and_other_prds_are_hidden_from_the_agent(p: &Project) {
    p.commit_file(".env.tracked", "tracked\n");
    p.commit_file(".ralph/prd-other~draft.json", "{}");
    p.write("config/local.key", "copied\n");
    p.config("setup = { copy = ['config/local.key'], commands = ['test -f config/local.key'] }");
    p.set("checks.fast", vec!["grep copied config/local.key && grep tracked .env.tracked"]);
    p.inline_agent(
        r#"test ! -e config/local.key; test ! -e .env.tracked; test "$(ls .ralph/prd-*)" = .ralph/prd-a~running.json
        test -z "$(git status --porcelain)"; finish_story"#,
    );
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.files("main"), [".env.tracked", ".ralph/prd-other~draft.json", "README.md", "a-S1.txt", "a-S2.txt"]);
    assert_eq!(p.run_files("a", "prompt"), 2);
}

fn kept_paths_stay_warm_and_all_else_is_cleaned(p: &Project) {
    p.commit_file(".gitignore", "cache/\n");
    p.commit_file("lock", "1");
    p.config(
        "workers = 1\nsetup.keep = ['deps']\n\
         setup.commands = [{ run = 'mkdir -p deps web/deps; echo x | tee web/deps/lib >>deps/runs', inputs = ['lock'] }]",
    );
    p.set("checks.fast", vec!["mkdir -p cache && touch cache/x deps/built"]);
    p.inline_agent(
        "test ! -e cache; test -f web/deps/lib; is a || test -f deps/built; wc -l <deps/runs >$RALPH_SLUG.runs
        if is b; then echo 2 >lock; fi; finish_story",
    );
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    p.once().exits(0);
    assert_eq!(["a.runs", "b.runs", "c.runs"].map(|file| p.read(file).trim().to_owned()), ["1", "1", "2"]);
    assert!(!p.files("main").iter().any(|file| file.contains("deps")));
}

fn a_source_folder_named_like_a_kept_one_lands(p: &Project) {
    p.config("setup.keep = ['target', 'cache']");
    p.commit_file(".gitignore", "/target\n");
    p.inline_agent(
        "is S1 || ls target/built web/cache/built
        mkdir -p src/target; echo code >src/target/$RALPH_ITERATION.rs; work; mark",
    );
    p.set(
        "checks.fast",
        vec!["mkdir -p target web/cache; touch target/built web/cache/built; test -e src/target/1.rs"],
    );
    p.prd("a", 2);
    p.once().exits(0);
    let expected = [".gitignore", "README.md", "a-S1.txt", "a-S2.txt", "src/target/1.rs", "src/target/2.rs"];
    assert_eq!(p.files("main"), expected);
}

fn only_setups_empty_folders_reach_a_check(p: &Project) {
    p.set("setup.commands", vec!["mkdir -p out/logs"]);
    p.inline_agent("test -d out/logs; mkdir -p data/out; finish_story");
    p.set("checks.fast", vec!["test ! -e data && echo ran >out/logs/last"]);
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.run_files("a", "prompt"), 2);
}

fn an_agent_that_ends_on_another_branch_loses_nothing(p: &Project) {
    p.inline_agent(
        r#"case $RALPH_ITERATION in
        2) echo done >committed; commit; echo half >stashed; git stash -q -u; git checkout -q main; exit ;;
        3) $(grep -o 'git stash apply [0-9a-f]*') ;;
        4) git checkout -q -b feature main ;;
        esac
        finish_story"#,
    );
    p.prd("a", 3);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt", "a-S3.txt", "committed", "stashed"]);
}

fn a_conflict_reaches_the_agent_as_a_merge_in_progress(p: &Project) {
    p.commit_file("shared", "base\n");
    p.git(&["switch", "-qc", "ralph-a"]);
    p.commit_file("shared", "ours\n");
    p.git(&["switch", "-q", "main"]);
    p.commit_file("shared", "theirs\n");
    p.inline_agent(
        r#"is resolve || { finish_story; exit; }
        grep -q '^<<<<<<<' shared; test "$(git status --porcelain)" = 'UU shared'; git rev-parse -q --verify MERGE_HEAD
        git show :1:shared :2:shared :3:shared >shared; git commit -qam Resolve"#,
    );
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.read("shared"), "base\nours\ntheirs\n");
}

fn a_wrecked_repository_loses_no_file(p: &Project) {
    p.inline_agent(
        r#"finish_story; own=$(git rev-parse --absolute-git-dir)
        if is S1; then rm -rf "$own"/objects/??; else echo rubbish >"$own/HEAD"; fi"#,
    );
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt"]);
    assert_mentions(&p.log(), &["commits cannot be used"]);
    p.assert_sound();
}

fn no_process_outlives_its_step(p: &Project) {
    p.commit_file(".gitignore", "beat\n");
    p.config("limits.result_grace = '1s'");
    p.inline_agent(
        "SHARED=.; detach 'trap \"\" TERM; while :; do : >beat; sleep 0.05; done'
        until [ -e beat ]; do sleep 0.05; done; finish_story",
    );
    p.set("checks.fast", vec!["rm -f beat; sleep 1; test ! -e beat"]);
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.run_files("a", "prompt"), 1);
    p.assert_nothing_runs();
}

fn a_quiet_agent_is_stopped_unless_it_writes(p: &Project) {
    p.config("limits.idle = '6s'");
    p.inline_agent(
        "if [ $RALPH_ITERATION = 1 ]; then echo kept >early; trap '' TERM; hang; fi
        for second in 1 2 3 4 5 6 7 8; do sleep 1; echo $second >late; done; finish_story",
    );
    p.prd("a", 1);
    p.once().exits(0);
    assert_mentions(&p.log(), &["idle"]);
    assert_eq!((p.read("early"), p.read("late"), p.run_files("a", "prompt")), ("kept\n".into(), "8\n".into(), 2));
}

fn a_killed_supervisor_loses_no_work(p: &Project) {
    p.config("limits.iterations = 1");
    p.inline_agent(
        "if [ $RALPH_ITERATION = 1 ]; then echo 1 >committed; commit; echo 2 >loose; note halfway; echo waiting; hang; fi
        finish_story",
    );
    p.prd("a", 1);
    let daemon = p.start();
    p.await_output("a", "waiting");
    daemon.kill();
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "committed", "loose"]);
    assert_mentions(&p.read(p.archive("a").join("progress.txt")), &["halfway", "finished S1"]);
    p.assert_nothing_runs();
}

fn what_is_dropped_or_added_is_named_to_the_next_agent_and_in_the_summary(p: &Project) {
    p.commit_file(".gitignore", "lib/\n*.log\n");
    p.commit_file(".env.development", "PORT=1\n");
    p.inline_agent(
        r#"prompt=$(cat); mkdir -p web/lib; echo code >web/lib/api.js
        if is S1; then finish_story; echo x >test_binary; echo x >build.log; echo FLAG=1 >>.env.development; exit; fi
        for name in web/lib test_binary .env.development; do echo "$prompt" | grep -q $name; done
        git add -f web/lib; finish_story"#,
    );
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!([p.read("web/lib/api.js"), p.read(".env.development")], ["code\n", "PORT=1\n"]);
    let remarks = p.summary("a")["remarks"].to_string();
    assert_mentions(&remarks, &["left uncommitted: test_binary", "created: build.log", ".env.development"]);
    assert!(!remarks.contains("web/lib"), "the second agent dealt with it: {remarks}");
}

fn a_chosen_env_file_can_be_seen_and_edited(p: &Project) {
    p.commit_file(".gitignore", ".env.test\n");
    p.commit_file(".env.development", "PORT=1\n");
    p.commit_file(".env.production", "KEY=1\n");
    p.write(".env.test", "LOCAL=1\n");
    p.config("agent.env_files = ['.env.development', '.env.test']\nsetup.copy = ['.env.test']");
    p.inline_agent("test ! -e .env.production; grep LOCAL .env.test; echo FLAG=1 >>.env.development; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.read(".env.development"), "PORT=1\nFLAG=1\n");
    assert_eq!(p.show("main", ".env.test"), None);
}

fn line_endings_that_git_rewrites_are_not_the_agents_work(p: &Project) {
    let before = p.commit_file("old.txt", "a\r\nb\r\n");
    p.write(".gitattributes", "*.txt text eol=lf\n");
    p.sh("git add .gitattributes; git commit -qm Attributes");
    p.config("workers = 1\nchecks.fast = ['touch old.txt']");
    p.inline_agent("touch old.txt; if is busy; then finish_story; else mark; fi");
    p.prd("busy", 1);
    p.prd("idle", 1);
    p.once().exits(1);
    p.assert_landed(&["busy"]);
    assert_mentions(&p.failure("idle"), &["changed nothing"]);
    assert_eq!(p.rev("main:old.txt"), p.rev(&format!("{before}:old.txt")));
    assert!(!mentions(&p.log(), "had changed itself"));
}

fn a_check_sees_nothing_that_a_check_of_another_tree_made(p: &Project) {
    p.commit_file(".gitignore", "deps/\nout/\n");
    p.config("setup.commands = ['mkdir -p deps; touch deps/lib']");
    p.set(
        "checks.fast",
        vec!["test -e deps/lib -a ! -e out -a ! -e deps/built && mkdir out && touch out/x deps/built"],
    );
    p.set("checks.full", vec!["test -e out/x"]);
    p.inline_agent("finish_story");
    p.prd("a", 3);
    p.once().exits(0);
    assert_eq!(p.run_files("a", "prompt"), 3);
}

fn a_check_that_fixes_files_is_named(p: &Project) {
    p.set("checks.fast", vec!["sed -i.old s/BAD/good/ *.code; ! grep BAD *.code"]);
    p.commit_file("first.code", "good\n");
    p.config("workers = 1");
    p.inline_agent(
        r#"if grep -q 'commit what it changes: a.code'; then echo good >a.code; else echo BAD >$RALPH_SLUG.code; fi
        finish_story"#,
    );
    p.prd("a", 2);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.summary("a")["remarks"], json!([]));
    assert_mentions(&p.summary("b")["remarks"].to_string(), &["had changed itself: b.code"]);
}

fn a_huge_file_fails_only_its_own_prd(p: &Project) {
    p.config("workers = 1");
    p.inline_agent("if is a; then truncate -s 500G disk.img; fi; work; mark");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(1);
    p.assert_landed(&["b"]);
    assert_mentions(&p.failure("a"), &["disk.img", "limits.run_size"]);
}

fn a_damaged_record_or_slot_state_loses_no_file(p: &Project) {
    p.config("workers = 1");
    p.inline_agent(
        "if [ $RALPH_ITERATION = 1 ]; then echo 1 >precious-$RALPH_SLUG; commit; echo waiting; hang; fi; finish_story",
    );
    for (slug, damaged) in [("a", "jobs/a.json"), ("b", "slots/0/*.json")] {
        p.prd(slug, 1);
        let daemon = p.start();
        p.await_output(slug, "waiting");
        daemon.kill();
        p.sh(&format!("for file in .ralph/state/{damaged}; do head -c 100 /dev/zero >$file; done"));
        p.once().exits(0).says(&[".rescued"]);
        // A pod's files come as an archive.
        let read = format!(
            "cd .ralph/worktrees/.rescued; cat */files/precious-{slug} 2>/dev/null ||
            cat */files.tar | tar -xiOf - ./precious-{slug}"
        );
        assert_eq!(p.sh(&read).trim(), "1");
    }
}

fn a_check_that_fixes_line_endings_is_named(p: &Project) {
    p.commit_file("dos.txt", "a\r\nb\r\n");
    p.set("checks.fast", vec![r"printf 'a\nb\n' >dos.txt"]);
    p.inline_agent("finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    assert_mentions(&p.summary("a")["remarks"].to_string(), &["had changed itself: dos.txt"]);
}

fn the_size_limit_counts_what_a_run_adds_in_total(p: &Project) {
    p.commit_file("large", &"line\n".repeat(400_000));
    p.config("workers = 1\nlimits.run_size = '1m'");
    p.inline_agent(
        "if is edits; then echo more >>large; else for n in 1 2 3; do head -c 500000 /dev/urandom >part$n; done; fi
        if is commits; then commit; fi; mark",
    );
    for slug in ["commits", "edits", "leaves"] {
        p.prd(slug, 1);
    }
    p.once().exits(1);
    p.assert_landed(&["edits"]);
    for slug in ["commits", "leaves"] {
        assert_mentions(&p.failure(slug), &["limits.run_size", ".rescued"]);
    }
}

fn setup_agent_and_checks_get_the_same_variables_and_certificates(p: &Project) {
    p.write(p.root.join("ca.pem"), "made-up\n");
    p.env("NODE_EXTRA_CA_CERTS", p.root.join("ca.pem"));
    p.config("[env]\nPORT = 3000\nDEBUG = true\nCI = 'a $b'");
    let test = r#"test "$PORT $DEBUG $CI" = '3000 true a $b' && grep -q made-up "$NODE_EXTRA_CA_CERTS""#;
    p.set("setup.commands", vec![test]);
    p.set("checks.fast", vec![test]);
    p.inline_agent(&format!("{test} && finish_story"));
    p.prd("a", 1);
    p.once().exits(0);
    p.run(&["check"]).exits(0);
}

fn ignored_instructions_reach_the_agent_and_never_land(p: &Project) {
    p.commit_file(".gitignore", "CLAUDE.md\n");
    p.write("CLAUDE.md", "Use tabs.\n");
    p.inline_agent("cp CLAUDE.md seen; echo more >>CLAUDE.md; git add -f CLAUDE.md; finish_story");
    p.set("checks.fast", vec!["test ! -e CLAUDE.md"]);
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!([p.read("seen"), p.read("CLAUDE.md")], ["Use tabs.\n"; 2]);
    assert_eq!(p.show("main", "CLAUDE.md"), None);
    assert_mentions(&p.summary("a")["remarks"].to_string(), &["edit to CLAUDE.md was not kept"]);
}

/// Adds the submodule `vendor/lib`, which has the submodule `inner`. Their remotes are then removed.
pub fn add_submodules(p: &Project) {
    p.sh(r#"git config --global protocol.file.allow always
        for name in inner lib; do git init -q ../$name; echo $name >../$name/$name.txt; done
        (cd ../inner; git add -A; git commit -qm Inner)
        (cd ../lib; git submodule add -q ../inner; echo '*.o' >.gitignore; echo 1 >kept.o; git add -Af; git commit -qm Lib)
        git submodule add -q "$PWD/../lib" vendor/lib; git submodule update -q --init --recursive
        git commit -qm 'Add a submodule'; rm -rf ../inner ../lib"#);
}

fn submodules_are_there_and_a_change_inside_one_is_named(p: &Project) {
    add_submodules(p);
    let pin = p.rev("main:vendor/lib");
    p.write("vendor/lib/lib.txt", "The user's own edit.\n");
    let is_pristine = r#"test "$(cat vendor/lib/lib.txt vendor/lib/inner/inner.txt vendor/lib/kept.o | tr -d '\n')" = libinner1 &&
        test ! -e vendor/lib/new && test -z "$(git status --porcelain)" && git submodule update --init --recursive"#;
    p.set("checks.fast", vec![format!("{is_pristine} && echo built >vendor/lib/lib.o")]);
    p.inline_agent(&format!(
        r#"{is_pristine} || exit 1
        if is S2; then grep -q 'another repository'; work; mark; exit; fi
        echo changed >vendor/lib/inner/inner.txt; echo >vendor/lib/new; finish_story
        git update-index --cacheinfo 160000,{},vendor/lib; git commit -qm 'A pin to nowhere'"#,
        "1".repeat(40)
    ));
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.run_files("a", "prompt"), 2);
    assert_eq!(p.files("main"), [".gitmodules", "README.md", "a-S1.txt", "a-S2.txt", "vendor/lib"]);
    assert_eq!([p.rev("main:vendor/lib"), p.read("vendor/lib/lib.txt")], [pin.as_str(), "The user's own edit.\n"]);
    let remarks = p.summary("a")["remarks"].to_string();
    assert_mentions(&remarks, &["changes to submodules: vendor/lib, vendor/lib/inner/inner.txt, vendor/lib/new"]);
    assert!(!remarks.contains("uncommitted: vendor") && !remarks.contains("kept.o"), "{remarks}");
}

fn a_submodule_can_be_removed_or_pinned_to_a_commit_that_exists(p: &Project) {
    add_submodules(p);
    let newer =
        p.sh("cd vendor/lib; echo newer >lib.txt; git commit -qam Newer; git rev-parse HEAD; git checkout -q HEAD~");
    p.config("workers = 1");
    p.set("checks.fast", vec!["grep -q newer vendor/lib/lib.txt || test ! -e vendor/lib"]);
    p.inline_agent(&format!(
        "if is a; then git update-index --cacheinfo 160000,{},vendor/lib; else git rm -q --cached vendor/lib .gitmodules; rm -r vendor .gitmodules; fi
        git commit -qm Change; mark",
        newer.trim()
    ));
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.rev("main:vendor/lib"), newer.trim());
    p.sh("git submodule --quiet deinit -f vendor/lib");
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md"]);
}

fn a_partial_clone_works_and_stays_partial(p: &Project) {
    p.commit_file("outside/file", "old\n");
    let old_file = p.rev("main:outside/file");
    crate::repositories::reclone(p, "--filter=tree:0 --sparse");
    p.set("checks.fast", vec!["grep -q 1 outside/file"]);
    p.inline_agent("grep -q 1 inside/file; git log --oneline; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    p.assert_landed(&["a"]);
    assert!(!p.git(&["cat-file", "--batch-all-objects", "--batch-check"]).contains(&old_file));
}

fn a_submodule_that_is_not_checked_out_is_named_and_stays_pinned(p: &Project) {
    add_submodules(p);
    let pin = p.rev("main:vendor/lib");
    p.sh("git submodule --quiet deinit -f vendor/lib; rm -rf .git/modules");
    p.inline_agent("if is S1; then echo >vendor/lib/new; fi; finish_story");
    p.prd("a", 2);
    p.once().exits(0).says(&["submodule vendor/lib is not checked out", "git submodule update --init"]);
    assert_eq!(p.rev("main:vendor/lib"), pin);
}
