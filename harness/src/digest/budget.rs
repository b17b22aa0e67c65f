//! How much error healthy arithmetic may leave in a row.

use bytemuck::{Pod, Zeroable};

use super::{Row, Sketch, median};

/// A row of the reference, with how far simulated rounding moved it.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct ReferenceRow {
    pub sketch: Sketch,
    pub spread: f32,
    /// The error that rounding to f16's 11 bits leaves.
    pub float_noise: f32,
    /// The error that int8 activations leave.
    pub int8_noise: f32,
}

impl ReferenceRow {
    pub fn error_of(&self, sketch: &Sketch) -> f32 {
        relative(self.sketch.distance(sketch), self.spread)
    }
}

fn relative(distance: f32, spread: f32) -> f32 {
    (distance / spread.max(f32::MIN_POSITIVE)).min(f32::MAX)
}

impl Row {
    pub fn error_of(&self, sketch: &Sketch) -> f32 {
        relative(self.sketch.distance(sketch), self.spread)
    }
}

/// Each row's RMS error over several simulations. A single row's estimate can be small by luck,
/// so none is left below the median row.
pub fn combine_noise(simulations: &[Vec<f32>], rows: usize) -> Vec<f32> {
    let mean_square = |row: usize| {
        simulations.iter().map(|errors| errors[row].powi(2)).sum::<f32>() / simulations.len().max(1) as f32
    };
    let noise: Vec<f32> = (0..rows).map(|row| mean_square(row).sqrt()).collect();
    let floor = median(noise.iter().copied());
    noise.into_iter().map(|noise| noise.max(floor)).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Float {
    F32,
    /// TF32 too, which has the same 11 bits.
    F16,
    Bf16,
}

/// The arithmetic that a trial's settings and its provider's declared behaviour allow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arithmetic {
    pub float: Float,
    pub int8: bool,
    /// Multiplies the float budget, where the trial rounds more often than the simulation did.
    pub scale: f32,
    /// An error that the provider is declared to have in any row.
    pub floor: f32,
}

impl Arithmetic {
    pub const EXACT: Self = Self { float: Float::F32, int8: false, scale: 1.0, floor: 0.0 };

    pub fn budget(&self, row: &ReferenceRow) -> f32 {
        let multiplier = match self.float {
            Float::F32 => 1.0 / 1024.0,
            Float::F16 => 1.5,
            Float::Bf16 => 12.0,
        };
        let int8 = if self.int8 { row.int8_noise } else { 0.0 };
        (row.float_noise * multiplier * self.scale).hypot(int8).max(self.floor).max(f32::EPSILON)
    }
}

impl std::fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let float = match self.float {
            Float::F32 => "f32",
            Float::F16 => "f16",
            Float::Bf16 => "bf16",
        };
        write!(f, "{float}{}", if self.int8 { "+int8" } else { "" })
    }
}
