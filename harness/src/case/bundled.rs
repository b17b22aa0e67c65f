//! A bundle as a case. Only its manifest's settings are read, never the YAML in it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use super::resolve::Key;
use super::{Case, Override};
use crate::bundle::{Bundle, BundledModel, SNAPSHOT};
use crate::model::gguf::GgufFile;
use crate::model::{Model, onnx};
use crate::terms::Settings;

// What a few lines of a stranger's manifest may ask of the machine. One layer of a large model fits.
const MOST_GENERATED_WEIGHTS: usize = 2_000_000_000;
const MOST_TOKENS: usize = 1 << 17;
const MOST_LOGITS: usize = 1 << 31;
const LONGEST_TIMEOUT: f64 = 3600.0;

/// Whether a stranger's options may name a file or a library.
#[derive(Clone, Copy, PartialEq)]
pub enum FileOptions {
    Dropped,
    Allowed,
}

impl Case {
    /// Also returns the options that were dropped.
    pub fn of_bundle(
        name: &str,
        bundle: &Bundle,
        overrides: &[Override],
        files: FileOptions,
    ) -> Result<(Self, Vec<String>)> {
        let (mut given, mut dropped) = (Vec::new(), Vec::new());
        for (key, value) in &bundle.manifest.settings {
            let set = Override::new(key, value).map_err(|cause| anyhow!("the bundle's `{key}`: {cause}"))?;
            ensure!(!set.is("prompt_file") && !set.is("chat"), "a bundle may not set `{key}`");
            match &set.0.key {
                Key::Option(option) if option.may_name_a_file() && files == FileOptions::Dropped => {
                    dropped.push(key.clone())
                }
                _ => given.push(set),
            }
        }
        given.extend_from_slice(overrides);
        let path = bundle.folder.join(bundle.manifest.model.path());
        let model = match bundle.manifest.model {
            BundledModel::Fixture(family) => Model::fixture(family),
            BundledModel::Gguf => GgufFile::open(&path).and_then(|_| Model::open(&path))?,
            BundledModel::Onnx => check_graph(&path).and_then(|()| Model::open(&path))?,
            BundledModel::TestData => {
                check_graph(&path.join("model.onnx")).and_then(|()| Model::of_test_data(&path))?
            }
        };
        let case = Self::of_model(name, Arc::new(model), "", &given)?;
        check_work(&case.model, &case.variants[0].settings)?;
        let snapshot = bundle.folder.join(SNAPSHOT);
        let unreferenced = !snapshot.exists() && case.model.test_data().is_none();
        ensure!(
            !unreferenced || bundle.manifest.failure.needs_no_reference(),
            "the bundle has no reference to show its failure by"
        );
        Ok((Self { snapshot, unreferenced, ..case }, dropped))
    }
}

fn check_work(model: &Model, s: &Settings) -> Result<()> {
    let tokens = s.capacity() * s.sequences;
    let fits = (model.family().is_none() || model.weight_count(s) <= MOST_GENERATED_WEIGHTS)
        && tokens <= MOST_TOKENS
        && tokens.saturating_mul(s.vocab_size) <= MOST_LOGITS
        && s.timeout.is_none_or(|seconds| seconds <= LONGEST_TIMEOUT);
    ensure!(fits, "the bundle asks for more work than a bundle may; if you trust it, unzip it and run its case");
    Ok(())
}

/// Refuses what could hold native code, or weights whose paths epdiff does not see.
fn check_graph(path: &Path) -> Result<()> {
    let model = onnx::read(path)?;
    onnx::external_files(&model, path.parent().context("a file has a folder")?)?;
    let has_sparse = model.graph.with_subgraphs().iter().any(|graph| !graph.sparse_initializer.is_empty())
        || model.graph.all_nodes().flat_map(|node| &node.attribute).any(|attribute| attribute.sparse_tensor.is_some());
    let is_compiled = model.graph.all_nodes().any(|node| node.op_type == "EPContext");
    ensure!(
        model.functions.is_empty() && !has_sparse && !is_compiled,
        "a bundle's model may hold no functions, no sparse tensors and no compiled code"
    );
    Ok(())
}
