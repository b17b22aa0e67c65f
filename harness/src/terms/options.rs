//! The options that each execution provider takes, and how it wants them spelled.

use serde::{Deserialize, Serialize};

use super::value::SettingValue;
use super::{provider_name, unknown};

/// Written before a key that is newer than these tables, to pass it and its value on as they are.
pub const FORCE: char = '+';
/// Stands for the provider in the key of a session's config entry.
pub const SESSION: &str = "session";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Table {
    provider: &'static str,
    /// How it spells false and true. Each provider refuses the other's spelling.
    booleans: [&'static str; 2],
    /// Whether it refuses an invalid value for a flag, a choice or a number.
    validates: bool,
    flags: &'static [&'static str],
    /// Choices and numbers.
    checked: &'static [&'static str],
    /// These take any text, or pass over what they do not understand.
    lenient: &'static [&'static str],
    /// These name a file, a folder or a library.
    files: &'static [&'static str],
}

const DIGITS: Table =
    Table { provider: "", booleans: ["0", "1"], validates: true, flags: &[], checked: &[], lenient: &[], files: &[] };
const WORDS: Table = Table { booleans: ["false", "true"], ..DIGITS };

#[rustfmt::skip]
const TABLES: &[Table] = &[
    Table { provider: "dml",
        flags: &["disable_metacommands"],
        checked: &["device_id", "performance_preference", "device_filter"], ..WORDS },
    Table { provider: "cuda",
        flags: &["use_tf32", "enable_cuda_graph", "enable_skip_layer_norm_strict_mode", "prefer_nhwc"],
        checked: &["device_id", "sdpa_kernel", "gpu_mem_limit", "arena_extend_strategy", "cudnn_conv_algo_search"], ..DIGITS },
    Table { provider: "tensorrt",
        flags: &["trt_fp16_enable", "trt_bf16_enable", "trt_int8_enable", "trt_engine_cache_enable", "trt_layer_norm_fp32_fallback"],
        checked: &["device_id"],
        lenient: &["trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes"],
        files: &["trt_engine_cache_path"], ..DIGITS },
    Table { provider: "webgpu",
        flags: &["enableGraphCapture", "enableInt64", "enableMatmulFp32Accumulation"],
        checked: &["validationMode", "preferredLayout", "powerPreference", "dawnBackendType", "deviceId", "adapterIndex",
            "storageBufferCacheMode", "uniformBufferCacheMode", "queryResolveBufferCacheMode", "defaultBufferCacheMode"],
        lenient: &["forceCpuNodeNames"], ..DIGITS },
    Table { provider: "web-webgpu",
        flags: &["enableMatmulFp32Accumulation"],
        checked: &["validationMode", "preferredLayout",
            "storageBufferCacheMode", "uniformBufferCacheMode", "queryResolveBufferCacheMode", "defaultBufferCacheMode"],
        lenient: &["forceCpuNodeNames"], ..WORDS },
    Table { provider: "web-jsep", checked: &["preferredLayout"], ..WORDS },
    Table { provider: "openvino",
        flags: &["disable_dynamic_shapes", "enable_qdq_optimizer", "enable_causallm"],
        checked: &["precision"],
        lenient: &["device_type", "num_of_threads", "num_streams", "reshape_input"],
        files: &["cache_dir", "load_config"], ..WORDS },
    Table { provider: "coreml",
        flags: &["RequireStaticInputShapes", "EnableOnSubgraphs", "AllowLowPrecisionAccumulationOnGPU", "ProfileComputePlan"],
        lenient: &["ModelFormat", "MLComputeUnits", "SpecializationStrategy"],
        files: &["ModelCacheDirectory"], validates: false, ..DIGITS },
    Table { provider: "qnn",
        flags: &["enable_htp_fp16_precision", "offload_graph_io_quantization"],
        lenient: &["backend_type", "htp_performance_mode", "soc_model", "htp_arch", "vtcm_mb"],
        files: &["backend_path"], validates: false, ..DIGITS },
    Table { provider: "xnnpack", checked: &["intra_op_num_threads"], ..DIGITS },
    Table { provider: "plugin", ..DIGITS },
    Table { provider: SESSION,
        flags: &["disable_quant_qdq", "disable_double_qdq_remover", "enable_quant_qdq_cleanup", "set_denormal_as_zero",
            "use_device_allocator_for_initializers", "disable_aot_function_inlining", "strict_shape_type_inference",
            "disable_cpu_ep_fallback", "intra_op.allow_spinning", "x64quantprecision", "optimization.enable_gelu_approximation",
            "mlas.enable_gemm_fastmath_arm64_bfloat16", "mlas.disable_kleidiai", "ep.dml.disable_graph_fusion"],
        lenient: &["dynamic_block_base", "optimization.disable_specified_optimizers"], validates: false, ..DIGITS },
];

/// `PROVIDER.KEY`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OptionKey {
    table: &'static Table,
    pub key: String,
}

impl Table {
    fn keys(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        [self.flags, self.checked, self.lenient, self.files].into_iter().flatten().copied()
    }
}

