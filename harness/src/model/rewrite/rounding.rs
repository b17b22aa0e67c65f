//! Adds the rounding of a narrower type to an f32 graph. How far that moves the output is the
//! source of every budget, so no budget depends on a kernel that is being judged.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::products::{Product, Products, Storage};
use crate::model::onnx::{Builder, Element, ModelProto, Node};
use crate::terms::Placement;

/// A sum in f16 rounds once in this many terms.
const DENSE_TERMS: f32 = 5.0;
const QUANTIZED_TERMS: f32 = 32.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rounding {
    /// Keeps this many bits after each product, attention, norm and activation.
    Float { bits: i32 },
    /// Quantises the input of each quantised product to this many levels either side of zero.
    Int8 { levels: i32 },
}

impl Rounding {
    /// Finer than f16's 11 bits, so that the error stays linear and can be scaled.
    pub const FLOAT: [Self; 3] = [Self::Float { bits: 14 }, Self::Float { bits: 15 }, Self::Float { bits: 16 }];
    pub const INT8: [Self; 3] = [Self::Int8 { levels: 127 }, Self::Int8 { levels: 126 }, Self::Int8 { levels: 125 }];

    /// How many times a quantised product's rounding error a dense one has.
    pub fn dense_over_quantized() -> f32 {
        (QUANTIZED_TERMS / DENSE_TERMS).sqrt()
    }

    /// Scales this simulation's error to that of the type that it stands for.
    pub fn weight(self) -> f32 {
        match self {
            Self::Float { bits } => 2f32.powi(bits - 11),
            Self::Int8 { .. } => 1.0,
        }
    }
}

pub fn simulate(model: &mut ModelProto, rounding: Rounding) -> Result<()> {
    let (opset, products, mut graphs) = (model.opset(), Products::of(&model.graph), 0);
    model.graph.edit_all(&mut |graph| {
        graphs += 1;

        let nodes = std::mem::take(&mut graph.node);
        let mut b = Builder::new(std::mem::take(graph), opset, &format!("/epdiff/rounding{graphs}"));
        for mut node in nodes {
            match (rounding, products.at(&node)) {
                (Rounding::Int8 { levels }, _) if node.op_type == "DynamicQuantizeLinear" => {
                    // Such a graph is already int8 in its reference. Providers differ by which roundings
                    // flip, so a nudge in f16's last bits stands for them.
                    node.input[0] = round(&mut b, &node.input[0], 11 + 127 - levels, 1.0);
                    b.graph.node.push(node);
                }
                (Rounding::Float { bits }, product) => round_outputs(&mut b, node, product, bits),
                (Rounding::Int8 { levels }, product) => {
                    if let Some(Product { depth, storage: Storage::Quantized | Storage::Dequantized }) = product {
                        node.input[0] = quantize(&mut b, &node.input[0], depth, levels);
                    }
                    b.graph.node.push(node);
                }
            }
        }
        *graph = b.graph;
        Ok(())
    })
}

fn round_outputs(b: &mut Builder, mut node: Node, product: Option<Product>, bits: i32) {
    let rounds = Placement::is_heavy(&node.op_type) && !node.op_type.contains("Integer")
        || ["Norm", "Gelu", "Sigmoid", "Tanh", "Softmax", "Erf"].iter().any(|part| node.op_type.contains(part));
    // A GPU may sum a product in f16, which rounds once for each few terms and not only at the end.
    let gain = product.map_or(1.0, |product| {
        (product.depth as f32 / if product.storage == Storage::Float { DENSE_TERMS } else { QUANTIZED_TERMS })
            .sqrt()
            .max(1.0)
    });
    // A skip norm's fourth output is the residual stream.
    let rounded = if node.op_type.starts_with("Skip") { &[0, 3][..] } else { &[0] };
    let mut names = Vec::new();
    for (index, output) in node.output.iter_mut().enumerate() {
        if rounds && rounded.contains(&index) && !output.is_empty() {
            names.push((output.clone(), format!("{output}/exact")));
            output.push_str("/exact");
        }
    }
    b.graph.node.push(node);
    for (name, exact) in names {
        round(b, &exact, bits, gain);
        b.name_last(&name);
    }
}

/// Adds `gain` times the error of keeping `bits` bits.
fn round(b: &mut Builder, exact: &str, bits: i32, gain: f32) -> String {
    // Veltkamp's split: with c = y * (2^(24 - bits) + 1), c - (c - y) is y rounded.
    let [splitter, gain] = [2f32.powi(24 - bits) + 1.0, gain].map(|constant| b.float(Element::F32, constant));
    let c = b.op("Mul", &[exact, &splitter]);
    let rest = b.op("Sub", &[&c, exact]);
    let rounded = b.op("Sub", &[&c, &rest]);
    let error = b.op("Sub", &[&rounded, exact]);
    let error = b.op("Mul", &[&error, &gain]);
    b.op("Add", &[exact, &error])
}

/// In blocks of 128, the widest that kernels use; a row that those do not divide is one block.
fn quantize(b: &mut Builder, input: &str, depth: usize, levels: i32) -> String {
    let block = [128, 64].into_iter().find(|block| depth.is_multiple_of(*block)).unwrap_or(depth);
    let [levels, tiny] = [levels as f32, 1e-30].map(|constant| b.float(Element::F32, constant));
    let blocks = b.reshape(input, &[-1, block as i64]);
    let sizes = b.op("Abs", &[&blocks]);
    let largest = b.reduce("ReduceMax", &sizes, 1);
    let largest = b.op("Add", &[&largest, &tiny]);
    let step = b.op("Div", &[&largest, &levels]);
    let steps = b.op("Div", &[&blocks, &step]);
    let steps = b.op("Round", &[&steps]);
    let quantized = b.op("Mul", &[&steps, &step]);
    let shape = b.op("Shape", &[input]);
    b.op("Reshape", &[&quantized, &shape])
}
