//! `epdiff record`

use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::flags::{CaseFlags, CommonFlags};
use super::{Exit, print, print_json};
use crate::case::{Case, Variant};
use crate::report::printable;
use crate::run::{Selection, in_parallel, trial_name};
use crate::snapshot::{Recorder, Snapshot};
use crate::terms::Tier;

#[derive(Args)]
pub struct Record {
    #[command(flatten)]
    cases: CaseFlags,
    /// quick, or full, which holds quick.
    #[arg(long, default_value = "full")]
    tier: Tier,
    #[command(flatten)]
    common: CommonFlags,
}

impl Record {
    pub fn execute(self) -> Result<Exit> {
        let catalog = self.cases.load(self.common.network())?;
        let built_in = catalog.cases.iter().any(|case| case.built_in);
        ensure!(
            !built_in || self.cases.snapshots.is_some(),
            "the built-in catalog's snapshots cannot be changed; name a folder for new ones with --snapshots"
        );
        let selection = Selection { tier: self.tier, filters: self.cases.filter.clone(), shard: None };
        let mut work: Vec<(&Arc<Case>, Vec<&Variant>)> = Vec::new();
        for case in catalog.cases.iter().filter(|case| !case.has_own_reference()) {
            let selected = case.variants.iter().filter(|variant| {
                selection.takes(variant, &trial_name(case, variant, case.model.reference_provider()))
            });
            work.extend(Some((case, selected.collect::<Vec<_>>())).filter(|(_, variants)| !variants.is_empty()));
        }
        let needs_snapshots = catalog.cases.iter().any(|case| !case.has_own_reference());
        ensure!(needs_snapshots, "there is nothing to record: bundles and test data hold their own references");
        ensure!(!work.is_empty(), "no variant is selected; check --filter and --tier");

        let progress = ProgressBar::new(work.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} cases {elapsed}")?);
        progress.enable_steady_tick(std::time::Duration::from_millis(250));
        let record = |recorder: &mut Recorder, (case, variants): &(&Arc<Case>, Vec<&Variant>)| {
            // Only a record of the whole case, as it is written, knows what is no longer needed.
            let prune = variants.len() == case.variants.len() && self.cases.set.is_empty();
            let old = Snapshot::read(&case.snapshot)?;
            let new = recorder.record(case, variants, &old, prune)?;
            if new != old {
                new.write(&case.snapshot)?;
            }
            Ok((
                case.snapshot.display().to_string(),
                if new == old { "unchanged" } else { "written" },
                std::mem::take(&mut recorder.runtime_seconds),
            ))
        };
        let mut done = Vec::new();
        let finish = |(path, state, runtime_seconds): (String, &str, f64)| {
            progress.inc(1);
            if !self.common.json {
                progress.suspend(|| print(&format!("{state:<9} {}\n", printable(&path))));
            }
            done.push(json!({"path": path, "state": state, "runtime_seconds": runtime_seconds}));
            Ok(())
        };
        let jobs = if work.iter().all(|(case, _)| case.model.family().is_some()) { self.cases.jobs() } else { 1 };
        let recorded = in_parallel(&work, jobs, || Recorder::new(self.common.network()), record, finish);
        progress.finish_and_clear();
        recorded?;
        if self.common.json {
            print_json(&json!({"snapshots": done}))?;
        }
        Ok(Exit::AsExpected)
    }
}