impl OptionKey {
    /// GenAI's builds take the options of the provider that they run on.
    pub fn new(provider: &str, key: &str) -> Result<Self, String> {
        let table = TABLES.iter().find(|table| table.provider == option_owner(&provider_name(provider)));
        let table = table
            .ok_or_else(|| unknown("provider with options", provider, TABLES.iter().map(|table| table.provider)))?;
        // Nothing is known of a plug-in, so nothing need be forced.
        let is_forced = key.starts_with(FORCE) || table.keys().next().is_none();
        let key = key.trim_start_matches(FORCE);
        let key = if table.provider == SESSION { key.strip_prefix("session.").unwrap_or(key) } else { key };
        if key.is_empty() || !is_forced && !table.keys().any(|known| known == key) {
            let kind = format!("option of {}", table.provider);
            return Err(format!("{} (`{FORCE}{key}` passes it on regardless)", unknown(&kind, key, table.keys())));
        }
        Ok(Self { table, key: key.into() })
    }

    /// Every option in the tables.
    pub fn listed() -> impl Iterator<Item = Self> {
        TABLES.iter().flat_map(|table| table.keys().map(move |key| Self { table, key: key.into() }))
    }

    pub fn provider(&self) -> &'static str {
        self.table.provider
    }

    pub fn is_for(&self, provider: &str) -> bool {
        [SESSION, option_owner(provider)].contains(&self.provider())
    }

    pub fn is_listed(&self) -> bool {
        self.table.keys().any(|known| known == self.key)
    }

    pub fn is_flag(&self) -> bool {
        self.table.flags.contains(&&*self.key)
    }

    /// A key that is newer than the tables may name anything.
    pub fn may_name_a_file(&self) -> bool {
        self.table.files.contains(&&*self.key) || !self.is_listed()
    }

    /// Whether a provider that accepts an invalid value for it cannot have read it.
    pub fn is_validated(&self) -> bool {
        self.table.validates && (self.is_flag() || self.table.checked.contains(&&*self.key) || !self.is_listed())
    }

    /// Whether it turns on graph capture, which needs a feed of its own.
    pub fn captures(&self, value: &str) -> bool {
        ["enableGraphCapture", "enable_cuda_graph"].contains(&&*self.key) && self.value(value) == true
    }

    /// A value as names and reports show it, however it was written.
    pub fn value(&self, text: &str) -> serde_json::Value {
        match self.is_flag() {
            true => self.spell(text).is_ok_and(|value| value == self.table.booleans[1]).into(),
            false => text.into(),
        }
    }

    /// A value as the provider wants it.
    pub fn spell(&self, value: &str) -> Result<String, String> {
        let booleans = self.table.booleans;
        match (self.is_flag(), value.trim()) {
            (true, digit @ ("0" | "1")) => Ok(booleans[usize::from(digit == "1")].into()),
            (true, word) => bool::parse(word).map(|on| booleans[usize::from(on)].into()),
            (false, "") => Err("an option's value cannot be empty".into()),
            (false, _) => Ok(value.into()),
        }
    }
}

fn option_owner(provider: &str) -> &str {
    provider.strip_prefix("genai-").unwrap_or(provider)
}

impl std::fmt::Display for OptionKey {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}{}", self.provider(), if self.is_listed() { String::new() } else { FORCE.into() }, self.key)
    }
}

/// One provider's options, with keys and values as its runtime wants them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    pub provider: Vec<(String, String)>,
    /// The session's config entries.
    pub session: Vec<(String, String)>,
}

impl Options {
    pub fn of(spelled: &[(OptionKey, String)]) -> Self {
        let mut options = Self::default();
        for (OptionKey { table, key }, value) in spelled {
            let is_whole = ["optimization.", "mlas.", "ep."].iter().any(|family| key.starts_with(family));
            match table.provider {
                SESSION if is_whole => options.session.push((key.clone(), value.clone())),
                SESSION => options.session.push((format!("session.{key}"), value.clone())),
                _ => options.provider.push((key.clone(), value.clone())),
            }
        }
        options
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.provider.iter().chain(&self.session).rfind(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn true_is_spelled_as_each_provider_demands() {
        let spell = |provider, key, value| OptionKey::new(provider, key).unwrap().spell(value).unwrap();
        assert_eq!(spell("DmlExecutionProvider", "disable_metacommands", "1"), "true");
        assert_eq!(spell("genai-webgpu", "enableGraphCapture", "true"), "1");
        assert_eq!(spell("webgpu", "+brandNew", "true"), "true");
    }

    #[test]
    fn a_session_entry_gets_its_whole_name_however_it_is_written() {
        let keys = ["disable_quant_qdq", "session.disable_quant_qdq", "mlas.disable_kleidiai"];
        let options = Options::of(&keys.map(|key| (OptionKey::new(SESSION, key).unwrap(), "1".into())));
        let names: Vec<&str> = options.session.iter().map(|(name, _)| &**name).collect();
        assert_eq!(names, ["session.disable_quant_qdq", "session.disable_quant_qdq", "mlas.disable_kleidiai"]);
    }
}
