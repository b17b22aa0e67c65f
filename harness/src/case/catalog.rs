//! Finds case files, with the known failures and the snapshots that belong to each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, DirEntry, include_dir};
use indexmap::IndexMap;

use super::file::CaseFile;
use super::yaml::{Document, Mistakes};
use super::{Case, FileOptions, KnownFailure, Override};
use crate::bundle::Bundle;
use crate::cache;
use crate::files;
use crate::model::{Model, TestData};
use crate::terms::Network;

pub(super) const YAML: [&str; 2] = ["yaml", "yml"];

static BUILT_IN: [(&str, Dir); 2] = [
    ("cases", include_dir!("$CARGO_MANIFEST_DIR/cases")),
    ("snapshots", include_dir!("$CARGO_MANIFEST_DIR/snapshots")),
];

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// With none, `./cases`, or else the built-in catalog.
    pub paths: Vec<PathBuf>,
    pub overrides: Vec<Override>,
    pub snapshots: Option<PathBuf>,
    /// More known failures, which cover every case.
    pub known: Vec<PathBuf>,
    /// Reads the built-in catalog even beside a `./cases`.
    pub built_in: bool,
    /// Reads only the case of this name.
    pub only: Option<String>,
    /// Whether a case may fetch its model from the hub.
    pub network: Network,
}

pub struct Catalog {
    pub cases: Vec<Arc<Case>>,
}

impl Catalog {
    pub fn load(request: &Request, provider_names: &[&str]) -> Result<Self> {
        let built_in = request.paths.is_empty() && (request.built_in || !Path::new("cases").is_dir());
        let paths = match &request.paths[..] {
            [] if built_in => vec![unpack_built_in()?.join("cases")],
            [] => vec!["cases".into()],
            paths => paths.into(),
        };
        for folder in &request.known {
            ensure!(folder.exists(), "there are no known failures at {}", folder.display());
        }
        let mut loader = Loader { request, provider_names, built_in, known: HashMap::new() };
        let (mut cases, mut mistakes) = (Vec::new(), Vec::new());
        for (name, path) in
            case_files(&paths)?.into_iter().filter(|(name, _)| request.only.as_ref().is_none_or(|only| only == name))
        {
            match loader.case(name, path).map_err(anyhow::Error::downcast::<Mistakes>) {
                Ok(case) => cases.push(Arc::new(case)),
                Err(Ok(Mistakes(text))) if mistakes.contains(&text) => {}
                Err(Ok(Mistakes(text))) => mistakes.push(text),
                Err(Err(other)) => return Err(other),
            }
        }
        ensure!(mistakes.is_empty(), Mistakes(mistakes.join("\n\n")));
        Ok(Self { cases })
    }
}

struct Loader<'a> {
    request: &'a Request,
    provider_names: &'a [&'a str],
    built_in: bool,
    known: HashMap<PathBuf, Vec<Arc<KnownFailure>>>,
}

impl Loader<'_> {
    fn case(&mut self, name: String, path: PathBuf) -> Result<Case> {
        let (request, overrides) = (self.request, &self.request.overrides);
        let case = if path.is_dir() {
            Case { path: path.clone(), ..Case::of_model(&name, Arc::new(Model::of_test_data(&path)?), "", overrides)? }
        } else if Bundle::is_at(&path) {
            let opened = Case::of_bundle(&name, &Bundle::open(&path)?, overrides, FileOptions::Dropped);
            let (case, dropped) = opened.with_context(|| path.display().to_string())?;
            // Without them it could pass for ever.
            let (file, dropped) = (path.display(), dropped.join(", "));
            ensure!(
                dropped.is_empty(),
                "{file} needs {dropped}, which may name a file; if you trust it, unzip it and use its case"
            );
            Case { path: path.clone(), ..case }
        } else {
            let document = Document::read(&path)?;
            CaseFile::read(&document, None, self.provider_names, request.network)?
                .into_case(&name, &document, overrides)?
        };

        // A case in a subfolder of `cases` belongs to that, however it was named on the command line.
        let folder = std::fs::canonicalize(std::path::absolute(&path)?.parent().context("a file has a folder")?)?;
        let home = folder.ancestors().take(4).find(|folder| folder.ends_with("cases")).unwrap_or(&folder);
        let snapshots =
            self.request.snapshots.clone().unwrap_or_else(|| home.parent().unwrap_or(home).join("snapshots"));
        let mut known = Vec::new();
        let own = folder.ancestors().take_while(|folder| folder.starts_with(home)).map(|folder| folder.join("known"));
        for folder in own.chain(self.request.known.clone()) {
            known.extend(self.known_in(folder)?);
        }
        let snapshot =
            if case.has_own_reference() { case.snapshot.clone() } else { snapshots.join(format!("{name}.json")) };
        let snapshot = files::shortest(&snapshot);
        Ok(Case { snapshot, known, built_in: self.built_in, ..case })
    }

    fn known_in(&mut self, folder: PathBuf) -> Result<Vec<Arc<KnownFailure>>> {
        if !self.known.contains_key(&folder) {
            let mut known = Vec::new();
            for file in if folder.exists() { files_in(&folder, &YAML)? } else { Vec::new() } {
                for mut entry in KnownFailure::read_file(&files::shortest(&file), self.provider_names)? {
                    entry.editable = !self.built_in || self.request.known.contains(&folder);
                    known.push(Arc::new(entry));
                }
            }
            self.known.insert(folder.clone(), known);
        }
        Ok(self.known[&folder].clone())
    }
}

