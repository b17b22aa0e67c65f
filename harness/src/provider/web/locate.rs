//! From a provider's spec to a browser and the three files of the package that the page loads.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Web, browser};
use crate::provider::adapter::Launch;
use crate::provider::install::{Package, unpacked};
use crate::provider::onnx_rules::check_release;
use crate::terms::{Origin, ProviderSpec};

const PACKAGE: &str = "onnxruntime-web";
const PINNED: &str = "1.31.1";

/// A launch's files.
pub struct Files {
    pub browser: PathBuf,
    pub bundle: PathBuf,
    /// The script that instantiates `wasm`.
    pub loader: PathBuf,
    pub wasm: PathBuf,
}

impl Files {
    pub fn of(launch: &Launch) -> Result<Self> {
        let [browser, bundle, loader, wasm] =
            launch.files.clone().try_into().ok().context("a launch has four files")?;
        Ok(Self { browser, bundle, loader, wasm })
    }
}

pub fn package(spec: &ProviderSpec) -> Result<Option<Package>> {
    let version = match &spec.origin {
        Origin::Pinned => PINNED,
        Origin::Release(version) => version,
        Origin::Path(_) => return Ok(None),
    };
    check_release(version)?;
    Ok(Some(Package::Npm { name: PACKAGE, version: version.into() }))
}

pub fn launch(web: &Web, spec: &ProviderSpec) -> Result<Launch> {
    ensure!(spec.device.unwrap_or(0) == 0, "{} has only device 0: the browser chooses it", spec.name);
    let root = match &spec.origin {
        Origin::Path(path) => unpacked(path)?,
        _ => package(spec)?.context("a release is a package")?.folder()?,
    };
    let bundle = nearest(&root, web.bundle)
        .with_context(|| format!("there is no {PACKAGE} in {}: it holds no {}", root.display(), web.bundle))?;
    let [loader, wasm] = ["mjs", "wasm"].map(|extension| bundle.with_file_name(format!("{}.{extension}", web.build)));
    for file in [&loader, &wasm] {
        ensure!(file.exists(), "this {PACKAGE} was released without {}: there is no {}", spec.name, file.display());
    }
    Ok(Launch::new(spec, vec![browser::find()?, bundle, loader, wasm]))
}

/// An application's dependencies may bring copies of their own, which lie deeper than the one it imports.
fn nearest(root: &Path, name: &str) -> Option<PathBuf> {
    // pnpm links a package into `node_modules` from its store.
    let entries = walkdir::WalkDir::new(root).follow_links(true).max_depth(7).into_iter().filter_map(Result::ok);
    let found = entries.filter(|entry| entry.file_name() == name).map(|entry| entry.path().to_owned());
    found.min_by_key(|path| (path.components().count(), path.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_application_runs_its_own_copy_and_not_that_of_a_dependency() {
        let application = tempfile::tempdir().unwrap();
        let copies = ["node_modules/onnxruntime-web/dist", "node_modules/a/node_modules/onnxruntime-web/dist"];
        let [own, _] = copies.map(|folder| {
            let bundle = application.path().join(folder).join("ort.all.min.mjs");
            std::fs::create_dir_all(bundle.parent().unwrap()).unwrap();
            std::fs::write(&bundle, "").unwrap();
            bundle
        });
        assert_eq!(nearest(application.path(), "ort.all.min.mjs"), Some(own));
    }
}
