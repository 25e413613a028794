//! A legal graph as JavaScript.

mod body;
mod build_graph;
mod call;
mod constants;
mod expansion;
mod program;
mod repeats;
mod variables;

pub use build_graph::build_graph_module;
pub use expansion::Expanded;
use indexmap::IndexSet;
use itertools::Itertools;
pub(crate) use program::Program;
use webnnc_ir::Guard;

use crate::LegalGraph;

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
