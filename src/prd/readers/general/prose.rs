//! A plan without a list of work. The whole file is one story.

use super::plan::{Blocks, Plan};
use crate::prd::error::Diagnostic;
use crate::prd::markdown::{self, Markdown, Topic};
use crate::prd::parsed::ParsedPrd;
use crate::prd::source::Edit;
use crate::text;

/// A comment changes nothing in how the file looks.
const DONE_MARK: &str = "<!-- status: done -->";

pub fn read(file: &Markdown) -> Result<ParsedPrd, Diagnostic> {
    let mut prd = file.read_front_matter()?;
    if !file
        .lines
        .iter()
        .any(|line| line.level().is_none() && line.text.contains(char::is_alphabetic) && line.text != DONE_MARK)
    {
        return Err(Diagnostic::new("the file has no stories", "describe the work, or list it as `- [ ] task`"));
    }
    let mut parsed = file.as_one_story();
    let first_line = file.title().or(parsed.story.description.lines().next()).unwrap_or_default();
    parsed.story.title = text::shorten(&markdown::title_of(first_line), 120).into_owned();
    parsed.story.passes = has_mark(file);
    let end = file.lines.iter().rfind(|line| !line.text.is_empty()).map_or(0, |line| line.start + line.raw.len());
    parsed.marks.push(Edit::insert(end, format!("\n\n{DONE_MARK}")));

    let cause = "the file has no list of tasks, so it is worked as one story";
    prd.warnings.push(Diagnostic::new(cause, "`ralphd convert FILE` would split it into several"));
    prd.project = prd.project.or(file.title().map(str::to_owned));
    prd.stories.push(parsed);
    file.add_context(prd)
}

fn has_mark(file: &Markdown) -> bool {
    file.lines.iter().any(|line| line.text == DONE_MARK)
}

/// The criteria, if the author has ticked some. In a plan without any other list, they are how its work is tracked.
pub(super) fn ticked_criteria(plan: &Plan) -> Blocks {
    let criteria = plan.file.checklist(|line| line.topic == Some(Topic::Criteria));
    let is_tracked = criteria.iter().any(|item| !plan.first_line(item).has_open_box()) && !has_mark(plan.file);
    if is_tracked { criteria } else { Vec::new() }
}
