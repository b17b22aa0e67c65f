//! What a runtime must offer to be a provider, and the row of data that declares one.

use std::path::{Path, PathBuf};

use anyhow::Result;
use semver::VersionReq;
use serde::{Deserialize, Serialize};

use super::Job;
use super::decode::Decoder;
use super::install::Package;
use super::stand_alone::{Instructions, Reproduction};
use super::workshop::Workshop;
use crate::digest::Arithmetic;
use crate::model::Basis;
use crate::terms::*;

pub struct Row {
    pub name: &'static str,
    /// Fetched by a run that names no provider.
    pub starter: bool,
    pub refusals: &'static [Refusal],
    pub(super) adapter: &'static dyn Adapter,
}

/// An error or a fallback that a provider is declared beforehand to give for what it does not implement.
/// The trial still runs, and is skipped only if it ends in this very error.
#[derive(Clone, Copy)]
pub struct Refusal {
    /// A version range such as `<1.23`, or `*`.
    pub releases: &'static str,
    pub when: fn(&Settings) -> bool,
    /// Part of the error's text.
    pub message: &'static str,
    pub reason: &'static str,
}

impl Row {
    /// The refusals that a trial may meet.
    pub fn refusals_for(&self, info: &ProviderInfo, settings: &Settings) -> Vec<&'static Refusal> {
        // A build of no known release may give any of them; its words must still match.
        let covering = |refusals: &'static [Refusal], version: &str| {
            let is_in = |releases: VersionReq| release_number(version).is_none_or(|version| releases.matches(&version));
            Vec::from_iter(
                refusals.iter().filter(|refusal| (refusal.when)(settings) && refusal.releases.parse().is_ok_and(is_in)),
            )
        };
        let runtime = info.libraries.first().map_or(&info.version, |library| &library.version);
        [covering(self.refusals, &info.version), covering(self.adapter.common_refusals(), runtime)].concat()
    }

    /// Why the provider has no equivalent of this variant, if it has none.
    pub fn gap(&self, info: &ProviderInfo, basis: &Basis, settings: &Settings) -> Option<String> {
        if settings.precision == Precision::F16 && !info.device.f16 {
            return Some(format!("{} has no f16", info.device.name));
        }

        self.adapter.gap(info, basis, settings)
    }

    pub fn arithmetic(&self, basis: &Basis, settings: &Settings, options: &Options) -> Arithmetic {
        self.adapter.arithmetic(basis, settings, options)
    }

    pub fn write_stand_alone(&self, reproduction: &Reproduction) -> Result<Instructions> {
        self.adapter.write_stand_alone(reproduction)
    }

    pub fn emulation_slowness(&self) -> f64 {
        self.adapter.emulation_slowness()
    }

    pub fn takes_session_options(&self) -> bool {
        self.adapter.takes_session_options()
    }
}

/// `start` runs in a worker. The rest runs in the main process, which never loads a runtime.
pub(super) trait Adapter: Sync {
    /// What must be in the cache.
    fn packages(&self, spec: &ProviderSpec) -> Result<Vec<Package>>;

    /// Packages of other makers that it needs on this platform only.
    fn companions(&self, _spec: &ProviderSpec, _platform: Platform) -> Vec<Package> {
        Vec::new()
    }

    /// How to start a worker, once the packages are installed.
    fn launch(&self, spec: &ProviderSpec) -> Result<Launch>;

    /// `launch` on a software adapter, for a machine without a GPU.
    fn emulated(&self, _launch: &Launch) -> Result<Option<Launch>> {
        Ok(None)
    }

    /// How many times longer than a slow CPU it may take to compute on a software adapter.
    fn emulation_slowness(&self) -> f64 {
        10.0
    }

    fn gap(&self, info: &ProviderInfo, basis: &Basis, settings: &Settings) -> Option<String>;

    /// Refusals that every provider of this runtime has, by the runtime's own release.
    fn common_refusals(&self) -> &'static [Refusal] {
        &[]
    }

    /// The arithmetic that the provider may use, which must never depend on the error seen.
    fn arithmetic(&self, basis: &Basis, settings: &Settings, options: &Options) -> Arithmetic;

    fn takes_session_options(&self) -> bool {
        true
    }

    /// Whether the runtime is watched reading its provider options, so that one which is accepted was read.
    fn witnesses_options(&self) -> bool {
        false
    }

    /// Whether it exists on a platform at all, whatever its packages are released for.
    fn runs_on(&self, _platform: Platform) -> bool {
        true
    }

    /// Writes a program that shows the fault without epdiff.
    fn write_stand_alone(&self, reproduction: &Reproduction) -> Result<Instructions>;

    /// Loads the runtime and proves that the device works. `scratch` is removed with the worker.
    fn start(&'static self, launch: &Launch, scratch: &Path) -> Result<Started>;
}

pub(super) struct Started {
    pub version: String,
    pub device: Device,
    /// How many the provider has, this one included.
    pub devices: usize,
    /// Each library that was loaded, with its version.
    pub libraries: Vec<(PathBuf, String)>,
    pub runtime: Box<dyn Runtime>,
}

pub(super) trait Runtime {
    /// Has the job's model written, and loads it. Later jobs that share the session reuse it.
    fn open(&mut self, job: &Job, workshop: &mut Workshop) -> Result<Box<dyn Decoder>>;

    /// Creates a session of the smallest model with these options, and drops it.
    fn try_options(&mut self, options: &Options, workshop: &mut Workshop) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Launch {
    pub name: String,
    pub device: Option<usize>,
    /// The release that was installed, for libraries that do not know their own.
    pub release: Option<String>,
    /// What the adapter loads, in an order of its own.
    pub files: Vec<PathBuf>,
    pub environment: Vec<(String, String)>,
    /// Whether to prove the device with a first session, whose options a provider may then keep.
    pub probes: bool,
}

impl Launch {
    pub fn new(spec: &ProviderSpec, files: Vec<PathBuf>) -> Self {
        Self {
            name: spec.name.clone(),
            device: spec.device,
            release: None,
            files,
            environment: Vec::new(),
            probes: true,
        }
    }

    /// Has the worker look in `folders` for libraries that others depend on.
    pub fn search(&mut self, folders: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let name = match std::env::consts::OS {
            "windows" => "PATH",
            "macos" => "DYLD_FALLBACK_LIBRARY_PATH",
            _ => "LD_LIBRARY_PATH",
        };
        let own = self.environment.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.into());
        let before = own.or(std::env::var_os(name)).unwrap_or_default();
        let before = std::env::split_paths(&before).filter(|path| !path.as_os_str().is_empty());
        let joined = std::env::join_paths(folders.into_iter().chain(before))?;
        self.environment.push((name.into(), joined.to_string_lossy().into()));
        Ok(())
    }
}
