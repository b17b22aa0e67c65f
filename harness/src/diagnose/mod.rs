//! Loops around `run` that answer a question. Knows nothing of adapters.

pub mod check;
