//! Judges the outputs of an ONNX test-data folder against the stored ones, value by value.

use approx::relative_eq;

use crate::digest::{Arithmetic, Float};
use crate::model::DataSet;
use crate::model::onnx::{Element, Tensor};
use crate::provider::Observation;
use crate::terms::{Failure, FailureKind};

/// Masks are filled with values of this size and more, which say nothing of the others.
const MASKED: f64 = 1e4;

/// How far a value may be off, as a share of itself or of its tensor's median size.
pub fn tolerance(element: Element, arithmetic: Arithmetic) -> f64 {
    match (element, arithmetic.float) {
        (Element::Bf16, _) | (_, Float::Bf16) => 1e-1,
        _ if arithmetic.int8 => 1e-1,
        (Element::F16, _) | (_, Float::F16) => 3e-2,
        (Element::F64, _) => 1e-6,
        _ => 1e-4,
    }
}

/// Returns the widest tolerance that was needed.
pub fn compare_tensors(observation: &Observation, sets: &[DataSet], arithmetic: Arithmetic) -> Result<f32, Failure> {
    let (mut observed, mut widest, mut values) = (observation.tensors.iter(), 0f64, 0);
    for (set, (name, expected)) in sets.iter().flat_map(|set| set.outputs.iter().map(move |output| (set, output))) {
        let fail = |kind, problem: String| Failure::new(kind, format!("`{name}` of {} {problem}", set.name));
        let observed = observed.next().ok_or_else(|| fail(FailureKind::MissingOutput, "did not come back".into()))?;
        if (observed.element, &observed.shape, observed.bytes.len())
            != (expected.element, &expected.shape, expected.bytes.len())
        {
            let problem = format!(
                "is {:?} {:?}, not {:?} {:?}",
                observed.element, observed.shape, expected.element, expected.shape
            );
            return Err(fail(FailureKind::MissingOutput, problem));
        }
        values += 1;
        match floats(observed).zip(floats(expected)) {
            Some((observed, stored)) => {
                let tolerance = tolerance(expected.element, arithmetic);
                compare_floats(&observed, &stored, tolerance).map_err(|failure| fail(failure.kind, failure.message))?;
                widest = widest.max(tolerance);
            }
            None => {
                if let Some(byte) = observed.bytes.iter().zip(expected.bytes.iter()).position(|(a, b)| a != b) {
                    return Err(fail(
                        FailureKind::Mismatch,
                        format!("differs first at index {}", byte * 8 / expected.element.bits()),
                    ));
                }
            }
        }
    }
    if values == 0 {
        Err(Failure::new(FailureKind::MissingOutput, "there was no output to compare"))
    } else {
        Ok(widest as f32)
    }
}

fn floats(tensor: &Tensor) -> Option<Vec<f64>> {
    match tensor.element {
        Element::F64 => Some(bytemuck::pod_collect_to_vec(&tensor.bytes)),
        _ => Some(tensor.to_f32(0..tensor.count()).ok()?.iter().copied().map(f64::from).collect()),
    }
}

fn compare_floats(observed: &[f64], expected: &[f64], tolerance: f64) -> Result<(), Failure> {
    // A sum that nearly cancels has the error of its terms. The median stands for their size.
    let mut sizes: Vec<f64> =
        expected.iter().map(|value| value.abs()).filter(|size| size.is_normal() && *size < MASKED).collect();
    let middle = sizes.len().saturating_sub(1) / 2;
    let typical = if sizes.is_empty() { 1e-3 } else { *sizes.select_nth_unstable_by(middle, f64::total_cmp).1 };
    let agree = |a: f64, b: f64| {
        a.is_nan() && b.is_nan() || relative_eq!(a, b, epsilon = tolerance * typical, max_relative = tolerance)
    };
    let mut wrong = (0..expected.len()).filter(|index| !agree(observed[*index], expected[*index]));
    let Some(first) = wrong.next() else { return Ok(()) };
    let (got, stored) = (observed[first], expected[first]);
    let kind = if got.is_finite() { FailureKind::Mismatch } else { FailureKind::NotFinite };
    let count = 1 + wrong.count();
    Err(Failure::new(
        kind,
        format!(
            "differs in {count} of {} values, first at index {first}: {got:.6e}, not {stored:.6e}, with a tolerance of {tolerance:.0e}",
            expected.len()
        ),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(observed: &[f64], expected: &[f64]) -> Option<FailureKind> {
        compare_floats(observed, expected, 1e-4).err().map(|failure| failure.kind)
    }

    #[test]
    fn a_value_near_zero_is_held_to_the_size_of_the_others() {
        assert_eq!(kind(&[1.0, 2.0, 1e-6], &[1.0, 2.0, -1e-6]), None);
        assert_eq!(kind(&[0.5, -1e9, -1e9], &[0.0, -1e9, -1e9]), Some(FailureKind::Mismatch));
        assert_eq!(kind(&[1.001, -3e38, -3e38], &[1.0, -3e38, -3e38]), Some(FailureKind::Mismatch));
    }

    #[test]
    fn nans_and_infinities_must_be_where_they_are_stored() {
        assert_eq!(kind(&[f64::NAN, f64::INFINITY], &[f64::NAN, f64::INFINITY]), None);
        assert_eq!(kind(&[f64::NAN], &[1.0]), Some(FailureKind::NotFinite));
        assert_eq!(kind(&[1.0], &[f64::INFINITY]), Some(FailureKind::Mismatch));
    }
}
