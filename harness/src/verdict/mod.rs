//! Pure functions: an observation is judged against its reference, and then against the known failures.

mod judge;
mod known;
mod tensors;

pub use judge::{Standard, judge};
pub use known::apply_known;
