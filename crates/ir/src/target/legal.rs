//! Proof that a graph is fit for a browser. Code is emitted only from a [`LegalGraph`].

use std::ops::Deref;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Target;
use crate::{Dialect, Graph, Op, Origin, Port, Result, Type, ensure};

/// The name of the extra, last output of a graph with [`LegalGraph::overflow_checks`].
pub const OVERFLOW_FLAGS: &str = "\0overflow";

/// The inputs and outputs as the model's author declared them.
#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    pub inputs: IndexMap<String, Type>,
    pub outputs: IndexMap<String, Type>,
}

impl Graph {
    pub fn interface(&self) -> Interface {
        let types = |ports: &[Port]| {
            ports.iter().map(|port| (port.name.clone(), self.ty(port.value).clone())).collect()
        };
        Interface { inputs: types(self.inputs()), outputs: types(self.outputs()) }
    }
}

/// A graph that its target can build. Its ports are those of the declared interface, except that
/// unused inputs and empty outputs are left out, and that types and ranks may be the target's.
#[derive(Clone, Debug)]
pub struct LegalGraph {
    graph: Graph,
    declared: Interface,
    overflow_checks: Vec<Origin>,
}

impl LegalGraph {
    pub fn declared(&self) -> &Interface {
        &self.declared
    }

    /// The nodes whose 64-bit integers may not fit in the type that they are computed in. The output
    /// [`OVERFLOW_FLAGS`] has a byte for each, which is set if they did not.
    pub fn overflow_checks(&self) -> &[Origin] {
        &self.overflow_checks
    }

    pub fn with_overflow_checks(self, overflow_checks: Vec<Origin>) -> Self {
        Self { overflow_checks, ..self }
    }
}

impl Deref for LegalGraph {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl Target {
    /// Checks every node and output of `graph`, which stands for a model with the `declared` interface.
    pub fn certify(&self, graph: Graph, declared: Interface) -> Result<LegalGraph> {
        ensure!(graph.dialect() == Dialect::WebNN, "internal error: the graph is not in WebNN's dialect");
        for (_, node) in graph.nodes() {
            self.check(&graph, &node.op, &node.types).map_err(|error| {
                error
                    .at(&node.origin)
                    .with_help("compile for a device that takes it, with --target LIMITS.json")
            })?;
        }
        for Port { name, value } in graph.outputs() {
            let ty = graph.ty(*value);
            ensure!(
                self.limits("output", "output").admits(ty),
                "the target does not take {ty} as the output {name:?}"
            );
            ensure!(
                !matches!(graph.op(*value), Op::Leaf(_)),
                "internal error: no operator computes the output {name:?}"
            );
        }
        ensure!(
            graph.outputs().iter().map(|port| port.value).all_unique(),
            "internal error: two outputs are one operand"
        );
        Ok(LegalGraph { graph, declared, overflow_checks: Vec::new() })
    }
}
