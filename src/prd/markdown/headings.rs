//! Decides which headings are stories.

use std::collections::HashSet;
use std::ops::Range;

use super::label::{self, Label};
use super::outline::{LineKind, MarkdownLine, section_end};
use super::status;
use crate::prd::words::{fold, is_one_of};

/// Labels that may name either a task or a group of tasks.
const GROUP_LABELS: &str = "feature step phase stage milestone item issue";
/// Titles of sections that describe the work, and are not work themselves.
const PROSE_TITLES: &str = "overview introduction summary background context goals nongoals scope requirements \
    architecture risks notes references openquestions problem problemstatement constraints successmetrics";
/// The level of a bold line that acts as a heading. It is deeper than any real heading.
const BOLD_LABEL_LEVEL: usize = 7;

struct Heading<'a> {
    /// The indexes of the lines in `section`.
    range: Range<usize>,
    level: usize,
    /// See [`Label::family`].
    family: Option<String>,
    title: String,
    /// The heading's own line, and all lines below it.
    section: &'a [MarkdownLine<'a>],
}

impl<'a> Heading<'a> {
    fn at(lines: &'a [MarkdownLine<'a>], index: usize) -> Option<Self> {
        let level = lines[index].level()?;
        let range = index..section_end(lines, index);
        let text = status::untagged(&lines[index]);
        let Label { family, title, .. } = label::of(&text);
        Some(Self { section: &lines[range.clone()], range, level, family, title })
    }

    fn has_boxes(&self) -> bool {
        self.section.iter().any(|line| line.checkbox.is_some())
    }

    fn has_status(&self) -> bool {
        status::of(self.section).is_some() || status::task_line(self.section).is_some()
    }

    /// Whether its label is like `3.` or `Step 3`, which does not show that it is a story.
    fn is_numbered(&self) -> bool {
        self.family.as_ref().is_some_and(|family| family.is_empty() || is_one_of(family, GROUP_LABELS))
    }

    /// Whether its label is like `US-1` or `Task 3`.
    fn is_labelled(&self) -> bool {
        self.family.is_some() && !self.is_numbered()
    }

    fn is_prose(&self) -> bool {
        is_one_of(&fold(&self.title), PROSE_TITLES) && status::task_line(self.section).is_none()
    }

    /// Whether "Acceptance criteria" is in its own text before any box, or is its first subheading.
    fn has_criteria(&self) -> bool {
        let body = &self.section[1..];
        let end = body.iter().position(|line| line.level().is_some()).map_or(body.len(), |subheading| subheading + 1);
        self.level > 1 && body[..end].iter().take_while(|line| !line.is_box_item()).any(opens_criteria)
    }
}

/// Whether `line` says "Acceptance criteria".
pub fn opens_criteria(line: &MarkdownLine) -> bool {
    line.checkbox.is_none()
        && is_one_of(&fold(line.text.split(':').next().unwrap_or_default()), "acceptancecriteria acceptance")
}

/// Turns lines like `**US-1: Title**` into headings, if each has boxes below it and no real heading names a story.
pub fn promote_bold_labels(lines: &mut [MarkdownLine]) {
    let names_a_story = |line: &MarkdownLine| {
        let label = label::of(line.text);
        label.id_or_number().is_some() && label.family.is_some_and(|name| is_one_of(&name, "us userstory story task"))
    };
    let is_label =
        |line: &MarkdownLine| line.kind == LineKind::Prose && line.raw.starts_with("**") && names_a_story(line);
    let has_boxes = |index: &usize| {
        let mut own_lines = lines[index + 1..].iter().take_while(|line| line.level().is_none() && !is_label(line));
        own_lines.any(MarkdownLine::is_box_item)
    };
    let labels: Vec<usize> = (0..lines.len()).filter(|index| is_label(&lines[*index])).collect();
    let has_story_headings = lines.iter().any(|line| line.level().is_some() && names_a_story(line));
    if labels.len() > 1 && !has_story_headings && labels.iter().all(has_boxes) {
        for index in labels {
            lines[index].kind = LineKind::Heading(BOLD_LABEL_LEVEL);
        }
    }
}

