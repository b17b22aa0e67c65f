//! The model that a case names, before any settings are applied to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};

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
}

impl Model {
    pub fn fixture(family: Family) -> Self {
        Self { kind: Kind::Fixture(family), tokenizers: Mutex::default() }
    }

    pub fn open(path: &std::path::Path) -> Result<Self> {
        Ok(Self { kind: Kind::Export(Box::new(Export::open(path)?)), tokenizers: Mutex::default() })
    }

    pub fn family(&self) -> Option<Family> {
        match self.kind {
            Kind::Fixture(family) => Some(family),
            Kind::Export(_) => None,
        }
    }

    pub fn basis(&self) -> Basis {
        match &self.kind {
            Kind::Fixture(family) => Basis::Fixture(*family),
            Kind::Export(export) => Basis::Export(export.layout.graph.clone()),
        }
    }

    pub fn defaults(&self) -> Settings {
        match &self.kind {
            Kind::Fixture(family) => fixture::defaults(*family),
            Kind::Export(export) => export.settings.clone(),
        }
    }

    /// Refuses settings that this model cannot take.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        let export = match &self.kind {
            Kind::Fixture(family) => return fixture::check(*family, settings),
            Kind::Export(export) => export,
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
        }
    }

    /// The provider that computes the reference.
    pub fn reference_provider(&self) -> &'static str {
        "cpu"
    }

    /// The settings at which the CPU computes this variant's numbers most exactly.
    pub fn reference_settings(&self, settings: &Settings) -> Settings {
        let form = self.family().map_or_else(|| self.defaults(), |family| fixture::reference_form(family, settings));
        let exact = Settings {
            precision: Precision::F32,
            accuracy_level: 1,
            optimization: Optimization::None,
            cache: Cache::Growing,
            ..form
        };
        Settings { logits: Logits::All, embeddings: false, ..exact }
    }

    pub fn is_quantized(&self) -> bool {
        match &self.kind {
            Kind::Fixture(_) => true,
            Kind::Export(export) => export.quantized,
        }
    }

    /// About how many weights there are.
    pub fn weight_count(&self, settings: &Settings) -> usize {
        match &self.kind {
            Kind::Fixture(_) => fixture::weight_count(settings),
            Kind::Export(export) => export.size as usize * if export.quantized { 3 } else { 1 } / 2,
        }
    }

    pub fn tokenizer(&self, settings: &Settings) -> Result<Arc<Tokenizer>> {
        let mut tokenizers = self.tokenizers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tokenizer) = tokenizers.get(&settings.vocab_size) {
            return Ok(tokenizer.clone());
        }
        let json = match &self.kind {
            Kind::Fixture(_) => fixture::tokenizer_json(settings.vocab_size).to_string(),
            Kind::Export(export) => files::read_text(&export.folder.join("tokenizer.json"), 256 * MIB)?,
        };
        let tokenizer = Arc::new(Tokenizer::from_json(&json).context("cannot load the model's tokenizer.json")?);
        Ok(tokenizers.entry(settings.vocab_size).or_insert(tokenizer).clone())
    }
}
