//! The options that each execution provider takes, and how it wants them spelled.

use super::value::SettingValue;
use super::{provider_name, unknown};

/// Written before a key that is newer than these tables, to pass it and its value on as they are.
pub const FORCE: char = '+';

struct Table {
    provider: &'static str,
    /// How it spells false and true. Each provider refuses the other's spelling.
    booleans: [&'static str; 2],
    flags: &'static [&'static str],
    others: &'static [&'static str],
}

const DIGITS: [&str; 2] = ["0", "1"];
const WORDS: [&str; 2] = ["false", "true"];

#[rustfmt::skip]
const TABLES: &[Table] = &[
    Table { provider: "dml", booleans: WORDS,
        flags: &["disable_metacommands"],
        others: &["device_id", "performance_preference", "device_filter"] },
    Table { provider: "cuda", booleans: DIGITS,
        flags: &["use_tf32", "enable_cuda_graph", "enable_skip_layer_norm_strict_mode", "prefer_nhwc"],
        others: &["device_id", "sdpa_kernel", "gpu_mem_limit", "arena_extend_strategy", "cudnn_conv_algo_search"] },
    Table { provider: "tensorrt", booleans: DIGITS,
        flags: &["trt_fp16_enable", "trt_bf16_enable", "trt_int8_enable", "trt_engine_cache_enable", "trt_layer_norm_fp32_fallback"],
        others: &["device_id", "trt_engine_cache_path", "trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes"] },
    Table { provider: "webgpu", booleans: DIGITS,
        flags: &["enableGraphCapture", "enableInt64", "enableMatmulFp32Accumulation"],
        others: &["validationMode", "preferredLayout", "powerPreference", "dawnBackendType", "deviceId", "adapterIndex", "forceCpuNodeNames",
            "storageBufferCacheMode", "uniformBufferCacheMode", "queryResolveBufferCacheMode", "defaultBufferCacheMode"] },
    Table { provider: "web-webgpu", booleans: WORDS,
        flags: &["enableMatmulFp32Accumulation"],
        others: &["validationMode", "preferredLayout", "forceCpuNodeNames",
            "storageBufferCacheMode", "uniformBufferCacheMode", "queryResolveBufferCacheMode", "defaultBufferCacheMode"] },
    Table { provider: "web-jsep", booleans: WORDS, flags: &[], others: &["preferredLayout"] },
    Table { provider: "openvino", booleans: WORDS,
        flags: &["disable_dynamic_shapes", "enable_qdq_optimizer", "enable_causallm"],
        others: &["device_type", "precision", "num_of_threads", "num_streams", "cache_dir", "load_config", "reshape_input"] },
    Table { provider: "coreml", booleans: DIGITS,
        flags: &["RequireStaticInputShapes", "EnableOnSubgraphs", "AllowLowPrecisionAccumulationOnGPU", "ProfileComputePlan"],
        others: &["ModelFormat", "MLComputeUnits", "SpecializationStrategy", "ModelCacheDirectory"] },
    Table { provider: "qnn", booleans: DIGITS,
        flags: &["enable_htp_fp16_precision", "offload_graph_io_quantization"],
        others: &["backend_type", "backend_path", "htp_performance_mode", "soc_model", "htp_arch", "vtcm_mb"] },
    Table { provider: "xnnpack", booleans: DIGITS, flags: &[], others: &["intra_op_num_threads"] },
];

/// `PROVIDER.KEY`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OptionKey {
    pub provider: &'static str,
    pub key: String,
    /// Set for an option that is on or off.
    booleans: Option<[&'static str; 2]>,
    is_listed: bool,
}

impl OptionKey {
    pub fn new(provider: &str, key: &str) -> Result<Self, String> {
        let table = TABLES.iter().find(|table| table.provider == provider_name(provider));
        let table = table
            .ok_or_else(|| unknown("provider with options", provider, TABLES.iter().map(|table| table.provider)))?;
        let known = table.flags.iter().chain(table.others).copied();
        if !key.starts_with(FORCE) && !known.clone().any(|known| known == key) {
            let kind = format!("option of {}", table.provider);
            return Err(format!("{} (`{FORCE}{key}` passes it on regardless)", unknown(&kind, key, known)));
        }
        let key = key.trim_start_matches(FORCE);
        Ok(Self {
            is_listed: known.clone().any(|known| known == key),
            provider: table.provider,
            key: key.into(),
            booleans: table.flags.contains(&key).then_some(table.booleans),
        })
    }

    /// A value as names and reports show it, however it was written.
    pub fn value(&self, text: &str) -> serde_json::Value {
        self.booleans.map_or(text.into(), |booleans| self.spell(text).is_ok_and(|value| value == booleans[1]).into())
    }

    /// A value as the provider wants it.
    pub fn spell(&self, value: &str) -> Result<String, String> {
        match (self.booleans, value.trim()) {
            (Some(booleans), digit @ ("0" | "1")) => Ok(booleans[usize::from(digit == "1")].into()),
            (Some(booleans), word) => bool::parse(word).map(|on| booleans[usize::from(on)].into()),
            (None, "") => Err("an option's value cannot be empty".into()),
            (None, _) => Ok(value.into()),
        }
    }
}

/// Whether these options let a provider compute an f32 graph in f16. OpenVINO does off the CPU, unless it is told not to.
pub fn options_allow_f16(provider: &str, options: &[(String, String)]) -> bool {
    let value = |name: &str| options.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
    provider == "openvino"
        && value("precision")
            .map_or(value("device_type").is_some_and(|device| device != "CPU"), |precision| precision == "FP16")
}

impl std::fmt::Display for OptionKey {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}{}", self.provider, if self.is_listed { String::new() } else { FORCE.into() }, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn true_is_spelled_as_each_provider_demands() {
        let spell = |provider, key, value| OptionKey::new(provider, key).unwrap().spell(value).unwrap();
        assert_eq!(spell("DmlExecutionProvider", "disable_metacommands", "1"), "true");
        assert_eq!(spell("webgpu", "enableGraphCapture", "true"), "1");
        assert_eq!(spell("webgpu", "+brandNew", "true"), "true");
    }
}
