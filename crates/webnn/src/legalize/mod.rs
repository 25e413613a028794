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

use crate::{LegalGraph, Target};
use webnnc_ir::op::ArgMinMax;
use webnnc_ir::{Builder, Graph, Op, Result, Type, Value, recurrent};

/// Who adapts inputs and outputs whose declared type or rank the target lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ports {
    /// The module's loader converts them.
    Converted,
    /// There is no loader, so they keep their WebNN types and shapes and the graph converts them.
    Declared,
}

pub fn legalize(graph: &Graph, target: &Target, ports: Ports) -> Result<LegalGraph> {
    let declared = graph.interface();
    let graph = empty::remove(graph)?;
    let graph = graph.rewrite(&|g, op, types| decompose(g, target, op, types))?;
    let graph = ranks::fit(&graph, target, ports)?;
    let (graph, checked) = types::convert(&graph, target, ports)?;
    // Wrapping to a narrow type adds comparisons, which may take fewer ranks than the operator did.
    let graph = ranks::fit(&graph, target, ports)?;
    let graph = finish::finish(&graph, target)?;
    match ports {
        Ports::Converted => Ok(target.certify(graph, declared)?.with_overflow_checks(checked)),
        Ports::Declared => target.with_any_ports().certify(graph, declared),
    }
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
