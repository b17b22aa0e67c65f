//! What changed between an earlier report and this one.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::{Report, printable};
use crate::terms::{ProviderInfo, Status, TrialResult, spell};

/// A pass is creeping when it uses this share of its allowance, and this many times what it did.
const CREEPING_LOAD: f32 = 0.5;
const CREEPING_GROWTH: f32 = 1.5;
const MOST_SHOWN: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub new_failures: Vec<Change>,
    /// Compared before, and now skipped or absent.
    pub lost: Vec<Change>,
    pub fixed: Vec<Change>,
    pub creeping: Vec<Change>,
    pub paired: usize,
    pub unpaired_earlier: usize,
    pub unpaired_now: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub name: String,
    pub machine: String,
    pub was: String,
    pub now: String,
}

/// The provider of `now` that stands for one of `earlier`: that of its label, or else the only one
/// whose label differs from it in the version alone.
fn successor<'a>(old: &ProviderInfo, earlier: &Report, now: &'a Report) -> Option<&'a ProviderInfo> {
    let is_same = |a: &ProviderInfo, b: &ProviderInfo| (&a.label, &a.machine) == (&b.label, &b.machine);
    let is_akin = |other: &ProviderInfo| {
        other.machine == old.machine && other.label.split('@').next() == old.label.split('@').next()
    };
    let (earlier, now) = (&earlier.roster.providers, &now.roster.providers);
    let unmatched = |own: &[ProviderInfo], others: &[ProviderInfo]| -> Vec<usize> {
        (0..own.len())
            .filter(|index| is_akin(&own[*index]) && !others.iter().any(|other| is_same(other, &own[*index])))
            .collect()
    };
    now.iter().find(|new| is_same(new, old)).or_else(|| {
        match (&unmatched(earlier, now)[..], &unmatched(now, earlier)[..]) {
            ([_], [new]) => Some(&now[*new]),
            _ => None,
        }
    })
}

fn key<'a>(trial: &'a TrialResult, provider: &'a str) -> (&'a str, BTreeMap<&'a String, String>, &'a str, &'a str) {
    (
        &trial.case,
        trial.settings.iter().chain(&trial.fixed).map(|(name, value)| (name, spell(value))).collect(),
        provider,
        &trial.machine,
    )
}

fn load(trial: &TrialResult) -> f32 {
    trial.verdict.measurements.iter().map(|measurement| measurement.load).fold(0.0, f32::max)
}

fn state(trial: Option<&TrialResult>) -> String {
    let Some(trial) = trial else { return "absent".into() };
    match (trial.verdict.status, trial.verdict.kind()) {
        (Status::Pass, _) => format!("pass, at {:.0}% of its allowance", 100.0 * load(trial)),
        (status, Some(kind)) => format!("{status} ({kind})"),
        (status, None) => status.to_string(),
    }
}

impl Changes {
    pub fn between(earlier: &Report, now: &Report) -> Self {
        let successors: Vec<_> = earlier.roster.providers.iter().map(|old| successor(old, earlier, now)).collect();
        let mut unpaired: HashMap<_, _> = now.trials.iter().map(|trial| (key(trial, &trial.provider), trial)).collect();
        let mut changes = Self::default();
        for old in &earlier.trials {
            let provider = earlier.column(old).and_then(|column| successors[column]);
            changes.note(Some(old), provider.and_then(|provider| unpaired.remove(&key(old, &provider.label))));
        }
        let rest = now.trials.iter().filter(|trial| unpaired.contains_key(&key(trial, &trial.provider)));
        rest.for_each(|new| changes.note(None, Some(new)));
        changes
    }

    fn note(&mut self, old: Option<&TrialResult>, new: Option<&TrialResult>) {
        use Status::*;
        *match (old, new) {
            (Some(_), Some(_)) => &mut self.paired,
            (Some(_), None) => &mut self.unpaired_earlier,
            (None, _) => &mut self.unpaired_now,
        } += 1;
        let [was, is] = [old, new].map(|trial| trial.map_or(Skipped, |trial| trial.verdict.status));
        let [old_failure, new_failure] = [old, new].map(|trial| trial?.verdict.failure.as_ref());
        let [old_load, new_load] = [old, new].map(|trial| trial.map_or(0.0, load));
        let list = match (was, is) {
            (Fail, Fail) if old_failure.zip(new_failure).is_some_and(|(old, new)| old.is_like(new)) => return,
            (_, Fail) => &mut self.new_failures,
            (Skipped, _) => return,
            (_, Skipped) => &mut self.lost,
            (Fail | Known, Pass | Fixed) => &mut self.fixed,
            (Pass, Pass) if new_load >= CREEPING_LOAD && new_load >= CREEPING_GROWTH * old_load => &mut self.creeping,
            _ => return,
        };
        let change = |trial: &TrialResult| Change {
            name: trial.name.clone(),
            machine: trial.machine.clone(),
            was: state(old),
            now: state(new),
        };
        list.extend(new.or(old).map(change));
    }

    pub fn are_bad(&self) -> bool {
        !self.new_failures.is_empty() || !self.lost.is_empty()
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let lists = [
            ("new failures", &self.new_failures),
            ("lost", &self.lost),
            ("fixed", &self.fixed),
            ("creeping", &self.creeping),
        ];
        let mut lines = vec![format!(
            "Against the earlier report: {} paired; unpaired, {} of it and {} of this one",
            self.paired, self.unpaired_earlier, self.unpaired_now
        )];
        for (title, list) in lists {
            lines.push(format!("{title}: {}", list.len()));
            let shown = list.iter().take(MOST_SHOWN);
            lines.extend(shown.map(|Change { name, machine, was, now }| {
                printable(&format!("  {name} on {machine}: was {was}; now {now}"))
            }));
            lines.extend((list.len() > MOST_SHOWN).then(|| format!("  and {} more", list.len() - MOST_SHOWN)));
        }
        lines
    }
}
