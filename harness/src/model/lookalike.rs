//! A fixture with the shapes and operators of a user's model, and none of its weights.

use super::forms::{self, Forms};
use super::gguf::GgufFile;
use super::onnx::{self, Graph, Node};
use super::{Export, fixture};
use crate::terms::*;

/// Enough to pass a cache from one layer to the next.
const MOST_LAYERS: usize = 2;

/// The fixture's own shape, run as `s` runs the model.
fn run_like(family: Family, s: &Settings) -> Settings {
    let mut like = fixture::defaults(family);
    Setting::ALL
        .iter()
        .filter(|setting| setting.scope != Scope::Fixture)
        .for_each(|setting| setting.copy(s, &mut like));
    let layers = s.layers.clamp(1, MOST_LAYERS);
    Settings { fused: false, chat: false, layers, vocab_size: s.vocab_size, context: s.context, ..like }
}

pub fn of_gguf(file: &GgufFile, s: &Settings) -> Option<(Family, Settings)> {
    let architecture = file.header.text("general.architecture")?;
    let count = |key: &str| file.header.count(&format!("{architecture}.{key}"));
    let (hidden_size, heads) = (s.hidden_size, count("attention.head_count")?);
    let settings = Settings {
        hidden_size,
        heads,
        kv_heads: count("attention.head_count_kv").unwrap_or(heads),
        head_size: count("attention.key_length").or(hidden_size.checked_div(heads))?,
        ffn_size: count("feed_forward_length")?,
        ..run_like(Family::Llama, s)
    };
    Some((Family::Llama, settings))
}

pub fn of_export(export: &Export, s: &Settings) -> Option<(Family, Settings)> {
    let (layout, graph) = (&export.layout, onnx::read(&export.layout.graph).ok()?.graph);
    let has = |operator: &str| layout.operators.keys().any(|name| name.contains(operator));
    let depths: Vec<usize> = graph.all_nodes().filter_map(|node| depth_of_product(&graph, node)).collect();
    let (hidden_size, ffn_size) = (*depths.first()?, *depths.iter().max()?);

    let family = if layout.cache.is_empty() { Family::Bert } else { Family::Llama };
    let mut like = export.with_forms(
        Forms::usual(&graph),
        Settings { hidden_size, ffn_size, block_size: s.block_size, ..run_like(family, s) },
    );
    let attention = forms::attention(&graph);
    let count = |name: &str| usize::try_from(attention?.0.int(name)?).ok().filter(|count| *count > 0);
    like.head_size = layout.cache.first().map(|cache| cache.head_size).or(export.config.head_size)?;
    like.heads = count("num_heads").or(hidden_size.checked_div(like.head_size))?;
    like.kv_heads = layout.cache.first().map_or(like.heads, |cache| cache.heads);
    like.sliding_window = count("local_window_size");
    like.packed_qkv = attention.is_some_and(|(node, _)| node.input.get(1).is_some_and(String::is_empty));
    like.norm = if has("LayerNormalization") && !has("SimplifiedLayerNormalization") { Norm::Layer } else { like.norm };
    if like.cache == Cache::Auto && !layout.shares_buffer || family == Family::Bert {
        like.cache = Cache::Growing;
    }
    if like.conflicts().any(|conflict| conflict.settings.contains(&"masking")) {
        like.masking = Masking::Usual;
    }
    like.block_size = if s.block_size > 0 { s.block_size } else { 32 };
    Some((family, like))
}

/// The length of the sums, if the node multiplies by weights.
fn depth_of_product(graph: &Graph, node: &Node) -> Option<usize> {
    let depth = match &*node.op_type {
        "MatMulNBits" => node.int("K")?,
        "MatMul" | "MatMulInteger" | "Gemm" => *graph.weight(node.input.get(1)?)?.dims.first()?,
        _ => return None,
    };
    depth.try_into().ok()
}
