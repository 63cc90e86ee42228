//! The user's own templates in `.ralph/prompts/`. A template is parsed once, before any tag is filled in,
//! so text that replaces a tag is never read as a tag itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use crate::config::Stage;
use crate::error::Problem;
use crate::layout::Layout;
use crate::{files, text};

/// These limits count a template together with all that it includes.
const MAX_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 200;

/// Matches the start of a tag, with the backslash that escapes it if there is one.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\\)?(@include:|@spill\??:|!\??`|\{\{\s*INPUTS\s*\}\})").expect("the pattern is valid")
});

#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Inputs,
    Command(Command),
}

#[derive(Debug, PartialEq)]
pub struct Command {
    /// `file:line`.
    pub location: String,
    pub script: String,
    /// The text that replaces its output if it fails. Without one, a failure stops the job.
    pub fallback: Option<String>,
    /// The file that gets its output. The prompt then has that file's path instead.
    pub spill: Option<String>,
}

#[derive(Debug)]
pub struct Template {
    pub pieces: Vec<Piece>,
}

pub fn folder(layout: &Layout) -> PathBuf {
    layout.ralph().join("prompts")
}

/// Changes when any file in the folder does.
pub fn digest(layout: &Layout) -> String {
    let mut walk = ignore::WalkBuilder::new(folder(layout));
    let items = walk.standard_filters(false).sort_by_file_name(Ord::cmp).build().flatten();
    let stamps = items.filter_map(|item| {
        let meta = fs::metadata(item.path()).ok().filter(fs::Metadata::is_file)?;
        Some(format!("{:?} {} {:?} {:?}", item.path(), meta.len(), meta.modified().ok(), meta.permissions()))
    });
    text::digest(stamps)
}

/// Lists what is wrong with each template, and the files that have another tool's name for a template.
pub fn problems(layout: &Layout) -> Vec<String> {
    let mut problems: Vec<String> = Stage::ALL
        .iter()
        .filter_map(|stage| Template::load(layout, *stage).err())
        .map(|error| format!("{error:#}"))
        .collect();
    for (theirs, ours) in [("afk.md", "loop.md"), ("PROMPT_plan.md", "plan.md"), ("PROMPT_build.md", "build.md")] {
        if folder(layout).join(theirs).exists() && !folder(layout).join(ours).exists() {
            problems.push(format!(".ralph/prompts/{theirs} is not used; rename it to {ours}"));
        }
    }
    problems
}

impl Template {
    /// The user's template for this stage, if they have one.
    pub fn load(layout: &Layout, stage: Stage) -> Result<Option<Self>> {
        let path = folder(layout).join(format!("{}.md", stage.name()));
        if files::if_exists(path.symlink_metadata())?.is_none() {
            return Ok(None);
        }
        let mut parser = Parser {
            layout,
            top: folder(layout).canonicalize()?,
            open: Vec::new(),
            files: 0,
            bytes: 0,
            pieces: Vec::new(),
        };
        let (path, source) = parser.open(&path).with_context(|| layout.show(&path))?;
        parser.read(path, &source)?;
        let template = Self { pieces: parser.pieces };
        if stage == Stage::Design
            && let Some(command) = template.commands().next()
        {
            bail!("{}: a design conversation has no sandbox, so its template cannot run commands", command.location);
        }
        Ok(Some(template))
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        commands_in(&self.pieces)
    }

    /// The finished text. `outputs` has the replacement for each command, in order.
    pub fn fill(&self, inputs: &str, outputs: &[String]) -> String {
        let mut outputs = outputs.iter();
        let texts = self.pieces.iter().map(|piece| match piece {
            Piece::Text(text) => text.as_str(),
            Piece::Inputs => inputs,
            Piece::Command(_) => outputs.next().map_or("", String::as_str),
        });
        texts.collect()
    }
}

fn commands_in(pieces: &[Piece]) -> impl Iterator<Item = &Command> {
    pieces.iter().filter_map(|piece| if let Piece::Command(command) = piece { Some(command) } else { None })
}

