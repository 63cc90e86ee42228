//! The task list of ralphy. Tasks with a lower `parallel_group` run first.

use super::Reading;
use crate::prd::structured::{Dialect, StoryList, Structured};

const DIALECT: Dialect = Dialect { key: "completed", done_status: "completed" };

pub fn read(file: &Structured) -> Reading {
    let root = file.root().ok()?;
    let tasks =
        root.get("tasks").ok()?.filter(|tasks| tasks.value.items().iter().any(|task| task.has("parallelgroup")))?;
    let mut list = StoryList::at(vec![root], tasks);
    // A task without a group keeps its place after the task above it.
    let mut group = 0;
    for item in &mut list.items {
        group = item.node.text_of("parallelgroup").and_then(|number| number.parse().ok()).unwrap_or(group);
        item.phase = group;
    }
    Some(file.read_list(&list, DIALECT))
}
