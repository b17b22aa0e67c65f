//! onnxruntime-web in a real browser.

pub(super) const ROWS: &[super::Row] = &[];
