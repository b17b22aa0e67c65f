//! A broken export is wrong on the CPU too, where no comparison shows it. Its perplexity does.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::model::Model;
use crate::provider::{Detail, Job, Provider, Sequence};
use crate::terms::{Network, ProviderSpec, Settings};

/// Plain English of some two thousand tokens. Repeated, it only gets easier to predict.
const TEXT: &str = include_str!("../../../../LICENSE-APACHE");
const STRETCHES: usize = 8;
/// Fewer tokens than this vary too much to be compared.
const SHORTEST_STRETCH: usize = 64;
/// A stretch that is this many times more perplexing than every earlier one is a jump.
const JUMP: f32 = 4.0;

#[derive(Clone, Debug, Serialize)]
pub struct Perplexity {
    pub tokens: usize,
    /// Each stretch's first position and its perplexity.
    pub stretches: Vec<(usize, f32)>,
    pub jumps_at: Option<usize>,
}

impl Perplexity {
    pub fn measure(model: &Model, length: usize, network: Network) -> Result<Self> {
        let own = model.defaults();
        let text = model.tokenizer(&own)?.encode(&TEXT.split_whitespace().collect::<Vec<_>>().join(" "))?;
        let prompt: Vec<u32> = text.into_iter().cycle().take(length).collect();
        let settings = Settings { prompt_length: prompt.len(), decode: 0, ..model.reference_settings(&own) };
        let sequences = vec![Sequence { prompt, forced: None }];
        let job = Job { detail: Detail::Surprise, ..Job::new(model.basis(), settings, sequences) };
        let mut worker = Provider::start(&ProviderSpec::pinned(model.reference_provider()), network)?.worker()?;
        let observation = worker.run(&job, Duration::from_secs(3600))??;
        Ok(Self::of(&observation.passes.first().context("nothing came back")?.surprise))
    }

    /// `surprise` is each token's negative log probability.
    fn of(surprise: &[f32]) -> Self {
        let size = surprise.len().next_power_of_two().div_ceil(STRETCHES).max(SHORTEST_STRETCH);
        let stretches = surprise
            .chunks(size)
            .enumerate()
            .filter(|(index, stretch)| *index == 0 || stretch.len() >= SHORTEST_STRETCH / 2);
        let stretches: Vec<_> = stretches
            .map(|(index, stretch)| (index * size, (stretch.iter().sum::<f32>() / stretch.len() as f32).exp()))
            .collect();
        let is_jump = |index: &usize| {
            !stretches[*index].1.is_finite()
                || *index > 0 && stretches[..*index].iter().all(|earlier| stretches[*index].1 > JUMP * earlier.1)
        };
        Self {
            tokens: surprise.len() + 1,
            jumps_at: (0..stretches.len()).find(is_jump).map(|index| stretches[index].0),
            stretches,
        }
    }
}

impl std::fmt::Display for Perplexity {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let stretches: Vec<String> =
            self.stretches.iter().map(|(start, perplexity)| format!("{perplexity:.1} from {start}")).collect();
        write!(f, "perplexity on {} tokens of English, by position: {}", self.tokens, stretches.join(", "))?;
        self.jumps_at.map_or(Ok(()), |position| {
            write!(f, "; it jumps after position {position}, so the export itself looks broken")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rise_above_everything_before_is_a_jump() {
        let jumps_at = |levels: [f32; 4]| Perplexity::of(&levels.map(|level| [level; 256]).concat()).jumps_at;
        assert_eq!(jumps_at([3.0, 2.0, 0.1, 3.5]), None);
        assert_eq!(jumps_at([3.0, 2.0, 7.0, 9.0]), Some(512));
        assert_eq!(jumps_at([f32::NAN; 4]), Some(0));
    }
}
