//! Contract first, then who ran, then the numbers, then the text.

use super::tensors::compare_tensors;
use crate::digest::{self, Arithmetic, Top};
use crate::model::DataSet;
use crate::provider::{Observation, Outcome, Pass, Refusal};
use crate::snapshot::Expected;
use crate::terms::*;

/// An unrelated row is about 1.4 away. A pass that rules out no error below this one says too little.
const INCONCLUSIVE: f32 = 0.5;
/// Two logits may each be off by several times the row's RMS error, in opposite directions.
const TOKEN_GAP: f32 = 12.0;

const CANDIDATES: usize = 5;

/// Everything that an outcome is held to.
pub struct Standard<'a> {
    pub settings: &'a Settings,
    /// One for each sequence.
    pub expected: &'a [Expected],
    /// For a folder of test data, in their place.
    pub stored: &'a [DataSet],
    pub arithmetic: Arithmetic,
    pub refusals: &'a [&'a Refusal],
    pub options: &'a [OptionResult],
    pub text_of: &'a dyn Fn(&[u32]) -> String,
}

/// An option that had no effect outranks whatever else happened, since the trial is not the one that was asked for.
pub fn judge(outcome: &Outcome, standard: &Standard) -> Verdict {
    let verdict = Verdict { options: standard.options.into(), ..judge_outcome(outcome, standard) };
    let ineffective = standard.options.iter().find_map(|OptionResult { key, value, status, evidence }| {
        let kind = match status {
            OptionStatus::Ignored => FailureKind::OptionIgnored,
            OptionStatus::Refused => FailureKind::Error,
            OptionStatus::Read | OptionStatus::Unverified => return None,
        };
        Some(Failure::new(kind, format!("{key}={value} is {status}: {evidence}")))
    });
    match ineffective {
        Some(failure) => {
            Verdict { status: Status::Fail, failure: Some(failure), reason: None, rules_out: None, ..verdict }
        }
        None => verdict,
    }
}

/// The skip for an error or a fallback that the provider declared beforehand.
fn declared(failure: &Failure, standard: &Standard) -> Option<Verdict> {
    let may_be = matches!(failure.kind, FailureKind::Error | FailureKind::Fallback);
    let refusal = standard.refusals.iter().find(|refusal| may_be && failure.message.contains(refusal.message))?;
    Some(Verdict::skipped(refusal.reason))
}

fn judge_outcome(outcome: &Outcome, standard: &Standard) -> Verdict {
    let observation = match outcome {
        Ok(observation) => observation,
        Err(failure) => return declared(failure, standard).unwrap_or_else(|| Verdict::failed(failure.clone())),
    };
    if !standard.stored.is_empty() && observation.placement == Placement::default() {
        return Verdict::skipped("the runtime folded the whole graph into constants, so no provider ran any of it");
    }
    let mut verdict = Verdict::new(Status::Pass);
    (verdict.class, verdict.placement) = (Some(standard.arithmetic.to_string()), Some(observation.placement.clone()));
    if let Err(failure) = examine(observation, standard, &mut verdict) {
        return declared(&failure, standard).unwrap_or(Verdict {
            status: Status::Fail,
            failure: Some(failure),
            ..verdict
        });
    }
    // One output's tight budget says nothing of the other's.
    let of_output = |output| {
        verdict
            .measurements
            .iter()
            .filter(|measurement| measurement.output == output)
            .map(digest::rules_out)
            .reduce(f32::min)
    };
    verdict.rules_out = [of_output(Output::Logits), of_output(Output::Embeddings), verdict.rules_out]
        .into_iter()
        .flatten()
        .reduce(f32::max);
    match verdict.rules_out {
        Some(error) if error <= INCONCLUSIVE => verdict,
        Some(error) => Verdict {
            status: Status::Skipped,
            reason: Some(format!("inconclusive: rounding alone could hide an error of {error:.1}")),
            ..verdict
        },
        None => Verdict::failed(Failure::new(FailureKind::MissingOutput, "nothing came back to compare")),
    }
}

