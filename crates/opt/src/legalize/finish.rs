//! Nodes that change nothing, but that browsers need. They come last, so that no pass removes them.

use rustc_hash::FxHashSet;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Graph, Result, Target, Value};

pub(super) fn finish(graph: &Graph, target: &Target) -> Result<Graph> {
    let g = Builder::succeeding(graph, graph.dialect()).keeping_nodes();
    let mut outputs = graph.replay(&g, |_, op| match op {
        Op::Softmax(softmax) if follows_transpose(&g, softmax.input) => {
            Ok(vec![at_another_rank(&g, &softmax)?])
        }
        op => g.push_all(op),
    })?;

    // Each output must be its own operator's result.
    let mut taken = FxHashSet::default();
    for output in &mut outputs {
        let (value, ty) = (output.value, g.ty(output.value));
        if matches!(g.op(value), Op::Leaf(_)) || !taken.insert(value) {
            g.set_origin(g.node(value.node()).origin.clone());
            output.value = match target.limits("identity", "input").admits(ty) {
                true => g.identity(value)?,
                false => g.push(Reshape::new(value, ty.shape.clone()))?,
            };
        }
    }
    Ok(g.finish(outputs))
}

/// Chromium cancels transposes across a softmax without changing its axis, and that includes the
/// ones that it puts around NCHW operators.
fn follows_transpose(g: &Builder, x: Value) -> bool {
    let (mut pending, mut seen) = (vec![x], FxHashSet::default());
    while let Some(value) = pending.pop() {
        match g.op(value) {
            Op::Transpose(_) | Op::Conv2d(_) | Op::ConvTranspose2d(_) | Op::Pool2d(_) | Op::Resample2d(_) => {
                return true;
            }
            Op::InstanceNormalization(_) | Op::BatchNormalization(_) => return true,
            op if op.is_elementwise()
                || matches!(op, Op::Softmax(_) | Op::QuantizeLinear(_) | Op::DequantizeLinear(_)) =>
            {
                pending.extend(op.operands().into_iter().filter(|&operand| seen.insert(operand)));
            }
            _ => {}
        }
    }
    false
}

fn at_another_rank(g: &Builder, op: &Softmax) -> Result<Value> {
    let (axis, rank) = (op.axis, g.rank(op.input));
    let mut cuts = if axis + 1 == rank { vec![axis] } else { vec![axis, axis + 1] };
    let repeats_rank = cuts.len() + 1 == rank;
    if repeats_rank {
        cuts.insert(0, 0);
    }
    g.reshape(g.softmax(g.flatten(op.input, &cuts)?, 1 + usize::from(repeats_rank))?, g.shape(op.input))
}
