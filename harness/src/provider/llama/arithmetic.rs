//! The arithmetic that ggml's kernels use, as their source shows it, for each choice of settings.

use super::{Kind, cache_type};
use crate::digest::{Arithmetic, Float};
use crate::model::{Basis, Rounding};
use crate::terms::*;

/// The most that rounding to f32 changes a number, relative to it.
const F32_ROUNDING: f32 = f32::EPSILON / 2.0;
/// The RMS of the same for f16.
const F16_ROUNDING: f32 = 2e-4;

pub fn declared(kind: Kind, basis: &Basis, s: &Settings) -> Arithmetic {
    let is_fixture = matches!(basis, Basis::Fixture(_));
    let is_encoder = *basis == Basis::Fixture(Family::Bert);
    let quantized = s.accuracy_level == 4 && s.matmul != MatMul::Dense;
    // The CPU rounds a product's input to the type of its weights. GPUs multiply batches in f16 or TF32
    // whatever the weights are.
    let narrow_products = s.precision == Precision::F16 || kind != Kind::Cpu;
    // Flash attention takes its keys and values in f16, and an encoder's GELU is the tanh form, from an f16 table.
    let narrow_elsewhere = cache_type(s) != KvType::F32 || s.flash_attention || is_encoder;
    let float = match basis {
        Basis::Gguf { bf16: true, .. } if s.precision == Precision::F16 => Float::Bf16,
        // A user's model has int8 noise only for its quantised products, and bf16 has q8_0's eight bits.
        Basis::Gguf { .. } if cache_type(s) == KvType::Q8 => Float::Bf16,
        _ if narrow_products || narrow_elsewhere => Float::F16,
        _ => Float::F32,
    };
    // Noise is simulated with a sum that rounds once in 32 terms. The CPU's vector lanes round no more
    // often than that, but a GPU's tiles do so as a dense product's.
    let sums = if kind == Kind::Cpu { 1.0 } else { Rounding::dense_over_quantized() };
    // Nothing is summed in eight bits: they cost one rounding, or else f16's sums are the larger error.
    let one_rounding = (32.0 / s.hidden_size as f32).sqrt().min(1.0);
    let scale = if float == Float::Bf16 { one_rounding.max(sums / 8.0) } else { sums };

    let length = s.total_length() as f32;
    // RoPE's angles are f32, and the largest is as many radians as there are tokens. Each is the last one times
    // a rounded factor, and a wider head takes more such steps before its angles grow small.
    let angles = length * F32_ROUNDING * (s.head_size as f32 / 64.0).max(1.0);
    // The CPU's flash attention adds each key's share to a sum in f16, and Vulkan's each tile's.
    let running_sum = if s.flash_attention { length.sqrt() * F16_ROUNDING } else { 0.0 };
    Arithmetic {
        float,
        int8: quantized || is_fixture && cache_type(s) == KvType::Q8,
        scale,
        floor: angles.max(running_sum),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class(kind: Kind, settings: Settings) -> String {
        declared(kind, &Basis::Fixture(Family::Llama), &settings).to_string()
    }

    #[test]
    fn only_the_cpu_with_floats_throughout_is_held_to_f32() {
        let exact = Settings::default;
        assert_eq!(class(Kind::Cpu, exact()), "f32");
        assert_eq!(class(Kind::Cpu, Settings { accuracy_level: 4, matmul: MatMul::Dense, ..exact() }), "f32");
        assert_eq!(class(Kind::Cpu, Settings { accuracy_level: 4, ..exact() }), "f32+int8");
        assert_eq!(class(Kind::Cpu, Settings { kv_type: Some(KvType::F16), ..exact() }), "f16");
        assert_eq!(class(Kind::Cpu, Settings { flash_attention: true, ..exact() }), "f16");
        assert_eq!(class(Kind::Vulkan, exact()), "f16");
    }
}
