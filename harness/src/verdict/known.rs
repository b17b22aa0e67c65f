//! Turns a listed failure into `known`, and a listed pass into `fixed`.

use crate::case::KnownFailure;
use crate::terms::{FailureKind, Status, Verdict};

/// `listed` are the entries that apply to the trial.
pub fn apply_known(verdict: Verdict, listed: &[&KnownFailure]) -> Verdict {
    let (status, entry) = match verdict.status {
        Status::Fail => (Status::Known, listed.iter().find(|entry| describes(entry, &verdict))),
        Status::Pass => (Status::Fixed, listed.iter().find(|entry| is_ruled_out(entry, &verdict))),
        _ => return verdict,
    };
    match entry {
        Some(entry) => {
            let built_in = status == Status::Fixed && !entry.editable;
            Verdict { status, reason: Some(entry.reason.clone()), built_in, ..verdict }
        }
        None => verdict,
    }
}

/// Test data has no rows to bound, so there the message must narrow the entry.
fn describes(entry: &KnownFailure, verdict: &Verdict) -> bool {
    verdict.failure.as_ref().is_some_and(|failure| {
        failure.kind == entry.kind && entry.message.iter().all(|part| failure.message.contains(part))
    }) && verdict.measurements.iter().filter_map(|rows| rows.first_bad_position).all(|row| row >= entry.right_rows)
        && entry.error.as_ref().is_none_or(|range| {
            verdict
                .worst_error()
                .map_or(entry.message.iter().any(|part| !part.is_empty()), |error| range.contains(&error))
        })
}

/// A listed error may be in one row only, and a trial whose budget would let that through has not
/// shown it to be gone. Nor has any one pass, if the failure comes and goes.
fn is_ruled_out(entry: &KnownFailure, verdict: &Verdict) -> bool {
    let in_one_row = verdict.measurements.iter().map(crate::digest::rules_out_in_one_row).fold(0.0, f32::max);
    entry.kind != FailureKind::Unstable && entry.error.as_ref().is_none_or(|range| in_one_row < *range.start())
}
