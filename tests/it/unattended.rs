//! Running with nobody there: --detach, --log, the wake lock, notifications and services.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use crate::support::*;

/// A server on loopback that gives these statuses in turn, and then the last. It passes on each request.
fn webhook(statuses: &'static [u16]) -> (String, Receiver<(String, String)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hooks/private-part", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            let mut reader = BufReader::new(stream);
            let head: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            reader.read_exact(&mut body).unwrap();
            let _ = sender.send((head.join("\n"), String::from_utf8(body).unwrap()));
            let status = statuses[number.min(statuses.len() - 1)];
            write!(reader.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
        }
    });
    (url, requests)
}

#[test]
fn detach_returns_once_the_daemon_is_up_and_names_its_log() {
    let p = Project::new();
    // The output goes through `cat`, which would never exit if the detached daemon kept the pipe open.
    let script = "\"$0\" --detach --log ../logs/night.log 2>&1 | cat";
    let started = p.spawn(p.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_ralphd")])).wait();
    let pid = p.read(p.ralph(".ralph.pid"));
    started.says(&[&format!("running (pid {})", pid.trim()), "logs/night.log"]);
    assert!(!mentions(&p.run(&["status"]).stdout, "starting"));
    p.run(&["--detach"]).exits(2).says(&["already running", pid.trim()]);
    p.prd("a", 1);
    p.run(&["wait", "a"]).exits(0);
    p.run(&["stop"]).exits(0);
    p.assert_nothing_runs();
    assert_mentions(&p.read("../logs/night.log"), &["Started", "Landed", "Stopped"]);
    assert!(!p.ralph("ralph.log").exists());
    p.run(&["logs"]).exits(0).says(&["Landed"]);
}

#[test]
fn logs_finds_a_log_elsewhere_that_has_the_usual_name() {
    let p = Project::new();
    p.run(&["--once", "--log", "../night/.ralph/ralph.log"]).exits(0);
    p.run(&["logs"]).exits(0).says(&["Started ralphd"]);
}

#[test]
fn logs_go_on_in_a_new_file_when_the_old_one_is_removed() {
    let p = Project::new();
    let _daemon = p.start();
    p.await_log("Started ralphd");
    std::fs::remove_file(p.ralph("ralph.log")).unwrap();
    p.prd("a", 1);
    p.await_log("Landed");
}

#[test]
fn detach_shows_a_start_up_error_and_leaves_nothing() {
    let p = Project::new();
    p.run(&["--detach", "--log", "README.md/log"]).exits(2).says(&["cannot open", "README.md/log"]);
    p.config("agent.command = ['no-such-agent']");
    p.run(&["--detach"]).exits(2).says(&["no-such-agent"]);
    p.assert_nothing_runs();
}

#[test]
fn the_machine_is_kept_awake_only_while_there_is_work() {
    let p = Project::new();
    p.env("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={}/no-bus", p.root.display()));
    for name in ["systemd-inhibit", "caffeinate"] {
        p.program(name, "record lock taken; cat; record lock released");
    }
    let await_lock = |states: &[&str]| wait_until("the lock changes", || p.records("lock") == states);
    p.agent("await $RALPH_SLUG; finish_story");
    let daemon = p.start();
    p.await_log("Started");
    assert_eq!(p.records("lock"), [""; 0]);
    p.prd("a", 1);
    await_lock(&["taken"]);
    p.raise("a");
    await_lock(&["taken", "released"]);
    p.prd("b", 1);
    await_lock(&["taken", "released", "taken"]);
    daemon.kill();
    await_lock(&["taken", "released", "taken", "released"]);

    p.raise("b");
    p.run(&["--once", "--no-keep-alive"]).exits(0);
    assert_eq!(p.records("lock").len(), 4);
}

