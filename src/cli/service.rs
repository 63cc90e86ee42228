//! `ralphd service`.

use std::fs;

use anyhow::{Context, Result, bail};
use clap::{Args, Parser, Subcommand};

use super::run::RunArgs;
use super::{Exit, Global, Project, print_out};
use crate::files;
use crate::service::{Manager, Service};

/// Run the daemon as a systemd user unit or a launchd agent
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd service install\n  ralphd service uninstall")]
pub struct ServiceArgs {
    /// The service manager [default: this system's]
    #[arg(long, value_name = "NAME", global = true)]
    manager: Option<Manager>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Write the service file for this repository, and say how to start it
    #[command(after_help = "Examples:\n  ralphd service install -- --workers 4\n  ralphd service install --print")]
    Install {
        /// Print the file instead of writing it
        #[arg(long)]
        print: bool,
        /// Replace a file that differs
        #[arg(long)]
        force: bool,
        /// Flags for the daemon
        #[arg(last = true)]
        flags: Vec<String>,
    },
    /// Remove the service file
    #[command(after_help = "Examples:\n  ralphd service uninstall")]
    Uninstall,
}

#[derive(Parser)]
#[command(name = "ralphd", no_binary_name = true, disable_help_flag = true)]
struct DaemonFlags {
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(global: &Global, args: &ServiceArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let service = Service::new(args.manager, project.layout.root())?;
    let file = service.file.display();
    let Action::Install { print, force, flags } = &args.action else {
        let installed = service.installed_files();
        installed.iter().try_for_each(fs::remove_file)?;
        print_out(&match installed.is_empty() {
            true => format!("No service is installed for this repository ({file})"),
            false => format!("Removed {file}\nIf it is running, end it with:\n  {}", service.how_to_stop()),
        });
        return Ok(Exit::Success);
    };
    // A mistake shows now, rather than in a service that restarts for ever.
    let daemon = DaemonFlags::try_parse_from(flags).unwrap_or_else(|error| error.exit()).run;
    project.config(&daemon.for_service()?)?;
    let text = service.render(flags)?;
    if *print {
        print_out(text.trim_end());
        return Ok(Exit::Success);
    } else if !force && files::if_exists(fs::read(&service.file))?.is_some_and(|old| old != text.as_bytes()) {
        bail!("{file} exists and differs; --print shows the new one, and --force replaces it");
    }
    files::write_durably(&service.file, text.as_bytes()).with_context(|| format!("cannot write {file}"))?;
    print_out(&format!("Wrote {file}"));
    print_out(&format!(
        "A service does not see your shell's variables. Put any that the agent needs, such as its key, in\n\
         {} as NAME=value lines, readable by you alone.",
        service.credentials.display()
    ));
    print_out(&format!("Then start it with:\n  {}", service.how_to_start().join("\n  ")));
    Ok(Exit::Success)
}
