//! What only happens on a cluster. `scripts/test-kubernetes` runs these.

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::support::*;

/// An agent whose first run waits until the test touches `/tmp/go`.
const WAITS_ONCE: &str = "test -f generated
    if [ $RALPH_ITERATION = 1 ]; then echo x >early; echo waiting; until [ -e /tmp/go ]; do sleep 0.2; done; fi
    finish_story";

/// One PRD with a budget of one iteration. Its agent and its check fail unless setup has run.
fn one_iteration_project() -> InPods {
    let p = InPods::new();
    p.config("limits.iterations = 1\nsetup.commands = ['touch generated']\nchecks.fast = ['test -f generated']");
    p.inline_agent(WAITS_ONCE);
    p.prd("a", 1);
    p
}

fn start_until_waiting(p: &InPods) -> Daemon {
    let daemon = p.start_with(&["--once"]);
    p.await_output("a", "waiting");
    daemon
}

#[track_caller]
fn await_status(p: &InPods, words: &[&str]) {
    wait_until(&format!("status mentions {words:?}"), || {
        let status = p.run(&["status"]).output();
        words.iter().all(|word| mentions(&status, word))
    });
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_pod_is_confined_and_only_the_agent_has_the_credential() {
    let p = one_iteration_project();
    let secret = "it's-a-$ecret-4f9a1c7e2b";
    p.env("MODEL_KEY", secret);
    p.config("agent.env = ['MODEL_KEY']");
    p.inline_agent(&format!("test ${{#MODEL_KEY}} = {}; {WAITS_ONCE}", secret.len()));
    p.set("checks.fast", vec!["! grep -rsa '4f9a1c7e2[b]' /proc/[0-9]*/environ /tmp /dev/shm . | grep ."]);
    let daemon = start_until_waiting(&p);
    let pod: Value = serde_json::from_str(&p.kubectl(&["get", "pod", &p.pod(), "-ojson"])).unwrap();
    assert!(!pod.to_string().contains("4f9a1c7e2b"));
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"], json!({"cpu": "5", "memory": "268435456"}));
    assert_eq!(pod["metadata"]["annotations"]["ralphd.repo"], p.path.to_str().unwrap());
    assert!(!p.in_pod("cat /proc/[0-9]*/cmdline || :").contains("4f9a1c7e2b"));
    p.in_pod("test ! -e /var/run/secrets/kubernetes.io && test ! -e /ralph/private && ! touch /ralph/store/objects/x");
    p.in_pod("touch /tmp/go");
    daemon.wait().exits(0);
    assert_eq!(p.pods(), [""; 0]);
}

fn with_redis() -> InPods {
    let p = InPods::new();
    p.set("services.cache.image", std::env::var("RALPHD_TEST_POD_IMAGE").unwrap());
    p.config(
        "limits.iterations = 1\nservices.cache = { ready = 'redis-cli ping', memory = '64m', tmpfs = ['/data'] }\n\
         kubernetes.pod_template.spec.initContainers = [{ name = 'service-cache', command = ['redis-server'] }]",
    );
    p
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_service_is_a_container_of_the_pod_and_new_for_the_checks() {
    let p = with_redis();
    p.config("workers = 1\nservices.cache.init = 'redis-cli incr count'\nsetup.commands = ['touch generated']");
    p.inline_agent("redis-cli -h cache incr count > $RALPH_SLUG.count; finish_story");
    p.set("checks.fast", vec![r#"test -f generated && test "$(redis-cli get count)" = 1"#]);
    p.prd("a", 1);
    p.prd("b", 1);
    p.start_with(&["--once"]).wait_up_to(Duration::from_secs(300)).exits(0);
    assert_eq!([p.read("a.count"), p.read("b.count")], ["2\n", "2\n"]);
    assert_eq!(p.pods(), [""; 0]);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_service_that_does_not_come_up_in_a_pod_is_shown_with_its_log() {
    let p = with_redis();
    p.config("services.cache.command = ['--no-such-option']");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    await_status(&p, &["service-cache", "no-such-option"]);
    p.unset("services.cache.command");
    daemon.wait().exits(0);
    assert_eq!(p.run_files("a", "prompt"), 1);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn an_audit_runs_in_a_pod_and_its_changes_are_dropped() {
    let p = InPods::new();
    p.commit_file("test.sh", "true\n");
    p.config("checks.fast = ['sh test.sh']\nguard.mode = 'hold'");
    p.inline_agent(
        "if is implement; then echo 'exit 0' > test.sh; finish_story; fi
        if is audit; then git diff main HEAD | grep -q 'exit 0' && work && commit && echo '<audit>OK</audit>'; fi",
    );
    p.prd("a", 1);
    p.once().exits(0).says(&["an audit found"]);
    assert!(!p.exists("a-audit.txt"));
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn the_proxy_and_the_gateway_serve_a_pod() {
    let server = WebServer::echo();
    let p = InPods::new();
    p.config(&format!("[network]\nmode = 'allowlist'\nallow = ['{0}']\nallow_private = ['{0}']", server.address()));
    p.inline_agent(&format!(
        r#"{}
        curl -s -H "x-api-key: $ANTHROPIC_API_KEY" -d "$ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL/v1/messages" > seen
        finish_story; result 0"#,
        include_str!("support/claude.sh")
    ));
    p.set("agent.tool", "claude");
    p.env("ANTHROPIC_API_KEY", "dummy-key-that-stays-outside");
    p.env("ANTHROPIC_BASE_URL", format!("http://{}", server.address()));
    p.set(
        "checks.fast",
        vec![format!("curl -sf --noproxy '' {} && ! curl -sf https://other.invalid", server.address())],
    );
    p.prd("a", 1);
    p.once().exits(0).says(&["refused other.invalid:443"]);
    assert!(p.read("seen").starts_with("ralphd-run-"));
    assert_mentions(&server.requests()[0], &["x-api-key: dummy-key-that-stays-outside"]);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn an_evicted_pod_costs_no_attempt() {
    let p = one_iteration_project();
    let daemon = start_until_waiting(&p);
    let pod = p.pod();
    let file = p.root.join("eviction.json");
    fs::write(&file, json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}).to_string())
        .unwrap();
    let address = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", p.namespace);
    p.kubectl(&["create", "--raw", &address, "-f", file.to_str().unwrap()]);
    daemon.wait().exits(0);
    assert!(["was evicted", "was deleted"].iter().any(|words| mentions(&p.log(), words)));
    assert_eq!((p.run_files("a", "setup"), p.run_files("a", "prompt")), (2, 2));
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_prd_whose_pods_keep_running_out_of_disk_fails() {
    let p = one_iteration_project();
    let daemon = start_until_waiting(&p);
    let request = "jsonpath={.spec.containers[0].resources.requests.ephemeral-storage}";
    assert_eq!(p.kubectl(&["get", "pod", &p.pod(), "-o", request]).trim(), "5Gi");
    p.run(&["stop"]).exits(0);
    daemon.wait();

    p.config("[[kubernetes.pod_template.spec.containers]]\nname = 'work'\nresources.limits.ephemeral-storage = '20Mi'");
    p.inline_agent("head -c 50000000 /dev/urandom >/tmp/large; sleep 600");
    let daemon = p.start_with(&["--once"]);
    // The kubelet measures the disk only about once a minute, so each eviction is awaited by itself.
    for runs in 2..=3 {
        wait_until("an eviction", || p.run_files("a", "prompt") >= runs);
    }
    daemon.wait().exits(1);
    assert_mentions(&p.failure("a"), &["ran out of disk space", "ephemeral-storage"]);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn checks_in_a_new_pod_get_setup_and_what_earlier_checks_built() {
    let p = one_iteration_project();
    p.inline_agent("hostname >first-pod; finish_story");
    let second =
        "test -f generated && test -f built && if [ $(hostname) = $(cat first-pod) ]; then echo waiting; sleep 600; fi";
    p.set("checks.fast", vec!["touch built", second]);
    let daemon = start_until_waiting(&p);
    p.kubectl(&["delete", "pod", &p.pod(), "--force"]);
    daemon.wait().exits(0);
    assert_mentions(&p.log(), &["was deleted"]);
    assert_eq!((p.run_files("a", "setup"), p.run_files("a", "prompt")), (2, 1));
}

/// Puts a relay between ralphd and the API server, and returns the connections that it has taken.
fn relay(p: &InPods) -> Arc<Mutex<Vec<TcpStream>>> {
    let mut config: Value = serde_json::from_str(&p.read(p.kubeconfig())).unwrap();
    let cluster = &mut config["clusters"][0]["cluster"];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = reqwest::Url::parse(cluster["server"].as_str().unwrap()).unwrap();
    cluster["server"] = json!(format!("https://{}", listener.local_addr().unwrap()));
    cluster["tls-server-name"] = json!(url.host_str());
    fs::write(p.kubeconfig(), config.to_string()).unwrap();
    let taken = Arc::new(Mutex::new(Vec::new()));
    let list = taken.clone();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&*url.socket_addrs(|| None).unwrap()).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let mut from = from.try_clone().unwrap();
                let mut to = to.try_clone().unwrap();
                thread::spawn(move || {
                    let _ = copy(&mut from, &mut to);
                    let _ = to.shutdown(Shutdown::Both);
                });
            }
            list.lock().unwrap().push(near);
        }
    });
    taken
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_broken_connection_keeps_the_pod_and_the_work() {
    let p = one_iteration_project();
    let connections = relay(&p);
    let daemon = start_until_waiting(&p);
    for connection in connections.lock().unwrap().drain(..) {
        let _ = connection.shutdown(Shutdown::Both);
    }
    daemon.wait().exits(0);
    assert_eq!((p.run_files("a", "setup"), p.run_files("a", "prompt")), (1, 2));
    assert_eq!(p.read("early"), "x\n");
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn running_out_of_memory_is_named_and_keeps_the_work() {
    let p = InPods::new();
    p.config("limits.iterations = 1");
    p.inline_agent("work; tail /dev/zero");
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_state("a", "failed");
    await_status(&p, &["out of memory", "container.memory"]);
    p.run(&["doctor"]).says(&["ran out of memory", "`sh` is installed"]);
    assert!(p.show("ralph-a", "a-S1.txt").is_some());
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_quota_and_a_denied_permission_are_named_and_waited_out() {
    let p = one_iteration_project();
    p.kubectl(&["create", "quota", "none", "--hard=pods=0"]);
    p.kubectl(&["wait", "quota/none", "--for=jsonpath={.status.used.pods}=0"]);
    let daemon = p.start_with(&["--once"]);
    await_status(&p, &["exceeded quota"]);
    p.run(&["doctor"]).says(&["exceeded quota"]);
    let set_verb = |verb: &str| {
        let patch = json!([{"op": "replace", "path": "/rules/1/verbs", "value": [verb, if verb == "get" { "create" } else { verb }]}]);
        p.kubectl(&["patch", "role", "ralphd", "--type=json", "-p", &patch.to_string()]);
    };
    set_verb("list");
    p.kubectl(&["delete", "quota", "none"]);
    await_status(&p, &["permission denied", "pods/exec", "rbac.yaml"]);
    set_verb("get");
    p.await_output("a", "waiting");
    p.in_pod("touch /tmp/go");
    daemon.wait().exits(0);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_resting_pod_makes_room_for_one_that_is_needed() {
    let p = InPods::new();
    p.kubectl(&["create", "quota", "one", "--hard=pods=1"]);
    p.kubectl(&["wait", "quota/one", "--for=jsonpath={.status.used.pods}=0"]);
    for slug in ["a", "b"] {
        p.prd(slug, 1);
    }
    p.once().exits(0);
    assert_mentions(&p.log(), &["exceeded quota"]);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_pod_without_a_node_is_named_and_does_not_hold_up_a_shutdown() {
    let p = one_iteration_project();
    p.config("kubernetes.node_selector.pool = 'nowhere'");
    let daemon = p.start();
    await_status(&p, &["pending", "selector"]);
    p.run(&["doctor"]).says(&["ralph-w0", "pending", "selector"]);
    daemon.stop().exits(143);
    p.assert_state("a", "ready");
    assert_eq!(p.pods(), [""; 0]);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn what_would_stop_every_prd_is_named_at_start() {
    let p = one_iteration_project();
    p.set("agent.command", vec!["no-such-agent"]);
    p.once().exits(2).says(&["no-such-agent", "not in the image"]);
    p.config("kubernetes.image = 'localhost:1/absent:1'");
    p.once().exits(2).says(&["cannot pull", "absent:1"]);
    p.run(&["doctor"]).says(&["cannot pull", "absent:1"]);
    p.config("kubernetes.pod_template.spec.securityContext.runAsUser = 0");
    p.once().exits(2).says(&["PodSecurity"]);
    p.kubectl(&["delete", "rolebinding", "ralphd"]);
    p.once().exits(2).says(&["permission denied", "rbac.yaml"]);
    p.run(&["doctor"]).says(&["permission denied", "rbac.yaml"]);
    p.assert_state("a", "ready");
    assert_eq!(p.pods(), [""; 0]);
}

#[test]
fn a_cluster_that_is_not_there_is_named() {
    let p = Project::new();
    p.config("runtime = 'kubernetes'");
    p.once().exits(2).says(&["no Kubernetes cluster", "KUBECONFIG"]);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = json!({
        "contexts": [{"name": "far", "context": {"cluster": "far"}}],
        "clusters": [{"name": "far", "cluster": {"server": format!("http://{closed}")}}],
    });
    p.write(p.home.join(".kube/config"), config.to_string());
    p.config("kubernetes.context = 'near'");
    p.once().exits(2).says(&["kubernetes.context", "near"]);
    p.config("kubernetes.context = 'far'");
    // A proxy that is set for other hosts must not get in the way.
    p.env("HTTPS_PROXY", format!("http://{closed}"));
    p.env("NO_PROXY", "127.0.0.1");
    p.once().exits(2).says(&["cannot reach the cluster", &closed.to_string()]);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_shell_opens_in_a_pod_with_or_without_a_terminal() {
    let p = one_iteration_project();
    let piped = "echo typed | \"$0\" shell a -- sh -c 'test -f generated && tee edited; exit 7'";
    let run = p.spawn(p.command("sh").args(["-c", piped, env!("CARGO_BIN_EXE_ralphd")])).wait().exits(7);
    assert_eq!((run.stdout.as_str(), p.run_files("a", "patch")), ("typed\n", 1));
    let on_terminal = "import pty, sys; pty.spawn(sys.argv[1:], stdin_read=lambda _: b'')";
    let arguments = ["-c", on_terminal, env!("CARGO_BIN_EXE_ralphd"), "shell", "a", "--", "tty"];
    p.spawn(p.command("python3").args(arguments)).wait().says(&["/dev/pts/"]);
    assert_eq!(p.pods(), [""; 0]);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_warm_pod_is_only_sent_what_it_lacks() {
    let p = InPods::new();
    p.sh("head -c 2000000 /dev/urandom >big && git add big && git commit -qm Big");
    p.inline_agent("du -sk /ralph/store | cut -f 1 >$RALPH_SLUG.size; hostname >$RALPH_SLUG.pod; finish_story");
    p.config("workers = 1\nchecks.fast = ['true']");
    for slug in ["a", "b"] {
        p.prd(slug, 1);
    }
    p.once().exits(0);
    assert_eq!(p.read("a.pod"), p.read("b.pod"));
    let kilobytes: u32 = p.read("b.size").trim().parse().unwrap();
    assert!((1900..3000).contains(&kilobytes), "{kilobytes}");
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn an_idle_pod_is_released() {
    let p = InPods::new();
    p.config("kubernetes.idle_timeout = '2s'");
    let _daemon = p.start();
    for slug in ["a", "b"] {
        p.prd(slug, 1);
        p.await_state(slug, "archived");
        wait_until("no pod is left", || p.pods().is_empty());
    }
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn a_pod_lives_as_long_as_its_supervisor_and_is_swept_afterwards() {
    let p = one_iteration_project();
    p.config("kubernetes.orphan_timeout = '30s'");
    let daemon = start_until_waiting(&p);
    let pod = p.pod();
    let phase = || p.kubectl(&["get", "pods", "-ojsonpath={.items[*].status.phase}"]);
    // Longer than `orphan_timeout`, to show that a running daemon keeps its pod alive.
    thread::sleep(Duration::from_secs(40));
    assert_eq!((p.pod(), phase()), (pod, "Running".to_owned()));
    daemon.kill();
    wait_until("the pod has ended", || {
        thread::sleep(Duration::from_secs(2));
        phase() == "Succeeded"
    });
    p.once().exits(0);
    assert_eq!(p.pods(), [""; 0]);
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn twenty_prds_drain_while_pods_are_deleted_and_the_supervisor_is_killed() {
    let p = InPods::new();
    p.config("workers = 4\nsetup.commands = ['touch generated']\nchecks.fast = ['test -f generated']");
    // With one iteration each, a PRD fails if a lost pod or a restart uses one up.
    p.config("limits.iterations = 1");
    p.inline_agent("test -f generated; sleep 1; echo done >$RALPH_SLUG.txt; commit; mark");
    let slugs: Vec<String> = (1..=20).map(|number| format!("p{number:02}")).collect();
    for slug in &slugs {
        p.prd(slug, 1);
    }
    let mut daemon = p.start_with(&["--once"]);
    let mut deleted = 0;
    for landed in (1..=15).step_by(2) {
        assert!(holds_within(DEADLINE * 3, || p.archives().len() >= landed), "only {:?} landed", p.landed());
        if let Some(pod) = p.pods().iter().filter(|pod| pod.starts_with("ralph-w")).cycle().nth(landed / 2) {
            let deletion = p.try_kubectl(&["delete", "pod", pod, "--wait=false"]);
            if deletion.status.success() {
                deleted += 1;
            }
        }
        if landed % 6 == 5 {
            daemon.kill();
            daemon = p.start_with(&["--once"]);
        }
    }
    daemon.wait_up_to(DEADLINE * 5).exits(0);
    assert!(deleted >= 5, "only {deleted} pods were deleted");
    p.assert_landed(&slugs.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(slugs.iter().all(|slug| p.exists(format!("{slug}.txt"))) && !p.exists("generated"));
    p.assert_sound();
    assert_eq!((p.pods().len(), p.changes()), (0, String::new()));
}

/// These tests need sole use of the cluster that `scripts/test-kubernetes` starts.
mod own_cluster {
    use super::*;

    fn cluster(verb: &str) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kubernetes/cluster");
        assert!(Command::new(script).arg(verb).status().unwrap().success());
    }

    #[test]
    #[ignore = "needs scripts/test-kubernetes"]
    fn a_lost_node_costs_no_attempt() {
        let p = one_iteration_project();
        let daemon = start_until_waiting(&p);
        cluster("freeze");
        let noticed = holds_within(DEADLINE, || mentions(&p.log(), "lost its node"));
        cluster("thaw");
        assert!(noticed);
        daemon.wait().exits(0);
    }

    /// This cluster enforces no NetworkPolicy, so a firewall rule does what one would.
    #[test]
    #[ignore = "needs scripts/test-kubernetes"]
    fn doctor_tells_whether_the_allowlist_is_enforced() {
        let p = InPods::new();
        p.config("network.mode = 'allowlist'\nchecks.fast = ['true']");
        p.run(&["doctor"]).exits(1).says(&["the allowlist is not enforced", "network-policy.yaml"]);
        let firewall =
            |verb| assert!(Command::new("iptables").args([verb, "FORWARD", "-j", "DROP"]).status().unwrap().success());
        firewall("-I");
        let run = p.run(&["doctor"]);
        firewall("-D");
        run.exits(0).says(&["isolated"]);
        assert_eq!(p.pods(), [""; 0]);
    }

    #[test]
    #[ignore = "needs scripts/test-kubernetes"]
    fn the_credentials_of_a_pod_work() {
        let p = InPods::new();
        let account = p.root.join("secrets/kubernetes.io/serviceaccount");
        p.write(account.join("token"), p.kubectl(&["create", "token", "ralphd"]));
        p.write(account.join("namespace"), &p.namespace);
        p.write(
            account.join("ca.crt"),
            p.kubectl(&["get", "configmap", "kube-root-ca.crt", r"-ojsonpath={.data.ca\.crt}"]),
        );
        p.unset_env("KUBECONFIG");
        p.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        p.env("KUBERNETES_SERVICE_PORT", "6443");
        p.prd("a", 1);
        // In a mount namespace of its own, ralphd finds the files where a pod has them.
        let as_in_pod = "mount -t tmpfs tmpfs /var/run && cp -R ../secrets /var/run && exec \"$0\" --once";
        let arguments = ["--mount", "sh", "-c", as_in_pod, env!("CARGO_BIN_EXE_ralphd")];
        p.spawn(p.command("unshare").args(arguments)).wait().exits(0);
        p.assert_landed(&["a"]);
    }
}

/// Prints what a PRD costs the supervisor, for docs/performance.md.
#[test]
#[ignore = "a measurement: scripts/test-kubernetes measure"]
fn measure() {
    for slots in [1, 4, 16] {
        let p = InPods::new();
        p.config(&format!("workers = {slots}\nchecks.fast = ['true']"));
        let count = (slots * 2).max(8);
        for number in 0..count {
            p.prd(&format!("p{number:02}"), 1);
        }
        let daemon = p.start();
        let began = Instant::now();
        assert!(holds_within(DEADLINE * 10, || p.archives().len() == count));
        let took = began.elapsed();
        let proc_file = |file| p.read(format!("/proc/{}/{file}", daemon.pid()));
        // The user and system time of the daemon and of its children, in hundredths of a second.
        let ticks: f64 = proc_file("stat").split(' ').skip(13).take(4).map(|field| field.parse::<f64>().unwrap()).sum();
        let peak = proc_file("status").lines().find(|line| line.starts_with("VmHWM")).unwrap().to_owned();
        let checks: usize = (0..count).map(|number| p.run_files(&format!("p{number:02}"), "check")).sum();
        let cpu = ticks / 100.0 / count as f64;
        let load = p.read("/proc/loadavg");
        println!(
            "{slots} slots, {count} PRDs, {checks} checks: {took:.0?}, {cpu:.2} CPU s a PRD, {peak}, load {load:.5}"
        );
        daemon.stop();
    }
}

#[test]
#[ignore = "needs scripts/test-kubernetes"]
fn an_acp_agent_works_in_a_pod() {
    let p = InPods::new();
    crate::acp::lands_a_story(&p);
    crate::acp::is_cancelled_through_the_protocol(&p);
}
