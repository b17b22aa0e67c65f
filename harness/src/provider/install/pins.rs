//! The hashes of the default releases. Each file in `pins/` is the output of `sha256sum`.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::files::{self, MIB};
use crate::terms::Platform;

/// Each hash and its file's name.
fn pins() -> impl Iterator<Item = (&'static str, &'static str)> {
    let files = [include_str!("pins/onnx.txt"), include_str!("pins/web.txt"), include_str!("pins/llama.txt")];
    files.into_iter().flat_map(str::lines).filter_map(|line| line.split_once("  "))
}

/// A file that is not pinned is as trusted as the user's own package manager.
pub fn verify(file: &str, sha256: &str) -> Result<()> {
    let pinned = pins().find(|(_, name)| *name == file).map_or(sha256, |(hash, _)| hash);
    ensure!(pinned == sha256, "{file} has the SHA-256 {sha256}, but {pinned} is pinned");
    Ok(())
}

/// The package manager checks each download against the hash that it then records.
pub fn verify_conda(environment: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Record {
        #[serde(rename = "fn")]
        file: String,
        #[serde(default)]
        sha256: String,
    }
    for entry in std::fs::read_dir(environment.join("conda-meta"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let record: Record = files::read_json(&path, 256 * MIB)?;
            verify(&record.file, &record.sha256)?;
        }
    }
    Ok(())
}

/// Every wheel of a pinned release is pinned, so one that is not among them does not exist.
pub fn may_have_wheel(package: &str, version: &str, platform: Platform) -> bool {
    let prefix = format!("{}-{version}-", package.replace('-', "_"));
    let wheels: Vec<&str> = pins().map(|(_, file)| file).filter(|file| file.starts_with(&prefix)).collect();
    wheels.is_empty() || super::wheel_tags(platform).iter().any(|tag| wheels.iter().any(|file| file.contains(tag)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pinned_file_must_have_its_hash() {
        let (hash, file) = pins().next().unwrap();
        assert!(verify(file, hash).is_ok());
        assert!(verify(file, "00").unwrap_err().to_string().contains("is pinned"));
    }
}
