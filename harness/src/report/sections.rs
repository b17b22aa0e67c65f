//! What the terminal and the pages say, as plain text and rows that each lays out in its own way.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use indicatif::HumanBytes;

use super::{Cause, Report, Tally, command};
use crate::terms::*;

pub const ONLY_CPU: &str = "Only the CPU was compared; see `epdiff providers`";
const STATUSES: [Status; 5] = [Status::Pass, Status::Fail, Status::Known, Status::Fixed, Status::Skipped];
/// Trials that are named under one cause.
const EXAMPLES: usize = 3;

pub type Rows = Vec<Vec<String>>;
/// Marks text up as a status.
pub type Paint = fn(Status, String) -> String;

/// Text from a model, a case or a runtime must not steer the terminal, or break a line.
pub fn printable(text: &str) -> String {
    let steers = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut printable = String::with_capacity(text.len());
    text.chars().for_each(|c| if steers(c) { printable.extend(c.escape_default()) } else { printable.push(c) });
    printable
}

pub fn providers(report: &Report) -> Rows {
    let name = |info: &ProviderInfo| report.on_machine(&info.label, &info.machine);
    let ready = report.roster.providers.iter().map(|info| [name(info), format!("{} on {}", info.version, info.device)]);
    let missing = report
        .roster
        .unavailable
        .iter()
        .map(|missing| [missing.provider.clone(), format!("not run: {}", missing.reason)]);
    ready.chain(missing).map(|row| row.map(|cell| printable(&cell)).into()).collect()
}

/// A header, and a row for each case.
pub fn grid(report: &Report, paint: Paint) -> Rows {
    let (columns, mut cells) = (&report.roster.providers, IndexMap::<&str, Vec<Option<Tally>>>::new());
    for (trial, column) in report.trials.iter().filter_map(|trial| Some((trial, report.column(trial)?))) {
        cells.entry(&trial.case).or_insert_with(|| vec![None; columns.len()])[column]
            .get_or_insert_default()
            .add(trial);
    }
    let header = ["case".into()]
        .into_iter()
        .chain(columns.iter().map(|info| printable(&report.on_machine(&info.label, &info.machine))));
    let row = |(case, tallies): (&str, Vec<Option<Tally>>)| {
        [printable(case)]
            .into_iter()
            .chain(tallies.iter().map(|tally| tally.map_or("-".into(), |tally| counts(&tally, paint))))
            .collect()
    };
    [header.collect()].into_iter().chain(cells.into_iter().map(row)).collect()
}

fn counts(tally: &Tally, paint: Paint) -> String {
    let part = |status: Status| {
        let partial = if status == Status::Pass && tally.partial > 0 { "*" } else { "" };
        paint(status, format!("{} {status}{partial}", tally.count(status)))
    };
    STATUSES.into_iter().filter(|status| tally.count(*status) > 0).map(part).collect::<Vec<_>>().join(", ")
}

