//! The model that a case names, before any settings are applied to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};

use super::gguf::GgufFile;
use super::{Basis, Export, Tokenizer, fixture};
use crate::files::{self, MIB};
use crate::terms::*;

/// What decides a model's numbers, as names and values that a person can compare.
pub type Identity = BTreeMap<String, String>;

pub struct Model {
    kind: Kind,
    /// By the size of the vocabulary, which a case may sweep.
    tokenizers: Mutex<HashMap<usize, Arc<Tokenizer>>>,
}

enum Kind {
    Fixture(Family),
    Export(Box<Export>),
    Gguf(Box<GgufFile>),
}

impl Model {
    pub fn fixture(family: Family) -> Self {
        Self { kind: Kind::Fixture(family), tokenizers: Mutex::default() }
    }

    pub fn open(path: &std::path::Path) -> Result<Self> {
        let kind = match GgufFile::is_at(path) {
            true => Kind::Gguf(Box::new(GgufFile::open(path)?)),
            false => Kind::Export(Box::new(Export::open(path)?)),
        };
        Ok(Self { kind, tokenizers: Mutex::default() })
    }

    pub fn family(&self) -> Option<Family> {
        match self.kind {
            Kind::Fixture(family) => Some(family),
            Kind::Export(_) | Kind::Gguf(_) => None,
        }
    }

    pub fn basis(&self) -> Basis {
        match &self.kind {
            Kind::Fixture(family) => Basis::Fixture(*family),
            Kind::Export(export) => Basis::Export(export.layout.graph.clone()),
            Kind::Gguf(file) => Basis::Gguf { path: file.path.clone(), bf16: file.has_bf16() },
        }
    }

    pub fn defaults(&self) -> Settings {
        match &self.kind {
            Kind::Fixture(family) => fixture::defaults(*family),
            Kind::Export(export) => export.settings.clone(),
            Kind::Gguf(file) => file.settings.clone(),
        }
    }

    /// Refuses settings that this model cannot take.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        let export = match &self.kind {
            Kind::Fixture(family) => return fixture::check(*family, settings),
            Kind::Export(export) => export,
            Kind::Gguf(file) => {
                let applies = file.is_quantized() || settings.accuracy_level == 0;
                ensure!(applies, "accuracy_level does not apply: the model has no quantised products");
                return Ok(());
            }
        };
        let own = &export.settings;
        if settings.precision == Precision::F16 && own.precision == Precision::F32 {
            bail!("precision is f16, but the model is f32; export it in f16 to test that");
        }
        ensure!(
            export.quantized || settings.accuracy_level == 0,
            "accuracy_level does not apply: the model has no quantised products"
        );
        ensure!(
            settings.padding != Padding::Left || export.layout.positions.is_some(),
            "padding on the left needs a model with `position_ids`"
        );
        Ok(())
    }

    pub fn identity(&self, settings: &Settings) -> Result<Identity> {
        match &self.kind {
            Kind::Fixture(family) => Ok(fixture::identity(*family, settings)),
            Kind::Export(export) => export.identity(),
            Kind::Gguf(file) => file.identity(),
        }
    }

    /// The provider that computes the reference.
    pub fn reference_provider(&self) -> &'static str {
        if matches!(self.kind, Kind::Gguf(_)) { "llama-cpu" } else { "cpu" }
    }

    /// The settings at which the CPU computes this variant's numbers most exactly.
    pub fn reference_settings(&self, settings: &Settings) -> Settings {
        let form = self.family().map_or_else(|| self.defaults(), |family| fixture::reference_form(family, settings));
        let exact = Settings {
            precision: Precision::F32,
            accuracy_level: 1,
            optimization: Optimization::None,
            cache: Cache::Growing,
            kv_type: None,
            ..form
        };
        Settings { logits: Logits::All, embeddings: false, ..exact }
    }

    pub fn is_quantized(&self) -> bool {
        match &self.kind {
            Kind::Fixture(_) => true,
            Kind::Export(export) => export.quantized,
            Kind::Gguf(file) => file.is_quantized(),
        }
    }

    /// About how many weights there are.
    pub fn weight_count(&self, settings: &Settings) -> usize {
        match &self.kind {
            Kind::Fixture(_) => fixture::weight_count(settings),
            Kind::Export(export) => export.size as usize * if export.quantized { 3 } else { 1 } / 2,
            Kind::Gguf(file) => file.weight_count(),
        }
    }

    pub fn tokenizer(&self, settings: &Settings) -> Result<Arc<Tokenizer>> {
        let mut tokenizers = self.tokenizers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tokenizer) = tokenizers.get(&settings.vocab_size) {
            return Ok(tokenizer.clone());
        }
        let from_json = |json: String| Tokenizer::from_json(&json).context("cannot load the model's tokenizer.json");
        let tokenizer = Arc::new(match &self.kind {
            Kind::Fixture(_) => from_json(fixture::tokenizer_json(settings.vocab_size).to_string())?,
            Kind::Export(export) => from_json(files::read_text(&export.folder.join("tokenizer.json"), 256 * MIB)?)?,
            Kind::Gguf(file) => file.vocabulary().into(),
        });
        Ok(tokenizers.entry(settings.vocab_size).or_insert(tokenizer).clone())
    }
}
