//! Parsing the output of agent CLIs: recordings of the real ones, and unusual output from others.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ralphd::agent::{Activity, Ending, Outcome, Reader, Report, ends_with_sentinel, reader_in};
use ralphd::config::Tool;
use ralphd::sandbox::runner::Stream::{self, Stderr, Stdout};

const SENTINEL: &str = "<promise>COMPLETE</promise>";
const TOOLS: [Tool; 6] = [Tool::Claude, Tool::Codex, Tool::Opencode, Tool::Pi, Tool::Amp, Tool::Command];
const RESULT: &str = r#"{"type":"result","subtype":"success","is_error":false,"result":"Done.","total_cost_usd":0.5}"#;

/// When the streams were recorded.
fn now() -> Timestamp {
    "2026-12-25T11:20:00Z".parse().unwrap()
}

fn exit(code: i32) -> Ending {
    Ending { code, stopped: false, changed: false, now: now() }
}

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/streams")
}

fn recording(name: &str) -> String {
    fs::read_to_string(folder().join(name)).unwrap_or_default()
}

fn feed(reader: &mut dyn Reader, stream: Stream, text: &str) -> Vec<Activity> {
    let mut shown = Vec::new();
    for line in text.lines() {
        reader.line(stream, line, &mut |activity| shown.push(activity));
    }
    shown
}

fn read(tool: Tool, stream: Stream, text: &str, ending: Ending) -> Report {
    let mut reader = reader_in(tool, TimeZone::UTC);
    feed(&mut *reader, stream, text);
    reader.finish(ending)
}

type Row<'a> = HashMap<&'a str, &'a str>;

fn replay(row: &Row) -> Report {
    let tool = row["agent"].trim_end_matches("-1").parse().unwrap();
    let zone = row["note"].strip_prefix("TZ=").map_or(TimeZone::UTC, |name| TimeZone::get(name).unwrap());
    let mut reader = reader_in(tool, zone);
    for (stream, extension) in [(Stderr, "stderr"), (Stdout, "jsonl")] {
        feed(&mut *reader, stream, &recording(&format!("{}/{}.{extension}", row["agent"], row["case"])));
    }
    let code = match row["exit"].strip_prefix("signal:") {
        Some(signal) => 128 + signal.parse::<i32>().unwrap(),
        None => row["exit"].parse().unwrap(),
    };
    reader.finish(Ending {
        stopped: row["case"].starts_with("sig") || row["note"].contains("SIGTERM sent"),
        ..exit(code)
    })
}

fn expected_outcome(row: &Row) -> Outcome {
    let until = match row["reset_at"].strip_prefix('+') {
        Some(wait) => Some(now() + wait.parse::<jiff::SignedDuration>().unwrap()),
        None => row["reset_at"].parse().ok().map(|second| Timestamp::from_second(second).unwrap()),
    };
    match row["class"] {
        "success" => Outcome::Success,
        "rate_limited" => Outcome::RateLimited { until },
        "overloaded" => Outcome::Overloaded,
        "network" => Outcome::Network,
        "auth" => Outcome::Auth,
        "billing" => Outcome::Billing,
        "bad_model" => Outcome::BadModel,
        "context_overflow" => Outcome::ContextOverflow,
        "cap_reached" => Outcome::CapReached,
        "startup_error" => Outcome::StartupError,
        "killed" => Outcome::Killed,
        class => panic!("unknown class {class}"),
    }
}

