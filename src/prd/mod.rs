//! Task files. Each tool's format has a reader, all of them give a [`Prd`], and done marks are written back in place.

mod agent_copy;
mod error;
mod items;
mod markdown;
mod named_paths;
mod order;
mod parsed;
mod readers;
mod schema;
mod source;
mod structured;
#[cfg(test)]
mod tests;
mod words;

use std::collections::HashSet;
use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use nix::fcntl::OFlag;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::Tool;
use error::Diagnostic;
pub use error::PrdError;
pub use items::{Item, ItemKind, Role};
pub use readers::{GENERAL, PROSE, V1};
pub use schema::schema;
use source::{Edit, Source};

const MAX_BYTES: u64 = 4 << 20;
const MAX_STORIES: usize = 5000;
const MAX_DEPTH: usize = 64;
const MAX_WARNINGS: usize = 20;
/// The most values in a JSON or YAML file. The file's size is not enough of a limit, because a value of two bytes
/// takes far more memory.
const MAX_VALUES: usize = 200_000;

#[derive(Clone, Debug)]
pub struct Prd {
    pub project: Option<String>,
    pub description: String,
    /// One shell command. A list or a map of commands in the file is joined into one.
    pub quality_checks: Option<String>,
    pub working_directory: Option<String>,
    /// Slugs or objectives of other PRDs.
    pub depends_on: Vec<String>,
    pub agent: Option<Tool>,
    pub model: Option<String>,
    /// In file order, and never empty.
    pub stories: Vec<Story>,
    /// The file's `ralphd` object.
    pub options: Option<Value>,
    /// What was ignored although the author may have meant it to count, each as `file:line:column: text`.
    pub warnings: Vec<String>,
    /// The name of the reader that read the file, such as `spec-kit`.
    pub reader: &'static str,
    /// Whether the file can be read in another way too. A warning then says where.
    pub is_guess: bool,
    original: Arc<OriginalFile>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Story {
    /// Unique and not empty. Where the file has none, it is made from the story's own wording.
    pub id: String,
    pub title: String,
    pub description: String,
    pub acceptance_criteria: Vec<String>,
    pub priority: Option<f64>,
    /// The index of the story's phase, from 0. A priority ranks a story only within its phase.
    #[serde(skip)]
    pub phase: usize,
    pub passes: bool,
    pub e2e_checkpoint: bool,
    pub model: Option<String>,
    pub agent: Option<Tool>,
    /// Ids of stories in the same file.
    pub depends_on: Vec<String>,
    pub notes: String,
}

/// What is needed to write the file back, or to write a copy for an agent.
#[derive(Debug)]
struct OriginalFile {
    file_name: String,
    source: Source,
    /// What the file says outside its stories.
    context: Map<String, Value>,
    /// For each story, what else the file says about it.
    extras: Vec<Map<String, Value>>,
    /// For each story, the edits that mark it done.
    marks: Vec<Vec<Edit>>,
    final_marks: Vec<Edit>,
    items: Vec<Item>,
    named_paths: OnceLock<Vec<PathBuf>>,
}

impl Prd {
    pub fn read(path: &Path) -> Result<Prd, PrdError> {
        Self::read_with_tag(path, None)
    }

    /// Reads one `tag` of a Task Master file. The choice is written into [`Prd::bytes`], so that a copy keeps it.
    pub fn read_with_tag(path: &Path, tag: Option<&str>) -> Result<Prd, PrdError> {
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        let bytes = read_file(path, &name)?;
        let Some(tag) = tag else { return Self::parse(&name, &bytes) };
        let source = decode(&name, &bytes)?;
        let text = source.normalized_text();
        let edits = readers::choose_tag(&text, tag).map_err(|diagnostic| diagnostic.locate(&name, &text))?;
        Self::parse(&name, &source.edited(edits.iter().collect()))
    }

    pub fn parse(file_name: &str, bytes: &[u8]) -> Result<Prd, PrdError> {
        let source = decode(file_name, bytes)?;
        let text = source.normalized_text();
        let locate = |diagnostic: Diagnostic| diagnostic.locate(file_name, &text);
        let (reader, mut prd) = readers::read(file_name, &text).map_err(locate)?;
        prd.finalize().map_err(locate)?;

        let mut stories = Vec::new();
        let mut extras = Vec::new();
        let mut marks = Vec::new();
        for parsed in prd.stories {
            stories.push(parsed.story);
            extras.push(parsed.extra);
            marks.push(parsed.marks);
        }
        let is_guess = prd.warnings.iter().any(|warning| warning.is_guess);
        prd.warnings.sort_by_key(|warning| !warning.is_guess);
        let warnings = prd.warnings.into_iter().take(MAX_WARNINGS);
        Ok(Prd {
            project: prd.project,
            description: prd.description,
            quality_checks: prd.quality_checks,
            working_directory: prd.working_directory,
            depends_on: prd.depends_on,
            agent: prd.agent,
            model: prd.model,
            stories,
            options: prd.options,
            warnings: warnings.map(|warning| locate(warning).to_string()).collect(),
            reader,
            is_guess,
            original: Arc::new(OriginalFile {
                file_name: file_name.to_owned(),
                source,
                context: prd.context,
                extras,
                marks,
                final_marks: prd.final_marks,
                items: prd.items,
                named_paths: OnceLock::new(),
            }),
        })
    }

