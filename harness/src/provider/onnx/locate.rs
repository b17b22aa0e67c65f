//! From a provider's spec to its libraries: the runtime, then the plug-in if there is one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::rows::RUNTIME;
use super::{Native, Wheel};
use crate::provider::adapter::Launch;
use crate::provider::install::{Package, find_library, has_wheel_for_this_platform, unpacked};
use crate::provider::vulkan;
use crate::terms::{Origin, ProviderSpec, release_number};

const RUNTIME_LIBRARY: &str = "onnxruntime";
pub const OLDEST: semver::Version = semver::Version::new(1, 20, 0);

pub fn check_release(version: &str) -> Result<()> {
    let supported = release_number(version).is_some_and(|version| version >= OLDEST);
    ensure!(supported, "ONNX Runtime {version} is too old; the oldest that epdiff supports is {OLDEST}");
    Ok(())
}

enum Place {
    Wheel(Wheel, String),
    File(PathBuf),
}

impl Wheel {
    fn pinned(self) -> Place {
        Place::Wheel(self, self.pinned.into())
    }
}

impl Place {
    fn package(&self) -> Option<Package> {
        let Self::Wheel(wheel, version) = self else { return None };
        Some(Package::Pip { name: wheel.name, version: version.clone() })
    }

    fn library(&self, stem: &str) -> Result<PathBuf> {
        match self {
            Self::File(file) => Ok(file.clone()),
            Self::Wheel(..) => {
                let folder = self.package().context("a wheel is a package")?.folder()?;
                find_library(&folder, stem).with_context(|| {
                    format!("{} holds no {stem} library; delete it and install again", folder.display())
                })
            }
        }
    }
}

fn places(native: &Native, spec: &ProviderSpec) -> Result<Vec<Place>> {
    Ok(match (&spec.origin, &native.plugin) {
        (Origin::Pinned, plugin) => {
            let wheel = plugin.as_ref().map_or(native.runtime, |plugin| plugin.wheel);
            ensure!(
                has_wheel_for_this_platform(wheel.name),
                "{} is not released for this platform; name a build as {}@PATH",
                wheel.name,
                spec.name
            );
            plugin.iter().map(|_| RUNTIME.pinned()).chain([wheel.pinned()]).collect()
        }
        // Plug-ins are numbered from 0.1, runtimes from 1.0.
        (Origin::Release(version), Some(plugin)) if version.starts_with("0.") => {
            vec![RUNTIME.pinned(), Place::Wheel(plugin.wheel, version.clone())]
        }
        (Origin::Release(version), _) => {
            check_release(version)?;
            vec![Place::Wheel(native.runtime, version.clone())]
        }
        (Origin::Path(path), _) => places_at(native, path)?,
    })
}

/// A plug-in runs in the runtime that is beside it, or else in the pinned one.
fn places_at(native: &Native, path: &Path) -> Result<Vec<Place>> {
    let root = unpacked(path)?;
    let plugin = native.plugin.as_ref().and_then(|plugin| find_library(&root, plugin.library)).map(Place::File);
    let runtime = if root.is_file() && plugin.is_none() { Some(root) } else { find_library(&root, RUNTIME_LIBRARY) };
    let runtime = runtime.map(Place::File).or(plugin.as_ref().map(|_| RUNTIME.pinned()));
    Ok([runtime.with_context(|| format!("there is no ONNX Runtime library in {}", path.display()))?]
        .into_iter()
        .chain(plugin)
        .collect())
}

pub fn packages(native: &Native, spec: &ProviderSpec) -> Result<Vec<Package>> {
    Ok(places(native, spec)?.iter().filter_map(Place::package).collect())
}

pub fn launches(native: &Native, spec: &ProviderSpec) -> Result<Vec<Launch>> {
    ensure!(spec.device.unwrap_or(0) == 0 || native.plugin.is_some(), "{} has only device 0", spec.name);
    let places = places(native, spec)?;
    let stems = [RUNTIME_LIBRARY].into_iter().chain(native.plugin.as_ref().map(|plugin| plugin.library));
    let mut launch =
        Launch::new(spec, places.iter().zip(stems).map(|(place, stem)| place.library(stem)).collect::<Result<_>>()?);
    launch.release = places.last().and_then(Place::package).map(|package| package.version().into());
    if !(native.vulkan && cfg!(target_os = "linux")) {
        return Ok(vec![launch]);
    }
    let mut emulated = launch.clone();
    emulated.environment.push(("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER".into(), "1".into()));
    let own_driver = vulkan::on_software_driver(&emulated)?;
    // A driver that the user chose comes before epdiff's, and one that the system happens to have after it.
    let chosen = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].iter().any(|name| std::env::var_os(name).is_some());
    Ok([launch, own_driver.filter(|_| !chosen).unwrap_or(emulated)].into())
}
