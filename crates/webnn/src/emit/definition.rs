//! The generated part of `model.js`: the weights' table, the rules for sizes, the ports and the graph.

use crate::LegalGraph;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use webnnc_ir::{Condition, DType, Origin, Port, Relation, Result, Type, error, symbols};

use super::shards::Weights;
use super::syntax::{Sizes, list, string};
use super::{Cache, ModuleOptions, body};

/// Refuses the types that JavaScript has no array for.
pub fn check_interface(graph: &LegalGraph) -> Result<()> {
    let mut ports = graph.declared().inputs.iter().chain(&graph.declared().outputs);
    match ports.find(|(_, ty)| matches!(ty.dtype, DType::BF16 | DType::I4 | DType::U4)) {
        Some((name, ty)) => Err(error!("{name:?} is {}, which JavaScript has no typed array for", ty.dtype)
            .with_help("export the model with a cast at that input or output")),
        None => Ok(()),
    }
}

pub(super) fn sizes(graph: &LegalGraph) -> Sizes {
    Sizes::new(symbols(graph.declared().inputs.values().flat_map(|ty| ty.shape.clone())))
}

pub(super) fn generate(graph: &LegalGraph, weights: &Weights, options: &ModuleOptions) -> Result<String> {
    let sizes = sizes(graph);
    let pattern = sizes.pattern().unwrap_or_default();
    let math = if pattern.is_empty() { "" } else { "const { floor, min, max } = Math;\n\n" };
    let shards = weights.shards.iter().map(|shard| format!("['{}', {}]", shard.name, shard.length));
    let tensors = weights.tensors.iter().map(|(ty, decoder)| {
        list([format!("'{}'", ty.dtype), sizes.shape(&ty.shape)].into_iter().chain(decoder.clone()))
    });
    let pairs = rows(4, options.state.iter().map(|(output, input)| list([string(output), string(input)])));
    let (class, state) = match options.cache {
        Some(Cache { tokens, fills_from_start }) => (
            "Generator",
            format!(
                "  cache: {{ tokens: {tokens}, fillsFromStart: {fills_from_start} }},\n  state: {pairs},\n"
            ),
        ),
        None if options.state.is_empty() => ("Model", String::new()),
        None => ("StatefulModel", format!("  state: {pairs},\n")),
    };
    let ports = |declared, actual| rows(4, ports(graph, declared, actual, &sizes));
    Ok(format!(
        "{math}{build}
const definition = {{
  dims: {dims},
  guards: ({pattern}) => {guards},
  inputs: ({pattern}) => {inputs},
  outputs: ({pattern}) => {outputs},
  overflowChecks: {checks},
{state}  weights: {{
    shards: {shards},
    tensors: {tensors},
  }},
  build,
}};

export const load = (options) => {class}.load(definition, options);
",
        build = body::build_function(graph, weights, &sizes)?,
        dims = list(sizes.names().map(string)),
        guards =
            rows(4, guards(graph).into_iter().map(|(condition, origin)| guard(condition, origin, &sizes))),
        inputs = ports(&graph.declared().inputs, graph.inputs()),
        outputs = ports(&graph.declared().outputs, graph.outputs()),
        checks = rows(4, graph.overflow_checks().iter().map(|origin| string(&subject(origin)))),
        shards = rows(6, shards),
        tensors = rows(6, tensors),
    ))
}

fn subject(origin: &Origin) -> String {
    if origin.is_unknown() { "The model".into() } else { format!("The {origin}") }
}

/// An array literal with an item a line.
pub(super) fn rows(indent: usize, items: impl IntoIterator<Item = String>) -> String {
    let lines = items.into_iter().map(|item| format!("{:indent$}{item},\n", "")).join("");
    if lines.is_empty() { "[]".into() } else { format!("[\n{lines}{:1$}]", "", indent - 2) }
}

fn ports(
    graph: &LegalGraph,
    declared: &IndexMap<String, Type>,
    actual: &[Port],
    sizes: &Sizes,
) -> Vec<String> {
    let actual: IndexMap<&str, &Type> =
        actual.iter().map(|port| (port.name.as_str(), graph.ty(port.value))).collect();
    let port = |(name, ty): (&String, &Type)| {
        let tensor = match actual.get(name.as_str()) {
            None => ", null".into(),
            Some(tensor) if tensor.shape != ty.shape => {
                format!(", '{}', {}", tensor.dtype, sizes.shape(&tensor.shape))
            }
            Some(tensor) if tensor.dtype != ty.dtype => format!(", '{}'", tensor.dtype),
            Some(_) => String::new(),
        };
        format!("port({}, '{}', {}{tensor})", string(name), ty.dtype, sizes.shape(&ty.shape))
    };
    declared.iter().map(port).collect()
}

/// The graph's guards, and that no tensor is empty, which WebNN forbids.
pub(super) fn guards(graph: &LegalGraph) -> IndexMap<Condition, &Origin> {
    let mut all: IndexMap<_, _> =
        graph.guards().iter().map(|guard| (guard.condition, &guard.origin)).collect();
    let mut seen = IndexSet::new();
    for (_, node) in graph.nodes() {
        for dim in node.types.iter().flat_map(|ty| &ty.shape).filter(|&&dim| seen.insert(dim)) {
            if !dim.at_least(1).is_proven() {
                all.entry(dim.at_least(1)).or_insert(&node.origin);
            }
        }
    }
    all
}

pub(super) fn guard(condition: Condition, origin: &Origin, sizes: &Sizes) -> String {
    let Condition { left, relation, right } = condition;
    let operator = if relation == Relation::Equal { "===" } else { ">=" };
    let rule =
        if origin.is_unknown() { condition.to_string() } else { format!("{condition}, of the {origin}") };
    let names = list(symbols([left, right]).into_iter().map(string));
    format!("[{} {operator} {}, {}, {names}]", sizes.dim(left), sizes.dim(right), string(&rule))
}