/// Measures everything before it fails, so that the report is whole.
fn examine(observation: &Observation, standard: &Standard, verdict: &mut Verdict) -> Result<(), Failure> {
    if observation.passes.len() != standard.expected.len() {
        return Err(Failure::new(
            FailureKind::MissingOutput,
            format!("{} sequences came back, not {}", observation.passes.len(), standard.expected.len()),
        ));
    }
    let sequences = || standard.expected.iter().zip(&observation.passes);
    for (index, (expected, pass)) in sequences().enumerate() {
        verdict.measurements.extend(expected.measure(pass, index, standard.settings, standard.arithmetic)?);
        verdict.texts.extend((!pass.tops.is_empty()).then(|| texts(expected, pass, standard)));
    }
    if observation.placement.fell_back() {
        return Err(Failure::new(FailureKind::Fallback, Placement::FELL_BACK));
    }
    if !standard.stored.is_empty() {
        verdict.rules_out = Some(compare_tensors(observation, standard.stored, standard.arithmetic)?);
    }
    if let Some(first) = verdict.measurements.iter().find(|measurement| measurement.load > 1.0) {
        return Err(Failure::new(FailureKind::Mismatch, describe(first, standard.expected.len() > 1)));
    }
    sequences().try_for_each(|(expected, pass)| check_tokens(expected, pass, standard.arithmetic))
}

fn describe(measurement: &Measurement, in_batch: bool) -> String {
    let Measurement { output, phase, sequence, worst_error, median_error, budget, first_bad_position, .. } =
        measurement;
    let whose = if in_batch { format!(" of sequence {sequence}") } else { String::new() };
    let from = first_bad_position.map(|position| format!(" from position {position}")).unwrap_or_default();
    format!(
        "{phase} {output}{whose} differ{from}: worst error {worst_error:.1e}, median {median_error:.1e}, budget {budget:.1e}"
    )
}

fn texts(expected: &Expected, pass: &Pass, standard: &Standard) -> Texts {
    let [expected_tokens, observed_tokens] =
        [&expected.tops, &pass.tops.0].map(|tops| tops.iter().map(Top::best).collect::<Vec<_>>());
    let step = expected_tokens.iter().zip(&observed_tokens).position(|(a, b)| a != b).unwrap_or(0);
    let [expected_top, observed_top] = [&expected.tops, &pass.tops.0].map(|tops| {
        let ranked = tops.get(step).into_iter().flat_map(|top| top.tokens.into_iter().zip(top.logits));
        ranked
            .take(CANDIDATES)
            .map(|(token, logit)| Candidate { token, text: (standard.text_of)(&[token]), logit })
            .collect()
    });
    Texts {
        step,
        expected_top,
        observed_top,
        expected: (standard.text_of)(&expected_tokens),
        observed: (standard.text_of)(&observed_tokens),
        expected_tokens,
        observed_tokens,
    }
}

/// Another token may win only where the reference has the two closer than rounding can tell.
fn check_tokens(expected: &Expected, pass: &Pass, arithmetic: Arithmetic) -> Result<(), Failure> {
    for (position, (reference, observed)) in
        (expected.prompt_length - 1..).zip(expected.tops.iter().zip(pass.tops.iter()))
    {
        let row = &expected.logits[position];
        let (gap, allowed) = (reference.gap_to(observed.best()), TOKEN_GAP * arithmetic.budget(row) * row.spread);
        if gap > allowed {
            let (chosen, best) = (observed.best(), reference.best());
            let message = format!(
                "after position {position} it chose token {chosen}, which the reference puts {gap:.1e} behind {best}; rounding explains {allowed:.1e}"
            );
            return Err(Failure::new(FailureKind::Text, message));
        }
    }
    Ok(())
}
