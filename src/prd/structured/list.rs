//! Finds the stories in a JSON or YAML tree.

use std::collections::HashSet;

use super::marks::{self, has_mark};
use super::tree::{MapEntry, Node, NodeKind};
use crate::prd::error::{Diagnostic, quoted};
use crate::prd::words::is_one_of;

/// Lists that hold stories, with or without done marks.
const STORIES: &str = "userstories stories tasks todos todo tasklist storylist workitems tickets";
/// Lists that hold stories only if they have done marks. Without marks they are a roadmap.
const MAYBE_STORIES: &str = "features featurelist units items issues requirements backlog steps plan prd";
/// Lists whose members hold lists of stories.
const GROUPS: &str = "phases epics milestones sprints groups sections categories waves stages";
/// Groups that run one after another.
const PHASES: &str = "phases milestones sprints waves stages";
/// Lists whose members have a status, and are not work.
const NOT_WORK: &str = "risks questions openquestions decisions";
/// How many levels of objects are searched for the list of stories.
const MAX_SEARCH_DEPTH: usize = 3;

pub struct StoryItem<'a> {
    pub node: &'a Node,
    /// The story's key, if the stories are a map by id.
    pub key: Option<&'a str>,
    pub group: Option<&'a Node>,
    pub phase: usize,
}

#[derive(Default)]
pub struct StoryList<'a> {
    pub items: Vec<StoryItem<'a>>,
    /// The objects around the list, outermost first.
    pub holders: Vec<&'a Node>,
    /// The offset of the list's key, or of the key of each group's list.
    pub keys: HashSet<usize>,
    /// Whether the list is called `userStories`, as in ralphd's own format.
    pub is_native: bool,
}

pub fn find(root: &Node) -> Result<StoryList<'_>, Diagnostic> {
    let mut list = StoryList::default();
    if root.items().is_empty() {
        let Some(ListCandidate { holders, entry }) = search(root)? else { return Err(explain_absence(root)) };
        list.holders = holders;
        list.is_native = entry.name == "userstories";
        list.add(&entry.value, Some(entry))?;
    } else {
        list.add(root, None)?;
    }
    if list.items.is_empty() {
        return Err(explain_absence(root));
    }
    Ok(list)
}

impl<'a> StoryList<'a> {
    /// The list in `entry`, for a reader that knows where its tool keeps the stories.
    pub fn at(holders: Vec<&'a Node>, entry: &'a MapEntry) -> Self {
        let items = members(&entry.value).collect();
        Self { items, holders, keys: HashSet::from([entry.key_span.start]), is_native: false }
    }

    /// Whether some of the stories are in `node`, at any depth.
    fn is_inside(&self, node: &Node) -> bool {
        node.entries().iter().any(|entry| self.keys.contains(&entry.key_span.start) || self.is_inside(&entry.value))
            || node.items().iter().any(|item| self.is_inside(item))
    }

    pub fn check_items(&self) -> Result<(), Diagnostic> {
        let Some(item) = self.items.iter().find(|item| !item.node.is_map()) else { return Ok(()) };
        Err(Diagnostic::at(
            item.node.span.start,
            "this story is not an object, so it has no place for a done mark",
            r#"write it like {"title": "...", "passes": false}"#,
        ))
    }

    /// Adds the stories of `list`, or of its groups. `entry` is the list's entry, unless the list is the whole file.
    fn add(&mut self, list: &'a Node, entry: Option<&MapEntry>) -> Result<(), Diagnostic> {
        let is_named = |names| entry.is_some_and(|entry| is_one_of(&entry.name, names));
        // A feature with its own `stories` is a group, and its status only sums them up. A feature with a status and
        // `tasks` is a story, and the tasks are its steps.
        let has_stories = |item: StoryItem| {
            item.node
                .entries()
                .iter()
                .any(|inner| is_one_of(&inner.name, "userstories stories") && is_marked(&inner.value))
        };
        let is_summary = !is_named(STORIES) && (!is_marked(list) || members(list).all(has_stories));
        if has_groups(list) && (is_named(GROUPS) || is_summary) {
            for (index, group) in members(list).enumerate() {
                self.add_group(group.node, if is_named(PHASES) { index } else { 0 })?;
            }
        } else {
            if let Some(entry) = entry {
                self.keys.insert(entry.key_span.start);
            }
            self.items.extend(members(list));
        }
        Ok(())
    }

