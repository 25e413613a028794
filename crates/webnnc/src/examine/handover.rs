//! Why WebAssembly runs what it does of a model that WebNN cannot hold whole.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use webnnc_ir::{Graph, NodeId, Op, Origin, Symbol};
use webnnc_opt::partition::is_slow_as_formula;

/// A node that WebNN does not get for a reason of its own, and not because it follows another such.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Handover<'a> {
    pub origin: &'a Origin,
    pub reason: &'static str,
}

/// For each node of a graph, the first handover that it is or depends on.
pub(crate) struct Handovers<'a>(Vec<Option<Handover<'a>>>);

impl<'a> Handovers<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let (mut causes, mut of_size) = (Vec::new(), HashMap::<Symbol, Handover>::new());
        for (_, node) in graph.nodes() {
            let mut sizes = BTreeSet::new();
            node.collect_symbols(&mut sizes);
            let cause = (node.op.operands().iter().find_map(|operand| causes[operand.node().index()]))
                .or_else(|| sizes.iter().find_map(|size| of_size.get(size).copied()))
                .or_else(|| reason(&node.op).map(|reason| Handover { origin: &node.origin, reason }));
            of_size.extend(node.op.defined_sizes().filter_map(|size| Some((size, cause?))));
            causes.push(cause);
        }
        Self(causes)
    }

    pub fn behind(&self, id: NodeId) -> Option<Handover<'a>> {
        self.0[id.index()]
    }

    /// Each handover, with how many operations it is the cause for.
    pub fn counted(&self) -> IndexMap<Handover<'a>, usize> {
        let mut counts = IndexMap::new();
        self.0.iter().flatten().for_each(|&handover| *counts.entry(handover).or_default() += 1);
        counts
    }
}

fn reason(op: &Op) -> Option<&'static str> {
    Some(match op {
        Op::If(_) => "WebNN cannot branch",
        Op::Loop(_) => "WebNN cannot loop",
        Op::ReadSize(_) | Op::Nonzero(_) | Op::Suppress(_) => "WebNN cannot take a size from values",
        Op::Random(_) => "WebNN cannot draw random numbers",
        op if is_slow_as_formula(op) => "WebNN would need very many operations for it",
        _ => return None,
    })
}
