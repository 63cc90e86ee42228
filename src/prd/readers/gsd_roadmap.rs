//! The roadmap of GSD (Get Shit Done). Each phase is one story, although it may stand in three places: as a box in
//! the summary, as a section with its plans, and as a row in the table of progress.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Reading;
use crate::prd::error::Diagnostic;
use crate::prd::markdown::{Markdown, MarkdownLine};
use crate::prd::parsed::{self, ParsedPrd, ParsedStory};
use crate::prd::source::Edit;
use crate::prd::words::{self, fold};
use crate::text::pattern;

/// A row like `| 2. Charts | 0/2 | Not started | - |`.
static ROW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\|\W*(?:Phase )?(?<number>[0-9]+(?:\.[0-9]+)?)\b.*\|[^\w|]*(?<status>not started|in progress|planned|pending|completed?)\b",
    )
});

#[derive(Default)]
struct Phase<'a> {
    number: &'a str,
    summary: Option<Range<usize>>,
    details: Option<Range<usize>>,
}

pub fn read(file: &Markdown) -> Reading {
    let is_sign = |line: &MarkdownLine| {
        line.field().is_some_and(|(name, _)| name == "plans")
            || (line.level().is_some() && fold(line.text) == "phasedetails")
            || (line.text.starts_with('|') && line.text.contains("Plans"))
    };
    if !file.title().is_some_and(|title| fold(title).contains("roadmap")) || !file.lines.iter().any(is_sign) {
        return None;
    }
    let phases = phases(file);
    (!phases.is_empty()).then(|| read_phases(file, &phases))
}

fn phase_number<'a>(line: &MarkdownLine<'a>) -> Option<&'a str> {
    let is_phase = (line.is_box_item() || line.level().is_some()) && line.label().family.as_deref() == Some("phase");
    // GSD parks ideas in phases that are numbered from 999.
    line.number().filter(|number| is_phase && !number.starts_with("999")).map(|number| number.trim_start_matches('0'))
}

fn phases<'a>(file: &Markdown<'a>) -> Vec<Phase<'a>> {
    let mut phases: Vec<Phase> = Vec::new();
    for (index, line) in file.lines.iter().enumerate() {
        let Some(number) = phase_number(line) else { continue };
        let mut block = file.block(index);
        // A section ends where the next milestone's summary starts.
        block.end = (index + 1..block.end).find(|next| phase_number(&file.lines[*next]).is_some()).unwrap_or(block.end);
        let is_summary = line.is_box_item();
        // Each milestone may count its phases from 1 again.
        let has_room = |phase: &Phase| if is_summary { phase.summary.is_none() } else { phase.details.is_none() };
        let earlier = phases.iter().rposition(|phase| phase.number == number);
        let position = earlier.filter(|at| has_room(&phases[*at]));
        // A later heading like "Phase 1 plan files", or one that repeats the title, only speaks of that phase.
        let opening = |line: &MarkdownLine| fold(&line.label().title).chars().take(6).collect::<String>();
        let is_repeat = |at: usize| phases[at].details.iter().any(|it| opening(&file.lines[it.start]) == opening(line));
        if position.is_none() && earlier.is_some_and(|at| is_repeat(at) || !line.text.contains([':', '：', '–', '—']))
        {
            continue;
        }
        let position = position.unwrap_or_else(|| {
            phases.push(Phase { number, ..Phase::default() });
            phases.len() - 1
        });
        let phase = &mut phases[position];
        *(if is_summary { &mut phase.summary } else { &mut phase.details }) = Some(block);
        if parsed::check_count(phases.len()).is_err() {
            break;
        }
    }
    phases
}

fn read_phases(file: &Markdown, phases: &[Phase]) -> Result<ParsedPrd, Diagnostic> {
    let mut prd = file.read_front_matter()?;
    let rows: Vec<(&MarkdownLine, regex::Captures)> =
        file.lines.iter().filter_map(|line| Some((line, ROW.captures(line.text)?))).collect();
    for phase in phases {
        let mut read = |range: &Option<Range<usize>>| range.clone().map(|range| file.story(range, &mut prd.warnings));
        let mut parsed = match (read(&phase.summary).transpose()?, read(&phase.details).transpose()?) {
            (Some(summary), Some(details)) => merge(summary, details),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => continue,
        };
        let mut own_rows = rows.iter().filter(|(_, row)| row["number"].trim_start_matches('0') == phase.number);
        if let (Some((line, row)), None) = (own_rows.next(), own_rows.next())
            && let Some(status) = row.name("status")
        {
            if words::is_done(status.as_str()) == Some(true) {
                // A row's goal may start with "Complete" too, so open plans outrank it.
                let has_open_plan = parsed.marks.iter().any(|edit| edit.text == "x");
                parsed.story.passes |= phase.summary.is_none() && !has_open_plan;
                let is_whole_cell = line.text[status.end()..].trim_start().starts_with('|');
                if is_whole_cell && !parsed.story.passes && !parsed.dropped {
                    let cause = "this phase is complete here but has an open box elsewhere, and it counts as open";
                    prd.warnings.push(Diagnostic::guess(line.start, cause, "if it is done, tick its boxes"));
                }
            } else {
                let range = line.text_start + status.start()..line.text_start + status.end();
                parsed.marks.push(Edit::replace(range, "Complete"));
            }
        }
        prd.stories.push(parsed);
    }
    file.finish(prd)
}

/// The box in the summary says whether the phase is done. Its section says what to do.
fn merge(summary: ParsedStory, mut details: ParsedStory) -> ParsedStory {
    details.story.title = summary.story.title;
    details.story.passes = summary.story.passes;
    details.dropped |= summary.dropped;
    // A section without a mark of its own needs none.
    details.marks.retain(|edit| !edit.range.is_empty() || edit.text == "x");
    details.marks.extend(summary.marks);
    details.lines.extend(summary.lines);
    details
}
