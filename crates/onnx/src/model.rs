//! An ONNX file, decoded but not yet lowered.

use std::collections::BTreeSet;
use std::path::Path;

use webnnc_ir::{Error, Result, Symbol, Tensor, Type, error, symbols};

use crate::mistaken::identify;
use crate::proto::{
    AttributeProto, GraphProto, Message, ModelProto, NodeProto, SparseTensorProto, TensorProto,
    ValueInfoProto,
};
use crate::tensor::{Storage, make_raw};
use crate::types::declared_type;

const COPY_AGAIN: &str = "download or copy the model again";

/// How the decoder ends its message about nesting.
const TOO_DEEP: &str = "recursion limit reached";

pub struct Model {
    /// Without its graph, which is always present and so is kept apart.
    pub(crate) proto: ModelProto,
    pub(crate) graph: GraphProto,
    pub(crate) storage: Storage,
}

impl Model {
    /// Maps the file and decodes its structure. Weights are not read.
    pub fn open(path: &Path) -> Result<Self> {
        let storage = Storage::open(path)?;
        let mut proto =
            ModelProto::decode(storage.file.shared()).map_err(|cause| not_a_model(&storage.file, &cause))?;
        let mut graph = proto.graph.take().ok_or_else(|| not_a_model(&storage.file, &"it has no graph"))?;
        // The opsets come after the graph, and a file that is cut between the two still decodes.
        if proto.opset_import.is_empty() && proto.ir_version >= 3 {
            return Err(error!("the model imports no opset: the file may be truncated").with_help(COPY_AGAIN));
        }
        share_tensors(&mut graph.node);
        proto.functions.iter_mut().for_each(|function| share_tensors(&mut function.node));
        Ok(Self { proto, graph, storage })
    }

    /// The model's metadata and opsets. Its graph is [`Model::graph`].
    pub fn header(&self) -> &ModelProto {
        &self.proto
    }

    pub fn graph(&self) -> &GraphProto {
        &self.graph
    }

    /// A tensor that the file stores, in any of its graphs.
    pub fn tensor(&self, proto: &TensorProto) -> Result<Tensor> {
        self.storage.tensor(proto)
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &ValueInfoProto> {
        fed_inputs(&self.graph)
    }

    /// What the model declares about its outputs and inner tensors.
    pub(crate) fn hints(&self) -> impl Iterator<Item = &ValueInfoProto> {
        self.graph.value_info.iter().chain(&self.graph.output)
    }

    /// The name and declared type of each input that must be fed.
    pub fn input_types(&self) -> Result<Vec<(String, Type)>> {
        let typed = |input: &ValueInfoProto| {
            let ty =
                declared_type(input).map_err(|error| error.about(format_args!("the input {:?}", input.name)));
            Ok((input.name.clone(), ty?))
        };
        self.inputs().map(typed).collect()
    }

    /// The files that hold its external data, as paths from the model's folder.
    pub fn external_files(&self) -> BTreeSet<String> {
        let (mut graphs, mut tensors) = (vec![&self.graph], Vec::new());
        let functions = self.proto.functions.iter();
        let mut attributes: Vec<_> = functions
            .flat_map(|function| attributes_of(&function.node).chain(&function.attribute_proto))
            .collect();
        while let Some(graph) = graphs.pop() {
            tensors
                .extend(graph.initializer.iter().chain(graph.sparse_initializer.iter().flat_map(parts_of)));
            attributes.extend(attributes_of(&graph.node));
            for attribute in attributes.drain(..) {
                tensors.extend(attribute.t.as_deref());
                tensors.extend(attribute.sparse_tensor.as_deref().into_iter().flat_map(parts_of));
                graphs.extend(attribute.g.as_deref());
            }
        }
        let entries = tensors.into_iter().flat_map(|tensor| &tensor.external_data);
        entries.filter(|entry| entry.key == "location").map(|entry| entry.value.clone()).collect()
    }

    /// The dimensions that the inputs leave open.
    pub fn dimensions(&self) -> BTreeSet<Symbol> {
        let optional = self.defaulted_inputs().into_iter().flat_map(|input| input.ty.shape);
        &declared_symbols(self.inputs()) | &symbols(optional)
    }

    /// The names on outputs and inner tensors. They are hints, and giving one a size changes nothing.
    pub fn hinted_dimensions(&self) -> BTreeSet<Symbol> {
        declared_symbols(self.hints())
    }
}

fn attributes_of(nodes: &[NodeProto]) -> impl Iterator<Item = &AttributeProto> {
    nodes.iter().flat_map(|node| &node.attribute)
}

fn parts_of(sparse: &SparseTensorProto) -> impl Iterator<Item = &TensorProto> {
    sparse.values.iter().chain(&sparse.indices)
}

pub(crate) fn weight_names(graph: &GraphProto) -> impl Iterator<Item = &str> {
    let sparse = graph.sparse_initializer.iter().filter_map(|tensor| tensor.values.as_ref());
    graph.initializer.iter().chain(sparse).map(|tensor| tensor.name.as_str())
}

/// The inputs that must be fed, since they have no initializer.
pub(crate) fn fed_inputs(graph: &GraphProto) -> impl Iterator<Item = &ValueInfoProto> {
    let weights: BTreeSet<&str> = weight_names(graph).collect();
    graph.input.iter().filter(move |input| !weights.contains(&*input.name))
}

/// Subgraphs and functions are lowered many times, and each time must find its weights at one address.
fn share_tensors(nodes: &mut [NodeProto]) {
    for attribute in nodes.iter_mut().flat_map(|node| &mut node.attribute) {
        attribute.t.as_deref_mut().into_iter().for_each(make_raw);
        if let Some(graph) = &mut attribute.g {
            graph.initializer.iter_mut().for_each(make_raw);
            share_tensors(&mut graph.node);
        }
    }
}

fn declared_symbols<'a>(infos: impl Iterator<Item = &'a ValueInfoProto>) -> BTreeSet<Symbol> {
    symbols(infos.filter_map(|info| declared_type(info).ok()).flat_map(|ty| ty.shape))
}

fn not_a_model(bytes: &[u8], cause: &dyn std::fmt::Display) -> Error {
    let cause = cause.to_string();
    let ends_early =
        ["buffer underflow", "invalid varint", "no graph"].iter().any(|end| cause.ends_with(end));
    let (what, help) = match identify(bytes) {
        Some(mistake) => (format!("it is {}", mistake.what), mistake.help),
        None if bytes.is_empty() => ("the file is empty".into(), "export or download the model again"),
        // A model starts with its `ir_version`.
        None if bytes[0] != 8 && !cause.ends_with(TOO_DEEP) => (
            format!("it starts with \"{}\"", bytes[..bytes.len().min(12)].escape_ascii()),
            "give the path of an .onnx file",
        ),
        None if ends_early => ("the file is truncated".into(), COPY_AGAIN),
        None if cause.ends_with(TOO_DEEP) => {
            ("its subgraphs or types are nested too deeply".into(), "keep nesting under 30 levels")
        }
        None => (format!("it is damaged, or another kind of protobuf file ({cause})"), COPY_AGAIN),
    };
    error!("not an ONNX model: {what}").with_help(help)
}
