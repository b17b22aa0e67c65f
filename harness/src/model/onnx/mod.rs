//! ONNX files: their messages, their tensors, and a way to build graphs.

mod builder;
mod decoder_parts;
mod file;
mod graph;
mod proto;
mod tensor;

pub use builder::{Builder, MICROSOFT, identity_model, smallest_model};
pub use decoder_parts::MASK;
pub use file::{DataFile, external_files, inline_weights, map, read, spill_past, weights_of, write};
pub use proto::*;
pub use tensor::{Element, Tensor};
