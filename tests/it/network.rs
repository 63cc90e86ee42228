//! A slot's own network: the allowlist, the relay, and what happens when one of its parts dies.

use crate::support::*;

/// Defines `get URL`, which prints the status of a request through the proxy, even for `localhost`.
const GET: &str = r#"get() { curl -sm 20 --noproxy '' -o /dev/null -w '%{http_code}' "$@"; }"#;

/// A project that may reach `server` and nothing else.
fn allowing(server: &WebServer) -> Project {
    let p = Project::in_containers();
    p.config(&format!("[network]\nmode = 'allowlist'\nallow = ['{0}']\nallow_private = ['{0}']", server.address()));
    p
}

pub fn with_role(p: &Project, role: &str) -> Vec<String> {
    let filters = [format!("label=ralphd.repo={}", p.path.display()), format!("label=ralphd.role={role}")];
    docker(&["ps", "--quiet", "--filter", &filters[0], "--filter", &filters[1]]).lines().map(String::from).collect()
}

#[test]
fn setup_agents_and_checks_reach_only_the_allowed_hosts() {
    let (allowed, other) = (WebServer::echo(), WebServer::echo());
    let p = allowing(&allowed);
    let tries = format!(
        r#"{GET}; record seen "$RALPH_STAGE $(get {0}) $(get -p {0}) $(get {1}) $(get --noproxy '*' {0}) $(ls /sys/class/net | grep -c eth)""#,
        allowed.address(),
        other.address()
    );
    p.setup(&[], &tries);
    p.agent(&format!("{tries}; finish_story"));
    p.check("fast", &tries);
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.records("seen"), ["setup", "implement", "check"].map(|stage| format!("{stage} 200 200 403 000 0")));
    assert_eq!((allowed.requests().len(), other.requests().len()), (6, 0));
    p.assert_nothing_runs();
}

#[test]
fn a_refused_host_is_named_once_in_the_log_the_next_prompt_and_the_report() {
    let p = allowing(&WebServer::echo());
    p.agent(&format!(
        "{GET}; get https://docs.invalid; get https://docs.invalid/again; get https://pypi.org; finish_story"
    ));
    p.prd("a", 2);
    p.once().exits(0);
    let line = "refused docs.invalid:443; to allow it, add \"docs.invalid\" to network.allow";
    assert_eq!(p.log().lines().filter(|logged| logged.contains(line) && !logged.contains("Landed")).count(), 1);
    assert_eq!([1, 2].map(|call| p.prompt("a", call).matches(line).count()), [0, 1]);
    p.run(&["report"]).exits(0).says(&["docs.invalid", "\"@pypi\""]);
}

#[test]
fn a_list_of_hosts_alone_turns_the_allowlist_on_and_the_slots_own_servers_need_no_entry() {
    let p = Project::in_containers();
    p.check(
        "fast",
        r#"python3 -m http.server 8111 & until curl -s localhost:8111; do sleep 0.1; done
        curl -fs "$(hostname):8111" && curl -fs 0.0.0.0:8111 && ! curl -s https://a.invalid && ! curl -s https://b.invalid"#,
    );
    p.config("network.allow = ['a.invalid']");
    p.run(&["check", "--sandbox"])
        .exits(0)
        .says(&["a.invalid:443 is allowed, but cannot be reached", "refused b.invalid"]);
    p.config("network.mode = 'open'");
    p.run(&["doctor"]).says(&["since the config changed"]);
}

#[test]
fn a_failed_prd_names_the_host_that_was_refused() {
    let p = allowing(&WebServer::echo());
    p.setup(&[], "curl -fsS https://packages.invalid");
    p.check("fast", "true");
    p.prd("a", 1);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &["add \"packages.invalid\" to network.allow"]);
    p.run(&["check", "--sandbox"]).exits(1).says(&["add \"packages.invalid\" to network.allow"]);
}

