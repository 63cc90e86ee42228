//! `ralphd shell`: a scratch copy of a PRD's branch, in a sandbox like its checks'.

use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::Timestamp;

use super::signals::Signals;
use super::{Exit, Global, Project, print_err};
use crate::config::{Config, Overrides};
use crate::events::{Event, Events, Purpose, Sink};
use crate::landing::Target;
use crate::prd::Prd;
use crate::process::{CommandSpec, Stream};
use crate::queue::{Entry, branch_name};
use crate::sandbox::scratch::ScratchSandbox;
use crate::sandbox::{self, CheckoutSpec};
use crate::text::{one_line, shell_word};
use crate::{control, files};

/// The user's own shell where it exists, which in a container it may not.
const BEST_SHELL: &str = r#"for shell in "$SHELL" bash sh; do command -v "$shell" >/dev/null && exec "$shell"; done"#;
const CHANGES: &str = "git add --all && git diff-index --cached --patch --binary \"$1\"";

/// Open a shell on a PRD's branch, in a sandbox that is set up as for a check
///
/// The sandbox is a copy: neither the branch nor a running slot is touched. What you change
/// there is saved as a patch when you leave.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd shell login\n  ralphd shell login -- npm test")]
pub struct ShellArgs {
    /// The PRD's slug, or a unique part of it
    name: String,
    /// Skip the setup commands
    #[arg(long)]
    no_setup: bool,
    /// Use plain processes, with no containment
    #[arg(long)]
    no_docker: bool,
    /// Run this instead of a shell, and exit with its code
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(global: &Global, args: &ShellArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Project { repo, layout, .. } = &project;
    let entry = project.queue.find(&args.name)?;
    let config = project.config(&Overrides { no_docker: args.no_docker, ..Overrides::default() })?;
    let store = control::open_store(layout)?;
    let target = Target::find(repo, &store, &config)?;
    let branch = store.record(&entry.id)?.map_or_else(|| branch_name(entry.slug()), |record| record.branch);
    let (tip, target_commit) = (repo.tip(&branch)?, target.known_tip()?);
    let commit = tip.unwrap_or(target_commit);
    print_err(&match tip {
        Some(_) => format!("Opening a copy of {branch} at {}", commit.short()),
        None => format!("{} has no branch yet; opening a copy of {}", entry.slug(), target.name),
    });

    let events = Events::default();
    events.add(Progress);
    let runtime = sandbox::open(repo, layout, &repo.identity()?, &config, &events).await?;
    let signals = Signals::install()?;
    // Detached, since holding the branch would keep it from the user's checkout and from landing cleanly.
    let view = CheckoutSpec { branch: None, commit, target: target.name, target_commit, merging: None };
    let side = ScratchSandbox::open(&*runtime, layout, &config, &view).await?;
    let visit = Visit { project: &project, entry: &entry, config: &config, side: &side, signals: &signals };

    let ready = if args.no_setup { Ok(()) } else { visit.set_up().await };
    if ready.is_err() || signals.exit().is_some() {
        side.sandbox.destroy().await?;
        return ready.map(|()| signals.exit().unwrap_or(Exit::Failure));
    }
    let code = visit.enter(&args.command).await;
    match visit.save_changes(commit).await {
        Ok(()) => side.sandbox.destroy().await?,
        Err(error) => print_err(&format!(
            "{} stays until `ralphd clean`, since changes there cannot be saved: {error:#}",
            layout.show(&side.sandbox.work_dir())
        )),
    }
    Ok(Exit::Relayed(u8::try_from(code?).unwrap_or(u8::MAX)))
}

struct Visit<'a> {
    project: &'a Project,
    entry: &'a Entry,
    config: &'a Config,
    side: &'a ScratchSandbox,
    signals: &'a Signals,
}

impl Visit<'_> {
    fn process(&self, purpose: Purpose, argv: &[&str]) -> CommandSpec {
        let mut process = self.side.process(purpose, self.config, argv);
        process.env.push(("RALPH_SLUG".to_owned(), self.entry.slug().to_owned()));
        process
    }

    /// A failure is only reported: it may be what the user came to look at.
    async fn set_up(&self) -> Result<()> {
        for command in &self.config.setup.commands {
            print_err(&format!("Setup: {}", command.run()));
            let process = self.process(Purpose::Setup, &["sh", "-c", command.run()]);
            let bounds = (self.config.limits.step.0, &self.signals.shutdown);
            let show = |_, chunk: bytes::Bytes| drop(std::io::stderr().write_all(&chunk));
            let code = self.side.run(Purpose::Setup, process, bounds, show).await?.code;
            if code != 0 {
                print_err(&format!("Setup failed (exit {code}), and the rest of it is skipped"));
                break;
            }
        }
        Ok(())
    }

    async fn enter(&self, command: &[String]) -> Result<i32> {
        let mut argv: Vec<&str> = command.iter().map(String::as_str).collect();
        if argv.is_empty() {
            argv = vec!["sh", "-c", BEST_SHELL];
            let own = Prd::read(&self.project.queue.path(self.entry)).ok().and_then(|prd| prd.quality_checks);
            let checks = &self.config.checks;
            let usual = checks.fast.iter().chain(&checks.full).filter(|_| own.is_none());
            own.iter().chain(usual).chain(&checks.always).for_each(|check| print_err(&format!("Check: {check}")));
            print_err("Leave with `exit`.");
        }
        self.side.sandbox.run_interactive(self.process(Purpose::Check, &argv)).await
    }

    async fn save_changes(&self, base: crate::git::Oid) -> Result<()> {
        let (mut patch, mut said) = (Vec::new(), Vec::new());
        let keep =
            |stream, chunk: bytes::Bytes| if stream == Stream::Stdout { &mut patch } else { &mut said }.extend(chunk);
        let process = self.process(Purpose::Check, &["sh", "-c", CHANGES, "sh", &base.to_string()]);
        let bounds = (self.config.limits.step.0, &Default::default());
        let exit = self.side.run(Purpose::Check, process, bounds, keep).await?;
        ensure!(exit.code == 0, "{}", one_line(&String::from_utf8_lossy(&said)));
        if !patch.is_empty() {
            let name = format!("shell-{}.patch", Timestamp::now().as_millisecond());
            let file = self.project.layout.runs(self.entry.slug()).join(name);
            files::create_durably(&file, &patch)?;
            let file = self.project.layout.show(&file);
            print_err(&format!("Your changes are saved; on the PRD's branch, run: git apply {}", shell_word(&file)));
        }
        Ok(())
    }
}

/// What opening the runtime has to say, such as an image's build.
struct Progress;

impl Sink for Progress {
    fn receive(&mut self, event: &Event) {
        event.message(&jiff::tz::TimeZone::UTC).iter().for_each(|message| print_err(message));
    }
}
