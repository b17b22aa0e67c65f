//! Each trial's reference. Snapshots are read once, and never written.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};

use super::Trial;
use crate::case::{Case, Override};

use crate::snapshot::{Expected, Recorder, Snapshot, wants};
use crate::terms::{Invariant, Network};

pub struct References {
    /// By the case's name.
    snapshots: Mutex<HashMap<String, Arc<Snapshot>>>,
    /// Budgets for invariants, kept apart so that they never stand in for a missing snapshot.
    computed: Mutex<HashMap<String, Snapshot>>,
    /// What `epdiff record` needs besides the case to make the same variants.
    record_flags: Vec<String>,
    network: Network,
}

impl References {
    pub fn new(overrides: &[Override], snapshots: Option<&std::path::Path>, network: Network) -> Self {
        let flags = overrides.iter().flat_map(|set| ["--set".into(), set.to_string()]);
        let folder = snapshots.into_iter().flat_map(|folder| ["--snapshots".into(), folder.display().to_string()]);
        Self {
            snapshots: Mutex::default(),
            computed: Mutex::default(),
            record_flags: flags.chain(folder).collect(),
            network,
        }
    }

    /// Gives a case a snapshot that is not on disk.
    pub fn insert(&self, case: &Case, snapshot: Snapshot) {
        self.snapshots.lock().unwrap_or_else(PoisonError::into_inner).insert(case.name.clone(), Arc::new(snapshot));
    }

    fn snapshot(&self, case: &Case) -> Result<Arc<Snapshot>> {
        let mut snapshots = self.snapshots.lock().unwrap_or_else(PoisonError::into_inner);
        if !snapshots.contains_key(&case.name) {
            snapshots.insert(case.name.clone(), Arc::new(Snapshot::read(&case.snapshot)?));
        }
        Ok(snapshots[&case.name].clone())
    }

    /// One for each sequence. An invariant needs only budgets, and without a snapshot computes them.
    pub fn expected(&self, trial: &Trial) -> Result<Vec<Expected>> {
        let (case, variant) = (&*trial.case, trial.variant());
        let (snapshot, wants) = (self.snapshot(case)?, wants(case, variant)?);
        let look_up =
            |snapshot: &Snapshot| wants.iter().map(|want| snapshot.expected(want)).collect::<Result<Vec<_>, _>>();
        let mut found = look_up(&snapshot);
        if found.is_err() && variant.settings.invariant != Invariant::None {
            let mut computed = self.computed.lock().unwrap_or_else(PoisonError::into_inner);
            let so_far = computed.remove(&case.name).unwrap_or_default();
            let wider = if look_up(&so_far).is_ok() {
                so_far
            } else {
                Recorder::new(self.network).record(case, &[variant], &so_far, false)?
            };
            found = look_up(&wider);
            computed.insert(case.name.clone(), wider);
        }
        found.map_err(|change| {
            let path = case.path.display().to_string();
            let words = ["epdiff", "record"]
                .into_iter()
                .chain((!case.built_in).then_some(&*path))
                .chain(self.record_flags.iter().map(String::as_str));
            let command = crate::terms::command_line(words);
            let state = if case.snapshot.exists() { "stale" } else { "missing" };
            anyhow!(
                "the snapshot {} is {state} for {}::{}: {change}\nrun `{command}`",
                case.snapshot.display(),
                case.name,
                variant.label
            )
        })
    }
}
