//! The precision that a model computes in.

use std::path::Path;

use anyhow::Result;

use super::{Storage, product};
use crate::model::onnx::{self, Element, ModelProto, Tensor, TensorProto};

/// The highest accuracy level among the quantised products, if there are any. The CPU provider fuses
/// DequantizeLinear and MatMul at level 4 unless it is told otherwise.
pub fn accuracy_level(model: &ModelProto) -> Option<usize> {
    let levels = model.graph.with_subgraphs().into_iter().flat_map(|graph| {
        let quantized = graph
            .node
            .iter()
            .filter(|node| product(graph, node).is_some_and(|product| product.storage == Storage::Quantized));
        quantized.map(
            |node| if node.op_type == "MatMulNBits" { node.int("accuracy_level").unwrap_or(0) as usize } else { 4 },
        )
    });
    levels.max()
}

pub fn set_accuracy_level(model: &mut ModelProto, level: usize) -> Result<()> {
    model.graph.edit_all(&mut |graph| {
        for node in graph.node.iter_mut().filter(|node| node.op_type == "MatMulNBits") {
            node.set("accuracy_level", level);
        }
        Ok(())
    })
}

/// Turns every f16 into f32, which changes no weight.
pub fn widen(model: &mut ModelProto, folder: &Path) -> Result<()> {
    const NARROW: i32 = Element::F16 as i32;
    let widen_tensor = |tensor: &mut TensorProto| -> Result<()> {
        if tensor.data_type == NARROW {
            let narrow = onnx::weights_of(tensor, folder)?;
            *tensor = Tensor::floats(Element::F32, &narrow.shape, &narrow.to_f32(0..narrow.count())?)
                .into_proto(&tensor.name);
        }
        Ok(())
    };
    model.graph.edit_all(&mut |graph| {
        graph.initializer.iter_mut().try_for_each(widen_tensor)?;
        for node in &mut graph.node {
            node.attribute.iter_mut().filter_map(|attribute| attribute.t.as_mut()).try_for_each(widen_tensor)?;
            for name in ["to", "output_dtype"] {
                if node.int(name) == Some(NARROW.into()) {
                    node.set(name, Element::F32);
                }
            }
        }
        let values = graph.input.iter_mut().chain(&mut graph.output).chain(&mut graph.value_info);
        let types = values.filter_map(|value| value.r#type.as_mut()?.tensor.as_mut());
        types.filter(|tensor| tensor.elem_type == NARROW).for_each(|tensor| tensor.elem_type = Element::F32 as i32);
        Ok(())
    })
}
