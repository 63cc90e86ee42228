//! The report for a terminal.

use super::{Report, cost, is_unfinished, tokens};
use crate::queue::State;
use crate::status::history::Tally;
use crate::status::snapshot::Row;
use crate::status::words;
use crate::text::count;
use crate::ui::account;
use crate::ui::paint::{self, BOLD, DIM, PLAIN, Text, YELLOW, figure, line, span};
use crate::ui::status::{self, section};
use crate::usage::Usage;

pub fn render(report: &Report, width: usize) -> Vec<Text> {
    let snapshot = &report.snapshot;
    let total = report.total();
    let mut lines = vec![Text::from(vec![span("Report", BOLD), span(format!(" for {}", report.period()), DIM)])];
    if snapshot.prds.is_empty() && report.history.pauses.is_empty() {
        lines.push(line("Nothing ran in that time. To look further back: ralphd report --since 7d", PLAIN));
        return lines;
    }
    let mut figures = snapshot.counts();
    if total.runs > 0 {
        figures.push(span(count(total.runs, "agent run", "agent runs"), PLAIN));
        figures.push(span(crate::events::cost(&total.usage, total.estimate), PLAIN));
    }
    lines.push(paint::dotted(figures));
    let list = |title, wanted: fn(State) -> bool| {
        let rows: Vec<_> = report.prds(wanted).into_iter().map(|(row, _)| status::cells(row, width)).collect();
        section(title, rows.len(), paint::table("  ", rows, width))
    };
    lines.extend(status::needs_a_person(snapshot, width));
    lines.extend(done(report, width));
    lines.extend(list("Not finished", is_unfinished));

    let pauses = report.history.pauses.iter().map(|(scope, pause)| {
        vec![
            line(words::clock(pause.from, &snapshot.zone), DIM),
            figure(words::elapsed(pause.seconds() as u64)),
            line(scope.name(), YELLOW),
            line(&pause.detail, PLAIN),
        ]
    });
    lines.extend(section("Pauses", pauses.len(), paint::table("  ", pauses.collect(), width)));
    let models = report.history.models.iter().map(|(name, tally)| model_cells(name, tally));
    lines.extend(section("Models", models.len(), paint::table("  ", models.collect(), width)));
    lines.extend(report.caveats().iter().map(|caveat| line(format!("  {caveat}"), DIM)));
    lines
}

fn done(report: &Report, width: usize) -> Vec<Text> {
    let rows = report.prds(|state| state == State::Done);
    let cells = |row: &Row| status::cells(&Row { detail: Some(account::standing(row)), ..row.clone() }, width);
    let headings = paint::table("  ", rows.iter().map(|(row, _)| cells(row)).collect(), width);
    let with_account =
        |((row, _), heading): (&(&Row, _), Text)| [vec![heading], account::brief(row, "", "    ", width)].concat();
    section("Done", rows.len(), rows.iter().zip(headings).flat_map(with_account).collect())
}

fn model_cells(name: &str, tally: &Tally) -> Vec<Text> {
    let Usage { input_tokens, output_tokens, .. } = tally.usage;
    let token_counts = if input_tokens > 0 || output_tokens > 0 {
        format!("{} tokens in, {} out", tokens(input_tokens), tokens(output_tokens))
    } else {
        String::new()
    };
    let success = match tally.tries {
        0 => String::new(),
        tries => format!("{} in {}", count(tally.stories, "story", "stories"), count(tries, "attempt", "attempts")),
    };
    vec![
        line(name, PLAIN),
        figure(count(tally.runs, "run", "runs")),
        figure(words::elapsed(tally.seconds.round() as u64)),
        figure(cost(tally, "cost unknown")),
        line(success, PLAIN),
        line(token_counts, DIM),
    ]
}
