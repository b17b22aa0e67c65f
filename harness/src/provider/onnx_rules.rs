//! What holds for ONNX Runtime wherever it runs: natively, under GenAI and in a browser.

use anyhow::{Result, ensure};

use super::Refusal;
use crate::digest::{Arithmetic, Float};
use crate::model::{Basis, Rounding};
use crate::terms::*;

pub(super) const OLDEST: semver::Version = semver::Version::new(1, 20, 0);

pub(super) const WEBGPU_GROUP_INDEX: Refusal = Refusal {
    releases: "*",
    when: |s| s.group_index,
    message: "group_idx as input is not supported yet",
    reason: "WebGPU's MatMulNBits takes no group index",
};

pub(super) const WEBGPU_KEY_MASK: Refusal = Refusal {
    releases: "*",
    when: |s| s.attention == Attention::Mha && matches!(s.masking, Masking::Boolean | Masking::Padding),
    message: "`key_padding_mask` not implemented",
    reason: "WebGPU's MultiHeadAttention takes no mask of its own, only a bias",
};

pub(super) fn check_release(version: &str) -> Result<()> {
    let supported = release_number(version).is_some_and(|version| version >= OLDEST);
    ensure!(supported, "ONNX Runtime {version} is too old; the oldest that epdiff supports is {OLDEST}");
    Ok(())
}

/// What the ONNX operators' specifications allow for these settings, on a provider that takes
/// accuracy levels 2 and 3 as f32, as the CPU and WebGPU kernels do.
pub(super) fn onnx_arithmetic(basis: &Basis, s: &Settings, options: &Options) -> Arithmetic {
    let is_on = |entry| options.get(entry) == Some("1");
    let dense = s.matmul != MatMul::NBits && matches!(basis, Basis::Fixture(_));
    Arithmetic {
        float: match s.precision {
            _ if is_on("mlas.enable_gemm_fastmath_arm64_bfloat16") && cfg!(target_arch = "aarch64") => Float::Bf16,
            Precision::F32 if !is_on("optimization.enable_gelu_approximation") => Float::F32,
            _ => Float::F16,
        },
        int8: s.accuracy_level == 4 && s.matmul != MatMul::Dense,
        // A fixture's noise is simulated on MatMulNBits, and a dense product rounds its sum more often.
        scale: if dense { Rounding::dense_over_quantized() } else { 1.0 },
        floor: 0.0,
    }
}

/// The config entries of an ONNX Runtime session: what the settings need, and then the user's own.
pub(super) fn session_entries(s: &Settings, options: &Options) -> Vec<(String, String)> {
    let needed = [
        (!s.prepacking).then(|| ("session.disable_prepacking", "1".to_owned())),
        // Left alone, the fusion of DequantizeLinear and MatMul would always choose level 4.
        Some(("session.qdq_matmulnbits_accuracy_level", s.accuracy_level.max(1).to_string())),
    ];
    needed.into_iter().flatten().map(|(key, value)| (key.into(), value)).chain(options.session.clone()).collect()
}

/// A GGUF, or the first setting that is an argument of llama.cpp's API, as a reason to skip other runtimes.
pub(super) fn llama_only(basis: &Basis, settings: &Settings) -> Option<String> {
    if matches!(basis, Basis::Gguf { .. }) {
        return Some("only llama.cpp runs a GGUF".into());
    }
    let defaults = Settings::default();
    let setting = settings.differences(&defaults).find(|setting| setting.scope == Scope::Llama)?;
    Some(format!("{} is a setting of llama.cpp", setting.name))
}
