//! Finds the name of a missing program in a failed command's output.

use std::sync::LazyLock;

use regex::Regex;

/// How shells, make, env, `python -m` and cargo say it. Each has one group, for the name.
const MESSAGES: [&str; 5] = [
    r"\S*(?:sh|\.sh): (?:line )?(?:\d+: )?(?:exec: )?(\S+): (?:command )?not found",
    r"g?make(?:\[\d+\])?: (\S+): (?:No such file or directory|Command not found)",
    r"\S*env: ['‘]?([^\s'’]+)['’]?: No such file or directory",
    r"\S*python[\d.]*: No module named (\S+)",
    r"error: no such command: `(\S+)`",
];

static MESSAGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"(?m)^(?:{})\s*$", MESSAGES.join("|"))).expect("the patterns are valid"));

/// A script goes on after a missing program, so only the end of the output counts.
const LAST_LINES: usize = 12;

/// A script of the project's own, such as `./gen.sh`, is not a program to install.
pub fn find(output: &str) -> Option<&str> {
    let name_in = |line| Some(MESSAGE.captures(line)?.iter().skip(1).flatten().next()?.as_str());
    output
        .lines()
        .rev()
        .take(LAST_LINES)
        .find_map(name_in)
        .filter(|name| !name.contains('/') || name.starts_with('/') || name.contains("bin/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_found_in_the_words_of_each_tool() {
        for (output, name) in [
            ("sh: 1: eslint: not found", "eslint"),
            ("ok\n/bin/bash: line 3: ruff: command not found\n", "ruff"),
            ("./check.sh: 4: .venv/bin/mypy: not found", ".venv/bin/mypy"),
            ("make: clang-tidy: No such file or directory\nmake: *** [Makefile:34: lint] Error 127", "clang-tidy"),
            ("/usr/bin/env: ‘ruby’: No such file or directory", "ruby"),
            ("/app/.venv/bin/python: No module named pytest", "pytest"),
            ("error: no such command: `clippy`\n\nhelp: view all installed commands", "clippy"),
        ] {
            assert_eq!(find(output), Some(name), "{output}");
        }
    }

    #[test]
    fn a_failing_test_is_no_missing_program() {
        for output in [
            "AssertionError: 404: not found",
            "ModuleNotFoundError: No module named 'app'",
            "cat: x: No such file or directory",
            "sh: 1: ./scripts/gen.sh: not found",
        ] {
            assert_eq!(find(output), None, "{output}");
        }
    }
}
