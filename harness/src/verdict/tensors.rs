//! Judges the outputs of an ONNX test-data folder against the stored ones, value by value.

use approx::abs_diff_eq;

use crate::digest::{Arithmetic, relative_tolerance, tolerance_for};
use crate::model::{DataSet, Tolerance};
use crate::provider::Observation;
use crate::terms::{Failure, FailureKind};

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
        match observed.to_f64().zip(expected.to_f64()) {
            Some((observed, stored)) => {
                let by_default = || tolerance_for(&stored, relative_tolerance(expected.element, arithmetic));
                let tolerance = set.tolerance.unwrap_or_else(by_default);
                compare_floats(&observed, &stored, tolerance).map_err(|failure| fail(failure.kind, failure.message))?;
                // A stated `atol` may dwarf every value.
                let largest = stored.iter().map(|value| value.abs()).filter(|size| size.is_normal()).reduce(f64::max);
                widest = widest.max(tolerance.rtol).max(tolerance.atol / largest.unwrap_or(1.0));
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

fn compare_floats(observed: &[f64], expected: &[f64], Tolerance { rtol, atol }: Tolerance) -> Result<(), Failure> {
    let agree = |got: f64, stored: f64| {
        got.is_nan() && stored.is_nan()
            || got == stored
            || stored.is_finite() && abs_diff_eq!(got, stored, epsilon = atol + rtol * stored.abs())
    };
    let mut wrong = (0..expected.len()).filter(|index| !agree(observed[*index], expected[*index]));
    let Some(first) = wrong.next() else { return Ok(()) };
    let (got, stored) = (observed[first], expected[first]);
    let kind = if got.is_finite() { FailureKind::Mismatch } else { FailureKind::NotFinite };
    let count = 1 + wrong.count();
    Err(Failure::new(
        kind,
        format!(
            "differs in {count} of {} values, first at index {first}: {got:.6e}, not {stored:.6e}, with rtol {rtol:.0e} and atol {atol:.0e}",
            expected.len()
        ),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(observed: &[f64], expected: &[f64]) -> Option<FailureKind> {
        compare_floats(observed, expected, tolerance_for(expected, 1e-4)).err().map(|failure| failure.kind)
    }

    #[test]
    fn a_value_near_zero_is_held_to_the_size_of_the_others() {
        assert_eq!(kind(&[1.0, 2.0, 1e-6], &[1.0, 2.0, -1e-6]), None);
        assert_eq!(kind(&[0.5, -1e9, -1e9], &[0.0, -1e9, -1e9]), Some(FailureKind::Mismatch));
        assert_eq!(kind(&[1.001, -3e38, -3e38], &[1.0, -3e38, -3e38]), Some(FailureKind::Mismatch));
    }

    #[test]
    fn a_mask_of_any_size_hides_no_error_in_the_scores() {
        for mask in [-100.0, -1000.0, -1e4, -65504.0, 1e9] {
            let masked = [mask, mask + 0.5, mask - 0.5];
            let with = |score: f64| [&[score, 1.0][..], &masked].concat();
            assert_eq!(kind(&with(0.501), &with(0.5)), Some(FailureKind::Mismatch), "{mask}");
        }
    }

    #[test]
    fn large_values_are_judged_as_small_ones_are() {
        for scale in [1e-3, 1.0, 1e6] {
            let others = (1..50).map(|index| f64::from(index).sin());
            let with = |last: f64| Vec::from_iter(others.clone().chain([last]).map(|value| value * scale));
            assert_eq!(kind(&with(1e-5), &with(-1e-5)), None, "{scale}");
            assert_eq!(kind(&with(1e-2), &with(-1e-5)), Some(FailureKind::Mismatch), "{scale}");
        }
    }

    #[test]
    fn huge_values_hide_no_error_in_modest_ones() {
        let powers = Vec::from_iter((1..40).map(|power| f64::from(power).exp()));
        for huge in [&powers[..], &[1e9, 1e9, 1e9, 2e9], &[1e9, 1e9, 1e9, -3e38], &[-9999.5, -9999.2, -9999.7, -2e4]] {
            let with = |first: f64| [&[first, 1.0], huge].concat();
            assert_eq!(kind(&with(0.9), &with(0.5)), Some(FailureKind::Mismatch), "{huge:?}");
        }
    }

    #[test]
    fn a_few_peaks_among_zeros_are_no_mask() {
        let with = |zero: f64| [&[128.0, 128.0, zero][..], &[0.0; 60]].concat();
        assert_eq!(kind(&with(-5e-6), &with(0.0)), None);
    }

    #[test]
    fn an_activations_tail_may_round_to_zero_but_a_tiny_tensor_may_not() {
        assert_eq!(kind(&[0.17, 0.0, 0.0], &[0.17, 1e-8, 1e-9]), None);
        assert_eq!(kind(&[0.0, 0.0], &[1e-8, 1e-9]), Some(FailureKind::Mismatch));
    }

    #[test]
    fn nans_and_infinities_must_be_where_they_are_stored() {
        assert_eq!(kind(&[f64::NAN, f64::INFINITY], &[f64::NAN, f64::INFINITY]), None);
        assert_eq!(kind(&[f64::NAN], &[1.0]), Some(FailureKind::NotFinite));
        assert_eq!(kind(&[1.0], &[f64::INFINITY]), Some(FailureKind::Mismatch));
    }
}
