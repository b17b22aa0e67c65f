//! Runs one stage of a check, and closes in on the length where a provider starts to fail.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::stages::Pairs;
use super::{Check, Finding, Probe, Stage, answer, pairs};
use crate::cache;
use crate::case::Case;
use crate::provider::Provider;
use crate::run::{Executor, Trial};
use crate::snapshot::{Recorder, Snapshot, lacking};
use crate::terms::Tier;

pub struct Session<'a> {
    pub check: &'a Check,
    pub executor: Executor,
    /// Of the cached snapshot.
    pub path: PathBuf,
    pub probes: Vec<Probe>,
    pub tell: &'a dyn Fn(Finding),
}

impl Session<'_> {
    pub fn run_stage(&mut self, stage: &Stage, forms: &[Pairs], providers: &[Arc<Provider>]) -> Result<()> {
        let points: Vec<(&Pairs, usize)> =
            forms.iter().flat_map(|form| stage.lengths.iter().map(move |length| (form, *length))).collect();
        let case = Arc::new(
            self.check
                .case(&points.iter().map(|(form, length)| pairs(stage.layers, form, *length)).collect::<Vec<_>>())?,
        );
        let referenced = self.complete_reference(&case, stage);
        for provider in providers {
            for (index, (form, length)) in points.iter().enumerate() {
                (self.tell)(Finding::Probing(stage.clone(), provider.info.label.clone()));
                let trial = Trial::new(&case, index, provider, Tier::Full);
                let result = if referenced.is_ok() {
                    self.executor.run(&trial)?
                } else {
                    self.executor.run_without_reference(&trial)?
                };
                let probe = self.probes.push_mut(Probe {
                    layers: stage.layers,
                    form: (*form).clone(),
                    length: *length,
                    result,
                });
                (self.tell)(Finding::Probed(Box::new(probe.clone())));
                // One form's failure says enough, and each costs a second run.
                let ends_form = points.get(index + 1).is_none_or(|(next, _)| next != form);
                if ends_form && answer::edge(&self.probes, &provider.info.label).is_some() {
                    break;
                }
            }
        }
        referenced.context("the reference cannot be computed")
    }

    fn complete_reference(&mut self, case: &Case, stage: &Stage) -> Result<()> {
        // Another check of the same model may be adding to the file, or have done the work.
        let _lock = cache::lock_entry(&self.path)?;
        // It is only a cache.
        let mut snapshot = Snapshot::read(&self.path).unwrap_or_default();
        let lacking = lacking(case, &snapshot);
        if !lacking.is_empty() {
            (self.tell)(Finding::Working(format!("{stage}: the reference")));
            // Neither side keeps its model in memory while the other runs.
            self.executor.release_workers();
            snapshot = Recorder::new(self.check.network).record(case, &lacking, &snapshot, false)?;
            snapshot.write(&self.path)?;
        }
        self.executor.references.insert(case, snapshot);
        Ok(())
    }

    /// Halves the gap between a length that passes and one that fails, until they are neighbours.
    pub fn narrow(&mut self, provider: &Arc<Provider>) -> Result<()> {
        while let Some((failing, Some(passing))) = answer::edge(&self.probes, &provider.info.label) {
            let middle = passing.midpoint(failing.length);
            let was_tried = |probe: &Probe| {
                probe.length == middle
                    && probe.layers == failing.layers
                    && probe.form == failing.form
                    && probe.result.provider == provider.info.label
            };
            if self.probes.iter().any(was_tried) {
                break;
            }
            let (stage, form) = (Stage { layers: failing.layers, lengths: vec![middle] }, failing.form.clone());
            self.run_stage(&stage, &[form], std::slice::from_ref(provider))?;
        }
        Ok(())
    }
}
