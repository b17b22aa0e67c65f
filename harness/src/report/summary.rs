//! report.json, and what follows from it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Changes;
use crate::files::{self, MIB};
use crate::run::Shard;
use crate::terms::*;

const FORMAT: u32 = 1;
pub(super) const FILE: &str = "report.json";
const LARGEST: u64 = 2048 * MIB;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    /// False while the run goes on, and for ever if it was killed.
    pub complete: bool,
    pub epdiff: String,
    pub system: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// What a merged report lacks: shards, and the ends of runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// What a check did not reach.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(flatten)]
    pub roster: Roster,
    pub trials: Vec<TrialResult>,
}

impl Default for Report {
    fn default() -> Self {
        let (epdiff, system) = (env!("CARGO_PKG_VERSION").into(), Platform::host().to_string());
        let (shard, gaps, notes, changes, roster, trials) = Default::default();
        Self { format: FORMAT, complete: false, epdiff, system, shard, gaps, notes, changes, roster, trials }
    }
}

impl Report {
    /// `place` is a report's folder, or its file.
    fn file(place: &Path) -> PathBuf {
        if place.is_file() { place.into() } else { place.join(FILE) }
    }

    pub fn is_in(place: &Path) -> bool {
        Self::file(place).exists()
    }

    pub fn read(place: &Path) -> Result<Self> {
        let path = Self::file(place);
        let text = files::read_text(&path, LARGEST)?;
        files::parse_versioned(text.as_bytes(), FORMAT)
            .with_context(|| format!("cannot read the report {}", path.display()))
    }

    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        files::replace(&folder.join(FILE), |writer| Ok(serde_json::to_writer(writer, self)?))
    }

    pub fn tally(&self, is_counted: impl Fn(&TrialResult) -> bool) -> Tally {
        Tally::of(self.trials.iter().filter(|trial| is_counted(trial)))
    }

    pub fn is_red(&self) -> bool {
        self.trials.iter().any(TrialResult::is_unexpected)
    }

    /// Why a run that has ended cannot be green, whatever its trials say. A shard may well hold nothing for a provider.
    pub fn lack_of_comparison(&self) -> Option<String> {
        if self.shard.is_some_and(|shard| shard.count > 1) {
            return None;
        }
        let is_idle = |info: &&ProviderInfo| info.named && self.tally(|trial| trial.ran_on(info)).judged() == 0;
        let idle = self.roster.providers.iter().find(is_idle);
        idle.map(|info| format!("{} was named, but compared nothing", self.on_machine(&info.label, &info.machine)))
            .or_else(|| (self.tally(|_| true).judged() == 0).then(|| "nothing was compared".into()))
    }

    fn has_several_machines(&self) -> bool {
        self.roster.providers.windows(2).any(|pair| pair[0].machine != pair[1].machine)
    }

    /// `name`, with its machine where there are several.
    pub fn on_machine(&self, name: &str, machine: &str) -> String {
        if self.has_several_machines() { format!("{name} [{machine}]") } else { name.into() }
    }

    /// The index of the provider that ran a trial.
    pub fn column(&self, trial: &TrialResult) -> Option<usize> {
        self.roster.providers.iter().position(|info| trial.ran_on(info))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    by_status: [usize; Status::NAMES.len()],
    /// Passes in which the CPU ran some of the heavy operators.
    pub partial: usize,
}

impl Tally {
    pub fn of<'a>(trials: impl IntoIterator<Item = &'a TrialResult>) -> Self {
        let mut tally = Self::default();
        trials.into_iter().for_each(|trial| tally.add(trial));
        tally
    }

    pub fn add(&mut self, trial: &TrialResult) {
        let verdict = &trial.verdict;
        self.by_status[verdict.status as usize] += 1;
        self.partial += usize::from(
            verdict.status == Status::Pass
                && verdict.placement.as_ref().is_some_and(|placement| !placement.heavy_on_cpu().is_empty()),
        );
    }

    pub fn count(&self, status: Status) -> usize {
        self.by_status[status as usize]
    }

    /// Trials that were held to a reference.
    pub fn judged(&self) -> usize {
        self.by_status.iter().sum::<usize>() - self.count(Status::Skipped)
    }
}
