//! Reads a PRD's own checks, and joins them into one shell command.

use super::tree::{MapEntry, Node, NodeKind};
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::words::is_one_of;

/// What other tools call `qualityChecks`.
const OTHER_NAMES: &str = "verifycommands verifycommand verificationcommands validationcommands qualitygates \
    checkcommands checkcommand testcommands testcommand checks";

pub fn read(holder: &Node, warnings: &mut Vec<Diagnostic>) -> Result<Option<String>, Diagnostic> {
    if let Some(entry) = holder.get("qualitychecks")? {
        let commands = commands_in(&entry.value).ok_or_else(|| not_commands(entry))?;
        return Ok(join(&commands));
    }
    let mut commands = Vec::new();
    for entry in holder.all(OTHER_NAMES)? {
        commands.extend(runnable_commands(entry, warnings));
    }
    Ok(join(&commands))
}

/// The commands under another tool's name for checks. Such an entry may hold prose, which gets a warning.
fn runnable_commands<'a>(entry: &'a MapEntry, warnings: &mut Vec<Diagnostic>) -> Vec<&'a str> {
    let is_all_prose = |texts: &[&str]| !texts.is_empty() && texts.iter().all(|text| is_sentence(text));
    let Some(texts) = commands_in(&entry.value).filter(|texts| !is_all_prose(texts)) else {
        warnings.push(not_commands(entry));
        return Vec::new();
    };
    let (requirements, commands): (Vec<&str>, Vec<&str>) = texts.into_iter().partition(|text| is_requirement(text));
    for requirement in requirements {
        let cause = format!("contains {}, which is not a command", quoted(requirement));
        warnings.push(entry.diagnostic(&cause, "to run it, write it as a shell command"));
    }
    commands
}

fn join(commands: &[&str]) -> Option<String> {
    match commands {
        [] => None,
        [only] => Some((*only).to_owned()),
        _ => Some(commands.iter().map(|command| in_subshell(command)).collect::<Vec<_>>().join(" && ")),
    }
}

/// A subshell keeps a command's `cd` or `exit` from affecting the next command.
fn in_subshell(command: &str) -> String {
    // A comment in the command would hide a `)` on the same line.
    let gap = if command.contains(['#', '\n']) { "\n" } else { " " };
    format!("( {command}{gap})")
}

/// Whether `text` is a sentence such as "All tests pass". Some tools fill `qualityGates` with those.
fn is_sentence(text: &str) -> bool {
    text.split_whitespace().count() > 1
        && text.starts_with(char::is_uppercase)
        && !text.trim_end_matches('.').contains(['=', '/', '.', '-'])
}

/// Whether `text` is a requirement in words, such as "80%", "required" or "no lint errors". It must not be run: as a
/// command, "npm test passes" would select no test, and succeed.
fn is_requirement(text: &str) -> bool {
    let text = text.trim_end_matches('.').to_lowercase();
    let words: Vec<&str> = text.split_whitespace().collect();
    let first = words.first().copied().unwrap_or_default();
    let last = words.last().copied().unwrap_or_default();
    let has_shell_syntax = text.contains(['=', '/', '"', '\'', '&', '|', ';', '$']) || text.contains(" -");
    if has_shell_syntax || first == "echo" {
        return false;
    }
    last.ends_with('%')
        || is_one_of(last, "pass passes passing succeeds required optional")
        || is_one_of(first, "no all zero")
        || words.contains(&"must")
}

fn not_commands(entry: &MapEntry) -> Diagnostic {
    entry.diagnostic("does not contain commands, so it cannot be run", "make it a shell command, or a list of them")
}

/// The commands in a string, a list or a map, or `None` if it holds anything else.
fn commands_in(node: &Node) -> Option<Vec<&str>> {
    if node.is_blank() {
        return Some(Vec::new());
    }
    let parts: Vec<&Node> = match &node.kind {
        NodeKind::Text(command) => return Some(vec![command.trim()]),
        NodeKind::Null | NodeKind::Literal(_) => return None,
        NodeKind::List(items) => items.iter().collect(),
        NodeKind::Map { entries, .. } => match node.get("command cmd run commands").ok()? {
            Some(command) => vec![&command.value],
            None => entries.iter().map(|entry| &entry.value).collect(),
        },
    };
    let mut commands = Vec::new();
    for part in parts {
        commands.extend(commands_in(part)?);
    }
    Some(commands)
}
