//! Quantises a model's products anew, to 4 bits in blocks of another size.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::model::fixture::Quantized;
use crate::model::onnx::{self, Builder, Element, Graph, ModelProto, Node, Tensor};

pub fn requantize(model: &mut ModelProto, block_size: usize, folder: &Path) -> Result<()> {
    let (opset, nodes) = (model.opset(), std::mem::take(&mut model.graph.node));
    let mut b = Builder::new(std::mem::take(&mut model.graph), opset, "/epdiff/blocks");
    let mut changed = false;
    for node in nodes {
        let Some((float, shape, weights)) = weights_by_output(&b.graph, &node, folder)? else {
            b.graph.node.push(node);
            continue;
        };
        let m = Quantized::from_weights(shape, &weights, block_size);
        let codes = b.weight("codes", Tensor::new(Element::U8, &[m.rows, m.blocks(), block_size / 2], &m.codes));
        let scales = b.weight("scales", Tensor::floats(float, &[m.rows, m.blocks()], &m.scales));
        let product = b
            .node("MatMulNBits", &[&node.input[0], &codes, &scales, "", "", node.input.get(5).map_or("", |bias| bias)])
            .microsoft();
        product.set("K", m.columns).set("N", m.rows).set("bits", 4).set("block_size", block_size);
        product.set("accuracy_level", node.int("accuracy_level").unwrap_or(0)).output.clone_from(&node.output);
        changed = true;
    }
    ensure!(changed, "block_size does not apply: the graph has no product with stored weights at its top level");
    model.graph = b.graph;
    model.graph.prune();
    model.import_microsoft();
    Ok(())
}

/// A product's type of float, its outputs and inputs, and one row of weights for each output.
type Dense = (Element, [usize; 2], Vec<f32>);

fn weights_by_output(graph: &Graph, node: &Node, folder: &Path) -> Result<Option<Dense>> {
    let stored = |input: usize| {
        node.input
            .get(input)
            .and_then(|name| graph.weight(name))
            .map(|tensor| onnx::weights_of(tensor, folder))
            .transpose()
    };
    let floats = |tensor: &Tensor| tensor.to_f32(0..tensor.count()).map(Vec::from);
    if node.op_type == "MatMul" {
        let Some(tensor) = stored(1)?.filter(|tensor| tensor.shape.len() == 2 && tensor.count() > 0) else {
            return Ok(None);
        };
        let matrix = ndarray::Array2::from_shape_vec((tensor.shape[0], tensor.shape[1]), floats(&tensor)?)?;
        return Ok(Some((tensor.element, [tensor.shape[1], tensor.shape[0]], matrix.t().iter().copied().collect())));
    }
    if node.op_type != "MatMulNBits" {
        return Ok(None);
    }
    let unreadable = || format!("the weights of `{}` are not stored in a form that can be quantised anew", node.name);
    let attribute = |name| {
        node.int(name).and_then(|value| usize::try_from(value).ok()).filter(|value| *value > 0).with_context(unreadable)
    };
    let (rows, columns, bits, block_size) =
        (attribute("N")?, attribute("K")?, attribute("bits")?, attribute("block_size")?);
    let (codes, scales, blocks) =
        (stored(1)?.with_context(unreadable)?, stored(2)?.with_context(unreadable)?, columns.div_ceil(block_size));
    ensure!([2, 4, 8].contains(&bits) && stored(4)?.is_none(), unreadable());
    // Before anything is sized by the attributes.
    let code_bits = [blocks, block_size, bits].into_iter().try_fold(rows, usize::checked_mul);
    ensure!(code_bits == Some(codes.bytes.len() * 8) && block_size.is_multiple_of(8), unreadable());
    let zero_points = match stored(3)? {
        None => vec![(1 << (bits - 1)) as f32; rows * blocks],
        Some(packed) if packed.element == Element::U8 => {
            let row = |bytes: &[u8]| {
                (0..blocks)
                    .map(|block| f32::from((bytes[block * bits / 8] >> (block * bits % 8)) & (u8::MAX >> (8 - bits))))
                    .collect::<Vec<_>>()
            };
            packed.bytes.chunks_exact((blocks * bits).div_ceil(8)).flat_map(row).collect()
        }
        Some(unpacked) => floats(&unpacked)?,
    };
    let m = Quantized {
        rows,
        columns,
        bits,
        block_size,
        codes: codes.bytes.into(),
        scales: floats(&scales)?,
        zero_points,
        groups: None,
    };
    ensure!([m.scales.len(), m.zero_points.len()] == [rows * blocks; 2], unreadable());
    Ok(Some((scales.element, [rows, columns], m.dense())))
}