#[test]
fn every_recording_reads_as_the_index_says() {
    let index = recording("index.tsv");
    let (header, rows) = index.split_once('\n').unwrap();
    let mut listed = BTreeSet::new();
    for line in rows.lines() {
        let row: Row = header.split('\t').zip(line.split('\t')).collect();
        let name = format!("{}/{}.jsonl", row["agent"], row["case"]);
        let report = replay(&row);
        let tokens = |column: &str| row[column].parse().unwrap_or(0);
        let micros = |cost: f64| (cost * 1e6).round();

        assert_eq!(report.outcome, expected_outcome(&row), "{name}: {report:?}");
        assert_eq!(report.final_text, row["final_text"].replace("\\n", "\n"), "{name}");
        assert_eq!(ends_with_sentinel(&report.final_text, SENTINEL), row["sentinel"] == "yes", "{name}");
        assert_eq!(report.usage.input_tokens, tokens("input_tokens"), "{name}");
        assert_eq!(report.usage.output_tokens, tokens("output_tokens"), "{name}");
        assert_eq!(report.usage.cost_usd.map(micros), row["cost_usd"].parse().ok().map(micros), "{name}");
        assert!(report.error.contains(row["error"].trim()), "{name}: {}", report.error);
        assert_eq!(report.error.is_empty(), report.outcome == Outcome::Success, "{name}");
        listed.insert(folder().join(name));
    }
    let files = fs::read_dir(folder()).unwrap().flat_map(|agent| fs::read_dir(agent.unwrap().path())).flatten();
    let files = files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "jsonl");
    assert_eq!(files.collect::<BTreeSet<_>>(), listed);
}

#[test]
fn each_message_and_tool_call_is_shown_once_and_the_result_comes_last() {
    for tool in [Tool::Claude, Tool::Codex, Tool::Opencode, Tool::Pi] {
        let mut reader = reader_in(tool, TimeZone::UTC);
        let text = recording(&format!("{tool}/success.jsonl"));
        let mut shown = Vec::new();
        for line in text.lines() {
            assert!(!reader.has_result(), "{tool} before {line}");
            shown.extend(feed(&mut *reader, Stdout, line));
        }
        assert!(reader.has_result(), "{tool}");
        let [Activity::Message(first), Activity::Tool { detail, .. }, Activity::Message(last)] = &shown[..] else {
            panic!("{tool} showed {shown:?}");
        };
        assert_eq!(first, "I will create the file.");
        assert!(detail.contains("git add hello.txt") && last.ends_with(SENTINEL), "{tool} showed {shown:?}");
    }
}

#[test]
fn a_plain_limit_message_counts_whatever_the_exit_code() {
    let until = Some("2026-12-25T15:00:00Z".parse().unwrap());
    for tool in TOOLS {
        for (stream, code) in [(Stdout, 0), (Stdout, 1), (Stderr, 0), (Stderr, 1)] {
            let limit =
                read(tool, stream, "\x1b[31mYou've hit your limit · resets 5pm (Europe/Vilnius)\x1b[0m", exit(code));
            assert_eq!(limit.outcome, Outcome::RateLimited { until }, "{tool}");
            let login = read(tool, stream, "Failed to authenticate: OAuth session expired", exit(code));
            assert_eq!(login.outcome, Outcome::Auth, "{tool}");
        }
    }
}

