//! What every runner promises, shown with real processes and real containers.

use std::path::Path;
use std::time::Duration;

use ralphd::config::{ContainerConfig, Mount, Size};
use ralphd::sandbox::runner::{Docker, Engine, Exit, HostRunner, Place, Process, Runner, Stream, Unavailable, Wire};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::support::*;

struct RunResult {
    exit: Result<Exit, Unavailable>,
    stdout: String,
    stderr: String,
}

impl RunResult {
    #[track_caller]
    fn code(&self) -> i32 {
        self.exit.as_ref().unwrap().code
    }
}

fn program(argv: &[&str]) -> Process {
    Process {
        argv: argv.iter().map(ToString::to_string).collect(),
        env: Vec::new(),
        without_env: Vec::new(),
        stdin: Vec::new(),
        live_input: None,
        network: "none".into(),
        stop_signal: Signal::SIGTERM,
        linger: Duration::from_millis(50),
    }
}

fn sh(script: &str) -> Process {
    program(&["sh", "-c", script])
}

/// Runs in the project's shared folder, and asks for a stop once the command prints "stop me".
async fn run(runner: &dyn Runner, p: &Project, slot: usize, mut process: Process) -> RunResult {
    process.env.push(("SCRATCH_PROJECT".into(), p.root.display().to_string()));
    let mounts = vec![Mount { host: p.shared.clone(), container: p.shared.clone(), read_only: false }];
    let place = Place { slot, directory: p.shared.clone(), mounts };
    let (output, mut chunks) = mpsc::channel::<(Stream, bytes::Bytes)>(1);
    let stop = CancellationToken::new();
    let mut stdout = String::new();
    let mut stderr = String::new();
    let collect = async {
        while let Some((stream, chunk)) = chunks.recv().await {
            let text = if stream == Stream::Stdout { &mut stdout } else { &mut stderr };
            text.push_str(&String::from_utf8_lossy(&chunk));
            if text.ends_with("stop me\n") {
                stop.cancel();
            }
        }
    };
    let both = async { tokio::join!(runner.run(&place, process, Wire { output, stop: stop.clone() }), collect) };
    let (exit, ()) = tokio::time::timeout(DEADLINE, both).await.expect("the run hangs");
    RunResult { exit, stdout, stderr }
}

