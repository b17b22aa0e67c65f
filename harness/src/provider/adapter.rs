//! What a runtime must offer to be a provider, and the row of data that declares one.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Job;
use super::decode::Decoder;
use super::install::Package;
use crate::digest::{Arithmetic, Float};
use crate::model::Basis;
use crate::terms::*;

pub struct Row {
    pub name: &'static str,
    /// Fetched by a run that names no provider.
    pub starter: bool,
    pub refusals: &'static [Refusal],
    pub(super) adapter: &'static dyn Adapter,
}

/// An error that a provider is declared beforehand to give for what it does not implement.
/// The trial still runs, and is skipped only if it ends in this very error.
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
        let covers = |refusal: &&Refusal| {
            (refusal.when)(settings) && refusal.releases.parse().is_ok_and(|releases| info.is_in(&releases))
        };
        self.refusals.iter().chain(self.adapter.common_refusals()).filter(covers).collect()
    }

    /// Why the provider has no equivalent of this variant, if it has none.
    pub fn gap(&self, info: &ProviderInfo, basis: &Basis, settings: &Settings) -> Option<String> {
        if settings.precision == Precision::F16 && !info.device.f16 {
            return Some(format!("{} has no f16", info.device.name));
        }

        self.adapter.gap(info, basis, settings)
    }

    pub fn arithmetic(&self, info: &ProviderInfo, basis: &Basis, settings: &Settings) -> Arithmetic {
        self.adapter.arithmetic(info, basis, settings)
    }
}

/// `start` runs in a worker. The rest runs in the main process, which never loads a runtime.
pub(super) trait Adapter: Sync {
    /// What must be in the cache.
    fn packages(&self, spec: &ProviderSpec) -> Result<Vec<Package>>;

    /// Ways to start a worker, best first, once the packages are installed.
    fn launches(&self, spec: &ProviderSpec) -> Result<Vec<Launch>>;

    fn gap(&self, info: &ProviderInfo, basis: &Basis, settings: &Settings) -> Option<String>;

    /// Refusals that every provider of this runtime has.
    fn common_refusals(&self) -> &'static [Refusal] {
        &[]
    }

    /// The arithmetic that the provider may use, which must never depend on the error seen.
    fn arithmetic(&self, info: &ProviderInfo, basis: &Basis, settings: &Settings) -> Arithmetic;

    /// Loads the runtime and proves that the device works. `scratch` is removed with the worker.
    fn start(&'static self, launch: &Launch, scratch: &Path) -> Result<Started>;
}

pub(super) struct Started {
    pub version: String,
    pub device: Device,
    /// Each library that was loaded, with its version.
    pub libraries: Vec<(PathBuf, String)>,
    pub runtime: Box<dyn Runtime>,
}

pub(super) trait Runtime {
    /// Writes the job's model into `folder` and loads it. Later jobs that share the session reuse it.
    fn open(&mut self, job: &Job, folder: &Path) -> Result<Box<dyn Decoder>>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Launch {
    pub name: String,
    pub device: Option<usize>,
    /// The release that was installed, for libraries that do not know their own.
    pub release: Option<String>,
    /// What the adapter loads, in an order of its own.
    pub files: Vec<PathBuf>,
    pub environment: Vec<(String, String)>,
}

impl Launch {
    pub fn new(spec: &ProviderSpec, files: Vec<PathBuf>) -> Self {
        Self { name: spec.name.clone(), device: spec.device, release: None, files, environment: Vec::new() }
    }
}

/// What the ONNX operators' specifications allow for these settings, on a provider that takes
/// accuracy levels 2 and 3 as f32, as the CPU and WebGPU kernels do.
pub(super) fn onnx_arithmetic(basis: &Basis, s: &Settings) -> Arithmetic {
    let dense = s.matmul != MatMul::NBits && matches!(basis, Basis::Fixture(_));
    Arithmetic {
        float: if s.precision == Precision::F16 { Float::F16 } else { Float::F32 },
        int8: s.accuracy_level == 4 && s.matmul != MatMul::Dense,
        // A fixture's noise is simulated on MatMulNBits, and a dense product rounds its sum more often.
        scale: if dense { (32f32 / 5.0).sqrt() } else { 1.0 },
        floor: 0.0,
    }
}

/// A GGUF, or the first setting that is an argument of llama.cpp's API, as a reason to skip other runtimes.
pub(super) fn llama_only(basis: &Basis, settings: &Settings) -> Option<String> {
    if matches!(basis, Basis::Gguf { .. }) {
        return Some("only llama.cpp runs a GGUF".into());
    }
    let defaults = Settings::default();
    let setting = settings.differences(&defaults).find(|setting| setting.scope == Scope::Llama)?;
    Some(format!("{} is a setting of llama.cpp", setting.name))
}
