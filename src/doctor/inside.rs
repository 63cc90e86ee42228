//! What only a sandbox can tell: the agent's version, the way to the model, the programs that commands need.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::project::{self, Start};
use super::{Findings, Subject};
use crate::agent::Access;
use crate::config::{RuntimeKind, Tool};
use crate::control;
use crate::events::{Events, Purpose};
use crate::sandbox::{self, scratch::ScratchSandbox};
use crate::text::{plain, shorten};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_OUTPUT: usize = 64 << 10;
const PROXIES: [&str; 6] = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"];

/// git is the one HTTP client that every image has. It sends no credentials here.
const KNOCK: &str = r#"LC_ALL=C GIT_TERMINAL_PROMPT=0 GIT_ASKPASS= SSH_ASKPASS= \
exec git -c credential.helper= -c http.followRedirects=false ls-remote -- "$1""#;
/// What git says when a server did answer.
const ANSWERS: [&str; 4] = ["returned error:", "' not found", "could not read Username", "not valid"];
const MISSING: &str = r#"for program; do command -v "$program" >/dev/null || echo "$program"; done"#;

pub(super) async fn examine(
    subject: &Subject,
    start: &Start,
    access: Option<&Access>,
    stop: &CancellationToken,
    found: &mut Findings,
) {
    let Subject { repo, layout, config, .. } = subject;
    let examined = async {
        control::open_store(layout)?;
        let runtime = sandbox::open(repo, layout, &start.identity, config, &Events::default()).await?;
        runtime.probe(start.view.commit, None).await?;
        let side = ScratchSandbox::open(&*runtime, layout, config, &start.view).await?;
        let inside = Inside { subject, side: &side, stop };
        let result = async {
            inside.agent(found).await?;
            inside.model(access, found).await?;
            inside.programs(found).await
        };
        result.await.and(side.sandbox.destroy().await)
    };
    let examined = examined.await;
    found.require("sandbox", examined, "check [container] in .ralph/config.toml");
}

struct Inside<'a> {
    subject: &'a Subject,
    side: &'a ScratchSandbox,
    stop: &'a CancellationToken,
}

impl Inside<'_> {
    fn is_host(&self) -> bool {
        self.subject.config.runtime == RuntimeKind::Host
    }

    fn place(&self) -> &'static str {
        if self.is_host() { "on this machine" } else { "in the container" }
    }

    /// Runs a command on the agents' network, and returns its exit code and output.
    async fn ask(&self, argv: &[&str]) -> Result<(i32, String)> {
        anyhow::ensure!(!self.stop.is_cancelled(), "interrupted; run it again");
        let mut process = self.side.process(Purpose::Setup, &self.subject.config, argv);
        process.env.extend(PROXIES.iter().filter_map(|name| Some(((*name).to_owned(), std::env::var(name).ok()?))));
        let mut said = Vec::new();
        let keep = |_, chunk: bytes::Bytes| said.extend(chunk.iter().take(MAX_OUTPUT - said.len()));
        let exit = self.side.run(Purpose::Check, process, (PATIENCE, self.stop), keep).await?;
        Ok((exit.code, plain(String::from_utf8_lossy(&said).trim()).into_owned()))
    }

    async fn missing(&self, programs: impl IntoIterator<Item = &str>) -> Result<Vec<String>> {
        let argv: Vec<&str> = ["sh", "-c", MISSING, "sh"].into_iter().chain(programs).collect();
        Ok(self.ask(&argv).await?.1.lines().map(String::from).collect())
    }

    async fn agent(&self, found: &mut Findings) -> Result<()> {
        let (agent, place) = (&self.subject.config.agent, self.place());
        let mut argv: Vec<&str> = agent.command.iter().map(String::as_str).collect();
        argv.extend(argv.is_empty().then_some(agent.tool.name()));
        let (program, tool) = (argv[0], agent.tool);
        let fix = match (tool, self.is_host()) {
            (Tool::Command, _) => "correct agent.command; a path must be committed, or mounted".to_owned(),
            (_, true) => "install it, or give its path in agent.command".to_owned(),
            (_, false) => format!("run `ralphd image build --agent {tool}`"),
        };
        if !self.missing([program]).await?.is_empty() {
            found.problem("agent", &format!("there is no `{program}` {place}"), &fix);
        } else if tool == Tool::Command {
            // The user's own program may take any call for an order to work.
            found.ok("agent", &format!("`{program}` is there {place}"));
        } else {
            argv.push("--version");
            match self.ask(&argv).await? {
                (0, version) => found.ok("agent", &format!("{tool} {} {place}", shorten(&version, 100))),
                (code, said) => {
                    let text = format!("`{program} --version` fails {place} (exit {code}): {}", shorten(&said, 300));
                    found.problem("agent", &text, &fix);
                }
            }
        }
        Ok(())
    }

    /// Only an address that the user has set is tried.
    async fn model(&self, access: Option<&Access>, found: &mut Findings) -> Result<()> {
        let (Some(url), place) = (access.and_then(|access| access.base_url.as_deref()), self.place()) else {
            return Ok(());
        };
        if !url.starts_with("http://") && !url.starts_with("https://") {
            found.problem("model", &format!("the base URL {url} is no web address"), "start it with https://");
            return Ok(());
        }
        let (code, said) = self.ask(&["sh", "-c", KNOCK, "sh", url]).await?;
        if code == 0 || ANSWERS.iter().any(|answer| said.contains(answer)) {
            found.ok("model", &format!("{url} answers {place}"));
            return Ok(());
        }
        let cause = said.rsplit_once("': ").map_or(said.as_str(), |(_, cause)| cause);
        let cause = if cause.is_empty() { "it timed out".into() } else { shorten(cause, 300) };
        let is_loopback = ["//localhost", "//127.", "//[::1]"].iter().any(|host| url.contains(host));
        let fix = match is_loopback && !self.is_host() {
            true => {
                "start the server; a container reaches this machine's localhost only with container.network = \
                     \"host\", or on Docker Desktop as host.docker.internal"
            }
            false => "start the server, or correct the address, the proxy or the certificates",
        };
        found.problem("model", &format!("{url} does not answer {place}: {cause}"), fix);
        Ok(())
    }

    async fn programs(&self, found: &mut Findings) -> Result<()> {
        let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
        let first_words = project::commands(&self.subject.config).filter_map(|line| line.split_whitespace().next());
        let programs: BTreeSet<&str> = first_words.filter(is_name).collect();
        if programs.is_empty() {
            return Ok(());
        }
        let fix = if self.is_host() { "install it" } else { "add it to the image, with a .ralph/Dockerfile" };
        for program in self.missing(programs).await? {
            let text = format!("a command needs `{program}`, and there is none {}", self.place());
            match self.subject.config.setup.commands.is_empty() {
                true => found.problem("checks", &text, fix),
                false => found.warning("checks", &text, &format!("{fix}, unless setup installs it")),
            }
        }
        Ok(())
    }
}
