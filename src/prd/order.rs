//! The order in which stories run.

use std::collections::{BTreeSet, HashMap};

use super::Story;

/// The stories that are not done, in the order in which they run.
pub(super) fn open_stories(stories: &[Story]) -> Vec<&Story> {
    let mut open: Vec<&Story> = stories.iter().filter(|story| !story.passes).collect();
    let priority = |story: &Story| story.priority.unwrap_or(f64::INFINITY);
    open.sort_by(|a, b| a.phase.cmp(&b.phase).then(priority(a).total_cmp(&priority(b))));
    prerequisites_first(&prerequisites(&open)).into_iter().map(|index| open[index]).collect()
}

/// The indexes of the stories in one dependency cycle, if there is a cycle.
pub(super) fn cycle(stories: &[&Story]) -> Option<Vec<usize>> {
    cycle_in(&prerequisites(stories))
}

/// One cycle in a graph where `needs[a]` lists the nodes that `a` waits for.
fn cycle_in(needs: &[Vec<usize>]) -> Option<Vec<usize>> {
    // Every node that cannot be sorted waits for another such node, so following them leads into a cycle.
    let mut stuck = vec![true; needs.len()];
    for index in prerequisites_first(needs) {
        stuck[index] = false;
    }
    let mut path = vec![stuck.iter().position(|stuck| *stuck)?];
    loop {
        let next = *needs[*path.last()?].iter().find(|need| stuck[**need])?;
        match path.iter().position(|index| *index == next) {
            Some(start) => return Some(path.split_off(start)),
            None => path.push(next),
        }
    }
}

/// For each story, the indexes of those among `stories` that it waits for.
fn prerequisites(stories: &[&Story]) -> Vec<Vec<usize>> {
    let index: HashMap<&String, usize> = stories.iter().map(|story| &story.id).zip(0..).collect();
    stories.iter().map(|story| story.depends_on.iter().filter_map(|id| index.get(id).copied()).collect()).collect()
}

/// A topological sort that always takes the lowest index that is ready. Nodes that wait for a cycle are left out.
fn prerequisites_first(needs: &[Vec<usize>]) -> Vec<usize> {
    let mut waiting: Vec<usize> = needs.iter().map(Vec::len).collect();
    let mut dependents = vec![Vec::new(); needs.len()];
    for (index, needs) in needs.iter().enumerate() {
        for &need in needs {
            dependents[need].push(index);
        }
    }
    let mut ready: BTreeSet<usize> = (0..needs.len()).filter(|index| waiting[*index] == 0).collect();
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(index);
        for &dependent in &dependents[index] {
            waiting[dependent] -= 1;
            if waiting[dependent] == 0 {
                ready.insert(dependent);
            }
        }
    }
    order
}
