//! The whole text of what users read: `status`, `show`, the notes, the log, `doctor` and a prompt.
//!
//! After a deliberate change of wording, update them with `cargo insta test --review --test it -- snapshots`.

use std::fs::File;
use std::io::{BufRead, BufReader};

use insta::assert_snapshot;
use insta::internals::SettingsBindDropGuard;
use regex::Regex;

use crate::support::*;

/// Until the guard is dropped, snapshots have placeholders for what differs from run to run.
fn hide_varying_text(p: &Project) -> SettingsBindDropGuard {
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(&regex::escape(&p.root.display().to_string()), "[root]");
    settings.add_filter(&regex::escape(concat!("ralphd ", env!("CARGO_PKG_VERSION"))), "ralphd [version]");
    settings.add_filter(r"pid \d+", "pid [pid]");
    settings.add_filter(r"\d{4}-\d\d-\d\d", "[date]");
    settings.add_filter(r"\d\d:\d\d:\d\d", "[time]");
    // After midnight, a time of the day before is shown with its date.
    settings.add_filter(r"([A-Z][a-z]{2} \d+ )?\d\d:\d\d", "[minute]");
    settings.add_filter(r"\b(\d+m )?\d+(\.\d)?s\b", "[duration]");
    settings.add_filter(r"\b[0-9a-f]{7,40}\b", "[commit]");
    // The padding in a table depends on how wide these two were.
    settings.add_filter(r"\[minute\] {2,}", "[minute]  ");
    settings.add_filter(r" {2,}\[duration\]", "  [duration]");
    // Two lines of the log come and go: the new date at midnight, and a warning for root.
    settings.add_filter(r"\n.*── \[date\] ──.*", "");
    settings.add_filter(r"\n.*Claude Code refuses to run unattended as root.*", "");
    settings.bind_to_scope()
}

#[track_caller]
fn stdout_of(p: &Project, args: &[&str]) -> String {
    p.run(args).exits(0).stdout
}

fn prd_after(p: &Project, slug: &str, prerequisite: &str) {
    p.prd_with(slug, 1, |prd| prd["dependsOn"] = json!([prerequisite]));
}

/// Queues a finished PRD whose branch and `main` have both changed `README.md`.
fn queue_a_conflict(p: &Project, slug: &str) {
    p.config("merge.resolve_attempts = 0");
    p.sh(&format!("git switch -qc ralph-{slug}; echo branch > README.md; git commit -qam 'Reword the greeting'"));
    p.sh("git switch -q main; echo main > README.md; git commit -qam 'Translate the greeting'");
    p.prd_with(slug, 1, |prd| prd["userStories"][0]["passes"] = json!(true));
}

/// `login` has landed after one red check. `search` has passed S1, and failed on S2.
fn one_landed_and_one_failed() -> Project {
    let p = Project::new();
    p.commit_file("test.sh", "if [ -e broken ]; then echo 'expected 4, got 5'; exit 1; fi\n");
    p.config("workers = 1\nlimits.iterations = 3\nsetup.commands = ['echo ready']\nchecks.fast = ['sh test.sh']");
    p.claude(
        r#"say "Starting on $RALPH_STORY."; tool_call 'make build'
        case $RALPH_SLUG.$CALL in login.1 | search.2) touch broken ;; login.2) rm broken ;; esac
        finish_story; result 0.25"#,
    );
    p.prd("login", 2);
    p.prd("search", 2);
    p.once().exits(1);
    p
}

