//! Every value of one run of a graph, from which any part of the graph can be cut as a folder of test data.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use prost::Message;

use super::onnx::{self, Graph, ModelProto, Node, Tensor, TensorProto, ValueInfo};
use super::{DataSet, Layout, TestData};
use crate::files;

pub struct Trace {
    model: ModelProto,
    folder: PathBuf,
    /// As a graph's weights, which is a list of named tensors.
    values: Graph,
}

impl Trace {
    pub fn write_values(values: Vec<TensorProto>, path: &Path) -> Result<()> {
        files::write(path, Graph { initializer: values, ..Graph::default() }.encode_to_vec())
    }

    pub fn read(layout: &Layout, values: &Path) -> Result<Self> {
        let (model, folder) = (onnx::read(&layout.graph)?, layout.graph.with_file_name(""));
        Ok(Self { model, folder, values: Graph::decode(onnx::map(values)?)? })
    }

    pub fn nodes(&self) -> &[Node] {
        &self.model.graph.node
    }

    /// Each node that can run alone, and whether an earlier one has the same operator, attributes and input shapes.
    pub fn separable_nodes(&self) -> Vec<(&Node, bool)> {
        let shape = |name: &String| Some(&self.values.weight(name).or(self.model.graph.weight(name))?.dims);
        let mut seen = HashSet::new();
        let mut is_new = |node: &Node| {
            let attributes: Vec<Vec<u8>> = node.attribute.iter().map(Message::encode_to_vec).collect();
            seen.insert((node.op_type.clone(), attributes, node.input.iter().map(shape).collect::<Vec<_>>()))
        };
        self.nodes()
            .iter()
            .filter(|node| !node.input.is_empty() && node.subgraphs().next().is_none())
            .map(|node| (node, !is_new(node)))
            .collect()
    }

    /// Writes `nodes` as a model of their own, with the values that they were given and that `outputs` had.
    pub fn cut(&self, nodes: &[Node], outputs: &[&str], folder: &Path) -> Result<()> {
        let mut graph = Graph { name: "reproduction".into(), node: nodes.into(), ..Graph::default() };
        let made: HashSet<&String> = graph.all_nodes().flat_map(|node| &node.output).collect();
        let needed =
            graph.all_nodes().flat_map(|node| &node.input).filter(|name| !name.is_empty() && !made.contains(name));
        let needed: IndexSet<String> = needed.cloned().collect();
        graph.initializer = needed.iter().filter_map(|name| self.model.graph.weight(name)).cloned().collect();

        let value = |name: &str| -> Result<(String, Tensor<'static>)> {
            let stored = self.values.weight(name).with_context(|| format!("the run has no `{name}`"))?;
            Ok((name.into(), onnx::weights_of(stored, &self.folder)?.into_owned()))
        };
        let fed =
            needed.iter().filter(|name| self.model.graph.weight(name).is_none() && self.values.weight(name).is_some());
        let inputs = fed.map(|name| value(name)).collect::<Result<Vec<_>>>()?;
        let outputs = outputs.iter().map(|name| value(name)).collect::<Result<Vec<_>>>()?;
        // Sizes stay symbolic, as they were: a kernel may take another path for fixed ones.
        for (index, (name, tensor)) in inputs.iter().enumerate() {
            let symbols: Vec<String> = (0..tensor.shape.len()).map(|axis| format!("input{index}_axis{axis}")).collect();
            graph.input.push(ValueInfo::new(name, tensor.element, &Vec::from_iter(symbols.iter().map(String::as_str))));
        }
        graph.output = outputs.iter().map(|(name, tensor)| ValueInfo::shapeless(name, tensor.element)).collect();

        let ModelProto { ir_version, opset_import, .. } = &self.model;
        let (ir_version, opset_import) = (*ir_version, opset_import.clone());
        let mut model =
            ModelProto { ir_version, opset_import, producer_name: "epdiff".into(), graph, ..ModelProto::default() };
        onnx::inline_weights(&mut model, &self.folder)?;
        TestData::write(folder, model, &[DataSet { name: String::new(), inputs, outputs, tolerance: None }])
    }
}
