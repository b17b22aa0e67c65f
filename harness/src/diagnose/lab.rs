//! Runs points on one provider, computing references as it needs them. Known failures do not apply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::Subject;
use super::point::Point;
use crate::case::{Case, KnownFailure};
use crate::provider::{Job, Provider};
use crate::run::{Executor, References, Trial};
use crate::snapshot::{Recorder, Snapshot, lacking, wants};
use crate::terms::{Network, Tier, TrialResult};

/// A run of the reference may take this many times a trial's timeout, or with none, this long.
const PATIENCE: f64 = 5.0;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(1800);

pub struct Lab {
    pub network: Network,
    executor: Executor,
    recorder: Recorder,
    snapshot: Snapshot,
    case_name: String,
    /// These only tell the recorder where the CPU is known to be wrong.
    known: Vec<Arc<KnownFailure>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rigour {
    /// Finds only errors, crashes and hangs.
    Unreferenced,
    Once,
    /// A failure is run again in a fresh worker.
    Confirmed,
}

impl Lab {
    pub fn new(subject: &Subject, network: Network) -> Self {
        Self {
            network,
            executor: Executor::new(References::new(&[], None, network), 1),
            recorder: Recorder::new(network),
            // It only saves work.
            snapshot: Snapshot::read(&subject.case.snapshot).unwrap_or_default(),
            case_name: subject.case.name.clone(),
            known: subject.case.known.clone(),
        }
    }

    pub(super) fn trial(&self, point: &Point, provider: &Arc<Provider>) -> Result<Trial> {
        Ok(Trial::new(&Arc::new(point.case(&self.case_name)?), 0, provider, Tier::Full))
    }

    pub(super) fn run(&mut self, point: &Point, provider: &Arc<Provider>, rigour: Rigour) -> Result<TrialResult> {
        let trial = self.trial(point, provider)?;
        if rigour == Rigour::Unreferenced || trial.skip.is_some() {
            return self.executor.run_without_reference(&trial);
        }
        let reference = self.reference(point)?;
        self.executor.references.insert(&trial.case, reference);
        if rigour == Rigour::Once { self.executor.run_once(&trial) } else { self.executor.run(&trial) }
    }

    /// The snapshot of this point alone.
    pub(super) fn reference(&mut self, point: &Point) -> Result<Snapshot> {
        let case = Case { known: self.known.clone(), ..point.case(&self.case_name)? };
        // The reference may hang just as the provider does.
        self.recorder.timeout = case.variants[0]
            .settings
            .timeout
            .map_or(DEFAULT_PATIENCE, |seconds| Duration::from_secs_f64(seconds * PATIENCE));
        let lacking = lacking(&case, &self.snapshot);
        if !lacking.is_empty() {
            self.snapshot = self.recorder.record(&case, &lacking, &self.snapshot, false)?;
        }
        Ok(self.snapshot.clone().only(&wants(&case, &case.variants[0])?))
    }

    /// With the reference's tokens, where there is a reference.
    pub(super) fn job(&mut self, point: &Point, provider: &Arc<Provider>) -> Result<Job> {
        let trial = self.trial(point, provider)?;
        let Ok(reference) = self.reference(point) else { return Ok(trial.job_without_reference()) };
        self.executor.references.insert(&trial.case, reference);
        Ok(trial.job(&self.executor.references.expected(&trial)?))
    }
}
