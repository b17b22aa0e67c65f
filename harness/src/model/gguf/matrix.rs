//! A fixture's weights in ggml's types, with no weight changed.

use half::f16;

use super::Element;
use super::container::{Tensor, TensorInfo};
use crate::model::fixture::Quantized;
use crate::terms::{Scales, Settings, ZeroPoints};

/// Weights that share a scale in Q4_0 and Q8_0.
const BLOCK: usize = 32;

/// The block type that holds these settings' weights exactly, or why there is none.
pub fn block_type(s: &Settings) -> Result<Element, &'static str> {
    let widths = [s.hidden_size, s.ffn_size, s.heads * s.head_size];
    match s.bits {
        _ if s.zero_points != ZeroPoints::None => Err("Q4_0 and Q8_0 have no zero points"),
        _ if s.group_index => Err("Q4_0 and Q8_0 have no group index"),
        _ if s.block_size < BLOCK && s.scales == Scales::Block => Err("Q4_0 and Q8_0 have one scale for 32 weights"),
        _ if widths.iter().any(|width| width % BLOCK != 0) => Err("Q4_0 and Q8_0 need rows of whole blocks of 32"),
        4 => Ok(Element::Q4_0),
        8 => Ok(Element::Q8_0),
        _ => Err("ggml has no type for a fixture's 2-bit weights"),
    }
}

/// The `rows` of `matrix`, in that order.
pub fn matrix(name: String, matrix: &Quantized, rows: &[usize], element: Element) -> Tensor {
    let (mut bytes, mut weights) = (Vec::new(), vec![0.0; matrix.columns]);
    for &row in rows {
        if element.is_quantized() {
            (0..matrix.columns).step_by(BLOCK).for_each(|start| push_block(&mut bytes, matrix, row, start));
        } else {
            matrix.fill_row(row, &mut weights);
            push_floats(&mut bytes, weights.iter().copied(), element);
        }
    }
    Tensor { info: TensorInfo { name, element, shape: vec![matrix.columns as u64, rows.len() as u64] }, bytes }
}

/// `shape` has the fastest dimension first.
pub fn floats(name: String, shape: &[usize], values: impl IntoIterator<Item = f32>) -> Tensor {
    let (mut bytes, shape) = (Vec::new(), shape.iter().map(|size| *size as u64).collect());
    push_floats(&mut bytes, values.into_iter(), Element::F32);
    Tensor { info: TensorInfo { name, element: Element::F32, shape }, bytes }
}

fn push_floats(bytes: &mut Vec<u8>, values: impl Iterator<Item = f32>, element: Element) {
    match element {
        Element::F16 => bytes.extend(values.flat_map(|value| f16::from_f32(value).to_le_bytes())),
        _ => bytes.extend(values.flat_map(f32::to_le_bytes)),
    }
}

fn push_block(bytes: &mut Vec<u8>, matrix: &Quantized, row: usize, start: usize) {
    bytes.extend(f16::from_f32(matrix.scales[row * matrix.blocks() + start / matrix.block_size]).to_le_bytes());
    let code = |place: usize| matrix.code(row, start + place);
    match matrix.bits {
        // A byte holds the codes of two weights that are half a block apart.
        4 => bytes.extend((0..BLOCK / 2).map(|place| code(place) | code(place + BLOCK / 2) << 4)),
        _ => bytes.extend((0..BLOCK).map(|place| code(place).wrapping_sub(128))),
    }
}
