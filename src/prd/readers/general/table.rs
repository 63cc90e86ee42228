//! A plan whose stories are the rows of its tables.

use super::plan::{Blocks, Plan};
use crate::prd::Story;
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::markdown::{self, Cell, Markdown, Topic};
use crate::prd::parsed::{self, ParsedPrd, ParsedStory};
use crate::prd::source::Edit;
use crate::prd::words::{self, fold, is_one_of};

/// Names of columns that show that the rows are work.
const TASK: &str = "task tasks taskid taskname story storyid userstory ticket workitem todo tarea tarefa tâche aufgabe \
    задача 任务 任務 タスク 작업 태스크";
const TITLE: &str = "title name description summary item feature";
const ID: &str = "id no taskid storyid";
const STATUS: &str = "status state done estado statut статус 状态 狀態 状態 ステータス 상태";
const PREREQUISITES: &str = "dependson dependencies depends deps blockedby";

pub struct Row<'a> {
    /// The index of its line.
    index: usize,
    header: Vec<Cell<'a>>,
    cells: Vec<Cell<'a>>,
}

impl<'a> Row<'a> {
    /// The cells in the columns that have one of these space-separated names.
    fn cells(&self, names: &'static str) -> impl Iterator<Item = Cell<'a>> {
        let has_name = move |(name, _): &(&Cell, &Cell)| is_one_of(&fold(name.text), names);
        self.header.iter().zip(&self.cells).filter(has_name).map(|(_, cell)| *cell)
    }

    fn has_status(&self) -> bool {
        self.header.iter().any(|name| is_one_of(&fold(name.text), STATUS))
    }

    /// The first cell in words. A column "Task" may hold only a label like `T1`.
    fn title(&self) -> Option<Cell<'a>> {
        let is_label = |cell: &Cell| !cell.text.contains(' ') && cell.text.contains(|c: char| c.is_ascii_digit());
        let is_in_words = |cell: &Cell| cell.text.contains(char::is_alphabetic) && !is_label(cell);
        let status = self.cells(STATUS).next().map(|cell| cell.start);
        let others = self.cells.iter().copied().filter(|cell| Some(cell.start) != status);
        self.cells(TASK).chain(self.cells(TITLE)).chain(others).find(is_in_words)
    }
}

/// The rows that could be work: those with a column like "Task", or with a status in a list of tasks.
pub fn rows<'a>(file: &Markdown<'a>) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for table in file.tables() {
        let Some((header, body)) = table.split_first() else { continue };
        let has = |names| header.iter().any(|name| is_one_of(&fold(name.text), names));
        for cells in body {
            let Some(first) = cells.first() else { continue };
            let index = file.lines_at(first.start..first.start).start;
            let line = &file.lines[index];
            let is_listed = matches!(line.topic, Some(Topic::Tasks | Topic::Done)) && has(STATUS) && has(TITLE);
            let row = Row { index, header: header.clone(), cells: cells.clone() };
            if row.title().is_some() && line.is_prose() && !line.is_never_work() && (has(TASK) || is_listed) {
                rows.push(row);
            }
        }
    }
    // Beside a table with a status, one without only gives details, such as estimates.
    if rows.iter().any(Row::has_status) {
        rows.retain(Row::has_status);
    }
    rows
}

pub fn lines(rows: &[Row]) -> Blocks {
    rows.iter().map(|row| row.index..row.index + 1).collect()
}

/// A table beside a longer checklist only sums that up.
pub fn stories(plan: &Plan) -> Blocks {
    if plan.rows.len() > plan.boxes.len().max(1) { lines(&plan.rows) } else { Vec::new() }
}

pub fn read(plan: &Plan) -> Result<ParsedPrd, Diagnostic> {
    parsed::check_count(plan.rows.len())?;
    let mut prd = plan.file.read_front_matter()?;
    for row in &plan.rows {
        let story = story(plan.file, row, &mut prd.warnings);
        prd.stories.extend(story);
    }
    plan.file.finish(prd)
}

fn story(file: &Markdown, row: &Row, warnings: &mut Vec<Diagnostic>) -> Option<ParsedStory> {
    let title = row.title()?;
    let name = title.text.trim_end_matches(markdown::OWN_MARK);
    let status = row.cells(STATUS).next();
    let dropped = status.is_some_and(|cell| words::is_dropped(cell.text));
    let (passes, marks) = status.map_or_else(
        || {
            let is_done = name != title.text || file.lines[row.index].topic == Some(Topic::Done);
            (Some(is_done), vec![Edit::insert(title.start + title.text.len(), markdown::OWN_MARK)])
        },
        |cell| cell.status(),
    );
    if let Some(cell) = status.filter(|_| passes.is_none() && !dropped) {
        let cause = format!("{} could mean done or open, and counts as open", quoted(cell.text));
        warnings.push(Diagnostic::guess(cell.start, &cause, "write `open`, `done` or `skipped`"));
    }
    let is_detail = |cell: &Cell| !cell.text.is_empty() && cell.start != title.start;
    let details = row.header.iter().zip(&row.cells).filter(|(_, cell)| is_detail(cell));
    let details: Vec<String> = details.map(|(name, cell)| format!("{}: {}", name.text, cell.text)).collect();
    let label = row.cells(ID).chain(row.cells.first().copied()).find(is_detail);
    Some(ParsedStory {
        story: Story {
            title: markdown::title_of(name),
            description: details.join("\n"),
            passes: passes == Some(true),
            depends_on: row.cells(PREREQUISITES).map(|cell| cell.text.to_owned()).collect(),
            ..Story::default()
        },
        offset: title.start,
        lines: lines(std::slice::from_ref(row)),
        alias: label.map(|cell| cell.text.to_owned()),
        dropped,
        marks,
        ..ParsedStory::default()
    })
}
