//! Looks for what would stop a night's work. Each problem comes with its fix.

mod docker;
mod inside;
mod kubernetes;
mod linters;
mod network;
mod project;

use std::path::Path;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::agent::{self, Host};
use crate::config::{self, Config, Overrides, RuntimeKind};
use crate::error::Problem;
use crate::git::Repo;
use crate::layout::Layout;
use crate::redact::Secrets;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub topic: &'static str,
    pub level: Level,
    pub text: String,
    pub fix: Option<String>,
}

/// The findings so far. Each one is redacted, and passed to `on_finding` as it is added.
struct Findings {
    all: Vec<Finding>,
    secrets: Secrets,
    on_finding: fn(&Finding),
}

impl Findings {
    fn add(&mut self, topic: &'static str, level: Level, text: &str, fix: Option<&str>) {
        let redact = |text| self.secrets.redact(text).into_owned();
        let finding = Finding { topic, level, text: redact(text), fix: fix.map(redact) };
        (self.on_finding)(&finding);
        self.all.push(finding);
    }

    fn ok(&mut self, topic: &'static str, text: &str) {
        self.add(topic, Level::Ok, text, None);
    }

    fn warning(&mut self, topic: &'static str, text: &str, fix: &str) {
        self.add(topic, Level::Warning, text, Some(fix));
    }

    fn problem(&mut self, topic: &'static str, text: &str, fix: &str) {
        self.add(topic, Level::Problem, text, Some(fix));
    }

    /// Adds `problem`, with its hint as the fix. `default_fix` is for a problem without a hint.
    fn add_problem(&mut self, topic: &'static str, level: Level, problem: &Problem, default_fix: &str) {
        self.add(topic, level, &problem.cause, Some(problem.hint.as_deref().unwrap_or(default_fix)));
    }

    /// Returns the value of `result`. An error is added as a problem.
    fn require<T, E: Into<anyhow::Error>>(
        &mut self,
        topic: &'static str,
        result: Result<T, E>,
        default_fix: &str,
    ) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.add_problem(topic, Level::Problem, &Problem::from_error(&error.into()), default_fix);
                None
            }
        }
    }
}

/// The project that is examined.
struct Subject {
    repo: Repo,
    layout: Layout,
    config: Config,
    host: Host,
}

/// Runs every examination. `on_finding` gets each finding at once, because those in a container are slow.
pub async fn examine(
    dir: &Path,
    flags: &Overrides,
    stop: &CancellationToken,
    on_finding: fn(&Finding),
) -> Vec<Finding> {
    let mut findings = Findings { all: Vec::new(), secrets: Secrets::default(), on_finding };
    if let Some(subject) = open(dir, flags, &mut findings) {
        let start = project::examine_repository(&subject, &mut findings);
        project::examine_files(&subject, &mut findings);
        let access = project::examine_credentials(&subject, &mut findings);
        project::examine_pull_requests(&subject, &mut findings).await;
        project::examine_checks(&subject, &mut findings);
        linters::examine(subject.layout.root(), &mut findings);
        project::examine_disk(&subject, &mut findings);
        let can_run = stop.run_until_cancelled(examine_runtime(&subject, &mut findings)).await.unwrap_or(false);
        if let Some(start) = start
            && can_run
        {
            inside::examine(&subject, &start, access.as_ref(), stop, &mut findings).await;
        }
    }
    findings.all
}

fn open(dir: &Path, flags: &Overrides, findings: &mut Findings) -> Option<Subject> {
    let repo = findings.require(
        "repository",
        Repo::discover(dir),
        "run ralphd in a git checkout, or give its path with -C",
    )?;
    let layout = Layout::new(repo.root());
    let host = Host::with_checkout(&repo);
    let file = layout.config_file();
    let config = findings.require("config", config::load(&file, flags), "change that setting")?;
    let source =
        if file.exists() { layout.show(&file) } else { "there is no .ralph/config.toml, so the defaults apply".into() };
    findings.ok("config", &source);
    findings.secrets = Secrets::new(agent::secrets(&config, &host));
    Some(Subject { repo, layout, config, host })
}

/// Examines what is specific to the configured runtime. Returns whether a sandbox can be opened now.
async fn examine_runtime(subject: &Subject, findings: &mut Findings) -> bool {
    match subject.config.runtime {
        RuntimeKind::Docker => docker::examine(subject, findings).await.unwrap_or(false),
        RuntimeKind::Kubernetes => kubernetes::examine(subject, findings).await.unwrap_or(false),
        RuntimeKind::Host => {
            let text = "the host runtime has no isolation: agents can change anything that you can";
            findings.warning("runtime", text, "use runtime = \"docker\" if you can");
            true
        }
    }
}

/// A size such as "1.5 GiB".
fn gigabytes(bytes: u128) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}
