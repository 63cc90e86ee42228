//! What each address answers. `docs/reference/interfaces.md` has the JSON routes, which programs rely on.

use std::sync::Mutex;

use anyhow::Result;
use hyper::{Method, StatusCode};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use super::output;
use crate::git::Oid;
use crate::queue::{Found, Queue};
use crate::status::snapshot::{Action, DoneRows, Row, StatusReader};
use crate::sync::lock;
use crate::text::one_line;
use crate::ui::Sources;
use crate::ui::report::{Report, html};

const MAX_DIFF_BYTES: usize = 4 << 20;

pub struct Answer {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
}

impl Answer {
    pub fn error(status: StatusCode, text: &str) -> Self {
        Self { status, ..Self::json(&json!({ "error": text })) }
    }

    fn json(value: &Value) -> Self {
        Self { status: StatusCode::OK, content_type: "application/json", body: format!("{value}\n") }
    }

    fn html(body: String) -> Self {
        Self { status: StatusCode::OK, content_type: "text/html; charset=utf-8", body }
    }
}

/// The body of a request for an action.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Decision {
    text: String,
    comments: Vec<LineComment>,
    head: Option<Oid>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LineComment {
    path: String,
    line: u32,
    #[serde(default)]
    code: String,
    text: String,
}

impl Decision {
    fn note(&self) -> String {
        let comments = self.comments.iter().map(|LineComment { path, line, code, text }| {
            let code = if code.trim().is_empty() { String::new() } else { format!(" (`{}`)", one_line(code.trim())) };
            format!("About {}, line {line}{code}: {}", one_line(path), text.trim())
        });
        let parts: Vec<String> = [self.text.trim().to_owned()].into_iter().chain(comments).collect();
        parts.join("\n\n").trim().to_owned()
    }
}

pub struct Routes {
    sources: Sources,
    since: Timestamp,
    reader: Mutex<StatusReader>,
}

impl Routes {
    pub fn new(sources: Sources, since: Timestamp) -> Self {
        Self { reader: Mutex::new(StatusReader::new(&sources.layout, sources.zone.clone())), sources, since }
    }

    pub fn answer(&self, method: &Method, path: &str, body: &[u8], nonce: &str) -> Answer {
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        let result = match (method, &segments[..]) {
            (&Method::GET, [""]) => self.page(nonce),
            (&Method::GET, ["api", "status"]) => {
                lock(&self.reader).take(DoneRows::All).map(|it| Answer::json(&json!(it)))
            }
            (&Method::GET, ["diff", name]) => self
                .with_row(name, |row| Ok(Answer::html(html::render_diff(&self.sources.diffs(row, MAX_DIFF_BYTES)?)?))),
            (&Method::GET, ["api", "prds", name]) => self.with_row(name, |row| Ok(Answer::json(&describe(row)))),
            (&Method::GET, ["api", "prds", name, "diff"]) => {
                self.with_row(name, |row| Ok(Answer::json(&json!({"files": self.sources.diffs(row, MAX_DIFF_BYTES)?}))))
            }
            (&Method::GET, ["api", "prds", name, "output"]) => self.with_prd(name, |found| {
                Ok(Answer::json(&json!(output::latest(&self.sources.layout.runs(found.slug()))?)))
            }),
            (&Method::POST, ["api", "prds", name, action]) => match action.parse() {
                Ok(action) => self.with_prd(name, |found| Ok(self.act(action, found, body))),
                Err(_) => Ok(Answer::error(StatusCode::NOT_FOUND, "there is no such action")),
            },
            _ => Ok(Answer::error(StatusCode::NOT_FOUND, "there is no such route")),
        };
        result.unwrap_or_else(|error| Answer::error(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}")))
    }

    fn page(&self, nonce: &str) -> Result<Answer> {
        let report = Report::gather(&self.sources.layout, &mut lock(&self.reader), self.since)?;
        Ok(Answer::html(html::render_live(&report, &self.sources, include_str!("page.js"), nonce)?))
    }

    fn with_prd(&self, name: &str, answer: impl FnOnce(&Found) -> Result<Answer>) -> Result<Answer> {
        match Queue::new(&self.sources.layout).find_anywhere(&percent_decode_str(name).decode_utf8_lossy()) {
            Ok(found) => answer(&found),
            Err(error) => Ok(Answer::error(StatusCode::NOT_FOUND, &format!("{error:#}"))),
        }
    }

    fn with_row(&self, name: &str, answer: impl FnOnce(&Row) -> Result<Answer>) -> Result<Answer> {
        self.with_prd(name, |found| {
            let row = lock(&self.reader).row(found)?;
            answer(&row)
        })
    }

    fn act(&self, action: Action, found: &Found, body: &[u8]) -> Answer {
        let decision = match serde_json::from_slice(body) {
            Ok(decision) => decision,
            Err(_) if body.is_empty() => Decision::default(),
            Err(error) => return Answer::error(StatusCode::BAD_REQUEST, &format!("the body cannot be read: {error}")),
        };
        // Two requests must not change one PRD at once.
        let _turn = lock(&self.reader);
        match self.sources.act(action, found, &decision.note(), decision.head) {
            Ok(message) => Answer::json(&json!({ "message": message })),
            Err(error) => Answer::error(StatusCode::CONFLICT, &format!("{error:#}")),
        }
    }
}

/// The row of `status --json`, with the PRD's account.
fn describe(row: &Row) -> Value {
    let mut value = json!(row);
    value["head"] = json!(row.summary.as_ref().and_then(|summary| summary.head));
    value["concerns"] = json!(row.concerns());
    value["summary"] = json!(row.account.summary);
    value["checks"] = json!(row.summary.as_ref().map_or(&[][..], |summary| &summary.checks));
    value
}
