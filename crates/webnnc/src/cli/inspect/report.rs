//! The facts that `inspect` reports, in the shape of its JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value as Json;
use webnnc_ir::{Constant, Dim, Error, Graph, Op, Origin, Port, Symbol, Type};
use webnnc_onnx::{Fate, Survey};

use crate::examine::Examined;

/// Raised when a field changes its meaning or goes.
const VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    version: u32,
    pub model: String,
    pub producer: Option<String>,
    pub opsets: IndexMap<&'a str, i64>,
    pub compiles: bool,
    pub inputs: Vec<Tensor<'a>>,
    pub outputs: Vec<Tensor<'a>>,
    pub dimensions: Vec<Dimension>,
    pub guards: Vec<Remark<'a>>,
    pub weight_bytes: BTreeMap<&'static str, u64>,
    pub operators: Vec<Operator>,
    pub operations: IndexMap<&'static str, usize>,
    pub notes: Vec<Remark<'a>>,
    pub blockers: Vec<Remark<'a>>,
    pub command: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tensor<'a> {
    pub name: &'a str,
    data_type: Option<&'static str>,
    shape: Option<Vec<Json>>,
    #[serde(skip)]
    pub ty: Option<&'a Type>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Dimension {
    pub name: Symbol,
    pub must_pin: bool,
}

/// Something about one node, or about the model if it has no `node`.
#[derive(Serialize)]
pub(super) struct Remark<'a> {
    pub message: String,
    operator: Option<&'a str>,
    node: Option<&'a str>,
    help: Option<&'a str>,
}

/// The nodes of one ONNX operator.
#[derive(Default, Serialize)]
pub(super) struct Operator {
    pub name: String,
    pub count: usize,
    pub direct: usize,
    pub decomposed: usize,
    pub folded: usize,
    pub blocked: usize,
    pub unchecked: usize,
    pub becomes: BTreeSet<&'static str>,
}

impl<'a> Report<'a> {
    pub fn new(path: &Path, examined: &'a Examined) -> Self {
        let (survey, blockers) = (examined.survey(), examined.blockers());
        let header = examined.onnx.as_ref().map(|(model, _)| model.header());
        let producer = header.map(|header| format!("{} {}", header.producer_name, header.producer_version));
        let opsets = header.into_iter().flat_map(|header| &header.opset_import);
        let last: &Graph = examined.compiled.as_ref().map_or(&examined.graph, |legal| legal);
        let [inputs, outputs] = ports(examined);
        let dimension =
            |name| Dimension { name, must_pin: blockers.iter().any(|error| asks_to_pin(error, name)) };
        let guards =
            last.guards().iter().map(|guard| Remark::new(guard.condition, Some(&guard.origin), None));
        Self {
            version: VERSION,
            model: path.display().to_string(),
            producer: producer.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
            opsets: opsets
                .map(|opset| (if opset.domain.is_empty() { "ai.onnx" } else { &opset.domain }, opset.version))
                .collect(),
            compiles: examined.compiled.is_ok(),
            inputs,
            outputs,
            dimensions: examined.graph.symbols().into_iter().map(dimension).collect(),
            guards: guards.collect(),
            weight_bytes: weight_bytes(examined),
            operators: survey.map(|survey| operators(survey, blockers)).unwrap_or_default(),
            operations: examined.compiled.as_ref().map(|legal| operations(legal)).unwrap_or_default(),
            notes: last
                .notes()
                .iter()
                .map(|note| Remark::new(&note.message, Some(&note.origin), None))
                .collect(),
            blockers: blockers
                .iter()
                .map(|error| Remark::new(error.message(), error.origin(), error.help()))
                .collect(),
            command: None,
        }
    }
}

impl<'a> Remark<'a> {
    fn new(message: impl ToString, origin: Option<&'a Origin>, help: Option<&'a str>) -> Self {
        let origin = origin.filter(|origin| !origin.is_unknown());
        Self {
            message: message.to_string(),
            operator: origin.map(Origin::operator),
            node: origin.map(Origin::name),
            help,
        }
    }
}

impl<'a> Tensor<'a> {
    fn new(name: &'a str, ty: Option<&'a Type>) -> Self {
        let size = |dim: &Dim| dim.as_int().map_or_else(|| dim.to_string().into(), Json::from);
        let shape = ty.map(|ty| ty.shape.iter().map(size).collect());
        Self { name, data_type: ty.map(|ty| ty.dtype.name()), shape, ty }
    }
}

pub(super) fn asks_to_pin(error: &Error, name: Symbol) -> bool {
    error.open_dimensions().contains(&name)
}

fn ports<'a>(examined: &'a Examined) -> [Vec<Tensor<'a>>; 2] {
    let graph = &examined.graph;
    let typed = |port: &'a Port| Tensor::new(&port.name, Some(graph.ty(port.value)));
    match examined.survey() {
        None => [graph.inputs(), graph.outputs()].map(|ports| ports.iter().map(typed).collect()),
        Some(survey) => [&survey.inputs, &survey.outputs].map(|names| {
            names.iter().map(|name| Tensor::new(name, survey.tensors[name].ty.as_ref())).collect()
        }),
    }
}

/// As the file stores them.
fn weight_bytes(examined: &Examined) -> BTreeMap<&'static str, u64> {
    let graph = &examined.graph;
    let weights: Vec<&Constant> = match examined.survey() {
        Some(survey) => survey.tensors.values().filter_map(|known| known.weight.as_ref()).collect(),
        None => graph.nodes().filter_map(|(id, _)| graph.as_constant(id.into())).collect(),
    };
    let mut totals = BTreeMap::new();
    for weight in weights {
        *totals.entry(weight.ty().dtype.name()).or_default() += weight.byte_len() as u64;
    }
    totals
}

fn operators(survey: &Survey, blockers: &[Error]) -> Vec<Operator> {
    let mut all: BTreeMap<String, Operator> = BTreeMap::new();
    for node in &survey.nodes {
        let name = match node.proto.domain.as_str() {
            "" | "ai.onnx" => node.proto.op_type.clone(),
            domain => format!("{domain}.{}", node.proto.op_type),
        };
        let operator = all.entry(name.clone()).or_insert_with(|| Operator { name, ..Operator::default() });
        // The target may refuse a node that lowers well.
        let is_refused = blockers.iter().any(|error| error.origin() == Some(&node.origin));
        *match if is_refused { Fate::Blocked } else { node.fate } {
            Fate::Direct => &mut operator.direct,
            Fate::Decomposed => &mut operator.decomposed,
            Fate::Folded => &mut operator.folded,
            Fate::Blocked => &mut operator.blocked,
            Fate::Unchecked => &mut operator.unchecked,
        } += 1;
        operator.count += 1;
        operator.becomes.extend(node.lowered.iter().map(|&id| survey.graph.node(id).op.name()));
    }
    all.into_values().collect()
}

/// Most frequent first.
fn operations(graph: &Graph) -> IndexMap<&'static str, usize> {
    let ops = graph.nodes().map(|(_, node)| &node.op).filter(|op| !matches!(op, Op::Leaf(_)));
    ops.map(Op::name)
        .counts()
        .into_iter()
        .sorted_by_key(|&(name, count)| (usize::MAX - count, name))
        .collect()
}
