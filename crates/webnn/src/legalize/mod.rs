//! Turning any graph into one that a target builds and computes correctly, in a few replays.

mod bfloat16;
mod centring;
mod decompose;
mod empty;
mod finish;
mod ieee;
mod indexing;
mod integer_matmul;
mod integers;
mod memory;
mod normalization;
mod numerics;
mod overflow;
mod quantization;
mod ranks;
mod recurrent;
mod sentinels;
mod spatial;
mod sums;
mod types;
mod unroll;
mod unsigned;
mod weights;

use std::cell::RefCell;

use webnnc_ir::{Error, ErrorKind, Graph, Origin, Result};
use webnnc_opt::{Observer, Pass, Tuning, run_passes};

pub(crate) use self::weights::MAX_EXPANDED_BYTES;
use crate::{LegalGraph, Target};

/// The passes from an optimised graph to one that WebNN can build, in order.
pub const PASSES: &[Pass<Legalizer>] = &[
    // Before the expansions, whose own tests for NaN are not the model's.
    Pass { name: "guard-nan", run: |graph, to| ieee::guard(graph, &to.target) },
    Pass { name: "expand", run: |graph, _| webnnc_opt::expand(graph) },
    Pass { name: "load-weights", run: load_weights },
    Pass { name: "remove-empty", run: |graph, _| empty::remove(graph) },
    Pass { name: "centre-norms", run: |graph, _| centring::centre(graph) },
    Pass { name: "decompose", run: |graph, to| decompose::decompose(graph, &to.target).map(Some) },
    Pass { name: "stage-sums", run: |graph, to| sums::stage(graph, &to.target) },
    Pass { name: "fit-ranks", run: fit_ranks },
    Pass { name: "convert-types", run: convert_types },
    // Wrapping to a narrow type adds comparisons, which may take fewer ranks than the operator did.
    Pass { name: "refit-ranks", run: fit_ranks },
    Pass { name: "finish", run: |graph, to| finish::finish(graph, &to.target).map(Some) },
];

/// Who adapts inputs and outputs whose declared type or rank the target lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ports {
    /// The module's loader converts them.
    Converted,
    /// There is no loader, so they keep their WebNN types and shapes and the graph converts them.
    Declared,
}

/// What [`PASSES`] are told, and what they report beside the graph.
pub struct Legalizer {
    target: Target,
    ports: Ports,
    tuning: Tuning,
    overflow_checks: RefCell<Vec<Origin>>,
}

impl Legalizer {
    pub fn new(target: Target, ports: Ports, tuning: Tuning) -> Self {
        Self { target, ports, tuning, overflow_checks: RefCell::default() }
    }

    /// Runs [`PASSES`], and checks their result against the target.
    pub fn run(&self, graph: &Graph, observe: &mut Observer) -> Result<LegalGraph> {
        let legal = run_passes(PASSES, graph, self, observe).map_err(unsupported)?;
        let certified = match self.ports {
            Ports::Converted => self.target.certify(legal, graph.interface()),
            Ports::Declared => self.target.with_any_ports().certify(legal, graph.interface()),
        };
        let certified = certified.map_err(unsupported)?;
        let memory_guards = memory::guards(&certified, &self.target, self.ports).map_err(unsupported)?;
        Ok(certified.with_overflow_checks(self.overflow_checks.take()).with_memory_guards(memory_guards))
    }
}

/// The graph was valid when it came in, so what it breaks here is a limit of this back end.
fn unsupported(error: Error) -> Error {
    if error.kind() == ErrorKind::Invalid { error.of_kind(ErrorKind::Unsupported) } else { error }
}

/// [`Legalizer::run`] with the default tuning, unobserved.
pub fn legalize(graph: &Graph, target: &Target, ports: Ports) -> Result<LegalGraph> {
    Legalizer::new(target.clone(), ports, Tuning::default()).run(graph, &mut |_, _| {})
}

fn load_weights(graph: &Graph, to: &Legalizer) -> Result<Option<Graph>> {
    match to.ports {
        Ports::Converted => weights::load(graph, &to.target, to.tuning),
        Ports::Declared => Ok(None),
    }
}

fn fit_ranks(graph: &Graph, to: &Legalizer) -> Result<Option<Graph>> {
    ranks::fit(graph, &to.target, to.ports).map(Some)
}

fn convert_types(graph: &Graph, to: &Legalizer) -> Result<Option<Graph>> {
    let (graph, checked) = types::convert(graph, &to.target, to.ports)?;
    to.overflow_checks.replace(checked);
    Ok(Some(graph))
}
