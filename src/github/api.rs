//! GitHub's REST API through `gh api`, which holds the login.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gh::gh_output;
use crate::json_file::{read_json, write_json};
use crate::layout::Layout;
use crate::text::{one_line, shorten};

const MAX_PAGES: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("GitHub's rate limit is reached until {until:.0}")]
pub struct RateLimited {
    pub until: Timestamp,
}

#[derive(Debug, thiserror::Error)]
#[error("GitHub answered {status} to {request}: {message}{}", advice(*status))]
pub struct Refused {
    pub status: u16,
    request: String,
    message: String,
}

fn advice(status: u16) -> &'static str {
    match status {
        401 => "; run `gh auth login`",
        403 | 404 => "; see that github.repo is right, and that `gh auth status` shows a login that may write issues",
        _ => "",
    }
}

/// A repository on GitHub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    /// By default, gh's own.
    pub host: Option<String>,
    /// `owner/name`, or the placeholders that gh fills in from the git remotes.
    pub name: String,
}

impl Address {
    pub fn parse(setting: Option<&str>) -> Result<Self> {
        let Some(text) = setting else { return Ok(Self { host: None, name: "{owner}/{repo}".to_owned() }) };
        let bare = text.trim().trim_start_matches("https://").trim_end_matches('/').trim_end_matches(".git");
        let parts: Vec<&str> = bare.split('/').collect();
        let is_name = |part: &&str| {
            !part.trim_matches('.').is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match parts[..] {
            [ref host @ .., owner, name] if host.len() <= 1 && parts.iter().all(is_name) => {
                Ok(Self { host: host.first().map(|host| (*host).to_owned()), name: format!("{owner}/{name}") })
            }
            _ => bail!("`{text}` is not a repository; write it like \"owner/name\" or \"host/owner/name\""),
        }
    }
}

#[derive(Deserialize)]
pub struct Issue {
    /// It outlasts a renaming of the repository.
    #[serde(default)]
    pub id: u64,
    pub number: u64,
    #[serde(default)]
    pub title: String,
    pub repository_url: Option<String>,
    #[serde(default)]
    pub html_url: String,
    /// The list of issues holds pull requests too.
    pub pull_request: Option<Value>,
    #[serde(flatten)]
    pub post: Post,
}

/// An issue's own text, or a comment.
#[derive(Deserialize)]
pub struct Post {
    pub body: Option<String>,
    pub user: Option<User>,
    #[serde(default)]
    pub author_association: String,
    pub updated_at: Option<Timestamp>,
}

impl Post {
    pub fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }

    pub fn author(&self) -> &str {
        self.user.as_ref().map_or("ghost", |user| &user.login)
    }
}

#[derive(Deserialize)]
pub struct User {
    pub login: String,
    #[serde(default, rename = "type")]
    pub kind: String,
}

struct Response {
    status: u16,
    head: String,
    body: String,
}

impl Response {
    fn parse(output: &str) -> Option<Self> {
        let output = output.replace("\r\n", "\n");
        let (head, body) = output.split_once("\n\n").unwrap_or((&output, ""));
        let status = head.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;
        Some(Self { status, head: head.to_owned(), body: body.to_owned() })
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// Only its query is used, so that a request never goes where an answer says.
    fn next_query(&self) -> Option<&str> {
        let link = self.header("link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
        Some(link.split_once('>')?.0.split_once('?')?.1)
    }

    /// How long GitHub wants to be left alone, if that is why it refuses.
    fn rest(&self) -> Option<SignedDuration> {
        let number = |name| self.header(name)?.parse::<i64>().ok();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let until_reset = reset.map(|reset| reset.saturating_sub(Timestamp::now().as_second()).saturating_add(1));
        let unspecified = (self.status == 429 || self.body.to_lowercase().contains("rate limit")).then_some(60);
        let seconds = number("retry-after").or(until_reset).or(unspecified)?;
        matches!(self.status, 403 | 429).then(|| SignedDuration::from_secs(seconds.clamp(1, 3660)))
    }
}

pub struct Api<'a> {
    pub layout: &'a Layout,
    pub address: &'a Address,
}

impl Api<'_> {
    /// Kept on disk, so that a restart does not ask too early either.
    fn rest_file(&self) -> PathBuf {
        self.layout.state().join("github-rest.json")
    }

    async fn request(&self, method: &str, path: &str, body: Option<Value>) -> Result<Response> {
        let rest: Option<Timestamp> = read_json(&self.rest_file()).unwrap_or_default();
        if let Some(until) = rest.filter(|until| *until > Timestamp::now()) {
            return Err(RateLimited { until }.into());
        }
        let path = format!("repos/{}/{path}", self.address.name);
        let mut args = vec!["api", "--include", "--method", method, &path];
        args.extend(self.address.host.iter().flat_map(|host| ["--hostname", host]));
        args.extend(body.iter().flat_map(|_| ["--input", "-"]));
        let output = gh_output(self.layout.root(), &args, &body.map(|it| it.to_string()).unwrap_or_default()).await?;
        let Some(response) = Response::parse(&String::from_utf8_lossy(&output.stdout)) else {
            bail!("gh failed: {}", shorten(&one_line(String::from_utf8_lossy(&output.stderr).trim()), 400));
        };
        if let Some(rest) = response.rest() {
            let until = Timestamp::now() + rest;
            write_json(&self.rest_file(), &until)?;
            return Err(RateLimited { until }.into());
        } else if response.status >= 300 {
            let said: Value = serde_json::from_str(&response.body).unwrap_or_default();
            let message = shorten(&one_line(said["message"].as_str().unwrap_or("no reason given")), 200).into_owned();
            let request = format!("{method} {}", path.split('?').next().unwrap_or_default());
            return Err(Refused { status: response.status, request, message }.into());
        }
        Ok(response)
    }

    pub async fn send(&self, method: &str, path: &str, body: Value) -> Result<()> {
        self.request(method, path, Some(body)).await.map(drop)
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, filters: &[(&str, &str)]) -> Result<Vec<T>> {
        let encode = |text: &str| -> String {
            let byte = |b: u8| if b.is_ascii_alphanumeric() { char::from(b).to_string() } else { format!("%{b:02X}") };
            text.bytes().map(byte).collect()
        };
        let mut query = "per_page=100".to_owned();
        query.extend(filters.iter().map(|(name, value)| format!("&{name}={}", encode(value))));
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let response = self.request("GET", &format!("{path}?{query}"), None).await?;
            let page: Vec<T> = serde_json::from_str(&response.body)
                .with_context(|| format!("cannot read GitHub's answer about {path}"))?;
            items.extend(page);
            match response.next_query() {
                Some(next) => next.clone_into(&mut query),
                None => return Ok(items),
            }
        }
        bail!("GitHub's list of {path} has more than {MAX_PAGES} pages")
    }
}
