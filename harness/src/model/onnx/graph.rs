//! Questions about a graph, and small edits to it.

use std::collections::{BTreeMap, HashSet};

use super::*;

impl ModelProto {
    pub fn import_microsoft(&mut self) {
        if !self.opset_import.iter().any(|opset| opset.domain == MICROSOFT) {
            self.opset_import.push(Opset { domain: MICROSOFT.into(), version: 1 });
        }
    }

    pub fn opset(&self) -> i64 {
        let standard = self.opset_import.iter().find(|opset| matches!(&*opset.domain, "" | "ai.onnx"));
        standard.map_or(0, |opset| opset.version)
    }
}

impl Graph {
    pub fn producer(&self, value: &str) -> Option<usize> {
        self.node.iter().position(|node| node.output.iter().any(|output| output == value))
    }

    pub fn weight(&self, name: &str) -> Option<&TensorProto> {
        self.initializer.iter().find(|tensor| tensor.name == name)
    }

    /// The inputs that are not weights.
    pub fn fed_inputs(&self) -> Vec<&ValueInfo> {
        self.input.iter().filter(|input| self.weight(&input.name).is_none()).collect()
    }

    /// This graph and every graph nested in its nodes.
    pub fn with_subgraphs(&self) -> Vec<&Graph> {
        let nested = self.node.iter().flat_map(Node::subgraphs).flat_map(Graph::with_subgraphs);
        std::iter::once(self).chain(nested).collect()
    }

    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.with_subgraphs().into_iter().flat_map(|graph| &graph.node)
    }

    /// How many nodes there are of each operator type.
    pub fn operators(&self) -> BTreeMap<String, usize> {
        let mut operators = BTreeMap::new();
        self.all_nodes().for_each(|node| *operators.entry(node.op_type.clone()).or_default() += 1);
        operators
    }

    /// Calls `edit` on each nested graph, and then on this one.
    pub fn edit_all(&mut self, edit: &mut dyn FnMut(&mut Graph) -> anyhow::Result<()>) -> anyhow::Result<()> {
        for attribute in self.node.iter_mut().flat_map(|node| &mut node.attribute) {
            attribute.g.iter_mut().try_for_each(|graph| graph.edit_all(edit))?;
        }
        edit(self)
    }

    /// The runtime infers the type of an output that has none.
    pub fn expose_every_value(&mut self) {
        let mut exposed: HashSet<String> = self.output.iter().map(|output| output.name.clone()).collect();
        let values = self.node.iter().flat_map(|node| &node.output).filter(|name| !name.is_empty());
        let new = values.filter(|name| exposed.insert((*name).clone()));
        self.output.extend(new.map(|name| ValueInfo { name: name.clone(), r#type: None }));
    }

    /// Removes the nodes and weights that no output depends on.
    pub fn prune(&mut self) {
        let mut needed: HashSet<String> = self.output.iter().map(|output| output.name.clone()).collect();
        self.node.reverse();
        self.node.retain(|node| {
            let used = node.output.iter().any(|output| !output.is_empty() && needed.contains(output));
            if used {
                let nested = node.subgraphs().flat_map(Graph::all_nodes);
                needed.extend(nested.chain([node]).flat_map(|node| node.input.iter().cloned()));
            }
            used
        });
        self.node.reverse();
        self.initializer.retain(|tensor| needed.contains(&tensor.name));
        self.value_info.retain(|info| needed.contains(&info.name));
    }
}

impl Node {
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attribute.iter().filter_map(|attribute| attribute.g.as_ref())
    }

    /// Whether it has the inputs and the output that rewrites rely on.
    pub fn is_whole(&self) -> bool {
        let least_inputs = match &*self.op_type {
            operator if operator.starts_with("Skip") => 2,
            operator if operator.ends_with("Normalization") || operator.contains("Quantize") => 1,
            operator => usize::from(operator.contains("MatMul") || operator == "Gemm"),
        };
        self.input.len() >= least_inputs && !self.output.is_empty()
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute.iter().find(|attribute| attribute.name == name)?.i
    }

    pub fn set(&mut self, name: &str, value: impl Into<Attribute>) -> &mut Self {
        self.attribute.retain(|attribute| attribute.name != name);
        self.attribute.push(Attribute { name: name.into(), ..value.into() });
        self
    }

    pub fn microsoft(&mut self) -> &mut Self {
        self.domain = MICROSOFT.into();
        self
    }

    /// The name of the first output.
    pub fn out(&self) -> String {
        self.output[0].clone()
    }
}

macro_rules! attribute_from {
    ($($type:ty, $kind:literal, $field:ident: |$value:ident| $convert:expr;)+) => {$(
        impl From<$type> for Attribute {
            fn from($value: $type) -> Self {
                Self { kind: $kind, $field: $convert, ..Self::default() }
            }
        }
    )+};
}

attribute_from! {
    f32, 1, f: |value| Some(value);
    i32, 2, i: |value| Some(value.into());
    i64, 2, i: |value| Some(value);
    usize, 2, i: |value| Some(value as i64);
    bool, 2, i: |value| Some(value.into());
    Element, 2, i: |value| Some(value as i64);
    TensorProto, 4, t: |value| Some(value);
    Graph, 5, g: |value| Some(value);
    Vec<i64>, 7, ints: |value| value;
}

impl ValueInfo {
    /// Each dimension is a number or a symbol.
    pub fn new(name: &str, element: Element, dims: &[&str]) -> Self {
        let dim =
            |dim: &&str| Dim { value: dim.parse().ok(), param: dim.parse::<i64>().is_err().then(|| (*dim).into()) };
        Self::with_shape(name, element, Some(TensorShape { dim: dims.iter().map(dim).collect() }))
    }

    pub fn shapeless(name: &str, element: Element) -> Self {
        Self::with_shape(name, element, None)
    }

    fn with_shape(name: &str, element: Element, shape: Option<TensorShape>) -> Self {
        let tensor = Some(TensorType { elem_type: element as i32, shape });
        Self { name: name.into(), r#type: Some(Type { tensor, ..Type::default() }) }
    }

    pub fn tensor(&self) -> Option<&TensorType> {
        self.r#type.as_ref()?.tensor.as_ref()
    }

    pub fn element(&self) -> Option<Element> {
        Element::from_repr(self.tensor()?.elem_type)
    }

    pub fn rank(&self) -> Option<usize> {
        Some(self.tensor()?.shape.as_ref()?.dim.len())
    }

    /// The size of a dimension, if the graph fixes it.
    pub fn dim(&self, axis: usize) -> Option<usize> {
        self.tensor()?.shape.as_ref()?.dim.get(axis)?.value?.try_into().ok()
    }
}
