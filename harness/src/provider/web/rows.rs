//! The browser's providers, and what each is declared to refuse.

use super::{Api, Web};
use crate::provider::onnx_rules::{WEBGPU_GROUP_INDEX, WEBGPU_KEY_MASK};
use crate::provider::{Refusal, Row};
use crate::terms::*;

const WASM: Web = Web {
    api: Api::Wasm,
    ort_name: "CPUExecutionProvider",
    bundle: "ort.wasm.min.mjs",
    build: "ort-wasm-simd-threaded",
    shares_buffer: false,
    has_int8: true,
};

/// `ort.webgpu.min.mjs` was JSEP up to 1.22; `ort.all.min.mjs` is in every release.
const JSEP: Web = Web {
    api: Api::WebGpu,
    ort_name: "JsExecutionProvider",
    bundle: "ort.all.min.mjs",
    build: "ort-wasm-simd-threaded.jsep",
    shares_buffer: false,
    has_int8: false,
};

const WEBGPU: Web = Web {
    api: Api::WebGpu,
    ort_name: "WebGpuExecutionProvider",
    bundle: "ort.webgpu.min.mjs",
    build: "ort-wasm-simd-threaded.asyncify",
    shares_buffer: true,
    has_int8: true,
};

const WEBNN: Web = Web { api: Api::WebNn, ort_name: "WebNNExecutionProvider", has_int8: true, ..JSEP };

pub const ROWS: &[Row] = &[
    Row { name: "web-wasm", starter: false, refusals: &[], adapter: &WASM },
    Row { name: "web-jsep", starter: false, refusals: JSEP_REFUSALS, adapter: &JSEP },
    Row { name: "web-webgpu", starter: false, refusals: &[WEBGPU_GROUP_INDEX, WEBGPU_KEY_MASK], adapter: &WEBGPU },
    Row { name: "web-webnn", starter: false, refusals: &[], adapter: &WEBNN },
];

/// Before 1.24 the builds cannot catch their own exceptions, and this is all that the page can say.
const UNCAUGHT: &str = "a C++ exception without its message";

/// Any provider may leave a node to these kernels.
pub const WASM_REFUSALS: &[Refusal] = &[
    Refusal {
        releases: "<1.23",
        when: |s| s.matmul == MatMul::NBits && s.bits == 8,
        message: UNCAUGHT,
        reason: "MatMulNBits does not take 8 bits in this release",
    },
    Refusal {
        releases: "<1.24",
        when: |s| s.matmul == MatMul::NBits && s.bits == 2,
        message: UNCAUGHT,
        reason: "MatMulNBits does not take 2 bits in this release",
    },
    Refusal {
        releases: "*",
        when: |s| s.bits == 8 && (s.group_index || s.zero_points == ZeroPoints::Float),
        message: "quantization is supported for unpacked compute",
        reason: "MatMulNBits takes no group index and no float zero points with 8 bits",
    },
    Refusal {
        releases: "*",
        when: |s| s.bits == 2 && s.group_index && s.zero_points == ZeroPoints::Float,
        message: "g_idx (reorder index) is not supported",
        reason: "MatMulNBits takes no group index with 2 bits and float zero points",
    },
    Refusal {
        releases: "*",
        when: |s| s.block_size > 256,
        message: "Only block sizes 16, 32, 64, 128, and 256 are supported",
        reason: "MatMulNBits takes no block above 256",
    },
];

const JSEP_KEY_MASK: &str = "JSEP's MultiHeadAttention takes no mask of its own";

const JSEP_REFUSALS: &[Refusal] = &[
    Refusal {
        releases: "<1.24",
        when: |s| s.matmul == MatMul::NBits && s.bits != 4,
        message: UNCAUGHT,
        reason: "JSEP's MatMulNBits takes only 4 bits in this release",
    },
    Refusal {
        releases: "*",
        when: |s| s.matmul == MatMul::NBits && s.bits != 4,
        message: "4b quantization is supported",
        reason: "JSEP's MatMulNBits does not take this many bits",
    },
    Refusal {
        releases: "*",
        when: |s| s.matmul == MatMul::NBits && (s.bias || s.focus.is_some() || s.group_index),
        message: "MatMulNBits requires 3 or 4 inputs",
        reason: "JSEP's MatMulNBits takes no bias and no group index",
    },
    Refusal {
        releases: "*",
        when: |s| s.zero_points == ZeroPoints::Float,
        message: "zeroPoints input size error",
        reason: "JSEP's MatMulNBits takes only packed zero points",
    },
    Refusal {
        releases: "*",
        when: |s| s.attention == Attention::Mha,
        message: "Expect \"attention_bias\" shape",
        reason: "JSEP's MultiHeadAttention takes no mask that is shared by the heads",
    },
    Refusal { message: "Mask not supported", reason: JSEP_KEY_MASK, ..WEBGPU_KEY_MASK },
    Refusal { message: "Input \"key_padding_mask\" shape shall be", reason: JSEP_KEY_MASK, ..WEBGPU_KEY_MASK },
    Refusal {
        releases: "*",
        when: |s| s.attention == Attention::Gqa && s.softcap.is_some(),
        message: "Softcap is not supported",
        reason: "JSEP's GroupQueryAttention has no soft cap",
    },
    Refusal {
        releases: "*",
        when: |s| s.rotary == Rotary::Inside && s.rotary_style == RotaryStyle::Interleaved,
        message: "Rotary interleaved is not supported",
        reason: "JSEP's GroupQueryAttention has no interleaved rotary",
    },
    Refusal {
        releases: "<1.22",
        when: |s| s.rotary == Rotary::Inside,
        message: "do_rotary attribute is not supported",
        reason: "JSEP's GroupQueryAttention has no rotary in this release",
    },
    Refusal {
        releases: "<1.21",
        when: |s| s.attention == Attention::Gqa,
        message: "ConcatPastNew has zero-sized tensor",
        reason: "JSEP's GroupQueryAttention takes no empty past in this release",
    },
];
