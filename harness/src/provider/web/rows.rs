//! The browser's providers, and what each is declared to refuse.

use super::{Api, Web};
use crate::provider::Row;

const WASM: Web = Web {
    api: Api::Wasm,
    ort_name: "CPUExecutionProvider",
    bundle: "ort.wasm.min.mjs",
    build: "ort-wasm-simd-threaded",
    shares_buffer: false,
};

/// `ort.webgpu.min.mjs` was JSEP up to 1.22; `ort.all.min.mjs` is in every release.
const JSEP: Web = Web {
    api: Api::WebGpu,
    ort_name: "JsExecutionProvider",
    bundle: "ort.all.min.mjs",
    build: "ort-wasm-simd-threaded.jsep",
    shares_buffer: false,
};

const WEBGPU: Web = Web {
    api: Api::WebGpu,
    ort_name: "WebGpuExecutionProvider",
    bundle: "ort.webgpu.min.mjs",
    build: "ort-wasm-simd-threaded.asyncify",
    shares_buffer: true,
};

const WEBNN: Web = Web { api: Api::WebNn, ort_name: "WebNNExecutionProvider", ..JSEP };

pub const ROWS: &[Row] = &[
    Row { name: "web-wasm", starter: false, refusals: &[], adapter: &WASM },
    Row { name: "web-jsep", starter: false, refusals: &[], adapter: &JSEP },
    Row { name: "web-webgpu", starter: false, refusals: &[], adapter: &WEBGPU },
    Row { name: "web-webnn", starter: false, refusals: &[], adapter: &WEBNN },
];
