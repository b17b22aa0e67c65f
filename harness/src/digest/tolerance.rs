//! How far a value may be from a stored one, where there is no simulated budget.

use super::{Arithmetic, Float};
use crate::model::Tolerance;
use crate::model::onnx::Element;

/// Masks are filled with about 10,000 and more, or are added to scores.
const HUGE: f64 = 9e3;
/// From this size on, a value that fills much of a tensor is a mask too.
const LARGE: f64 = 100.0;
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

/// A sum that nearly cancels has the error of its terms, and the tensor's typical size stands for theirs.
pub fn tolerance_for(stored: &[f64], rtol: f64) -> Tolerance {
    let (modest, huge) =
        (sizes_less_fill(stored, |value| value.abs() < HUGE), sizes_less_fill(stored, |value| value >= HUGE));
    // Huge values set the scale only where there is little else, and negative ones never do.
    let sizes = if huge.len() > 10 * modest.len() { huge } else { modest };
    let typical = sizes.get(sizes.len().saturating_sub(1) / 2).unwrap_or(&1e-3);
    let floor = ROUNDING_OF_ONE.min(rtol * sizes.last().unwrap_or(&0.0));
    Tolerance { rtol, atol: (rtol * typical).max(floor) }
}

/// In rising order, and without zeros.
fn sizes_less_fill(stored: &[f64], is_wanted: fn(f64) -> bool) -> Vec<f64> {
    let wanted = stored.iter().filter(|value| value.is_normal() && is_wanted(**value));
    let mut sizes = Vec::from_iter(wanted.map(|value| value.abs()));
    sizes.sort_unstable_by(f64::total_cmp);
    let fill = LARGE.max(0.9 * sizes.last().unwrap_or(&0.0));
    let below = sizes.partition_point(|size| *size < fill);
    if 4 * (sizes.len() - below) >= stored.len() {
        sizes.truncate(below);
    }
    sizes
}
