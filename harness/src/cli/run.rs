//! `epdiff run`

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use serde_json::json;

use super::flags::{CaseFlags, CommonFlags, ProviderFlags, ReportFlags};
use super::{Exit, print, print_json};
use crate::run::{Executor, Providers, References, Selection, Shard, plan};
use crate::terms::{DeviceKind, ProviderInfo, ProviderSpec, Source, SourceKind, Tier, deciding};
use crate::{files, provider, report};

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
    /// Times each passing trial over N more runs after a warm-up, one trial at a time, and prints the speeds.
    #[arg(long, value_name = "N", default_value_t = 0)]
    repeat: usize,
    /// Refuses a provider that runs on a software adapter, as one does when the GPU's driver is dead.
    #[arg(long)]
    no_software_adapter: bool,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl Run {
    fn start(&self, named: &[ProviderSpec]) -> Result<Providers> {
        let providers = Providers::start(named, self.common.network())?;
        for ProviderInfo { label, device, .. } in providers.ready.iter().map(|provider| &provider.info) {
            let is_refused = self.no_software_adapter && device.kind == DeviceKind::Software;
            ensure!(!is_refused, "{label} found no GPU, but only the software adapter {}", device.name);
        }
        Ok(providers)
    }

    pub fn execute(self) -> Result<Exit> {
        let mut live = self.report.live(self.shard)?;
        // A slip of the hand costs no report, but a shard's last one must never be merged as tonight's.
        if self.shard.is_some() {
            live.supersede()?;
        }
        let (named, network) = (self.providers.named()?, self.common.network());
        let jobs = if self.repeat > 0 { 1 } else { self.cases.jobs() };
        let catalog = self.cases.load(network)?;
        named.iter().try_for_each(|spec| provider::row(&spec.name).map(drop))?;
        let selection = Selection { tier: self.tier, filters: self.cases.filter.clone(), shard: self.shard };
        selection.prepare_meanwhile(&catalog.cases);
        let providers = self.start(&named).or_else(|error| live.abandon(error))?;
        let trials = plan(&catalog.cases, &providers.ready, &selection)?;
        let mut roster = providers.roster(trials.len());

        if self.shard.is_some() {
            let whole = plan(&catalog.cases, &providers.ready, &Selection { shard: None, ..selection })?;
            for spec in &named {
                let runs = whole.iter().any(|trial| trial.skip.is_none() && trial.provider.info.label == spec.label);
                ensure!(runs, "{} was named, but would compare nothing in any shard", spec.label);
            }
            let names = BTreeSet::from_iter(whole.iter().map(|trial| &trial.name));
            let overrides = Vec::from_iter(self.cases.overrides().iter().map(ToString::to_string));
            let overrides = BTreeMap::from_iter(deciding(&overrides));
            let selection = if overrides.is_empty() { json!(names) } else { json!([names, overrides]) };
            roster.selection = Some(files::sha256(selection.to_string().as_bytes())[..16].into());
        }

        let mut executor =
            Executor::new(References::new(&self.cases.set, self.cases.snapshots.as_deref(), network), jobs);
        executor.repeats = self.repeat;
        let sources = catalog.cases.iter().map(|case| {
            let kind = if case.built_in { SourceKind::BuiltIn } else { SourceKind::Case };
            (case.name.clone(), Source::new(kind, &case.path, &self.cases.overrides()))
        });
        roster.cases = sources.collect();
        executor.run_all(&trials, roster, jobs, |event| live.take(event)).or_else(|error| live.abandon(error))?;
        // Their memory is freed before the report takes its own.
        drop((executor, trials));
        drop((catalog, providers));
        let report = live.finish()?;
        if self.common.json {
            print_json(&report)?;
        } else {
            print(&report::render(&report, &self.report.folder.report_dir));
        }

        report.lack_of_comparison().map_or(Ok(()), |lack| Err(anyhow!(lack)))?;
        Ok(if report.is_red() { Exit::Failed } else { Exit::AsExpected })
    }
}

/// Does for a shard whose command line cannot be parsed what [`Run::execute`] does first.
pub fn supersede_mistyped_shard(arguments: &[OsString]) {
    let value_of = |flag: &str| {
        let joined = arguments.iter().find_map(|word| word.to_str()?.strip_prefix(flag)?.strip_prefix('='));
        joined.map(OsString::from).or(arguments.iter().skip_while(|word| *word != flag).nth(1).cloned())
    };
    if arguments.get(1).is_some_and(|command| command == "run") && value_of("--shard").is_some() {
        let default = Path::new(report::DEFAULT_FOLDER);
        // The flag for the folder may be the one that is mistyped.
        let is_a_shards = || report::Report::read(default).is_ok_and(|last| last.shard.is_some());
        if let Some(folder) = value_of("--report-dir").or_else(|| is_a_shards().then(|| default.into())) {
            let _ = report::Live::new(None, "", folder.as_ref()).and_then(|mut live| live.supersede());
        }
    }
}
