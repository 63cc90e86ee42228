//! Styled lines and tables. All text enters through [`span`], which removes terminal escapes from it.

use anstyle::AnsiColor;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::queue::State;
use crate::status::snapshot::Row;
use crate::text::one_line;

pub type Text = Line<'static>;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub const RED: Style = Style::new().fg(Color::Red);
pub const GREEN: Style = Style::new().fg(Color::Green);
pub const YELLOW: Style = Style::new().fg(Color::Yellow);
pub const BLUE: Style = Style::new().fg(Color::Blue);
pub const MAGENTA: Style = Style::new().fg(Color::Magenta);
pub const CYAN: Style = Style::new().fg(Color::Cyan);

pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(one_line(text.as_ref()).into_owned(), style)
}

pub fn line(text: impl AsRef<str>, style: Style) -> Text {
    Line::from(span(text, style))
}

/// Joins the parts that are not empty, with a dot between them.
pub fn dotted(parts: impl IntoIterator<Item = Span<'static>>) -> Text {
    let parts = parts.into_iter().filter(|part| !part.content.is_empty());
    parts.flat_map(|part| [span(" · ", DIM), part]).skip(1).collect()
}

/// The sign and the style of a state. Each state has a sign, so that colour is never the only difference.
pub fn look(state: State) -> (&'static str, Style) {
    match state {
        State::Draft => ("◌", DIM),
        State::Ready => ("○", PLAIN),
        State::Running => ("●", CYAN),
        State::Failed => ("✗", RED),
        State::Conflict => ("≠", MAGENTA),
        State::Blocked => ("!", YELLOW),
        State::Done => ("✓", GREEN),
    }
}

/// Like [`look`], with a sign of its own for work that was undone.
pub fn look_of(row: &Row) -> (&'static str, Style) {
    if row.undone { ("↶", DIM) } else { look(row.state) }
}

/// `word` with the sign and the style of `state`.
pub fn badge(state: State, word: &str) -> Text {
    let (sign, style) = look(state);
    line(format!("{sign} {word}"), style)
}

/// A progress bar, such as `━━━─── 2/4`. It is full only when everything is done.
pub fn bar(done: usize, total: usize, width: usize) -> Text {
    if total == 0 {
        return Text::default();
    }
    let min_filled = usize::from(done > 0);
    let filled = (width * done.min(total) / total).max(min_filled).min(width);
    let count = span(format!(" {done}/{total}"), PLAIN);
    Line::from(vec![span("━".repeat(filled), GREEN), span("─".repeat(width - filled), DIM), count])
}

/// The longest prefix of `text` that fits in `width` columns.
pub fn prefix_that_fits(text: &str, width: usize) -> &str {
    let mut columns = 0;
    let mut length = 0;
    for grapheme in Span::raw(text).styled_graphemes(PLAIN) {
        columns += grapheme.symbol.width();
        if columns > width {
            break;
        }
        length += grapheme.symbol.len();
    }
    &text[..text.floor_char_boundary(length)]
}

/// Shortens `text` to at most `width` columns. An ellipsis shows that something was cut.
pub fn cut(text: Text, width: usize) -> Text {
    if text.width() <= width {
        return text;
    }
    let mut kept = Text::default();
    if width == 0 {
        return kept;
    }
    let mut columns_left = width - 1;
    for part in text.spans {
        if part.width() > columns_left {
            kept.push_span(span(format!("{}…", prefix_that_fits(&part.content, columns_left)), part.style));
            break;
        }
        columns_left -= part.width();
        kept.push_span(part);
    }
    kept
}

