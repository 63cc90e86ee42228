//! The list of commands in `ralphd --help`, and hints for the usual mistakes on the command line.

use std::fmt::Write;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

/// The commands by task, with the first steps first. A test makes sure that none is missing.
pub const GROUPS: [(&str, &[&str]); 7] = [
    ("First steps", &["demo", "init", "check", "doctor"]),
    ("Queue work", &["add", "validate", "publish", "issues"]),
    ("Watch", &["status", "top", "logs", "show", "diff", "report", "web"]),
    ("Decide", &["approve", "reject", "answer", "retry", "cancel", "undo", "shell", "guard"]),
    ("Control the daemon", &["pause", "resume", "scale", "wait", "stop", "service"]),
    ("Work without writing a PRD", &["loop", "prd", "convert", "design", "plan", "build"]),
    ("Customize and maintain", &["image", "guidance", "prompt", "skills", "clean", "schema", "completions", "man"]),
];

/// clap has only one heading for all commands, so the list is written into the template.
pub fn with_groups(root: Command) -> Command {
    let (header, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{title}:{header:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{:<12}{literal:#} {about}", command.get_name());
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    root.help_template(template)
}

/// Replaces clap's tip where it would lead the wrong way.
pub fn with_better_hint(root: &mut Command, error: clap::Error) -> clap::Error {
    let word = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let hint = match error.kind() {
        ErrorKind::InvalidSubcommand => command_hint(&word(ContextKind::InvalidSubcommand)),
        ErrorKind::UnknownArgument => daemon_flag_hint(root, &word(ContextKind::InvalidArg)),
        _ => None,
    };
    match hint {
        Some(hint) => root.error(error.kind(), hint),
        None => error,
    }
}

/// For the names that other programs have for the same task.
fn command_hint(name: &str) -> Option<String> {
    let advice = match name {
        "start" | "up" | "serve" | "daemon" => {
            "To start the daemon, run `ralphd` with no command, or `ralphd --detach` to run it in the background."
        }
        "run" => "To work until the queue is empty, run `ralphd --once`. To queue a file first, run `ralphd add FILE`.",
        "list" | "ls" | "ps" | "queue" => "To list the PRDs, run `ralphd status`.",
        _ => return None,
    };
    Some(format!("there is no command `{name}`. {advice}"))
}

fn daemon_flag_hint(root: &Command, word: &str) -> Option<String> {
    let name = word.strip_prefix("--")?;
    root.get_arguments().any(|flag| is_daemon_flag(flag) && flag.get_long() == Some(name)).then(|| {
        format!(
            "{word} is a flag of the daemon, and this command does not have it. Start the daemon with `ralphd {word}` \
             first. Commands such as `ralphd loop` then hand their work to it."
        )
    })
}

/// A daemon flag in front of a command would have no effect, so it is an error.
pub fn misplaced_flag_message(root: &Command, matches: &ArgMatches) -> Option<String> {
    let command = root.find_subcommand(matches.subcommand_name()?)?;
    let is_given = |flag: &Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let flag = root.get_arguments().find(|flag| is_daemon_flag(flag) && is_given(flag))?.get_long()?;
    let name = command.get_name();
    let command_has_flag = command.get_arguments().any(|own| own.get_long() == Some(flag));
    Some(if command_has_flag {
        format!("--{flag} must come after the command: ralphd {name} --{flag}")
    } else {
        format!("--{flag} is a flag of the daemon, and does nothing for `ralphd {name}`; leave it out")
    })
}

/// This is false for `--help` and `--version`, because clap stores no value for them.
fn is_daemon_flag(flag: &Arg) -> bool {
    let action = flag.get_action();
    !flag.is_global_set() && (action.takes_values() || matches!(action, ArgAction::SetTrue))
}
