//! The native providers, and GenAI's builds on top of them.

use super::genai::{self, GenAi};
use super::{Append, Capture, Devices, Native, Plugin, ReleasedPlugin, Wheel, refusals};
use crate::digest::Float;
use crate::provider::adapter::Adapter;
use crate::provider::{Refusal, Row};
use crate::terms::Platform;

pub(super) const RUNTIME: Wheel = Wheel { name: "onnxruntime", pinned: "1.32.0" };

const CPU: Native = Native {
    ort_name: "CPU",
    append: Append::Nothing,
    runtime: Some(RUNTIME),
    on_windows: None,
    plugin: None,
    platforms: &[],
    options: &[],
    devices: Devices::Host,
    memory: None,
    must_share: false,
    capture: Capture::Nothing,
    float: |_| Float::F32,
    int8: |_| false,
};

const fn f16_if(narrowed: bool) -> Float {
    if narrowed { Float::F16 } else { Float::F32 }
}

const OPENVINO: Native = Native {
    ort_name: "OpenVINO",
    append: Append::ByName("OpenVINO"),
    runtime: Some(Wheel { name: "onnxruntime-openvino", pinned: "1.24.1" }),
    on_windows: Some(Wheel { name: "openvino", pinned: "2025.4.1" }),
    // At any other precision, a CPU with VNNI quantises activations, which would leave no trial exact.
    options: &[("device_type", "CPU"), ("precision", "ACCURACY")],
    float: |options| {
        let on_npu = options.get("device_type").is_some_and(|device| device.contains("NPU"));
        f16_if(on_npu || options.get("precision") == Some("FP16"))
    },
    int8: |options| options.get("precision").is_some_and(|precision| precision != "ACCURACY"),
    ..CPU
};

const WEBGPU: Native = Native {
    ort_name: "WebGpu",
    append: Append::ByName("WebGPU"),
    runtime: Some(Wheel { name: "onnxruntime-webgpu", pinned: "1.27.0" }),
    plugin: Some(Plugin {
        released: Some(ReleasedPlugin {
            wheel: Wheel { name: "onnxruntime-ep-webgpu", pinned: "0.5.0" },
            library: "onnxruntime_providers_webgpu",
        }),
        registered_as: "epdiff",
    }),
    devices: if cfg!(target_os = "linux") { Devices::Vulkan } else { Devices::Listed },
    memory: Some("WebGPU_Buffer"),
    capture: Capture::Option("enableGraphCapture"),
    ..CPU
};

const CUDA: Native = Native {
    ort_name: "CUDA",
    append: Append::Cuda,
    runtime: Some(Wheel { name: "onnxruntime-gpu", pinned: "1.32.0" }),
    // TF32 is the provider's default, but would leave no trial exact.
    options: &[("use_tf32", "0")],
    devices: Devices::Cuda,
    memory: Some("Cuda"),
    capture: Capture::Option("enable_cuda_graph"),
    float: |options| f16_if(options.get("use_tf32") == Some("1")),
    ..CPU
};

const TENSORRT: Native = Native {
    ort_name: "Tensorrt",
    append: Append::TensorRt,
    options: &[],
    memory: None,
    capture: Capture::Nothing,
    // No option turns its TF32 off.
    float: |options| if options.get("trt_bf16_enable") == Some("1") { Float::Bf16 } else { Float::F16 },
    int8: |options| options.get("trt_int8_enable") == Some("1"),
    ..CUDA
};

const DML: Native = Native {
    ort_name: "Dml",
    // The calls that are named for DirectML take no options.
    append: Append::ByName("DML"),
    runtime: Some(Wheel { name: "onnxruntime-directml", pinned: "1.24.4" }),
    platforms: &[Platform::Windows, Platform::WindowsArm],
    devices: Devices::DirectX,
    memory: Some("DML"),
    must_share: true,
    capture: Capture::SessionEntry("ep.dml.enable_graph_capture"),
    ..CPU
};

const COREML: Native = Native {
    ort_name: "CoreML",
    append: Append::ByName("CoreML"),
    platforms: &[Platform::Mac, Platform::MacIntel],
    options: &[("ModelFormat", "MLProgram")],
    devices: Devices::Listed,
    float: |options| f16_if(options.get("MLComputeUnits") != Some("CPUOnly")),
    ..CPU
};

const QNN: Native = Native {
    ort_name: "QNN",
    append: Append::ByName("QNN"),
    runtime: Some(Wheel { name: "onnxruntime-qnn", pinned: "1.24.4" }),
    plugin: Some(Plugin {
        released: Some(ReleasedPlugin {
            wheel: Wheel { name: "onnxruntime-qnn", pinned: "2.9.0" },
            library: "onnxruntime_providers_qnn",
        }),
        registered_as: "QNNExecutionProvider",
    }),
    options: &[("backend_type", "htp")],
    devices: Devices::Listed,
    float: |options| f16_if(options.get("backend_type") != Some("cpu")),
    ..CPU
};

const XNNPACK: Native = Native { ort_name: "Xnnpack", append: Append::ByName("XNNPACK"), runtime: None, ..CPU };

const PLUGIN: Native = Native {
    ort_name: "Plugin",
    runtime: None,
    plugin: Some(Plugin { released: None, registered_as: "PluginExecutionProvider" }),
    devices: Devices::Listed,
    ..CPU
};

const GENAI: Wheel = Wheel { name: "onnxruntime-genai", pinned: "0.18.0" };
const GENAI_CUDA: Wheel = Wheel { name: "onnxruntime-genai-cuda", pinned: "0.18.0" };
const GENAI_DML: Wheel = Wheel { name: "onnxruntime-genai-directml", pinned: "0.14.1" };

const fn starter(name: &'static str, adapter: &'static dyn Adapter, refusals: &'static [Refusal]) -> Row {
    Row { name, starter: true, refusals, adapter }
}

const fn row(name: &'static str, adapter: &'static dyn Adapter, refusals: &'static [Refusal]) -> Row {
    Row { name, starter: false, refusals, adapter }
}

pub const ROWS: &[Row] = &[
    starter("cpu", &CPU, &[]),
    starter("openvino", &OPENVINO, refusals::OPENVINO),
    starter("webgpu", &WEBGPU, refusals::WEBGPU),
    row("cuda", &CUDA, refusals::CAPTURE),
    row("tensorrt", &TENSORRT, refusals::STANDARD_OPERATORS_ONLY),
    row("dml", &DML, refusals::CAPTURE),
    row("coreml", &COREML, refusals::STANDARD_OPERATORS_ONLY),
    row("qnn", &QNN, refusals::FIXED_SHAPES_ONLY),
    row("xnnpack", &XNNPACK, refusals::STANDARD_OPERATORS_ONLY),
    row("plugin", &PLUGIN, &[]),
    row("genai-cpu", &GenAi { native: &CPU, wheel: GENAI, named: None }, genai::refusals::CPU),
    row("genai-webgpu", &GenAi { native: &WEBGPU, wheel: GENAI, named: Some("WebGPU") }, genai::refusals::WEBGPU),
    row("genai-cuda", &GenAi { native: &CUDA, wheel: GENAI_CUDA, named: Some("cuda") }, genai::refusals::CUDA),
    row("genai-dml", &GenAi { native: &DML, wheel: GENAI_DML, named: Some("dml") }, genai::refusals::DML),
];
