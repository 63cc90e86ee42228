//! Markdown task files. A reader says which lines are stories, and this module reads those lines and the rest.

mod account;
mod bold_labels;
mod context;
mod fences;
mod label;
mod mentions;
mod non_tasks;
mod numbering;
mod other_boxes;
mod outline;
mod parts;
mod status;
mod story;
mod tables;
mod topics;

use std::ops::Range;

use super::error::Diagnostic;
use super::parsed::{self, ParsedPrd, ParsedStory};
use super::structured::Structured;
use super::words::is_one_of;
pub(super) use numbering::Numbering;
pub(super) use outline::{LineKind, MarkdownLine, Topic};
pub(super) use parts::Parts;
use status::StatusMark;
pub(super) use tables::{Cell, CellStatus};

pub(super) struct Markdown<'a> {
    /// The whole file.
    pub text: &'a str,
    pub front_matter: Option<&'a Structured<'a>>,
    /// One for each line of the file. Those of the front matter are blank.
    pub lines: Vec<MarkdownLine<'a>>,
    body: &'a str,
    /// Warnings of boxes that no reader sees, such as those in a fence that is never closed.
    warnings: Vec<Diagnostic>,
}

impl<'a> Markdown<'a> {
    pub fn new(parts: &'a Parts) -> Self {
        let mut warnings = Vec::new();
        let mut lines = outline::lines(&parts.body, &mut warnings);
        let is_v1 = parts.is_v1();
        if is_v1 {
            lines.iter_mut().for_each(|line| line.is_v1 = true);
        } else {
            other_boxes::promote(&mut lines);
        }
        non_tasks::mark_ignored(&mut lines, &mut warnings);
        if is_v1 {
            bold_labels::promote_v1(&mut lines);
            topics::assign_v1(&mut lines);
        } else {
            bold_labels::promote(&mut lines);
            topics::assign(&mut lines);
        }
        Self { text: parts.text, front_matter: parts.front_matter.as_ref(), lines, body: &parts.body, warnings }
    }

    /// Whether the file asks to be read as the first release read it.
    pub fn is_v1(&self) -> bool {
        self.lines.first().is_some_and(|line| line.is_v1)
    }

