//! Small ONNX models, written in place.

use tempfile::TempDir;
use webnnc_ir::{Dim, Graph, Tensor, Type};
use webnnc_onnx::proto::*;
use webnnc_onnx::{Blockers, ImportOptions, Model, tensor_proto, value_info};

#[derive(Clone)]
pub struct Onnx {
    pub opset: i64,
    pub graph: GraphProto,
    pub functions: Vec<FunctionProto>,
}

/// Reads `float32[batch, 3]`.
fn parse_type(text: &str) -> Type {
    let (dtype, sizes) = text.trim_end_matches(']').split_once('[').unwrap();
    let dims = sizes.split(", ").filter(|size| !size.is_empty());
    Type::new(
        dtype.parse().unwrap(),
        dims.map(|size| size.parse().map_or_else(|_| Dim::symbol(size), Dim::int)),
    )
}

impl Onnx {
    pub fn new(opset: i64) -> Self {
        Self { opset, graph: GraphProto::default(), functions: Vec::new() }
    }

    pub fn input(mut self, name: &str, ty: &str) -> Self {
        self.graph.input.push(value_info(name, &parse_type(ty)));
        self
    }

    pub fn weight(mut self, name: &str, tensor: Tensor) -> Self {
        self.graph.initializer.push(tensor_proto(name, &tensor));
        self
    }

    /// A `value_info`.
    pub fn hint(mut self, name: &str, ty: &str) -> Self {
        self.graph.value_info.push(value_info(name, &parse_type(ty)));
        self
    }

    pub fn node(self, op_type: &str, inputs: &[&str], output: &str) -> Self {
        self.node_with(op_type, inputs, &[output], [])
    }

    pub fn node_with(
        mut self,
        op_type: &str,
        inputs: &[&str],
        outputs: &[&str],
        attributes: impl Into<Vec<AttributeProto>>,
    ) -> Self {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let (input, output, attribute) = (owned(inputs), owned(outputs), attributes.into());
        let (domain, op_type) = op_type.rsplit_once('.').unwrap_or(("", op_type));
        self.graph.node.push(NodeProto {
            domain: domain.into(),
            op_type: op_type.into(),
            input,
            output,
            attribute,
            ..NodeProto::default()
        });
        self
    }

    pub fn output(mut self, name: &str) -> Self {
        self.graph.output.push(ValueInfoProto { name: name.into(), r#type: None });
        self
    }

    /// Adds a function, with the ports, nodes and opset of `body`.
    pub fn function(mut self, name: &str, body: Self) -> Self {
        let names = |ports: &[ValueInfoProto]| ports.iter().map(|port| port.name.clone()).collect();
        self.functions.push(FunctionProto {
            name: name.into(),
            input: names(&body.graph.input),
            output: names(&body.graph.output),
            opset_import: body.proto().opset_import,
            node: body.graph.node,
            ..FunctionProto::default()
        });
        self
    }

    /// Inputs without types, as a function or subgraph may have.
    pub fn taking(mut self, names: &[&str]) -> Self {
        self.graph.input.extend(names.iter().map(|&name| ValueInfoProto { name: name.into(), r#type: None }));
        self
    }

    /// The graph as an attribute of another's node.
    pub fn subgraph(self, name: &str) -> AttributeProto {
        AttributeProto { g: Some(Box::new(self.graph)), ..attribute(name, AttributeType::Graph) }
    }

    pub fn proto(&self) -> ModelProto {
        let opsets = [("", self.opset), ("com.microsoft", 1), ("ai.onnx.ml", 3)];
        let opset_import =
            opsets.map(|(domain, version)| OpsetProto { domain: domain.into(), version }).into();
        ModelProto {
            ir_version: 10,
            graph: Some(self.graph.clone()),
            opset_import,
            functions: self.functions.clone(),
            ..ModelProto::default()
        }
    }

    /// A temporary folder with `model.onnx` in it.
    pub fn save(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("model.onnx"), self.proto().encode_to_vec()).unwrap();
        folder
    }

    pub fn import(&self) -> Result<Graph, Blockers> {
        Model::open(&self.save().path().join("model.onnx"))?.import(&ImportOptions::default())
    }
}

fn attribute(name: &str, ty: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: ty.into(), ..AttributeProto::default() }
}

pub fn int(name: &str, value: i64) -> AttributeProto {
    AttributeProto { i: Some(value), ..attribute(name, AttributeType::Int) }
}

pub fn ints(name: &str, values: &[i64]) -> AttributeProto {
    AttributeProto { ints: values.into(), ..attribute(name, AttributeType::Ints) }
}

pub fn float(name: &str, value: f32) -> AttributeProto {
    AttributeProto { f: Some(value), ..attribute(name, AttributeType::Float) }
}

pub fn text(name: &str, value: &str) -> AttributeProto {
    AttributeProto { s: Some(value.to_owned().into()), ..attribute(name, AttributeType::String) }
}
