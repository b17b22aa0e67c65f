//! The native providers.

use super::{Native, Plugin, Wheel, refusals};
use crate::provider::Row;

pub(super) const RUNTIME: Wheel = Wheel { name: "onnxruntime", pinned: "1.32.0" };

const CPU: Native = Native {
    ort_name: "CPU",
    append_as: None,
    runtime: RUNTIME,
    plugin: None,
    options: &[],
    memory: None,
    vulkan: false,
};

pub const ROWS: &[Row] = &[
    Row { name: "cpu", starter: true, refusals: &[], adapter: &CPU },
    Row {
        name: "openvino",
        starter: true,
        refusals: refusals::OPENVINO,
        adapter: &Native {
            ort_name: "OpenVINO",
            append_as: Some("OpenVINO"),
            runtime: Wheel { name: "onnxruntime-openvino", pinned: "1.24.1" },
            options: &[("device_type", "CPU")],
            ..CPU
        },
    },
    Row {
        name: "webgpu",
        starter: true,
        refusals: refusals::WEBGPU,
        adapter: &Native {
            ort_name: "WebGpu",
            append_as: Some("WebGPU"),
            runtime: Wheel { name: "onnxruntime-webgpu", pinned: "1.27.0" },
            plugin: Some(Plugin {
                wheel: Wheel { name: "onnxruntime-ep-webgpu", pinned: "0.5.0" },
                library: "onnxruntime_providers_webgpu",
            }),
            options: &[],
            memory: Some("WebGPU_Buffer"),
            vulkan: true,
        },
    },
];
