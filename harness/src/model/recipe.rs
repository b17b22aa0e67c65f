//! Everything that decides a model's files, and the writing of them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::config::{self, Config};
use super::onnx::{self, ModelProto};
use super::{Export, Layout, Rounding, TestData, fixture, rewrite};
use crate::files;
use crate::terms::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Basis {
    Fixture(Family),
    Export(PathBuf),
    Gguf {
        path: PathBuf,
        /// Whether it has bf16 weights, whose products round their inputs to bf16 too.
        bf16: bool,
    },
    TestData(PathBuf),
}

/// Trials with equal recipes load the same files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub basis: Basis,
    pub settings: Settings,
    /// Makes every value an output.
    pub exposed: bool,
}

impl Recipe {
    pub fn new(basis: Basis, s: &Settings) -> Self {
        let Settings { embeddings, logits, pooling, precision, accuracy_level, fused, .. } = *s;
        let mut settings =
            Settings { embeddings, logits, pooling, precision, accuracy_level, fused, ..Settings::default() };
        for setting in Setting::ALL.iter().filter(|setting| setting.scope == Scope::Fixture) {
            setting.copy(s, &mut settings);
        }
        Self { basis, settings, exposed: false }
    }

    /// Writes into `folder` what the runtime needs. A user's model that needs no change stays where it is.
    pub fn write_onnx(&self, folder: &Path) -> Result<Layout> {
        let graph = folder.join("model.onnx");
        let (config, model) = match &self.basis {
            Basis::Fixture(family) => {
                let config = fixture::genai_config(*family, &self.settings);
                files::write_json(&folder.join(config::GENAI), &config)?;
                let (config, mut model) = (Config::from_genai(&config)?, fixture::build(*family, &self.settings));
                let own = Settings {
                    embeddings: false,
                    logits: Logits::All,
                    pooling: Pooling::None,
                    ..self.settings.clone()
                };
                let layout = Layout::new(&config, &model, &graph)?;
                self.rewrite(&mut model, &own, &layout)?;
                (config, model)
            }
            Basis::Export(path) => {
                let (export, mut model) = Export::open_with_graph(path)?;
                if *self == Self::new(self.basis.clone(), &export.settings) {
                    return export.layout.without_links(folder);
                }
                self.rewrite(&mut model, &export.settings, &export.layout)?;
                share_weights(&model, path, folder)?;
                (export.config, model)
            }
            Basis::TestData(data) => {
                let graph = TestData::graph_in(data)?;
                return Layout::bare(&onnx::read(&graph)?, &graph)?.without_links(folder);
            }
            Basis::Gguf { path, .. } => bail!("{} is a GGUF, which only llama.cpp runs", path.display()),
        };
        Layout::new(&config, &write_for_loading(model, &graph)?, &graph)
    }

    /// Like `write_onnx`, but a user's model that needs no change is linked into `folder` too.
    pub fn write_whole(&self, folder: &Path) -> Result<Layout> {
        self.write_onnx(folder)?.shared_into(folder)
    }

    /// Takes a model from its `own` settings to the recipe's. What is dropped goes first, so that it costs nothing after.
    fn rewrite(&self, model: &mut ModelProto, own: &Settings, layout: &Layout) -> Result<()> {
        let (wanted, folder) = (&self.settings, layout.graph.parent().context("a file has a folder")?);
        if wanted.layers != own.layers {
            rewrite::keep_layers(model, layout, wanted.layers)?;
        }
        if wanted.block_size != own.block_size {
            rewrite::requantize(model, wanted.block_size, folder)?;
        }
        if wanted.fused != own.fused {
            rewrite::unfuse(model)?;
        }
        if wanted.precision != own.precision {
            rewrite::convert_floats(model, own.precision.into(), wanted.precision.into(), folder)?;
        }
        if wanted.accuracy_level != own.accuracy_level {
            rewrite::set_accuracy_level(model, wanted.accuracy_level)?;
        }
        if (wanted.embeddings, wanted.pooling, wanted.logits) != (own.embeddings, own.pooling, own.logits) {
            rewrite::shape_outputs(model, layout, own.logits, wanted)?;
        }
        if self.exposed {
            model.graph.expose_every_value();
        }
        Ok(())
    }
}

impl Layout {
    fn shared_into(self, folder: &Path) -> Result<Self> {
        let graph = folder.join("model.onnx");
        if self.graph != graph {
            share(&self.graph, &graph)?;
            for file in &self.data_files {
                share(&self.graph.with_file_name(file), &folder.join(file))?;
            }
        }
        Ok(Self { graph, ..self })
    }

    /// Some releases refuse weights behind a symbolic link, which is how the hub's cache keeps them.
    fn without_links(self, folder: &Path) -> Result<Self> {
        let is_linked = |file| self.graph.is_symlink() || self.graph.with_file_name(file).is_symlink();
        if self.data_files.iter().any(is_linked) { self.shared_into(folder) } else { Ok(self) }
    }

    /// Writes the model into `folder` with the rounding of a narrower type added.
    pub fn write_rounded(&self, rounding: Rounding, folder: &Path) -> Result<Self> {
        let (mut model, graph) = (onnx::read(&self.graph)?, folder.join("model.onnx"));
        rewrite::simulate(&mut model, rounding)?;
        share_weights(&model, &self.graph, folder)?;
        let data_files = onnx::external_files(&write_for_loading(model, &graph)?, folder)?;
        Ok(Self { graph, data_files, ..self.clone() })
    }
}

/// Many weights go beside the graph, where the runtime maps them and a rewrite links to them. Returns what was written.
fn write_for_loading(mut model: ModelProto, graph: &Path) -> Result<ModelProto> {
    const MOST_INLINE_BYTES: usize = 16 << 20;
    onnx::spill_past(MOST_INLINE_BYTES, &mut model, graph)?;
    onnx::write(model.clone(), graph)?;
    Ok(model)
}

/// Links the files that a rewritten model still needs, from beside the `original` graph into `folder`.
fn share_weights(model: &ModelProto, original: &Path, folder: &Path) -> Result<()> {
    let original = original.parent().context("a file has a folder")?;
    onnx::external_files(model, original)?.iter().try_for_each(|file| share(&original.join(file), &folder.join(file)))
}

/// The runtime wants weights in the graph's own folder, and refuses a symbolic link out of it.
fn share(original: &Path, copy: &Path) -> Result<()> {
    let original = fs::canonicalize(original)?;
    fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
    // A hard link cannot cross file systems.
    // The copy is a new file: an old one could be a link to the user's own.
    let duplicate = |_| std::io::copy(&mut fs::File::open(&original)?, &mut fs::File::create_new(copy)?).map(drop);
    let shared = fs::hard_link(&original, copy).or_else(duplicate);
    shared.with_context(|| format!("cannot copy {} into the cache", original.display()))
}