#[test]
fn the_words_of_the_model_and_of_tools_are_never_trouble() {
    let limit = "You've hit your usage limit. API Error: 401";
    for tool in [Tool::Claude, Tool::Codex, Tool::Opencode, Tool::Pi] {
        let text =
            recording(&format!("{tool}/success.jsonl")).replace("Committed hello.txt.", limit).replace("[main", limit);
        assert_eq!(read(tool, Stdout, &text, exit(0)).outcome, Outcome::Success, "{tool}");
        assert_eq!(read(tool, Stdout, &text, exit(1)).outcome, Outcome::Failed, "{tool}");
    }
    let cut = format!(r#"{{"type":"user","content":"Error: {limit}"#);
    assert_eq!(read(Tool::Claude, Stdout, &cut, exit(0)).outcome, Outcome::Success);
}

#[test]
fn an_error_in_a_result_of_subtype_success_fails_and_keeps_its_cost() {
    let text = RESULT.replace("false", "true").replace("Done.", "API Error: 400 due to tool use concurrency issues.");
    let report = read(Tool::Claude, Stdout, &text, exit(0));
    assert_eq!((report.outcome, report.usage.cost_usd), (Outcome::Failed, Some(0.5)));
}

#[test]
fn a_result_survives_our_own_interrupt() {
    let text = format!("{RESULT}\n{}", recording("claude/sigint_in_tool.jsonl"));
    assert_eq!(read(Tool::Claude, Stdout, &text, Ending { stopped: true, ..exit(0) }).outcome, Outcome::Success);
}

#[test]
fn unknown_events_odd_types_and_half_an_emoji_spoil_nothing() {
    let text = r#"{"type":"later","message":7}
        [1, 2]
        {"type":"assistant","message":"new"}
        {"type":"result","usage":[],"num_turns":"3","total_cost_usd":null,"result":"cut \ud83d\nhere"}"#;
    let report = read(Tool::Claude, Stdout, text, exit(0));
    assert_eq!((report.outcome, report.turns, report.usage.cost_usd), (Outcome::Success, Some(3), None));
    assert!(report.final_text.starts_with("cut ") && report.final_text.ends_with("\nhere"));
}

#[test]
fn amp_gives_its_error_in_a_field_of_its_own() {
    let text = r#"{"type":"result","subtype":"error_during_execution","is_error":true,"error":"Out of credits"}"#;
    let report = read(Tool::Amp, Stdout, text, exit(1));
    assert_eq!((report.outcome, report.error.as_str()), (Outcome::Billing, "Out of credits"));
}

#[test]
fn endless_compaction_counts_as_a_result_so_that_it_is_stopped() {
    let mut reader = reader_in(Tool::Opencode, TimeZone::UTC);
    let text = recording("opencode/prompt_too_long.jsonl");
    feed(&mut *reader, Stdout, &text.lines().take(5).collect::<Vec<_>>().join("\n"));
    assert!(!reader.has_result());
    feed(&mut *reader, Stdout, &text);
    assert!(reader.has_result());
}

#[test]
fn a_command_is_judged_by_its_exit_code_and_last_line() {
    let changed = |code| Ending { changed: true, ..exit(code) };
    for (text, ending, outcome) in [
        ("You've hit your limit", changed(0), Outcome::Success),
        ("You've hit your limit", changed(1), Outcome::Failed),
        ("You've hit your limit\nis the new banner.", exit(0), Outcome::Success),
        ("You've hit your limit", changed(75), Outcome::RateLimited { until: None }),
        ("later, please", exit(75), Outcome::Overloaded),
        ("connection refused", exit(75), Outcome::Network),
        ("sh: agent: not found", exit(127), Outcome::StartupError),
        ("", exit(137), Outcome::Killed),
    ] {
        assert_eq!(read(Tool::Command, Stdout, text, ending).outcome, outcome, "{text}");
    }
}

#[test]
fn only_the_end_of_a_long_final_message_is_kept() {
    let text = "日本語\n".repeat(50_000) + SENTINEL;
    let kept = read(Tool::Command, Stdout, &text, exit(0)).final_text;
    assert!(kept.len() <= 64 << 10 && ends_with_sentinel(&kept, SENTINEL));
    assert!(!ends_with_sentinel(&format!("I will not say {SENTINEL}"), SENTINEL));
    assert!(!ends_with_sentinel(&format!("{SENTINEL}\nor not"), SENTINEL));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_stream_still_gets_a_verdict(
        tool in prop::sample::select(&TOOLS[..4]),
        case in prop::sample::select(&["success", "usage_limit", "rate_limit_429"][..]),
        number in "-?[0-9]{1,25}(e[0-9]{1,3})?|null|\\[\\]",
        cut in any::<prop::sample::Index>(),
    ) {
        let text = recording(&format!("{tool}/{case}.jsonl")).replace("1000", &number).replace("1798207200", &number);
        let report = read(tool, Stdout, &text[..text.floor_char_boundary(cut.index(text.len() + 1))], exit(1));
        prop_assert!(report.outcome != Outcome::Success && !report.error.is_empty());
    }
}