/// Each case's name and file.
fn case_files(paths: &[PathBuf]) -> Result<Vec<(String, PathBuf)>> {
    let mut cases = IndexMap::<String, (String, PathBuf)>::new();
    for root in paths {
        ensure!(root.exists(), "there is no file or folder {}", root.display());
        let stem = |path: PathBuf| (path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), path);
        let mut found: Vec<_> = files_in(root, &[YAML[0], YAML[1], "zip"])?.into_iter().map(stem).collect();
        let mut folders = if root.is_dir() { TestData::find(root)? } else { Vec::new() };
        // Test data often lies beside the archive that it came in.
        found.retain(|(_, file)| !(Bundle::is_at(file) && folders.contains(&file.with_extension(""))));
        // Beside case files, a graph without data is some case's model.
        if found.is_empty() && !folders.is_empty() {
            folders.extend(TestData::find_bare(root)?);
        }
        for folder in folders {
            // Folders in a tree may share their last name.
            let below = files::name_below(root, &folder);
            let own = root.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
            found.push((if below.is_empty() { own } else { below }, folder));
        }
        ensure!(
            !found.is_empty(),
            "{} holds no case files (*.yaml) and no ONNX test data; `epdiff check` takes a model",
            root.display()
        );
        for (name, path) in found {
            ensure!(!name.contains("::"), "a case's name cannot hold `::`: {}", path.display());
            // Their snapshots would be one file on Windows and macOS.
            match cases.get(&name.to_lowercase()) {
                None => drop(cases.insert(name.to_lowercase(), (name, path))),
                Some((_, other)) if other.canonicalize()? == path.canonicalize()? => {}
                Some((_, other)) => bail!("two cases are called `{name}`: {} and {}", other.display(), path.display()),
            }
        }
    }
    Ok(cases.into_values().collect())
}

/// `root` if it is a file, else the files below it with these extensions, but for hidden ones and those in `known/`.
pub(super) fn files_in(root: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    if root.is_file() {
        return Ok(vec![root.into()]);
    }
    let mut found = files::walk(root, |name| name != "known")?;
    found.retain(|path| {
        extensions.iter().any(|wanted| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(wanted)))
    });
    Ok(found)
}

/// Writes the embedded catalog into the cache, where it is read like any other.
fn unpack_built_in() -> Result<PathBuf> {
    fn contents(folder: &'static Dir) -> Vec<&'static [u8]> {
        let of = |entry: &'static DirEntry| match entry {
            DirEntry::Dir(folder) => contents(folder),
            DirEntry::File(file) => vec![file.path().as_os_str().as_encoded_bytes(), file.contents()],
        };
        folder.entries().iter().flat_map(of).collect()
    }
    let everything: Vec<&[u8]> = BUILT_IN.iter().flat_map(|(_, folder)| contents(folder)).collect();
    let root = cache::section("catalog")?.join(&files::sha256(&everything.concat())[..16]);
    cache::fill_once(&root, |root| {
        for (name, folder) in &BUILT_IN {
            std::fs::create_dir(root.join(name))?;
            folder.extract(root.join(name))?;
        }
        Ok(())
    })?;
    Ok(root)
}