#[test]
fn many_refused_hosts_share_one_sentence() {
    let p = allowing(&WebServer::echo());
    p.agent("for host in a.invalid b.invalid c.invalid pypi.org; do curl -s https://$host; done; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    let sentence = r#"the network refused 4 hosts; to allow them, add "a.invalid", "b.invalid", "c.invalid", "@pypi" (for pypi.org) to network.allow"#;
    assert_eq!(p.summary("a")["remarks"][0], sentence);
}

#[test]
fn a_private_address_needs_its_own_entry_even_for_an_open_setup() {
    let server = WebServer::echo();
    let p = allowing(&server);
    p.config("network.allow_private = []\nnetwork.setup = 'open'");
    let tries = format!(r#"{GET}; record seen "$(get {}) $(get nowhere.invalid)""#, server.address());
    p.setup(&[], &tries);
    p.check("fast", &tries);
    p.run(&["check", "--sandbox"]).exits(0).says(&["has a private address", "network.allow_private"]);
    // Setup may ask for any name, and only then finds that it does not exist.
    assert_eq!(p.records("seen"), ["403 502", "403 403"]);
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn requests_go_on_through_the_users_own_proxy_whose_password_stays_outside() {
    let parent = WebServer::new(|head, _, stream| {
        if head.starts_with("connect") {
            std::io::Write::write_all(stream, b"HTTP/1.1 200 OK\r\n\r\n")?;
            let _ = std::io::Read::read(stream, &mut [0; 1024])?;
        }
        respond(stream, "200 OK", b"mirrored")
    });
    for mode in ["allowlist", "open"] {
        let p = Project::in_containers();
        p.config(&format!("[network]\nmode = '{mode}'\nallow = ['*.corp.invalid']"));
        for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
            p.env(name, format!("http://me:pw@{}", parent.address()));
        }
        p.agent(r#"record seen "$(curl -s a.corp.invalid/x) $(curl -sp b.corp.invalid) $(env | grep -c me:pw)"; finish_story"#);
        p.prd("a", 1);
        p.once().exits(0);
        assert_eq!(p.records("seen"), ["mirrored mirrored 0"], "{mode}");
    }
    let requests = parent.requests();
    assert_mentions(&requests[0], &["get http://a.corp.invalid/x", "proxy-authorization: basic"]);
    assert_mentions(&requests[1], &["connect b.corp.invalid:80", "proxy-authorization: basic"]);
}

#[test]
fn large_bodies_and_more_connections_than_the_limit_arrive_whole() {
    let server = WebServer::echo();
    let p = allowing(&server);
    let crowd = format!(
        r#"
import os, socket
port = int(os.environ["http_proxy"].rsplit(":", 1)[1])
sockets = [socket.create_connection(("127.0.0.1", port)) for _ in range(400)]
answers = 0
for one in sockets:
    one.sendall(b"GET http://{}/ HTTP/1.0\r\n\r\n")
    answers += one.makefile("rb").read().endswith(b"hello")
    one.close()
print(answers)"#,
        server.address()
    );
    p.write(p.shared.join("crowd.py"), crowd);
    p.check(
        "fast",
        &format!(
            r#"set -e; head -c 30000000 /dev/urandom > /tmp/sent
            for tunnel in "" -p; do curl -s --noproxy '' $tunnel -H Expect: --data-binary @/tmp/sent {} | cmp - /tmp/sent; done
            record answers "$(python3 "$SHARED/crowd.py")""#,
            server.address()
        ),
    );
    p.run(&["check", "--sandbox"]).exits(0);
    assert_eq!(p.records("answers"), ["400"]);
}

#[test]
fn a_dead_holder_spends_no_attempt_and_loses_no_work() {
    let p = allowing(&WebServer::echo());
    p.config("limits.iterations = 1");
    p.agent("if first run; then echo early > early.txt; raise started; hang; fi; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("started");
    docker(&["kill", &with_role(&p, "network")[0]]);
    daemon.wait().exits(0).says(&["relay"]);
    assert_eq!(p.read("early.txt"), "early\n");
    p.assert_nothing_runs();
}

#[test]
fn a_network_is_used_again_until_a_port_is_left_taken_and_ends_when_the_queue_is_empty() {
    let p = allowing(&WebServer::echo());
    p.config("workers = 1");
    // The server closes first, so the kernel keeps its port.
    let serve = "python3 -c 'import socket as s; a = s.socket(); a.bind((\"\", 8000)); a.listen(); \
                 b = s.create_connection((\"127.0.0.1\", 8000)); a.accept()[0].close()'";
    let note = "record holders $(stat -c %y /etc/hosts | tr ' ' _)";
    p.agent(&format!("{note}; {GET}; get http://x.invalid; is b && {serve}; finish_story"));
    p.check("fast", &format!("{note}; test ! -e b-S1.txt || {serve}"));
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start();
    p.await_log("Nothing more to start: 2 done");
    assert!(p.containers().is_empty());
    daemon.stop();
    let holders = p.records("holders");
    assert_eq!(holders.iter().map(|holder| *holder == holders[0]).collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn doctor_proves_the_isolation() {
    let p = allowing(&WebServer::echo());
    p.check("fast", "true");
    p.run(&["doctor"]).exits(0).says(&["isolated"]);
    p.assert_nothing_runs();
}

#[test]
fn an_engine_without_a_real_host_network_is_named_at_start() {
    let p = Project::in_containers();
    let info = crate::environment::engine_info_with("OperatingSystem", json!("Docker Desktop"));
    let engine = EngineProxy::new(&p);
    engine.rule(move |line| line.contains("/info").then(|| (200, info.clone())));
    p.once().exits(0).says(&["host network may be separate from this machine"]);
    p.config("network.mode = 'open'");
    assert!(!p.once().exits(0).output().contains("host network"));
}

#[test]
fn a_wrong_setting_is_refused_with_its_place() {
    for (config, words) in [
        ("[network]\nallow = ['@pip']", ["config.toml:2", "@pypi"]),
        ("[network]\nallow = ['example.com/docs']", ["config.toml:2", "not a host"]),
        ("[network]\nmode = 'alowlist'", ["config.toml:2", "allowlist"]),
        ("[services.db]\nready = 'true'", ["config.toml:1", "needs an image"]),
        ("[services.'My DB']\nimage = 'x'", ["My DB", "host name"]),
        ("network.mode = 'host'\n[services.db]\nimage = 'x'", ["services.db", "network.mode"]),
        ("runtime = 'host'\n[services.db]\nimage = 'x'", ["services.db", "host runtime"]),
        ("[network]\nallow = ['pypi']", ["config.toml:2", "\"@pypi\""]),
        ("[network]\nallow = ['https://me:pw@example.com']", ["config.toml:2", "a host cannot have a user"]),
        ("[network]\nallow = '@pypi, @npm'", ["config.toml:2", "expected a list"]),
        ("[services]\ndb = 'postgres'", ["config.toml:2", "expected a table"]),
        ("[services.db]\nuser = 999", ["config.toml:1", "needs an image"]),
        ("[prices.gpt-5.1]\ninput = 1", ["config.toml:1", "in quotes"]),
        ("[prices.'gpt-*']\ninput = 1\noutput = 1", ["gpt-*", "not a model name"]),
        ("[prices.big]\ninput = 1", ["config.toml:1", "output"]),
    ] {
        let p = Project::new();
        p.write(".ralph/config.toml", config);
        p.run(&["--print-config"]).exits(2).says(&words);
    }
}

#[test]
fn the_host_runtime_says_that_it_has_no_allowlist() {
    let p = Project::new();
    p.config("network.mode = 'allowlist'");
    p.prd("a", 1);
    p.once().exits(0).says(&["network.mode has no effect"]);
}
