//! Makes a graph return embeddings, pooled or not, and all, the last or none of its logits.

use anyhow::{Context, Result};

use super::product;
use crate::model::Layout;
use crate::model::onnx::{Builder, Dim, Graph, ModelProto, ValueInfo};
use crate::terms::{Logits, Pooling, Settings};

/// `own` is which rows of logits the graph returns as it is.
pub fn shape_outputs(model: &mut ModelProto, logits: &str, own: Logits, wanted: &Settings) -> Result<()> {
    let graph = &mut model.graph;
    let head = upstream(graph, logits, |index| product(graph, &graph.node[index]).is_some());
    let head = head.context("cannot find the product that makes the logits")?;
    let mut hidden = graph.node[head].input[0].clone();
    if own == Logits::Last {
        let norm = upstream(graph, &hidden, |index| graph.node[index].op_type.contains("Norm"));
        hidden = graph.node[norm.context("cannot find the final norm")?].out();
    }
    let from_head = graph.node.split_off(head);
    // Shapes that were stored for the head's values may no longer hold.
    graph.value_info.retain(|info| !from_head.iter().any(|node| node.output.contains(&info.name)));

    let opset = model.opset();
    let mut b = Builder::new(std::mem::take(&mut model.graph), opset, "/epdiff/outputs");
    let head_input = if wanted.logits == Logits::Last { b.slice(&hidden, 1, -1, i64::MAX) } else { hidden.clone() };
    let head = b.graph.node.len();
    b.graph.node.extend(from_head);
    b.graph.node[head].input[0] = head_input;

    b.graph.output.retain(|output| output.name != logits || wanted.logits != Logits::None);
    for output in b.graph.output.iter_mut().filter(|output| output.name == logits) {
        let rows = output.r#type.as_mut().and_then(|r#type| r#type.tensor.as_mut()?.shape.as_mut()?.dim.get_mut(1));
        rows.into_iter().for_each(|rows| *rows = Dim { value: None, param: Some("logit_rows".into()) });
    }
    if wanted.embeddings {
        add_embeddings(&mut b, &hidden, wanted);
    }
    model.graph = b.graph;
    model.graph.prune();
    Ok(())
}

fn add_embeddings(b: &mut Builder, hidden: &str, wanted: &Settings) {
    match wanted.pooling {
        Pooling::None => b.op("Identity", &[hidden]),
        Pooling::Mean => b.reduce("ReduceMean", hidden, 1),
        Pooling::Last => b.slice(hidden, 1, -1, i64::MAX),
        Pooling::Cls => b.slice(hidden, 1, 0, 1),
    };
    // An export may have an output of this name already, which is not pooled.
    b.graph.output.retain(|output| output.name != Layout::HIDDEN_STATES);
    b.graph.value_info.retain(|info| info.name != Layout::HIDDEN_STATES);
    let names = b.graph.node.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
    names.filter(|name| *name == Layout::HIDDEN_STATES).for_each(|name| name.push_str("/unpooled"));
    b.name_last(Layout::HIDDEN_STATES);
    b.graph.output.push(ValueInfo::new(
        Layout::HIDDEN_STATES,
        wanted.precision.into(),
        &["batch_size", "hidden_rows", "hidden_size"],
    ));
}

/// The first node that `is_wanted`, going back from `value` through each node's first computed input.
fn upstream(graph: &Graph, value: &str, is_wanted: impl Fn(usize) -> bool) -> Option<usize> {
    let before = |index: &usize| {
        graph.node[*index].input.iter().find_map(|input| graph.producer(input)).filter(|earlier| earlier < index)
    };
    std::iter::successors(graph.producer(value), before).find(|index| is_wanted(*index))
}
