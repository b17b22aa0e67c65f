//! Everything that decides a model's files, and the writing of them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::layout::Config;
use super::onnx::{self, ModelProto};
use super::{Export, Layout, Rounding, fixture, rewrite};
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
}

/// Trials with equal recipes load the same files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub basis: Basis,
    pub settings: Settings,
    pub rounding: Option<Rounding>,
}

impl Recipe {
    pub fn new(basis: Basis, s: &Settings) -> Self {
        let mut settings = Settings {
            embeddings: s.embeddings,
            logits: s.logits,
            pooling: s.pooling,
            precision: s.precision,
            accuracy_level: s.accuracy_level,
            ..Settings::default()
        };
        for setting in Setting::ALL.iter().filter(|setting| setting.scope == Scope::Fixture) {
            setting.copy(s, &mut settings);
        }
        Self { basis, settings, rounding: None }
    }

    /// Writes into `folder` what the runtime needs. A user's model that needs no change stays where it is.
    pub fn write_onnx(&self, folder: &Path) -> Result<Layout> {
        let graph = folder.join("model.onnx");
        let (config, model) = match &self.basis {
            Basis::Fixture(family) => {
                let config = fixture::genai_config(*family, &self.settings);
                files::write_json(&folder.join(Export::CONFIG), &config)?;
                let config: Config = serde_json::from_value(config)?;
                let own = Settings {
                    embeddings: false,
                    logits: Logits::All,
                    pooling: Pooling::None,
                    ..self.settings.clone()
                };
                let model = self.rewrite(fixture::build(*family, &self.settings), &own, &config, folder)?;
                (config, model)
            }
            Basis::Export(path) => {
                let (export, model) = Export::open_with_graph(path)?;
                if self.rounding.is_none() && self.settings == Self::new(self.basis.clone(), &export.settings).settings
                {
                    return Ok(export.layout);
                }
                for file in &export.layout.data_files {
                    share(&export.layout.graph.with_file_name(file), &folder.join(file))?;
                }
                let model = self.rewrite(model, &export.settings, &export.config, folder)?;
                (export.config, model)
            }
            Basis::Gguf { path, .. } => bail!("{} is a GGUF, which only llama.cpp runs", path.display()),
        };
        onnx::write(model, &graph)?;
        Layout::new(&config, &onnx::read(&graph)?, &graph)
    }

    /// Takes a model from its `own` settings to the recipe's.
    fn rewrite(&self, mut model: ModelProto, own: &Settings, config: &Config, folder: &Path) -> Result<ModelProto> {
        let wanted = &self.settings;
        if wanted.precision != own.precision {
            rewrite::widen(&mut model, folder)?;
        }
        if wanted.accuracy_level != own.accuracy_level {
            rewrite::set_accuracy_level(&mut model, wanted.accuracy_level)?;
        }
        if wanted.embeddings || wanted.logits != own.logits {
            rewrite::shape_outputs(&mut model, config.logits_name(), own.logits, wanted)?;
        }
        if let Some(rounding) = self.rounding {
            rewrite::simulate(&mut model, rounding)?;
        }
        Ok(model)
    }
}

/// The runtime wants weights in the graph's own folder, and refuses a symbolic link out of it.
fn share(original: &Path, copy: &Path) -> Result<()> {
    let original = fs::canonicalize(original)?;
    fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
    // A hard link cannot cross file systems.
    let shared = fs::hard_link(&original, copy).or_else(|_| fs::copy(&original, copy).map(drop));
    shared.with_context(|| format!("cannot copy {} into the cache", original.display()))
}
