//! The `tasks.md` of an OpenSpec change. Headings like `## 1. Setup` group the stories, which are boxes like `1.1`.

use super::Reading;
use crate::prd::markdown::Markdown;

pub fn read(file: &Markdown) -> Reading {
    let mut group = None;
    let mut in_their_group = 0;
    for line in &file.lines {
        if line.level().is_some() && line.label().family.as_deref() == Some("") {
            group = line.number().and_then(|number| number.split('.').next());
        } else if line.is_box_item()
            && let Some((first, _)) = line.label().number.and_then(|number| number.split_once('.'))
            && Some(first) == group
        {
            in_their_group += 1;
        }
    }
    // A numbered box is a task even under a heading like "Verification". Other boxes there are only checks.
    let tasks = file.checklist(|line| line.number().is_some() || !line.is_never_work());
    (in_their_group * 2 > tasks.len()).then(|| file.read_tasks_of_tool(tasks))
}
