//! Appends nodes to a graph, naming them and their outputs.

use super::*;

pub const MICROSOFT: &str = "com.microsoft";

pub struct Builder {
    pub graph: Graph,
    /// Starts each new name.
    pub scope: String,
    opset: i64,
}

impl Builder {
    pub fn new(graph: Graph, opset: i64, scope: &str) -> Self {
        Self { graph, opset, scope: scope.into() }
    }

    /// Adds a node with one output. An empty name skips an optional input.
    pub fn node(&mut self, operator: &str, inputs: &[&str]) -> &mut Node {
        let name = format!("{}/{operator}_{}", self.scope, self.graph.node.len());
        let given = inputs.iter().rposition(|input| !input.is_empty()).map_or(0, |last| last + 1);
        let input = inputs[..given].iter().map(|input| (*input).into()).collect();
        self.graph.node.push_mut(Node {
            op_type: operator.into(),
            input,
            output: vec![format!("{name}/output")],
            name,
            ..Node::default()
        })
    }

    pub fn op(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.node(operator, inputs).out()
    }

    pub fn weight(&mut self, name: &str, tensor: Tensor) -> String {
        let name = format!("{}/{name}_{}", self.scope, self.graph.initializer.len());
        self.graph.initializer.push(tensor.into_proto(&name));
        name
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        self.weight("ints", Tensor::integers(Element::I64, &[values.len()], values))
    }

    pub fn int(&mut self, value: i64) -> String {
        self.weight("int", Tensor::integers(Element::I64, &[], &[value]))
    }

    pub fn float(&mut self, element: Element, value: f32) -> String {
        self.weight("float", Tensor::floats(element, &[], &[value]))
    }

    pub fn cast(&mut self, value: &str, to: Element) -> String {
        self.node("Cast", &[value]).set("to", to).out()
    }

    pub fn reshape(&mut self, value: &str, shape: &[i64]) -> String {
        let shape = self.ints(shape);
        self.op("Reshape", &[value, &shape])
    }

    pub fn unsqueeze(&mut self, value: &str, axes: &[i64]) -> String {
        let axes = self.ints(axes);
        self.op("Unsqueeze", &[value, &axes])
    }

    pub fn transpose(&mut self, value: &str, order: &[i64]) -> String {
        self.node("Transpose", &[value]).set("perm", order.to_vec()).out()
    }

    pub fn slice(&mut self, value: &str, axis: i64, start: i64, end: i64) -> String {
        let [start, end, axis] = [start, end, axis].map(|bound| self.ints(&[bound]));
        self.op("Slice", &[value, &start, &end, &axis])
    }

    /// Reduces along one axis and keeps it. The axis is an attribute up to opset 17.
    pub fn reduce(&mut self, operator: &str, value: &str, axis: i64) -> String {
        if self.opset < 18 {
            return self.node(operator, &[value]).set("axes", vec![axis]).out();
        }
        let axes = self.ints(&[axis]);
        self.op(operator, &[value, &axes])
    }

    pub fn into_model(self) -> ModelProto {
        let (ir_version, opset_import) =
            (if self.opset > 20 { 10 } else { 8 }, vec![Opset { domain: String::new(), version: self.opset }]);
        let mut model = ModelProto {
            ir_version,
            producer_name: "epdiff".into(),
            opset_import,
            graph: self.graph,
            ..ModelProto::default()
        };
        if model.graph.node.iter().any(|node| node.domain == MICROSOFT) {
            model.import_microsoft();
        }
        model
    }

    /// Renames the output of the node that was added last.
    pub fn name_last(&mut self, name: &str) {
        self.graph.node.last_mut().expect("a node was added").output[0] = name.into();
    }
}

/// One product, for finding out whether a provider can create a session at all.
pub fn smallest_model() -> ModelProto {
    let port = |name| vec![ValueInfo::new(name, Element::F32, &["4", "4"])];
    let mut b = Builder::new(
        Graph { name: "probe".into(), input: port("x"), output: port("y"), ..Graph::default() },
        17,
        "probe",
    );
    b.op("MatMul", &["x", "x"]);
    b.name_last("y");
    b.into_model()
}

/// Returns `x`, of any shape, as `y`.
pub fn identity_model(element: Element) -> ModelProto {
    let port = |name| vec![ValueInfo::shapeless(name, element)];
    let graph = Graph { name: "copy".into(), input: port("x"), output: port("y"), ..Graph::default() };
    let mut b = Builder::new(graph, 17, "copy");
    b.op("Identity", &["x"]);
    b.name_last("y");
    b.into_model()
}
