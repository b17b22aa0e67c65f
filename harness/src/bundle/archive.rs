//! Writes a folder as a bundle, and unpacks one after checking everything in it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::{FORMAT, FileEntry, MANIFEST, Manifest};
use crate::cache;
use crate::files::{self, MIB};

const MOST_FILES: usize = 1000;
const LARGEST_MANIFEST: u64 = 16 * MIB;
const LARGEST_CONTENT: u64 = 8192 * MIB;
/// Past this much, content may be only so many times the size of its zip. Real weights hardly compress.
const FREELY_COMPRESSED: u64 = 256 * MIB;
const MOST_COMPRESSION: u64 = 20;

/// Packs the files of `folder`, and returns `manifest` with them listed.
pub fn write(mut manifest: Manifest, folder: &Path, zip: &Path) -> Result<Manifest> {
    for path in files::walk(folder, |_| true)? {
        let name = files::name_below(folder, &path);
        manifest.files.insert(name, FileEntry { size: path.metadata()?.len(), sha256: files::sha256_of_file(&path)? });
    }
    check_size(&manifest, u64::MAX)?;
    files::replace(zip, |file| {
        let (mut archive, options) = (ZipWriter::new(file), SimpleFileOptions::DEFAULT);
        archive.start_file(MANIFEST, options)?;
        serde_json::to_writer_pretty(&mut archive, &manifest)?;
        for (name, entry) in &manifest.files {
            archive.start_file(name, options.large_file(entry.size > u64::from(u32::MAX) / 2))?;
            std::io::copy(&mut File::open(folder.join(name))?, &mut archive)?;
        }
        Ok(archive.finish().map(drop)?)
    })?;
    Ok(manifest)
}

pub struct Bundle {
    pub manifest: Manifest,
    /// Its files, in the cache.
    pub folder: PathBuf,
}

impl Bundle {
    pub fn is_at(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
    }

    pub fn open(zip: &Path) -> Result<Self> {
        Self::unpack(zip).with_context(|| format!("cannot open the bundle {}", zip.display()))
    }

    fn unpack(zip: &Path) -> Result<Self> {
        let file = File::open(zip)?;
        let (size, mut archive) = (file.metadata()?.len(), ZipArchive::new(file).context("it is not a whole zip")?);
        ensure!(archive.len() <= MOST_FILES, "it has {} files; the limit is {MOST_FILES}", archive.len());
        let manifest = read_manifest(&mut archive)?;
        check_size(&manifest, size)?;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            let name = String::from_utf8_lossy(entry.name_raw());
            ensure!(!entry.is_symlink(), "`{name}` is a link");
            check_name(name.trim_end_matches('/'))?;
            ensure!(
                entry.is_dir() || name == MANIFEST || manifest.files.contains_key(&*name),
                "its manifest does not list `{name}`"
            );
        }
        let folder = cache::section("bundles")?.join(&files::sha256_of_file(zip)?[..32]);
        cache::fill_once(&folder, |folder| {
            for (name, FileEntry { size, sha256 }) in &manifest.files {
                check_name(name)?;
                let (entry, path) =
                    (archive.by_name(name).with_context(|| format!("`{name}` is missing"))?, folder.join(name));
                std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
                let copied = std::io::copy(&mut entry.take(size + 1), &mut File::create_new(&path)?);
                let is_whole = copied.with_context(|| format!("`{name}` is damaged"))? == *size;
                ensure!(
                    is_whole && files::sha256_of_file(&path)? == *sha256,
                    "`{name}` does not have the hash in its manifest"
                );
            }
            Ok(())
        })?;
        Ok(Self { manifest, folder })
    }
}

fn read_manifest(archive: &mut ZipArchive<File>) -> Result<Manifest> {
    let mut text = Vec::new();
    archive
        .by_name(MANIFEST)
        .ok()
        .context("it has no manifest.json")?
        .take(LARGEST_MANIFEST + 1)
        .read_to_end(&mut text)?;
    ensure!(
        text.len() as u64 <= LARGEST_MANIFEST,
        "its manifest is larger than the limit of {} MiB",
        LARGEST_MANIFEST / MIB
    );
    files::parse_versioned(&text, FORMAT).context("cannot read its manifest")
}

fn check_size(manifest: &Manifest, packed: u64) -> Result<()> {
    let total = manifest.files.values().map(|entry| entry.size).fold(0, u64::saturating_add);
    let limit = packed.saturating_mul(MOST_COMPRESSION).clamp(FREELY_COMPRESSED, LARGEST_CONTENT);
    ensure!(total <= limit, "its content is {} MiB, and the limit for it is {} MiB", total / MIB, limit / MIB);
    Ok(())
}

/// Only names that mean the same, and stay inside a folder, on every system.
fn check_name(name: &str) -> Result<()> {
    let is_plain = |part: &str| {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        part.split('.').all(|word| !word.is_empty() && word.chars().all(is_word))
    };
    ensure!(name.split('/').all(is_plain), "the path `{name}` could leave the bundle's folder");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_relative_names_are_taken() {
        assert!(check_name("node/test_data_set_0/input_0.pb").is_ok());
        for name in ["", "../a", "a/../../b", "/a", r"a\..\b", "C:a", "a//b", "a/.", "a.", "a:stream"] {
            assert!(check_name(name).is_err(), "{name}");
        }
    }
}
