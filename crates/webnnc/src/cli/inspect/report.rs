//! The facts that `inspect` reports, in the shape of its JSON.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value as Json;
use webnnc_ir::{Constant, Dim, Error, Graph, Interface, Op, Origin, Port, Stage, Symbol, Type};
use webnnc_onnx::{Fate, Survey};

use crate::examine::{Examined, Handovers, Verdict};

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
    pub backends: IndexMap<&'static str, Backend<'a>>,
    pub handovers: Vec<Handover<'a>>,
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
pub(super) struct Backend<'a> {
    #[serde(skip)]
    pub title: &'static str,
    pub runs: Share,
    pub operations: IndexMap<&'static str, usize>,
    /// Why it cannot run all of the model.
    pub blockers: Vec<Remark<'a>>,
}

/// A node where WebNN's part of a shared model ends.
#[derive(Serialize)]
pub(super) struct Handover<'a> {
    #[serde(flatten)]
    pub why: Remark<'a>,
    /// How many operations WebAssembly runs for its sake.
    pub operations: usize,
}

/// How much of the model a back end of the module can run.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Share {
    All,
    Part,
    None,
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
    pub operator: Option<&'a str>,
    pub node: Option<&'a str>,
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
    /// Those that WebNN leaves to WebAssembly.
    pub wasm: usize,
    pub becomes: BTreeSet<&'static str>,
}

impl<'a> Report<'a> {
    pub fn new(path: &Path, examined: &'a Examined) -> Self {
        let (survey, blockers) = (examined.survey(), examined.blockers());
        let header = examined.onnx.as_ref().map(|(model, _)| model.header());
        let producer = header.map(|header| format!("{} {}", header.producer_name, header.producer_version));
        let opsets = header.into_iter().flat_map(|header| &header.opset_import);
        let module = examined.module.as_ref().ok();
        let webnn = examined.static_share().and_then(|share| share.graph());
        let prepared = examined.shares().filter_map(|share| share.prepared.as_ref());
        let graphs = match module {
            Some(_) => prepared.flat_map(|prepared| prepared.graphs().cases).collect(),
            None => vec![&examined.graph],
        };
        let notes = graphs.iter().flat_map(|graph| graph.notes()).unique_by(|note| &note.message);
        let guards = match (module, webnn) {
            (_, Some(whole)) if examined.parts().is_none() => whole.guards(),
            (Some(module), _) => &module.description.guards,
            (None, _) => examined.graph.guards(),
        };
        let [inputs, outputs] = ports(examined);
        let dimension =
            |name| Dimension { name, must_pin: blockers.iter().any(|error| asks_to_pin(error, name)) };
        let guards = guards.iter().map(|guard| Remark::new(guard.condition, Some(&guard.origin), None));
        Self {
            version: VERSION,
            model: path.display().to_string(),
            producer: producer.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
            opsets: opsets
                .map(|opset| (if opset.domain.is_empty() { "ai.onnx" } else { &opset.domain }, opset.version))
                .collect(),
            compiles: module.is_some(),
            backends: examined
                .verdicts()
                .map(|verdict| (verdict.backend.name, Backend::new(&verdict)))
                .collect(),
            handovers: examined.parts().map_or(Vec::new(), |[_, rest]| handovers(rest)),
            inputs,
            outputs,
            dimensions: examined.graph.symbols().into_iter().map(dimension).collect(),
            guards: guards.collect(),
            weight_bytes: weight_bytes(examined),
            operators: survey.map(|survey| operators(survey, examined)).unwrap_or_default(),
            operations: webnn.map(operations).unwrap_or_default(),
            notes: notes.map(|note| Remark::new(&note.message, Some(&note.origin), None)).collect(),
            blockers: remarks(blockers),
            command: None,
        }
    }
}

impl<'a> Backend<'a> {
    fn new(&Verdict { backend, graph, blockers }: &Verdict<'a>) -> Self {
        Self {
            title: backend.title,
            runs: graph.map_or(Share::None, |_| if blockers.is_empty() { Share::All } else { Share::Part }),
            operations: graph.map(operations).unwrap_or_default(),
            blockers: remarks(blockers),
        }
    }
}

fn handovers(rest: &Graph) -> Vec<Handover<'_>> {
    let counted = Handovers::of(rest).counted().into_iter();
    counted
        .map(|(at, operations)| Handover { why: Remark::new(at.reason, Some(at.origin), None), operations })
        .collect()
}

fn remarks(errors: &[Error]) -> Vec<Remark<'_>> {
    errors.iter().map(|error| Remark::new(error.message(), error.origin(), error.help())).collect()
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
    if let Some(module) = examined.module.as_ref().ok().filter(|_| !examined.is_whole) {
        let Interface { inputs, outputs } = &module.description.declared;
        return [inputs, outputs]
            .map(|ports| ports.iter().map(|(name, ty)| Tensor::new(name, Some(ty))).collect());
    }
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

fn operators(survey: &Survey, examined: &Examined) -> Vec<Operator> {
    let mut all: BTreeMap<String, Operator> = BTreeMap::new();
    let [on_webnn, on_wasm] = examined.parts().map(|parts| parts.map(origins)).unwrap_or_default();
    for node in &survey.nodes {
        let name = match node.proto.domain.as_str() {
            "" | "ai.onnx" => node.proto.op_type.clone(),
            domain => format!("{domain}.{}", node.proto.op_type),
        };
        let operator = all.entry(name.clone()).or_insert_with(|| Operator { name, ..Operator::default() });
        // The target may refuse a node that lowers well.
        let is_refused = examined.blockers().iter().any(|error| error.origin() == Some(&node.origin));
        let places = [&on_webnn, &on_wasm].map(|part| part.contains(&node.origin));
        *match node.fate {
            _ if is_refused => &mut operator.blocked,
            Fate::Blocked | Fate::Unchecked if places == [true, false] => &mut operator.decomposed,
            _ if places == [false, true] => &mut operator.wasm,
            Fate::Blocked | Fate::Unchecked if examined.module.is_ok() => &mut operator.wasm,
            Fate::Direct => &mut operator.direct,
            Fate::Decomposed => &mut operator.decomposed,
            Fate::Folded => &mut operator.folded,
            Fate::Blocked | Fate::Unchecked => &mut operator.unchecked,
        } += 1;
        operator.count += 1;
        operator.becomes.extend(node.lowered.iter().map(|&id| survey.graph.node(id).op.name()));
    }
    all.into_values().collect()
}

/// The source's nodes that leave something to run in a graph.
fn origins(graph: &Graph) -> HashSet<&Origin> {
    graph.nodes().filter(|(_, node)| node.stage == Stage::Run).map(|(_, node)| &node.origin).collect()
}

/// Most frequent first.
fn operations(graph: &Graph) -> IndexMap<&'static str, usize> {
    let ops = graph
        .with_nested()
        .into_iter()
        .flat_map(Graph::nodes)
        .map(|(_, node)| &node.op)
        .filter(|op| !matches!(op, Op::Leaf(_)));
    ops.map(Op::name)
        .counts()
        .into_iter()
        .sorted_by_key(|&(name, count)| (usize::MAX - count, name))
        .collect()
}
