//! Generates, loads and rewrites models. Knows nothing of providers or cases.

mod chat;
mod checkpoint;
mod choose;
mod config;
mod export;
pub mod fixture;
mod forms;
mod genai_lint;
mod genai_options;
pub mod gguf;
mod hub;
mod layout;
mod lookalike;
pub mod onnx;
mod recipe;
mod rewrite;
mod source;
mod test_data;
mod tokenizer;
mod trace;

pub use config::{GENAI, TRANSFORMERS};
pub use export::Export;
pub use genai_options::OPTIMIZATION_LEVELS;
pub use hub::HubId;
pub use layout::{CacheTensor, Layout, Port, Role};
pub use recipe::{Basis, Recipe};
pub use rewrite::Rounding;
pub use source::{Identity, Model};
pub use test_data::{DataSet, TestData, Tolerance};
pub use tokenizer::Tokenizer;
pub use trace::Trace;
