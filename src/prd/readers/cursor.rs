//! The plans of Cursor. The `todos` in the front matter are the stories and hold the marks. The text is their context.

use super::Reading;
use crate::prd::markdown::Markdown;
use crate::prd::structured::{Dialect, Node, StoryList};

const DIALECT: Dialect = Dialect { key: "status", done_status: "completed" };

pub fn read(file: &Markdown) -> Reading {
    let front_matter = file.front_matter?;
    let root = front_matter.root().ok()?;
    let todos = root.get("todos").ok()?.filter(|todos| todos.value.items().iter().any(Node::is_map))?;
    let prd = front_matter.read_list(&StoryList::at(vec![root], todos), DIALECT);
    Some(prd.and_then(|prd| file.add_context(prd)))
}
