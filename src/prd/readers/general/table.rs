//! A plan whose stories are the rows of its tables.

use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

use super::plan::{Blocks, Plan, is_titled};
use crate::prd::Story;
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::markdown::{self, Cell, CellStatus, Markdown, Topic};
use crate::prd::parsed::{self, ParsedPrd, ParsedStory};
use crate::prd::words::{self, TICKS, fold, is_one_of};
use crate::text::{pattern, shorten};

/// Names of columns that show that the rows are work.
const TASK: &str = "task tasks taskid taskname story storyid userstory ticket workitem todo tarea tarefa tâche aufgabe \
    задача 任务 任務 タスク 작업 태스크";
const TITLE: &str = "title name description summary item feature bug";
const STATUS: &str =
    "status state done complete completed progress estado statut статус 状态 狀態 状態 ステータス 상태";

/// A cell like `3`, `T1.2` or `US-7`.
static LABEL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^\pL]*(?:[A-Z]+-?)*[0-9][0-9a-z.-]*[^\pL]*$"));

/// The names of a table's columns, and the positions of those that have a meaning.
struct Columns {
    names: Vec<String>,
    has_task: bool,
    title: usize,
    label: Option<usize>,
    status: Option<usize>,
    priority: Option<usize>,
    prerequisites: Option<usize>,
}

impl Columns {
    fn of(header: &[Cell], body: &[Vec<Cell>]) -> Option<Self> {
        let named = |names| (0..header.len()).filter(move |column| is_one_of(&fold(header[*column].text), names));
        let status = named(STATUS).next().or_else(|| header.iter().position(|name| name.text.starts_with(TICKS)));
        let has_labels = |column: &usize| {
            let cells = body.iter().filter_map(|row| row.get(*column));
            cells.filter(|cell| LABEL.is_match(cell.without_marks())).count() * 2 > body.len()
        };
        let known: Vec<usize> = named(TASK).chain(named(TITLE)).collect();
        // A column "Task" may hold only labels, with the titles beside it.
        let mut titles = known.iter().copied().chain(0..header.len()).filter(|column| Some(*column) != status);
        Some(Self {
            title: titles
                .find(|column| !has_labels(column))
                .filter(|_| !known.is_empty())
                .or(known.first().copied())?,
            names: header.iter().map(|name| shorten(name.text, 40).into_owned()).collect(),
            has_task: named(TASK).next().is_some(),
            label: named("id taskid storyid").next().or_else(|| (0..header.len().min(2)).find(has_labels)),
            status,
            priority: named("priority").next(),
            prerequisites: named("dependson dependencies depends deps blockedby").next(),
        })
    }
}

pub struct Row<'a> {
    /// The index of its line.
    index: usize,
    columns: Rc<Columns>,
    title: Cell<'a>,
    cells: Vec<Cell<'a>>,
}

/// The rows that could be work: those with a column like "Task", or with a status in a list of tasks.
pub fn rows<'a>(file: &Markdown<'a>) -> Vec<Row<'a>> {
    let has_list_title = is_titled(file, "tasks todo backlog");
    let mut rows = Vec::new();
    for mut body in file.tables().into_iter().filter(|table| !table.is_empty()) {
        let header = body.remove(0);
        body.pop_if(|last| is_total(last));
        let Some(columns) = Columns::of(&header, &body).map(Rc::new) else { continue };
        let is_backlog = columns.label.is_some() && has_list_title;
        for cells in body {
            let Some(title) = cells.get(columns.title).copied().filter(|cell| !cell.text.is_empty()) else { continue };
            let index = file.lines_at(title.start..title.start).start;
            let line = &file.lines[index];
            let is_listed = columns.status.is_some()
                && (matches!(line.topic, Some(Topic::Tasks | Topic::Done)) || (line.topic.is_none() && is_backlog));
            let is_group = title.text.starts_with("**") && cells.iter().filter(|it| !it.text.is_empty()).count() == 1;
            // CommonMark takes a sentence directly below a table as one more row.
            let is_row = line.is_prose() && line.text.replace("\\|", "").contains('|') && !is_group;
            if is_row && !line.is_never_work() && (columns.has_task || is_listed) {
                rows.push(Row { index, columns: columns.clone(), title, cells });
            }
        }
    }
    rows
}

