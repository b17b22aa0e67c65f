//! `epdiff report` and `epdiff known`

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::flags::ReportDir;
use super::{Exit, print, print_json};
use crate::case::KnownFailure;
use crate::diagnose::known;
use crate::files::{self, MIB};
use crate::report::{self, Changes, DEFAULT_FOLDER, Report, printable};
use crate::run::provider_names;
use crate::terms::{Network, Status};

#[derive(Args)]
pub struct Merge {
    /// Reports' folders, or folders that hold several.
    #[arg(value_name = "DIR", default_value = DEFAULT_FOLDER)]
    reports: Vec<PathBuf>,
    /// An earlier report, or a folder of its shards, to list what has changed since.
    #[arg(long, value_name = "DIR")]
    against: Vec<PathBuf>,
    /// Where the merged report goes.
    #[arg(long, short = 'o', value_name = "DIR", default_value = "reports/merged")]
    report_dir: PathBuf,
    /// Prints the result as JSON.
    #[arg(long)]
    json: bool,
}

impl Merge {
    pub fn execute(self) -> Result<Exit> {
        let now = report::find(&self.reports, &self.report_dir, &[])?;
        let mut merged = report::merge(&now)?;
        if !self.against.is_empty() {
            let earlier = report::merge(&report::find(&self.against, &self.report_dir, &now)?)?;
            merged.changes = Some(Changes::between(&earlier, &merged));
        }
        report::write(&merged, &self.report_dir)?;
        if self.json {
            print_json(&merged)?;
        } else {
            print(&report::render(&merged, &self.report_dir));
        }
        ensure!(merged.complete, "the report is partial: {}", merged.gaps.join("; "));
        merged.lack_of_comparison().map_or(Ok(()), |lack| Err(anyhow!(lack)))?;
        let failed = merged.changes.as_ref().map_or_else(|| merged.is_red(), Changes::are_bad);
        Ok(if failed { Exit::Failed } else { Exit::AsExpected })
    }
}

#[derive(Args)]
pub struct Known {
    /// Adds the entries to this file, such as cases/known/nightly.yaml, in place of printing them.
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Removes from this file or folder the entries that the run shows to be fixed.
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "cases/known", conflicts_with = "output")]
    prune: Option<PathBuf>,
    #[command(flatten)]
    report: ReportDir,
}

impl Known {
    pub fn execute(self) -> Result<Exit> {
        let report = Report::read(&self.report.report_dir)?;
        if let Some(place) = &self.prune {
            ensure!(
                report.complete && report.shard.is_none(),
                "a part of a run cannot show that an entry is stale; merge it first"
            );
            ensure!(place.exists(), "there are no known failures at {}", place.display());
            let stale = known::stale_reasons(&report);
            let removed = KnownFailure::prune(place, &provider_names(), |entry| {
                stale.contains(&*entry.reason) && entry.names_only(&report.roster.providers)
            })?;
            removed.iter().for_each(|reason| print(&format!("removed: {}\n", printable(reason))));
            let fixed = report.trials.iter().filter(|trial| trial.verdict.status == Status::Fixed);
            let left =
                fixed.filter_map(|trial| trial.verdict.reason.as_ref()).filter(|reason| !removed.contains(reason));
            indexmap::IndexSet::<_>::from_iter(left)
                .iter()
                .for_each(|reason| print(&format!("narrow by hand: {}\n", printable(reason))));
            return Ok(Exit::AsExpected);
        }
        let entries = known::draft(&report, Network::from_environment())?;
        match &self.output {
            _ if entries.is_empty() => eprintln!("no trial failed"),
            None => entries.lines().for_each(|line| print(&format!("{}\n", printable(line)))),
            Some(path) => {
                let before = if path.exists() { files::read_text(path, MIB)? + "\n" } else { String::new() };
                files::write(path, before + entries.trim_end() + "\n")?;
                print(&format!(
                    "wrote {}; find whose fault each is, and say so in its reason\n",
                    printable(&path.to_string_lossy())
                ));
            }
        }
        Ok(Exit::AsExpected)
    }
}
