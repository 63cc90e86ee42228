//! An engine that goes away pauses the work. An outage never counts as a finished run, and fails no PRD.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::support::*;

/// A socket of the test's own in front of the engine, so that it can be cut without harming other tests.
struct Relay {
    /// `None` while it is cut.
    connections: Arc<Mutex<Option<Vec<UnixStream>>>>,
}

impl Relay {
    fn in_front_of_the_engine(p: &Project) -> Self {
        let endpoint = docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
        let engine = PathBuf::from(endpoint.strip_prefix("unix://").expect("a local engine"));
        let path = p.root.join("relay.sock");
        let listener = UnixListener::bind(&path).unwrap();
        p.env("DOCKER_HOST", format!("unix://{}", path.display()));
        let connections = Arc::new(Mutex::new(Some(Vec::new())));
        let open = Arc::clone(&connections);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Some(open) = open.lock().unwrap().as_mut() {
                    let server = UnixStream::connect(&engine).unwrap();
                    forward(&client, &server);
                    forward(&server, &client);
                    open.extend([client, server]);
                }
            }
        });
        Self { connections }
    }

    fn cut(&self) {
        for stream in self.connections.lock().unwrap().take().into_iter().flatten() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    fn restore(&self) {
        *self.connections.lock().unwrap() = Some(Vec::new());
    }
}

fn forward(from: &UnixStream, to: &UnixStream) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    std::thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}

fn survive_an_outage(during_the_check: bool) {
    let p = Project::in_containers();
    let relay = Relay::in_front_of_the_engine(&p);
    let stall = "if first outage; then raise busy; hang; fi";
    p.config("workers = 1\nlimits.iterations = 1");
    p.agent(&format!("echo > loose-$RALPH_SLUG-$CALL; {}; finish_story", if during_the_check { ":" } else { stall }));
    p.check("fast", &format!("{stall}; record checks passed"));
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start();
    p.await_flag("busy");
    let logged = p.log().len();
    relay.cut();
    wait_until("the log mentions the engine", || mentions(&p.log()[logged..], "engine"));
    p.assert_landed(&[]);
    relay.restore();
    p.await_state("a", "archived");
    p.await_state("b", "archived");
    daemon.stop();
    assert!(p.exists("loose-a-1") && p.records("checks").len() >= 2);
    p.assert_nothing_runs();
}

#[test]
fn the_engine_goes_away_during_an_agents_run() {
    survive_an_outage(false);
}

#[test]
fn the_engine_goes_away_during_a_check() {
    survive_an_outage(true);
}

/// The daemon itself runs in a container here, which is the one way to get a small disk without privileges.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_pauses_the_work() {
    let p = Project::in_containers();
    p.config("runtime = 'host'\nworkers = 1\nlimits.iterations = 2");
    p.agent("finish_story; if is S2 && first fill; then cat /dev/zero > /disk/ballast; raise full; fi");
    p.prd("a", 2);
    p.prd("b", 1);
    let script = p.script(
        "script",
        r#"cp -R /seed/repo /seed/home /disk; export HOME=/disk/home; cd /disk/repo
        /ralphd --once > $SHARED/output 2>&1 & daemon=$!
        await freed; rm /disk/ballast; wait $daemon; code=$?
        git fsck --no-dangling && git ls-tree --name-only main > $SHARED/files && exit $code"#,
    );
    let mounts = [(p.root.to_str().unwrap(), "/seed:ro"), (env!("CARGO_BIN_EXE_ralphd"), "/ralphd:ro")];
    let mut command = p.command("docker");
    command.args([
        "run",
        "--rm",
        "--tmpfs=/disk:size=8m,mode=1777",
        "--volume",
        &format!("{0}:{0}", p.shared.display()),
    ]);
    command.args(mounts.map(|(from, to)| format!("--volume={from}:{to}")));
    let container =
        p.spawn(command.args([&format!("--label=ralphd.repo={}", p.path.display()), TEST_IMAGE, "sh", &script]));
    p.await_flag("full");
    wait_until("the daemon names the cause", || mentions(&p.read(p.shared.join("output")), "space"));
    p.raise("freed");
    assert_eq!(container.wait().code, 0, "{}", p.read(p.shared.join("output")));
    assert_eq!(p.records("files"), ["README.md", "a-S1.txt", "a-S2.txt", "b-S1.txt"]);
}
