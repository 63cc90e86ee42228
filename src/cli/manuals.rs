//! `ralphd completions` and `ralphd man`, both generated from the definition of the command line.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Exit, print_out};

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "Examples:
  ralphd completions bash > ~/.local/share/bash-completion/completions/ralphd
  ralphd completions zsh > ~/.zfunc/_ralphd
  ralphd completions fish > ~/.config/fish/completions/ralphd.fish")]
pub struct CompletionsArgs {
    /// The shell to complete in
    shell: Shell,
}

/// Print the man page, or write one for each command
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd man | man -l -\n  ralphd man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// Write ralphd.1, ralphd-retry.1 and the rest into this folder
    folder: Option<PathBuf>,
}

pub fn completions(args: &CompletionsArgs) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ralphd", &mut script);
    print_out(String::from_utf8_lossy(&script).trim_end());
    Ok(Exit::Success)
}

pub fn man(args: &ManArgs) -> Result<Exit> {
    if let Some(folder) = &args.folder {
        std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        print_out(&format!("Wrote the man pages to {}", folder.display()));
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command().disable_help_subcommand(true)).render(&mut page)?;
        print_out(String::from_utf8_lossy(&page).trim_end());
    }
    Ok(Exit::Success)
}
