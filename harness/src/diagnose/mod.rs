//! Loops around `run` that answer a question. Knows nothing of adapters.

pub mod bisect;
pub mod check;
pub mod explain;
pub mod known;
mod lab;
pub mod pack;
mod point;
pub mod replay;
mod subject;

pub use lab::Lab;
pub use subject::Subject;
