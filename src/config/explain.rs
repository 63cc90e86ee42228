//! Turns an error of the TOML parser into a message that names its cause.

use super::{normalize, values};
use crate::error::Problem;
use crate::text;

const NUMBER_HINT: &str = "write only the number, like 20, without quotes or a unit";

pub fn error(error: &toml::de::Error, source: &str) -> Problem {
    let message = error.message().trim();
    let span = error.span().unwrap_or_default();
    let line_number = source.get(..span.start).unwrap_or_default().matches('\n').count();
    let line = source.lines().nth(line_number).unwrap_or_default();
    if let Some(problem) = values::problem_from_serde(message) {
        return problem;
    }
    match message.split('`').next() {
        Some("unknown field ") => unknown_key(message),
        Some("unknown variant ") => unknown_word("value", message),
        Some("duplicate key") => duplicate(source.get(span).unwrap_or_default(), line),
        _ if message.starts_with("invalid type") => wrong_type(message, line),
        _ => pasted_text(line).unwrap_or_else(|| wrong_type(message, "")),
    }
}

/// The words in backticks. In "unknown field `x`, expected one of `a`, `b`", the first is the user's.
fn quoted_words(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}

fn unknown_key(message: &str) -> Problem {
    let key = quoted_words(message).next().unwrap_or_default();
    let places: Vec<String> = normalize::tables_with(key)
        .into_iter()
        .map(|table| {
            if table.is_empty() {
                "at the top of the file, above the first table".to_owned()
            } else {
                format!("under [{table}]")
            }
        })
        .collect();
    let problem = unknown_word("key", message);
    // `[prices.gpt-5.1]` has the key `1`.
    if key.starts_with(|c: char| c.is_ascii_digit()) {
        Problem::new(problem.cause, "put a name that has a dot in quotes, like [prices.\"gpt-5.1\"]")
    } else if places.is_empty() || has_other_spelling(key, message) {
        problem
    } else {
        Problem::new(format!("{} in this table", problem.cause), format!("it belongs {}", places.join(" or ")))
    }
}

/// Whether the table does have `key`, which then stands there twice, or with one wrong letter.
fn has_other_spelling(key: &str, message: &str) -> bool {
    let key = normalize::fold(key);
    quoted_words(message).skip(1).any(|known| strsim::levenshtein(&key, &normalize::fold(known)) <= 1)
}

fn unknown_word(kind: &str, message: &str) -> Problem {
    let mut quoted = quoted_words(message);
    let word = quoted.next().unwrap_or_default();
    let known: Vec<&str> = quoted.collect();
    let hint = match text::closest(word, known.iter().copied()) {
        Some(suggestion) => format!("did you mean `{suggestion}`?"),
        None => format!("here you can use {}", known.join(", ")),
    };
    Problem::new(format!("unknown {kind} `{word}`"), hint)
}

fn duplicate(key: &str, line: &str) -> Problem {
    let key = text::one_line(key);
    if line.trim_start().starts_with('[') {
        Problem::new(format!("the table [{key}] appears twice"), "put all its keys under one heading")
    } else {
        Problem::new(format!("the key `{key}` appears twice"), "remove one of them")
    }
}

/// What a word processor, a web page or a chat adds to text that is copied from it.
fn pasted_text(line: &str) -> Option<Problem> {
    if line.contains(['“', '”', '„', '‘', '’']) {
        Some(Problem::new("this line has curly quotes", "replace them with straight ones, like \"npm test\""))
    } else if line.contains('\u{a0}') {
        Some(Problem::new("this line has a no-break space", "replace it with a plain space"))
    } else if line.starts_with("```") {
        Some(Problem::new("this line is a Markdown code fence", "remove it, and the one at the end"))
    } else {
        None
    }
}

/// Replaces the name of a Rust type with the word that TOML has for it.
fn wrong_type(message: &str, line: &str) -> Problem {
    let problem = match message.rsplit_once(", expected ") {
        Some((found, "a sequence")) => Problem::new(format!("{found}, expected a list"), r#"write it like ["a", "b"]"#),
        Some((found, "f64")) => Problem::new(format!("{found}, expected a number"), NUMBER_HINT),
        Some((found, "u32" | "u64" | "usize")) => {
            Problem::new(format!("{found}, expected a whole number"), NUMBER_HINT)
        }
        Some((found, name)) if name.starts_with("struct ") => {
            Problem::without_hint(format!("{found}, expected a table"))
        }
        _ => Problem::without_hint(message),
    };
    let key = line.split('=').next().unwrap_or_default();
    if key.contains("fallback") {
        return Problem::new(problem.cause, r#"write it like fallback = [{ tool = "codex" }]"#);
    }
    problem
}
