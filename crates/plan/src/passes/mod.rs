//! From an optimised graph to one in which every operator is a view or a task. A back end lists these passes in this
//! order: [`keep_weights_quantized`], [`recurrences_as_loops`], [`widen_types`], [`fuse_attention`] and [`expand`].
//!
//! None folds a large constant, so the weights stay as the other back ends have them. What depends on constants alone
//! is computed once, as the model loads.

mod attention;
mod formulas;
mod indexing;
mod recurrent;
mod rotary;
mod types;

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dialect, Graph, Result, Rule, Type, Value};
use webnnc_opt::{Observer, Pass, Tuning, run_passes};

pub use self::attention::fuse_attention;
pub use self::recurrent::recurrences_as_loops;
pub use self::types::widen_types;
use crate::Device;

/// Runs a back end's table of these passes.
pub fn run<Settings>(
    passes: &[Pass<Settings>],
    graph: &Graph,
    settings: &Settings,
    observe: &mut Observer,
) -> Result<Graph> {
    let prepared = run_passes(passes, &*types::in_extended_dialect(graph)?, settings, observe)?;
    prepared.check_order_of_sizes().map(|()| prepared)
}

/// Makes one constant of each dequantized weight, which the weight table then stores as its integers.
pub fn keep_weights_quantized(graph: &Graph, tuning: Tuning) -> Result<Option<Graph>> {
    let is_quantized = graph.nodes().any(|(_, node)| matches!(node.op, Op::DequantizeLinear(_)));
    is_quantized.then(|| webnnc_opt::expand_in_loader(graph, tuning)).transpose()
}

/// Writes each operator that is no task, or none for its type or layout, in others.
pub fn expand(graph: &Graph, device: &impl Device) -> Result<Graph> {
    rewrite(graph, &|g, op, types| expand_operator(g, device, op, types))
}

fn successor<'r>(graph: &Graph) -> Builder<'r> {
    Builder::succeeding(graph, Dialect::Extended).keeping_weights()
}

fn rewrite(graph: &Graph, rule: &Rule) -> Result<Graph> {
    let g = successor(graph).with_rule(rule);
    let outputs = graph.replay(&g, |_, op| g.push_all(op))?;
    Ok(g.finish(outputs))
}

fn expand_operator(g: &Builder, device: &impl Device, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
    let Some(ty) = types.first() else { return Ok(None) };
    let replacement = match op {
        Op::Attention(attention) if !attention::is_accepted(g, device, attention) => {
            return webnnc_opt::expand_composite(g, op, types);
        }
        Op::Split(op) => return g.split_by_slices(op).map(Some),
        _ if op.is_dynamic() || op.returns_list() => None,
        Op::Leaf(_) | Op::Expand(_) => None,
        _ if ty.is_empty() => Some(g.full(ty, 0)?),
        // The shape in between may be one that no view has.
        Op::Reshape(op) => webnnc_opt::merge_reshapes(g, op)?,
        _ => indexing::expand(g, op, ty)
            .transpose()
            .or_else(|| rotary::expand(g, op, ty).transpose())
            .or_else(|| formulas::expand(g, device, op, ty).transpose())
            .transpose()?,
    };
    Ok(replacement.map(|value| vec![value]))
}