struct Parser<'a> {
    layout: &'a Layout,
    /// The folder, with links resolved.
    top: PathBuf,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    files: usize,
    bytes: u64,
    pieces: Vec<Piece>,
}

impl Parser<'_> {
    fn open(&mut self, path: &Path) -> Result<(PathBuf, String)> {
        let real = path.canonicalize().context("it cannot be read")?;
        ensure!(real.starts_with(&self.top), Problem::new("it is outside .ralph/prompts/", "copy it there"));
        ensure!(!self.open.contains(&real), "it includes itself, directly or through another file");
        let meta = fs::metadata(&real)?;
        ensure!(meta.is_file(), "it is not a file");
        self.files += 1;
        self.bytes += meta.len();
        ensure!(
            self.files <= MAX_FILES && self.bytes <= MAX_BYTES,
            "a template can include at most {MAX_FILES} files and {} MiB",
            MAX_BYTES >> 20
        );
        let bytes = fs::read(&real).context("it cannot be read")?;
        let source = text::decode(&bytes);
        ensure!(!source.is_damaged, "it is not UTF-8 text");
        Ok((real, source.text.replace("\r\n", "\n")))
    }

    fn read(&mut self, path: PathBuf, source: &str) -> Result<()> {
        let name = self.layout.show(&folder(self.layout).join(path.strip_prefix(&self.top)?));
        self.open.push(path);
        let mut position = 0;
        let mut line = 1;
        let mut lines_counted_to = 0;
        while let Some(found) = OPENING.captures_at(source, position) {
            let matched = found.get_match();
            let opening = &found[2];
            let before = &source[..matched.start()];
            self.pieces.push(Piece::Text(before[position..].to_owned()));
            line += before[lines_counted_to..].matches('\n').count();
            lines_counted_to = matched.start();
            position = matched.end();

            let is_escaped = found.get(1).is_some();
            let is_inputs = opening.starts_with('{');
            // Right after a word or a backtick, as in `vec!`, the characters of a tag are ordinary prose.
            let follows_word = before.ends_with(|c: char| c.is_alphanumeric() || c == '`') && !self.follows_tag();
            let location = format!("{name}:{line}");
            let rest = source[position..].lines().next().unwrap_or_default();
            if is_escaped || (follows_word && !is_inputs) {
                self.pieces.push(Piece::Text(opening.to_owned()));
            } else if is_inputs {
                self.pieces.push(Piece::Inputs);
            } else if opening == "@include:" {
                position += self.include(rest, &location)?;
            } else {
                position += self.command(opening, rest, &location).context(location)?;
            }
        }
        self.pieces.push(Piece::Text(source[position..].to_owned()));
        self.open.pop();
        Ok(())
    }

    fn follows_tag(&self) -> bool {
        matches!(&self.pieces[..], [.., Piece::Command(_), Piece::Text(between)] if between.is_empty())
    }

    /// Reads an include tag, and returns how many bytes of `rest` belong to it.
    fn include(&mut self, rest: &str, location: &str) -> Result<usize> {
        let name = rest.split(|c: char| c.is_whitespace() || "`)".contains(c)).next().unwrap_or_default();
        let name = name.trim_end_matches(['.', ',', ';', ':']);
        ensure!(!name.is_empty(), "{location}: @include: needs a file right after it, as in @include:rules.md");
        let path = self.open.last().and_then(|file| file.parent()).unwrap_or(&self.top).join(name);
        let (path, source) = self.open(&path).with_context(|| format!("{location}: cannot include {name}"))?;
        self.read(path, source.strip_suffix('\n').unwrap_or(&source))?;
        Ok(name.len())
    }

    /// Reads a command tag, and returns how many bytes of `rest` belong to it.
    fn command(&mut self, opening: &str, rest: &str, location: &str) -> Result<usize> {
        let (spill, from_script) = if opening.starts_with('@') {
            let (name, from_script) = rest.split_once("=`").context("write it as @spill:name.txt=`command`")?;
            self.check_spill_name(name)?;
            (Some(name.to_owned()), from_script)
        } else {
            (None, rest)
        };
        let (inside, after) = from_script.split_once('`').context(Problem::new(
            "the command has no closing backtick on its line",
            "if this is not a tag, put a \\ before it",
        ))?;
        let (script, fallback) =
            inside.rsplit_once("|||").map_or((inside, None), |(script, text)| (script, Some(text)));
        let may_fail = opening.contains('?');
        ensure!(!script.trim().is_empty(), "the command is empty");
        ensure!(may_fail || fallback.is_none(), "a fallback needs a `?` in the tag, as in !?`command|||fallback`");
        let fallback = may_fail.then(|| fallback.unwrap_or_default().to_owned());
        self.pieces.push(Piece::Command(Command {
            location: location.to_owned(),
            script: script.to_owned(),
            fallback,
            spill,
        }));
        Ok(rest.len() - after.len())
    }

    fn check_spill_name(&self, name: &str) -> Result<()> {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        ensure!(
            is_plain && (1..=100).contains(&name.len()) && !name.starts_with('.'),
            "`{name}` is not a plain file name, such as head.diff"
        );
        let mut earlier = commands_in(&self.pieces).filter_map(|command| command.spill.as_ref());
        ensure!(
            !earlier.any(|other| other.eq_ignore_ascii_case(name)),
            Problem::new(format!("{name} is used by two @spill tags"), "rename one of them")
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(files: &[(&str, &str)]) -> Result<Template, String> {
        let root = tempfile::tempdir().unwrap();
        let layout = Layout::new(root.path());
        for (name, content) in [("../outside.md", "secret")].iter().chain(files) {
            fs::create_dir_all(folder(&layout)).unwrap();
            files::write_atomically(&folder(&layout).join(name), content.as_bytes()).unwrap();
        }
        std::os::unix::fs::symlink("../outside.md", folder(&layout).join("link.md")).unwrap();
        Template::load(&layout, Stage::Fix).map(Option::unwrap).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn tags_become_pieces_and_prose_stays() {
        let source =
            "\u{feff}(@include:a/one.md) `vec!` and `!` \\!`x` {{ other }}\r\n!`a || b`!?`c|||d` @spill?:e.txt=`f`";
        let template =
            load(&[("fix.md", source), ("a/one.md", "@include:two.md.\n"), ("a/two.md", "{{INPUTS}}")]).unwrap();
        let outputs = ["1", "2", "3"].map(String::from);
        assert_eq!(template.fill("in", &outputs), "(in.) `vec!` and `!` !`x` {{ other }}\n12 3");
        let commands: Vec<_> = template
            .commands()
            .map(|command| (&*command.script, command.fallback.as_deref(), command.spill.as_deref()))
            .collect();
        assert_eq!(commands, [("a || b", None, None), ("c", Some("d"), None), ("f", Some(""), Some("e.txt"))]);
    }

    #[test]
    fn a_fault_names_its_file_and_line() {
        for (line, cause) in [
            ("@include:../outside.md", "outside"),
            ("@include:link.md", "outside"),
            ("@include:../prompts/fix.md", "includes itself"),
            ("@include:missing.md", "cannot be read"),
            ("@include: rules.md", "needs a file"),
            ("!`date\n`", "closing backtick"),
            ("!`date|||never`", "needs a `?`"),
            ("@spill:../x=`date`", "plain file name"),
            ("@spill:x=`a` @spill:X=`b`", "two @spill tags"),
            ("@spill:x", "write it as"),
        ] {
            let error =
                load(&[("fix.md", "@include:part.md"), ("part.md", &format!("one\n!`two`\n{line}"))]).unwrap_err();
            assert!(error.starts_with(".ralph/prompts/part.md:3: ") && error.contains(cause), "{error}");
        }
        let wide =
            load(&[("fix.md", &"@include:a.md ".repeat(20)), ("a.md", &"@include:b.md ".repeat(20)), ("b.md", "")]);
        assert!(wide.unwrap_err().contains("200 files"));
    }
}
