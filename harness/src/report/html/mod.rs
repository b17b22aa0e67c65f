//! One page that needs nothing else. It holds the results as data, which its script only ever sets as text.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::{Cause, Report, describe_failure, sections};
use crate::terms::{Measurement, Phase, TrialResult};

const PAGE: &str = include_str!("page.html");

pub fn render(report: &Report, causes: &[Cause], folder: &Path) -> Result<String> {
    // Most trials share theirs with many others.
    let mut placements = IndexSet::new();
    let mut trials = Vec::new();
    for trial in &report.trials {
        let placement = placements.insert_full(serde_json::to_string(&trial.verdict.placement)?).0;
        trials.push(slim(trial, report.column(trial), placement).to_string());
    }
    let cause = |cause: &Cause| {
        let (first, (name, lines)) = (cause.trials[0], sections::cause(report, cause, folder));
        json!({"trial": report.trials.element_offset(first), "name": name, "lines": lines, "status": first.verdict.status})
    };
    let providers = report
        .roster
        .providers
        .iter()
        .map(|info| json!({"title": report.on_machine(&info.label, &info.machine), "info": info}));
    let about = json!({
        "headline": sections::last_line(report, |_, text| text),
        "made": format!("epdiff {} on {}", report.epdiff, report.system),
        "gaps": sections::gaps(report),
        "changes": report.changes.as_ref().map(|changes| changes.lines()),
        "notes": sections::notes(report),
        "providers": Value::from_iter(providers),
        "unavailable": report.roster.unavailable,
        "causes": Value::from_iter(causes.iter().map(cause)),
    });
    let data = format!("[{about},[{}],[{}]]", Vec::from_iter(placements).join(","), trials.join(","));
    let script = [include_str!("elements.js"), include_str!("charts.js"), include_str!("views.js")].concat();
    // Without a `<`, nothing in the data can end its element. It goes in last, so that nothing in it is replaced.
    let page = PAGE.replace("/*STYLE*/", include_str!("page.css")).replace("/*SCRIPT*/", &script);
    Ok(page.replace("/*DATA*/", &data.replace('<', "\\u003c")))
}

/// Three digits are all that a chart shows, and a third of the bytes.
fn round(value: impl Into<f64>) -> f64 {
    format!("{:.2e}", value.into()).parse().unwrap_or(0.0)
}

fn slim(trial: &TrialResult, column: Option<usize>, placement: usize) -> Value {
    let verdict = &trial.verdict;
    let measurement = |m: &Measurement| {
        let rows = m.profile.iter().map(|row| json!([row.position, round(row.error), round(row.budget)]));
        json!([
            m.output,
            m.phase,
            m.sequence,
            round(m.worst_error),
            round(m.budget),
            round(m.load),
            Value::from_iter(rows)
        ])
    };
    let texts = verdict.texts.iter().map(|texts| {
        let top = [&texts.expected_top, &texts.observed_top].map(|top| {
            Value::from_iter(
                top.iter().map(|best| json!([best.token, best.text, (f64::from(best.logit) * 1e3).round() / 1e3])),
            )
        });
        json!([texts.expected, texts.observed, texts.step, top])
    });
    let mut slim = json!({
        "case": trial.case,
        "variant": trial.variant(),
        "column": column,
        "status": verdict.status,
        "settings": trial.settings,
        "lengths": [trial.lengths.prompt, trial.lengths.context],
        "why": verdict.failure.as_ref().map(|_| describe_failure(trial)),
        "reason": verdict.reason,
        "class": verdict.class,
        "rulesOut": verdict.rules_out.map(round),
        "measurements": Value::from_iter(verdict.measurements.iter().map(measurement)),
        "texts": Value::from_iter(texts),
        "placement": placement,
        "partial": verdict.placement.as_ref().filter(|placement| !placement.heavy_on_cpu().is_empty()).map(|_| true),
        "options": (!verdict.options.is_empty()).then_some(&verdict.options),
        "speed": trial.timing.map(|timing| json!([timing.speed(Phase::Prefill).map(round), timing.speed(Phase::Decode).map(round), timing.repeats])),
        "log": (!trial.log.is_empty()).then_some(&trial.log),
    });
    slim.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    slim
}
