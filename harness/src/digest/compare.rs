//! The rule that turns rows' errors and budgets into one figure.

use super::median;
use crate::terms::{Measurement, Output, Phase, RowError};

/// No row may exceed its budget by more than this.
const WORST_ROW: f32 = 8.0;
const PROFILE_POINTS: usize = 16;

/// What the median of `rows` rows may reach. A median of few rows is noisier.
fn median_limit(rows: usize) -> f32 {
    2.0 + 4.0 / rows as f32
}

/// `rows` must not be empty.
pub fn measure(output: Output, phase: Phase, sequence: usize, rows: &[RowError]) -> Measurement {
    let ratio = |row: &RowError| (row.error / row.budget).min(f32::MAX);
    let worst = |rows: &[RowError]| *rows.iter().max_by(|a, b| ratio(a).total_cmp(&ratio(b))).expect("there are rows");
    let limit = median_limit(rows.len());
    let load = (median(rows.iter().map(ratio)) / limit).max(ratio(&worst(rows)) / WORST_ROW);
    let first_over = |limit: f32| rows.iter().find(|row| ratio(row) > limit).map(|row| row.position);
    Measurement {
        output,
        phase,
        sequence,
        rows: rows.len(),
        median_error: median(rows.iter().map(|row| row.error)),
        worst_error: rows.iter().map(|row| row.error).fold(0.0, f32::max),
        budget: median(rows.iter().map(|row| row.budget)),
        load,
        first_bad_position: first_over(WORST_ROW).or(first_over(limit)).filter(|_| load > 1.0),
        profile: rows.chunks(rows.len().div_ceil(PROFILE_POINTS)).map(worst).collect(),
    }
}

/// The smallest error that would have failed these rows, had each of them had it.
pub fn rules_out(measurement: &Measurement) -> f32 {
    measurement.budget * median_limit(measurement.rows)
}

/// The smallest error that would have failed these rows, had a single typical one had it.
pub fn rules_out_in_one_row(measurement: &Measurement) -> f32 {
    measurement.budget * WORST_ROW
}
