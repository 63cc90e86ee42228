//! What a part of a plan is about, as far as its heading tells.
//!
//! These names are only one sign. The structure of the file decides where a heading is not known.

use std::collections::BTreeMap;

use super::numbering::Numbering;
use super::outline::{LineKind, MarkdownLine, Topic, item_end, section_end};
use super::status;
use crate::prd::words::{fold, is_one_of};

/// The folded names of each topic. A `*` stands for any text, and the first match counts.
const NAMES: [(Topic, &str); 9] = [
    (
        Topic::Manual,
        "manual manualstep* manualverif* manualtest* manualcheck* manualqa* manualtask* manualaction* human humanstep* \
         humantask* humanaction* forhumans postcompletion* 手动* 手動*",
    ),
    (
        Topic::Future,
        "future* *futurework *futureenhancements *futureimprovements later someday* maybe* icebox stretch* deferred \
         deferredwork deferreditems deferredtasks deferredfeatures deferredto* postmvp* postlaunch* nicetohave* \
         outofscope* nongoals* notinscope notdoing potentialfuture* potentialimprovements potentialenhancements \
         potentialfeatures ideas wishlist *futuras *futuro später \
         未来* 将来* 今後* 后续* 향후* будущ*",
    ),
    (
        Topic::Criteria,
        "*criteria *criterion acceptance* definitionofdone* donewhen completewhen donemeans *successmetrics verification verificationchecklist \
         verificationsteps verificationplan automatedverification finalverification validation validationchecklist verify \
         checkpoint qualitygates testplan testingchecklist testchecklist qachecklist reviewchecklist criterios* critérios* \
         critères* *kriterien критери* 验收* 驗收* *完了条件 *受け入れ条件 *受け入れ基準 成功* 완료조건 완료기준",
    ),
    (
        Topic::Done,
        "done completed* finished recentlycompleted recentchanges changelog alreadydone implemented resolved completado* concluído* erledigt \
         terminé* выполнено 已完成* 完了 完了済み 완료",
    ),
    (Topic::NextSteps, "nextsteps next nextactions immediatenextsteps followups próximospasos próximospassos 下一步*"),
    (
        Topic::Tasks,
        "*tasks tasklist* taskbreakdown* todo* *backlog bugs remaining* stillopen inprogress *priority *priorities priorityitems* \
         work workitems workplan actionitems actionplan stories steps *phases *milestones plan roadmap changes proposedchanges \
         changesrequired implementation *implementationplan *implementationsteps *implementationorder implementationqueue \
         implementationchecklist implementationsequence order *roadmap executionplan executionorder buildorder *breakdown \
         migrationpath migrationplan migrationsteps tareas tarefas tâches aufgaben pasos fases étapes задачи план \
         *任务 *任务列表 *任务清单 *步骤 *步骤清单 *计划 *任務 *步驟 *步驟清單 *計畫 *阶段规划 *階段規劃 *路线图 *タスク *タスク一覧 *手順 *ステップ 작업목록 할일 구현순서 구현단계",
    ),
    (
        Topic::Prerequisites,
        "*questions *prerequisites prereqs *assumptions beforeyoustart requisitosprevios preguntas* offenefragen 前提条件",
    ),
    (
        Topic::Background,
        "*notes risks* *overview introduction *summary background context \
         *goals goal scope *requirements architecture systemarchitecture technicalarchitecture references resources problem problemstatement constraints \
         *decisions *considerations *principles appendix* *contents currentstate* 背景* *概述 *概要 *目标 *目標 개요 resumen objetivo* обзор 注意事项",
    ),
    (
        Topic::Supporting,
        "testing* *testing *tests documentation* *checklist *检查清单 *チェックリスト *체크리스트 deployment* rollout* rollback* *metrics",
    ),
];

const CRITERIA_OF_STEP: &str =
    "successcriteria acceptancecriteria exitcriteria completioncriteria completewhen donewhen";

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
fn named_by(line: &MarkdownLine) -> Option<Topic> {
    if line.level().is_some() && fold(line.text) == "notes" {
        return Some(Topic::Notes);
    }
    let title = line.numbering.as_ref().map_or(line.text, |numbering| numbering.title);
    let title = title.trim_end_matches(status::OWN_MARK);
    // "Checkpoint A" and a bare "Checkpoint 2" close a phase. "Checkpoint 2: Login" is a phase itself.
    let closes_phase = |it: &Numbering| it.number.starts_with(char::is_alphabetic) || fold(title).is_empty();
    if line.numbering.as_ref().is_some_and(|it| it.word == "checkpoint" && closes_phase(it)) {
        return Some(Topic::Criteria);
    }
    let (name, remark) = title.split_once(['(', '（']).unwrap_or((title, ""));
    if is_step(line) {
        // "Phase 4: Verification" is work. "Phase 4 success criteria" and "Phase 5 (future)" are not.
        if is_one_of(&fold(name), CRITERIA_OF_STEP) && name.trim_start().starts_with(char::is_alphabetic) {
            return Some(Topic::Criteria);
        }
        return by_name(remark).or(by_name(name)).filter(|topic| *topic == Topic::Future);
    }
    let before_colon = name.split([':', '：', '—', '/', '&']).next().unwrap_or(name);
    let topic = by_name(name).or_else(|| by_name(before_colon));
    // A heading in another script often has its English name in brackets.
    let topic = topic.or_else(|| by_name(remark).filter(|_| !name.contains(|c: char| c.is_ascii_alphabetic())));
    // "Low priority (nice to have)" is still a list of tasks.
    by_name(remark)
        .filter(|remark| *remark == Topic::Manual || (*remark == Topic::Future && topic != Some(Topic::Tasks)))
        .or(topic)
}

