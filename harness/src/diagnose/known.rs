//! Known-failure entries from a run: new ones for review, and the stale ones to remove.

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::subject::load_case;
use crate::case::Case;
use crate::report::{Report, causes};
use crate::terms::*;

/// A listed error may be this many times more or less than what was seen, since machines round differently.
const SLACK: f32 = 2.0;
const LONGEST_MESSAGE: usize = 80;

/// One entry for each cause and case, covering the variants that failed and no others.
pub fn draft(report: &Report, network: Network) -> Result<String> {
    let mut text = String::new();
    for cause in causes(report) {
        let mut groups = IndexMap::<_, Vec<&TrialResult>>::new();
        for trial in cause.trials.iter().filter(|trial| trial.verdict.status == Status::Fail) {
            groups.entry((&trial.case, trial.verdict.kind())).or_default().push(trial);
        }
        for ((name, _), trials) in groups {
            let source = report.roster.source_of(trials[0]);
            // Known failures do not apply to `check`.
            if source.is_none_or(|source| source.kind != SourceKind::Model) {
                let provider = &report.roster.providers[report.column(trials[0]).context("a trial has a provider")?];
                let overrides = source.map_or(&[][..], |source| &source.overrides);
                text += &entry(&*load_case(name, source, network)?, overrides, provider, &trials)?;
            }
        }
    }
    Ok(text)
}

fn entry(case: &Case, overrides: &[String], provider: &ProviderInfo, trials: &[&TrialResult]) -> Result<String> {
    let failure = trials[0].verdict.failure.as_ref().context("a failed trial has a failure")?;
    let mut text =
        format!("- reason: {}\n", json!(format!("UNREVIEWED: {}: {:.200}", trials[0].name, failure.message)));
    writeln!(text, "  provider: {}", provider.name)?;
    if let Some(version) = release_number(&provider.version) {
        writeln!(text, "  versions: \"{version}\"")?;
    }
    if provider.device.kind != DeviceKind::Cpu {
        let device = if provider.device.kind == DeviceKind::Software { "software" } else { &provider.device.name };
        writeln!(text, "  device: {}", json!(device))?;
    }
    writeln!(text, "  case: {}", json!(case.name))?;

    let swept = case.variants.iter().flat_map(|variant| variant.swept.keys().map(String::as_str));
    let is_invariant = case.variants.iter().any(|variant| variant.settings.invariant != Invariant::None);
    let overridden = deciding(overrides).map(|(key, _)| key);
    let names: IndexSet<&str> = swept.chain(overridden).chain(is_invariant.then_some("invariant")).collect();
    let settings: Vec<&Setting> = names.iter().filter_map(|name| Setting::named(name).ok()).collect();
    if settings.len() < names.len() {
        text += "  # An entry cannot name an option, so this covers every value of those that were given.\n";
    }
    let failed: HashSet<&str> = trials.iter().map(|trial| trial.variant()).collect();
    text += if settings.is_empty() { "" } else { "  settings:\n" };
    for variant in case.variants.iter().filter(|variant| !settings.is_empty() && failed.contains(&*variant.label)) {
        let values = settings.iter().filter_map(|setting| match (setting.get(&variant.settings), setting.shape) {
            (Value::Null, Shape::Text) => None,
            (value, Shape::Text) => Some(format!("{}: {value}", setting.name)),
            (value, _) => Some(format!("{}: {}", setting.name, spell(&value))),
        });
        writeln!(text, "    - {{{}}}", values.collect::<Vec<_>>().join(", "))?;
    }

    writeln!(text, "  kind: {}", failure.kind)?;
    let errors = || trials.iter().filter_map(|trial| trial.verdict.worst_error());
    let range = errors().reduce(f32::min).zip(errors().reduce(f32::max));
    if failure.kind == FailureKind::Mismatch {
        // Test data has no rows to bound, and is narrowed by its message.
        let (least, most) = range.unwrap_or((1e-6, 1e6));
        writeln!(text, "  error: [{:.1e}, {:.1e}]", least / SLACK, most.min(1e30) * SLACK)?;
    }
    if !failure.gist().1.is_empty() || failure.kind == FailureKind::Mismatch && range.is_none() {
        let words = failure.message.split(|c: char| c.is_ascii_digit() || c == '/').max_by_key(|words| words.len());
        writeln!(
            text,
            "  message: {}",
            json!(format!("{:.LONGEST_MESSAGE$}", words.unwrap_or_default().trim()).trim())
        )?;
    }
    Ok(text + "\n")
}

/// The reasons of entries that some trial shows to be fixed, and that no trial still needs.
pub fn stale_reasons(report: &Report) -> HashSet<&str> {
    let reasons = |status| -> HashSet<&str> {
        let trials = report.trials.iter().filter(|trial| trial.verdict.status == status);
        trials.filter_map(|trial| trial.verdict.reason.as_deref()).collect()
    };
    &reasons(Status::Fixed) - &reasons(Status::Known)
}
