//! What the files beside a graph say about it: genai_config.json, or else transformers' config.json.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::genai_options::GenAiOptions;
use crate::files::{self, MIB};

pub const GENAI: &str = "genai_config.json";
pub const TRANSFORMERS: &str = "config.json";

/// Whatever is missing is taken from the graph.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub graph: Option<PathBuf>,
    pub vocab_size: Option<usize>,
    pub context: Option<usize>,
    pub pad_token: u32,
    pub kv_heads: Option<usize>,
    pub head_size: Option<usize>,
    pub shares_buffer: bool,
    pub options: GenAiOptions,
    /// Rows of the position table that no token gets, as in RoBERTa.
    pub reserved_positions: usize,
    /// The graph's names for GenAI's roles, where they are not the usual ones.
    pub names: BTreeMap<String, String>,
}

/// The first of these JSON pointers that has a value.
pub fn field<T: DeserializeOwned>(json: &Value, pointers: &[&str]) -> Result<Option<T>> {
    let found =
        pointers.iter().find_map(|pointer| Some((pointer, json.pointer(pointer).filter(|value| !value.is_null())?)));
    found
        .map(|(pointer, value)| T::deserialize(value).with_context(|| format!("`{}` is not valid", &pointer[1..])))
        .transpose()
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let readers =
            [(GENAI, Self::from_genai as fn(&Value) -> Result<Self>), (TRANSFORMERS, Self::from_transformers)];
        let Some((name, read)) = readers.into_iter().find(|(name, _)| folder.join(name).exists()) else {
            return Ok(Self::default());
        };
        read(&files::read_json(&folder.join(name), 16 * MIB)?).with_context(|| folder.join(name).display().to_string())
    }

    pub fn from_genai(json: &Value) -> Result<Self> {
        let has = |pointer: &str| json.pointer(pointer).is_some();
        ensure!(
            !["/model/vision", "/model/speech", "/model/encoder"].into_iter().any(has),
            "multimodal and encoder-decoder models are not supported"
        );
        ensure!(!has("/model/decoder/pipeline") && !has("/engine"), "pipelined and paged models are not supported");
        let mut names: BTreeMap<String, String> = field(json, &["/model/decoder/inputs"])?.unwrap_or_default();
        names.extend(field::<BTreeMap<_, _>>(json, &["/model/decoder/outputs"])?.unwrap_or_default());
        Ok(Self {
            graph: field(json, &["/model/decoder/filename"])?,
            vocab_size: field(json, &["/model/vocab_size"])?,
            context: Some(field(json, &["/model/context_length"])?.context("it has no `model.context_length`")?),
            pad_token: field(json, &["/model/pad_token_id"])?.unwrap_or(0),
            kv_heads: field(json, &["/model/decoder/num_key_value_heads"])?,
            head_size: field(json, &["/model/decoder/head_size"])?,
            shares_buffer: field(json, &["/search/past_present_share_buffer"])?.unwrap_or(false),
            options: GenAiOptions::of(json),
            reserved_positions: 0,
            names,
        })
    }

    fn from_transformers(json: &Value) -> Result<Self> {
        let multimodal = ["/vision_config", "/audio_config"].iter().any(|pointer| json.pointer(pointer).is_some());
        ensure!(
            !multimodal && json["is_encoder_decoder"] != true,
            "multimodal and encoder-decoder models are not supported"
        );
        let heads: Option<usize> = field(json, &["/num_attention_heads", "/n_head", "/n_heads"])?;
        let hidden: Option<usize> = field(json, &["/hidden_size", "/n_embd", "/dim"])?;
        let family = json["model_type"].as_str().unwrap_or_default();
        Ok(Self {
            vocab_size: field(json, &["/vocab_size"])?,
            context: field(json, &["/max_position_embeddings", "/n_positions"])?,
            // Some configs say -1.
            pad_token: field::<i64>(json, &["/pad_token_id"])?.and_then(|id| id.try_into().ok()).unwrap_or(0),
            kv_heads: field(json, &["/num_key_value_heads"])?.or(heads),
            head_size: field(json, &["/head_dim"])?
                .or(hidden.zip(heads).and_then(|(hidden, heads)| hidden.checked_div(heads))),
            reserved_positions: if family.contains("roberta") || family == "mpnet" { 2 } else { 0 },
            ..Self::default()
        })
    }

    pub fn name<'a>(&'a self, role: &'a str) -> &'a str {
        self.names.get(role).map_or(role, String::as_str)
    }
}
