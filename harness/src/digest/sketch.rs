//! A linear sketch of a row: every value is added to one of twelve buckets with a random sign, so
//! the distance between two sketches estimates the distance between the rows.

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use crate::terms::Random;

const BUCKETS: usize = 12;
/// Values that are summed side by side, so that the loop vectorises.
const LANES: usize = 16;
/// Values between two draws of signs and of the lanes' buckets.
const RUN: usize = LANES * 24;
const SIGN_STARTS: usize = 4096;

static SIGNS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut random = Random::new(0, "signs");
    (0..SIGN_STARTS + RUN).map(|_| random.bits() as u32 & 0x8000_0000).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Sketch([f32; BUCKETS]);

impl Sketch {
    /// Signs and buckets vary with `position`, so that no error can hide in every row.
    pub fn of(values: &[f32], position: usize) -> Self {
        let mut random = Random::new(position as u64, "row");
        // Sums in f32 would add as much error as a healthy f32 provider has.
        let mut buckets = [0f64; BUCKETS];
        for run in values.chunks(RUN) {
            let signs = &SIGNS[random.below(SIGN_STARTS)..][..run.len()];
            let signed = |value: &f32, sign: &u32| f64::from(f32::from_bits(value.to_bits() ^ sign));
            let ((groups, rest), (sign_groups, rest_signs)) = (run.as_chunks::<LANES>(), signs.as_chunks::<LANES>());
            let mut lanes = [0f64; LANES];
            for (group, signs) in groups.iter().zip(sign_groups) {
                for lane in 0..LANES {
                    lanes[lane] += signed(&group[lane], &signs[lane]);
                }
            }
            for (lane, (value, sign)) in lanes.iter_mut().zip(rest.iter().zip(rest_signs)) {
                *lane += signed(value, sign);
            }
            let turn = random.below(BUCKETS);
            for (lane, sum) in lanes.iter().enumerate() {
                buckets[(lane + turn) % BUCKETS] += sum;
            }
        }
        let scale = (values.len() as f64).sqrt().recip();
        Self(buckets.map(|sum| (sum * scale) as f32))
    }

    /// An estimate of the RMS difference between the two rows.
    pub fn distance(&self, other: &Self) -> f32 {
        let squares = self.0.iter().zip(other.0).map(|(a, b)| (f64::from(*a) - f64::from(b)).powi(2));
        squares.sum::<f64>().sqrt() as f32
    }

    /// False if the row held a NaN or an infinity.
    pub fn is_finite(&self) -> bool {
        self.0.iter().all(|sum| sum.is_finite())
    }
}

/// A row as a provider returned it.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub position: u32,
    /// The row's standard deviation, or 0 where nobody asked for it.
    pub spread: f32,
    pub sketch: Sketch,
}

pub fn spread(values: &[f32]) -> f32 {
    let origin = values.first().map_or(0.0, |first| f64::from(*first));
    let (mut sums, mut squares) = ([0f64; LANES], [0f64; LANES]);
    let mut add = |group: &[f32]| {
        for ((sum, square), value) in sums.iter_mut().zip(&mut squares).zip(group) {
            let value = f64::from(*value) - origin;
            *sum += value;
            *square += value * value;
        }
    };
    let (groups, rest) = values.as_chunks::<LANES>();
    groups.iter().for_each(|group| add(group));
    add(rest);
    let mean = |lanes: [f64; LANES]| lanes.iter().sum::<f64>() / values.len() as f64;
    (mean(squares) - mean(sums).powi(2)).max(0.0).sqrt() as f32
}
