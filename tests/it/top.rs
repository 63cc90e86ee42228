//! `top` and the foreground daemon, in a real terminal: tmux, on a socket of the test's own.

use unicode_width::UnicodeWidthStr;

use crate::support::*;

struct Terminal<'a>(&'a Project);

impl<'a> Terminal<'a> {
    /// Runs `ralphd <args>` at 80×24, and then says how it ended.
    fn open(project: &'a Project, args: &str) -> Self {
        let command = format!("'{}' {args}; echo \"exit $?\"; read -r _", env!("CARGO_BIN_EXE_ralphd"));
        let terminal = Self(project);
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", &command]);
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("LC_ALL", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.root.join("tmux"));
        String::from_utf8_lossy(&tmux.args(args).output().expect("tmux is missing").stdout).into_owned()
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    #[track_caller]
    fn await_screen(&self, condition: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        let holds = holds_within(DEADLINE, || {
            screen = self.tmux(&["capture-pane", "-p"]);
            condition(&screen)
        });
        assert!(holds, "the screen stayed:\n{screen}");
        screen
    }

    #[track_caller]
    fn shows(&self, words: &[&str]) -> String {
        self.await_screen(|screen| words.iter().all(|word| screen.contains(word)))
    }

    fn has_colour(&self) -> bool {
        self.tmux(&["capture-pane", "-p", "-e", "-S", "-"]).contains('\x1b')
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

/// The column at which each progress bar's count stands.
fn count_columns(screen: &str) -> Vec<usize> {
    screen.lines().filter_map(|line| line.split_once("─ 0/2")).map(|(before, _)| before.width()).collect()
}

#[test]
fn top_fits_its_terminal_with_wide_characters_and_leaves_the_daemon_running() {
    let p = Project::new();
    p.claude("say \"$(printf '語%.0s' $(seq 60)) the end\"; hang");
    p.prd_with("a-日本語のとても長い名前のファイルです", 2, |prd| {
        prd["userStories"][0]["title"] = json!("絵\u{1b}[2J🎉")
    });
    p.prd("b-plain", 2);
    let mut daemon = p.start();
    let terminal = Terminal::open(&p, "top");
    for (width, height) in [(80, 24), (120, 40), (9, 2), (61, 12)] {
        terminal.tmux(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]);
        terminal.await_screen(|screen| {
            let lines = screen.lines().collect::<Vec<_>>();
            let columns = count_columns(screen);
            let is_framed =
                lines.len() == height && lines[0].contains("ralphd") && lines[height - 1].contains("? help");
            let is_aligned = columns.len() == 2 && columns[0] == columns[1];
            let is_whole = screen.contains("the end") && screen.contains("絵🎉") && lines[1].width() == width;
            is_framed && (width < 20 || (is_aligned && is_whole))
        });
    }
    terminal.press(&["q"]);
    assert_eq!(terminal.shows(&["exit 0"]).trim(), "exit 0", "the screen is given back as it was");
    assert!(daemon.is_running());
    daemon.stop();
}

#[test]
fn top_scrolls_searches_and_steers() {
    let p = Project::new();
    p.config("workers = 1");
    p.claude("for n in $(seq 100); do say \"$RALPH_SLUG says $n.\"; done; await go; finish_story; result 0.5");
    p.prd("a", 1);
    let daemon = p.start();
    let terminal = Terminal::open(&p, "top");
    terminal.shows(&["a says 100."]);
    terminal.press(&["PageUp"]);
    terminal.await_screen(|screen| screen.contains("a says 75.") && !screen.contains("a says 100."));
    terminal.press(&["/", "SAYS 17.", "Enter"]);
    terminal.shows(&["a says 17.", "Match 1 of 1"]);
    terminal.press(&["Tab"]);
    terminal.shows(&["[details]", "Stories (0/1 passed)"]);

    p.prd("b", 1);
    terminal.press(&["BTab", "+"]);
    terminal.shows(&["2/2 slots busy", "W1 agent"]);
    terminal.press(&["Down", "c"]);
    terminal.shows(&["Cancel b?"]);
    terminal.press(&["n", "p"]);
    terminal.shows(&["queue paused"]);
    p.assert_state("b", "running");
    terminal.press(&["c", "y"]);
    terminal.shows(&["◌ draft", "Cancelled: "]);
    terminal.press(&["r"]);
    p.await_state("b", "ready");
    p.raise("go");
    terminal.press(&["p"]);
    terminal.shows(&["2 done", "Landed on main"]);
    daemon.stop();
    terminal.shows(&["not running"]);
}

#[test]
fn top_takes_a_mornings_decisions_without_a_daemon() {
    let p = Project::new();
    p.config("merge.approval_paths = ['a-*', 'b-*']");
    p.agent("is c && { echo 'RALPH_BLOCKED: Red or blue?'; exit; }; account 'Adds it.' 'Untried.'; finish_story");
    for slug in ["a", "b", "c", "d"] {
        p.prd(slug, 1);
    }
    p.once().exits(1);
    // What an earlier daemon has finished can still be undone.
    p.once().exits(0);
    let terminal = Terminal::open(&p, "top");
    terminal.shows(&["a approve", "x reject"]);
    terminal.press(&["d"]);
    terminal.shows(&["caveat  Untried.", "+a S1"]);
    terminal.press(&["a", "y"]);
    terminal.shows(&["Approved a", "+b S1"]);
    terminal.press(&["x", "Use tabs, quickly", "Enter"]);
    terminal.shows(&["goes back to an agent"]);
    terminal.shows(&["Red or blue?", "ralphd answer c"]);
    terminal.press(&["a"]);
    terminal.shows(&["cannot approve c"]);
    terminal.press(&["w", "Blue", "Enter"]);
    terminal.shows(&["with your answer", "3 ready"]);
    terminal.press(&["Down", "Down", "Down", "u"]);
    terminal.shows(&["Undo d?"]);
    terminal.press(&["y"]);
    terminal.shows(&["undo-d"]);
    p.agent("if is fix; then work; commit; else finish_story; fi");
    p.once().exits(1);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "c-S1.txt"]);
    assert_mentions(&(p.prompt("b", 2) + &p.prompt("c", 2)), &["Use tabs, quickly", "Blue"]);
}

#[test]
fn the_foreground_daemon_shows_progress_and_ends_with_a_summary() {
    let p = Project::new();
    p.agent("is bad && exit 1; is S2 && await go; finish_story");
    p.prd("bad", 1);
    p.prd("good", 2);
    let terminal = Terminal::open(&p, "--once");
    terminal.shows(&["━━━─── 1/2", "1 running · 1 failed"]);
    p.raise("go");
    terminal.shows(&["landed on main as", "ralphd retry bad", "1 done in", "exit 1"]);
    let everything = terminal.tmux(&["capture-pane", "-p", "-S", "-"]);
    assert!(!everything.contains("1 running"), "progress was left behind:\n{everything}");
    assert!(terminal.has_colour());
}

#[test]
fn the_foreground_daemon_is_plain_in_a_pipe_and_under_no_color() {
    let p = Project::new();
    p.prd("piped", 1);
    let piped = p.once().exits(0).says(&["Landed"]).stdout;
    assert!(piped.lines().all(|line| p.log().contains(line)), "{piped}");
    p.prd("a", 1);
    p.env("NO_COLOR", "1");
    let terminal = Terminal::open(&p, "--once");
    terminal.shows(&["Landed", "exit 0"]);
    assert!(!terminal.has_colour());
}
