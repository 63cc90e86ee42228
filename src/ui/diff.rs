//! A diff for a terminal.

use super::paint::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, line};
use crate::git::{DiffRow, FileDiff};

pub fn render(files: &[FileDiff]) -> Vec<Text> {
    let mut lines = Vec::new();
    for file in files {
        let remark = file.remark.as_ref().map(|remark| format!(" ({remark})")).unwrap_or_default();
        lines.push(line(format!("{}{remark}", file.change.path), BOLD));
        lines.extend(file.rows.iter().map(row));
        if file.change.lines.is_none() {
            lines.push(line("This file is binary, or very large.", DIM));
        } else if file.is_cut {
            lines.push(line("The rest is not shown. Run `ralphd diff` to see all of it.", DIM));
        }
        lines.push(Text::default());
    }
    lines.pop();
    lines
}

fn row(row: &DiffRow) -> Text {
    let text = row.text.replace('\t', "    ");
    match row.sign {
        '@' => line(text, CYAN),
        '+' => line(format!("+{text}"), GREEN),
        '-' => line(format!("-{text}"), RED),
        _ => line(format!(" {text}"), PLAIN),
    }
}
