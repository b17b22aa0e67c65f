//! The one stream that every report is made from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{ProviderInfo, Setting, TrialResult};

#[derive(Clone, Debug)]
pub enum Event {
    Started(Roster),
    Finished(Box<TrialResult>),
}

/// What a run sets out to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    pub planned: usize,
    /// For a shard, a hash of the overrides and of the names of every shard's trials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<String>,
    pub providers: Vec<ProviderInfo>,
    /// Installed providers that were not named and could not start.
    pub unavailable: Vec<Unavailable>,
    /// By name. A merged report has an entry of its own for a provider that ran a case with other overrides.
    #[serde(default)]
    pub cases: BTreeMap<String, Source>,
}

impl Roster {
    pub fn source_of(&self, trial: &TrialResult) -> Option<&Source> {
        self.cases.get(&own_entry(&trial.case, &trial.provider, &trial.machine)).or(self.cases.get(&trial.case))
    }

    pub fn add_cases(&mut self, other: &Self) {
        for (name, source) in other.cases.iter().filter(|(name, _)| !name.contains("::")) {
            let usual = self.cases.entry(name.clone()).or_insert_with(|| source.clone()).overrides.clone();
            for entry in other.providers.iter().map(|info| own_entry(name, &info.label, &info.machine)) {
                let own = other.cases.get(&entry).unwrap_or(source);
                if own.overrides != usual {
                    self.cases.entry(entry).or_insert_with(|| own.clone());
                }
            }
        }
    }
}

/// The key and the value of each override that makes a trial another one.
pub fn deciding(overrides: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let pairs = overrides.iter().filter_map(|text| text.split_once('='));
    pairs.filter(|(key, _)| Setting::named(key).ok().is_none_or(Setting::decides_the_trial))
}

fn own_entry(case: &str, provider: &str, machine: &str) -> String {
    format!("{case}::{provider}::{machine}")
}

/// Where a case came from, so that one of its trials can be made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub kind: SourceKind,
    /// As it was named, from `folder`.
    pub path: PathBuf,
    pub folder: PathBuf,
    /// What `--set` and `--option` gave.
    pub overrides: Vec<String>,
}

super::value::choice!(SourceKind {
    BuiltIn = "built-in",
    Case = "case",
    /// `epdiff check` made the case for it.
    Model = "model",
});

impl Source {
    pub fn new(kind: SourceKind, path: &Path, overrides: &[impl ToString]) -> Self {
        let folder = std::env::current_dir().unwrap_or_default();
        Self { kind, path: path.into(), folder, overrides: overrides.iter().map(ToString::to_string).collect() }
    }

    /// Where it was, or for a report from another machine, the same place below the current folder.
    pub fn locate(&self) -> PathBuf {
        Some(self.folder.join(&self.path)).filter(|path| path.exists()).unwrap_or(self.path.clone())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unavailable {
    pub provider: String,
    pub reason: String,
}
