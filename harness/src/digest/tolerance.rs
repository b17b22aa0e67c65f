//! How far a value may be from a stored one, where there is no simulated budget.

use super::{Arithmetic, Float};
use crate::model::Tolerance;
use crate::model::onnx::Element;

/// Masks are often this far below zero, or a sum of such.
const MASKED: f64 = -1e4;
/// From this size on, the values near a tensor's largest may be a mask too.
const FILLED: f64 = 100.0;
/// Activations such as sigmoid and GELU subtract from 1, and keep that rounding however small their result.
const ROUNDING_OF_ONE: f64 = 2.0 * f32::EPSILON as f64;

pub fn relative_tolerance(element: Element, arithmetic: Arithmetic) -> f64 {
    match (element, arithmetic.float) {
        (Element::Bf16, _) | (_, Float::Bf16) => 1e-1,
        _ if arithmetic.int8 => 1e-1,
        (Element::F16, _) | (_, Float::F16) => 3e-2,
        (Element::F64, _) => 1e-6,
        _ => 1e-4,
    }
}

/// A sum that nearly cancels has the error of its terms, and the tensor's median size stands for theirs.
pub fn tolerance_for(stored: &[f64], rtol: f64) -> Tolerance {
    let ordinary = || stored.iter().filter(|value| value.is_normal() && **value > MASKED).map(|value| value.abs());
    let largest = stored.iter().map(|value| value.abs()).filter(|size| size.is_finite()).fold(0.0, f64::max);
    let mut sizes = Vec::from_iter(ordinary().filter(|size| *size < FILLED.max(0.9 * largest)));
    let middle = sizes.len().saturating_sub(1) / 2;
    let typical = if sizes.is_empty() { 1e-3 } else { *sizes.select_nth_unstable_by(middle, f64::total_cmp).1 };
    Tolerance { rtol, atol: (rtol * typical).max(ROUNDING_OF_ONE.min(rtol * largest)) }
}
