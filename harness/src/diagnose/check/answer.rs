//! From a provider's trials to one plain sentence.

use std::collections::BTreeSet;

use serde::Serialize;

use super::stages::{Pairs, depth};
use crate::terms::{FailureKind, Status, TrialResult};

/// One trial of a check.
#[derive(Clone, Debug)]
pub struct Probe {
    pub layers: Option<usize>,
    pub form: Pairs,
    pub length: usize,
    pub result: TrialResult,
}

impl Probe {
    fn is(&self, status: Status) -> bool {
        self.result.verdict.status == status
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.layers, &self.form, &self.result.provider) == (other.layers, &other.form, &other.result.provider)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub provider: String,
    pub status: Status,
    pub answer: String,
    /// The shortest prompt that fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fails_at: Option<usize>,
    /// The name of that trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<String>,
}

/// A provider's first failure to be found, at its shortest, and the longest shorter prompt that passes.
pub fn edge<'a>(probes: &'a [Probe], provider: &str) -> Option<(&'a Probe, Option<usize>)> {
    let first = probes.iter().find(|probe| probe.result.provider == provider && probe.is(Status::Fail))?;
    let alike = || probes.iter().filter(|probe| probe.is_like(first));
    let shortest = alike().filter(|probe| probe.is(Status::Fail)).min_by_key(|probe| probe.length)?;
    Some((
        shortest,
        alike()
            .filter(|probe| probe.is(Status::Pass) && probe.length < shortest.length)
            .map(|probe| probe.length)
            .max(),
    ))
}

pub fn answer(probes: &[Probe], provider: &str) -> Answer {
    let own = || probes.iter().filter(|probe| probe.result.provider == provider);
    let (status, answer, failing) = match edge(probes, provider) {
        Some((failing, passing)) => (Status::Fail, describe_failure(probes, failing, passing), Some(failing)),
        None if own().any(|probe| probe.is(Status::Pass)) => {
            (Status::Pass, describe_pass(&own().collect::<Vec<_>>()), None)
        }
        None => (
            Status::Skipped,
            format!(
                "was not compared: {}",
                own().find_map(|probe| probe.result.verdict.reason.as_deref()).unwrap_or("its turn never came")
            ),
            None,
        ),
    };
    let (fails_at, trial) = failing.map(|probe| (probe.length, probe.result.name.clone())).unzip();
    Answer { provider: provider.into(), status, answer, fails_at, trial }
}

fn describe_failure(probes: &[Probe], failing: &Probe, passing: Option<usize>) -> String {
    let verdict = &failing.result.verdict;
    let verb = match verdict.kind() {
        Some(FailureKind::Mismatch | FailureKind::Text) => "differs",
        Some(FailureKind::Crash) => "crashes",
        Some(FailureKind::Timeout) => "hangs",
        _ => "fails",
    };
    let recovers = probes
        .iter()
        .filter(|probe| probe.is_like(failing) && probe.is(Status::Pass) && probe.length > failing.length)
        .map(|probe| probe.length)
        .min();
    let extent = match (passing, recovers, failing.length) {
        (_, Some(longer), length) => format!("at length {length}, but not at {longer}"),
        (Some(shorter), None, length) => format!("from {length} tokens on; {shorter} pass"),
        (None, None, 1) => "at every length tried".into(),
        (None, None, length) => format!("at every length tried, from {length} tokens"),
    };
    format!(
        "{verb} {extent} ({}{}); {}",
        depth(failing.layers),
        changes(&failing.form),
        verdict.failure.as_ref().map(ToString::to_string).unwrap_or_default()
    )
}

fn changes(form: &Pairs) -> String {
    form.iter().map(|(name, value)| format!(", {name}={value}")).collect()
}

fn describe_pass(probes: &[&Probe]) -> String {
    let passes = || probes.iter().filter(|probe| probe.is(Status::Pass));
    let mut worst = indexmap::IndexMap::<&str, f32>::new();
    for verdict in passes().map(|probe| &probe.result.verdict) {
        let error = worst.entry(verdict.class.as_deref().unwrap_or_default()).or_default();
        *error = error.max(verdict.worst_error().unwrap_or(0.0));
    }
    let errors: Vec<String> = worst
        .iter()
        .map(|(class, error)| format!("{} in {class}", if *error == 0.0 { "0".into() } else { format!("{error:.0e}") }))
        .collect();
    let is_invariant = passes().any(|probe| probe.result.fixed.contains_key("invariant"));
    let other = if is_invariant { "its own second run" } else { "the CPU" };
    let mut text = format!("matches {other} to within {}", errors.join(" and "));
    let mut reach = indexmap::IndexMap::<_, BTreeSet<usize>>::new();
    passes().for_each(|probe| _ = reach.entry(probe.layers).or_default().insert(probe.length));
    for (layers, lengths) in reach {
        let (extent, longest) = (if lengths.len() > 1 { "up to" } else { "at" }, lengths.last().unwrap_or(&0));
        text += &format!(", {extent} {longest} tokens with {}", depth(layers));
    }
    if let Some(probe) = passes().next().filter(|_| passes().all(|probe| !probe.form.is_empty())) {
        text += &format!("; the model as it is was not compared, but only rewritten{}", changes(&probe.form));
    }
    let on_cpu: indexmap::IndexSet<&str> = passes()
        .filter_map(|probe| probe.result.verdict.placement.as_ref())
        .flat_map(|placement| placement.heavy_on_cpu())
        .collect();
    if !on_cpu.is_empty() {
        text += &format!("; it left {} to the CPU", Vec::from_iter(on_cpu).join(", "));
    }
    let skipped: Vec<_> = probes.iter().filter(|probe| probe.is(Status::Skipped)).collect();
    if let Some(reason) = skipped.first().and_then(|probe| probe.result.verdict.reason.as_ref()) {
        text += &format!("; {} of {} trials were skipped: {reason}", skipped.len(), probes.len());
    }
    text
}