#[test]
fn a_webhook_hears_of_each_ending_without_secrets_or_markup() {
    let p = Project::new();
    let (url, requests) = webhook(&[200]);
    p.env("HOOK", &url);
    p.env("DEPLOY_TOKEN", "a-very-secret-value");
    p.config("workers = 1\nnotify.webhook = '$HOOK'\nlimits.iterations = 1");
    p.agent("if is idle; then mark; else finish_story; fi");
    p.prd("a<!channel>", 1);
    p.prd_with("broken", 1, |prd| prd["qualityChecks"] = json!("false a-very-secret-value"));
    p.prd("idle", 1);
    p.once().exits(1);

    let notices: Vec<Value> = requests.try_iter().map(|(_, body)| serde_json::from_str(&body).unwrap()).collect();
    let events: Vec<_> = notices.iter().map(|notice| notice["event"].as_str().unwrap()).collect();
    assert_eq!(events, ["landed", "failed", "blocked", "drained"]);
    assert_eq!(notices[0]["slug"], "a<!channel>");
    assert_mentions(notices[0]["text"].as_str().unwrap(), &["a&lt;!channel&gt;", "Landed"]);
    assert_mentions(notices[0]["content"].as_str().unwrap(), &["a\\<!channel>", "Landed"]);
    assert_eq!(notices[0]["allowed_mentions"], json!({"parse": []}));
    assert_mentions(notices[1]["text"].as_str().unwrap(), &["[REDACTED]"]);
    assert!(!json!(notices).to_string().contains("very-secret"));
}

#[test]
fn a_busy_webhook_is_tried_again_and_a_reload_can_add_it() {
    let p = Project::new();
    let (url, requests) = webhook(&[503, 200]);
    let _daemon = p.start();
    p.await_log("Started");
    p.config(&format!("[notify]\nwebhook = '{url}'\nformat = 'text'\non = ['paused']"));
    p.await_log("Reloaded");
    p.prd("a", 1);
    p.await_state("a", "archived");
    p.run(&["pause"]).exits(0);
    for _ in 0..2 {
        let (head, body) = requests.recv_timeout(DEADLINE).unwrap();
        assert_mentions(&head, &["POST /hooks/private-part", "title: ralphd in repo"]);
        assert!(body.starts_with("Paused"), "{body}");
    }
}

#[test]
fn a_command_and_the_desktop_get_text_as_text() {
    let p = Project::new();
    for name in ["notify-send", "osascript"] {
        p.program(name, "record desktop \"$*\"");
    }
    let command = p.script_command("notify", "record told \"$RALPH_EVENT $RALPH_SLUG $(jq -r .state)\"");
    p.set("notify.command", command);
    p.prd("$(touch made)", 1);
    p.run(&["--once", "--notify"]).exits(0);
    assert_eq!(p.records("told"), ["landed $(touch made) done", "drained  null"]);
    assert_mentions(&p.records("desktop").join("\n"), &["$(touch made): Landed", "1 done"]);
    assert!(!p.exists("made"));
}

#[test]
fn notifiers_that_hang_or_fail_hold_up_no_work() {
    let p = Project::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    p.config(&format!("workers = 1\n[notify]\nwebhook = 'http://{address}/'\ncommand = 'sleep 600'\ntimeout = '1h'"));
    for slug in ["a", "b"] {
        p.prd(slug, 1);
    }
    p.once().exits(0).says(&["was not sent"]);
    p.assert_landed(&["a", "b"]);
    p.assert_nothing_runs();

    let (url, _requests) = webhook(&[404]);
    p.config(&format!("[notify]\nwebhook = '{url}'\ncommand = 'echo no mailer >&2; exit 3'"));
    p.prd("c", 1);
    p.once().exits(0).says(&["notify.webhook: it answered 404", "no mailer"]);
    assert_eq!(p.log().matches("cannot notify").count(), 2, "once for each channel");
    assert!(!p.log().contains("private-part"));
}

