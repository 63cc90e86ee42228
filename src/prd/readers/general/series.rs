//! A plan whose stories are a series of numbered headings.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::plan::{Blocks, Plan, Series, holds_any, is_inside, is_titled_specification};
use crate::prd::markdown::{Markdown, MarkdownLine, Topic};
use crate::prd::words::{fold, is_one_of};

/// Words that number the parts of a piece of work.
const WORK_WORDS: &str = "phase step stage milestone sprint iteration session week day wave workstream slice chunk batch \
    epic cycle commit pr m t fix change fase etapa paso passo tarea tarefa étape tâche schritt aufgabe этап фаза шаг задача \
    阶段 階段 步 步骤 任务 周 フェーズ ステップ タスク 단계";
/// Words that number things that are not work.
const OTHER_WORDS: &str = "option alternative approach scenario example case risk decision question q appendix fr nfr \
    persona layer level flow figure table screen problem pattern v version";

/// The series that could be work, with the likeliest first.
pub fn all(file: &Markdown) -> Vec<Series> {
    let mut found: Vec<Blocks> = Vec::new();
    // The last series of each level and kind.
    let mut current: HashMap<(usize, &str), usize> = HashMap::new();
    for (index, line) in file.lines.iter().enumerate() {
        let (Some(level), Some(word)) = (line.level(), word_of(line)) else { continue };
        if is_one_of(word, OTHER_WORDS) || line.topic == Some(Topic::Future) {
            continue;
        }
        // Plans mix `Phase 0` with `Wave 1`, and `A1` with `B1`.
        let kind = match word {
            _ if word.len() == 1 => "a",
            _ if is_one_of(word, "epic wave") => "phase",
            _ => word,
        };
        match current.get(&(level, kind)).map(|position| &mut found[*position]) {
            Some(sections) if continues(file, sections, index) => sections.push(file.block(index)),
            _ => {
                current.insert((level, kind), found.len());
                found.push(vec![file.block(index)]);
            }
        }
    }
    let mut all: Vec<Series> = found.into_iter().filter_map(|sections| judge(file, sections)).collect();
    all.sort_by_key(|series| (!series.is_work, series.sections.len() < 2, !series.has_work_word));
    // Steps under "Implementation plan" outrank phases that stand elsewhere, as in a part on the design.
    if let Some(first) = all.first().filter(|first| !first.is_under_tasks) {
        let is_better = |series: &Series| {
            series.is_under_tasks
                && series.has_work_word
                && series.sections.len() > 1
                && !is_inside(&first.sections, series.sections[0].start)
        };
        if let Some(position) = all.iter().position(is_better) {
            all[..=position].rotate_right(1);
        }
    }
    all
}

fn word_of<'a>(line: &'a MarkdownLine) -> Option<&'a str> {
    line.numbering.as_ref().map(|numbering| numbering.word.as_str())
}

/// Whether the heading at `index` goes on with `sections`. Numbers that start again under another heading do not.
fn continues(file: &Markdown, sections: &Blocks, index: usize) -> bool {
    let Some(last) = sections.last() else { return false };
    let (line, previous) = (&file.lines[index], &file.lines[last.start]);
    let is_parent = |other: &MarkdownLine| other.level().is_some_and(|level| Some(level) < line.level());
    let starts_again = matches!(line.number(), Some("0" | "1" | "A")) && word_of(line) == word_of(previous);
    let has_other_topic = word_of(line) == Some("") && line.topic != previous.topic && line.topic != Some(Topic::Tasks);
    match file.lines[last.end..index].iter().rfind(|other| is_parent(other)) {
        None => true,
        // Each part of a plan may count its own phases.
        Some(parent) if word_of(parent) == Some("part") => true,
        Some(_) => !starts_again && !has_other_topic,
    }
}