/// Wraps `text` at spaces. The first line starts with `prefix`, and the others are indented to match.
/// A word that is longer than `width` stays whole, so that it can be copied.
pub fn wrap(prefix: &str, text: &str, style: Style, width: usize) -> Vec<Text> {
    let mut lines = vec![String::new()];
    for word in one_line(text).split(' ') {
        match lines.last_mut() {
            Some(last) if last.is_empty() => last.push_str(word),
            Some(last) if prefix.width() + last.width() + 1 + word.width() <= width => *last += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    let indent = " ".repeat(prefix.width());
    let prefixes = std::iter::once(prefix).chain(std::iter::repeat(indent.as_str()));
    prefixes.zip(lines).map(|(prefix, text)| Line::from(vec![span(prefix, DIM), span(text, style)])).collect()
}

/// Lines up the columns of `rows`, and cuts each row to `width`. An empty column takes no space.
pub fn table(indent: &str, rows: Vec<Vec<Text>>, width: usize) -> Vec<Text> {
    let mut column_widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (column_width, cell) in column_widths.iter_mut().zip(row) {
            *column_width = cell.width().max(*column_width);
        }
    }
    rows.into_iter().map(|row| cut(table_row(indent, row, &column_widths), width)).collect()
}

fn table_row(indent: &str, cells: Vec<Text>, column_widths: &[usize]) -> Text {
    const COLUMN_GAP: usize = 2;
    let mut row = line(indent, PLAIN);
    // Spaces are written only in front of a cell, so that no row ends in spaces.
    let mut pending_spaces = 0;
    for (cell, &column_width) in cells.into_iter().zip(column_widths) {
        if column_width == 0 {
            continue;
        }
        let padding = column_width - cell.width();
        if cell.width() == 0 {
            pending_spaces += padding + COLUMN_GAP;
            continue;
        }
        let is_right_aligned = cell.alignment.is_some();
        let left_padding = if is_right_aligned { padding } else { 0 };
        row.push_span(" ".repeat(pending_spaces + left_padding));
        row.extend(cell.spans);
        pending_spaces = padding - left_padding + COLUMN_GAP;
    }
    row
}

/// A right-aligned table cell, for numbers.
pub fn figure(text: impl AsRef<str>) -> Text {
    line(text, PLAIN).right_aligned()
}

/// The line as a string, with the escape codes of its styles.
pub fn to_ansi(text: &Text) -> String {
    let styled = |part: &Span| {
        let style = ansi_style(part.style);
        format!("{}{}{}", style.render(), part.content, style.render_reset())
    };
    text.spans.iter().filter(|part| !part.content.is_empty()).map(styled).collect()
}

/// Converts the styles that this file defines.
fn ansi_style(style: Style) -> anstyle::Style {
    let colour = match style.fg {
        Some(Color::Red) => Some(AnsiColor::Red),
        Some(Color::Green) => Some(AnsiColor::Green),
        Some(Color::Yellow) => Some(AnsiColor::Yellow),
        Some(Color::Blue) => Some(AnsiColor::Blue),
        Some(Color::Magenta) => Some(AnsiColor::Magenta),
        Some(Color::Cyan) => Some(AnsiColor::Cyan),
        _ => None,
    };
    let mut ansi = anstyle::Style::new().fg_color(colour.map(Into::into));
    if style.add_modifier.contains(Modifier::BOLD) {
        ansi = ansi.bold();
    }
    if style.add_modifier.contains(Modifier::DIM) {
        ansi = ansi.dimmed();
    }
    ansi
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_counts_columns_and_keeps_characters_whole() {
        let cut_to = |text, width| cut(line(text, PLAIN), width).to_string();
        assert_eq!(cut_to("日本語のテキスト", 6), "日本…");
        assert_eq!(cut_to("e\u{301}e\u{301}e\u{301}", 2), "e\u{301}…");
        assert_eq!(cut_to("日本", 4), "日本");
        assert_eq!(cut_to("abc", 0), "");
    }

    #[test]
    fn columns_line_up_around_wide_characters() {
        let rows = [("日本", "1"), ("a", "22")].map(|(name, n)| vec![line(name, PLAIN), line("", PLAIN), figure(n)]);
        let lines: Vec<String> = table("", rows.into(), 80).iter().map(Line::to_string).collect();
        assert_eq!(lines, ["日本   1", "a     22"]);
    }
}
