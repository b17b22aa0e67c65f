//! Every provider that epdiff knows.

use anyhow::{Result, anyhow};

use super::{Row, llama, onnx, web};
use crate::terms::unknown;

pub fn rows() -> impl Iterator<Item = &'static Row> {
    [onnx::ROWS, web::ROWS, llama::ROWS].into_iter().flatten()
}

pub fn row(name: &str) -> Result<&'static Row> {
    rows().find(|row| row.name == name).ok_or_else(|| anyhow!(unknown("provider", name, rows().map(|row| row.name))))
}
