//! GitHub's REST API through `gh api`, which holds the login.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gh::gh_output;
use crate::error::Problem;
use crate::json_file::{read_json, write_json};
use crate::layout::Layout;
use crate::text::{one_line, shorten};

const ALLOW_ESCAPES: &str = "--allow-escape-sequences";
const MAX_PAGES: usize = 200;
const MAX_HEADERS: usize = 256;
/// The wait after a rate limit for which GitHub names no time.
const DEFAULT_WAIT_SECONDS: i64 = 60;
/// GitHub resets its limits every hour.
const MAX_WAIT_SECONDS: i64 = 3660;

#[derive(Debug, thiserror::Error)]
#[error("GitHub's rate limit is reached until {until:.0}")]
pub struct RateLimited {
    pub until: Timestamp,
}

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct RequestRefused {
    pub status: u16,
    problem: Problem,
}

/// `None` if GitHub does not have the thing, or does not show it to this login.
pub fn if_visible<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.downcast_ref::<RequestRefused>().is_some_and(|it| matches!(it.status, 403 | 404 | 410)) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl RequestRefused {
    fn new(method: &str, path: &str, response: &Response) -> Self {
        let status = response.status;
        let endpoint = path.split('?').next().unwrap_or_default();
        let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
        let message = one_line(body["message"].as_str().unwrap_or("no reason given"));
        let cause = format!("GitHub answered {status} to {method} {endpoint}: {}", shorten(&message, 200));
        let problem = match status {
            401 => Problem::new(cause, "run `gh auth login`"),
            403 | 404 => Problem::new(
                cause,
                "check that github.repo is correct, and that `gh auth status` shows a login that can write issues",
            ),
            _ => Problem::without_hint(cause),
        };
        Self { status, problem }
    }
}

/// A repository on GitHub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepoAddress {
    /// `None` stands for gh's default host.
    pub host: Option<String>,
    /// `owner/name`, or the placeholders that gh fills in from the git remotes.
    pub name: String,
}

impl RepoAddress {
    pub fn parse(setting: Option<&str>) -> Result<Self> {
        let Some(text) = setting else { return Ok(Self { host: None, name: "{owner}/{repo}".to_owned() }) };
        let bare = text.trim().trim_start_matches("https://").trim_end_matches('/').trim_end_matches(".git");
        let parts: Vec<&str> = bare.split('/').collect();
        let is_name = |part: &&str| {
            !part.trim_matches('.').is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_valid = parts.iter().all(is_name);
        match parts[..] {
            [owner, name] if is_valid => Ok(Self { host: None, name: format!("{owner}/{name}") }),
            [host, owner, name] if is_valid => {
                Ok(Self { host: Some(host.to_owned()), name: format!("{owner}/{name}") })
            }
            _ => bail!(Problem::new(
                format!("`{text}` is not a repository"),
                "write it like \"owner/name\" or \"host/owner/name\"",
            )),
        }
    }
}

impl RepoAddress {
    /// The repository and the number in the address of a pull request.
    pub fn of_pull_request(url: &str) -> Option<(Self, u64)> {
        let (repository, number) = url.trim_end_matches('/').rsplit_once("/pull/")?;
        let address = Self::parse(Some(repository)).ok().filter(|address| address.host.is_some())?;
        Some((address, number.parse().ok()?))
    }

