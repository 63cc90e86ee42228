//! Finds the series of numbered headings in a plan, such as its phases.

use std::collections::HashMap;
use std::ops::Range;

use super::plan::{Blocks, Series, is_inside, is_titled_specification};
use crate::prd::markdown::{Markdown, MarkdownLine, Topic};
use crate::prd::words::is_one_of;

/// Words that number the parts of a piece of work.
pub const WORK_WORDS: &str = "phase step stage milestone sprint iteration session week day wave workstream slice chunk batch \
    epic cycle commit pr m t fix change fase etapa paso passo tarea tarefa étape tâche schritt aufgabe этап фаза шаг задача \
    阶段 階段 步 步骤 任务 周 フェーズ ステップ タスク 단계";
/// Words that number things that are not work.
const OTHER_WORDS: &str = "option alternative approach scenario example case risk decision question q appendix fr nfr \
    persona layer level flow figure table screen view problem pattern v version";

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

pub fn word_of<'a>(line: &'a MarkdownLine) -> Option<&'a str> {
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
    let is_listed = is_under_tasks && !is_titled_specification(file);
    let is_work = has_work_word || (sections.len() > 1 && (is_listed || is_tracked));
    let is_marked = sections.iter().any(|section| file.has_own_mark(section.start));
    (is_work || is_marked || (count > 1 && sections.len() == count)).then_some(Series {
        sections,
        has_work_word,
        is_under_tasks,
        is_work,
    })
}
