//! The rules that other tools judge by, applied to whole rows.

use approx::{AbsDiffEq, abs_diff_eq};
use epdiff::digest::Top;
use epdiff::provider::Pass;

pub const NAMES: [&str; 6] = [
    "epdiff",
    "allclose, ONNX (rtol 1e-3, atol 1e-7)",
    "allclose, Polygraphy (1e-5, 1e-5)",
    "equal greedy text",
    "top-5 membership",
    "NMSE 1e-4",
];

/// Whether each rule after epdiff's own raises an alarm.
pub fn alarms(observed: &[Pass], reference: &[Pass]) -> [bool; 5] {
    let passes = || observed.iter().zip(reference);
    let outputs = || passes().flat_map(|(observed, reference)| observed.values.iter().zip(&reference.values));
    let values = || outputs().flat_map(|(observed, reference)| observed.iter().zip(reference.iter()));
    let tops = || passes().flat_map(|(observed, reference)| observed.tops.iter().zip(reference.tops.iter()));

    let differs = |relative: f32, absolute: <f32 as AbsDiffEq>::Epsilon| {
        values().any(|(a, b)| !abs_diff_eq!(a, b, epsilon = absolute + relative * b.abs()))
    };
    // Polygraphy takes a value that is within either tolerance.
    let outside_both = values().any(|(a, b)| !abs_diff_eq!(a, b, epsilon = 1e-5 * b.abs().max(1.0)));
    let among_five = |top: &Top, other: &Top| other.tokens[..5].contains(&top.best());
    let (error, signal) = values()
        .fold((0.0, 0.0), |(error, signal), (a, b)| (error + f64::from(a - b).powi(2), signal + f64::from(*b).powi(2)));
    [
        differs(1e-3, 1e-7),
        outside_both,
        tops().any(|(a, b)| a.best() != b.best()),
        tops().any(|(a, b)| !among_five(a, b) || !among_five(b, a)),
        error.is_nan() || error > 1e-4 * signal,
    ]
}
