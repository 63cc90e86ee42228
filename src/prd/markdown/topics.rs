//! What a part of a plan is about, as far as its heading tells.
//!
//! These names are only one sign. The structure of the file decides where a heading is not known.

use super::numbering::Numbering;
use super::outline::{LineKind, MarkdownLine, item_end};
use crate::prd::words::fold;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Tasks,
    /// Things to do that may also just sum up a plan, or follow it.
    NextSteps,
    Done,
    /// Tests, documents and the like. They are work in a list of tasks, and advice in a plan that has its own phases.
    Supporting,
    Criteria,
    /// Background, prerequisites and open questions.
    Notes,
    /// What a person has to do.
    Manual,
    Future,
}

impl Topic {
    pub fn is_never_work(self) -> bool {
        matches!(self, Self::Criteria | Self::Notes | Self::Manual | Self::Future)
    }
}

/// The folded names of each topic. A `*` stands for any text, and the first match counts.
const NAMES: [(Topic, &str); 8] = [
    (
        Topic::Manual,
        "manual manualstep* manualverif* manualtest* manualcheck* manualqa* manualtask* manualaction* human humanstep* \
         humantask* humanaction* forhumans postcompletion* 手动* 手動*",
    ),
    (
        Topic::Future,
        "future* *futurework *futureenhancements *futureimprovements later someday* maybe* icebox stretch* deferred* \
         postmvp* postlaunch* nicetohave* outofscope* nongoals* notinscope potential* ideas wishlist *futuras *futuro \
         未来* 将来* 今後* 后续* 향후* будущ*",
    ),
    (
        Topic::Criteria,
        "*criteria *criterion acceptance* definitionofdone* donewhen dod *successmetrics verification verificationchecklist \
         verificationsteps verificationplan automatedverification finalverification validation validationchecklist verify \
         checkpoint qualitygates testplan testingchecklist testchecklist qachecklist reviewchecklist criterios* critérios* \
         critères* *kriterien критери* 验收* 驗收* *完了条件 *受け入れ条件 *受け入れ基準 成功* 완료조건 완료기준",
    ),
    (
        Topic::Done,
        "done completed* finished recentlycompleted alreadydone implemented resolved completado* concluído* erledigt \
         terminé* выполнено 已完成* 完了 完了済み 완료",
    ),
    (Topic::NextSteps, "nextsteps next nextactions immediatenextsteps followups próximospasos próximospassos 下一步*"),
    (
        Topic::Tasks,
        "*tasks tasklist* taskbreakdown* todo* *backlog bugs remaining* inprogress *priority *priorities priorityitems* \
         workitems workplan actionitems actionplan stories steps *phases *milestones plan roadmap changes proposedchanges \
         changesrequired implementation *implementationplan *implementationsteps *implementationorder implementationqueue \
         implementationchecklist implementationsequence *roadmap executionplan executionorder buildorder *breakdown \
         migrationpath migrationplan migrationsteps tareas tarefas tâches aufgaben pasos fases étapes задачи план \
         *任务 *任务列表 *任务清单 *步骤 *计划 *路线图 *タスク *タスク一覧 *手順 *ステップ 작업목록 할일 구현순서 구현단계",
    ),
    (
        Topic::Notes,
        "*notes *questions *prerequisites prereqs *assumptions risks* *overview introduction *summary background context \
         *goals goal scope *requirements *architecture references resources problem problemstatement constraints \
         *decisions *considerations *principles appendix* *contents currentstate* 背景 概述 概要 目标 前提条件 注意事项",
    ),
    (Topic::Supporting, "testing* *testing *tests documentation* *checklist deployment* rollout* rollback* *metrics"),
];

fn by_name(name: &str) -> Option<Topic> {
    let name = fold(name);
    let matches = |pattern: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => name.ends_with(end),
        (_, Some(start)) => name.starts_with(start),
        _ => name == pattern,
    };
    NAMES.iter().find(|(_, names)| names.split_whitespace().any(matches)).map(|(topic, _)| *topic)
}

