//! Which sweeps matter for a model, cheapest first.

use std::collections::BTreeSet;

use crate::model::Model;
use crate::terms::{KvType, Mask, Precision, Settings};

/// Enough to reach every operator and shape, and to pass a cache from one layer to the next.
const FEW_LAYERS: usize = 2;
/// Kernels change their path or their tiles around these.
const SHORT: &[usize] = &[1, 8, 31, 32, 33, 65];
const SHORT_AT_FULL_DEPTH: &[usize] = &[8, 31, 32];
const LONG: &[usize] = &[129, 257, 513, 1025, 2049, 4097, 8193];

/// Settings as `KEY: VALUE` pairs of a case.
pub type Pairs = Vec<(&'static str, String)>;

#[derive(Clone, Debug)]
pub struct Stage {
    /// `None` keeps them all.
    pub layers: Option<usize>,
    pub lengths: Vec<usize>,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let lengths: Vec<String> = self.lengths.iter().map(usize::to_string).collect();
        write!(f, "{}, {} tokens", depth(self.layers), lengths.join(", "))
    }
}

pub fn depth(layers: Option<usize>) -> String {
    layers.map_or("all layers".into(), |layers| format!("{layers} layer{}", if layers == 1 { "" } else { "s" }))
}

/// `longest` is the context, or the length of a given prompt. `layers` is the one depth asked for.
pub fn stages(model: &Model, longest: usize, layers: Option<usize>) -> Vec<Stage> {
    let own = model.defaults();
    let few = (layers.is_none() && own.layers > 2 * FEW_LAYERS && model.can_drop_layers()).then_some(Some(FEW_LAYERS));
    let half = own.context / 2;
    let around_half: Vec<usize> = (half.saturating_sub(1)..=half + 1).collect();
    let mut long: Vec<Vec<usize>> =
        LONG.iter().filter(|length| !around_half.contains(length)).map(|length| vec![*length]).collect();
    long.extend([around_half, vec![longest.saturating_sub(own.decode).max(1)]]);
    long.sort();

    let mut stages: Vec<Stage> = few.iter().map(|layers| Stage { layers: *layers, lengths: SHORT.into() }).collect();
    stages.push(Stage { layers, lengths: if few.is_some() { SHORT_AT_FULL_DEPTH } else { SHORT }.into() });
    let mut later: Vec<Stage> = few
        .into_iter()
        .chain([layers])
        .flat_map(|layers| long.iter().map(move |lengths| Stage { layers, lengths: lengths.clone() }))
        .collect();
    // The head costs about as much as a few layers.
    later.sort_by_key(|stage| {
        stage.lengths[0] * (stage.layers.unwrap_or(own.layers) + 4) * (1 + stage.lengths[0] / 4096)
    });
    stages.extend(later);

    let mut seen = BTreeSet::new();
    for stage in &mut stages {
        stage.lengths.retain(|length| (1..=longest).contains(length) && seen.insert((stage.layers, *length)));
    }
    stages.retain(|stage| !stage.lengths.is_empty());
    stages
}

/// The model at its most exact, since the noise of int8 or f16 hides faults, and then as it is.
/// What the user has fixed is left alone.
pub fn forms(own: &Settings, is_fixed: impl Fn(&str) -> bool, can_be_exact: bool) -> Vec<Pairs> {
    let changes = [
        ("accuracy_level", "1", own.accuracy_level > 1 && can_be_exact),
        ("precision", "f32", own.precision != Precision::F32),
        ("kv_type", "f32", own.kv_type == Some(KvType::F16)),
        ("fused", "false", own.fused),
        ("mask", "growing", own.mask == Mask::Static),
        ("cache", "auto", own.mask == Mask::Static && !is_fixed("mask")),
    ];
    let exact: Pairs = changes
        .into_iter()
        .filter(|(name, _, differs)| *differs && !is_fixed(name))
        .map(|(name, value, _)| (name, value.into()))
        .collect();
    if exact.is_empty() { vec![exact] } else { vec![exact, Vec::new()] }
}

/// Bytes that a stage needs at most, for its reference or for a trial.
pub fn memory_needed(model: &Model, stage: &Stage) -> u64 {
    let own = model.defaults();
    let share = stage.layers.map_or(1.0, |layers| ((layers + 4) as f64 / own.layers.max(1) as f64).min(1.0));
    let length = stage.lengths.iter().max().copied().unwrap_or(0) as f64;
    // Weights are repacked, or widened from f16. Simulated rounding holds several copies of the
    // logits, and attention may hold the scores of a few dozen heads.
    let weights = model.size() as f64 * share * if own.precision == Precision::F16 { 3.0 } else { 1.5 };
    (weights + 4.0 * length * (4.0 * own.vocab_size as f64 + 32.0 * length + 2048.0 * own.layers as f64 * share)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terms::Family;

    #[test]
    fn a_cache_in_f16_is_first_widened() {
        let own = Settings { kv_type: Some(KvType::F16), ..Settings::default() };
        assert_eq!(forms(&own, |_| false, true), [vec![("kv_type", "f32".into())], vec![]]);
    }

    #[test]
    fn lengths_cross_half_the_context_and_stay_inside_it() {
        let stages = stages(&Model::fixture(Family::Phi3), 4096, None);
        let lengths: Vec<usize> = stages.iter().flat_map(|stage| stage.lengths.clone()).collect();
        assert_eq!(lengths, [1, 8, 31, 32, 33, 65, 129, 257, 513, 1025, 2047, 2048, 2049, 4092]);
    }
}
