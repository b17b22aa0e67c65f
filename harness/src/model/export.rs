//! A user's ONNX Runtime GenAI folder. It is only ever read.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use super::layout::Config;
use super::onnx::{self, Element, ModelProto};
use super::{Identity, Layout, rewrite};
use crate::files::{self, MIB};
use crate::terms::{Cache, Logits, Precision, Settings};

pub struct Export {
    pub folder: PathBuf,
    pub layout: Layout,
    /// The settings that describe the model as it is.
    pub settings: Settings,
    /// Whether any product may quantise its activations.
    pub quantized: bool,
    pub size: u64,
    pub(super) config: Config,
    identity: OnceLock<Identity>,
}

impl Export {
    pub(super) const CONFIG: &str = "genai_config.json";

    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with_graph(path).map(|(export, _)| export)
    }

    pub(super) fn open_with_graph(path: &Path) -> Result<(Self, ModelProto)> {
        ensure!(path.exists(), "there is no model at {}", path.display());
        let path = std::path::absolute(path)?;
        let folder = if path.is_dir() { &path } else { path.parent().context("a file has a folder")? };
        ensure!(
            folder.join(Self::CONFIG).exists(),
            "{} has no {}, so it is not a GenAI export",
            folder.display(),
            Self::CONFIG
        );
        let config: Config = files::read_json(&folder.join(Self::CONFIG), MIB)?;
        let about = &config.model;
        ensure!(
            about.vision.or(about.speech).or(about.encoder).is_none(),
            "multimodal and encoder-decoder models are not supported"
        );
        ensure!(about.decoder.pipeline.is_none(), "pipelined models are not supported");

        let named_graph = path.extension().is_some_and(|extension| extension == "onnx") && path.is_file();
        let graph = if named_graph { path.clone() } else { folder.join(&about.decoder.filename) };
        let model = onnx::read(&graph)?;
        let layout = Layout::new(&config, &model, &graph)?;
        let logits = model.graph.output.iter().find(|output| output.name == layout.logits);
        let logits = logits.with_context(|| format!("the graph has no output `{}`", layout.logits))?;
        let float = layout.cache.first().map(|tensor| tensor.past.element).or(logits.element());
        ensure!(matches!(float, Some(Element::F32 | Element::F16)), "only f32 and f16 models are supported");
        let accuracy_level = rewrite::accuracy_level(&model);
        let settings = Settings {
            context: about.context_length,
            vocab_size: about.vocab_size,
            precision: if float == Some(Element::F16) { Precision::F16 } else { Precision::F32 },
            accuracy_level: accuracy_level.unwrap_or(0),
            logits: if logits.dim(1) == Some(1) { Logits::Last } else { Logits::All },
            cache: Cache::Auto,
            ..Settings::default()
        };
        let size = weight_files(&layout).map(|file| Ok(std::fs::metadata(file)?.len())).sum::<Result<_>>()?;
        let quantized = accuracy_level.is_some();
        Ok((
            Self { folder: folder.into(), layout, settings, quantized, size, config, identity: OnceLock::new() },
            model,
        ))
    }

    /// The hash of each file that holds the graph or its weights.
    pub fn identity(&self) -> Result<Identity> {
        if let Some(identity) = self.identity.get() {
            return Ok(identity.clone());
        }
        let entry = |file: PathBuf| {
            Ok((file.file_name().unwrap_or_default().to_string_lossy().into(), files::sha256_of_file(&file)?))
        };
        let identity = weight_files(&self.layout).map(entry).collect::<Result<Identity>>()?;
        Ok(self.identity.get_or_init(|| identity).clone())
    }
}

fn weight_files(layout: &Layout) -> impl Iterator<Item = PathBuf> {
    std::iter::once(layout.graph.clone()).chain(layout.data_files.iter().map(|file| layout.graph.with_file_name(file)))
}