/// Whether the line is like `Phase 2`, `US-1` or `[TODO] Login`.
fn is_step(line: &MarkdownLine) -> bool {
    line.checkbox.is_some()
        || status::starts_with_tag(line)
        || line.numbering.as_ref().is_some_and(|numbering| !numbering.word.is_empty())
}

/// Gives each line the topic of the nearest heading or label that has one.
pub fn assign(lines: &mut [MarkdownLine]) {
    // The headings whose sections are open.
    let mut open: Vec<usize> = Vec::new();
    let mut subheadings: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for index in 0..lines.len() {
        let Some(level) = lines[index].level() else {
            lines[index].heading = open.last().copied();
            lines[index].topic = open.last().and_then(|heading| lines[*heading].topic);
            continue;
        };
        let is_title = open.is_empty() && level == 1;
        open.retain(|heading| lines[*heading].level() < Some(level));
        let line = &lines[index];
        // In a phase or a file of tasks, "3.2 Security requirements" and "3.3 Verification" are steps like their neighbours.
        let holds_steps =
            |outer: &MarkdownLine| is_step(outer) || (outer.level() == Some(1) && outer.text.starts_with("Tasks:"));
        let is_in_step =
            line.numbering.is_some() && !is_step(line) && open.iter().any(|heading| holds_steps(&lines[*heading]));
        let is_work = |topic: &Topic| {
            matches!(topic, Topic::Prerequisites | Topic::Background)
                || (*topic == Topic::Criteria && !line.text.contains("riteria"))
        };
        let own = named_by(line).filter(|topic| !(is_title || (is_in_step && is_work(topic))));
        let outer = open.last().and_then(|heading| lines[*heading].topic);
        // Plans often leave out the heading between their prerequisites and their first task.
        lines[index].topic = nested(outer, own, is_step(line));
        lines[index].names_topic = own.is_some() && own == lines[index].topic;
        if let Some(parent) = open.last().filter(|parent| lines[**parent].level() > Some(1)) {
            subheadings.entry(*parent).or_default().push(index);
        }
        open.push(index);
    }
    for (parent, headings) in subheadings {
        join_groups_of_tasks(lines, parent, &headings);
    }
    for index in 0..lines.len() {
        if let Some((topic, end)) = labelled_list(lines, index) {
            let topic = nested(lines[index].topic, Some(topic), false);
            lines[index].names_topic = true;
            for line in &mut lines[index..end] {
                line.topic = topic;
                line.heading = Some(index);
            }
        }
    }
}

/// Beside "Editor" and "Search", the boxes under "Architecture" or "Documentation" are one more group of tasks.
fn join_groups_of_tasks(lines: &mut [MarkdownLine], parent: usize, headings: &[usize]) {
    let has_boxes = |index: usize| lines[index..section_end(lines, index)].iter().any(MarkdownLine::is_box_item);
    let (named, groups): (Vec<usize>, Vec<usize>) =
        headings.iter().filter(|index| has_boxes(**index)).partition(|index| lines[**index].names_topic);
    if groups.is_empty() || named.iter().any(|index| lines[*index].topic == Some(Topic::Tasks)) {
        return;
    }
    let outer = lines[parent].topic;
    for index in named {
        let (own, end) = (lines[index].topic, section_end(lines, index));
        if matches!(own, Some(Topic::Background | Topic::Supporting)) {
            lines[index].names_topic = false;
            lines[index..end].iter_mut().filter(|line| line.topic == own).for_each(|line| line.topic = outer);
        }
    }
}

/// The first release knew only one topic: what stands below a heading like "Completed" is done.
pub fn assign_v1(lines: &mut [MarkdownLine]) {
    const DONE: &str = "done completed finished completedtasks completedwork completeditems recentlycompleted";
    let mut open_level: Option<usize> = None;
    for line in lines {
        open_level.take_if(|open| line.level().is_some_and(|level| level <= *open));
        line.topic = open_level.map(|_| Topic::Done);
        open_level = open_level.or(line.level().filter(|level| *level > 1 && is_one_of(&fold(line.text), DONE)));
    }
}

fn nested(outer: Option<Topic>, own: Option<Topic>, ends_outer: bool) -> Option<Topic> {
    match (outer, own) {
        (Some(Topic::Future | Topic::Done | Topic::Notes), _) | (Some(Topic::Criteria), Some(Topic::Tasks)) => outer,
        (Some(Topic::Tasks | Topic::Criteria | Topic::Manual), Some(Topic::Supporting)) => outer,
        (Some(Topic::Prerequisites | Topic::Background | Topic::Supporting), None) if ends_outer => None,
        _ => own.or(outer),
    }
}

/// If the line at `index` is a label like `**Acceptance criteria:**`, its topic and the end of the list below it.
fn labelled_list(lines: &[MarkdownLine], index: usize) -> Option<(Topic, usize)> {
    let line = &lines[index];
    let text = line.text.trim_end_matches(status::OWN_MARK);
    let is_label = line.checkbox.is_none() && text.len() < 60 && text.ends_with([':', '：', '*']);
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