/// The topic that a heading or a label names by itself.
pub fn named_by(line: &MarkdownLine) -> Option<Topic> {
    let title = line.numbering.as_ref().map_or(line.text, |numbering| numbering.title);
    let (name, remark) = title.split_once(['(', '（']).unwrap_or((title, ""));
    let is_deferred = |topic: &Topic| matches!(topic, Topic::Manual | Topic::Future);
    if is_step(line) {
        // "Phase 4: Verification" is work, and "Phase 5 (future)" is not.
        return by_name(remark).or(by_name(name)).filter(|topic| *topic == Topic::Future);
    }
    let before_colon = name.split([':', '：', '—', '/', '&']).next().unwrap_or(name);
    by_name(remark).filter(is_deferred).or_else(|| by_name(name)).or_else(|| by_name(before_colon))
}

/// Whether the line is like `Phase 2` or `US-1`.
fn is_step(line: &MarkdownLine) -> bool {
    line.checkbox.is_some() || line.numbering.as_ref().is_some_and(|Numbering { word, .. }| !word.is_empty())
}

/// Gives each line the topic of the nearest heading or label that has one.
pub fn assign(lines: &mut [MarkdownLine]) {
    // The level and the topic of each heading whose section is open.
    let mut open: Vec<(usize, Option<Topic>)> = Vec::new();
    let mut is_title = true;
    for line in lines.iter_mut() {
        if let Some(level) = line.level() {
            open.retain(|(outer, _)| *outer < level);
            let outer = open.last().and_then(|(_, topic)| *topic);
            let own = if std::mem::take(&mut is_title) && level == 1 { None } else { named_by(line) };
            line.names_topic = own.is_some();
            open.push((level, nested(outer, own, is_step(line))));
        }
        line.topic = open.last().and_then(|(_, topic)| *topic);
    }
    for index in 0..lines.len() {
        if let Some((topic, end)) = labelled_list(lines, index) {
            let topic = nested(lines[index].topic, Some(topic), false);
            lines[index..end].iter_mut().for_each(|line| line.topic = topic);
        }
    }
}

fn nested(outer: Option<Topic>, own: Option<Topic>, is_step: bool) -> Option<Topic> {
    match (outer, own) {
        (Some(Topic::Future | Topic::Done), _) => outer,
        (Some(Topic::Tasks | Topic::Criteria | Topic::Manual), Some(Topic::Supporting)) => outer,
        // Plans often leave out the heading between their notes and their first task.
        (Some(Topic::Notes | Topic::Supporting), None) if is_step => None,
        _ => own.or(outer),
    }
}

/// If the line at `index` is a label like `**Acceptance criteria:**`, its topic and the end of the list below it.
fn labelled_list(lines: &[MarkdownLine], index: usize) -> Option<(Topic, usize)> {
    let line = &lines[index];
    let is_label = line.checkbox.is_none() && line.text.len() < 60 && line.text.ends_with([':', '：', '*']);
    if !is_label || !matches!(line.kind, LineKind::Prose | LineKind::Item) {
        return None;
    }
    let topic = named_by(line).filter(|topic| *topic != Topic::Supporting)?;
    if line.kind == LineKind::Item {
        return Some((topic, item_end(lines, index)));
    }
    let mut end = index + 1 + lines[index + 1..].iter().take_while(|line| line.kind == LineKind::Blank).count();
    while lines.get(end).is_some_and(|next| next.kind == LineKind::Item && next.indent >= line.indent) {
        end = item_end(lines, end);
        // A blank line ends the list, unless its items are numbered on.
        if lines.get(end + 1).is_some_and(MarkdownLine::is_numbered_item) && lines[end].kind == LineKind::Blank {
            end += 1;
        }
    }
    Some((topic, end))
}
