//! Runs the commands of the tutorial with the real Claude Code and a scripted model, and compares their output.
//!
//! A small project stands in for tomli, so that the test needs no network. To run it on tomli itself, set
//! `RALPHD_TUTORIAL_CLONE` to a clone of it. With `--nocapture`, the test prints the whole output.

use regex::Regex;

use crate::real_agents::{run_script, serve};
use crate::support::*;

const AGENT: &str = r#"if [ ! -e tests/test_valid.py ]; then
    sed -i 's/"load", /"load", "is_valid", /' src/tomli/__init__.py
    printf '%s\n' '' '' 'def is_valid(text: str) -> bool:' '    try:' '        loads(text)' \
        '    except TOMLDecodeError:' '        return False' '    return True' >>src/tomli/__init__.py
    printf '%s\n' 'import unittest' '' 'import tomli' '' '' 'class TestIsValid(unittest.TestCase):' \
        '    def test_is_valid(self):' '        self.assertTrue(tomli.is_valid("a = 1"))' \
        '        self.assertFalse(tomli.is_valid("a ="))' >tests/test_valid.py
    git add -A; git commit -qm 'Add is_valid'
else
    printf '\n%s\n' '`tomli.is_valid(text)` tells whether a text is valid TOML.' >>README.md
    git commit -qam 'Describe is_valid'
fi
mark"#;

/// A command of the tutorial, and the lines of output that follow it.
struct Step {
    command: String,
    output: Vec<&'static str>,
}

fn steps() -> Vec<Step> {
    let blocks = include_str!("../../docs/tutorial.md").split("```console\n").skip(1);
    let mut steps: Vec<Step> = Vec::new();
    for line in blocks.flat_map(|block| block.split("```").next().unwrap().lines()) {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(command), _) => steps.push(Step { command: command.to_owned(), output: Vec::new() }),
            (None, Some(step)) if step.command.contains("<<") && !step.command.ends_with("\nEND") => {
                step.command += &format!("\n{line}");
            }
            (None, step) => step.unwrap().output.push(line),
        }
    }
    steps
}

/// Times, sizes and commit ids differ from run to run, and `…` stands for any text.
fn pattern(line: &str) -> Regex {
    let varying = Regex::new(r"\b[0-9a-f]{7,8}\b|\d+m \d+s|[\d.]+s\b|\d{2,}(?:\.\d+)?|\d\.\d+|…").unwrap();
    let parts: Vec<_> = varying.split(line.trim()).map(|part| regex::escape(part).replace(' ', " +")).collect();
    Regex::new(&parts.join(".*")).unwrap()
}

fn stand_in(p: &Project) -> String {
    p.commit_file("Makefile", "test:\n\tPYTHONPATH=src python3 -B -m unittest\n");
    p.commit_file("src/tomli/__init__.py", "from tomllib import TOMLDecodeError, loads\n");
    p.commit_file("tests/__init__.py", "");
    p.commit_file("tests/test_loads.py", "import unittest\nclass Test(unittest.TestCase):\n    def test(self): pass\n");
    p.git(&["branch", "--move", "master"]);
    p.path.display().to_string()
}

#[test]
fn the_tutorial_works_as_it_is_written() {
    let p = Project::in_containers();
    let real_clone = std::env::var("RALPHD_TUTORIAL_CLONE").ok();
    let source = real_clone.clone().unwrap_or_else(|| stand_in(&p));
    p.git(&["config", "--global", &format!("url.{source}.insteadOf"), "https://github.com/hukkin/tomli.git"]);
    let shared = p.shared.display();
    let settings = format!("[container]\nimage = '{TEST_IMAGE}'\nmounts = ['{shared}:{shared}']\n");
    p.write(p.home.join(".config/ralphd/config.toml"), settings);
    p.put_ralphd_on_path();
    let (_model, _) = serve(&p, run_script(&p, AGENT));
    p.env("ANTHROPIC_API_KEY", "dummy-key-of-the-mock-model");
    if let Some(certificates) = std::env::var_os("SSL_CERT_FILE") {
        p.env("SSL_CERT_FILE", certificates);
    }

    let mut folder = p.root.clone();
    for Step { command, output: expected } in steps() {
        if let Some(name) = command.strip_prefix("cd ") {
            folder.push(name);
            continue;
        }
        let script = format!("exec 2>&1\n{command}");
        let output = p.spawn(p.command("sh").args(["-c", &script]).current_dir(&folder)).wait().stdout;
        println!("$ {command}\n{output}");
        // The stand-in has other setup commands and checks than tomli.
        let is_about_tomli = |line: &str| ["venv", "pip", "2 checks"].iter().any(|word| line.contains(word));
        for line in expected.iter().filter(|line| real_clone.is_some() || !is_about_tomli(line)) {
            assert!(pattern(line).is_match(&output), "`{command}` does not print:\n{line}");
        }
    }
    assert_mentions(&p.repo_at("tomli").sh("cat README.md tests/test_valid.py"), &["tells whether", "TestIsValid"]);
}