/// The series of these sections, unless they are the chapters of a document or one heading with a number by chance.
fn judge(file: &Markdown, mut sections: Blocks) -> Option<Series> {
    let count = sections.len();
    let has_status = |section: &Range<usize>| file.has_status(section.clone());
    sections.retain(|section| !file.lines[section.start].is_never_work() || has_status(section));
    let headings = || sections.iter().map(|section| &file.lines[section.start]);
    let has_work_word = headings().filter_map(word_of).any(|word| is_one_of(word, WORK_WORDS));
    let is_under_tasks =
        headings().all(|line| matches!(line.topic, Some(Topic::Tasks | Topic::Done)) && !line.names_topic);
    // Among the chapters of a specification, a few ticks are only decoration.
    let with_status = sections.iter().filter(|section| has_status(section)).count();
    let is_tracked = with_status * 2 >= sections.len() || (with_status > 0 && !is_titled_specification(file));
    let is_work = has_work_word || (sections.len() > 1 && (is_under_tasks || is_tracked));
    let is_marked = sections.iter().any(|section| file.has_own_mark(section.start));
    (is_work || is_marked || (count > 1 && sections.len() == count)).then_some(Series {
        sections,
        has_work_word,
        is_under_tasks,
        is_work,
    })
}

/// The sections of the likeliest series, unless the boxes in them are the work.
pub fn stories(plan: &Plan) -> Blocks {
    let Some(likeliest) = plan.series.first().filter(|series| series.is_work && series.sections.len() > 1) else {
        return Vec::new();
    };
    // If the author marks the steps and not the phases around them, the steps are the stories.
    let is_marked = |series: &Series| series.sections.iter().any(|section| plan.file.has_status(section.clone()));
    let is_in_every_phase = |series: &Series| likeliest.sections.iter().all(|phase| holds_any(phase, &series.sections));
    let sections =
        &plan.series.iter().find(|series| is_marked(series) && is_in_every_phase(series)).unwrap_or(likeliest).sections;
    let with_boxes = sections.iter().filter(|section| holds_any(section, &plan.boxes)).count();
    // A list of tasks, or a box for each phase, says more than the headings do.
    let is_other_task = |item: &Range<usize>| {
        let line = plan.first_line(item);
        // Under "Implementation phases", a sibling of the phases has their topic without being a list of tasks.
        let heading = plan.heading_of(line);
        let first = plan.first_line(&sections[0]);
        let is_sibling =
            heading.is_some_and(|it| !it.names_topic && it.level() == first.level() && it.topic == first.topic);
        let is_task = (line.topic == Some(Topic::Tasks) && !is_sibling)
            || word_of(line).is_some_and(|word| is_one_of(word, WORK_WORDS));
        // A list at the end of the file may stand under the last section by accident.
        let is_appended =
            sections.last().is_some_and(|last| last.contains(&item.start) && plan.first_line(last).topic != line.topic);
        is_task && (is_appended || !is_inside(sections, item.start))
    };
    let is_checklist = plan.share_of(&plan.boxes) > plan.share_of(sections) || plan.boxes.iter().any(is_other_task);
    let has_few_boxes = with_boxes * 2 < sections.len() && !is_checklist;
    if has_few_boxes || ends_with_criteria(plan, sections) { sections.clone() } else { Vec::new() }
}

/// Whether each section ends with the same subheading, and has boxes only there. In any language, those are criteria.
fn ends_with_criteria(plan: &Plan, sections: &Blocks) -> bool {
    let lines = &plan.file.lines;
    let last_subheading = |section: &Range<usize>| {
        let mut subheadings = (section.start + 1..section.end).filter(|index| lines[*index].level().is_some());
        let last = subheadings.next_back().filter(|_| subheadings.next().is_some())?;
        let has_all_boxes =
            holds_any(&(last..section.end), &plan.boxes) && !holds_any(&(section.start..last), &plan.boxes);
        (has_all_boxes && !(lines[last].names_topic && lines[last].topic == Some(Topic::Tasks)))
            .then(|| fold(lines[last].text))
    };
    let names: HashSet<Option<String>> = sections.iter().map(last_subheading).collect();
    names.len() == 1 && !names.contains(&None)
}
