//! The llama.cpp providers, and what they are declared to refuse.

use super::{Backend, Kind};
use crate::provider::{Refusal, Row};
use crate::terms::KvType;

const REFUSALS: &[Refusal] = &[
    Refusal {
        releases: "*",
        when: |s| s.kv_type == Some(KvType::Q8) && !s.flash_attention,
        message: "requires flash_attn",
        reason: "llama.cpp takes a quantised cache only with flash attention",
    },
    Refusal {
        releases: "*",
        when: |s| s.kv_type == Some(KvType::Q8),
        message: "does not divide n_embd_head",
        reason: "a q8_0 cache needs heads of whole blocks of 32",
    },
];

const fn row(name: &'static str, backend: &'static Backend) -> Row {
    Row { name, starter: false, refusals: REFUSALS, adapter: backend }
}

const fn other(library: &'static str, registered_as: &'static [&'static str]) -> Backend {
    Backend { registered_as, library, kind: Kind::Other }
}

pub const ROWS: &[Row] = &[
    row("llama-cpu", &Backend { registered_as: &["CPU"], library: "cpu", kind: Kind::Cpu }),
    row("llama-vulkan", &Backend { registered_as: &["Vulkan"], library: "vulkan", kind: Kind::Vulkan }),
    row("llama-cuda", &other("cuda", &["CUDA"])),
    row("llama-metal", &other("metal", &["Metal", "MTL"])),
    row("llama-hip", &other("hip", &["ROCm"])),
    row("llama-sycl", &other("sycl", &["SYCL"])),
    row("llama-opencl", &other("opencl", &["OpenCL"])),
    row("llama-musa", &other("musa", &["MUSA"])),
    row("llama-cann", &other("cann", &["CANN"])),
    row("llama-hexagon", &other("hexagon", &["HTP"])),
    row("llama-openvino", &other("openvino", &["OPENVINO"])),
    row("llama-webgpu", &other("webgpu", &["WebGPU"])),
];
