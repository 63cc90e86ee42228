//! The checks that need a sandbox: the agent's version, whether the model answers, and the programs that
//! setup and checks use.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::project::{self, Start};
use super::{Findings, Subject, network};
use crate::agent::Access;
use crate::config::{Program, RuntimeKind, Tool};
use crate::error::Problem;
use crate::events::{Events, Purpose};
use crate::job::{CommandKind, ScratchOptions, Workspace};
use crate::process::Stream;
use crate::sandbox;
use crate::text::{plain, shorten};
use crate::{control, egress};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: usize = 64 << 10;

/// Requests the URL `$1` with git, the one HTTP client that every image has. It sends no credentials.
const REQUEST_URL: &str = r#"LC_ALL=C GIT_TERMINAL_PROMPT=0 GIT_ASKPASS= SSH_ASKPASS= \
exec git -c credential.helper= -c http.followRedirects=false ls-remote -- "$1""#;
/// What git says when a server did answer.
const SIGNS_OF_A_RESPONSE: [&str; 4] = ["returned error:", "' not found", "could not read Username", "not valid"];
/// Prints each of its arguments that is not a program on `PATH`.
const LIST_MISSING: &str = r#"for program; do command -v "$program" >/dev/null || echo "$program"; done"#;

pub(super) async fn examine(
    subject: &Subject,
    start: &Start,
    access: Option<&Access>,
    stop: &CancellationToken,
    found: &mut Findings,
) {
    let result = examine_in_workspace(subject, start, access, stop, found).await;
    found.require("sandbox", result, "check [container] in .ralph/config.toml");
}

async fn examine_in_workspace(
    subject: &Subject,
    start: &Start,
    access: Option<&Access>,
    stop: &CancellationToken,
    found: &mut Findings,
) -> Result<()> {
    let Subject { repo, layout, config, .. } = subject;
    control::open_store(layout)?;
    let runtime = sandbox::open(repo, layout, &start.identity, config, &Events::default()).await?;
    runtime.probe(start.view.commit, None).await?;
    let workspace = Workspace::open_scratch(ScratchOptions {
        repo,
        runtime,
        config,
        checkout: &start.view,
        slug: None,
        events: Events::default(),
        show_output: None,
    })
    .await?;
    let inside = Inside { subject, workspace: &workspace, stop };
    let examine_all = async {
        network::examine(config, &inside, found).await?;
        let mut programs: Vec<Program> = config.agent.all().into_iter().map(|agent| agent.program).collect();
        programs.dedup_by(|one, other| one.tool == other.tool && one.command == other.command);
        for program in &programs {
            inside.agent(program, found).await?;
        }
        inside.model(access, found).await?;
        inside.programs(found).await
    };
    let examined = examine_all.await;
    let destroyed = workspace.sandbox().destroy().await;
    examined.and(destroyed)
}

