//! Series of numbered headings, such as `Phase 1`, `Phase 2` and `Phase 3`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::{Choice, holds_any, is_inside};
use crate::prd::markdown::{Markdown, MarkdownLine, Topic};
use crate::prd::words::{fold, is_one_of};

/// Words that number the parts of a piece of work.
const WORK_WORDS: &str = "phase step stage milestone sprint iteration session week day wave workstream slice chunk batch \
    commit pr m fix change fase etapa paso passo tarea tarefa étape tâche schritt aufgabe этап фаза шаг задача \
    阶段 階段 步 步骤 任务 周 フェーズ ステップ タスク 단계";
/// Words that number things that are not work.
const OTHER_WORDS: &str = "option alternative approach scenario example case risk decision question q appendix fr nfr \
    persona layer level flow figure table screen problem pattern";

pub struct Series {
    pub sections: Vec<Range<usize>>,
    pub word: String,
    /// Whether its word, the heading above it or a status shows that its sections are work.
    pub is_work: bool,
}

/// The series that could be work, with the likeliest first.
pub fn all(file: &Markdown) -> Vec<Series> {
    let mut found: Vec<Series> = Vec::new();
    // The last series for each level and word.
    let mut current: HashMap<(usize, &str), usize> = HashMap::new();
    for (index, line) in file.lines.iter().enumerate() {
        let (Some(level), Some(numbering)) = (line.level(), &line.numbering) else { continue };
        if is_one_of(&numbering.word, OTHER_WORDS) || line.topic == Some(Topic::Future) {
            continue;
        }
        let key = (level, numbering.word.as_str());
        let position = current.get(&key).copied().filter(|position| continues(file, &found[*position], index));
        let position = position.unwrap_or_else(|| {
            found.push(Series { sections: Vec::new(), word: numbering.word.clone(), is_work: false });
            found.len() - 1
        });
        current.insert(key, position);
        found[position].sections.push(file.block(index));
    }
    for series in &mut found {
        series.is_work = is_work(file, series);
    }
    found.retain(|series| series.sections.len() > 1 || series.is_work);
    found.retain(|series| series.is_work || !series.sections.iter().any(|section| is_never_work(file, section)));
    found.sort_by_key(|series| (!series.is_work, series.sections.len() < 2, !is_one_of(&series.word, WORK_WORDS)));
    found
}

fn is_never_work(file: &Markdown, section: &Range<usize>) -> bool {
    file.lines[section.start].topic.is_some_and(Topic::is_never_work)
}

/// Whether the heading at `index` goes on with `series`. A series that starts again under another heading is a new one.
fn continues(file: &Markdown, series: &Series, index: usize) -> bool {
    let (Some(first), Some(last)) = (series.sections.first(), series.sections.last()) else { return false };
    let number = |index: usize| file.lines[index].number().unwrap_or_default();
    let starts_again = number(index) == number(first.start) || matches!(number(index), "0" | "1");
    let has_other_topic = series.word.is_empty() && file.lines[index].topic != file.lines[last.start].topic;
    let has_same_parent = file.lines[last.end..index]
        .iter()
        .all(|line| line.level().is_none_or(|level| Some(level) >= file.lines[index].level()));
    has_same_parent || !(starts_again || has_other_topic)
}

fn is_work(file: &Markdown, series: &Series) -> bool {
    let first_lines = || series.sections.iter().map(|section| &file.lines[section.start]);
    let is_under_tasks = first_lines().all(|line| matches!(line.topic, Some(Topic::Tasks | Topic::Done)));
    let has_status =
        series.sections.iter().any(|section| !is_never_work(file, section) && file.has_status(section.clone()));
    let is_described = series.sections.iter().all(|section| is_never_work(file, section));
    !is_described
        && (is_one_of(&series.word, WORK_WORDS) || (series.sections.len() > 1 && (is_under_tasks || has_status)))
}

/// The sections of a series, without those that only describe the work, such as "1. Overview".
pub fn stories(file: &Markdown, series: &Series) -> Vec<Range<usize>> {
    let is_story = |section: &&Range<usize>| !is_never_work(file, section) || file.has_status((*section).clone());
    series.sections.iter().filter(is_story).cloned().collect()
}

/// A series is the work, although the file has boxes, if the boxes are few or are its sections' criteria.
pub fn choose_over_boxes(file: &Markdown, all: &[Series], boxes: &[Range<usize>]) -> Option<Choice> {
    let series = all.first().filter(|series| series.is_work && series.sections.len() > 1 && !boxes.is_empty())?;
    let with_boxes = series.sections.iter().filter(|section| holds_any(section, boxes)).count();
    let is_task_outside = |item: &Range<usize>| {
        !is_inside(&series.sections, item.start) && file.lines[item.start].topic == Some(Topic::Tasks)
    };
    let has_few_boxes = with_boxes * 2 < series.sections.len() && !boxes.iter().any(is_task_outside);
    (has_few_boxes || ends_with_criteria(file, series, boxes))
        .then(|| Choice { stories: stories(file, series), doubts: Vec::new() })
}

/// Whether each section ends with the same subheading, and has boxes only there. In any language, those are criteria.
fn ends_with_criteria(file: &Markdown, series: &Series, boxes: &[Range<usize>]) -> bool {
    let last_subheading = |section: &Range<usize>| {
        let is_heading = |index: &usize| file.lines[*index].level().is_some();
        let mut subheadings = (section.start + 1..section.end).filter(is_heading);
        let last = subheadings.next_back().filter(|_| subheadings.next().is_some())?;
        let line: &MarkdownLine = &file.lines[last];
        let has_all_boxes = holds_any(&(last..section.end), boxes) && !holds_any(&(section.start..last), boxes);
        (has_all_boxes && line.topic != Some(Topic::Tasks)).then(|| fold(line.text))
    };
    let names: HashSet<Option<String>> = series.sections.iter().map(last_subheading).collect();
    names.len() == 1 && !names.contains(&None)
}