async fn raised(p: &Project, flags: &[&str]) {
    let start = std::time::Instant::now();
    while !flags.iter().all(|flag| p.raised(flag)) {
        assert!(start.elapsed() < DEADLINE, "{flags:?} were never raised");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn containers(root: &Path, settings: ContainerConfig) -> Docker {
    Docker::new(Engine::find().await.unwrap(), root, &settings).await.unwrap()
}

fn test_image() -> ContainerConfig {
    ContainerConfig { image: TEST_IMAGE.into(), ..ContainerConfig::default() }
}

async fn keeps_the_contract(runner: &dyn Runner, p: &Project) {
    let input = "a line of input\n".repeat(200_000);
    let echoed = run(runner, p, 0, Process { stdin: input.clone().into(), ..sh("cat; echo oh >&2; exit 3") }).await;
    assert_eq!((echoed.code(), echoed.stdout == input, &*echoed.stderr), (3, true, "oh\n"));

    let unread = run(runner, p, 0, Process { stdin: input.into(), ..sh("echo deaf") }).await;
    assert_eq!((unread.code(), &*unread.stdout), (0, "deaf\n"));

    let held = run(runner, p, 0, sh("cat; sleep 600 & seq 50000")).await;
    assert_eq!((held.code(), held.stdout.lines().count()), (0, 50_000));

    let missing = run(runner, p, 0, program(&["no-such-program"])).await;
    assert_eq!(missing.code(), 127);
    assert_mentions(&missing.stderr, &["no-such-program: command not found"]);
    assert_eq!(run(runner, p, 0, program(&["echo", "a\0b"])).await.code(), 126);

    let polite = sh("trap 'echo bye; exit 7' INT; echo stop me; while :; do sleep 0.1; done");
    let polite = run(runner, p, 0, Process { stop_signal: Signal::SIGINT, ..polite }).await;
    assert_eq!((polite.code(), &*polite.stdout), (7, "stop me\nbye\n"));

    let stubborn = run(runner, p, 0, sh("trap '' TERM; echo stop me; sleep 600")).await;
    assert_eq!(stubborn.exit.unwrap(), Exit { code: 137, out_of_memory: false });
    p.assert_nothing_runs();
}

#[tokio::test]
async fn the_host_keeps_the_contract() {
    let p = Project::new();
    keeps_the_contract(&HostRunner::new(&p.path), &p).await;
}

#[tokio::test]
async fn containers_keep_the_contract() {
    let p = Project::in_containers();
    keeps_the_contract(&containers(&p.path, test_image()).await, &p).await;
}

#[tokio::test]
async fn a_host_process_ends_with_its_step_though_it_left_the_session_or_shed_the_marker() {
    let p = Project::new();
    let script = r#"
        python3 -c 'import os, time; os.setsid(); open("left", "w"); time.sleep(600)' &
        env -i "SCRATCH_PROJECT=$SCRATCH_PROJECT" /bin/sh -c ': >shed; sleep 600' &
        until [ -e left ] && [ -e shed ]; do sleep 0.05; done"#;
    assert_eq!(run(&HostRunner::new(&p.path), &p, 0, sh(script)).await.code(), 0);
    assert_eq!(p.processes(), [0; 0]);
}

#[tokio::test]
async fn a_host_sweep_keeps_to_its_repository_and_slot() {
    let p = Project::new();
    let ours = HostRunner::new(&p.path);
    let theirs = HostRunner::new(&p.home);
    let waiter = |name: &str| sh(&format!(": >{name}; until [ -e go ]; do sleep 0.05; done"));
    let sweep = async {
        raised(&p, &["a", "b", "c"]).await;
        assert!(ours.sweep(Some(1)).await.unwrap() >= 1);
        p.raise("go");
    };
    let (a, b, c, ()) = tokio::join!(
        run(&ours, &p, 1, waiter("a")),
        run(&ours, &p, 10, waiter("b")),
        run(&theirs, &p, 1, waiter("c")),
        sweep
    );
    assert_eq!([a.code(), b.code(), c.code()], [137, 0, 0]);
}

#[tokio::test]
async fn a_container_is_limited_and_unprivileged() {
    let p = Project::in_containers();
    let settings = ContainerConfig { memory: Size(64 << 20), cpus: 9999.0, pids: 99, ..test_image() };
    let runner = containers(&p.path, settings).await;
    assert_mentions(&runner.warnings().join("\n"), &["cpus is lowered"]);
    let script = "cat /proc/self/status; ls /var/run/docker.sock; : >up; until [ -e go ]; do sleep 0.05; done
        python3 -c 'b\"x\" * (1 << 30)'";
    let inspect = async {
        raised(&p, &["up"]).await;
        let seen = docker(&["inspect", &p.containers()[0]]);
        p.raise("go");
        serde_json::from_str::<Value>(&seen).unwrap()[0].take()
    };
    let (result, seen) = tokio::join!(run(&runner, &p, 3, sh(script)), inspect);

    assert_eq!(result.exit.unwrap(), Exit { code: 137, out_of_memory: true });
    assert_mentions(&result.stdout, &["NoNewPrivs:\t1", "CapBnd:\t0000000000000000"]);
    assert_mentions(&result.stderr, &["docker.sock", "no such file"]);
    assert!(seen["Name"].as_str().unwrap().starts_with("/ralph-worker-3-"));
    assert_eq!(seen["Config"]["Image"], TEST_IMAGE);
    let host = &seen["HostConfig"];
    assert_eq!([&host["Memory"], &host["MemorySwap"], &host["PidsLimit"]], [64 << 20, 64 << 20, 99]);
    assert_eq!(host["LogConfig"]["Type"], "none");
}

#[tokio::test]
async fn containers_keep_their_image_when_its_tag_moves_and_ignore_its_entrypoint() {
    let p = Project::in_containers();
    let tag = format!("ralphd-it-moving:{}", std::process::id());
    let base = SmallImage::new(&p);
    p.write("Dockerfile", base.dockerfile("ENV EDITION=first\nENTRYPOINT [\"false\"]\nCMD [\"x\"]"));
    let first = docker(&["build", "--quiet", "--tag", &tag, p.path.to_str().unwrap()]);
    let runner = containers(&p.path, ContainerConfig { image: tag.clone(), ..test_image() }).await;
    docker(&["tag", TEST_IMAGE, &tag]);
    let result = run(&runner, &p, 0, program(&["env"])).await;
    docker(&["rmi", &tag]);

    assert_mentions(&result.stdout, &["EDITION=first"]);
    assert_eq!(runner.identity(), first);
}

#[tokio::test]
async fn a_name_left_by_a_crash_is_taken_over() {
    let p = Project::in_containers();
    let runner = containers(&p.path, test_image()).await;
    tokio::select! {
        _ = run(&runner, &p, 0, sh(": >up; sleep 600")) => panic!("the first run ended"),
        () = raised(&p, &["up"]) => {}
    }
    assert_eq!(p.containers().len(), 1);
    assert_eq!(run(&runner, &p, 0, sh("echo second")).await.stdout, "second\n");
    p.assert_nothing_runs();
}
