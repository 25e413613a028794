//! NaN and subnormal numbers, about which WebNN promises nothing.
//!
//! Carrying NaN everywhere would slow every model, so it is carried only to where the model looks for it.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Graph, Result, SMALL, Value};

use crate::{Quirk, Target};

pub(super) fn guard(graph: &Graph, target: &Target) -> Result<Option<Graph>> {
    let is_tested = tested_for_nan(graph);
    let needs_guard = |index: usize, op: &Op| target.has(Quirk::LostNan) && is_tested[index] && loses_nan(op);
    if !graph.nodes().any(|(id, node)| needs_guard(id.index(), &node.op) || subnormal(&node.op).is_some()) {
        return Ok(None);
    }
    let (g, mut indices) = (Builder::succeeding(graph, graph.dialect()), 0..);
    let mut is_noted = false;
    let outputs = graph.replay(&g, |_, op| {
        if let Some(tiny) = subnormal(&op).filter(|_| !is_noted) {
            g.note(format!("the constant {tiny:e} is subnormal, and a WebNN device may take it for 0"));
            is_noted = true;
        }
        if indices.next().is_some_and(|index| needs_guard(index, &op)) {
            Ok(vec![keeping_nan(&g, op)?])
        } else {
            g.push_all(op)
        }
    })?;
    Ok(Some(g.finish(outputs)))
}

/// By node, whether its floats flow into a test for NaN or infinity.
fn tested_for_nan(graph: &Graph) -> Vec<bool> {
    let mut is_tested = vec![false; graph.node_count()];
    for (id, node) in graph.nodes().rev() {
        let is_test = match node.op {
            Op::Predicate(Predicate { kind, .. }) => kind != PredicateKind::Not,
            Op::Compare(Compare { a, b, .. }) => a == b,
            _ => false,
        };
        if is_test || is_tested[id.index()] {
            node.op.for_each_operand(|_, operand| {
                is_tested[operand.node().index()] |= graph.dtype(operand).is_float();
            });
        }
    }
    is_tested
}

fn loses_nan(op: &Op) -> bool {
    use ReduceKind::{LogSum, LogSumExp, Max, Min};
    match op {
        Op::Unary(op) => matches!(op.kind, UnaryKind::Exp | UnaryKind::Log | UnaryKind::Softplus),
        Op::Binary(op) => matches!(op.kind, BinaryKind::Max | BinaryKind::Min),
        Op::Reduce(op) => matches!(op.kind, LogSum | LogSumExp | Max | Min),
        _ => matches!(op, Op::Pool2d(_)),
    }
}

/// `op`, but NaN wherever it reads one.
fn keeping_nan(g: &Builder, op: Op) -> Result<Value> {
    let as_number = |x| g.cast(g.is_nan(x)?, DType::F32);
    let reads_nan = match &op {
        Op::Reduce(op) => {
            let any = g.push(Reduce { kind: ReduceKind::Max, input: as_number(op.input)?, ..op.clone() })?;
            g.greater(any, 0)?
        }
        Op::Pool2d(op) => {
            let any = g.push(Pool2d { kind: PoolKind::Max, input: as_number(op.input)?, ..op.clone() })?;
            g.greater(any, 0)?
        }
        Op::Binary(op) => g.or(g.is_nan(op.a)?, g.is_nan(op.b)?)?,
        op => g.is_nan(op.operands()[0])?,
    };
    g.select(reads_nan, f64::NAN, g.push(op)?)
}

/// A subnormal float32 that the author wrote. Those in a large weight are noise, and are not looked for.
fn subnormal(op: &Op) -> Option<f32> {
    let narrow = |number: Number| number.as_f64() as f32;
    let numbers = match *op {
        Op::Leaf(Leaf::Constant(ref constant)) => {
            let is_written = constant.len() <= SMALL && constant.recipe().is_none();
            let tensor = (is_written && constant.ty().dtype.is_float()).then(|| constant.tensor().ok())??;
            return tensor.elements::<f32>().iter().copied().find(|x| x.is_subnormal());
        }
        Op::Clamp(Clamp { min_value, max_value, .. }) => [min_value.map(narrow), max_value.map(narrow)],
        Op::BatchNormalization(BatchNormalization { epsilon, .. })
        | Op::InstanceNormalization(InstanceNormalization { epsilon, .. })
        | Op::LayerNormalization(LayerNormalization { epsilon, .. })
        | Op::RmsNormalization(RmsNormalization { epsilon, .. }) => [Some(epsilon as f32), None],
        _ => return None,
    };
    numbers.into_iter().flatten().find(|x| x.is_subnormal())
}
