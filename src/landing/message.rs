//! The messages of ralphd's own commits. They follow the Conventional Commits rules where the project does.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::config::MessageTemplate;
use crate::git::{CommitInfo, Oid, REVERTS, Repo};
use crate::prd::Prd;
use crate::queue::objective;
use crate::text::{one_line, shorten};

pub const PRD_TRAILER: &str = "Ralph-PRD";

/// How many of the project's own commits show its convention.
const SAMPLE_SIZE: usize = 30;
/// With fewer commits than this, a project has no habit yet, and the branch's commits count too.
const MIN_SAMPLE_SIZE: usize = 5;
/// The longest line that the common linters accept in a body.
const MAX_LINE: usize = 100;
const MAX_SUBJECT: usize = 72;

const LINTER_CONFIGS: [&str; 10] = [
    ".commitlintrc",
    ".commitlintrc.js",
    ".commitlintrc.json",
    ".commitlintrc.yaml",
    ".commitlintrc.yml",
    "cog.toml",
    "commitlint.config.cjs",
    "commitlint.config.js",
    "commitlint.config.mjs",
    "commitlint.config.ts",
];

static CONVENTIONAL: LazyLock<Regex> = LazyLock::new(|| {
    let types = "feat|fix|perf|refactor|docs|test|build|ci|style|chore|revert";
    Regex::new(&format!(r"^({types})(\(.*\))?!?: ")).expect("the pattern is valid")
});

fn commit_type(commit: &CommitInfo) -> Option<&str> {
    Some(CONVENTIONAL.captures(commit.subject())?.get(1)?.as_str())
}

/// Whether the project follows the convention, going by its linter or else by its commits.
pub fn is_conventional(repo: &Repo, target: Oid, head: Oid) -> Result<bool> {
    if repo.entries(target, &LINTER_CONFIGS.map(PathBuf::from))?.iter().any(Option::is_some) {
        return Ok(true);
    }
    let mut sample = repo.recent_commits_without(target, PRD_TRAILER, SAMPLE_SIZE)?;
    if sample.len() < MIN_SAMPLE_SIZE {
        sample.extend(repo.commits(head, target)?.into_iter().filter(|commit| !commit.is_merge));
    }
    let conventional = sample.iter().filter_map(commit_type).count();
    Ok(conventional > 0 && conventional * 2 >= sample.len())
}

/// A message such as "Save uncommitted work", as the convention wants it. Linters skip merges by their first word.
pub fn as_chore(message: &str) -> String {
    if message.starts_with("Merge ") {
        return message.to_owned();
    }
    let (subject, body) = message.split_once("\n\n").unwrap_or((message, ""));
    let subject = format!("chore: {}", lowercase_first(subject));
    format!("{}\n\n{}", shorten(&subject, MAX_SUBJECT), textwrap::fill(body, MAX_LINE))
}

fn lowercase_first(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_lowercase).chain(chars).collect()
}

/// A PRD's one commit on the target.
pub struct LandingMessage<'a> {
    pub repo: &'a Repo,
    pub slug: &'a str,
    pub prd: &'a Prd,
    pub head: Oid,
    pub target: Oid,
}

impl LandingMessage<'_> {
    /// The text from `template` or the default one, followed by the trailers.
    pub fn render(&self, template: Option<&MessageTemplate>) -> Result<String> {
        let name = one_line(objective(self.slug));
        let description = shorten(&one_line(self.prd.description.trim()), 600).into_owned();
        let text = if let Some(template) = template {
            let stories = self.stories().join("\n");
            // An empty description would leave a gap.
            paragraphs(template.fill(&name, &description, &stories, &self.commit_type()?).split("\n\n"))
        } else if is_conventional(self.repo, self.target, self.head)? {
            let subject = format!("{}: {}", self.commit_type()?, name.replace(['-', '_'], " ").to_lowercase());
            let stories: Vec<String> = self.stories().iter().map(|line| shorten(line, MAX_LINE).into_owned()).collect();
            let subject = shorten(subject.trim_end_matches('.'), MAX_SUBJECT);
            paragraphs([&*subject, &indented(&description, MAX_LINE), &stories.join("\n")])
        } else {
            let subject = format!("Land {}", shorten(&name, 66));
            paragraphs([&*subject, &indented(&description, usize::MAX), &self.stories().join("\n")])
        };
        let text = paragraphs([text.trim(), &self.reverted_commits()]);
        Ok(format!("{}\n\n{PRD_TRAILER}: {}\nRalph-Head: {}\n", text.trim(), one_line(self.slug), self.head))
    }

    /// The title of a pull request. A template decides it, and otherwise the PRD does.
    pub fn title(&self, template: Option<&MessageTemplate>, is_markdown: bool) -> Result<String> {
        if template.is_some() {
            return Ok(self.render(template)?.lines().next().unwrap_or_default().to_owned());
        }
        // In JSON, `project` is the name of the whole project.
        let heading = self.prd.project.as_deref().filter(|_| is_markdown);
        let only_story = if let [story] = &self.prd.stories[..] { Some(story.title.as_str()) } else { None };
        let first_sentence = self.prd.description.split(". ").next();
        let name = objective(self.slug).replace(['-', '_'], " ");
        let mut candidates = [heading, only_story, first_sentence].into_iter().flatten().map(one_line);
        let title = candidates.find(|title| (1..=MAX_LINE).contains(&title.trim().chars().count()));
        let title = title.unwrap_or_else(|| one_line(&name));
        let title = title.trim_start_matches("PRD:").trim().trim_end_matches('.');
        if is_conventional(self.repo, self.target, self.head)? && !CONVENTIONAL.is_match(title) {
            return Ok(format!("{}: {}", self.commit_type()?, lowercase_first(title)));
        }
        Ok(title.to_owned())
    }

    /// For an undo, the lines that `git revert` would write. A squash would otherwise lose them.
    fn reverted_commits(&self) -> String {
        let ids = self.prd.options.iter().filter_map(|options| options.get("reverts")?.as_array()).flatten();
        let lines = ids.filter_map(|id| Some(format!("{REVERTS}{}.", id.as_str()?.parse::<Oid>().ok()?)));
        lines.collect::<Vec<_>>().join("\n")
    }

    fn stories(&self) -> Vec<String> {
        let stories = self.prd.stories.iter();
        stories.map(|story| format!("- {}: {}", one_line(&story.id), shorten(&one_line(&story.title), 120))).collect()
    }

    /// `feat` if the branch has such a commit, else the type of its first commit that is no chore. A breaking
    /// change adds `!`.
    fn commit_type(&self) -> Result<String> {
        let commits = self.repo.commits(self.head, self.target)?;
        let types: Vec<&str> = commits.iter().rev().filter_map(commit_type).collect();
        let chosen = types.iter().find(|name| **name == "feat").or_else(|| types.iter().find(|name| **name != "chore"));
        let is_breaking = |commit: &CommitInfo| {
            CONVENTIONAL.find(commit.subject()).is_some_and(|start| start.as_str().ends_with("!: "))
        };
        let mark = if commits.iter().any(is_breaking) { "!" } else { "" };
        Ok(format!("{}{mark}", chosen.unwrap_or(&"chore")))
    }
}

/// The description is indented, so that git cannot read it as a trailer.
fn indented(description: &str, width: usize) -> String {
    textwrap::fill(description, textwrap::Options::new(width).initial_indent("  ").subsequent_indent("  "))
}

fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}
