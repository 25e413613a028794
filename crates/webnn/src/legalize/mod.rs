//! Turning any graph into one that a target builds and computes correctly, in a few replays.

mod empty;
mod finish;
mod indexing;
mod integer_matmul;
mod integers;
mod numerics;
mod overflow;
mod quantization;
mod ranks;
mod spatial;
mod types;
mod unsigned;

use std::cell::RefCell;

use webnnc_ir::op::ArgMinMax;
use webnnc_ir::{Builder, Graph, Op, Origin, Result, Type, Value, recurrent};
use webnnc_opt::{Observer, Pass, Tuning, run_passes};

use crate::{LegalGraph, Target};

/// The passes from an optimised graph to one that WebNN can build, in order.
pub const PASSES: &[Pass<Legalizer>] = &[
    Pass { name: "expand", run: |graph, _| webnnc_opt::expand(graph) },
    Pass { name: "load-weights", run: load_weights },
    Pass { name: "remove-empty", run: |graph, _| empty::remove(graph) },
    Pass {
        name: "decompose",
        run: |graph, to| graph.rewrite(&|g, op, types| decompose(g, &to.target, op, types)).map(Some),
    },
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
        let (declared, legal) = (graph.interface(), run_passes(PASSES, graph, self, observe)?);
        Ok(match self.ports {
            Ports::Converted => {
                self.target.certify(legal, declared)?.with_overflow_checks(self.overflow_checks.take())
            }
            Ports::Declared => self.target.with_any_ports().certify(legal, declared)?,
        })
    }
}

/// [`Legalizer::run`] with the default tuning, unobserved.
pub fn legalize(graph: &Graph, target: &Target, ports: Ports) -> Result<LegalGraph> {
    Legalizer::new(target.clone(), ports, Tuning::default()).run(graph, &mut |_, _| {})
}

fn load_weights(graph: &Graph, to: &Legalizer) -> Result<Option<Graph>> {
    let has_loader = to.ports == Ports::Converted;
    let is_quantized = || graph.nodes().any(|(_, node)| matches!(node.op, Op::DequantizeLinear(_)));
    (has_loader && is_quantized()).then(|| webnnc_opt::expand_in_loader(graph, to.tuning)).transpose()
}

fn fit_ranks(graph: &Graph, to: &Legalizer) -> Result<Option<Graph>> {
    ranks::fit(graph, &to.target, to.ports).map(Some)
}

fn convert_types(graph: &Graph, to: &Legalizer) -> Result<Option<Graph>> {
    let (graph, checked) = types::convert(graph, &to.target, to.ports)?;
    to.overflow_checks.replace(checked);
    Ok(Some(graph))
}

/// Replaces the forms that the target lacks, or that some browser rejects or gets wrong. Each
/// replacement is right under the specification too, so it is safe on back ends that we cannot test.
fn decompose(g: &Builder, target: &Target, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
    if let Some(safe) = quantization::with_safe_operands(g, op)? {
        return g.push_all(safe).map(Some);
    }
    let is_native = types::working_type(g, target, op).is_some();
    let ty = &types[0];
    let replacement = match op {
        Op::Gru(_) | Op::GruCell(_) | Op::Lstm(_) | Op::LstmCell(_) if !is_native => {
            return recurrent::expand(g, op);
        }
        Op::Pool2d(op) => spatial::pool(g, op, ty, is_native)?,
        Op::ConvTranspose2d(op) => spatial::conv_transpose(g, op, ty)?,
        Op::Resample2d(op) => spatial::resample(g, op, ty)?,
        Op::Pad(op) => indexing::pad(g, op, is_native)?,
        Op::Triangular(op) => Some(indexing::triangular(g, op)?),
        Op::GatherElements(op) => Some(indexing::gather_elements(g, op)?),
        Op::ScatterElements(op) => Some(indexing::scatter_elements(g, op)?),
        Op::ScatterND(op) => indexing::deduplicate(g, op)?,
        // Chromium 147 drops the axis whatever `keepDimensions` says.
        Op::ArgMinMax(op) if op.keep_dimensions => {
            Some(g.reshape(g.push(ArgMinMax { keep_dimensions: false, ..*op })?, &ty.shape)?)
        }
        Op::Concat(op) => indexing::concat_in_groups(g, op)?,
        Op::QuantizeLinear(op) => quantization::quantize(g, op, is_native)?,
        Op::DequantizeLinear(op) => {
            let takes_rank = target.limits("dequantizeLinear", "input").ranks.contains(&ty.rank());
            quantization::dequantize(g, op, is_native && takes_rank)?
        }
        _ => match numerics::stabilise(g, op, ty)? {
            None => integers::decompose(g, op, ty, is_native)?,
            stable => stable,
        },
    };
    Ok(replacement.map(|value| vec![value]))
}
