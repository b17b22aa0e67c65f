//! A provider that was found, started and asked what it is.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::adapter::Launch;
use super::install::Package;
use super::protocol::Hello;
use super::{Row, Worker, row, vulkan};
use crate::cache;
use crate::files::{self, MIB};
use crate::model::Basis;
use crate::terms::*;

pub struct Provider {
    pub row: &'static Row,
    pub info: ProviderInfo,
    /// How many devices it has, this one included.
    pub devices: usize,
    launch: Launch,
    /// The worker that answered the probe, until a trial takes it.
    spare: Mutex<Option<Worker>>,
    pub(super) vetted: Mutex<HashMap<Options, Vec<OptionResult>>>,
}

fn packages(spec: &ProviderSpec, platform: Platform) -> Result<Vec<Package>> {
    if spec.name == vulkan::SOFTWARE_DRIVER {
        return Ok(vec![vulkan::software_driver()]);
    }
    let adapter = row(&spec.name)?.adapter;
    ensure!(adapter.runs_on(platform), "it does not exist on {platform}");
    let packages = [adapter.companions(spec, platform), adapter.packages(spec)?].concat();
    if let Some(package) = packages.iter().find(|package| !package.is_released_for(platform)) {
        bail!("{} is not released for {platform}; name a build as {}@PATH", package.name(), spec.name);
    }
    Ok(packages)
}

pub fn is_installed(spec: &ProviderSpec) -> bool {
    let host = Platform::host();
    packages(spec, host).is_ok_and(|packages| packages.iter().all(|package| package.is_installed(host)))
}

/// Fetches what is missing or damaged.
pub fn install(spec: &ProviderSpec, platform: Platform, network: Network) -> Result<()> {
    let remedy = || format!("run `epdiff install {}` with a network", spec.unlabelled());
    for package in packages(spec, platform)? {
        if network == Network::Allowed {
            package.install(platform)?;
        } else {
            ensure!(package.is_installed(platform), "not installed; {}", remedy());
            cache::check(&package.folder_for(platform)?).map_err(|damage| anyhow!("{damage}; {}", remedy()))?;
        }
    }
    Ok(())
}

/// Every release of the package whose version `spec` gives.
pub fn releases(spec: &ProviderSpec, network: Network) -> Result<Vec<String>> {
    packages(spec, Platform::host())?.last().context("it has no releases")?.releases(network)
}

impl Provider {
    pub fn start(spec: &ProviderSpec, network: Network) -> Result<Self> {
        let row = row(&spec.name)?;
        if let Origin::Path(path) = &spec.origin {
            ensure!(path.exists(), "there is nothing at {}", path.display());
        }
        install(spec, Platform::host(), network)?;
        let mut launch = row.adapter.launch(spec)?;
        let mut started = Worker::start(&launch);
        // Beside a GPU, a pass on a software adapter would hide that the GPU is broken.
        if started.is_err()
            && let Some(emulated) = row.adapter.emulated(&launch)?
            && !Worker::finds_gpu()?
        {
            (started, launch) = (Worker::start(&emulated), emulated);
        }
        let (worker, Hello { version, device, devices, libraries }) = started?;
        let hashed =
            |(path, version): (PathBuf, _)| Ok(Library { sha256: files::sha256_of_file(&path)?, path, version });
        let info = ProviderInfo {
            label: spec.label.clone(),
            spec: spec.unlabelled(),
            machine: String::new(),
            named: false,
            name: spec.name.clone(),
            version,
            device,
            libraries: libraries.into_iter().map(hashed).collect::<Result<_>>()?,
        };
        Ok(Self { row, info, devices, launch, spare: Mutex::new(Some(worker)), vetted: Mutex::default() })
    }

    /// Like `start`, but trusts an earlier probe of the same files, so that listing tests is quick.
    /// Each worker is still checked against that probe.
    pub fn recall(spec: &ProviderSpec, network: Network) -> Result<Self> {
        let row = row(&spec.name)?;
        if !is_installed(spec) {
            install(spec, Platform::host(), network)?;
        }
        let own = row.adapter.launch(spec)?;
        let stamp = |file| std::fs::metadata(file).and_then(|about| Ok((about.len(), about.modified()?))).ok();
        let stamps: Vec<_> = own.files.iter().map(stamp).collect();
        let emulated = row.adapter.emulated(&own)?;
        let key = format!("{} {} {own:?} {emulated:?} {stamps:?}", env!("CARGO_PKG_VERSION"), spec.label);
        let path = cache::section("probes")?.join(files::sha256(key.as_bytes()));
        if let Ok((info, devices, launch)) = files::read_json(&path, MIB)
            && (launch == own || !Worker::finds_gpu()?)
        {
            return Ok(Self { row, info, devices, launch, spare: Mutex::default(), vetted: Mutex::default() });
        }
        let provider = Self::start(spec, network)?;
        files::write_json(&path, &(&provider.info, provider.devices, &provider.launch))?;
        Ok(provider)
    }

    /// Which GPU it runs on, if on one. Empty where it has no choice of cards, and so may be on any.
    pub fn gpu(&self) -> Option<String> {
        let card = (self.devices > 1).then(|| format!("{} {}", self.info.device.name, self.launch.device.unwrap_or(0)));
        (self.info.device.kind == DeviceKind::Hardware).then(|| card.unwrap_or_default())
    }

    /// Waits until its GPU runs no other trial. Through files, since nextest gives each trial a process of its own.
    pub fn lock_gpu(&self) -> Result<Vec<File>> {
        const EVERY_CARD: &str = "every GPU";
        Ok(match self.gpu().as_deref() {
            None => Vec::new(),
            Some("") => vec![cache::lock(EVERY_CARD)?],
            Some(card) => vec![cache::lock_shared(EVERY_CARD)?, cache::lock(card)?],
        })
    }

    /// Whether it runs this kind of model at all.
    pub fn takes(&self, basis: &Basis) -> bool {
        self.row.gap(&self.info, basis, &Settings::default()).is_none()
    }

    /// The provider's other devices, each a provider of its own.
    pub fn siblings(&self) -> Vec<ProviderSpec> {
        (1..self.devices).filter_map(|device| format!("{}:{device}", self.info.name).parse().ok()).collect()
    }

    /// A worker that has run nothing yet.
    pub fn worker(&self) -> Result<Worker> {
        self.worker_for(&Options::default())
    }

    /// WebGPU keeps some options of a process's first session, so a worker for options has had none.
    pub fn worker_for(&self, options: &Options) -> Result<Worker> {
        let is_plain = options.provider.is_empty();
        if let Some(worker) = self.spare.lock().unwrap_or_else(PoisonError::into_inner).take_if(|_| is_plain) {
            return Ok(worker);
        }
        let (worker, info) = Worker::start(&Launch { probes: is_plain, ..self.launch.clone() })
            .with_context(|| format!("{} no longer starts", self.info.label))?;
        if (&info.version, &info.device) != (&self.info.version, &self.info.device) {
            std::fs::remove_dir_all(cache::section("probes")?)?;
            bail!(
                "{} is now {} on {}, not what was planned for; run again",
                self.info.label,
                info.version,
                info.device.name
            );
        }
        Ok(worker)
    }
}