    /// The file with a line that keeps the stories which the first release found in it. It is `None` if today's readers
    /// find the same ones.
    pub fn with_v1_reading(file_name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        let source = decode(file_name, bytes).ok()?;
        let edit = markdown::Parts::split(&source.normalized_text()).ok()?.ask_for_v1();
        let changed = source.edited(vec![&edit]);
        let marks = |prd: Prd| -> Vec<_> { prd.stories.into_iter().map(|story| (story.id, story.passes)).collect() };
        let earlier = Self::parse(file_name, &changed).ok().filter(|prd| prd.reader == V1).map(marks)?;
        (Self::parse(file_name, bytes).ok().map(marks) != Some(earlier)).then_some(changed)
    }

    /// The file, exactly as it was read.
    pub fn bytes(&self) -> Vec<u8> {
        self.original.source.edited(Vec::new())
    }

    /// What became of each line of a Markdown file that could be a task, in file order.
    pub fn items(&self) -> &[Item] {
        &self.original.items
    }

    pub fn story(&self, id: &str) -> Option<&Story> {
        self.stories.iter().find(|story| story.id == id)
    }

    /// `None` only when every story passes.
    pub fn next_story(&self) -> Option<&Story> {
        self.order().into_iter().next()
    }

    /// The open stories as they would run: prerequisites first, then phase, lowest priority number and file order.
    pub fn order(&self) -> Vec<&Story> {
        order::open_stories(&self.stories)
    }

    pub fn done_count(&self) -> usize {
        self.stories.iter().filter(|story| story.passes).count()
    }

    /// The user's file with these stories marked done, and every other byte kept.
    /// Ids that are unknown or done already are ignored.
    pub fn with_marks(&self, ids: &[String]) -> Result<Vec<u8>, PrdError> {
        let OriginalFile { file_name, source, marks, final_marks, .. } = &*self.original;
        let ids: HashSet<&String> = ids.iter().collect();
        let chosen = self.stories.iter().zip(marks).filter(|(story, _)| !story.passes && ids.contains(&story.id));
        let mut edits: Vec<&Edit> = chosen.flat_map(|(_, edits)| edits).collect();
        if !edits.is_empty() && self.stories.iter().all(|story| story.passes || ids.contains(&story.id)) {
            edits.extend(final_marks);
        }
        let bytes = source.edited(edits);

        // The result is parsed again, to make sure that the edits changed these marks and no others.
        let expected = self.stories.iter().map(|story| (&story.id, story.passes || ids.contains(&story.id)));
        let marked = Self::parse(file_name, &bytes).map(|prd| prd.stories).unwrap_or_default();
        let is_as_expected = marked.iter().map(|story| (&story.id, story.passes)).eq(expected);
        if !is_as_expected {
            let cause = "ralphd cannot mark a story as done without changing the meaning of the rest of the file";
            let hint = "give each story its own simple done mark, such as `passes: false` or `[ ]`";
            return Err(Diagnostic::new(cause, hint).locate(file_name, ""));
        }
        Ok(bytes)
    }
}

fn read_file(path: &Path, name: &str) -> Result<Vec<u8>, PrdError> {
    let unreadable = |error| PrdError::io(name, &error);
    // Without `O_NONBLOCK`, opening a named pipe would wait for a writer.
    let file = OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path);
    let file = file.map_err(unreadable)?;
    let meta = file.metadata().map_err(unreadable)?;
    if !meta.is_file() {
        return Err(Diagnostic::new("this is not a regular file", "save the PRD as a plain file").locate(name, ""));
    }
    check_size(meta.len()).map_err(|diagnostic| diagnostic.locate(name, ""))?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

fn check_size(bytes: u64) -> Result<(), Diagnostic> {
    if bytes > MAX_BYTES {
        let cause = format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20);
        return Err(Diagnostic::new(cause, "split it into several PRDs"));
    }
    Ok(())
}

fn decode(file_name: &str, bytes: &[u8]) -> Result<Source, PrdError> {
    check_size(bytes.len() as u64).map_err(|diagnostic| diagnostic.locate(file_name, ""))?;
    Source::decode(file_name, bytes)
}
