//! What a graph must be fed and what it returns. The graph decides; the config only names things.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::onnx::{self, Element, ModelProto};

/// The part of genai_config.json that says how to drive the model.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Config {
    pub model: ModelConfig,
    #[serde(default)]
    search: Search,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct ModelConfig {
    pub vocab_size: usize,
    pub context_length: usize,
    #[serde(default)]
    pad_token_id: u32,
    pub decoder: Decoder,
    pub vision: Option<serde::de::IgnoredAny>,
    pub speech: Option<serde::de::IgnoredAny>,
    pub encoder: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Decoder {
    #[serde(default)]
    pub filename: PathBuf,
    num_key_value_heads: Option<usize>,
    head_size: Option<usize>,
    #[serde(default)]
    inputs: BTreeMap<String, String>,
    #[serde(default)]
    outputs: BTreeMap<String, String>,
    pub pipeline: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Search {
    #[serde(default)]
    past_present_share_buffer: bool,
}

impl Config {
    pub fn logits_name(&self) -> &str {
        self.model.decoder.outputs.get("logits").map_or("logits", String::as_str)
    }
}

#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub element: Element,
}

/// Keys or values of one layer: `[batch, heads, tokens, head_size]`.
#[derive(Clone, Debug)]
pub struct CacheTensor {
    pub past: Port,
    pub present: String,
    pub heads: usize,
    pub head_size: usize,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub graph: PathBuf,
    /// Weights beside the graph, relative to its folder.
    pub data_files: BTreeSet<PathBuf>,
    pub tokens: Port,
    pub mask: Option<Port>,
    pub positions: Option<Port>,
    pub cache: Vec<CacheTensor>,
    pub logits: String,
    pub pad_token: u32,
    /// Whether GenAI would give past and present one buffer.
    pub shares_buffer: bool,
    /// How many nodes the graph has of each operator type.
    pub operators: BTreeMap<String, usize>,
}

impl Layout {
    /// The output that `embeddings: true` adds.
    pub const HIDDEN_STATES: &str = "hidden_states";

    pub(super) fn new(config: &Config, model: &ModelProto, graph: &Path) -> Result<Self> {
        let decoder = &config.model.decoder;
        let mut unfed: Vec<_> =
            model.graph.input.iter().filter(|input| model.graph.weight(&input.name).is_none()).collect();
        let mut take = |name: &str| Some(unfed.remove(unfed.iter().position(|input| input.name == name)?));
        let port = |input: &onnx::ValueInfo| Some(Port { name: input.name.clone(), element: input.element()? });
        let mut named = |role: &str| port(take(decoder.inputs.get(role).map_or(role, String::as_str))?);
        let (tokens, mask, positions) = (named("input_ids"), named("attention_mask"), named("position_ids"));

        let mut cache = Vec::new();
        for (layer, part) in (0..model.graph.input.len()).flat_map(|layer| [(layer, "key"), (layer, "value")]) {
            let name = |names: &BTreeMap<String, String>, role: &str, prefix: &str| {
                let pattern =
                    names.get(&format!("{role}_{part}_names")).cloned().unwrap_or(format!("{prefix}.%d.{part}"));
                pattern.replace("%d", &layer.to_string())
            };
            let Some(past) = take(&name(&decoder.inputs, "past", "past_key_values")) else { continue };
            let unknown = || format!("neither the graph nor the config gives the shape of `{}`", past.name);
            cache.push(CacheTensor {
                past: port(past).with_context(unknown)?,
                present: name(&decoder.outputs, "present", "present"),
                heads: past.dim(1).or(decoder.num_key_value_heads).with_context(unknown)?,
                head_size: past.dim(3).or(decoder.head_size).with_context(unknown)?,
            });
        }
        let tokens = tokens.context("the graph takes no `input_ids`, so it is not a text model")?;
        ensure!(
            unfed.is_empty(),
            "the graph needs the input `{}`, which epdiff cannot supply",
            unfed.first().map_or("", |input| &input.name)
        );

        let mut operators = BTreeMap::new();
        model.graph.all_nodes().for_each(|node| *operators.entry(node.op_type.clone()).or_default() += 1);
        Ok(Self {
            data_files: onnx::external_files(model, graph.parent().unwrap_or(Path::new(".")))?,
            graph: graph.into(),
            tokens,
            mask,
            positions,
            cache,
            logits: config.logits_name().into(),
            pad_token: config.model.pad_token_id,
            shares_buffer: config.search.past_present_share_buffer,
            operators,
        })
    }
}
