//! The summary that a run ends with.

use std::path::Path;

use console::{Alignment, Style, measure_text_width, pad_str, style};

use super::sections::{self, Rows};
use super::{Cause, Report, causes};
use crate::terms::Status;

pub fn render(report: &Report, folder: &Path) -> String {
    let lines = |lines: Vec<String>| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
    let failure = |cause: &Cause| {
        let (status, (name, details)) = (cause.trials[0].verdict.status, sections::cause(report, cause, folder));
        format!("{} {name}\n  {}\n", paint(status, status.to_string().to_uppercase()), details.join("\n  "))
    };
    let mut parts = vec![
        table(&sections::providers(report)),
        with_header(sections::grid(report, paint)),
        with_header(sections::speeds(report)),
        lines(sections::notes(report)),
    ];
    parts.extend(causes(report).iter().map(failure));
    parts.extend(report.changes.iter().map(|changes| lines(changes.lines())));
    let gaps = sections::gaps(report).into_iter().map(|gap| format!("{} {gap}", paint(Status::Fail, "MISSING".into())));
    parts.push(lines(gaps.chain([sections::last_line(report, paint)]).collect()));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// Columns as wide as their widest cell.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None))
            .collect::<Vec<_>>()
            .join("  ")
    };
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

fn with_header(mut rows: Rows) -> String {
    rows.iter_mut().take(1).flatten().for_each(|name| *name = style(&name).bold().to_string());
    table(&rows)
}

fn paint(status: Status, text: String) -> String {
    let colour = match status {
        Status::Pass => Style::new().green(),
        Status::Fail => Style::new().red().bold(),
        Status::Known | Status::Fixed => Style::new().yellow(),
        Status::Skipped => Style::new().dim(),
    };
    colour.apply_to(text).to_string()
}
