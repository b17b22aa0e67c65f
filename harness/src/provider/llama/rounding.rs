//! Adds the rounding of a narrower type to an f32 pass on the CPU, node by node, as
//! `model::Rounding` describes it. The budgets of a user's GGUF come from this.

use std::collections::HashSet;

use super::tensor::Tensor;
use crate::model::Rounding;
use crate::model::gguf::Header;

/// Parts of the names of the operators, other than products, whose results a narrower type would round.
const ROUNDED: [&str; 7] = ["NORM", "SOFT_MAX", "GLU", "SILU", "GELU", "SIGMOID", "TANH"];

#[derive(Clone)]
pub struct Simulation {
    rounding: Rounding,
    /// The names of the weights that are quantised in the user's file.
    quantized: HashSet<String>,
    /// A product's input as it was, since other nodes read it too.
    saved: Vec<f32>,
}

impl Simulation {
    pub fn new(rounding: Rounding, original: &Header) -> Self {
        let quantized = original.tensors.iter().filter(|tensor| tensor.element.is_quantized());
        Self { rounding, quantized: quantized.map(|tensor| tensor.name.clone()).collect(), saved: Vec::new() }
    }

    pub fn before(&mut self, node: Tensor) {
        if let (Rounding::Int8 { levels }, Some(input)) = (self.rounding, self.quantized_input(node)) {
            input.edit(|values| {
                self.saved = values.to_vec();
                quantize(values, input.row_length(), levels);
            });
        }
    }

    pub fn after(&mut self, node: Tensor) {
        match self.rounding {
            Rounding::Int8 { .. } => {
                if let Some(input) = self.quantized_input(node) {
                    input.edit(|values| values.copy_from_slice(&self.saved));
                }
            }
            Rounding::Float { bits } => {
                if let Some(gain) = gain(node) {
                    node.edit(|values| round(values, bits, gain));
                }
            }
        }
    }

    fn quantized_input<'a>(&self, node: Tensor<'a>) -> Option<Tensor<'a>> {
        weights(node).filter(|weights| self.quantized.contains(weights.name())).and(node.source(1))
    }
}

/// The matrix of a product, unless that is one of attention's.
fn weights(node: Tensor) -> Option<Tensor> {
    node.source(0).filter(|source| node.operator().starts_with("MUL_MAT") && source.name().ends_with(".weight"))
}

/// How many roundings' worth of error a node's result gets, if any.
fn gain(node: Tensor) -> Option<f32> {
    let operator = node.operator();
    let rounded = operator.starts_with("MUL_MAT") || ROUNDED.iter().any(|part| operator.contains(part));
    // A product may be summed in f16. This is the gain of a fixture's, so that one `Arithmetic` serves both.
    rounded.then(|| weights(node).map_or(1.0, |weights| (weights.row_length() as f32 / 32.0).sqrt().max(1.0)))
}

fn round(values: &mut [f32], bits: i32, gain: f32) {
    let splitter = 2f32.powi(24 - bits) + 1.0;
    for value in values {
        // Veltkamp's split.
        let scaled = *value * splitter;
        if scaled.is_finite() {
            *value += gain * (scaled - (scaled - *value) - *value);
        }
    }
}

/// In the widest blocks that ggml may use on such a row: 256 for the K types, else 32.
fn quantize(values: &mut [f32], row_length: usize, levels: i32) {
    for block in values.chunks_mut(if row_length.is_multiple_of(256) { 256 } else { 32 }) {
        let step = block.iter().fold(1e-30, |largest: f32, value| largest.max(value.abs())) / levels as f32;
        block.iter_mut().for_each(|value| *value = (*value / step).round() * step);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_to_11_bits_is_f16s() {
        let mut values = [0.1, -1234.567, 3.0];
        let expected = values.map(|value| half::f16::from_f32(value).to_f32());
        round(&mut values, 11, 1.0);
        assert_eq!(values, expected);
    }

    #[test]
    fn each_block_is_quantised_by_its_own_largest_value() {
        let mut values = [0.0; 96];
        (values[0], values[1], values[32]) = (127.0, 0.4, 0.4);
        quantize(&mut values, 96, 127);
        assert_eq!((values[0], values[1], values[64]), (127.0, 0.0, 0.0));
        assert!((values[32] - 0.4).abs() < 1e-6);
    }
}
