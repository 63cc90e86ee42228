//! A plan without a list of work. The whole file is one story.

use crate::prd::error::Diagnostic;
use crate::prd::markdown::{self, Markdown};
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
    let has_mark = file.lines.iter().any(|line| line.text == DONE_MARK);
    let is_ticked = parsed.marks.is_empty() && !parsed.story.acceptance_criteria.is_empty();
    parsed.story.passes = has_mark || is_ticked;
    let end = file.lines.iter().rfind(|line| !line.text.is_empty()).map_or(0, |line| line.start + line.raw.len());
    parsed.marks.push(Edit::insert(end, format!("\n\n{DONE_MARK}")));

    let cause = "the file has no list of tasks, so it is worked as one story";
    prd.warnings.push(Diagnostic::new(cause, "`ralphd convert FILE` would split it into several"));
    if is_ticked && !has_mark {
        let cause = "all of its boxes are ticked, so the plan counts as done";
        prd.warnings.push(Diagnostic::guess(parsed.offset, cause, "if work is left, add a box `- [ ]` for it"));
    }
    prd.project = prd.project.or(file.title().map(str::to_owned));
    prd.stories.push(parsed);
    file.add_context(prd)
}
