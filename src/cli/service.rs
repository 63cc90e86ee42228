//! `ralphd service`.

use std::fs;

use anyhow::{Context, Result, bail};
use clap::{Args, Parser, Subcommand};

use super::run::RunArgs;
use super::{Exit, Global, Project, print_err, print_out};
use crate::error::Problem;
use crate::files;
use crate::service::{Service, ServiceManager};

/// Run the daemon as a systemd user unit or a launchd agent
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd service install\n  ralphd service uninstall")]
pub struct ServiceArgs {
    /// The service manager [default: this system's]
    #[arg(long, value_name = "NAME", global = true)]
    manager: Option<ServiceManager>,
    #[command(subcommand)]
    action: ServiceAction,
}

#[derive(Subcommand)]
enum ServiceAction {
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
    match &args.action {
        ServiceAction::Install { print, force, flags } => {
            let text = render(&project, &service, flags)?;
            if *print {
                print_out(text.trim_end());
            } else {
                install(&service, &text, *force)?;
            }
        }
        ServiceAction::Uninstall => uninstall(&service)?,
    }
    Ok(Exit::Success)
}

fn render(project: &Project, service: &Service, flags: &[String]) -> Result<String> {
    // The flags and the config are checked now, because a service with a mistake would restart for ever.
    let daemon = DaemonFlags::try_parse_from(flags).unwrap_or_else(|error| error.exit()).run;
    project.config(&daemon.for_service()?)?;
    service.render(flags)
}

fn install(service: &Service, text: &str, force: bool) -> Result<()> {
    let file = service.file.display();
    if !force && files::if_exists(fs::read(&service.file))?.is_some_and(|old| old != text.as_bytes()) {
        bail!(Problem::new(
            format!("{file} exists already, with other content"),
            "--print shows the new one, and --force replaces it"
        ));
    }
    let missing = service.missing_variables()?;
    files::write_durably(&service.file, text.as_bytes()).with_context(|| format!("cannot write {file}"))?;
    print_out(&format!("Wrote {file}"));
    print_out(&format!(
        "A service does not see your shell's variables. Put any that the agent needs, such as its key, in\n\
         {} as NAME=value lines, and let only your user read that file.",
        service.credentials.display()
    ));
    if !missing.is_empty() {
        print_out(&format!("These are set in your shell, but not in that file: {}", missing.join(", ")));
    }
    if let Some(folder) = service.protected_folder() {
        print_err(&format!(
            "warning: macOS does not let a service read {}, so this one will fail; move the repository out of that folder",
            folder.display()
        ));
    }
    print_out(&format!("Then start it with:\n  {}", service.start_commands().join("\n  ")));
    Ok(())
}

fn uninstall(service: &Service) -> Result<()> {
    let file = service.file.display();
    let installed = service.installed_files();
    if installed.is_empty() {
        print_out(&format!("No service is installed for this repository ({file})"));
        return Ok(());
    }
    for path in installed {
        fs::remove_file(path)?;
    }
    print_out(&format!("Removed {file}\nIf it is running, stop it with:\n  {}", service.stop_command()));
    Ok(())
}
