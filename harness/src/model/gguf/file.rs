//! A user's GGUF. It is only ever read.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use super::container::Value;
use super::{Element, Header, Vocabulary};
use crate::files;
use crate::model::Identity;
use crate::terms::{KvType, Precision, Settings};

pub struct GgufFile {
    pub path: PathBuf,
    pub header: Header,
    /// The settings that describe the model as it is, with llama.cpp's default cache.
    pub settings: Settings,
    sha256: OnceLock<Result<String, String>>,
}

impl GgufFile {
    /// By its name or its first bytes, since model stores keep files under their hashes.
    pub fn is_at(path: &Path) -> bool {
        let mut magic = [0; 4];
        let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic));
        read.is_ok() && &magic == b"GGUF" || path.is_file() && path.extension().is_some_and(|suffix| suffix == "gguf")
    }

    pub fn open(path: &Path) -> Result<Self> {
        let header = Header::read(path)?;
        let settings = own_settings(&header).with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Self { path: std::path::absolute(path)?, header, settings, sha256: OnceLock::new() })
    }

    pub fn is_quantized(&self) -> bool {
        self.settings.accuracy_level == 4
    }

    pub fn has_bf16(&self) -> bool {
        self.header.tensors.iter().any(|tensor| tensor.element == Element::BF16)
    }

    /// The float type that `settings` ask the weights to be converted to, unless they ask for the file as it is.
    pub fn conversion(&self, settings: &Settings) -> Option<Precision> {
        let as_it_is = match self.is_quantized() {
            true => settings.accuracy_level == 4,
            false => settings.precision == self.settings.precision,
        };
        (!as_it_is).then_some(settings.precision)
    }

    pub fn weight_count(&self) -> usize {
        let counts =
            self.header.tensors.iter().map(|tensor| tensor.shape.iter().map(|size| *size as f64).product::<f64>());
        counts.sum::<f64>() as usize
    }

    pub fn vocabulary(&self) -> Vocabulary {
        Vocabulary::new(&self.header)
    }

    pub fn identity(&self) -> Result<Identity> {
        let sha256 =
            self.sha256.get_or_init(|| files::sha256_of_file(&self.path).map_err(|error| format!("{error:#}")));
        Ok([("gguf".into(), sha256.clone().map_err(anyhow::Error::msg)?)].into())
    }
}

fn own_settings(header: &Header) -> Result<Settings> {
    let architecture = header.text("general.architecture").context("it names no architecture")?;
    let own = |key: &str| format!("{architecture}.{key}");
    ensure!(
        header.count("split.count").unwrap_or(1) <= 1,
        "it is one part of several; join them with llama-gguf-split"
    );
    ensure!(
        header.metadata.get(&own("attention.causal")) != Some(&Value::Flag(false)),
        "`{architecture}` is an encoder, and a reference needs logits"
    );
    let listed = Some(header.list("tokenizer.ggml.tokens").len()).filter(|count| *count > 0);
    let vocab_size = listed.or(header.count(&own("vocab_size"))).filter(|size| (2..=1 << 24).contains(size));
    let elements = || header.tensors.iter().map(|tensor| tensor.element);
    Ok(Settings {
        vocab_size: vocab_size.context("it has no vocabulary")?,
        context: Settings::usable_context(header.count(&own("context_length")).context("it gives no context length")?),
        hidden_size: header.count(&own("embedding_length")).context("it gives no embedding length")?,
        precision: if elements().all(|element| element == Element::F32) { Precision::F32 } else { Precision::F16 },
        accuracy_level: if elements().any(Element::is_quantized) { 4 } else { 0 },
        kv_type: Some(KvType::F16),
        ..Settings::default()
    })
}
