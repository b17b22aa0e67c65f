//! The precision that a model computes in.

use std::path::Path;

use anyhow::Result;

use super::products::{Products, Storage};
use crate::model::onnx::{self, Element, ModelProto, Tensor, TensorProto};

/// The highest accuracy level that a MatMulNBits asks for.
pub fn declared_accuracy_level(model: &ModelProto) -> Option<usize> {
    let products = model.graph.all_nodes().filter(|node| node.op_type == "MatMulNBits");
    products.map(|node| node.int("accuracy_level").unwrap_or(0).clamp(0, 4) as usize).max()
}

/// The level that the model runs at as it is, if it has quantised products. The CPU provider fuses
/// DequantizeLinear and MatMul at level 4 unless it is told otherwise.
pub fn accuracy_level(model: &ModelProto) -> Option<usize> {
    let products = Products::of(&model.graph);
    let mut others = model.graph.all_nodes().filter(|node| node.op_type != "MatMulNBits");
    let int8 = others.any(|node| {
        node.op_type == "DynamicQuantizeLinear"
            || products.at(node).is_some_and(|product| product.storage == Storage::Quantized)
    });
    int8.then_some(4).or(declared_accuracy_level(model))
}

pub fn set_accuracy_level(model: &mut ModelProto, level: usize) -> Result<()> {
    model.graph.edit_all(&mut |graph| {
        for node in graph.node.iter_mut().filter(|node| node.op_type == "MatMulNBits") {
            node.set("accuracy_level", level);
        }
        Ok(())
    })
}

/// Turns every float of one type into the other. From f16 to f32 that changes no weight.
pub fn convert_floats(model: &mut ModelProto, from: Element, to: Element, folder: &Path) -> Result<()> {
    let largest = if to == Element::F16 { half::f16::MAX.to_f32() } else { f32::INFINITY };
    let convert = |tensor: &mut TensorProto| -> Result<()> {
        if tensor.data_type == from as i32 {
            let stored = onnx::weights_of(tensor, folder)?;
            let values: Vec<f32> =
                stored.to_f32(0..stored.count())?.iter().map(|value| value.clamp(-largest, largest)).collect();
            *tensor = Tensor::floats(to, &stored.shape, &values).into_proto(&tensor.name);
        }
        Ok(())
    };
    model.graph.edit_all(&mut |graph| {
        graph.initializer.iter_mut().try_for_each(convert)?;
        for node in &mut graph.node {
            node.attribute.iter_mut().filter_map(|attribute| attribute.t.as_mut()).try_for_each(convert)?;
            for name in ["to", "output_dtype"] {
                if node.int(name) == Some(from as i64) {
                    node.set(name, to);
                }
            }
        }
        let values = graph.input.iter_mut().chain(&mut graph.output).chain(&mut graph.value_info);
        let types = values.filter_map(|value| value.r#type.as_mut()?.tensor.as_mut());
        types.filter(|tensor| tensor.elem_type == from as i32).for_each(|tensor| tensor.elem_type = to as i32);
        Ok(())
    })
}