/// The lines of each heading that is a story, in file order. `no_boxes` says that the file has no list item with a box.
pub fn story_sections(lines: &[MarkdownLine], no_boxes: bool) -> Vec<Range<usize>> {
    let mut headings: Vec<Heading> = (0..lines.len()).filter_map(|index| Heading::at(lines, index)).collect();
    let is_plan = headings.first().is_some_and(|first| {
        first.title.split(|c: char| !c.is_alphabetic()).any(|word| is_one_of(&fold(word), "plan tasks todo"))
    });
    // A title such as "# JIRA-12: Search" names the file, and not a story.
    if headings.first().is_some_and(|first| first.level == 1 && first.range.end == lines.len()) {
        headings.remove(0);
    }

    // The first rule that finds any story decides.
    let mut stories = by_label(&headings, no_boxes);
    if stories.is_empty() {
        stories = by_criteria(&headings);
    }
    if stories.is_empty() {
        stories = by_number(&headings, no_boxes && is_plan);
    }
    if stories.is_empty() && no_boxes {
        stories = siblings(&headings, Heading::has_status, |heading| !heading.is_prose());
    }

    let mut outermost: Vec<Range<usize>> = Vec::new();
    for story in stories {
        if outermost.last().is_none_or(|previous| story.range.start >= previous.end) {
            outermost.push(story.range.clone());
        }
    }
    outermost
}

/// The headings that have a box of their own, or a label like `US-1`.
fn by_label<'a>(headings: &'a [Heading<'a>], no_boxes: bool) -> Vec<&'a Heading<'a>> {
    // A kind of label counts only if some heading with it has done marks. That tells the story `US-1` from the
    // requirement `FR-1`.
    let marked =
        headings.iter().filter(|heading| heading.is_labelled() && (heading.has_boxes() || heading.has_status()));
    let mut families: HashSet<&str> = marked.filter_map(|heading| heading.family.as_deref()).collect();
    if no_boxes {
        families.extend(["us", "userstory", "story", "task", "t", "ticket"]);
    }
    let is_story = |heading: &Heading| {
        heading.section[0].checkbox.is_some() || heading.family.as_deref().is_some_and(|name| families.contains(name))
    };
    // A story that was added later may lack the label that its neighbours have.
    let story_level = headings.iter().find(|heading| is_story(heading)).map(|first| first.level);
    let is_unlabelled_story =
        |heading: &Heading| Some(heading.level) == story_level && heading.family.is_none() && heading.has_criteria();
    headings.iter().filter(|heading| is_story(heading) || is_unlabelled_story(heading)).collect()
}

/// The headings with acceptance criteria, if there are several, and their siblings that have boxes.
fn by_criteria<'a>(headings: &'a [Heading<'a>]) -> Vec<&'a Heading<'a>> {
    let stories = siblings(headings, Heading::has_criteria, |heading| heading.has_boxes() || heading.has_criteria());
    let with_criteria = stories.iter().filter(|heading| heading.has_criteria()).count();
    if with_criteria > 1 { stories } else { Vec::new() }
}

/// The numbered headings, in two cases: more headings have a status in words than have boxes, or the file is called a
/// plan and no numbered heading is prose.
fn by_number<'a>(headings: &'a [Heading<'a>], is_plan: bool) -> Vec<&'a Heading<'a>> {
    let is_work = |heading: &Heading| heading.is_numbered() && !heading.is_prose();
    let stories = siblings(headings, |heading| is_work(heading) && heading.has_status(), is_work);
    let with_status = stories.iter().filter(|heading| heading.has_status() && !heading.has_boxes()).count();
    let with_boxes = headings.iter().filter(|heading| heading.has_boxes()).count();
    if with_status > with_boxes {
        return stories;
    }
    let has_numbered_prose = headings.iter().any(|heading| heading.is_numbered() && heading.is_prose());
    if is_plan && !has_numbered_prose { siblings(headings, is_work, is_work) } else { Vec::new() }
}

/// Finds the outermost level on which a heading matches `sets_level`. Returns the headings there that match `keep`.
fn siblings<'a>(
    headings: &'a [Heading<'a>],
    sets_level: impl Fn(&Heading<'a>) -> bool,
    keep: impl Fn(&Heading<'a>) -> bool,
) -> Vec<&'a Heading<'a>> {
    let level = headings.iter().filter(|heading| sets_level(heading)).map(|heading| heading.level).min();
    headings.iter().filter(|heading| Some(heading.level) == level && keep(heading)).collect()
}
