//! What each of GenAI's builds says that it does not implement.

use crate::provider::Refusal;
use crate::provider::onnx::refusals as native;
use crate::provider::onnx_rules::{WEBGPU_GROUP_INDEX, WEBGPU_KEY_MASK};
use crate::terms::*;

const LAST_ROW: Refusal = Refusal {
    releases: "<0.14",
    when: |s| s.logits == Logits::Last,
    message: "Got invalid dimensions for output: logits",
    reason: "this release of GenAI takes no head that returns only the last row",
};

const SESSION_OPTION: Refusal = Refusal {
    releases: "<0.10",
    when: |s| !s.prepacking || s.matmul == MatMul::Qdq || s.optimization != Optimization::All,
    message: "Unknown value",
    reason: "this release of GenAI does not pass that session option on",
};

const CHUNKS: Refusal = Refusal {
    releases: "*",
    when: |s| s.prefill_chunk.is_some() || s.invariant == Invariant::Chunked,
    message: "Continuous decoding is not supported",
    reason: "GenAI takes a prompt only whole on this device",
};

pub const CPU: &[Refusal] = &[LAST_ROW, SESSION_OPTION];
pub const CUDA: &[Refusal] = &[LAST_ROW, SESSION_OPTION, native::CAPTURE[0]];
pub const WEBGPU: &[Refusal] =
    &[LAST_ROW, SESSION_OPTION, CHUNKS, native::WEBGPU[0], WEBGPU_GROUP_INDEX, WEBGPU_KEY_MASK];

pub const DML: &[Refusal] = &[
    LAST_ROW,
    SESSION_OPTION,
    CHUNKS,
    native::CAPTURE[0],
    // These releases capture whatever they are told.
    Refusal { releases: "<0.15", when: |_| true, ..native::CAPTURE[0] },
    Refusal {
        releases: "<0.15",
        when: |_| true,
        message: "Graph capture is not supported with past_present_share_buffer",
        reason: "this release of GenAI always captures on DirectML, which needs a shared cache",
    },
];
