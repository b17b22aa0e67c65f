//! report.json, and what follows from it.

use serde::{Deserialize, Serialize};

use crate::run::Shard;
use crate::terms::*;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    /// False while the run goes on, and for ever if it was killed.
    pub complete: bool,
    pub epdiff: String,
    pub system: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(flatten)]
    pub roster: Roster,
    pub trials: Vec<TrialResult>,
}

impl Report {
    pub const FILE: &str = "report.json";

    pub fn new(shard: Option<Shard>) -> Self {
        let (epdiff, system) =
            (env!("CARGO_PKG_VERSION").into(), format!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
        Self { format: FORMAT, complete: false, epdiff, system, shard, roster: Roster::default(), trials: Vec::new() }
    }

    pub fn tally(&self, is_counted: impl Fn(&TrialResult) -> bool) -> Tally {
        Tally::of(self.trials.iter().filter(|trial| is_counted(trial)))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub(super) by_status: [usize; Status::NAMES.len()],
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
