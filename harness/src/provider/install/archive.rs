//! Unpacks wheels and npm packages, and finds libraries in what users point at.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cache;
use crate::files;

fn is_library(name: &str) -> bool {
    [".so", ".dll", ".dylib"].iter().any(|suffix| name.ends_with(suffix)) || name.contains(".so.")
}

/// Keeps only the native libraries, and the `.cat` files that sign QNN's.
pub fn unpack_wheel(wheel: &Path, folder: &Path) -> Result<()> {
    let mut archive =
        zip::ZipArchive::new(File::open(wheel)?).with_context(|| format!("{} is not a wheel", wheel.display()))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let Some(name) = entry.enclosed_name() else { continue };
        let text = name.to_string_lossy();
        if is_library(&text) && !text.contains("pybind") || text.ends_with(".cat") {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::io::copy(&mut entry, &mut File::create(path)?)?;
        }
    }
    Ok(())
}

pub fn unpack_npm(tarball: &Path, folder: &Path) -> Result<()> {
    let unpacked = tar::Archive::new(flate2::read::GzDecoder::new(File::open(tarball)?)).unpack(folder);
    unpacked.with_context(|| format!("{} is not an npm package", tarball.display()))
}

/// `path` itself, or where it was unpacked to if it is a wheel or an npm tarball.
pub fn unpacked(path: &Path) -> Result<PathBuf> {
    let unpack = match path.extension().and_then(|extension| extension.to_str()) {
        Some("whl" | "nupkg") => unpack_wheel,
        Some("tgz") => unpack_npm,
        _ => return Ok(std::path::absolute(path)?),
    };
    let folder = cache::section("runtimes")?.join(&files::sha256_of_file(path)?[..16]);
    cache::fill_once(&folder, |folder| unpack(path, folder))?;
    Ok(folder)
}

/// This platform's shared library called `stem`, with any version, in or below `root`. Of several,
/// the nearest one that is not filed under another architecture.
pub fn find_library(root: &Path, stem: &str) -> Option<PathBuf> {
    use std::env::consts::{ARCH, DLL_PREFIX, DLL_SUFFIX};
    let start = format!("{DLL_PREFIX}{stem}.");
    let is_wanted = |name: &str| name.starts_with(&start) && name.contains(DLL_SUFFIX) && is_library(name);
    let foreign: &[&str] = if ARCH == "aarch64" { &["x64", "x86"] } else { &["arm64", "aarch64"] };
    let is_foreign =
        |path: &Path| path.iter().any(|part| foreign.iter().any(|name| part.to_string_lossy().ends_with(name)));
    let entries = walkdir::WalkDir::new(root).max_depth(10).into_iter().filter_map(Result::ok);
    let found =
        entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path().to_owned());
    found.min_by_key(|path| (is_foreign(path), path.components().count(), path.clone()))
}
