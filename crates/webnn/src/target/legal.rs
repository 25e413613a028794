//! Proof that a graph is fit for a browser. Code is emitted only from a [`LegalGraph`].

use std::ops::Deref;

use itertools::Itertools;

use super::{Quirk, Target};
use webnnc_ir::{Dialect, Graph, Guard, Interface, Op, Origin, Port, Result, ensure};

/// The name of the extra, last output of a graph with [`LegalGraph::overflow_checks`].
pub const OVERFLOW_FLAGS: &str = "\0overflow";

/// A graph that its target can build. Its ports are those of the declared interface, except that
/// unused inputs and empty outputs are left out, and that types and ranks may be the target's.
#[derive(Clone, Debug)]
pub struct LegalGraph {
    graph: Graph,
    declared: Interface,
    overflow_checks: Vec<Origin>,
    memory_guards: Vec<Guard>,
}

impl LegalGraph {
    pub fn declared(&self) -> &Interface {
        &self.declared
    }

    /// The nodes whose 64-bit integers may not fit in the type that they are computed in. The output
    /// [`OVERFLOW_FLAGS`] has an int32 for each, which is 1 if they did not.
    pub fn overflow_checks(&self) -> &[Origin] {
        &self.overflow_checks
    }

    pub fn with_overflow_checks(self, overflow_checks: Vec<Origin>) -> Self {
        Self { overflow_checks, ..self }
    }

    /// The rules for open sizes that keep the page from crashing. They are the browser's, and not the model's.
    pub fn memory_guards(&self) -> &[Guard] {
        &self.memory_guards
    }

    pub fn with_memory_guards(self, memory_guards: Vec<Guard>) -> Self {
        Self { memory_guards, ..self }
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
        webnnc_ir::invariant!(graph.dialect() == Dialect::WebNN, "the graph is not in WebNN's dialect");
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
            webnnc_ir::invariant!(
                !matches!(graph.op(*value), Op::Leaf(_)),
                "no operator computes the output {name:?}"
            );
        }
        webnnc_ir::invariant!(
            !self.has(Quirk::SharedOutput) || graph.outputs().iter().map(|port| port.value).all_unique(),
            "two outputs are one operand"
        );
        Ok(LegalGraph { graph, declared, overflow_checks: Vec::new(), memory_guards: Vec::new() })
    }
}
