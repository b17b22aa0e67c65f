//! Changes to a graph that work on fixtures and on users' models alike.

mod blocks;
mod fused;
mod layers;
mod outputs;
mod precision;
mod products;
mod rounding;

pub use blocks::requantize;
pub use fused::{cache_window, is_fused, unfuse};
pub use layers::keep_layers;
pub use outputs::shape_outputs;
pub use precision::{accuracy_level, convert_floats, declared_accuracy_level, set_accuracy_level};
pub use rounding::{Rounding, simulate};

use super::onnx::{Graph, Node};

/// The first node that `is_wanted`, going back from `value` through each node's first computed input.
fn upstream(graph: &Graph, value: &str, is_wanted: impl Fn(&Node) -> bool) -> Option<usize> {
    let before = |index: &usize| {
        graph.node[*index]
            .input
            .iter()
            .filter(|input| !input.is_empty())
            .find_map(|input| graph.producer(input))
            .filter(|earlier| earlier < index)
    };
    std::iter::successors(graph.producer(value), before).find(|index| is_wanted(&graph.node[*index]))
}
