//! The summary that a run ends with.

use std::fmt::Write;

use console::{Alignment, Style, measure_text_width, pad_str, style};
use indexmap::{IndexMap, IndexSet};

use super::{Report, Tally};
use crate::terms::*;

pub const ONLY_CPU: &str = "Only the CPU was compared; see `epdiff providers`";
const STATUSES: [Status; 5] = [Status::Pass, Status::Fail, Status::Known, Status::Fixed, Status::Skipped];
/// Trials that are named under one cause.
const EXAMPLES: usize = 3;

/// Text from a model, a case or a runtime must not steer the terminal.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

pub fn render(report: &Report) -> String {
    let sections = [providers(report), grid(report), notes(report), failures(report), last_line(report)];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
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

fn providers(report: &Report) -> String {
    let ready =
        report.roster.providers.iter().map(|info| [info.label.clone(), format!("{} on {}", info.version, info.device)]);
    let missing = report
        .roster
        .unavailable
        .iter()
        .map(|missing| [missing.provider.clone(), format!("not run: {}", missing.reason)]);
    table(&ready.chain(missing).map(|row| row.map(|cell| printable(&cell)).into()).collect::<Vec<_>>())
}

fn grid(report: &Report) -> String {
    let mut cells = IndexMap::<&str, IndexMap<&str, Tally>>::new();
    for trial in &report.trials {
        cells.entry(&trial.case).or_default().entry(&trial.provider).or_default().add(trial);
    }
    let labels = || report.roster.providers.iter().map(|info| &*info.label);
    let header = ["case"].into_iter().chain(labels()).map(|name| style(printable(name)).bold().to_string()).collect();
    let row = |(case, tallies): (&&str, &IndexMap<&str, Tally>)| {
        [printable(case)].into_iter().chain(labels().map(|label| tallies.get(label).map_or("-".into(), cell))).collect()
    };
    table(&[header].into_iter().chain(cells.iter().map(row)).collect::<Vec<_>>())
}

fn colour(status: Status) -> Style {
    match status {
        Status::Pass => Style::new().green(),
        Status::Fail => Style::new().red().bold(),
        Status::Known | Status::Fixed => Style::new().yellow(),
        Status::Skipped => Style::new().dim(),
    }
}

fn cell(tally: &Tally) -> String {
    let part = |status: Status| {
        let partial = if status == Status::Pass && tally.partial > 0 { "*" } else { "" };
        colour(status).apply_to(format!("{} {status}{partial}", tally.count(status))).to_string()
    };
    STATUSES.into_iter().filter(|status| tally.count(*status) > 0).map(part).collect::<Vec<_>>().join(", ")
}

/// What was only partly run, left out, or expected to fail, once for each reason.
fn notes(report: &Report) -> String {
    let mut on_cpu = IndexMap::<&str, IndexSet<&str>>::new();
    let mut reasons = IndexMap::<(Status, &str), (usize, IndexSet<&str>)>::new();
    for TrialResult { provider, verdict, .. } in &report.trials {
        match (verdict.status, &verdict.placement, &verdict.reason) {
            (Status::Pass, Some(placement), _) => on_cpu.entry(provider).or_default().extend(placement.heavy_on_cpu()),
            (status @ (Status::Known | Status::Skipped), _, Some(reason)) => {
                let (count, providers) = reasons.entry((status, reason)).or_default();
                *count += 1;
                providers.insert(provider);
            }
            _ => {}
        }
    }
    reasons.sort_by(|(a, _), _, (b, _), _| a.cmp(b));
    let list = |names: IndexSet<&str>| names.into_iter().collect::<Vec<_>>().join(", ");
    let partial = on_cpu.into_iter().filter(|(_, operators)| !operators.is_empty());
    let partial =
        partial.map(|(provider, operators)| format!("* partial: {provider} left {} to the CPU", list(operators)));
    let reasons = reasons
        .into_iter()
        .map(|((status, reason), (count, providers))| format!("{count} {status} on {}: {reason}", list(providers)));
    partial.chain(reasons).map(|line| printable(&line) + "\n").collect()
}

/// One entry for the trials that probably share a cause.
fn failures(report: &Report) -> String {
    let mut causes = IndexMap::<_, Vec<&TrialResult>>::new();
    for trial in report.trials.iter().filter(|trial| matches!(trial.verdict.status, Status::Fail | Status::Fixed)) {
        let verdict = &trial.verdict;
        let clue = match &verdict.failure {
            None => verdict.reason.clone().unwrap_or_default(),
            Some(failure) if matches!(failure.kind, FailureKind::Mismatch | FailureKind::Text) => trial.case.clone(),
            Some(failure) => failure.message.replace(|c: char| c.is_ascii_digit(), ""),
        };
        causes.entry((&trial.provider, verdict.kind(), clue)).or_default().push(trial);
    }
    let entry = |trials: &Vec<&TrialResult>| {
        let status = trials[0].verdict.status;
        let mut text =
            format!("{} {}\n", colour(status).apply_to(status.to_string().to_uppercase()), printable(&trials[0].name));
        describe_failure(trials[0]).lines().for_each(|line| _ = writeln!(text, "  {line}"));
        trials.iter().skip(1).take(EXAMPLES).for_each(|trial| _ = writeln!(text, "  also {}", printable(&trial.name)));
        if trials.len() > 1 + EXAMPLES {
            let _ = writeln!(text, "  and {} more", trials.len() - 1 - EXAMPLES);
        }
        text
    };
    causes.values().map(entry).collect::<Vec<_>>().join("\n")
}

/// Why a trial is `fail` or `fixed`, in a few lines.
pub fn describe_failure(trial: &TrialResult) -> String {
    let verdict = &trial.verdict;
    let mut lines = vec![match &verdict.failure {
        Some(failure) => failure.to_string(),
        None => {
            format!("it passes, but is listed as a known failure: {}", verdict.reason.as_deref().unwrap_or_default())
        }
    }];
    if let Some(texts) = verdict.texts.iter().find(|texts| texts.expected_tokens != texts.observed_tokens) {
        lines.extend([format!("expected text: {}", texts.expected), format!("observed text: {}", texts.observed)]);
    }
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn last_line(report: &Report) -> String {
    let tally = report.tally(|_| true);
    let counts = if report.trials.is_empty() { "nothing to run".into() } else { cell(&Tally { partial: 0, ..tally }) };
    let only_cpu = report
        .tally(|trial| report.roster.providers.iter().any(|info| info.label == trial.provider && info.name != "cpu"))
        .judged()
        == 0;
    let warning = if only_cpu && tally.judged() > 0 { format!(". {ONLY_CPU}") } else { String::new() };
    format!("{} trials: {counts}{warning}\n", report.trials.len())
}
