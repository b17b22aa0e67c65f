//! Flags that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::case::{Catalog, Override, Request};
use crate::report::{DEFAULT_FOLDER, Live};
use crate::run::{Shard, provider_names};
use crate::terms::{Network, Platform, ProviderSpec};

#[derive(Args)]
pub struct CaseFlags {
    /// Case files, or folders of them [default: ./cases, else the built-in catalog]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Overrides a setting of every case.
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<Override>,
    /// Sets a provider's option, as in dml.disable_metacommands=true.
    #[arg(long, value_name = "PROVIDER.KEY=VALUE")]
    pub option: Vec<Override>,
    /// Selects the trials whose names hold this text. Repeat it to select more.
    #[arg(long, value_name = "TEXT")]
    pub filter: Vec<String>,
    /// Where snapshots are [default: snapshots/ beside the cases' folder]
    #[arg(long, value_name = "DIR")]
    pub snapshots: Option<PathBuf>,
    /// More known failures, besides those in the cases' own known/.
    #[arg(long, value_name = "DIR")]
    pub known: Vec<PathBuf>,
    /// How many workers run at once [default: one for each core, up to 8]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl CaseFlags {
    pub fn load(&self, network: Network) -> Result<Catalog> {
        let (paths, overrides) = (self.paths.clone(), self.overrides());
        let request = Request {
            paths,
            overrides,
            snapshots: self.snapshots.clone(),
            known: self.known.clone(),
            network,
            ..Request::default()
        };
        Catalog::load(&request, &provider_names())
    }

    pub fn overrides(&self) -> Vec<Override> {
        [&self.set[..], &self.option].concat()
    }

    pub fn jobs(&self) -> usize {
        self.jobs.map_or_else(crate::run::default_jobs, usize::from)
    }
}

#[derive(Args)]
pub struct ProviderFlags {
    /// [LABEL=]NAME[:DEVICE][@VERSION|@PATH]; repeatable [default: EPDIFF_PROVIDERS, else every available one]
    #[arg(long, short, value_name = "P")]
    provider: Vec<String>,
}

impl ProviderFlags {
    pub fn named(&self) -> Result<Vec<ProviderSpec>> {
        crate::run::named_specs(&self.provider)
    }
}

#[derive(Args)]
pub struct CommonFlags {
    /// Never fetches a runtime or a model; also EPDIFF_OFFLINE=1.
    #[arg(long)]
    offline: bool,
    /// Prints the result as JSON.
    #[arg(long)]
    pub json: bool,
}

impl CommonFlags {
    pub fn network(&self) -> Network {
        if self.offline { Network::Offline } else { Network::from_environment() }
    }
}

#[derive(Args)]
pub struct ReportDir {
    /// The report's folder.
    #[arg(long, value_name = "DIR", default_value = DEFAULT_FOLDER)]
    pub report_dir: PathBuf,
}

#[derive(Args)]
pub struct ReportFlags {
    #[command(flatten)]
    pub folder: ReportDir,
    /// Tells this kind of machine from others in a merged report.
    #[arg(long, value_name = "LABEL", env = "EPDIFF_MACHINE", default_value_t = Platform::host().to_string())]
    machine: String,
}

impl ReportFlags {
    pub fn live(&self, shard: Option<Shard>) -> Result<Live> {
        Live::new(shard, &self.machine, &self.folder.report_dir)
    }
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    parsed.map(|duration| duration.min(A_YEAR)).map_err(|error| error.to_string())
}
