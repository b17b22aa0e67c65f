//! Makes a graph return embeddings, pooled or not, and all, the last or none of its logits.

use anyhow::{Context, Result};

use super::products::Products;
use super::upstream;
use crate::model::Layout;
use crate::model::onnx::{Builder, Dim, ModelProto, ValueInfo};
use crate::terms::{Logits, Pooling, Settings};

/// `own` is which rows of logits the graph returns as it is.
pub fn shape_outputs(model: &mut ModelProto, layout: &Layout, own: Logits, wanted: &Settings) -> Result<()> {
    let opset = model.opset();
    let mut b = Builder::new(std::mem::take(&mut model.graph), opset, "/epdiff/outputs");
    let hidden = match &layout.logits {
        Some(logits) => shape_logits(&mut b, logits, own, wanted.logits)?,
        None => layout.hidden.clone().context("the graph has no embeddings")?,
    };
    // An export may return embeddings already, which are not pooled.
    let returned = b.graph.output.extract_if(.., |output| Some(&output.name) == layout.hidden.as_ref()).next();
    if wanted.embeddings {
        match wanted.pooling {
            Pooling::None => b.op("Identity", &[&hidden]),
            Pooling::Mean => b.reduce("ReduceMean", &hidden, 1),
            Pooling::Last => b.slice(&hidden, 1, -1, i64::MAX),
            Pooling::Cls => b.slice(&hidden, 1, 0, 1),
        };
        b.graph.value_info.retain(|info| info.name != Layout::HIDDEN_STATES);
        let names = b.graph.node.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
        names.filter(|name| *name == Layout::HIDDEN_STATES).for_each(|name| name.push_str("/unpooled"));
        b.name_last(Layout::HIDDEN_STATES);
        let element = returned
            .filter(|_| layout.logits.is_none())
            .and_then(|output| output.element())
            .unwrap_or(wanted.precision.into());
        b.graph.output.push(ValueInfo::new(
            Layout::HIDDEN_STATES,
            element,
            &["batch_size", "hidden_rows", "hidden_size"],
        ));
    }
    model.graph = b.graph;
    model.graph.prune();
    Ok(())
}

/// Returns the name of the final norm's output.
fn shape_logits(b: &mut Builder, logits: &str, own: Logits, wanted: Logits) -> Result<String> {
    let (products, graph) = (Products::of(&b.graph), &mut b.graph);
    let head = upstream(graph, logits, |node| products.at(node).is_some())
        .context("cannot find the product that makes the logits")?;
    let mut hidden = graph.node[head].input[0].clone();
    if own == Logits::Last {
        let norm = upstream(graph, &hidden, |node| node.op_type.ends_with("Normalization"));
        hidden = graph.node[norm.context("cannot find the final norm")?].out();
    }
    let from_head = graph.node.split_off(head);
    // Shapes that were stored for the head's values may no longer hold.
    graph.value_info.retain(|info| !from_head.iter().any(|node| node.output.contains(&info.name)));
    let head_input = if wanted == Logits::Last { b.slice(&hidden, 1, -1, i64::MAX) } else { hidden.clone() };
    let head = b.graph.node.len();
    b.graph.node.extend(from_head);
    b.graph.node[head].input[0] = head_input;

    b.graph.output.retain(|output| output.name != logits || wanted != Logits::None);
    for output in b.graph.output.iter_mut().filter(|output| output.name == logits) {
        let rows = output.r#type.as_mut().and_then(|r#type| r#type.tensor.as_mut()?.shape.as_mut()?.dim.get_mut(1));
        // GenAI knows a pruned head by this 1.
        let is_last = wanted == Logits::Last;
        rows.into_iter().for_each(|rows| {
            *rows = Dim { value: is_last.then_some(1), param: (!is_last).then(|| "logit_rows".into()) }
        });
    }
    Ok(hidden)
}
