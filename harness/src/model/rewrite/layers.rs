//! Keeps a decoder's first layers and its head, for a fast look at every real shape.

use anyhow::{Context, Result};

use super::products::Products;
use super::upstream;
use crate::model::Layout;
use crate::model::onnx::{Builder, ModelProto, Node};

/// The residual stream that would enter layer `count` enters the final norm instead.
pub fn keep_layers(model: &mut ModelProto, layout: &Layout, count: usize) -> Result<()> {
    let (graph, products) = (&model.graph, Products::of(&model.graph));
    let norm_before_product = |value: &str| {
        let product = upstream(graph, value, |node| products.at(node).is_some())?;
        upstream(graph, &graph.node[product].input[0], |node| node.op_type.ends_with("Normalization"))
    };
    let norms = || {
        Some((
            norm_before_product(&layout.cache.get(2 * count + 1)?.present)?,
            norm_before_product(layout.logits.as_ref()?)?,
        ))
    };
    let (entry, last) = norms().context("its layers cannot be told apart, since its norms are not single operators")?;
    let terms = |norm: &Node| if norm.op_type.starts_with("Skip") { 2 } else { 1 };
    let stream = graph.node[entry].input[..terms(&graph.node[entry])].to_vec();

    let opset = model.opset();
    let from_last = model.graph.node.split_off(last);
    let mut b = Builder::new(std::mem::take(&mut model.graph), opset, "/epdiff/layers");
    let inputs = match (&stream[..], terms(&from_last[0])) {
        ([residual, update], 1) => vec![b.op("Add", &[residual, update])],
        ([sum], 2) => vec![sum.clone(), b.op("Sub", &[sum, sum])],
        _ => stream,
    };
    let last = b.graph.node.len();
    b.graph.node.extend(from_last);
    b.graph.node[last].input[..inputs.len()].clone_from_slice(&inputs);

    let dropped = &layout.cache[2 * count..];
    b.graph.input.retain(|input| !dropped.iter().any(|tensor| tensor.past.name == input.name));
    b.graph.output.retain(|output| !dropped.iter().any(|tensor| tensor.present == output.name));
    model.graph = b.graph;
    model.graph.prune();
    Ok(())
}