    fn add_group(&mut self, group: &'a Node, phase: usize) -> Result<(), Diagnostic> {
        let lists = group.entries().iter().filter(|entry| is_story_list(entry)).collect();
        if let Some(list) = choose(lists, |entry| *entry)? {
            self.keys.insert(list.key_span.start);
            self.items.extend(members(&list.value).map(|item| StoryItem { group: Some(group), phase, ..item }));
            return Ok(());
        }
        // Groups may nest, as epics do in milestones.
        if let Some(inner) = group.entries().iter().find(|entry| is_inner_group_list(entry)) {
            return members(&inner.value).try_for_each(|inner| self.add_group(inner.node, phase));
        }
        let is_empty_list = |entry: &MapEntry| matches!(&entry.value.kind, NodeKind::List(items) if items.is_empty());
        if group.all(STORIES)?.into_iter().any(is_empty_list) {
            return Ok(());
        }
        let cause = "this group has no list of stories, but other groups do";
        Err(Diagnostic::at(group.span.start, cause, "give it `tasks`, or remove it"))
    }
}

/// Warns of other lists in `node` that have open items, so that they are not ignored silently.
pub fn warn_of_other_work(node: &Node, list: &StoryList, warnings: &mut Vec<Diagnostic>) {
    let is_open =
        |item: &Node| !list.is_inside(item) && has_mark(item) && matches!(marks::is_story_done(item), Ok(false));
    for item in node.items() {
        warn_of_other_work(item, list, warnings);
    }
    let others = node.entries().iter().filter(|entry| !list.keys.contains(&entry.key_span.start));
    for entry in others.filter(|entry| entry.name != "ralphd" && !is_one_of(&entry.name, NOT_WORK)) {
        // Groups that hold no stories, such as `phases` beside `tasks`, only sum up the stories.
        let is_summary = is_one_of(&entry.name, GROUPS) && !has_groups(&entry.value);
        if !is_summary && entry.value.items().iter().any(is_open) {
            let cause = format!("{} has open items, which are not read as stories", quoted(&entry.key));
            let hint = "if they are work to do, move them to the list of stories";
            warnings.push(Diagnostic::guess(entry.key_span.start, &cause, hint));
        } else {
            warn_of_other_work(&entry.value, list, warnings);
        }
    }
}

/// The elements of a list, the values of a map of objects, or the elements of a map of lists.
fn members(list: &Node) -> impl Iterator<Item = StoryItem<'_>> {
    let is_map_of_objects = list.entries().iter().all(|entry| entry.value.is_map());
    let entries = if is_map_of_objects { list.entries() } else { &[] };
    let is_map_of_lists = list.entries().iter().all(|entry| matches!(entry.value.kind, NodeKind::List(_)));
    let lists = if is_map_of_lists { list.entries() } else { &[] };
    let elements =
        list.items().iter().chain(lists.iter().flat_map(|entry| entry.value.items())).map(|node| (node, None));
    let values = entries.iter().map(|entry| (&entry.value, Some(entry.key.as_str())));
    elements.chain(values).map(|(node, key)| StoryItem { node, key, group: None, phase: 0 })
}

fn is_marked(list: &Node) -> bool {
    members(list).any(|item| has_mark(item.node))
}

fn has_groups(list: &Node) -> bool {
    members(list).any(|item| item.node.entries().iter().any(|entry| is_story_list(entry) || is_inner_group_list(entry)))
}

fn is_inner_group_list(entry: &MapEntry) -> bool {
    is_one_of(&entry.name, GROUPS) && has_groups(&entry.value)
}

fn is_story_list(entry: &MapEntry) -> bool {
    (is_one_of(&entry.name, STORIES) && members(&entry.value).any(|item| item.node.is_map()))
        || (is_one_of(&entry.name, MAYBE_STORIES) && is_marked(&entry.value))
}