    pub fn owner(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// The value for gh's `--repo`. It is `None` if gh has to find the repository itself.
    pub fn for_gh(&self) -> Option<String> {
        let host = self.host.as_ref().map(|host| format!("{host}/")).unwrap_or_default();
        (!self.name.contains('{')).then(|| format!("{host}{}", self.name))
    }
}

#[derive(Deserialize)]
pub struct Issue {
    /// The id stays the same when the repository is renamed.
    #[serde(default)]
    pub id: u64,
    pub number: u64,
    #[serde(default)]
    pub title: String,
    pub repository_url: Option<String>,
    #[serde(default)]
    pub html_url: String,
    /// Set if this is a pull request. GitHub lists those among the issues.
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
    headers: Vec<(String, String)>,
    body: String,
}

impl Response {
    /// Reads what `gh api --include` prints.
    fn parse(output: &str) -> Option<Self> {
        // gh prints a status line such as "HTTP/2.0 200 OK", and httparse accepts only HTTP/1.
        let (status_line, rest) = output.split_once('\n')?;
        let status = status_line.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;

        let mut buffer = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let parsed = httparse::parse_headers(rest.as_bytes(), &mut buffer).ok()?;
        let httparse::Status::Complete((body_start, headers)) = parsed else { return None };
        let headers = headers
            .iter()
            .map(|header| (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned()))
            .collect();
        Some(Self { status, headers, body: rest.get(body_start..)?.to_owned() })
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The query of the link to the next page. The rest of the link is not used, so that a response cannot
    /// send a request to another address.
    fn next_page_query(&self) -> Option<&str> {
        let link = self.header("link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
        let (url, _) = link.split_once('>')?;
        let (_, query) = url.split_once('?')?;
        Some(query)
    }

    /// How long to wait before the next request, if GitHub refused this one because of a rate limit.
    fn rate_limit_wait(&self) -> Option<SignedDuration> {
        if !matches!(self.status, 403 | 429) {
            return None;
        }
        let number = |name| self.header(name)?.parse::<i64>().ok();
        let seconds = if let Some(seconds) = number("retry-after") {
            seconds
        } else if number("x-ratelimit-remaining") == Some(0)
            && let Some(reset) = number("x-ratelimit-reset")
        {
            reset.saturating_sub(Timestamp::now().as_second()).saturating_add(1)
        } else if self.status == 429 || self.body.to_lowercase().contains("rate limit") {
            DEFAULT_WAIT_SECONDS
        } else {
            return None;
        };
        Some(SignedDuration::from_secs(seconds.clamp(1, MAX_WAIT_SECONDS)))
    }
}

pub struct Api<'a> {
    pub layout: &'a Layout,
    pub address: &'a RepoAddress,
}

impl Api<'_> {
    /// The file that says when the rate limit ends. With it, ralphd does not ask too early after a restart.
    fn rate_limit_file(&self) -> PathBuf {
        self.layout.state().join("github-rest.json")
    }

    async fn request(&self, method: &str, path: &str, body: Option<Value>) -> Result<Response> {
        let limited_until: Option<Timestamp> = read_json(&self.rate_limit_file()).unwrap_or_default();
        if let Some(until) = limited_until
            && until > Timestamp::now()
        {
            bail!(RateLimited { until });
        }
        let path = format!("repos/{}/{path}", self.address.name);
        let mut args = vec!["api", "--include", "--method", method, &path];
        if let Some(host) = &self.address.host {
            args.extend(["--hostname", host]);
        }
        if body.is_some() {
            args.extend(["--input", "-"]);
        }
        let input = body.map(|body| body.to_string()).unwrap_or_default();
        let mut output = gh_output(self.layout.root(), &args, &input).await?;
        // Newer versions of gh print a coloured log only with this flag, and older ones do not know it.
        if method == "GET" && String::from_utf8_lossy(&output.stderr).contains(ALLOW_ESCAPES) {
            args.push(ALLOW_ESCAPES);
            output = gh_output(self.layout.root(), &args, &input).await?;
        }
        let Some(response) = Response::parse(&String::from_utf8_lossy(&output.stdout)) else {
            bail!("gh failed: {}", shorten(&one_line(String::from_utf8_lossy(&output.stderr).trim()), 400));
        };
        if let Some(wait) = response.rate_limit_wait() {
            let until = Timestamp::now() + wait;
            write_json(&self.rate_limit_file(), &until)?;
            bail!(RateLimited { until });
        }
        if response.status >= 300 {
            bail!(RequestRefused::new(method, &path, &response));
        }
        Ok(response)
    }

    pub async fn send(&self, method: &str, path: &str, body: Value) -> Result<()> {
        self.request(method, path, Some(body)).await?;
        Ok(())
    }

    pub async fn text(&self, path: &str) -> Result<String> {
        Ok(self.request("GET", path, None).await?.body)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_str(&self.text(path).await?)
            .with_context(|| format!("cannot read GitHub's answer about {path}"))
    }

    /// Reads every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, filters: &[(&str, &str)]) -> Result<Vec<T>> {
        let mut query = form_urlencoded::Serializer::new(String::new())
            .append_pair("per_page", "100")
            .extend_pairs(filters)
            .finish();
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let response = self.request("GET", &format!("{path}?{query}"), None).await?;
            let page: Vec<T> = serde_json::from_str(&response.body)
                .with_context(|| format!("cannot read GitHub's answer about {path}"))?;
            items.extend(page);
            match response.next_page_query() {
                Some(next) => next.clone_into(&mut query),
                None => return Ok(items),
            }
        }
        bail!("GitHub's list of {path} has more than {MAX_PAGES} pages")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_is_read_as_gh_prints_it() {
        let output = "HTTP/2.0 200 OK\nLink: <https://example.com/issues?page=2>; rel=\"next\"\r\nVary: \r\n\r\n[]";
        let response = Response::parse(output).unwrap();
        assert_eq!(response.status, 200);
        assert_eq!(response.next_page_query(), Some("page=2"));
        assert_eq!(response.body, "[]");
        assert!(Response::parse("").is_none());
    }
}
