//! A tensor in host memory.

use std::borrow::Cow;

use anyhow::{Result, bail};
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use super::TensorProto;
use crate::terms::Precision;

/// ONNX's element types, by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::FromRepr)]
#[repr(i32)]
pub enum Element {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    U16 = 4,
    I16 = 5,
    I32 = 6,
    I64 = 7,
    Bool = 9,
    F16 = 10,
    F64 = 11,
    U32 = 12,
    U64 = 13,
    Bf16 = 16,
    U4 = 21,
    I4 = 22,
}

impl Element {
    pub fn bits(self) -> usize {
        match self {
            Self::U4 | Self::I4 => 4,
            Self::U8 | Self::I8 | Self::Bool => 8,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 16,
            Self::F32 | Self::I32 | Self::U32 => 32,
            Self::F64 | Self::I64 | Self::U64 => 64,
        }
    }
}

impl From<Precision> for Element {
    fn from(precision: Precision) -> Self {
        match precision {
            Precision::F32 => Self::F32,
            Precision::F16 => Self::F16,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tensor<'a> {
    pub element: Element,
    pub shape: Vec<usize>,
    pub bytes: Cow<'a, [u8]>,
}

impl Tensor<'static> {
    pub fn new<T: bytemuck::Pod>(element: Element, shape: &[usize], values: &[T]) -> Self {
        Self { element, shape: shape.into(), bytes: bytemuck::cast_slice(values).to_vec().into() }
    }

    /// `values` rounded to `element`, which is f16, bf16 or else f32.
    pub fn floats(element: Element, shape: &[usize], values: &[f32]) -> Self {
        match element {
            Element::F16 => Self::new(element, shape, &Vec::<f16>::from_f32_slice(values)),
            Element::Bf16 => Self::new(element, shape, &Vec::<bf16>::from_f32_slice(values)),
            _ => Self::new(Element::F32, shape, values),
        }
    }

    /// A matrix of floats from `fill`, which is given each row in turn, so that a large one is never held twice.
    pub fn from_rows(element: Element, [rows, columns]: [usize; 2], fill: impl Fn(usize, &mut [f32])) -> Self {
        let (mut values, mut bytes) = (vec![0.0; columns], Vec::with_capacity(rows * columns * element.bits() / 8));
        for row in 0..rows {
            fill(row, &mut values);
            bytes.extend_from_slice(&Self::floats(element, &[columns], &values).bytes);
        }
        Self { element, shape: vec![rows, columns], bytes: bytes.into() }
    }

    /// `values` as `element`, which is bool, i32 or else i64.
    pub fn integers(element: Element, shape: &[usize], values: &[i64]) -> Self {
        match element {
            Element::Bool => Self::new(element, shape, &values.iter().map(|value| *value as u8).collect::<Vec<_>>()),
            Element::I32 => Self::new(element, shape, &values.iter().map(|value| *value as i32).collect::<Vec<_>>()),
            _ => Self::new(Element::I64, shape, values),
        }
    }
}

impl Tensor<'_> {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// A run of the elements as f32, without a copy where they are that already.
    pub fn to_f32(&self, range: std::ops::Range<usize>) -> Result<Cow<'_, [f32]>> {
        let size = self.element.bits() / 8;
        let Some(bytes) = self.bytes.get(range.start * size..range.end * size) else {
            bail!("a tensor of shape {:?} has only {} bytes", self.shape, self.bytes.len());
        };
        Ok(match self.element {
            Element::F32 => cast(bytes),
            Element::F16 => cast::<f16>(bytes).to_f32_vec().into(),
            Element::Bf16 => cast::<bf16>(bytes).to_f32_vec().into(),
            other => bail!("expected floats, found {other:?}"),
        })
    }

    /// Nothing unless it holds floats.
    pub fn to_f64(&self) -> Option<Vec<f64>> {
        match self.element {
            Element::F64 => Some(bytemuck::pod_collect_to_vec(&self.bytes)),
            _ => Some(self.to_f32(0..self.count()).ok()?.iter().copied().map(f64::from).collect()),
        }
    }

    pub fn into_owned(self) -> Tensor<'static> {
        Tensor { element: self.element, shape: self.shape, bytes: self.bytes.into_owned().into() }
    }

    pub fn into_proto(self, name: &str) -> TensorProto {
        TensorProto {
            name: name.into(),
            dims: self.shape.iter().map(|dim| *dim as i64).collect(),
            data_type: self.element as i32,
            raw_data: self.bytes.into_owned().into(),
            ..TensorProto::default()
        }
    }
}

/// Bytes that were read from a file need not be aligned.
fn cast<T: bytemuck::Pod>(bytes: &[u8]) -> Cow<'_, [T]> {
    bytemuck::try_cast_slice(bytes).map_or_else(|_| bytemuck::pod_collect_to_vec(bytes).into(), Cow::Borrowed)
}
