//! From a provider's spec to its libllama, and the ways to start a worker on it.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Backend, Kind};
use crate::provider::adapter::Launch;
use crate::provider::install::{Package, find_library, unpacked};
use crate::provider::vulkan;
use crate::terms::{Origin, ProviderSpec};

const PINNED: &str = "9222";
pub const OLDEST: u32 = 5649;

/// Without this, ggml passes over a software device.
const VISIBLE_DEVICES: &str = "GGML_VK_VISIBLE_DEVICES";
/// With cooperative matrices on epdiff's lavapipe, most products of more than 64 tokens are left partly
/// unwritten. That would mask every other fault on a driver that only stands in for a GPU.
pub const NO_COOPERATIVE_MATRICES: [&str; 2] = ["GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2"];

pub fn package(backend: &Backend, spec: &ProviderSpec) -> Result<Option<Package>> {
    let version = match &spec.origin {
        Origin::Path(_) => return Ok(None),
        Origin::Pinned => PINNED,
        Origin::Release(version) => version,
    };
    ensure!(backend.kind != Kind::Other, "epdiff fetches no build for it; name yours as {}@PATH", spec.name);
    let build: u32 = version.parse().with_context(|| format!("`{version}` is not a build number such as {PINNED}"))?;
    ensure!(build >= OLDEST, "llama.cpp {build} is too old; the oldest that epdiff supports is {OLDEST}");
    Ok(Some(Package::Conda { name: "llama.cpp", version: version.into(), build: "cpu*", with: &[] }))
}

pub fn launch(backend: &Backend, spec: &ProviderSpec) -> Result<Launch> {
    let package = package(backend, spec)?;
    let root = match &spec.origin {
        Origin::Path(path) => unpacked(path)?,
        _ => package.as_ref().context("a release is a package")?.folder()?,
    };
    let library = if root.is_file() { Some(root.clone()) } else { find_library(&root, "llama") };
    let library = library.with_context(|| format!("there is no llama library in {}", root.display()))?;
    let mut launch = Launch::new(spec, vec![library.clone()]);
    launch.release = package.map(|package| package.version().into());
    // On an abort ggml would start a debugger, whose output buries the failed assertion.
    launch.environment.push(("GGML_NO_BACKTRACE".into(), "1".into()));
    // Windows looks for a library's dependencies on PATH, not beside it.
    if cfg!(windows) {
        launch.search(library.parent().map(Path::to_owned))?;
    }
    Ok(launch)
}

pub fn emulated(backend: &Backend, launch: &Launch) -> Result<Option<Launch>> {
    if backend.kind != Kind::Vulkan || env::var_os(VISIBLE_DEVICES).is_some() {
        return Ok(None);
    }
    let mut emulated = launch.clone();
    emulated.environment.push((VISIBLE_DEVICES.into(), "0".into()));
    if let Some(own_driver) = vulkan::on_software_driver(&emulated)? {
        emulated = own_driver;
        emulated.environment.extend(NO_COOPERATIVE_MATRICES.map(|name| (name.into(), "1".into())));
    }
    Ok(Some(emulated))
}
