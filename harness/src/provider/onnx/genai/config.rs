//! The genai_config.json that GenAI is given. Of a model's own, only what describes the graph is kept,
//! so that nothing it names is loaded or written.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::Target;
use crate::files::{self, MIB};
use crate::model::{Basis, GENAI, Layout, OPTIMIZATION_LEVELS, fixture};
use crate::provider::Job;
use crate::provider::onnx::{Devices, Native};
use crate::provider::onnx_rules::session_entries;
use crate::terms::{Cache, MatMul, Optimization, Settings};

const OF_MODEL: [&str; 4] = ["type", "vocab_size", "context_length", "bos_token_id"];
const OF_DECODER: [&str; 6] =
    ["hidden_size", "head_size", "num_attention_heads", "num_key_value_heads", "inputs", "outputs"];

/// The ids that GenAI acts on. The reference's tokens must pass unchanged, so these are ones that it does not use.
#[derive(Clone, Copy, PartialEq)]
pub struct Special {
    end: u32,
    pub pad: u32,
}

impl Special {
    pub fn for_job(job: &Job, layout: &Layout) -> Result<Self> {
        let unused = |is_used: &dyn Fn(&u32) -> bool| {
            (0..job.settings.vocab_size as u32).rev().find(|token| !is_used(token)).context("every token is in use")
        };
        let is_forced = |token: &u32| {
            job.sequences.iter().flat_map(|sequence| &sequence.forced).any(|forced| forced.contains(token))
        };
        let is_fed =
            |token: &u32| is_forced(token) || job.sequences.iter().any(|sequence| sequence.prompt.contains(token));
        // In a batch, GenAI is meant to take the pad id for padding wherever it stands.
        Ok(Self {
            end: unused(&is_forced)?,
            pad: if job.sequences.len() > 1 { unused(&is_fed)? } else { layout.pad_token },
        })
    }
}

/// The cache's slots, and whether past and present are one buffer.
pub(super) fn cache(native: &Native, layout: &Layout, s: &Settings) -> (usize, bool) {
    // The kernel refuses a windowed cache of less than its window, which no application would ask for.
    let windows = layout.cache.iter().filter_map(|tensor| tensor.window);
    let slots = s.max_length.unwrap_or(windows.fold(s.total_length(), usize::max).min(s.context));
    (slots, s.cache == Cache::Shared || layout.shares_buffer && (s.cache == Cache::Auto || native.must_share))
}

pub(super) fn write(
    target: Target,
    job: &Job,
    layout: &Layout,
    special: Special,
    profile: Option<&Path>,
) -> Result<()> {
    let own: Value = match &job.recipe.basis {
        Basis::Export(graph) => files::read_json(&graph.with_file_name(GENAI), 16 * MIB)?,
        Basis::Fixture(family) => fixture::genai_config(*family, &job.settings),
        Basis::Gguf { .. } | Basis::TestData(_) => anyhow::bail!("GenAI cannot run this model"),
    };
    let kept = |from: &Value, keys: &[&str]| {
        Value::from_iter(keys.iter().filter_map(|key| Some((*key, from.get(key)?.clone()))))
    };
    let windowed = layout.cache.iter().any(|tensor| tensor.window.is_some()).then_some("sliding_window");
    let mut decoder = kept(&own["model"]["decoder"], &[&OF_DECODER[..], windowed.as_slice()].concat());
    decoder["filename"] = "model.onnx".into();
    decoder["num_hidden_layers"] = (layout.cache.len() / 2).into();
    decoder["session_options"] = session_options(target, job, profile).into();
    if let Some(layers) = decoder.pointer_mut("/sliding_window/layers").and_then(Value::as_array_mut) {
        layers.retain(|layer| layer.as_u64() < Some(layout.cache.len() as u64 / 2));
    }
    let mut model = kept(&own["model"], &OF_MODEL);
    (model["eos_token_id"], model["pad_token_id"], model["decoder"]) =
        (special.end.into(), special.pad.into(), decoder);
    files::write_json(&layout.graph.with_file_name(GENAI), &json!({"model": model, "search": {"do_sample": false}}))
}

/// Older releases reject keys that they do not know, so nothing is written that is the default anyway.
fn session_options(target: Target, job: &Job, profile: Option<&Path>) -> Map<String, Value> {
    let (s, native) = (&job.settings, target.native);
    let mut provider = native.provider_options(0, s.graph_capture, &job.options);
    if native.devices == Devices::DirectX {
        provider.extend(target.device.map(|index| ("device_index".into(), index.to_string())));
        provider.insert("enable_graph_capture".into(), u8::from(s.graph_capture).to_string());
    }
    let level = OPTIMIZATION_LEVELS.iter().find(|(level, _)| *level == s.optimization && *level != Optimization::All);
    let typed = [
        ("provider_options", Some(target.named.iter().map(|name| json!({*name: provider})).collect())),
        ("enable_profiling", profile.map(|path| json!(path))),
        ("intra_op_num_threads", s.threads.map(Value::from)),
        ("enable_mem_pattern", (!s.memory_pattern).then_some(false.into())),
        ("graph_optimization_level", level.map(|(_, name)| json!(name))),
    ];
    let entries = session_entries(s, &job.options).into_iter();
    let entries = entries.filter(|(key, _)| s.matmul == MatMul::Qdq || !key.contains("qdq_matmulnbits"));
    let typed = typed.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    typed.chain(entries.map(|(key, value)| (key, value.into()))).collect()
}
