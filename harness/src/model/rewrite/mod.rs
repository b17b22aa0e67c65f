//! Changes to a graph that work on fixtures and on users' models alike.

mod outputs;
mod precision;
mod rounding;

pub use outputs::shape_outputs;
pub use precision::{accuracy_level, set_accuracy_level, widen};
pub use rounding::{Rounding, simulate};

use super::onnx::{Graph, Node};

/// A product with stored weights.
struct Product {
    /// The length of each dot product.
    depth: usize,
    storage: Storage,
}

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Float,
    Quantized,
    /// A fixture's quantised weights, multiplied out. They are simulated as if they still were quantised.
    Dequantized,
}

fn product(graph: &Graph, node: &Node) -> Option<Product> {
    match &*node.op_type {
        "MatMulNBits" => Some(Product { depth: node.int("K")? as usize, storage: Storage::Quantized }),
        "MatMul" | "Gemm" => {
            let source = graph.producer(node.input.get(1)?).map(|index| &graph.node[index]);
            let weights = graph.weight(source.map_or(node.input.get(1), |source| source.input.first())?)?;
            let transposed =
                node.int("transB") == Some(1) || source.is_some_and(|source| source.op_type == "Transpose");
            let storage = match source {
                Some(source) if source.op_type == "DequantizeLinear" => Storage::Quantized,
                _ if weights.name.contains(super::fixture::DEQUANTIZED) => Storage::Dequantized,
                _ => Storage::Float,
            };
            Some(Product { depth: *weights.dims.get(usize::from(transposed))? as usize, storage })
        }
        _ => None,
    }
}
