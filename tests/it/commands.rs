//! The command line's help and generated reference stay in step with the program.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};

use crate::support::*;

/// Every command that is not hidden, in the order of `--help`.
fn commands() -> Vec<Command> {
    fn with_children(command: &Command) -> Vec<Command> {
        let children = command.get_subcommands().filter(|child| !child.is_hide_set() && child.get_name() != "help");
        [command.clone()].into_iter().chain(children.flat_map(with_children)).collect()
    }
    let mut root = ralphd::cli::Cli::command();
    root.build();
    let names = ralphd::cli::GROUPS.iter().flat_map(|(_, names)| *names);
    let groups = names.flat_map(|name| with_children(root.find_subcommand(name).unwrap()));
    [root.clone()].into_iter().chain(groups).collect()
}

fn title(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn examples(command: &Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
    lines.take_while(|line| !line.is_empty()).map(|line| line.trim().to_owned()).collect()
}

fn row(argument: &Arg) -> String {
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let names: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !names.is_empty() {
            write!(help, " [values: {}]", names.join(", ")).unwrap();
        }
        help.extend(argument.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())));
    }
    help.extend(argument.get_visible_aliases().into_iter().flatten().map(|alias| format!(" (also `--{alias}`)")));
    if let Some(name) = argument.get_env() {
        write!(help, " (or `{}`)", name.display()).unwrap();
    }
    let short = argument.get_long().and(argument.get_short()).map(|short| format!("`-{short}`, ")).unwrap_or_default();
    assert!(!help.is_empty(), "`{argument}` needs a doc comment");
    format!("| {short}`{argument}` | {} |\n", help.replace('|', "\\|").replace('\n', " "))
}

fn reference() -> String {
    let mut page = "# Commands\n\n<!-- Generated from --help by tests/it/commands.rs. -->\n".to_owned();
    page += "\n| Task | Commands |\n|---|---|\n";
    for (task, names) in ralphd::cli::GROUPS {
        let links: Vec<_> = names.iter().map(|name| format!("[{name}](#ralphd-{name})")).collect();
        writeln!(page, "| {task} | {} |", links.join(", ")).unwrap();
    }
    for (position, mut command) in commands().into_iter().enumerate() {
        let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
        let usage = command.render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
        write!(page, "\n## {}\n\n{about}\n\n```\n{usage}\n```\n", title(&command)).unwrap();
        let is_own = |it: &&Arg| !it.is_hide_set() && it.get_id() != "help" && (position == 0 || it.get_id() != "dir");
        let rows: String = command.get_arguments().filter(is_own).map(row).collect();
        if !rows.is_empty() {
            write!(page, "\n| Argument | Meaning |\n|---|---|\n{rows}").unwrap();
        }
        write!(page, "\n```sh\n{}\n```\n", examples(&command).join("\n")).unwrap();
    }
    page
}

#[test]
fn the_reference_is_current() {
    assert_generated("docs/reference/commands.md", &reference());
}

#[test]
fn every_command_has_examples_that_parse() {
    for command in commands() {
        let name = title(&command);
        let examples = examples(&command);
        let advice = "add #[command(after_help = \"Examples:\\n  ralphd ...\")] to its arguments";
        assert!(examples.iter().any(|example| example.contains(name)), "`{name}` has no example; {advice}");
        for example in examples.iter().filter_map(|line| Some(&line[line.find("ralphd")?..])) {
            // In an example, the text after three spaces is a comment.
            let words = shlex::split(example.split("   ").next().unwrap()).unwrap().into_iter();
            let words = words.take_while(|word| !["|", ">", "<", "&&"].contains(&word.as_str()));
            if let Err(error) = ralphd::cli::parse(words.map(Into::into)) {
                panic!("{example}\n{error}");
            }
        }
    }
}

#[test]
fn the_help_lists_each_command_once_with_the_first_steps_first() {
    let help = Project::new().run(&["--help"]).exits(0).says(&["First steps:\n  demo", "[default: 2]"]).stdout;
    for command in ralphd::cli::Cli::command().get_subcommands() {
        let start = format!("\n  {:<13}", command.get_name());
        assert_eq!(help.matches(&start).count(), 1, "add `{}` to GROUPS", command.get_name());
    }
}

#[test]
fn the_defaults_in_the_help_are_the_defaults() {
    let p = Project::new();
    p.drop_file("config.toml", "");
    let defaults = p.run(&["--print-config"]).exits(0).stdout;
    let root = ralphd::cli::Cli::command();
    for name in ["workers", "poll", "tool", "max-retries"] {
        let help = root.get_arguments().find(|flag| flag.get_long() == Some(name)).unwrap().get_help().unwrap();
        let value = help.to_string().split_once("[default: ").unwrap().1.replace(']', "");
        assert_eq!(p.run(&["--print-config", &format!("--{name}={value}")]).exits(0).stdout, defaults);
    }
}

#[test]
fn a_command_of_another_tool_gets_the_right_hint() {
    let p = Project::new();
    for (name, advice) in [("start", "ralphd --detach"), ("run", "ralphd --once"), ("list", "ralphd status")] {
        p.run(&[name]).exits(2).says(&[advice]);
    }
    p.run(&["statsu"]).exits(2).says(&["'status'"]);
    p.run(&["plan", "--detach"]).exits(2).says(&["a flag of the daemon"]);
}

#[test]
fn a_daemon_flag_before_a_command_is_an_error() {
    let p = Project::new();
    p.run(&["--workers", "3", "pause"]).exits(2).says(&["--workers", "ralphd pause"]);
    p.run(&["--no-docker", "doctor"]).exits(2).says(&["ralphd doctor --no-docker"]);
    assert!(!p.ralph("state").exists());
    p.run(&["-C", ".", "pause"]).exits(0);
}

#[test]
fn bash_completes_commands_and_flags() {
    let p = Project::new();
    p.write("../completion", p.run(&["completions", "bash"]).exits(0).stdout);
    let script =
        ". ../completion; COMP_WORDS=(ralphd stop --dr); COMP_CWORD=2; _ralphd ralphd --dr stop; echo $COMPREPLY";
    assert_eq!(p.spawn(p.command("bash").args(["-c", script])).wait().stdout, "--drain\n");
    p.run(&["completions", "zsh"]).exits(0).says(&["#compdef ralphd", "--drain"]);
}

#[test]
fn each_command_has_a_man_page() {
    let p = Project::new();
    p.run(&["man"]).exits(0).says(&[".TH ralphd 1", r"\-\-detach"]);
    p.run(&["man", "../man1"]).exits(0);
    for command in commands() {
        assert_mentions(&p.read(format!("../man1/{}.1", title(&command).replace(' ', "-"))), &["Example"]);
    }
}
