//! From an optimised graph to one in which every operator has a kernel, or is a view.
//!
//! No pass here folds a large constant, since both back ends must find their weights in one set of files.
//! What depends on constants alone is computed once, as the model loads.

mod attention;
mod formulas;
mod indexing;
mod recurrent;
mod types;

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dialect, Graph, Result, Rule, Type, Value};
use webnnc_opt::{Observer, Pass, Tuning, run_passes};

/// This back end's passes, in order.
pub const PASSES: &[Pass<Tuning>] = &[
    Pass { name: "wasm-weights", run: store_quantized },
    Pass { name: "wasm-loops", run: |graph, _| recurrent::as_loops(graph) },
    Pass { name: "wasm-types", run: |graph, _| types::widen(graph).map(Some) },
    Pass { name: "wasm-attention", run: |graph, _| attention::fuse(graph) },
    Pass { name: "wasm-expand", run: |graph, _| rewrite(graph, &expand).map(Some) },
];

/// Runs [`PASSES`].
pub fn prepare(graph: &Graph, tuning: Tuning, observe: &mut Observer) -> Result<Graph> {
    let prepared = run_passes(PASSES, &*types::in_extended_dialect(graph)?, &tuning, observe)?;
    prepared.check_order_of_sizes().map(|()| prepared)
}

fn store_quantized(graph: &Graph, tuning: &Tuning) -> Result<Option<Graph>> {
    let is_quantized = graph.nodes().any(|(_, node)| matches!(node.op, Op::DequantizeLinear(_)));
    is_quantized.then(|| webnnc_opt::expand_in_loader(graph, *tuning)).transpose()
}

fn successor<'r>(graph: &Graph) -> Builder<'r> {
    Builder::succeeding(graph, Dialect::Extended).keeping_weights()
}

fn rewrite(graph: &Graph, rule: &Rule) -> Result<Graph> {
    let g = successor(graph).with_rule(rule);
    let outputs = graph.replay(&g, |_, op| g.push_all(op))?;
    Ok(g.finish(outputs))
}

/// Writes an operator that has no kernel, or none for its type or layout, in others.
fn expand(g: &Builder, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
    let Some(ty) = types.first() else { return Ok(None) };
    let replacement = match op {
        Op::Attention(attention) if !attention::has_kernel(g, attention) => {
            return webnnc_opt::expand_composite(g, op, types);
        }
        Op::Split(op) => return g.split_by_slices(op).map(Some),
        _ if op.is_dynamic() || op.returns_list() => None,
        Op::Leaf(_) | Op::Expand(_) => None,
        _ if ty.is_empty() => Some(g.full(ty, 0)?),
        _ => indexing::expand(g, op, ty)
            .transpose()
            .or_else(|| formulas::expand(g, op, ty).transpose())
            .transpose()?,
    };
    Ok(replacement.map(|value| vec![value]))
}
