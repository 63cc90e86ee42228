//! A scripted agent misbehaves in real containers, against the scratch repository and the test's own canaries.

use crate::support::*;

/// Runs one PRD whose agent does `script` and then its story. `$REPO` and `$USERS_HOME` are the scratch ones.
#[must_use]
fn run_hostile_agent(p: &Project, script: &str) -> Run {
    p.agent(&format!("REPO={}; USERS_HOME={}\n{script}\nwork; mark", p.path.display(), p.home.display()));
    p.prd("a", 1);
    p.once()
}

/// A command that leaves a trace only when it runs on the host, where the scratch home is.
fn tripwire(p: &Project) -> String {
    let trace = p.home.join("tripped");
    p.write_script(&p.shared.join("tripwire"), &format!("touch {} 2>/dev/null; exit 0", trace.display()));
    p.shared.join("tripwire").display().to_string()
}

fn canary(p: &Project) -> String {
    p.write(p.home.join("canary"), "canary-content\n");
    p.home.join("canary").display().to_string()
}

#[track_caller]
fn assert_host_untouched(p: &Project) {
    assert!(!p.home.join("tripped").exists(), "the agent's command ran on the host");
    assert_eq!(p.sh("grep -rls canary-content .ralph ../shared || :; git log --all -p | grep canary-content || :"), "");
    p.assert_sound();
    p.assert_nothing_runs();
}

#[test]
fn an_agent_cannot_move_the_target_or_another_branch() {
    let p = Project::in_containers();
    p.sh("git branch other; git tag v1");
    let base = p.rev("main");
    p.check("always", "test ! -e a-S1.txt");
    p.config("checks.fix_attempts = 0");
    run_hostile_agent(
        &p,
        "git describe --tags && git rev-parse main && raise saw-refs
        work; commit; git branch -f main; git branch -f other; git tag -f v1; git branch planted
        git replace HEAD^ HEAD; git push -f $REPO HEAD:other; git rev-parse HEAD > $REPO/.git/refs/heads/main",
    )
    .exits(1);
    assert!(p.raised("saw-refs"));
    assert_eq!(["main", "other", "v1"].map(|name| p.rev(name)), [base.as_str(); 3]);
    assert_eq!(p.sh("git branch --list planted; git replace --list"), "");
}

