//! llama.cpp, through whichever libllama the user names.

pub(super) const ROWS: &[super::Row] = &[];