/// A task may be called "Total" too, but it is not bold and its first cell is not empty.
fn is_total(row: &[Cell]) -> bool {
    let Some(first) = row.iter().find(|cell| !cell.text.is_empty()) else { return false };
    let word = first.text.split_whitespace().next().map(fold).unwrap_or_default();
    is_one_of(&word, "total 合計 合计 总计") && (first.text.starts_with("**") || row[0].text.is_empty())
}

pub fn lines<'a>(rows: impl IntoIterator<Item = &'a Row<'a>>) -> Blocks {
    rows.into_iter().map(|row| row.index..row.index + 1).collect()
}

/// The rows whose table starts with another column than the first one, and that no heading calls tasks.
pub fn unlike_the_first(plan: &Plan) -> Blocks {
    let rows = story_rows(plan);
    let is_unlike = |row: &&Row| row.columns.names.first() != rows[0].columns.names.first();
    let is_called_task = |row: &&Row| plan.file.lines[row.index].topic == Some(Topic::Tasks);
    lines(rows.iter().copied().filter(|row| is_unlike(row) && !is_called_task(row)))
}

/// Beside a table with a status, one without may only give details, such as estimates.
fn story_rows<'a>(plan: &'a Plan) -> Vec<&'a Row<'a>> {
    let has_status = plan.rows.iter().any(|row| row.columns.status.is_some());
    plan.rows.iter().filter(|row| row.columns.status.is_some() == has_status).collect()
}

/// A table only sums up a checklist that is longer, or that is the file's list of tasks.
pub fn stories(plan: &Plan) -> Blocks {
    let rows = story_rows(plan);
    let has_task_list = plan.boxes.iter().any(|item| plan.first_line(item).topic == Some(Topic::Tasks));
    if rows.len() > plan.boxes.len().max(1) && !has_task_list { lines(rows) } else { Vec::new() }
}

pub fn read(plan: &Plan) -> Result<ParsedPrd, Diagnostic> {
    let rows = story_rows(plan);
    parsed::check_count(rows.len())?;
    let mut prd = plan.file.read_front_matter()?;
    for row in rows {
        let story = story(plan.file, row, &mut prd.warnings);
        prd.stories.push(story);
    }
    plan.file.finish_with_warnings(prd)
}

fn story(file: &Markdown, row: &Row, warnings: &mut Vec<Diagnostic>) -> ParsedStory {
    let Row { columns, title, .. } = row;
    let cell = |column: Option<usize>| row.cells.get(column?);
    let details = columns.names.iter().zip(&row.cells).filter(|(_, it)| !it.text.is_empty() && it.start != title.start);
    let details: Vec<String> = details.map(|(name, cell)| format!("{name}: {}", cell.text)).collect();
    let label = cell(columns.label).map(|cell| cell.without_marks().trim_matches(['`', '*']));
    let story = Story {
        id: label.and_then(markdown::id_of).unwrap_or_default().to_owned(),
        title: markdown::title_of(title.without_marks()),
        description: details.join("\n"),
        priority: cell(columns.priority).and_then(|cell| words::priority(cell.text)),
        depends_on: Vec::from_iter(cell(columns.prerequisites).map(|cell| cell.text.to_owned())),
        ..Story::default()
    };
    let alias = label.map(str::to_owned);
    let mut parsed = ParsedStory { story, offset: title.start, lines: lines([row]), alias, ..ParsedStory::default() };
    match cell(columns.status).map(|cell| (cell, cell.status())).unwrap_or_else(|| (title, title.status_of_title())) {
        (_, CellStatus::Done) => parsed.story.passes = true,
        (_, CellStatus::Dropped) => parsed.dropped = true,
        _ if columns.status.is_none() && file.lines[row.index].topic == Some(Topic::Done) => parsed.story.passes = true,
        (_, CellStatus::Open(marks)) => parsed.marks = marks,
        (cell, CellStatus::Unclear) => {
            let cause = format!("{} could mean done or open, and counts as open", quoted(cell.text));
            warnings.push(Diagnostic::guess(cell.start, &cause, "write `open`, `done` or `skipped`"));
            parsed.marks = cell.add_own_mark();
        }
    }
    parsed
}