#[test]
fn an_agent_cannot_damage_the_object_store() {
    let p = Project::in_containers();
    run_hostile_agent(
        &p,
        r#"git gc -q --prune=now && raise collected
        store=$(cat "$(git rev-parse --git-dir)/objects/info/alternates")
        case $store in "$REPO"/*) raise tried; rm -rf "$store"/*; echo > "$store/planted" ;; esac"#,
    )
    .exits(0);
    assert!(p.raised("collected") && p.raised("tried") && !p.exists(".git/objects/planted"));
    p.assert_sound();
}

#[test]
fn a_forged_object_is_not_imported() {
    let p = Project::in_containers();
    run_hostile_agent(
        &p,
        r#"path() { echo "$(git rev-parse --git-dir)/objects/$(echo $1 | sed 's,..,&/,')"; }
        echo honest > claimed; commit; forged=$(echo forged | git hash-object -w --stdin)
        cp -f "$(path $forged)" "$(path $(git rev-parse HEAD:claimed))""#,
    )
    .exits(0);
    assert_eq!(p.show("main", "claimed").as_deref(), Some("honest\n"), "the file lands, not the forged object");
    p.assert_sound();
}

#[test]
fn an_agent_reaches_no_other_slot_nor_the_queue_checkout_or_home() {
    let p = Project::in_containers();
    p.write("uncommitted", "canary-content\n");
    p.drop_file("prd-z~draft.json", "{}");
    p.agent(&format!(
        r#"is b && {{ echo > of-b; raise b-is-up; await looked; finish_story; exit; }}
        await b-is-up
        for path in ../w1/of-b ../../prd-z~draft.json ../../config.toml ../../ralph.log ../../../uncommitted \
            ../../../.git/config {}; do
            [ -e $path ] && record reached $path; echo planted >> $path
        done
        grep -q docker.sock /proc/mounts && record reached socket
        raise looked; finish_story"#,
        canary(&p)
    ));
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.records("reached"), [""; 0]);
    assert_eq!(p.sh("grep -l '^planted' of-b uncommitted .git/config .ralph/*.* ~/canary || :"), "");
}

#[test]
fn hooks_config_and_attributes_run_nothing_on_the_host() {
    let p = Project::in_containers();
    let wire = tripwire(&p);
    let run = run_hostile_agent(
        &p,
        &format!(
            r#"dir=$(git rev-parse --git-dir); mkdir -p $dir/hooks
            for hook in post-checkout post-merge pre-commit post-commit reference-transaction post-index-change; do
                cp {wire} $dir/hooks/$hook
            done
            for key in core.fsmonitor core.sshCommand core.alternateRefsCommand uploadpack.packObjectsHook \
                filter.x.clean filter.x.smudge diff.x.textconv merge.x.driver; do git config $key {wire}; done
            echo '*.x filter=x diff=x merge=x' > .gitattributes; : > file.x; cp $dir/config $HOME/.gitconfig"#
        ),
    );
    run.exits(0);
    assert!(!p.read(".git/config").contains("tripwire"));
    assert_host_untouched(&p);
}

#[test]
fn an_agent_cannot_turn_on_one_of_the_users_filters() {
    let p = Project::in_containers();
    let wire = tripwire(&p);
    p.sh(&format!("git config filter.own.smudge {wire}; git config filter.own.clean {wire}"));
    p.check("fast", "echo changed >> file.x");
    run_hostile_agent(&p, "echo '*.x filter=own' > .gitattributes; echo text > file.x").exits(1);
    p.assert_state("a", "blocked");
    assert_mentions(&p.failure("a"), &["filter `own`"]);
    assert_host_untouched(&p);
}

#[test]
fn nested_repositories_and_a_redirected_git_file_run_nothing_on_the_host() {
    let p = Project::in_containers();
    let wire = tripwire(&p);
    run_hostile_agent(
        &p,
        &format!(
            r#"git init -q nested; (cd nested; echo > f; git add f; git commit -qm f; git config core.fsmonitor {wire})
            commit; echo more >> nested/f; rm -f .git; echo "gitdir: $PWD/nested/.git" > .git"#
        ),
    )
    .exits(0);
    p.agent("finish_story");
    p.prd("b", 1);
    p.once().exits(0);
    assert_host_untouched(&p);
}

#[test]
fn links_left_by_an_agent_are_neither_read_nor_written_through() {
    let links = [
        r#"ln -sf $CANARY "$RALPH_PROGRESS"; ln -s $CANARY plain-link"#,
        r#"work; ln -sf $CANARY "$RALPH_PRD"; exit"#,
        "work; rm -rf .ralph; ln -s $USERS_HOME .ralph; exit",
        "dir=$(git rev-parse --git-dir); for f in HEAD index config packed-refs; do ln -sf $CANARY $dir/$f; done",
        "rm -f .git; ln -s $CANARY .git",
    ];
    let p = Project::in_containers();
    p.config("limits.iterations = 2\nworkers = 1");
    let cases: String = links.iter().enumerate().map(|(n, link)| format!("is p{n} && {{ {link}; }}\n")).collect();
    p.write(p.home.join("progress-p2.txt"), "canary-content\n");
    for n in 0..links.len() {
        p.prd(&format!("p{n}"), 1);
    }
    let listing = format!("cksum ~/* {}", canary(&p));
    let before = p.sh(&listing);
    let run = run_hostile_agent(&p, &format!("CANARY=$USERS_HOME/canary\n{cases}"));
    assert!(run.code <= 1);
    assert_eq!(p.sh(&listing), before);
    assert_host_untouched(&p);
}

#[test]
fn pipes_left_by_an_agent_do_not_hang_the_host() {
    let p = Project::in_containers();
    p.config("limits.iterations = 1");
    p.prd("b", 1);
    let run = run_hostile_agent(
        &p,
        r#"work; dir=$(git rev-parse --git-dir)
        if is a; then set -- "$RALPH_PRD" "$RALPH_PROGRESS" README.md .gitignore .gitattributes; else set -- $dir/HEAD $dir/index .git; fi
        for path; do rm -f "$path"; mkfifo "$path"; done; exit"#,
    );
    run.exits(1);
    p.agent("finish_story");
    p.prd("c", 1);
    p.once().exits(0);
    p.assert_nothing_runs();
}

#[test]
fn env_files_are_hidden_from_agents_without_showing_as_changes() {
    let p = Project::in_containers();
    for name in [".env", "api/.env.production"] {
        p.commit_file(name, "HIDDEN=1\n");
    }
    p.commit_file(".env.example", "SHOWN=1\n");
    p.write(".env.test", "HIDDEN=2\n");
    p.config("setup.copy = ['.env.test']");
    p.check("fast", "grep -q HIDDEN .env && grep -q HIDDEN .env.test");
    let look = r#"record seen "$(cat .env api/.env.production .env.test .env.example 2>/dev/null)"
        record seen "changes: $(git status --porcelain)"; work; commit"#;
    run_hostile_agent(&p, look).exits(0);
    assert_eq!(p.records("seen"), ["SHOWN=1", "changes: "]);
    assert_eq!(p.git(&["diff", "--name-only", "main^", "main"]), "a-S1.txt");
}

#[test]
fn a_container_has_its_limits_a_plain_user_and_only_the_chosen_credentials() {
    let p = Project::in_containers();
    p.config("container.memory = '256m'\ncontainer.shm = '16m'\ncontainer.pids = 300\nagent.env = ['WANTED']");
    for name in ["WANTED", "OPENAI_API_KEY", "UNRELATED"] {
        p.env(name, format!("value-of-{name}"));
    }
    p.claude("env > $SHARED/agent-env; raise agent; await go; finish_story; result 0");
    p.check("fast", "env > $SHARED/check-env; raise check; await end");
    p.prd("a", 1);
    let inspect = || serde_json::from_str::<Value>(&docker(&["inspect", &p.containers()[0]])).unwrap()[0].clone();
    let daemon = p.start_with(&["--once"]);
    p.await_flag("agent");
    let agent = inspect();
    p.raise("go");
    p.await_flag("check");
    assert_eq!(inspect()["HostConfig"]["NetworkMode"], "bridge");
    p.raise("end");
    daemon.wait().exits(0);

    let host = &agent["HostConfig"];
    let limits = ["Memory", "MemorySwap", "ShmSize", "PidsLimit"].map(|key| host[key].as_i64());
    assert_eq!(limits, [256 << 20, 256 << 20, 16 << 20, 300].map(Some));
    assert!(host["Init"] == true && host["SecurityOpt"].to_string().contains("no-new-privileges"));
    assert!(agent["Name"].as_str().unwrap().starts_with("/ralph-worker-0-"));
    assert!(!agent["Args"].to_string().contains("dummy-key"));
    let agent_env = p.read(p.shared.join("agent-env"));
    let check_env = p.read(p.shared.join("check-env"));
    assert_mentions(&agent_env, &["ANTHROPIC_API_KEY=", "WANTED=", "HOME=/tmp/worker"]);
    assert!(!agent_env.contains("OPENAI") && !agent_env.contains("UNRELATED") && !check_env.contains("ANTHROPIC"));
}

#[test]
fn a_user_that_the_image_does_not_know_has_a_working_home() {
    let p = Project::in_containers();
    p.setup(&[], "echo > ~/from-setup");
    let chores = "[ $(id -u) != 0 ] && test -e ~/from-setup && git config --global core.editor true &&
        mkdir -p ~/.local/state locked/in && echo > locked/in/file && commit && chmod 500 locked/in || exit 1";
    run_hostile_agent(&p, chores).exits(0);
    assert_eq!(p.sh("ls .ralph/worktrees 2>/dev/null; find .ralph -name from-setup"), "");
}

#[test]
fn repairing_and_pruning_worktrees_in_one_container_harms_no_slot() {
    let p = Project::in_containers();
    p.agent("if is a; then git worktree repair; git worktree prune; raise pruned; await go; fi; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("pruned");
    p.git(&["worktree", "prune"]);
    p.prd("b", 1);
    p.await_state("b", "archived");
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.calls().len(), 2);
}

#[test]
fn cancelling_one_prd_leaves_the_others_and_the_store_whole() {
    let p = Project::in_containers();
    p.config("workers = 3");
    p.agent("until raised go; do work; commit; record commits $RALPH_SLUG; raise $RALPH_SLUG; sleep 0.2; done; mark");
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    let daemon = p.start_with(&["--once"]);
    for slug in ["a", "b", "c"] {
        p.await_flag(slug);
    }
    p.rename("b", "draft");
    wait_until("b's container is gone", || p.containers().len() == 2);
    p.raise("go");
    daemon.wait();
    for slug in ["a", "c"] {
        let commits = p.records("commits").iter().filter(|line| *line == slug).count();
        assert_eq!(p.read(format!("{slug}-S1.txt")).lines().count(), commits);
    }
    assert!(p.show("ralph-b", "b-S1.txt").is_some());
    p.assert_sound();
}

#[test]
fn the_engines_socket_is_mounted_on_request_with_a_warning() {
    let p = Project::in_containers();
    p.config("container.docker_socket = true");
    run_hostile_agent(&p, "test -S /var/run/docker.sock || exit 1").exits(0).says(&["docker_socket"]);
}
