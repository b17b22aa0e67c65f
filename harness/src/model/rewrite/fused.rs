//! Takes apart the fused forms that exports for a GPU have and the CPU kernels lack.

use anyhow::{Context, Result, ensure};

use crate::model::onnx::{Builder, ModelProto, Node};

/// GroupQueryAttention's inputs for the gains of an RMS norm over each head of queries and of keys.
const NORM_GAINS: [usize; 2] = [14, 15];
const WINDOWED_CACHE: &str = "sliding_window_cache";

pub fn is_fused(node: &Node) -> bool {
    node.op_type == "GroupQueryAttention" && (has_norms(node) || cache_window(node).is_some())
}

pub fn cache_window(node: &Node) -> Option<usize> {
    node.int("local_window_size").filter(|_| node.int(WINDOWED_CACHE) == Some(1))?.try_into().ok()
}

fn has_norms(node: &Node) -> bool {
    node.input.get(NORM_GAINS[1]).is_some_and(|gain| !gain.is_empty())
}

pub fn unfuse(model: &mut ModelProto) -> Result<()> {
    let (opset, nodes) = (model.opset(), std::mem::take(&mut model.graph.node));
    let mut b = Builder::new(std::mem::take(&mut model.graph), opset, "/epdiff/unfused");
    for mut node in nodes {
        if is_fused(&node) && has_norms(&node) {
            ensure!(
                !node.input[1].is_empty(),
                "norms inside attention with packed queries, keys and values are not supported"
            );
            let epsilon = node
                .attribute
                .iter()
                .find(|attribute| attribute.name == "qk_norm_epsilon")
                .and_then(|attribute| attribute.f)
                .unwrap_or(1e-6);
            for (input, (gain, heads)) in NORM_GAINS.into_iter().zip(["num_heads", "kv_num_heads"]).enumerate() {
                let by_head = b.reshape(
                    &node.input[input],
                    &[0, 0, node.int(heads).context("attention has no count of heads")?, -1],
                );
                let normal = b
                    .node("SimplifiedLayerNormalization", &[&by_head, &node.input[gain]])
                    .set("epsilon", epsilon)
                    .set("axis", -1)
                    .out();
                node.input[input] = b.reshape(&normal, &[0, 0, -1]);
            }
            node.input.truncate(NORM_GAINS[0]);
            // Releases from before these inputs refuse even empty names for them.
            while node.input.pop_if(|input| input.is_empty()).is_some() {}
        }
        node.attribute.retain(|attribute| !["qk_norm_epsilon", WINDOWED_CACHE].contains(&&*attribute.name));
        b.graph.node.push(node);
    }
    model.graph = b.graph;
    Ok(())
}