pub(super) struct Inside<'a> {
    subject: &'a Subject,
    workspace: &'a Workspace,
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
    pub(super) async fn run(&self, argv: &[&str]) -> Result<(i32, String)> {
        anyhow::ensure!(!self.stop.is_cancelled(), Problem::new("interrupted", "run it again"));
        let command = self.workspace.command(CommandKind::Setup, argv);
        let mut output = Vec::new();
        let collect = |_: Stream, chunk: &[u8]| output.extend(chunk.iter().take(MAX_OUTPUT - output.len()));
        let end = self.workspace.run(Purpose::Check, command, COMMAND_TIMEOUT, self.stop, collect).await?;
        Ok((end.exit.code, plain(String::from_utf8_lossy(&output).trim()).into_owned()))
    }

    async fn missing(&self, programs: impl IntoIterator<Item = &str>) -> Result<Vec<String>> {
        let argv: Vec<&str> = ["sh", "-c", LIST_MISSING, "sh"].into_iter().chain(programs).collect();
        let (_, output) = self.run(&argv).await?;
        Ok(output.lines().map(String::from).collect())
    }

    async fn agent(&self, agent: &Program, found: &mut Findings) -> Result<()> {
        let tool = agent.tool;
        let place = self.place();
        let mut argv: Vec<&str> = agent.command.iter().map(String::as_str).collect();
        if argv.is_empty() {
            argv.push(tool.name());
        }
        let program = argv[0];
        let fix = if tool == Tool::Command {
            "check agent.command; if it is a path, the file must be committed or mounted".to_owned()
        } else if tool == Tool::Acp {
            format!("install it {}", if self.is_host() { "on this machine" } else { "in .ralph/Dockerfile" })
        } else if self.is_host() {
            "install it, or give its path in agent.command".to_owned()
        } else {
            format!("run `ralphd image build --agent {tool}`")
        };
        if !self.missing([program]).await?.is_empty() {
            found.problem("agent", &format!("there is no `{program}` {place}"), &fix);
        } else if tool.needs_command() {
            // The user's own program might start working on any call, so it is not asked for its version.
            found.ok("agent", &format!("`{program}` is installed {place}"));
        } else {
            argv.push("--version");
            if tool == Tool::Claude && !self.missing(["bash"]).await?.is_empty() {
                found.problem("agent", &format!("there is no bash {place}, which Claude Code needs"), "install it");
            }
            match self.run(&argv).await? {
                (0, output) => {
                    let version = output.lines().find(|line| !line.starts_with("WARNING")).unwrap_or_default();
                    found.ok("agent", &format!("{tool} {} {place}", shorten(version, 100)));
                }
                (code, output) => {
                    let text = format!("`{program} --version` fails {place} (exit {code}): {}", shorten(&output, 300));
                    found.problem("agent", &text, &fix);
                }
            }
        }
        Ok(())
    }

    /// Only an address that the user has set is tried.
    async fn model(&self, access: Option<&Access>, found: &mut Findings) -> Result<()> {
        let Some(url) = access.and_then(|access| access.base_url.as_deref()) else { return Ok(()) };
        let place = self.place();
        if !url.starts_with("http://") && !url.starts_with("https://") {
            found.problem("model", &format!("the base URL {url} is not a valid URL"), "start it with https://");
            return Ok(());
        }
        if self.subject.config.has_slot_network() {
            // ralphd makes or passes on this connection, and only while an agent runs.
            match egress::probe(url).await {
                Ok(()) => found.ok("model", &format!("{url} answers on this machine")),
                Err(error) => {
                    let text = format!("{url} does not answer on this machine: {}", error.root_cause());
                    found.problem(
                        "model",
                        &text,
                        "start the server, or fix the address, the proxy or the certificates",
                    );
                }
            }
            return Ok(());
        }
        let (code, output) = self.run(&["sh", "-c", REQUEST_URL, "sh", url]).await?;
        if code == 0 || SIGNS_OF_A_RESPONSE.iter().any(|sign| output.contains(sign)) {
            found.ok("model", &format!("{url} answers {place}"));
            return Ok(());
        }
        let cause = output.rsplit_once("': ").map_or(output.as_str(), |(_, cause)| cause);
        let cause = if cause.is_empty() { "it timed out".into() } else { shorten(cause, 300) };
        let is_loopback = ["//localhost", "//127.", "//[::1]"].iter().any(|host| url.contains(host));
        let fix = if is_loopback && !self.is_host() {
            "start the server; a container reaches this machine's localhost only with container.network = \
             \"host\", or on Docker Desktop as host.docker.internal"
        } else {
            "start the server, or fix the address, the proxy or the certificates"
        };
        found.problem("model", &format!("{url} does not answer {place}: {cause}"), fix);
        Ok(())
    }

    async fn programs(&self, found: &mut Findings) -> Result<()> {
        let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
        let first_words = project::commands(&self.subject.config).filter_map(|line| line.split_whitespace().next());
        let mut programs: BTreeSet<&str> = first_words.filter(is_name).collect();
        if !self.subject.config.setup.commands.is_empty() {
            // Setup makes paths such as .venv/bin/python.
            programs.retain(|program| program.starts_with('/') || !program.contains('/'));
        }
        if programs.is_empty() {
            return Ok(());
        }
        let fix = if self.is_host() { "install it" } else { "add it to the image, with a .ralph/Dockerfile" };
        for program in self.missing(programs).await? {
            let text = format!("a command needs `{program}`, which is not installed {}", self.place());
            if self.subject.config.setup.commands.is_empty() {
                found.problem("checks", &text, fix);
            } else {
                found.warning("checks", &text, &format!("{fix}, unless setup installs it"));
            }
        }
        Ok(())
    }
}
