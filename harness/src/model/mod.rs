//! Generates, loads and rewrites models. Knows nothing of providers or cases.

mod export;
pub mod fixture;
pub mod gguf;
mod layout;
pub mod onnx;
mod recipe;
mod rewrite;
mod source;
mod tokenizer;

pub use export::Export;
pub use layout::{CacheTensor, Layout, Port};
pub use recipe::{Basis, Recipe};
pub use rewrite::Rounding;
pub use source::{Identity, Model};
pub use tokenizer::Tokenizer;
