//! GGUF, llama.cpp's container: fixtures written as it, and users' own files.

mod container;
mod file;
mod fixture;
mod matrix;
mod vocabulary;

pub use container::{Element, Header};
pub use file::GgufFile;
pub use fixture::{fixture_gap, write_fixture};
pub use vocabulary::Vocabulary;
