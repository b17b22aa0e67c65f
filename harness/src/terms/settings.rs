//! Every setting that a case can fix or sweep: its type, default, range and meaning, stated once.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::choices::*;
use super::value::{SettingValue, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Any,
    /// Shapes a generated model, so it means nothing for a user's own.
    Fixture,
    /// An argument of llama.cpp's API.
    Llama,
}

#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub meaning: &'static str,
    pub scope: Scope,
    pub shape: Shape,
    pub optional: bool,
    pub range: RangeInclusive<u64>,
    get: fn(&Settings) -> Value,
    set: fn(&mut Settings, &str) -> Result<(), String>,
    copy: fn(&Settings, &mut Settings),
    equal: fn(&Settings, &Settings) -> bool,
}

macro_rules! settings {
    ($($scope:ident { $(#[doc = $meaning:literal] $name:ident: $type:ty = $default:expr $(, in $range:expr)?;)+ })+) => {
        /// One variant's settings, with every default filled in.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct Settings {
            $($(#[doc = $meaning] pub $name: $type,)+)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($($name: $default,)+)+ }
            }
        }

        impl Setting {
            pub const ALL: &[Setting] = &[$($(Setting {
                name: stringify!($name),
                meaning: $meaning.trim_ascii(),
                scope: Scope::$scope,
                shape: <$type>::SHAPE,
                optional: <$type>::OPTIONAL,
                range: settings!(@range $($range)?),
                get: |settings| serde_json::json!(settings.$name),
                set: |settings, text| <$type as SettingValue>::parse(text).map(|value| settings.$name = value),
                copy: |from, to| to.$name.clone_from(&from.$name),
                equal: |a, b| a.$name == b.$name,
            },)+)+];
        }
    };
    (@range $range:expr) => { $range };
    (@range) => { 0..=u64::MAX };
}

const LONGEST: u64 = 1 << 20;

settings! {
    Any {
        /// The tier that first holds the variant.
        tier: Tier = Tier::Quick;
        /// Seconds that a trial may take. By default this scales with the work.
        timeout: Option<f64> = None;
        /// Tokens in the prompt. With a given prompt, its first so many tokens.
        prompt_length: usize = 24, in 1..=LONGEST;
        /// The prompt as text, in place of seeded tokens.
        prompt: Option<Arc<str>> = None;
        /// A text file that holds the prompt, relative to the case.
        prompt_file: Option<Arc<str>> = None;
        /// The prompt as token ids.
        tokens: Option<Arc<str>> = None;
        /// Puts the prompt's text in the model's chat template, as the user's turn.
        chat: bool = false;
        /// Chooses the seeded prompt.
        prompt_seed: usize = 0;
        /// Single-token steps after the prompt, clipped at the context.
        decode: usize = 4, in 0..=LONGEST;
        /// Feeds the prompt this many tokens at a time.
        prefill_chunk: Option<usize> = None, in 1..=LONGEST;
        /// Slots in a shared cache or a static mask. By default, what the trial needs.
        max_length: Option<usize> = None, in 1..=LONGEST;
        /// Seeded prompts in one batch.
        sequences: usize = 1, in 1..=64;
        /// Gives a batch's prompts unequal lengths, padded on this side.
        padding: Padding = Padding::None;
        /// Also returns the final norm's output.
        embeddings: bool = false;
        /// Which rows of logits are returned.
        logits: Logits = Logits::All;
        /// Reduces the prompt's embeddings to one row.
        pooling: Pooling = Pooling::None;
        /// The type of activations and of the cache.
        precision: Precision = Precision::F32;
        /// MatMulNBits' lowest allowed precision: 0 unset, 1 f32, 2 f16, 3 bf16, 4 int8.
        accuracy_level: usize = 0, in 0..=4;
        /// Keeps an export's norms and windowed cache inside GroupQueryAttention, if it has them there.
        fused: bool = false;
        /// Whether past and present are one buffer. `auto` follows genai_config.json.
        cache: Cache = Cache::Growing;
        /// Whether the attention mask grows or always has `max_length` columns.
        mask: Mask = Mask::Growing;
        /// Decodes from fixed buffers, under graph capture where the provider has it. Implies a shared cache and a static mask.
        graph_capture: bool = false;
        /// Fills the unused slots of a shared cache.
        cache_junk: Junk = Junk::None;
        /// ONNX Runtime's graph optimisation level.
        optimization: Optimization = Optimization::All;
        /// Lets kernels repack their weights at load time.
        prepacking: bool = true;
        /// Lets ONNX Runtime plan memory from earlier runs.
        memory_pattern: bool = true;
        /// Threads inside an operator. By default the runtime chooses.
        threads: Option<usize> = None, in 1..=1024;
        /// Compares the provider with a second run of itself, in place of a snapshot.
        invariant: Invariant = Invariant::None;
    }
    Fixture {
        /// Chooses the weights.
        seed: usize = 0;
        /// Transformer layers. An ONNX export keeps its first so many.
        layers: usize = 2, in 1..=256;
        /// Width of the residual stream.
        hidden_size: usize = 256, in 16..=32768;
        /// Query heads.
        heads: usize = 4, in 1..=256;
        /// Key and value heads.
        kv_heads: usize = 2, in 1..=256;
        /// Width of a head.
        head_size: usize = 64, in 8..=1024;
        /// Width of the feed-forward block.
        ffn_size: usize = 512, in 16..=131072;
        /// Tokens in the vocabulary.
        vocab_size: usize = 1000, in 260..=LONGEST;
        /// The longest sequence that the model takes.
        context: usize = 4096, in 2..=LONGEST;
        /// Keys that a token attends to, itself included.
        sliding_window: Option<usize> = None, in 1..=LONGEST;
        /// Caps attention scores smoothly at this value.
        softcap: Option<usize> = None, in 1..=1000;
        /// Makes the first layer seek the token this many places back, so that a fault there shows in f16.
        focus: Option<usize> = None, in 1..=LONGEST;
        /// The operator that computes attention.
        attention: Attention = Attention::Gqa;
        /// What hides keys. `usual` is GroupQueryAttention's lengths, or a bias in the other forms; `causal` is the operator's flag alone; `padding` adds MultiHeadAttention's own mask to that.
        masking: Masking = Masking::Usual;
        /// How GroupQueryAttention's total length comes from the mask. WebGPU captures only a graph that sums it.
        length_from: LengthFrom = LengthFrom::Width;
        /// Computes queries, keys and values in one product.
        packed_qkv: bool = false;
        /// Where rotary positions are applied. Unless attention is `gqa`, the default is `apart`.
        rotary: Rotary = Rotary::Inside;
        /// Which channels rotate together.
        rotary_style: RotaryStyle = RotaryStyle::Halves;
        /// The share of each head that rotates.
        rotary_percent: usize = 100, in 1..=100;
        /// Switches to LongRoPE's long frequencies past this many tokens.
        long_rope: Option<usize> = None, in 1..=LONGEST;
        /// Adds a bias to each product in the layers.
        bias: bool = false;
        /// The kind of normalisation.
        norm: Norm = Norm::Rms;
        /// The operators that compute it.
        norm_form: NormForm = NormForm::Skip;
        /// The operators that compute a product with quantised weights.
        matmul: MatMul = MatMul::NBits;
        /// Bits in a weight: 2, 4 or 8.
        bits: usize = 4, in 2..=8;
        /// Weights that share a scale: a power of two. An ONNX export is quantised anew, to 4 bits.
        block_size: usize = 32, in 16..=4096;
        /// Whether each block, each output channel or each tensor has its own scale.
        scales: Scales = Scales::Block;
        /// How zero points are stored.
        zero_points: ZeroPoints = ZeroPoints::None;
        /// Assigns weights to blocks through MatMulNBits' `g_idx`.
        group_index: bool = false;
        /// Stores the embedding table as floats or for GatherBlockQuantized.
        embedding_table: Table = Table::Float;
        /// Makes one channel in 61 of the residual stream this many times larger.
        outliers: Option<usize> = None, in 2..=10000;
        /// Adds this many standard deviations to every embedding.
        offset: Option<usize> = None, in 1..=100000;
    }
    Llama {
        /// llama.cpp's `n_batch`. When given, the prompt goes in one call however long it is.
        batch_tokens: Option<usize> = None, in 1..=LONGEST;
        /// llama.cpp's `n_ubatch`.
        micro_batch_tokens: Option<usize> = None, in 1..=LONGEST;
        /// The type of llama.cpp's cache. By default, the precision.
        kv_type: Option<KvType> = None;
        /// Turns llama.cpp's flash attention on.
        flash_attention: bool = false;
        /// Creates the context with the opposite embeddings flag, then switches it.
        embeddings_switch: bool = false;
    }
}

impl Setting {
    pub fn named(name: &str) -> Result<&'static Setting, String> {
        let found = Self::ALL.iter().find(|setting| setting.name == name);
        found.ok_or_else(|| super::unknown("setting", name, Self::names()))
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::ALL.iter().map(|setting| setting.name)
    }

    /// False for those that only say when and how long to run it.
    pub fn decides_the_trial(&self) -> bool {
        !["tier", "timeout"].contains(&self.name)
    }

    pub fn get(&self, settings: &Settings) -> Value {
        (self.get)(settings)
    }

    pub fn copy(&self, from: &Settings, to: &mut Settings) {
        (self.copy)(from, to);
    }

    pub fn set(&self, settings: &mut Settings, text: &str) -> Result<(), String> {
        (self.set)(settings, text)?;
        match self.get(settings).as_u64() {
            Some(count) if !self.range.contains(&count) => Err(format!(
                "{} is {count}, but must be from {} to {}",
                self.name,
                self.range.start(),
                self.range.end()
            )),
            _ => Ok(()),
        }
    }
}

impl Settings {
    /// A model's context, cut to the longest that a case can ask for.
    pub fn usable_context(own: usize) -> usize {
        own.min(LONGEST as usize)
    }

    /// A count that follows from the settings; expressions and conditions may name it.
    pub const TOKENS_PER_CALL: &str = "tokens_per_call";

    /// The value of a name in an expression.
    pub fn count(&self, name: &str) -> Result<i64, String> {
        if name == Self::TOKENS_PER_CALL {
            return Ok(self.tokens_per_call() as i64);
        }
        Setting::named(name)?.get(self).as_i64().ok_or_else(|| format!("`{name}` is not a number here"))
    }

    pub fn tokens_per_call(&self) -> usize {
        self.prefill_chunk.map_or(self.prompt_length, |chunk| chunk.min(self.prompt_length))
    }

    pub fn total_length(&self) -> usize {
        self.prompt_length + self.decode
    }

    pub fn capacity(&self) -> usize {
        self.max_length.unwrap_or(self.total_length())
    }

    pub fn rotary_size(&self) -> usize {
        self.head_size * self.rotary_percent / 100
    }

    /// The settings whose values differ from those in `other`.
    pub fn differences<'a>(&'a self, other: &'a Settings) -> impl Iterator<Item = &'static Setting> + 'a {
        Setting::ALL.iter().filter(|setting| !(setting.equal)(self, other))
    }
}