    pub fn tables(&self) -> Vec<tables::Table<'a>> {
        tables::all(self.body)
    }

    /// The text of the first heading.
    pub fn title(&self) -> Option<&'a str> {
        self.lines.iter().find(|line| line.level().is_some()).map(|line| line.text)
    }

    /// The status that the file gives for itself, below its title.
    pub fn status(&self) -> Option<StatusMark> {
        status::of_file(&self.lines)
    }

    /// Whether the section in `range` says in words that it is done or open. A mark that ralphd may have added does not
    /// count, because the stories must stay the same while they are marked.
    pub fn has_status(&self, range: Range<usize>) -> bool {
        let section = &self.lines[range.clone()];
        let has_status =
            if self.has_own_mark(range.start) { status::has_field(section) } else { status::of(section).is_some() };
        has_status || self.has_task_line(range)
    }

    /// Whether the heading at `index`, or a status below it, says in any way that its section is done.
    pub fn says_done(&self, index: usize) -> bool {
        status::says_done(&self.lines[self.block(index)])
    }

    /// Whether the section starts with a line like `Task: Add a login`.
    pub fn has_task_line(&self, range: Range<usize>) -> bool {
        status::task_line(&self.lines[range]).is_some()
    }

    /// The kind of the label of the heading at `index`, and its title.
    pub fn label_without_status(&self, index: usize) -> (Option<String>, String) {
        let text = status::untagged(&self.lines[index]);
        let label = label::of(&text);
        (label.family, label.title)
    }

    pub fn has_own_mark(&self, index: usize) -> bool {
        self.lines[index].text.ends_with(status::OWN_MARK)
    }

    /// The lines of the section or the list item that starts at `index`.
    pub fn block(&self, index: usize) -> Range<usize> {
        let is_heading = self.lines[index].level().is_some();
        index..if is_heading { outline::section_end(&self.lines, index) } else { outline::item_end(&self.lines, index) }
    }

    /// The outermost sections or list items whose first line matches.
    pub fn blocks(&self, matches: impl Fn(&MarkdownLine<'a>) -> bool) -> Vec<Range<usize>> {
        let mut blocks: Vec<Range<usize>> = Vec::new();
        for (index, line) in self.lines.iter().enumerate() {
            if blocks.last().is_none_or(|last| last.end <= index) && matches(line) {
                blocks.push(self.block(index));
            }
        }
        blocks
    }

    /// The sections whose heading is one of these space-separated words and a number, as in `Task 3`.
    pub fn sections_labelled(&self, words: &str) -> Vec<Range<usize>> {
        let is_labelled = |numbering: &Numbering| is_one_of(&numbering.word, words);
        self.blocks(|line| line.level().is_some() && line.numbering.as_ref().is_some_and(is_labelled))
    }

    /// The outermost boxes that match. `2.1` belongs to a `2.` above it, even without indentation.
    pub fn checklist(&self, matches: impl Fn(&MarkdownLine) -> bool) -> Vec<Range<usize>> {
        let mut items: Vec<Range<usize>> = Vec::new();
        for item in self.blocks(|line| line.is_box_item() && matches(line)) {
            let has_heading = |lines: &[MarkdownLine]| lines.iter().any(|line| line.level().is_some());
            match items.last_mut() {
                Some(last)
                    if self.lines[item.start].is_subtask_of(&self.lines[last.start])
                        && !has_heading(&self.lines[last.end..item.start]) =>
                {
                    last.end = item.end;
                }
                _ => items.push(item),
            }
        }
        items
    }

    /// The indexes of the lines that this range of bytes touches.
    pub fn lines_at(&self, bytes: Range<usize>) -> Range<usize> {
        let lines_up_to = |offset: usize| self.lines.partition_point(|line| line.start <= offset);
        lines_up_to(bytes.start).saturating_sub(1)..lines_up_to(bytes.end)
    }

    /// A PRD with the settings of the front matter, and no stories yet.
    pub fn read_front_matter(&self) -> Result<ParsedPrd, Diagnostic> {
        self.front_matter.map_or_else(|| Ok(ParsedPrd::default()), Structured::read_header)
    }

    /// Reads a whole PRD that has one story in each range of lines.
    pub fn read_stories(&self, ranges: Vec<Range<usize>>) -> Result<ParsedPrd, Diagnostic> {
        parsed::check_count(ranges.len())?;
        let mut prd = self.read_front_matter()?;
        let mut section = None;
        let mut position = 0;
        for range in context::without_closing_parts(&self.lines, ranges) {
            section = self.lines[position..range.start].iter().rfind(|line| line.level().is_some()).or(section);
            position = range.end;
            let mut parsed = self.story(range, &mut prd.warnings)?;
            if let Some(heading) = section {
                parsed.extra.insert("section".to_owned(), crate::text::shorten(heading.text, 200).into());
            }
            prd.stories.push(parsed);
        }
        self.finish_with_warnings(prd)
    }

    /// Like [`Markdown::read_stories`], and warns of an open box that a tool's rules leave out although it may be work.
    pub fn read_tasks_of_tool(&self, ranges: Vec<Range<usize>>) -> Result<ParsedPrd, Diagnostic> {
        let mut prd = self.read_stories(ranges)?;
        let may_be_work = |line: &&MarkdownLine| line.has_open_box() && matches!(line.topic, None | Some(Topic::Tasks));
        if let Some(line) = account::other_lines(&self.lines, &prd.stories).into_iter().find(may_be_work) {
            let cause = "this open box is set aside, because it is not written like the file's tasks";
            let hint = "if it is work, write it like them; if not, move it under a heading `Notes`";
            prd.warnings.push(Diagnostic::guess(line.start, cause, hint));
        }
        Ok(prd)
    }

    /// Like [`Markdown::finish`], and warns of boxes that no reader sees.
    pub fn finish_with_warnings(&self, mut prd: ParsedPrd) -> Result<ParsedPrd, Diagnostic> {
        prd.warnings.splice(..0, self.warnings.iter().cloned());
        let other_lines = account::other_lines(&self.lines, &prd.stories);
        non_tasks::warn_of_unsupported_boxes(&other_lines, &mut prd.warnings);
        self.finish(prd)
    }

    pub fn story(&self, range: Range<usize>, warnings: &mut Vec<Diagnostic>) -> Result<ParsedStory, Diagnostic> {
        Ok(ParsedStory { lines: vec![range.clone()], ..story::read(&self.lines[range], warnings)? })
    }

    /// The whole body as one open story without a title.
    pub fn as_one_story(&self) -> ParsedStory {
        let whole_file = 0..self.lines.len();
        ParsedStory { lines: vec![whole_file], ..story::of_whole_file(&self.lines) }
    }

    /// Finishes a PRD whose stories were read by [`Markdown::story`], and so name each other in free text.
    pub fn finish(&self, mut prd: ParsedPrd) -> Result<ParsedPrd, Diagnostic> {
        mentions::move_repeated_ids_to_titles(&mut prd.stories, self.text);
        parsed::assign_ids(&mut prd.stories)?;
        mentions::resolve(&mut prd);
        self.add_context(prd)
    }

    /// Adds the text outside the stories, and the account of every line that could be a task.
    pub fn add_context(&self, mut prd: ParsedPrd) -> Result<ParsedPrd, Diagnostic> {
        parsed::check_count(prd.stories.len())?;
        parsed::assign_ids(&mut prd.stories)?;
        let other_lines = account::other_lines(&self.lines, &prd.stories);
        context::read(&mut prd, &other_lines);
        prd.items = account::items(&self.lines, &prd.stories);
        Ok(prd)
    }
}

/// `text` without a label such as `Task 1:`.
pub(super) fn title_of(text: &str) -> String {
    label::of(text).title
}

/// The id in a label such as `US-1`.
pub(super) fn id_of(text: &str) -> Option<&str> {
    label::of(text).id
}
