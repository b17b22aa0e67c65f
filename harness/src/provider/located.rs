//! A provider that was found, started and asked what it is.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::adapter::Launch;
use super::install::Package;
use super::protocol::Hello;
use super::{Row, Worker, row, vulkan};
use crate::cache;
use crate::files::{self, MIB};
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
    let packages = adapter.packages(spec)?;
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
    let remedy = || format!("run `epdiff install {}`", spec.unlabelled());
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
        let mut last_error = anyhow!("there is no way to start it");
        for launch in row.adapter.launches(spec)? {
            match Worker::start(&launch) {
                Ok((worker, Hello { version, device, devices, libraries })) => {
                    let mut info = ProviderInfo {
                        label: spec.label.clone(),
                        spec: spec.unlabelled(),
                        machine: String::new(),
                        named: false,
                        name: spec.name.clone(),
                        version,
                        device,
                        libraries: Vec::new(),
                    };
                    for (path, version) in libraries {
                        info.libraries.push(Library { sha256: files::sha256_of_file(&path)?, path, version });
                    }
                    let (spare, vetted) = (Mutex::new(Some(worker)), Mutex::default());
                    return Ok(Self { row, info, devices, launch, spare, vetted });
                }
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }

    /// Like `start`, but trusts an earlier probe of the same files, so that listing tests is quick.
    /// Each worker is still checked against that probe.
    pub fn recall(spec: &ProviderSpec, network: Network) -> Result<Self> {
        let row = row(&spec.name)?;
        if !is_installed(spec) {
            install(spec, Platform::host(), network)?;
        }
        let launches = row.adapter.launches(spec)?;
        let stamp = |file| std::fs::metadata(file).and_then(|about| Ok((about.len(), about.modified()?))).ok();
        let stamps: Vec<_> = launches.iter().flat_map(|launch| &launch.files).map(stamp).collect();
        let key = format!("{} {} {launches:?} {stamps:?}", env!("CARGO_PKG_VERSION"), spec.label);
        let path = cache::section("probes")?.join(files::sha256(key.as_bytes()));
        if let Ok((info, devices, launch)) = files::read_json(&path, MIB) {
            return Ok(Self { row, info, devices, launch, spare: Mutex::default(), vetted: Mutex::default() });
        }
        let provider = Self::start(spec, network)?;
        files::write_json(&path, &(&provider.info, provider.devices, &provider.launch))?;
        Ok(provider)
    }

    /// The lock that gives a GPU one trial at a time. Providers spell a card's name differently, so only one of several is named.
    pub fn gpu(&self) -> Option<String> {
        let which = if self.devices > 1 {
            format!("{} {}", self.info.device.name, self.launch.device.unwrap_or(0))
        } else {
            String::new()
        };
        (self.info.device.kind == DeviceKind::Hardware).then(|| format!("GPU {which}"))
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
