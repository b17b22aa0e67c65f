//! The parts that every decoder in GenAI's style has, whoever supplies its weights.

use super::{Builder, Element, Node, Tensor, ValueInfo};

pub const MASK: &str = "attention_mask";

impl Builder {
    pub fn declare_tokens(&mut self) {
        for (name, length) in [("input_ids", "sequence_length"), (MASK, "total_sequence_length")] {
            self.graph.input.push(ValueInfo::new(name, Element::I64, &["batch_size", length]));
        }
    }

    /// The names of one layer's past keys and values, and of its present ones.
    pub fn declare_cache(&mut self, layer: usize, float: Element, heads: usize, head_size: usize) -> [[String; 2]; 2] {
        let (heads, size) = (heads.to_string(), head_size.to_string());
        let declare = |ports: &mut Vec<ValueInfo>, prefix: &str, length: &str| {
            let names = ["key", "value"].map(|part| format!("{prefix}.{layer}.{part}"));
            ports.extend(names.iter().map(|name| ValueInfo::new(name, float, &["batch_size", &heads, length, &size])));
            names
        };
        [
            declare(&mut self.graph.input, "past_key_values", "past_sequence_length"),
            declare(&mut self.graph.output, "present", "total_sequence_length"),
        ]
    }

    /// GroupQueryAttention's `seqlens_k` and `total_sequence_length`, and the latter as an i64.
    pub fn lengths_from_mask(&mut self) -> [String; 3] {
        let (axis, one) = (self.ints(&[1]), self.int(1));
        let lengths = self.node("ReduceSum", &[MASK, &axis]).set("keepdims", 0).out();
        let last_positions = self.op("Sub", &[&lengths, &axis]);
        let shape = self.op("Shape", &[MASK]);
        let width = self.node("Gather", &[&shape, &one]).set("axis", 0).out();
        [self.cast(&last_positions, Element::I32), self.cast(&width, Element::I32), width]
    }

    /// The first two of those, with no shape to read and in 32 bits, so that a GPU can compute them all.
    pub fn lengths_from_sum(&mut self) -> [String; 2] {
        let (mask, axis) = (self.cast(MASK, Element::I32), self.ints(&[1]));
        let lengths = self.node("ReduceSum", &[&mask, &axis]).set("keepdims", 0).out();
        let one = self.weight("one", Tensor::integers(Element::I32, &[1], &[1]));
        [self.op("Sub", &[&lengths, &one]), self.node("ReduceMax", &[&lengths]).set("keepdims", 0).out()]
    }

    pub fn gated_silu(&mut self, gate: &str, up: &str) -> String {
        let sigmoid = self.op("Sigmoid", &[gate]);
        let silu = self.op("Mul", &[gate, &sigmoid]);
        self.op("Mul", &[&silu, up])
    }
}

impl Node {
    /// A skip norm's fourth output is the sum that it normalises.
    pub fn also_return_sum(&mut self) -> String {
        self.output.extend([String::new(), String::new(), format!("{}/sum", self.name)]);
        self.output[3].clone()
    }
}