#[test]
fn status_of_a_queue_with_every_state_and_every_kind_of_dependency() {
    let p = Project::new();
    let _filters = hide_varying_text(&p);
    p.config("workers = 1\nlimits.iterations = 2\nchecks.fast = ['test ! -e red-S1.txt']");
    p.claude("if is busy && is S2; then tool_call 'make build'; hang; fi; finish_story; result 0.25");
    queue_a_conflict(&p, "clash");
    p.write("overlap-S1.txt", "The user's own file.\n");
    for slug in ["good", "overlap", "red"] {
        p.prd(slug, 1);
    }
    p.once().exits(1);

    p.config("workers = 2");
    p.prd("busy", 3);
    p.drop_file("prd-idea~draft.json", stories(2).to_string());
    let waiting = [
        ("after-draft", "idea"),
        ("after-failed", "red"),
        ("after-ready", "after-running"),
        ("after-running", "busy"),
        ("after-unknown", "nobody"),
        ("egg", "hen"),
        ("hen", "egg"),
    ];
    for (slug, prerequisite) in waiting {
        prd_after(&p, slug, prerequisite);
    }
    let daemon = p.start();
    for (slug, _) in waiting {
        p.await_reason(slug);
    }
    wait_until("the agent is at work on S2", || p.status_of("busy")["activity"].to_string().contains("make build"));
    assert_snapshot!(stdout_of(&p, &["status", "--all"]), @"
    ● ralphd · 1/2 slots busy · 0 done · $0.25 · up [duration] · → main · pid [pid]

    Running (1)
      ● W0 agent  busy  ━━━─────── 1/3  [duration]  $0.25  S2: Story 2

    Needs you (3)
      ≠ conflict  clash    ━━━━━━━━━━ 1/1
        it conflicts with main in README.md; see .ralph/clash.merge-conflict.txt
        → follow .ralph/clash.merge-conflict.txt, or: ralphd retry clash
      ! blocked   overlap  ━━━━━━━━━━ 1/1  $0.25
        your uncommitted files in [root]/repo/ would be overwritten: overlap-S1.txt
        → ralphd show overlap, then: ralphd retry overlap
      ✗ failed    red      ────────── 0/1  $0.50
        reached the iteration limit (2) before finishing S1: the check `test ! -e red-S1.txt` failed (exit 1)
        → ralphd show red, then: ralphd retry red

    Ready (7)
      ○ ready  after-draft    ────────── 0/1  waits for idea, which is ~draft
      ○ ready  after-failed   ────────── 0/1  waits for red, which is ~failed
      ○ ready  after-ready    ────────── 0/1  waits for after-running
      ○ ready  after-running  ────────── 0/1  waits for busy
      ○ ready  after-unknown  ────────── 0/1  depends on `nobody`, which is unknown: no such PRD is in the queue or the archive
      ○ ready  egg            ────────── 0/1  its dependsOn forms a cycle: egg → hen → egg
      ○ ready  hen            ────────── 0/1  its dependsOn forms a cycle: hen → egg → hen

    Drafts (1)
      ◌ draft  idea  ────────── 0/2

    Done (1)
      ✓ done  good  ━━━━━━━━━━ 1/1  [duration]  $0.25  landed on main as [commit]
    ");

    // With no daemon to ask, `status` works out the reasons itself.
    daemon.kill();
    assert_snapshot!(stdout_of(&p, &["status"]), @"
    ○ ralphd is not running

    Running (1)
      ● running  busy  ━━━─────── 1/3  $0.25  interrupted; it continues when ralphd starts

    Needs you (3)
      ≠ conflict  clash    ━━━━━━━━━━ 1/1
        it conflicts with main in README.md; see .ralph/clash.merge-conflict.txt
        → follow .ralph/clash.merge-conflict.txt, or: ralphd retry clash
      ! blocked   overlap  ━━━━━━━━━━ 1/1  $0.25
        your uncommitted files in [root]/repo/ would be overwritten: overlap-S1.txt
        → ralphd show overlap, then: ralphd retry overlap
      ✗ failed    red      ────────── 0/1  $0.50
        reached the iteration limit (2) before finishing S1: the check `test ! -e red-S1.txt` failed (exit 1)
        → ralphd show red, then: ralphd retry red

    Ready (7)
      ○ ready  after-draft    ────────── 0/1  waits for idea, which is ~draft
      ○ ready  after-failed   ────────── 0/1  waits for red, which is ~failed
      ○ ready  after-ready    ────────── 0/1  when ralphd last ran: waits for after-running
      ○ ready  after-running  ────────── 0/1  waits for busy, which is ~running
      ○ ready  after-unknown  ────────── 0/1  when ralphd last ran: depends on `nobody`, which is unknown: no such PRD is in the queue or the archive
      ○ ready  egg            ────────── 0/1  when ralphd last ran: its dependsOn forms a cycle: egg → hen → egg
      ○ ready  hen            ────────── 0/1  when ralphd last ran: its dependsOn forms a cycle: hen → egg → hen

    Drafts (1)
      ◌ draft  idea  ────────── 0/2

    → start it with: ralphd --detach
    ");
}

#[test]
fn status_of_a_paused_queue() {
    let p = Project::new();
    let _filters = hide_varying_text(&p);
    p.run(&["pause"]).exits(0);
    p.prd("login", 2);
    assert_snapshot!(stdout_of(&p, &["status"]), @"
    ○ ralphd is not running
    ‖ queue paused: by `ralphd pause`
      → ralphd resume

    Ready (1)
      ○ ready  login  ────────── 0/2  queue is paused: by `ralphd pause`

    → start it with: ralphd --detach
    ");

    let _daemon = p.start();
    wait_until("the daemon gives its reason", || p.status_of("login")["reason"].to_string().contains("resume"));
    assert_snapshot!(stdout_of(&p, &["status"]), @"
    ● ralphd · 0/2 slots busy · 0 done · up [duration] · → main · pid [pid]
    ‖ queue paused: by `ralphd pause`
      → ralphd resume

    Ready (1)
      ○ ready  login  ────────── 0/2  the queue is paused; to continue, run `ralphd resume`
    ");
}

#[test]
fn show_of_a_landed_and_of_a_failed_prd() {
    let p = one_landed_and_one_failed();
    let _filters = hide_varying_text(&p);
    assert_snapshot!(stdout_of(&p, &["show", "login"]), @"
    login
    ✓ done · [duration] · $0.75 · started [minute]
    landed on main as [commit]

    A test.

    Stories (2/2 passed)
      ✓ S1  Story 1
      ✓ S2  Story 2

    Agent runs (3)
      1  [minute]  implement  S1  [duration]  $0.25  scripted  failed: sh test.sh
      2  [minute]  implement  S1  [duration]  $0.25  scripted  passed S1
      3  [minute]  implement  S2  [duration]  $0.25  scripted  passed S2

    Checks (2)
      ✓ setup  [duration]  echo ready
      ✓ check  [duration]  sh test.sh

    Commits (4)
      [commit]  Land login
      [commit]  login: S2
      [commit]  login: S1
      [commit]  login: S1

    Changed files (2)
      +2  -0  login-S1.txt
      +1  -0  login-S2.txt
      3 lines added, 0 removed

    PRD   .ralph/archive/[date]/prd-login~done
    Runs  .ralph/runs/login
    ");
    assert_snapshot!(stdout_of(&p, &["show", "search"]), @"
    search
    ✗ failed · $0.75 · started [minute]
    reached the iteration limit (3) before finishing S2: the check `sh test.sh` failed (exit 1)
    → ralphd retry search, or with advice for the agent: ralphd retry search --note TEXT

    A test.

    Stories (1/2 passed)
      ✓ S1  Story 1
      ○ S2  Story 2

    Agent runs (3)
      1  [minute]  implement  S1  [duration]  $0.25  scripted  passed S1
      2  [minute]  implement  S2  [duration]  $0.25  scripted  failed: sh test.sh
      3  [minute]  implement  S2  [duration]  $0.25  scripted  failed: sh test.sh

    Checks (2)
      ✓ setup  [duration]  echo ready
      ✗ check  [duration]  exit 1  sh test.sh
        │ expected 4, got 5
        .ralph/runs/search/check-003.txt

    Commits on ralph-search (3)
      [commit]  search: S2
      [commit]  search: S2
      [commit]  search: S1

    Changed files (3)
      +0  -0  broken
      +1  -0  search-S1.txt
      +2  -0  search-S2.txt
      3 lines added, 0 removed

    PRD   .ralph/prd-search~failed.json
    Why   .ralph/search.failure.txt
    Runs  .ralph/runs/search
    ");
}

#[test]
fn the_failure_note() {
    let p = one_landed_and_one_failed();
    let _filters = hide_varying_text(&p);
    assert_snapshot!(p.failure("search"), @"
    search is failed: reached the iteration limit (3) before finishing S2: the check `sh test.sh` failed (exit 1)

    Timestamp: [date] [time] UTC
    Branch: ralph-search (kept, with the work so far)

    What to do:
      Read the last runs in .ralph/runs/search, then fix the story or the problem that blocks it. If it only needs more iterations, retry it.
      To try again, rename the PRD to prd-search.json, or run: ralphd retry search
      Add --note TEXT to that command to give the next agent some advice.

    Output:
    ralphd found that the check `sh test.sh` failed (exit 1). The end of its output:

        expected 4, got 5
    ");
}

#[test]
fn the_conflict_note() {
    let p = Project::new();
    let _filters = hide_varying_text(&p);
    queue_a_conflict(&p, "greeting");
    p.once().exits(1);
    let note = p.read(".ralph/greeting.merge-conflict.txt");
    let gits_words = note.split_once("Merge output:\n").unwrap().1.split_once("\n\n").unwrap().0;
    assert_mentions(gits_words, &["README.md"]);
    assert_snapshot!(note.replace(gits_words, "[what git said]"), @"
    Merge conflict: greeting

    Branch: ralph-greeting
    Commits: 1
      [commit] Reword the greeting
    Timestamp: [date] [time] UTC
    Worker: W0:greeting

    To resolve:
      git switch main
      git merge --no-edit ralph-greeting
      # Now edit the conflicted files.
      git add -- README.md
      git commit --no-edit

    Conflicted files:
      - README.md

    Merge output:
    [what git said]

    Once the branch is merged, ralphd archives the PRD, deletes the branch and removes this file.
    To let an agent try again instead, rename the PRD to prd-greeting.json.
    ");
}

#[test]
fn the_log_of_a_whole_run() {
    let p = one_landed_and_one_failed();
    let _filters = hide_varying_text(&p);
    assert_snapshot!(p.log(), @"
    [time] [ralphd] ── [date] ──
    [time] [ralphd] Warning: the host runtime has no isolation: agents can change anything that you can
    [time] [ralphd] Agent: claude, model chosen by the CLI, credential: API key (ANTHROPIC_API_KEY)
    [time] [ralphd] Started ralphd [version] (pid [pid]): 1 slot, target main, host runtime
    [time] [W0:login] Working on ralph-login, 0/2 stories passed
    [time] [W0:login] Setup passed in [duration]: echo ready
    [time] [W0:login] Iteration 1/3: S1 Story 1 (claude)
    [time] [W0:login] ✦ Starting on S1.
    [time] [W0:login] ▸ Bash     make build
    [time] [W0:login] ✦ Done.
    [time] [W0:login] ⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25
    [time] [W0:login] Check failed in [duration] (exit 1): sh test.sh
    [time] [W0:login] · expected 4, got 5
    [time] [W0:login] Running the same check on main, without this PRD's changes
    [time] [W0:login] Check passed in [duration]: sh test.sh
    [time] [W0:login] The checks failed, so these stories stay open: S1
    [time] [W0:login] Iteration 2/3: S1 Story 1 (claude)
    [time] [W0:login] ✦ Starting on S1.
    [time] [W0:login] ▸ Bash     make build
    [time] [W0:login] ✦ Done.
    [time] [W0:login] ⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25
    [time] [W0:login] Check passed in [duration]: sh test.sh
    [time] [W0:login] Passed S1 (1/2)
    [time] [W0:login] Iteration 3/3: S2 Story 2 (claude)
    [time] [W0:login] ✦ Starting on S2.
    [time] [W0:login] ▸ Bash     make build
    [time] [W0:login] ✦ Done.
    [time] [W0:login] ⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25
    [time] [W0:login] Check passed in [duration]: sh test.sh
    [time] [W0:login] Passed S2 (2/2)
    [time] [W0:login] Gate: testing a merge with main at [commit]
    [time] [W0:login] Check skipped, it already passed on the same files: sh test.sh
    [time] [W0:login] Landed on main as [commit]; archived in .ralph/archive/[date]/prd-login~done
    [time] [W0:search] Working on ralph-search, 0/2 stories passed
    [time] [W0:search] Setup passed in [duration]: echo ready
    [time] [W0:search] Iteration 1/3: S1 Story 1 (claude)
    [time] [W0:search] ✦ Starting on S1.
    [time] [W0:search] ▸ Bash     make build
    [time] [W0:search] ✦ Done.
    [time] [W0:search] ⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25
    [time] [W0:search] Check passed in [duration]: sh test.sh
    [time] [W0:search] Passed S1 (1/2)
    [time] [W0:search] Iteration 2/3: S2 Story 2 (claude)
    [time] [W0:search] ✦ Starting on S2.
    [time] [W0:search] ▸ Bash     make build
    [time] [W0:search] ✦ Done.
    [time] [W0:search] ⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25
    [time] [W0:search] Check failed in [duration] (exit 1): sh test.sh
    [time] [W0:search] · expected 4, got 5
    [time] [W0:search] The checks failed, so these stories stay open: S2
    [time] [W0:search] Iteration 3/3: S2 Story 2 (claude)
    [time] [W0:search] ✦ Starting on S2.
    [time] [W0:search] ▸ Bash     make build
    [time] [W0:search] ✦ Done.
    [time] [W0:search] ⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25
    [time] [W0:search] Check failed in [duration] (exit 1): sh test.sh
    [time] [W0:search] · expected 4, got 5
    [time] [W0:search] The checks failed, so these stories stay open: S2
    [time] [W0:search] Running the same check on main, without this PRD's changes
    [time] [W0:search] Setup passed in [duration]: echo ready
    [time] [W0:search] Check passed in [duration]: sh test.sh
    [time] [W0:search] Now ~failed: reached the iteration limit (3) before finishing S2: the check `sh test.sh` failed (exit 1)
    [time] [ralphd] Nothing more to start: 1 done, 1 not done
    [time] [ralphd] Stopped (nothing more to do): 1 done, 1 not done
    ");
}

#[test]
fn the_log_of_one_prd_has_its_lines_from_outside_a_slot_too() {
    let p = Project::new();
    let _filters = hide_varying_text(&p);
    p.config("workers = 1");
    prd_after(&p, "admin", "login");
    p.prd("login", 1);
    p.once().exits(0);
    assert_snapshot!(stdout_of(&p, &["logs", "admin"]), @"
    [time] [ralphd] admin: waits for login
    [time] [W0:admin] Working on ralph-admin, 0/1 stories passed
    [time] [W0:admin] Iteration 1/3: S1 Story 1 (command)
    [time] [W0:admin] ⏱ [duration] │ cost unknown
    [time] [W0:admin] Passed S1 (1/1)
    [time] [W0:admin] Gate: testing a merge with main at [commit], unchecked
    [time] [W0:admin] Landed on main as [commit] (unchecked); archived in .ralph/archive/[date]/prd-admin~done
    ");
}

/// What `ralphd logs` writes to a terminal, with names such as `<green>` in place of the escape codes.
fn logs_in_a_terminal(p: &Project) -> String {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut logs = p.ralphd(&["logs"]).stdout(terminal.slave).spawn().unwrap();
    // Counting lines, since a process that another test starts may inherit the terminal and hold it open.
    let mut screen = BufReader::new(File::from(terminal.master));
    let lines: Vec<String> = (&mut screen).lines().take(p.log().lines().count()).map(Result::unwrap).collect();
    assert!(logs.wait().unwrap().success());
    let styles = [
        ("1m\x1b[32", "bold green"),
        ("0", "/"),
        ("1", "bold"),
        ("2", "dim"),
        ("31", "red"),
        ("32", "green"),
        ("33", "yellow"),
        ("36", "cyan"),
    ];
    let mut text = lines.join("\n");
    for (code, name) in styles {
        text = text.replace(&format!("\x1b[{code}m"), &format!("<{name}>"));
    }
    text
}

#[test]
fn the_colours_of_the_log() {
    let p = one_landed_and_one_failed();
    let _filters = hide_varying_text(&p);
    assert_snapshot!(logs_in_a_terminal(&p), @"
    <dim>[time]</><dim> [ralphd] </><dim>── [date] ──</>
    <dim>[time]</><dim> [ralphd] </><yellow>Warning: the host runtime has no isolation: agents can change anything that you can</>
    <dim>[time]</><dim> [ralphd] </>Agent: claude, model chosen by the CLI, credential: API key (ANTHROPIC_API_KEY)
    <dim>[time]</><dim> [ralphd] </>Started ralphd [version] (pid [pid]): 1 slot, target main, host runtime
    <dim>[time]</><cyan> [W0:login] </>Working on ralph-login, 0/2 stories passed
    <dim>[time]</><cyan> [W0:login] </><green>Setup passed in [duration]: echo ready</>
    <dim>[time]</><cyan> [W0:login] </><bold>Iteration 1/3: S1 Story 1 (claude)</>
    <dim>[time]</><cyan> [W0:login] </>✦ Starting on S1.
    <dim>[time]</><cyan> [W0:login] </><dim>▸ Bash     make build</>
    <dim>[time]</><cyan> [W0:login] </>✦ Done.
    <dim>[time]</><cyan> [W0:login] </><dim>⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25</>
    <dim>[time]</><cyan> [W0:login] </><red>Check failed in [duration] (exit 1): sh test.sh</>
    <dim>[time]</><cyan> [W0:login] </><dim>· expected 4, got 5</>
    <dim>[time]</><cyan> [W0:login] </>Running the same check on main, without this PRD's changes
    <dim>[time]</><cyan> [W0:login] </><green>Check passed in [duration]: sh test.sh</>
    <dim>[time]</><cyan> [W0:login] </>The checks failed, so these stories stay open: S1
    <dim>[time]</><cyan> [W0:login] </><bold>Iteration 2/3: S1 Story 1 (claude)</>
    <dim>[time]</><cyan> [W0:login] </>✦ Starting on S1.
    <dim>[time]</><cyan> [W0:login] </><dim>▸ Bash     make build</>
    <dim>[time]</><cyan> [W0:login] </>✦ Done.
    <dim>[time]</><cyan> [W0:login] </><dim>⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25</>
    <dim>[time]</><cyan> [W0:login] </><green>Check passed in [duration]: sh test.sh</>
    <dim>[time]</><cyan> [W0:login] </><green>Passed S1 (1/2)</>
    <dim>[time]</><cyan> [W0:login] </><bold>Iteration 3/3: S2 Story 2 (claude)</>
    <dim>[time]</><cyan> [W0:login] </>✦ Starting on S2.
    <dim>[time]</><cyan> [W0:login] </><dim>▸ Bash     make build</>
    <dim>[time]</><cyan> [W0:login] </>✦ Done.
    <dim>[time]</><cyan> [W0:login] </><dim>⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25</>
    <dim>[time]</><cyan> [W0:login] </><green>Check passed in [duration]: sh test.sh</>
    <dim>[time]</><cyan> [W0:login] </><green>Passed S2 (2/2)</>
    <dim>[time]</><cyan> [W0:login] </>Gate: testing a merge with main at [commit]
    <dim>[time]</><cyan> [W0:login] </><dim>Check skipped, it already passed on the same files: sh test.sh</>
    <dim>[time]</><cyan> [W0:login] </><bold green>Landed on main as [commit]; archived in .ralph/archive/[date]/prd-login~done</>
    <dim>[time]</><cyan> [W0:search] </>Working on ralph-search, 0/2 stories passed
    <dim>[time]</><cyan> [W0:search] </><green>Setup passed in [duration]: echo ready</>
    <dim>[time]</><cyan> [W0:search] </><bold>Iteration 1/3: S1 Story 1 (claude)</>
    <dim>[time]</><cyan> [W0:search] </>✦ Starting on S1.
    <dim>[time]</><cyan> [W0:search] </><dim>▸ Bash     make build</>
    <dim>[time]</><cyan> [W0:search] </>✦ Done.
    <dim>[time]</><cyan> [W0:search] </><dim>⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25</>
    <dim>[time]</><cyan> [W0:search] </><green>Check passed in [duration]: sh test.sh</>
    <dim>[time]</><cyan> [W0:search] </><green>Passed S1 (1/2)</>
    <dim>[time]</><cyan> [W0:search] </><bold>Iteration 2/3: S2 Story 2 (claude)</>
    <dim>[time]</><cyan> [W0:search] </>✦ Starting on S2.
    <dim>[time]</><cyan> [W0:search] </><dim>▸ Bash     make build</>
    <dim>[time]</><cyan> [W0:search] </>✦ Done.
    <dim>[time]</><cyan> [W0:search] </><dim>⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25</>
    <dim>[time]</><cyan> [W0:search] </><red>Check failed in [duration] (exit 1): sh test.sh</>
    <dim>[time]</><cyan> [W0:search] </><dim>· expected 4, got 5</>
    <dim>[time]</><cyan> [W0:search] </>The checks failed, so these stories stay open: S2
    <dim>[time]</><cyan> [W0:search] </><bold>Iteration 3/3: S2 Story 2 (claude)</>
    <dim>[time]</><cyan> [W0:search] </>✦ Starting on S2.
    <dim>[time]</><cyan> [W0:search] </><dim>▸ Bash     make build</>
    <dim>[time]</><cyan> [W0:search] </>✦ Done.
    <dim>[time]</><cyan> [W0:search] </><dim>⏱ [duration] │ 2 turns │ 1000 tokens in, 50 out │ $0.25</>
    <dim>[time]</><cyan> [W0:search] </><red>Check failed in [duration] (exit 1): sh test.sh</>
    <dim>[time]</><cyan> [W0:search] </><dim>· expected 4, got 5</>
    <dim>[time]</><cyan> [W0:search] </>The checks failed, so these stories stay open: S2
    <dim>[time]</><cyan> [W0:search] </>Running the same check on main, without this PRD's changes
    <dim>[time]</><cyan> [W0:search] </><green>Setup passed in [duration]: echo ready</>
    <dim>[time]</><cyan> [W0:search] </><green>Check passed in [duration]: sh test.sh</>
    <dim>[time]</><cyan> [W0:search] </><red>Now ~failed: reached the iteration limit (3) before finishing S2: the check `sh test.sh` failed (exit 1)</>
    <dim>[time]</><dim> [ralphd] </>Nothing more to start: 1 done, 1 not done
    <dim>[time]</><dim> [ralphd] </>Stopped (nothing more to do): 1 done, 1 not done
    ");
}

#[test]
fn the_prompt_after_a_red_check() {
    let p = one_landed_and_one_failed();
    let _filters = hide_varying_text(&p);
    assert_snapshot!(stdout_of(&p, &["prompt", "search"]), @r#"
    This is another attempt at the story S2. An agent has worked on it before, and the story is still open.
    What that agent committed is on this branch (`git log main..HEAD`), so continue from there.
    "What went wrong last time", below, says what failed. Read that first.

    You are one of a series of agents working through a plan, unattended. You remember nothing of the
    agents before you and nobody will answer questions, so the repository and the notes file are all you
    have, and all that the next agent will have. Your job is the one story below.

    1. Read the notes file, then the project's own guidance (CLAUDE.md, AGENTS.md, README or similar).
    2. Search before you write. Part of the story may exist already, and the project probably has a helper
       or a pattern for it. Earlier attempts at this story may be in `git log`.
    3. Implement the story completely, until every acceptance criterion is met. No placeholders, no stubs,
       no TODO in place of the work. Leave the other stories and unrelated code alone.
    4. Add or update tests that would fail without your change. Run the checks listed below, and fix what
       they find. Never weaken, skip or delete a test or a check to get it to pass.
    5. Commit on the current branch, as "Commits" below says. Don't switch branches, rewrite earlier commits
       or push. Whatever you leave uncommitted is committed for you, so remove scratch files.
    6. Only if the story is really finished, set its `"passes"` to `true` in the PRD file. Change nothing
       else there.
    7. Append to the notes file: what you did, what you learned about this codebase, and what the next
       agent should know or avoid. Keep facts that every later story needs under `## Codebase Patterns`, at
       its top.

    If you cannot finish, leave `"passes"` false and write down how far you got and what you would try
    next. That is a useful result; a false mark is not, because the checks run again after you finish.

    If only a person can unblock the work (a missing credential, requirements that contradict each
    other), say why, and end your final message with a line that contains only `RALPH_BLOCKED`.

    ## Your story

    S2: Story 2

    Do part 2.

    Acceptance criteria:
    - Part 2 works

    ## This branch's plan: scratch

    A test.

    The stories of the plan:

    - S1 (done): Story 1
    - S2 (open): Story 2

    ## Where things are

    - The PRD file: .ralph/prd-search~running.json
    - The notes file: .ralph/progress-search.txt
    - The report file: .ralph/report.json

    Git ignores the files in `.ralph/` above, so you only save them. Changes to these paths are undone: the rest of .ralph/.

    ## Your sandbox

    - You are on the owner's own machine. Change nothing outside this folder.
    - You are stopped after 1h, or after 15m without any output. Programs that you leave running are stopped.
    - Files named `.env*` are hidden from you, except examples.
    - Setup has run already. Run it again only if you change what it installs:

          echo ready

    ## Checks

    These run from the repository's root after you finish. Your work counts only if they pass.

        sh test.sh

    If the plan requires a change to an existing test or check, make it, and give the reason in the commit
    message. Such changes are found, and are compared with the plan. If you think that a test is wrong and the
    plan does not say so, do not change it and do not work around it. Name the test, say why it is wrong, and end
    with `RALPH_BLOCKED`. The owner then decides, and your work is kept.

    ## Commits

    Write each subject as this repository does, and say what changed. Do not add the id of a story, unless the
    repository's own subjects have such ids. These are recent ones:

        Write test.sh
        Write README.md

    ## What went wrong last time

    ralphd found that the check `sh test.sh` failed (exit 1). The end of its output:

        expected 4, got 5

    ## Your report

    Before you finish, write one JSON object to .ralph/report.json. The owner reads it to decide about this change.

    - "summary": what you changed in this run, in one or two plain sentences. Earlier summaries are kept.
    - "caveats": a list with a short sentence for each thing that you assumed, or could not verify. It may be
      empty. Leave out what the checks prove.

    Begin now.
    "#);
}

/// What `doctor` prints when it finds a problem, with a placeholder for the free disk space.
#[track_caller]
fn doctors_problems(p: &Project) -> String {
    let report = p.run(&["doctor"]).exits(1).stdout;
    Regex::new(r"[\d.]+ GiB").unwrap().replace(&report, "[size]").into_owned()
}

#[test]
fn doctor_gives_a_cause_and_a_fix_for_each_problem() {
    let p = Project::new();
    let _filters = hide_varying_text(&p);
    p.config("workers = 1\nchecks.fast = ['no-such-linter .']\nsetup.copy = ['.env']\nagent.command = ['./gone']");
    assert_snapshot!(doctors_problems(&p), @r#"
    ok       config       .ralph/config.toml
    ok       repository   [root]/repo, landing on main
    warning  setup        setup.copy lists .env, which does not exist
                          fix: create it, or remove it from the list
    ok       credentials  command: none (the command uses its own)
    ok       checks       1 command
    ok       guard        with tool = "command", a branch that weakens the tests is reported and still lands; guard.mode = "hold" stops it
    warning  checks       they have never passed in the sandbox
                          fix: run `ralphd check --sandbox --full`, which does not start an agent
    ok       linters      no known linter scans .ralph/worktrees
    ok       disk         [size] free
    warning  runtime      the host runtime has no isolation: agents can change anything that you can
                          fix: use runtime = "docker" if you can
    PROBLEM  agent        there is no `./gone` on this machine
                          fix: check agent.command; if it is a path, the file must be committed or mounted
    PROBLEM  checks       a command needs `no-such-linter`, which is not installed on this machine
                          fix: install it

    2 problems, 3 warnings
    "#);

    p.config("merge.target = 'trunk'");
    assert_snapshot!(doctors_problems(&p), @r#"
    ok       config       .ralph/config.toml
    PROBLEM  repository   merge.target is `trunk`, but there is no such branch
                          fix: create it, or change the setting
    ok       credentials  command: none (the command uses its own)
    ok       checks       1 command
    ok       guard        with tool = "command", a branch that weakens the tests is reported and still lands; guard.mode = "hold" stops it
    warning  checks       they have never passed in the sandbox
                          fix: run `ralphd check --sandbox --full`, which does not start an agent
    ok       linters      no known linter scans .ralph/worktrees
    ok       disk         [size] free
    warning  runtime      the host runtime has no isolation: agents can change anything that you can
                          fix: use runtime = "docker" if you can

    1 problem, 2 warnings
    "#);

    p.drop_file("config.toml", "wrokers = 1");
    assert_snapshot!(doctors_problems(&p), @"
    PROBLEM  config       [root]/repo/.ralph/config.toml:1:1: unknown key `wrokers`
                          fix: did you mean `workers`?

    1 problem, 0 warnings
    ");
}