#[test]
fn a_service_file_quotes_its_words_and_holds_no_credential() {
    let p = Project::new();
    p.env("ANTHROPIC_API_KEY", "dummy-key-for-tests");
    let install = |flags: &[&str]| p.run(&[&["service", "--manager", "systemd", "install"], flags].concat());
    install(&["--", "--wrokers", "3"]).exits(2).says(&["--workers"]);
    install(&["--", "--detach"]).exits(2);
    let stdout = install(&["--", "--model", "50% \"$m\""]).exits(0).says(&["systemctl --user enable"]).stdout;
    let file = stdout.lines().next().unwrap().strip_prefix("Wrote ").unwrap();
    assert!(file.starts_with(p.home.join(".config/systemd/user/ralphd-repo-").to_str().unwrap()));
    let unit = p.read(file);
    assert!(unit.contains(&format!(r#""-C" "{}" "--model" "50%% \"$$m\"""#, p.path.display())), "{unit}");
    assert!(unit.contains("\nEnvironment=\"PATH=") && !unit.contains("dummy-key"), "{unit}");
    install(&[]).exits(2).says(&["--force"]);
    assert_eq!(p.read(file), unit);
    install(&["--force"]).exits(0);
    p.run(&["service", "uninstall", "--manager", "systemd"]).exits(0);
    assert!(!p.exists(file));
}

#[test]
fn a_service_gets_the_shells_folders_and_the_user_is_told_what_it_does_not_get() {
    let p = Project::new();
    for name in ["DOCKER_CONFIG", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "SSL_CERT_FILE", "SSH_AUTH_SOCK"] {
        p.env(name, "/elsewhere");
    }
    p.env("https_proxy", "http://me:password@proxy.invalid");
    p.env("ANTHROPIC_API_KEY", "dummy-key-for-tests");
    p.env("OPENAI_API_KEY", "dummy-key-for-tests");
    p.write(p.home.join(".config/ralphd/env"), "OPENAI_API_KEY=dummy\n");
    let run = p.run(&["service", "install", "--manager", "systemd"]).exits(0);
    let stdout = run.says(&["not in that file: ANTHROPIC_API_KEY, https_proxy, SSH_AUTH_SOCK"]).stdout;
    let unit = p.read(stdout.lines().next().unwrap().strip_prefix("Wrote ").unwrap());
    assert_mentions(&unit, &["DOCKER_CONFIG=/elsewhere", "CLAUDE_CONFIG_DIR=", "CODEX_HOME=", "SSL_CERT_FILE="]);
    assert!(!unit.contains("password") && !unit.contains("SSH_AUTH_SOCK"), "{unit}");
}

#[test]
fn the_launchd_agent_is_a_plist_whose_command_serves_the_queue() {
    let p = Project::new();
    p.write(
        p.home.join(".config/ralphd/env"),
        "\u{feff}# A comment\r\nFROM_THE_FILE=a&b $c: d\r\nexport QUOTED='e f'\r\n",
    );
    p.agent("record seen \"$FROM_THE_FILE|$QUOTED\"; finish_story");
    p.prd("a", 1);
    p.run(&["service", "install", "--manager", "launchd", "--", "--once", "--model", "<a&b>"]).exits(0);
    let launch = "import glob, os, plistlib\n\
        [file] = glob.glob(os.path.expanduser('~/Library/LaunchAgents/*.plist'))\n\
        argv = plistlib.load(open(file, 'rb'))['ProgramArguments']\n\
        assert argv[-1] == '<a&b>'\nos.chdir('/')\nos.execv(argv[0], argv)";
    p.spawn(p.command("python3").args(["-c", launch])).wait().exits(0);
    p.assert_landed(&["a"]);
    assert_eq!(p.records("seen"), ["a&b $c: d|e f"]);
}

#[test]
fn a_launchd_agent_in_a_folder_that_macos_protects_gets_a_warning() {
    let p = Project::new();
    p.sh("git clone -q . ~/Documents/shop");
    p.run(&["-C", "../home/Documents/shop", "service", "install", "--manager", "launchd"]).exits(0).says(&["warning"]);
}
