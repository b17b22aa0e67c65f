//! `epdiff run`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::flags::{CaseFlags, CommonFlags, ProviderFlags};
use super::{Exit, print, print_json};
use crate::report::{self, Live, Report};
use crate::run::{Executor, Providers, References, Selection, Shard, plan};
use crate::terms::{Status, Tier, TrialResult};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    providers: ProviderFlags,
    #[command(flatten)]
    cases: CaseFlags,
    /// quick, or full, which holds quick.
    #[arg(long, default_value = "quick")]
    tier: Tier,
    /// Runs the Ith of N parts, counted from 1.
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Where report.json goes.
    #[arg(long, value_name = "DIR", default_value = "reports/latest")]
    report_dir: PathBuf,
    #[command(flatten)]
    common: CommonFlags,
}

impl Run {
    pub fn execute(self) -> Result<Exit> {
        let (named, network, jobs) = (self.providers.named()?, self.common.network(), self.cases.jobs());
        let catalog = self.cases.load(network)?;
        let providers = Providers::start(&named, network)?;
        let selection = Selection { tier: self.tier, filters: self.cases.filter.clone(), shard: self.shard };
        let trials = plan(&catalog.cases, &providers.ready, &selection)?;

        if self.shard.is_some() {
            let whole = plan(&catalog.cases, &providers.ready, &Selection { shard: None, ..selection })?;
            for spec in &named {
                let runs = whole.iter().any(|trial| trial.skip.is_none() && trial.provider.info.label == spec.label);
                ensure!(runs, "{} was named, but would compare nothing in any shard", spec.label);
            }
        }

        let executor = Executor::new(References::new(&self.cases.set, self.cases.snapshots.as_deref(), network), jobs);
        let mut live = Live::new(Report::new(self.shard), &self.report_dir);
        executor.run_all(&trials, &providers, jobs, |event| live.take(event))?;
        let report = live.finish()?;
        if self.common.json {
            print_json(&report)?;
        } else {
            print(&report::render(&report));
        }

        // A shard may well hold nothing for a provider.
        if self.shard.is_none_or(|shard| shard.count == 1) {
            for spec in &named {
                ensure!(
                    report.tally(|trial| trial.provider == spec.label).judged() > 0,
                    "{} was named, but compared nothing",
                    spec.label
                );
            }
            ensure!(report.tally(|_| true).judged() > 0, "every trial was skipped, so nothing was compared");
        }
        // Nobody can take an entry out of the built-in catalog.
        let entries = catalog.cases.iter().flat_map(|case| &case.known).filter(|known| known.editable);
        let can_be_removed =
            |trial: &TrialResult| entries.clone().any(|known| trial.verdict.reason.as_ref() == Some(&known.reason));
        let failed = report.tally(|_| true).count(Status::Fail) + report.tally(can_be_removed).count(Status::Fixed) > 0;
        Ok(if failed { Exit::Failed } else { Exit::AsExpected })
    }
}
