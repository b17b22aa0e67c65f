//! The operator forms of a user's graph, told as the settings that give a fixture the same.

use super::onnx::{Element, Graph, Node};
use crate::terms::*;

#[derive(Clone, Copy)]
pub struct Forms {
    matmul: MatMul,
    bits: usize,
    zero_points: ZeroPoints,
    group_index: bool,
    bias: bool,
    attention: Attention,
    masking: Masking,
    rotary: Rotary,
    rotary_style: RotaryStyle,
    softcap: Option<usize>,
    norm_form: NormForm,
    embedding_table: Table,
}

/// The first node that does all of attention, and its form.
pub fn attention(graph: &Graph) -> Option<(&Node, Attention)> {
    graph.all_nodes().find_map(|node| match &*node.op_type {
        "GroupQueryAttention" => Some((node, Attention::Gqa)),
        "MultiHeadAttention" => Some((node, Attention::Mha)),
        "Attention" if node.domain.is_empty() => Some((node, Attention::Standard)),
        _ => None,
    })
}

fn products(graph: &Graph) -> impl Iterator<Item = &Node> {
    graph.all_nodes().filter(|node| node.op_type == "MatMulNBits")
}

fn is_given(node: &Node, input: usize) -> bool {
    node.input.get(input).is_some_and(|name| !name.is_empty())
}

fn bits(product: &Node) -> usize {
    product.int("bits").unwrap_or(4) as usize
}

impl Forms {
    /// Where widths are mixed, it takes one that is not 4 bits, which is what a provider may lack.
    pub fn rarest(graph: &Graph) -> Self {
        Self::of(graph, products(graph).min_by_key(|product| bits(product) == 4))
    }

    pub fn usual(graph: &Graph) -> Self {
        Self::of(graph, products(graph).next())
    }

    fn of(graph: &Graph, product: Option<&Node>) -> Self {
        let has = |operator: &str| graph.all_nodes().any(|node| node.op_type.starts_with(operator));
        let input = |index: usize| product?.input.get(index).filter(|name| !name.is_empty());
        let attention = attention(graph);
        let attribute = |name: &str| attention?.0.attribute.iter().find(|attribute| attribute.name == name);
        let is_on = |name: &str| attribute(name).is_some_and(|attribute| attribute.i > Some(0));
        let standard_rotary = graph.all_nodes().any(|node| node.op_type == "RotaryEmbedding" && node.domain.is_empty());
        Self {
            matmul: match product {
                Some(_) => MatMul::NBits,
                None if has("DequantizeLinear") => MatMul::Qdq,
                None => MatMul::Dense,
            },
            bits: product.map_or(4, bits),
            zero_points: match input(3).map(|name| graph.weight(name)) {
                None => ZeroPoints::None,
                Some(Some(points)) if points.data_type != Element::U8 as i32 => ZeroPoints::Float,
                Some(_) => ZeroPoints::Packed,
            },
            group_index: input(4).is_some(),
            bias: products(graph).any(|product| is_given(product, 5)),
            attention: attention.map_or(Attention::Plain, |(_, form)| form),
            masking: match attention {
                Some((node, Attention::Gqa)) if is_given(node, 10) => Masking::Bias,
                Some((node, Attention::Mha)) if is_given(node, 4) => Masking::Padding,
                _ if is_on("unidirectional") || is_on("is_causal") => Masking::Causal,
                _ => Masking::Usual,
            },
            rotary: match () {
                () if is_on("do_rotary") => Rotary::Inside,
                () if standard_rotary => Rotary::Standard,
                () => Rotary::Apart,
            },
            rotary_style: if is_on("rotary_interleaved") { RotaryStyle::Interleaved } else { RotaryStyle::Halves },
            softcap: attribute("softcap").and_then(|cap| Some(cap.f? as usize)).filter(|cap| *cap > 0),
            norm_form: match () {
                () if has("RMSNormalization") => NormForm::Standard,
                () if has("Skip") => NormForm::Skip,
                () => NormForm::Apart,
            },
            embedding_table: if has("GatherBlockQuantized") { Table::Quantized } else { Table::Float },
        }
    }

    /// A model that is quantised anew has none of its own layout left.
    pub fn requantized(self) -> Self {
        Self { matmul: MatMul::NBits, bits: 4, zero_points: ZeroPoints::None, group_index: false, ..self }
    }

    pub fn applied_to(self, s: Settings) -> Settings {
        Settings {
            matmul: self.matmul,
            bits: self.bits,
            zero_points: self.zero_points,
            group_index: self.group_index,
            attention: self.attention,
            masking: self.masking,
            rotary: self.rotary,
            rotary_style: self.rotary_style,
            softcap: self.softcap,
            norm_form: self.norm_form,
            embedding_table: self.embedding_table,
            bias: self.bias || s.bias,
            ..s
        }
    }
}
