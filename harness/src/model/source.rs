//! The model that a case names, before any settings are applied to it.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};

use super::checkpoint::Checkpoint;
use super::gguf::GgufFile;
use super::{Basis, Export, TestData, Tokenizer, chat, choose, fixture, genai_lint, lookalike};
use crate::files::{self, MIB};
use crate::terms::*;

/// What decides a model's numbers, as names and values that a person can compare.
pub type Identity = BTreeMap<String, String>;

/// Ten times the largest models.
const MOST_WEIGHTS: usize = 10_000_000_000_000;

pub struct Model {
    kind: Kind,
    /// By the size of the vocabulary, which a case may sweep.
    tokenizers: Mutex<HashMap<usize, Arc<Tokenizer>>>,
}

enum Kind {
    Fixture(Family),
    Export(Box<Export>),
    Gguf(Box<GgufFile>),
    TestData(Box<TestData>),
}

impl Model {
    fn new(kind: Kind) -> Self {
        Self { kind, tokenizers: Mutex::default() }
    }

    pub fn fixture(family: Family) -> Self {
        Self::new(Kind::Fixture(family))
    }

    /// A model's file, or a folder that holds one.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = choose::model_file(path)?;
        if file.extension().is_some_and(|extension| extension == "safetensors") {
            file = Checkpoint::open(std::path::absolute(&file)?.parent().context("a file has a folder")?)?.build()?;
        }
        let model = Self::new(match GgufFile::is_at(&file) {
            true => Kind::Gguf(Box::new(GgufFile::open(&file)?)),
            false => Kind::Export(Box::new(Export::open(&file)?)),
        });
        let is_possible = model.weight_count(&model.defaults()) <= MOST_WEIGHTS;
        ensure!(is_possible, "{} is damaged: its tensors have impossible shapes", file.display());
        Ok(model)
    }

    pub fn of_test_data(folder: &Path) -> Result<Self> {
        Ok(Self::new(Kind::TestData(Box::new(TestData::open(folder)?))))
    }

    pub fn family(&self) -> Option<Family> {
        if let Kind::Fixture(family) = self.kind { Some(family) } else { None }
    }

    pub fn test_data(&self) -> Option<&TestData> {
        if let Kind::TestData(data) = &self.kind { Some(data) } else { None }
    }

    fn export(&self) -> Option<&Export> {
        if let Kind::Export(export) = &self.kind { Some(export) } else { None }
    }

    pub fn basis(&self) -> Basis {
        match &self.kind {
            Kind::Fixture(family) => Basis::Fixture(*family),
            Kind::Export(export) => Basis::Export(export.layout.graph.clone()),
            Kind::Gguf(file) => Basis::Gguf { path: file.path.clone(), bf16: file.has_bf16() },
            Kind::TestData(data) => Basis::TestData(data.graph.with_file_name("")),
        }
    }

    pub fn defaults(&self) -> Settings {
        match &self.kind {
            Kind::Fixture(family) => fixture::defaults(*family),
            Kind::Export(export) => export.settings.clone(),
            Kind::Gguf(file) => file.settings.clone(),
            Kind::TestData(data) => data.settings.clone(),
        }
    }

    /// `settings`, with the operator forms that the graph really has in place of a fixture's defaults.
    pub fn as_built(&self, settings: &Settings) -> Settings {
        match &self.kind {
            Kind::Export(export) => export.with_forms(export.forms, settings.clone()),
            Kind::TestData(data) => data.forms.applied_to(settings.clone()),
            Kind::Fixture(_) | Kind::Gguf(_) => settings.clone(),
        }
    }

    /// A fixture with the same shapes and operators, run with the same settings.
    pub fn lookalike(&self, settings: &Settings) -> Option<(Family, Settings)> {
        match &self.kind {
            Kind::Export(export) => lookalike::of_export(export, settings),
            Kind::Gguf(file) => lookalike::of_gguf(file, settings),
            Kind::Fixture(_) | Kind::TestData(_) => None,
        }
    }

    /// The file that `open` takes to give this model again.
    pub fn file(&self) -> Option<&Path> {
        match &self.kind {
            Kind::Export(export) => Some(&export.layout.graph),
            Kind::Gguf(file) => Some(&file.path),
            Kind::Fixture(_) | Kind::TestData(_) => None,
        }
    }

    /// Where its config and tokenizer are.
    pub fn folder(&self) -> Option<&Path> {
        self.export().map(|export| &*export.folder)
    }

    /// The options that its own config gives.
    pub fn options(&self) -> BTreeMap<OptionKey, String> {
        self.export().map(|export| export.config.options.applied.clone()).unwrap_or_default()
    }

    /// What GenAI would reject or ignore in its config. `named` is how the user named the model.
    pub fn lint(&self, named: &str) -> Result<Vec<String>> {
        self.export().map_or(Ok(Vec::new()), |export| genai_lint::lint(&export.folder, named))
    }

    pub fn takes(&self, setting: &Setting) -> bool {
        setting.scope != Scope::Fixture
            || self.family().is_some()
            || self.export().is_some() && Export::RESHAPING.contains(&setting.name)
    }

    /// Refuses settings that this model cannot take.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        ensure!(
            self.is_quantized(settings) || settings.accuracy_level == 0,
            "accuracy_level does not apply: the model has no quantised products"
        );
        match &self.kind {
            Kind::Fixture(family) => fixture::check(*family, settings),
            Kind::Export(export) => export.check(settings),
            Kind::Gguf(_) => Ok(()),
            Kind::TestData(data) => {
                let for_sessions = ["timeout", "optimization", "prepacking", "memory_pattern", "threads"];
                match settings.differences(&data.settings).find(|setting| !for_sessions.contains(&setting.name)) {
                    Some(setting) => bail!("{} does not apply to a folder of test data", setting.name),
                    None => Ok(()),
                }
            }
        }
    }

    pub fn identity(&self, settings: &Settings) -> Result<Identity> {
        match &self.kind {
            Kind::Fixture(family) => Ok(fixture::identity(*family, settings)),
            Kind::Export(export) => export.identity(settings),
            Kind::Gguf(file) => file.identity(),
            Kind::TestData(_) => bail!("a folder of test data holds its own reference"),
        }
    }

    /// The provider that computes the reference.
    pub fn reference_provider(&self) -> &'static str {
        if matches!(self.kind, Kind::Gguf(_)) { "llama-cpu" } else { "cpu" }
    }

    /// The settings at which the CPU computes this variant's numbers most exactly.
    pub fn reference_settings(&self, settings: &Settings) -> Settings {
        let as_reshaped = || Settings { layers: settings.layers, block_size: settings.block_size, ..self.defaults() };
        let form = self.family().map_or_else(as_reshaped, |family| fixture::reference_form(family, settings));
        let has_head = self.export().is_none_or(|export| export.layout.logits.is_some());
        Settings {
            precision: Precision::F32,
            accuracy_level: 1,
            optimization: Optimization::None,
            cache: Cache::Growing,
            mask: Mask::Growing,
            graph_capture: false,
            kv_type: None,
            fused: false,
            logits: if has_head { Logits::All } else { Logits::None },
            embeddings: !has_head,
            ..form
        }
    }

    /// Whether some accuracy level lets its products quantise their activations.
    pub fn is_quantized(&self, settings: &Settings) -> bool {
        match &self.kind {
            Kind::Export(export) => export.quantized || settings.block_size != export.settings.block_size,
            Kind::Gguf(file) => file.is_quantized(),
            Kind::Fixture(_) | Kind::TestData(_) => true,
        }
    }

    /// Whether the graph itself does that, so that it has no exact form.
    pub fn quantizes_activations(&self) -> bool {
        self.export().is_some_and(|export| export.layout.operators.contains_key("DynamicQuantizeLinear"))
    }

    /// Whether a prompt is sure to give the same rows in chunks as whole.
    pub fn is_divisible(&self, settings: &Settings) -> bool {
        // LongRoPE chooses its frequencies by comparing lengths, and a dynamic quantiser sees the whole call.
        const BY_THE_CALL: [&str; 6] = ["If", "Where", "Greater", "Less", "Cos", "DynamicQuantize"];
        match &self.kind {
            Kind::Fixture(family) => *family != Family::Bert && settings.long_rope.is_none(),
            Kind::Export(export) => {
                let has = |start: &str| export.layout.operators.keys().any(|operator| operator.starts_with(start));
                !export.layout.cache.is_empty() && has("GroupQueryAttention") && !BY_THE_CALL.into_iter().any(has)
            }
            Kind::Gguf(_) | Kind::TestData(_) => false,
        }
    }

    pub fn can_drop_layers(&self) -> bool {
        let has_norms = |export: &Export| export.layout.operators.keys().any(|operator| operator.contains("Norm"));
        self.export().is_some_and(|export| has_norms(export) && !export.layout.nested_work)
    }

    /// About how many weights there are.
    pub fn weight_count(&self, settings: &Settings) -> usize {
        match &self.kind {
            Kind::Fixture(_) => fixture::weight_count(settings),
            Kind::Export(export) => export.weight_count,
            Kind::Gguf(file) => file.weight_count(),
            Kind::TestData(_) => 0,
        }
    }

    /// About how many bytes its weights take in the reference.
    pub fn size(&self) -> u64 {
        self.export().map_or_else(|| 4 * self.weight_count(&self.defaults()) as u64, |export| export.size)
    }

    /// What a user would want to see confirmed.
    pub fn describe(&self) -> String {
        let own = self.defaults();
        let (layers, blocks) = self.export().map_or((0, 0), |_| (own.layers, own.block_size));
        let parts = [
            (true, format!("{} million weights", self.weight_count(&own).div_ceil(1_000_000))),
            (layers > 0, format!("{layers} layers")),
            (true, format!("{}, a context of {}", own.precision, own.context)),
            (blocks > 0, format!("blocks of {blocks}")),
            (self.is_quantized(&own), format!("accuracy level {}", own.accuracy_level)),
            (own.logits == Logits::None, "embeddings only".into()),
        ];
        parts.into_iter().filter_map(|(applies, part)| applies.then_some(part)).collect::<Vec<_>>().join(", ")
    }

    pub fn encode_prompt(&self, text: &str, settings: &Settings) -> Result<Vec<u32>> {
        if !settings.chat {
            return self.tokenizer(settings)?.encode(text);
        }
        let export =
            self.export().context("chat needs an ONNX export or a checkpoint, which has its template beside it")?;
        self.tokenizer(settings)?.encode(&chat::as_user_turn(&export.folder, text)?)
    }

    /// A model that is given token ids needs no tokenizer, and its text is then those ids.
    pub fn text_of(&self, settings: &Settings, tokens: &[u32]) -> String {
        if self.family().is_some() {
            return fixture::text_of(tokens);
        }
        self.tokenizer(settings)
            .and_then(|tokenizer| tokenizer.decode(tokens))
            .unwrap_or_else(|_| format!("{tokens:?}"))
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
            Kind::TestData(_) => bail!("a folder of test data has no tokenizer"),
        });
        Ok(tokenizers.entry(settings.vocab_size).or_insert(tokenizer).clone())
    }
}
