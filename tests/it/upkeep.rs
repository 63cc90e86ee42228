//! `ralphd doctor` and `ralphd clean`.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::support::*;

/// The findings about `topic`, a line each.
fn about(report: &Value, topic: &str) -> String {
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["topic"] == topic);
    findings.map(|finding| format!("{} {} {}\n", finding["level"], finding["text"], finding["fix"])).collect()
}

#[test]
fn doctor_gives_each_problem_a_fix() {
    let p = Project::new();
    p.run(&["doctor"]).exits(0).says(&["landing on main", "qualityChecks", "0 problems"]);
    p.config("checks.fast = ['no-such-linter .', 'if true']\nagent.command = ['./gone']");
    p.write("eslint.config.js", "export default [];\n");
    p.write("knip.json", "{\"ignore\": [\".ralph/**\"]}\n");
    let report = p.run(&["doctor", "--json"]).exits(1).json();
    assert_mentions(&about(&report, "checks"), &["no-such-linter", "cannot parse `if true`"]);
    assert_mentions(&about(&report, "agent"), &["problem", "./gone"]);
    let linters = about(&report, "linters");
    assert!(linters.contains("eslint") && !linters.contains("knip"), "{linters}");
    for finding in report["findings"].as_array().unwrap() {
        assert_eq!(finding["level"] == "ok", finding["fix"].is_null(), "{finding}");
    }
    assert_eq!(p.git(&["worktree", "list"]).lines().count(), 1);

    p.drop_file("config.toml", "wrokers = 1");
    p.run(&["doctor"]).exits(1).says(&["config.toml:1", "did you mean"]);
    p.run(&["doctor", "-C", "../tmp"]).exits(1).says(&["repository", "fix:"]);
}

#[test]
fn doctor_looks_inside_a_container() {
    let p = Project::in_containers();
    let model = TcpListener::bind("127.0.0.1:0").unwrap();
    p.claude("");
    p.env("ANTHROPIC_BASE_URL", format!("http://{}", model.local_addr().unwrap()));
    p.config("workers = 200\ncontainer.memory = '64g'");
    std::thread::spawn(move || {
        for mut stream in model.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.1 401 X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        }
    });
    let report = p.run(&["doctor", "--json"]).json();
    assert_mentions(&about(&report, "agent"), &["ok", "2.1.0", "container"]);
    assert_mentions(&about(&report, "credentials"), &["ANTHROPIC_API_KEY"]);
    assert_mentions(&about(&report, "memory"), &["warning", "200 × 64g"]);
    assert_mentions(&about(&report, "model"), &["\"ok\"", "answers"]);

    p.config("container.network = 'none'");
    p.run(&["doctor"]).exits(1).says(&["does not answer in the container", "container.network"]);
    p.config("container.image = 'ralphd-test:absent'");
    p.unset_env("ANTHROPIC_API_KEY");
    p.run(&["doctor"]).exits(1).says(&["ralphd-test:absent is not on the engine"]);
    p.assert_nothing_runs();
    p.env("DOCKER_HOST", format!("unix://{}/no-engine.sock", p.root.display()));
    assert_mentions(&about(&p.run(&["doctor", "--json"]).exits(1).json(), "engine"), &["problem", "no-engine.sock"]);
}

#[test]
fn clean_removes_leftovers_and_never_unmerged_work() {
    let p = Project::new();
    p.config("workers = 1\nsetup.keep = ['cache']\nlimits.iterations = 1");
    p.prd("good", 1);
    p.prd_with("red", 1, |prd| prd["qualityChecks"] = json!("false"));
    p.once().exits(1);
    p.sh("git branch ralph-merged; git branch ralph-orphan ralph-red; git branch mine");
    p.sh("git worktree add -q -b ralph-in-use ../elsewhere; mkdir .ralph/worktrees/theirs");
    let leftovers = ["runs/good", "worktrees/w0", "ralph-merged"];

    p.run(&["clean", "--dry-run", "--older-than", "0s"]).exits(0).says(&leftovers);
    assert!(p.exists(".ralph/runs/good") && p.exists(".ralph/worktrees/w0") && p.has_branch("ralph-merged"));
    p.run(&["clean"]).exits(0).says(&["Kept ralph-orphan"]);
    assert!(p.exists(".ralph/runs/good") && !p.exists(".ralph/worktrees/w0") && !p.has_branch("ralph-merged"));
    p.run(&["clean", "--older-than", "0s"]).exits(0);
    assert!(!p.exists(".ralph/runs/good") && p.exists(".ralph/runs/red") && p.exists(".ralph/worktrees/theirs"));
    assert!(["ralph-red", "ralph-orphan", "ralph-in-use", "mine"].iter().all(|branch| p.has_branch(branch)));
    p.archive("good");
    p.assert_sound();
}

#[test]
fn clean_spares_a_running_slot_and_what_a_crash_left_in_it() {
    let p = Project::new();
    p.agent("if first run; then echo precious > unsaved.txt; raise began; hang; fi; finish_story");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("began");
    p.run(&["clean", "--older-than", "0s"]).exits(0).says(&["Nothing to remove", "running daemon"]);
    daemon.kill();
    p.run(&["clean", "--older-than", "0s"]).exits(0).says(&["Nothing to remove", "agent's work"]);
    p.once().exits(0);
    assert_eq!(p.read("unsaved.txt"), "precious\n");
}
