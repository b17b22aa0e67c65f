//! A provider that was found, started and asked what it is.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::adapter::Launch;
use super::install::Package;
use super::protocol::Hello;
use super::{Row, Worker, row, vulkan};
use crate::files::{self, MIB};
use crate::terms::{Library, Network, Origin, ProviderInfo, ProviderSpec};

pub struct Provider {
    pub row: &'static Row,
    pub info: ProviderInfo,
    launch: Launch,
    /// The worker that answered the probe, until a trial takes it.
    spare: Mutex<Option<Worker>>,
}

fn packages(spec: &ProviderSpec) -> Result<Vec<Package>> {
    if spec.name == vulkan::SOFTWARE_DRIVER {
        Ok(vec![vulkan::software_driver()])
    } else {
        row(&spec.name)?.adapter.packages(spec)
    }
}

pub fn is_installed(spec: &ProviderSpec) -> bool {
    packages(spec).is_ok_and(|packages| packages.iter().all(Package::is_installed))
}

pub fn install(spec: &ProviderSpec, network: Network) -> Result<()> {
    for package in packages(spec)?.iter().filter(|package| !package.is_installed()) {
        ensure!(network == Network::Allowed, "not installed; run `epdiff install {}`", spec.unlabelled());
        package.install()?;
    }
    Ok(())
}

impl Provider {
    pub fn start(spec: &ProviderSpec, network: Network) -> Result<Self> {
        let row = row(&spec.name)?;
        if let Origin::Path(path) = &spec.origin {
            ensure!(path.exists(), "there is nothing at {}", path.display());
        }
        install(spec, network)?;
        let mut last_error = anyhow!("there is no way to start it");
        for launch in row.adapter.launches(spec)? {
            match Worker::start(&launch) {
                Ok((worker, Hello { version, device, libraries })) => {
                    let mut info = ProviderInfo {
                        label: spec.label.clone(),
                        name: spec.name.clone(),
                        version,
                        device,
                        libraries: Vec::new(),
                    };
                    for (path, version) in libraries {
                        info.libraries.push(Library { sha256: files::sha256_of_file(&path)?, path, version });
                    }

                    return Ok(Self { row, info, launch, spare: Mutex::new(Some(worker)) });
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
        install(spec, network)?;
        let launches = row.adapter.launches(spec)?;
        let stamp = |file| std::fs::metadata(file).and_then(|about| Ok((about.len(), about.modified()?))).ok();
        let stamps: Vec<_> = launches.iter().flat_map(|launch| &launch.files).map(stamp).collect();
        let key = format!("{} {} {launches:?} {stamps:?}", env!("CARGO_PKG_VERSION"), spec.label);
        let path = files::cache("probes")?.join(files::sha256(key.as_bytes()));
        if let Ok((info, launch)) = files::read_json(&path, MIB) {
            return Ok(Self { row, info, launch, spare: Mutex::default() });
        }
        let provider = Self::start(spec, network)?;
        files::write_json(&path, &(&provider.info, &provider.launch))?;
        Ok(provider)
    }

    /// A worker that has run nothing yet.
    pub fn worker(&self) -> Result<Worker> {
        if let Some(worker) = self.spare.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Ok(worker);
        }
        let (worker, info) =
            Worker::start(&self.launch).with_context(|| format!("{} no longer starts", self.info.label))?;
        if (&info.version, &info.device) != (&self.info.version, &self.info.device) {
            std::fs::remove_dir_all(files::cache("probes")?)?;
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
