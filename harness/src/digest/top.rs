//! The most likely tokens of a row.

use bytemuck::{Pod, Zeroable};

pub const TOP: usize = 16;

/// Best first. Of equal logits the lower token comes first, as in greedy search.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Top {
    pub tokens: [u32; TOP],
    pub logits: [f32; TOP],
}

impl Top {
    pub fn of(row: &[f32]) -> Self {
        let mut top = Self { tokens: [0; TOP], logits: [f32::MIN; TOP] };
        for (token, &logit) in row.iter().enumerate() {
            if logit > top.logits[TOP - 1] {
                let rank = top.logits.partition_point(|better| *better >= logit);
                top.logits.copy_within(rank..TOP - 1, rank + 1);
                top.tokens.copy_within(rank..TOP - 1, rank + 1);
                (top.tokens[rank], top.logits[rank]) = (token as u32, logit);
            }
        }
        top
    }

    pub fn best(&self) -> u32 {
        self.tokens[0]
    }

    /// How far `token` is behind the best one, at least.
    pub fn gap_to(&self, token: u32) -> f32 {
        let rank = self.tokens.iter().position(|listed| *listed == token).unwrap_or(TOP - 1);
        self.logits[0] - self.logits[rank]
    }
}

/// The negative log probability of `token`.
pub fn surprise(row: &[f32], token: u32) -> f32 {
    let highest = row.iter().copied().fold(f32::MIN, f32::max);
    let total: f32 = row.iter().map(|logit| (logit - highest).exp()).sum();
    total.ln() + highest - row.get(token as usize).unwrap_or(&f32::NEG_INFINITY)
}
