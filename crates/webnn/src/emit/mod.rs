//! A legal graph as JavaScript.

mod body;
mod build_graph;
mod call;
mod expansion;
mod repeats;
mod variables;

pub use build_graph::build_graph_module;
pub use expansion::Expanded;
use indexmap::IndexSet;
use itertools::Itertools;
use webnnc_ir::op::Leaf;
use webnnc_ir::{Constant, Graph, Guard, Op, Result};
use webnnc_module::syntax::Sizes;
use webnnc_module::{Part, Storage, WebnnPart, Weights};

use crate::LegalGraph;

/// The constants that a graph reads, in order of use.
pub fn stored_constants(graph: &Graph) -> Vec<Constant> {
    let operands = graph.nodes().flat_map(|(_, node)| node.op.operands());
    operands.filter_map(|value| graph.as_constant(value)).cloned().collect()
}

/// What a module needs to run a graph, for weights that have been given their places.
pub fn module_part(graph: &LegalGraph, weights: &Weights, sizes: &Sizes) -> Result<WebnnPart> {
    let calls = graph.nodes().filter(|(_, node)| !matches!(node.op, Op::Leaf(_)));
    Ok(WebnnPart {
        build: body::build_function(graph, weights, sizes)?,
        runtime: runtime_parts(graph).collect(),
        guards: guards(graph),
        declared: graph.declared().clone(),
        actual: graph.interface(),
        overflow_checks: graph.overflow_checks().to_vec(),
        calls: calls.map(|(_, node)| node.origin.clone()).collect(),
        places: weights.places(&stored_constants(graph)),
        prelude: None,
    })
}

/// What the builder calls need beside the builder.
fn runtime_parts(graph: &Graph) -> impl Iterator<Item = Part> {
    graph
        .nodes()
        .flat_map(|(_, node)| match &node.op {
            Op::Leaf(Leaf::Input { .. }) => &[][..],
            Op::Leaf(Leaf::Constant(constant)) => match Storage::of(constant) {
                Storage::Plain => &[][..],
                Storage::Inline => &[Part::Constants],
                Storage::Quantized { .. } | Storage::Bias { .. } => &[Part::Constants, Part::Dequantize],
            },
            Op::Leaf(_) => &[Part::Constants],
            _ => &[],
        })
        .copied()
}

/// The graph's guards, that no tensor is empty, which WebNN forbids, and that the tensors fit in memory.
fn guards(graph: &LegalGraph) -> Vec<Guard> {
    let mut seen = IndexSet::new();
    let sizes = graph
        .nodes()
        .flat_map(|(_, node)| node.types.iter().flat_map(|ty| &ty.shape).map(move |size| (size, node)));
    let at_risk = sizes.filter(|&(size, _)| seen.insert(size) && !size.at_least(1).is_proven());
    let not_empty = at_risk.map(|(size, node)| Guard {
        condition: size.at_least(1),
        origin: node.origin.clone(),
        is_assumption: false,
    });
    let all = graph.guards().iter().cloned().chain(not_empty).chain(graph.memory_guards().iter().cloned());
    all.unique_by(|guard| guard.condition).collect()
}