/// An entry that may be the list of stories.
struct ListCandidate<'a> {
    /// The objects around the entry, outermost first.
    holders: Vec<&'a Node>,
    entry: &'a MapEntry,
}

/// Finds the list of stories. The most reliable rule is tried first.
fn search(root: &Node) -> Result<Option<ListCandidate<'_>>, Diagnostic> {
    let is_group_list = |entry: &MapEntry| {
        has_groups(&entry.value) && (is_one_of(&entry.name, GROUPS) || is_one_of(&entry.name, MAYBE_STORIES))
    };
    // A list with an unknown name cannot replace one that is named for stories, even if that one is empty.
    let has_named_list = root.entries().iter().any(|entry| is_one_of(&entry.name, STORIES));
    let is_fully_marked_list = |entry: &MapEntry| {
        let items = entry.value.items();
        !has_named_list && !items.is_empty() && items.iter().all(has_mark) && !is_one_of(&entry.name, NOT_WORK)
    };
    let rules: [&dyn Fn(&MapEntry) -> bool; 3] = [&is_story_list, &is_group_list, &is_fully_marked_list];
    for rule in rules {
        if let Some(candidate) = search_by_level(root, rule)? {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}

/// Looks for an entry that matches `rule`: first at the top, and then inside wrappers such as `prd`.
fn search_by_level<'a>(
    root: &'a Node,
    rule: &dyn Fn(&MapEntry) -> bool,
) -> Result<Option<ListCandidate<'a>>, Diagnostic> {
    // Each path lists the objects from the root down to one object on the current level.
    let mut paths = vec![vec![root]];
    for _ in 0..MAX_SEARCH_DEPTH {
        let mut candidates = Vec::new();
        let mut deeper_paths = Vec::new();
        for path in &paths {
            for entry in path[path.len() - 1].entries() {
                if rule(entry) {
                    candidates.push(ListCandidate { holders: path.clone(), entry });
                }
                if entry.value.is_map() && entry.name != "ralphd" {
                    deeper_paths.push([path.as_slice(), &[&entry.value]].concat());
                }
            }
        }
        if let Some(candidate) = choose(candidates, |candidate| candidate.entry)? {
            return Ok(Some(candidate));
        }
        paths = deeper_paths;
    }
    Ok(None)
}

/// The only list, or the only one with done marks. It is an error if several remain.
fn choose<'a, T>(mut lists: Vec<T>, entry: impl Fn(&T) -> &'a MapEntry) -> Result<Option<T>, Diagnostic> {
    if lists.iter().any(|list| is_marked(&entry(list).value)) {
        lists.retain(|list| is_marked(&entry(list).value));
    }
    if let [first, second, ..] = &lists[..] {
        if entry(first).key == entry(second).key {
            let cause = "appears in two parts of the file, which is ambiguous";
            return Err(entry(second).diagnostic(cause, "queue a copy that has only the part to work on"));
        }
        let cause = format!("and {} both contain stories, which is ambiguous", quoted(&entry(first).key));
        return Err(entry(second).diagnostic(&cause, "merge them into one list, or rename the one that is not work"));
    }
    Ok(lists.pop())
}

fn explain_absence(root: &Node) -> Diagnostic {
    const ADVICE: &str = r#"list them like "userStories": [{"id": "US-1", "title": "...", "passes": false}]"#;
    let named = |names| root.entries().iter().find(|entry| is_one_of(&entry.name, names));
    match named(STORIES).or_else(|| named(MAYBE_STORIES).filter(|entry| !entry.value.items().is_empty())) {
        Some(entry) if members(&entry.value).any(|item| item.node.is_map()) => entry
            .diagnostic("has no done marks, so there are no stories", r#"add "passes": false to each one to work on"#),
        Some(entry) if !entry.value.items().is_empty() => {
            entry.diagnostic("contains no stories (a story must be an object)", ADVICE)
        }
        Some(entry) => entry.diagnostic("contains no stories", ADVICE),
        None => Diagnostic::new("the file has no stories", format!("{ADVICE}, or let `ralphd convert` write them")),
    }
}
