//! Finds the products with stored weights in a graph, wherever it keeps those.

use std::collections::HashMap;

use crate::model::fixture::DEQUANTIZED;
use crate::model::onnx::{Graph, Node};

pub struct Product {
    /// The length of each dot product.
    pub depth: usize,
    pub storage: Storage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Float,
    Quantized,
    /// A fixture's quantised weights, multiplied out. They are simulated as if they still were quantised.
    Dequantized,
}

/// The shape and storage of each value that is a stored weight, or one operator away from one.
pub struct Products(HashMap<String, (Vec<i64>, Storage)>);

impl Products {
    pub fn of(graph: &Graph) -> Self {
        let stored = graph.with_subgraphs().into_iter().flat_map(|graph| &graph.initializer);
        let storage = |name: &str| if name.contains(DEQUANTIZED) { Storage::Dequantized } else { Storage::Float };
        let mut weights: HashMap<_, _> =
            stored.map(|tensor| (tensor.name.clone(), (tensor.dims.clone(), storage(&tensor.name)))).collect();
        for node in graph.all_nodes().filter(|node| !node.output.is_empty()) {
            let Some((dims, storage)) = node.input.first().and_then(|input| weights.get(input)).cloned() else {
                continue;
            };
            match &*node.op_type {
                "Transpose" => weights.insert(node.out(), (dims.into_iter().rev().collect(), storage)),
                "DequantizeLinear" => weights.insert(node.out(), (dims, Storage::Quantized)),
                "Cast" | "Identity" => weights.insert(node.out(), (dims, storage)),
                _ => None,
            };
        }
        Self(weights)
    }

    pub fn at(&self, node: &Node) -> Option<Product> {
        match &*node.op_type {
            "MatMulNBits" => Some(Product { depth: node.int("K")? as usize, storage: Storage::Quantized }),
            "MatMul" | "Gemm" => {
                let (dims, storage) = self.0.get(node.input.get(1)?)?;
                Some(Product {
                    depth: *dims.get(usize::from(node.int("transB") == Some(1)))? as usize,
                    storage: *storage,
                })
            }
            _ => None,
        }
    }
}
