//! From a provider's spec to its libraries: the runtime, then the plug-in if there is one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::rows::RUNTIME;
use super::{Devices, Native, Wheel};
use crate::provider::adapter::Launch;
use crate::provider::install::{Package, find_library, unpacked};
use crate::provider::onnx_rules::check_release;
use crate::provider::vulkan;
use crate::terms::{Origin, Platform, ProviderSpec};

const RUNTIME_LIBRARY: &str = "onnxruntime";
pub const ALLOW_SOFTWARE_ADAPTER: &str = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER";

/// Where one library is.
pub enum Place {
    Wheel { wheel: Wheel, version: String, library: &'static str },
    File(PathBuf),
}

impl Wheel {
    pub fn pinned(self, library: &'static str) -> Place {
        self.at(self.pinned, library)
    }

    pub fn at(self, version: &str, library: &'static str) -> Place {
        Place::Wheel { wheel: self, version: version.into(), library }
    }
}

impl Place {
    pub fn package(&self) -> Option<Package> {
        let Self::Wheel { wheel, version, .. } = self else { return None };
        Some(Package::Pip { name: wheel.name, version: version.clone() })
    }

    fn file(&self) -> Result<PathBuf> {
        match self {
            Self::File(file) => Ok(file.clone()),
            Self::Wheel { wheel, version, library } => {
                let folder = self.package().context("a wheel is a package")?.folder()?;
                find_library(&folder, library).with_context(|| {
                    let (name, folder) = (wheel.name, folder.display());
                    format!("{name} {version} holds no {library} library; if it should, delete {folder}")
                })
            }
        }
    }
}

pub fn places(native: &Native, spec: &ProviderSpec) -> Result<Vec<Place>> {
    let plugin = native.plugin.as_ref().and_then(|plugin| plugin.released.as_ref());
    let built_in =
        || native.runtime.with_context(|| format!("epdiff fetches no build for it; name yours as {}@PATH", spec.name));
    Ok(match (&spec.origin, plugin) {
        (Origin::Path(path), _) => places_at(native, path)?,
        (Origin::Pinned, Some(plugin)) => vec![RUNTIME.pinned(RUNTIME_LIBRARY), plugin.wheel.pinned(plugin.library)],
        (Origin::Pinned, None) => vec![built_in()?.pinned(RUNTIME_LIBRARY)],
        // Runtimes are numbered 1.x, and plug-ins otherwise.
        (Origin::Release(version), Some(plugin)) if !version.starts_with("1.") => {
            vec![RUNTIME.pinned(RUNTIME_LIBRARY), plugin.wheel.at(version, plugin.library)]
        }
        (Origin::Release(version), _) => {
            check_release(version)?;
            vec![built_in()?.at(version, RUNTIME_LIBRARY)]
        }
    })
}

/// A plug-in runs in the runtime that is beside it, or else in the pinned one.
pub fn places_at(native: &Native, path: &Path) -> Result<Vec<Place>> {
    let root = unpacked(path)?;
    let plugin = match native.plugin.as_ref().map(|plugin| &plugin.released) {
        Some(Some(released)) => find_library(&root, released.library).filter(|plugin| !is_built_in(plugin)),
        Some(None) => {
            Some(root.clone()).filter(|root| root.is_file()).map(Some).context("name the plug-in's library")?
        }
        None => None,
    };
    let runtime = if root.is_file() && plugin.is_none() { Some(root) } else { find_library(&root, RUNTIME_LIBRARY) };
    let runtime = runtime.map(Place::File).or(plugin.as_ref().map(|_| RUNTIME.pinned(RUNTIME_LIBRARY)));
    let runtime = runtime.with_context(|| format!("there is no ONNX Runtime library in {}", path.display()))?;
    Ok([runtime].into_iter().chain(plugin.map(Place::File)).collect())
}

/// In a wheel, a built-in provider's library is in the runtime's own package.
fn is_built_in(library: &Path) -> bool {
    library.parent().is_some_and(|folder| folder.ends_with("onnxruntime/capi"))
}

/// Only the pinned release's is known.
pub fn companion(native: &Native, spec: &ProviderSpec, platform: Platform) -> Option<Package> {
    let is_pinned = match &spec.origin {
        Origin::Pinned => true,
        Origin::Release(version) => native.runtime?.pinned == version,
        Origin::Path(_) => false,
    };
    let wheel = native.on_windows.filter(|_| is_pinned && platform == Platform::Windows)?;
    Some(Package::Pip { name: wheel.name, version: wheel.pinned.into() })
}

pub fn launch(native: &Native, spec: &ProviderSpec, places: &[Place]) -> Result<Launch> {
    let mut launch = Launch::new(spec, places.iter().map(Place::file).collect::<Result<_>>()?);
    launch.release = places.last().and_then(Place::package).map(|package| package.version().into());
    let beside: Vec<PathBuf> = launch.files.iter().filter_map(|file| Some(file.parent()?.into())).collect();
    // In a virtual environment, other makers' wheels lie beside the runtime's `onnxruntime/capi/`.
    let environment = launch.files[0].ancestors().nth(3).map(Path::to_owned);
    let fetched = companion(native, spec, Platform::host()).map(|package| package.folder()).transpose()?;
    let others = environment.into_iter().chain(fetched).flat_map(|packages| library_folders(&packages));
    launch.search(beside.into_iter().chain(others))?;
    Ok(launch)
}

pub fn emulated(native: &Native, launch: &Launch) -> Result<Option<Launch>> {
    if native.devices != Devices::Vulkan {
        return Ok(None);
    }
    let mut emulated = launch.clone();
    emulated.environment.push((ALLOW_SOFTWARE_ADAPTER.into(), "1".into()));
    Ok(vulkan::on_software_driver(&emulated)?.or(Some(emulated)))
}

/// Those of CUDA, cuDNN, TensorRT and, on Windows, OpenVINO.
fn library_folders(packages: &Path) -> Vec<PathBuf> {
    let roots = ["nvidia", "tensorrt_libs"].map(|name| walkdir::WalkDir::new(packages.join(name)).max_depth(3));
    let folders = roots.into_iter().flatten().filter_map(Result::ok).map(|entry| entry.path().to_owned());
    let nvidia =
        folders.filter(|path| ["lib", "bin", "x86_64", "tensorrt_libs"].iter().any(|name| path.ends_with(name)));
    nvidia.chain(cfg!(windows).then(|| packages.join("openvino").join("libs"))).collect()
}
