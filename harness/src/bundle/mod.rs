//! The format of a bundle: one zip with a manifest. A bundle may be a stranger's, so nothing in it is trusted.

mod archive;
mod manifest;

pub use archive::{Bundle, write};
pub use manifest::*;
