//! What the native providers say that they do not implement. A wrong result is never declared here.

use crate::model::fixture::lowest_opset;
use crate::provider::Refusal;
use crate::provider::onnx_rules::{WEBGPU_GROUP_INDEX, WEBGPU_KEY_MASK};
use crate::terms::*;

/// Any provider may leave a node to these.
#[rustfmt::skip]
pub const CPU_KERNELS: &[Refusal] = &[
    Refusal { releases: "<1.23", when: |s| lowest_opset(s) >= 23, message: "support for domain ai.onnx is till opset",
        reason: "this release has no opset 23" },
    Refusal { releases: "<1.22", when: |s| s.masking == Masking::Bias, message: "has input size 11",
        reason: "GroupQueryAttention takes no bias in this release" },
    Refusal { releases: "<1.23", when: |s| s.embedding_table == Table::Quantized, message: "Unrecognized attribute: bits",
        reason: "GatherBlockQuantized takes no packed bytes in this release" },
    Refusal { releases: "<1.23", when: |s| s.bits == 8, message: "quantization is supported",
        reason: "MatMulNBits does not take 8 bits in this release" },
    Refusal { releases: "<1.27", when: |s| s.bits == 2, message: "quantization is supported",
        reason: "MatMulNBits does not take 2 bits, or not in this layout, in this release" },
    Refusal { releases: ">=1.27, <1.32", when: |s| s.block_size > 256, message: "block_size",
        reason: "MatMulNBits takes blocks of up to 256 in this release" },
    Refusal { releases: "*", when: |s| s.bits == 8 && (s.group_index || s.zero_points == ZeroPoints::Float), message: "supported for unpacked compute",
        reason: "the CPU's 8-bit MatMulNBits takes no g_idx and no float zero points" },
    Refusal { releases: "*", when: |s| s.bits == 8 && s.zero_points == ZeroPoints::Float, message: "does not support 8-bit weights with floating-point zero points",
        reason: "the CPU's 8-bit MatMulNBits takes no g_idx and no float zero points" },
    Refusal { releases: "*", when: |s| s.bits == 2 && s.group_index && s.zero_points == ZeroPoints::Float, message: "g_idx (reorder index) is not supported",
        reason: "the CPU's 2-bit MatMulNBits takes no g_idx with float zero points" },
    Refusal { releases: "*", when: |s| s.fused, message: "k_norm_weight inputs are not supported",
        reason: "the CPU's GroupQueryAttention has no norms inside it" },
    Refusal { releases: "<1.32", when: |s| s.fused, message: "GroupQueryAttention:1) has input size 16",
        reason: "GroupQueryAttention has no norms inside it in this release" },
    Refusal { releases: "<1.32", when: |s| s.fused, message: "Unrecognized attribute: sliding_window_cache",
        reason: "GroupQueryAttention has no windowed cache in this release" },
];

#[rustfmt::skip]
pub const OPENVINO: &[Refusal] = &[
    Refusal { releases: "*", when: |s| s.matmul == MatMul::Qdq && s.scales == Scales::Block && s.block_size > 0 && !s.hidden_size.is_multiple_of(s.block_size),
        message: "DequantizeLinear doesn't support case when dimension", reason: "OpenVINO's DequantizeLinear takes only whole blocks" },
];

#[rustfmt::skip]
pub const CAPTURE: &[Refusal] = &[
    Refusal { releases: "*", when: |s| s.graph_capture, message: "graph capture feature",
        reason: "graph capture needs every node on the provider, and this graph leaves some to the CPU" },
];

#[rustfmt::skip]
pub const STANDARD_OPERATORS_ONLY: &[Refusal] = &[
    Refusal { releases: "*", when: |s| s.matmul != MatMul::Dense, message: Placement::FELL_BACK,
        reason: "the provider has no kernel for products with block-quantised weights" },
];

#[rustfmt::skip]
pub const FIXED_SHAPES_ONLY: &[Refusal] = &[
    Refusal { releases: "*", when: |_| true, message: Placement::FELL_BACK,
        reason: "the provider takes only nodes whose shapes are fixed" },
];

pub const WEBGPU: &[Refusal] = &[
    Refusal { when: |s| s.graph_capture && s.length_from != LengthFrom::Sum, ..CAPTURE[0] },
    WEBGPU_GROUP_INDEX,
    WEBGPU_KEY_MASK,
];
