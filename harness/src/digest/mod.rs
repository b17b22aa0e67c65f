//! Reduces rows of logits to a few numbers, and compares two such reductions. No I/O.

mod budget;
mod compare;
mod packed;
mod sketch;
mod tolerance;
mod top;

pub use budget::{Arithmetic, Float, ReferenceRow, combine_noise};
pub use compare::{measure, rules_out, rules_out_in_one_row};
pub use packed::Packed;
pub use sketch::{Row, Sketch, spread};
pub use tolerance::{relative_tolerance, tolerance_for};
pub use top::{TOP, Top, surprise};

pub fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<f32> = values.collect();
    let middle = values.len() / 2;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(middle, f32::total_cmp).1 }
}
