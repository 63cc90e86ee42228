//! Real PostgreSQL and Redis beside each slot.

use crate::network::with_role;
use crate::support::*;

/// `scripts/test-image` builds it. It has the servers' clients too, so it also serves as the workers' image.
const IMAGE: &str = "ralphd-test-services:latest";

fn with_redis() -> Project {
    let p = Project::in_containers();
    p.config(&format!("container.image = '{IMAGE}'\n[services.cache]\nimage = '{IMAGE}'\nready = 'redis-cli ping'"));
    p
}

#[test]
fn two_slots_have_their_own_databases_and_the_checks_get_new_ones() {
    let p = with_redis();
    p.commit_file("schema.sql", "create table notes (slug text);\n");
    p.config(&format!(
        "workers = 2\n[services.db]\nimage = '{IMAGE}'\ncommand = ['postgres']\ntmpfs = ['/tmp/data']\nmemory = '300m'\n\
         ready = 'pg_isready -h 127.0.0.1'\ninit = 'psql -h db -U postgres -f schema.sql'"
    ));
    let look =
        r#"record "$RALPH_STAGE" "$(psql -h localhost -U postgres -Atc 'table notes')/$(redis-cli -h cache get slug)""#;
    p.agent(&format!(
        r#"psql -h db -U postgres -c "insert into notes values ('$RALPH_SLUG')"; redis-cli set slug "$RALPH_SLUG"
        raise "wrote-$RALPH_SLUG"; await go; {look}; finish_story"#
    ));
    let check = format!("{look}; psql -h db -U postgres -c \"insert into notes values ('check')\"");
    p.check("fast", &check);
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("wrote-a");
    p.await_flag("wrote-b");
    let services = with_role(&p, "service");
    let limits: Vec<_> = services
        .iter()
        .map(|id| docker(&["inspect", "-f", "{{.HostConfig.Memory}} {{.HostConfig.Binds}}", id]))
        .collect();
    assert_eq!((services.len(), limits.iter().filter(|limit| *limit == "314572800 []").count()), (4, 2));
    p.raise("go");
    daemon.wait().exits(0);

    p.assert_landed(&["a", "b"]);
    let mut seen = p.records("implement");
    seen.sort();
    assert_eq!(seen, ["a/a", "b/b"]);
    // One of the two gates tests a new tree, after its story's check has written a row.
    assert_eq!(p.records("check"), ["/"; 3]);
    assert_mentions(&p.prompt("a", 1), &["## Services", "- cache (", "- db ("]);
    p.assert_nothing_runs();
}

#[test]
fn data_lasts_from_one_agent_to_the_next_but_not_to_the_next_prd() {
    let p = with_redis();
    p.config("workers = 1\nnetwork.mode = 'allowlist'");
    p.agent(r#"record counts "$(redis-cli incr runs)"; finish_story"#);
    p.prd("a", 2);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.records("counts"), ["1", "2", "1"]);
}

#[test]
fn a_service_that_does_not_come_up_is_shown_with_its_log_and_costs_no_attempt() {
    let p = with_redis();
    p.config("limits.iterations = 1\nservices.cache.command = ['no-such-server']\nchecks.fast = ['true']");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_log("invalid user");
    wait_until("status shows why", || p.status()["pauses"]["machine"].to_string().contains("the service cache"));
    p.run(&["check", "--sandbox"]).says(&["the service cache", "invalid user"]);
    assert_eq!(p.calls(), []);
    p.unset("services.cache.command");
    daemon.wait().exits(0);
    p.assert_landed(&["a"]);
    p.assert_nothing_runs();
}

#[test]
fn a_service_that_never_gets_ready_is_shown_with_what_its_test_says() {
    let p = with_redis();
    p.config("limits.step = '8s'\nservices.cache.ready = 'redis-cli -p 1 ping'\nchecks.fast = ['true']");
    p.run(&["check", "--sandbox"]).says(&["the service cache was not ready within", "Connection refused"]);
    p.assert_nothing_runs();
}

#[test]
fn a_service_that_cannot_work_is_found_before_any_command_uses_it() {
    let second_redis = format!("services.other = {{ image = '{IMAGE}', ready = 'sleep 2; redis-cli ping' }}");
    let without_ready = format!("services.other = {{ image = '{IMAGE}', command = ['no-such-server'] }}");
    for (config, words) in [
        (second_redis.as_str(), ["has stopped", "Failed listening"]),
        (&without_ready, ["the service other has stopped", "invalid user"]),
        ("services.cache.ready = 'redis-clii ping'", ["does not have a program", "redis-clii"]),
    ] {
        let p = with_redis();
        p.config(config);
        p.check("fast", "raise checked");
        p.run(&["check", "--sandbox"]).says(&words);
        p.run(&["doctor"]).exits(1).says(&words);
        assert!(!p.raised("checked"));
        p.assert_nothing_runs();
    }
}

#[test]
fn an_init_that_fails_on_the_target_fails_one_prd_and_holds_the_others() {
    let p = with_redis();
    p.config("workers = 1\nlimits.retry_delays = []\nservices.cache.init = 'false'\nchecks.fast = ['true']");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(1).says(&["the checks already fail on", "1 not done"]);
    assert_eq!([p.state("a"), p.state("b")], ["failed", "ready"]);
    p.run(&["check", "--sandbox"]).exits(1).says(&["services.cache.init"]);
    p.run(&["check"]).exits(0).says(&["This command starts no services"]);
}

#[test]
fn a_service_that_ends_is_started_again_and_fails_no_check() {
    let p = with_redis();
    p.config("limits.iterations = 2");
    p.agent("redis-cli ping && finish_story; redis-cli shutdown nosave");
    p.check(
        "fast",
        "if first check; then redis-cli shutdown nosave; while redis-cli ping; do :; done; sleep 1; fi; redis-cli ping",
    );
    p.prd("a", 2);
    p.once().exits(0).says(&["the service cache has stopped"]);
    assert_eq!(p.worked("a"), ["S1", "S2"]);
}

#[test]
fn a_failed_init_goes_to_the_agent_whose_migration_it_is() {
    let p = with_redis();
    p.commit_file("migrate.sh", "redis-cli set version 1\n");
    p.config("services.cache.init = 'sh migrate.sh'");
    p.agent("if first run; then echo 'echo bad migration; false'; else echo 'redis-cli set version 2'; fi > migrate.sh; finish_story");
    p.check("fast", r#"[ "$(redis-cli get version)" = "$(awk '{ print $4 }' migrate.sh)" ]"#);
    p.prd("a", 1);
    p.once().exits(0);
    assert_mentions(&p.prompt("a", 2), &["bad migration"]);
}

#[test]
fn a_shell_reaches_the_services() {
    let p = with_redis();
    p.prd("a", 1);
    p.run(&["shell", "a", "--", "redis-cli", "-h", "cache", "ping"]).exits(0).says(&["PONG"]);
    p.assert_nothing_runs();
}

#[test]
fn a_killed_daemon_leaves_no_service_behind() {
    let p = with_redis();
    p.agent("raise busy; hang");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("busy");
    assert_eq!(p.containers().len(), 3);
    daemon.kill();
    wait_until("the containers are gone", || p.containers().is_empty());
}
