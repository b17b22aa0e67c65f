//! ONNX files: their messages, their tensors, and a way to build graphs.

mod builder;
mod file;
mod graph;
mod proto;
mod tensor;

pub use builder::{Builder, MICROSOFT, smallest_model};
pub use file::{external_files, read, weights_of, write};
pub use proto::*;
pub use tensor::{Element, Tensor};