/// What was only partly run, left out, or expected to fail, once for each reason; and what became of each option.
pub fn notes(report: &Report) -> Vec<String> {
    let mut on_cpu = IndexMap::<&str, IndexSet<&str>>::new();
    let mut reasons = IndexMap::<(Status, &str), (usize, IndexSet<&str>)>::new();
    let mut options = IndexMap::<(OptionStatus, &str), IndexSet<&str>>::new();
    for TrialResult { provider, verdict, .. } in &report.trials {
        verdict
            .options
            .iter()
            .for_each(|option| _ = options.entry((option.status, provider)).or_default().insert(&option.key));
        match (verdict.status, &verdict.placement, &verdict.reason) {
            (Status::Pass, Some(placement), _) => on_cpu.entry(provider).or_default().extend(placement.heavy_on_cpu()),
            (status, _, Some(reason)) if status != Status::Fixed || verdict.built_in => {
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
    let options =
        options.into_iter().map(|((status, provider), keys)| format!("options {status} on {provider}: {}", list(keys)));
    partial.chain(reasons).chain(options).chain(report.notes.clone()).map(|line| printable(&line)).collect()
}

/// A header, and tokens a second for each variant that was timed over repeated runs.
pub fn speeds(report: &Report) -> Rows {
    let (columns, mut rows) = (&report.roster.providers, IndexMap::<String, Vec<String>>::new());
    for trial in &report.trials {
        let Some((timing, column)) = trial.timing.filter(|timing| timing.repeats > 0).zip(report.column(trial)) else {
            continue;
        };
        let [prefill, decode] = [Phase::Prefill, Phase::Decode]
            .map(|phase| timing.speed(phase).map_or("-".into(), |speed| format!("{speed:.0}")));
        let name = printable(&format!("{}::{}", trial.case, trial.variant()));
        rows.entry(name).or_insert_with(|| vec!["-".into(); columns.len()])[column] = format!("{prefill} / {decode}");
    }
    let labels = columns.iter().map(|info| printable(&report.on_machine(&info.label, &info.machine)));
    let header =
        (!rows.is_empty()).then(|| ["tokens a second: prefill / decode".into()].into_iter().chain(labels).collect());
    header.into_iter().chain(rows.into_iter().map(|(name, cells)| [vec![name], cells].concat())).collect()
}

/// The name of its plainest trial, and the lines below that.
pub fn cause(report: &Report, cause: &Cause, folder: &Path) -> (String, Vec<String>) {
    let (first, others) = (cause.trials[0], &cause.trials[1..]);
    let mut lines: Vec<String> = describe_failure(first).lines().map(String::from).collect();
    lines.extend(cause.shared.iter().map(|shared| format!("{} failures share {shared}", cause.trials.len())));
    lines.extend(others.iter().take(EXAMPLES).map(|trial| format!("also {}", trial.name)));
    lines.extend((others.len() > EXAMPLES).then(|| format!("and {} more", others.len() - EXAMPLES)));
    let next = if first.verdict.status == Status::Fixed { ["known", "--prune"] } else { ["explain", &first.name] };
    lines.push(format!("next: {}", command(next, folder)));
    (printable(&report.on_machine(&first.name, &first.machine)), lines.iter().map(|line| printable(line)).collect())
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
        let same: String =
            texts.expected.chars().zip(texts.observed.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
        lines.push(" ".repeat("observed text: ".len() + console::measure_text_width(&printable(&same))) + "^");
    }
    let is_wrong_numbers = verdict.failure.as_ref().is_some_and(|failure| failure.gist().0 == FailureKind::Mismatch);
    let is_an_option =
        verdict.options.iter().any(|option| matches!(option.status, OptionStatus::Refused | OptionStatus::Ignored));
    lines.extend(verdict.rerun.filter(|_| !is_wrong_numbers && !is_an_option).map(describe_rerun));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

fn describe_rerun(Rerun { repeats, earlier_jobs, memory_growth }: Rerun) -> String {
    let finding = match (repeats, earlier_jobs) {
        (true, _) => "a fresh worker fails too, so this input triggers it, and not a leak",
        (false, 0) => "both workers were fresh, so it comes and goes by itself",
        (false, _) => "a fresh worker does not fail so, which points to a leak or to stale state",
    };
    let growth = HumanBytes(memory_growth.max(0) as u64);
    if earlier_jobs < 2 {
        finding.into()
    } else {
        format!("{finding}; the first had grown by {growth} over {earlier_jobs} jobs")
    }
}

/// Why the report is not the whole story.
pub fn gaps(report: &Report) -> Vec<String> {
    let own = ((!report.complete || report.trials.len() != report.roster.planned) && report.gaps.is_empty())
        .then(|| format!("the run ended after {} of {} trials", report.trials.len(), report.roster.planned));
    report.gaps.iter().chain(&own).map(|gap| printable(gap)).collect()
}

pub fn last_line(report: &Report, paint: Paint) -> String {
    let mut tally = report.tally(|_| true);
    tally.partial = 0;
    let counts = if report.trials.is_empty() { "nothing to run".into() } else { counts(&tally, paint) };
    let is_off_cpu =
        |trial: &TrialResult| report.column(trial).is_some_and(|column| report.roster.providers[column].name != "cpu");
    let only_cpu = (report.tally(is_off_cpu).judged() == 0 && tally.judged() > 0).then(|| ONLY_CPU.into());
    let lack = report.lack_of_comparison().filter(|_| report.complete).map(|lack| format!("Not green: {lack}"));
    let warning = String::from_iter(lack.iter().chain(&only_cpu).map(|warning| format!(". {}", printable(warning))));
    let (partial, total) = (if report.complete { "" } else { "Partial: " }, report.trials.len());
    format!("{partial}{total} trial{}: {counts}{warning}", if total == 1 { "" } else { "s" })
}
