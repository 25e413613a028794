//! Computing in float16, which GPUs and NPUs do faster. Lossy, so only on request.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Constant, DType, Graph, Result, Stage, Value};

use crate::expand::expand_where;
use crate::rewrite;
use crate::simplify::simplify;

/// Constants past this size leave no room for the sums that they take part in.
const SAFE_MAGNITUDE: f32 = 16384.0;

/// Inputs and outputs keep their types.
pub(crate) fn lower_to_float16(graph: &Graph) -> Result<Graph> {
    // Its products suit float16, and its softmax does not.
    let expanded = expand_where(graph, |op| matches!(op, Op::Attention(_)))?;
    let graph = expanded.as_ref().unwrap_or(graph);
    let g = Builder::succeeding(graph, graph.dialect());
    let mut outputs = graph.replay(&g, |node, op| {
        let was_float32 = |value: &Value| graph.dtype(*value) == DType::F32;
        let mut was_float32 = node.op.operands().iter().map(was_float32).collect::<Vec<_>>().into_iter();
        let working =
            if node.stage != Stage::Compile && suits_float16(&g, &op)? { DType::F16 } else { DType::F32 };
        g.push_all(op.try_map_operands(|_, operand| {
            if was_float32.next() == Some(true) { g.cast(operand, working) } else { Ok(operand) }
        })?)
    })?;
    for (output, old) in outputs.iter_mut().zip(graph.outputs()) {
        output.value = g.cast(output.value, graph.dtype(old.value))?;
    }
    g.note("the model is computed in float16, which changes the results: `webnnc verify` shows by how much");
    rewrite(&g.finish(outputs), &[&simplify])
}

/// A tiny scalar is an epsilon, which float16 would round to nothing.
fn fits_float16(constant: &Constant) -> Result<bool> {
    let is_epsilon = |size: f32| constant.len() == 1 && 0.0 < size && size < 1e-4;
    Ok(constant
        .tensor()?
        .elements::<f32>()
        .iter()
        .all(|value| value.abs() <= SAFE_MAGNITUDE && !is_epsilon(value.abs())))
}

/// Heavy operators go to float16. Those prone to overflow stay in float32, and so does whatever light
/// arithmetic they feed. The rest stay in the type that their operands arrive in.
fn suits_float16(g: &Builder, op: &Op) -> Result<bool> {
    let floats: Vec<Value> =
        op.operands().into_iter().filter(|&operand| g.dtype(operand).is_float()).collect();
    let known = g.ancestors(floats.iter().copied().filter(|&operand| g.stage(operand) == Stage::Compile));
    for constant in known.into_iter().filter_map(|id| g.as_constant(id.into())) {
        if constant.ty().dtype.is_float() && !fits_float16(constant)? {
            return Ok(false);
        }
    }
    Ok(match op {
        Op::Conv2d(_) | Op::ConvTranspose2d(_) | Op::Gemm(_) | Op::Matmul(_) | Op::Gru(_) | Op::Lstm(_) => {
            true
        }
        Op::Gather(gather) if g.stage(gather.input) == Stage::Compile => true,
        Op::Reduce(Reduce { kind: ReduceKind::Max | ReduceKind::Min, .. }) => {
            g.dtype(floats.first().copied().unwrap_or(op.operands()[0])) == DType::F16
        }
        Op::Reduce(_)
        | Op::CumulativeSum(_)
        | Op::Softmax(_)
        | Op::LayerNormalization(_)
        | Op::RmsNormalization(_)
        | Op::InstanceNormalization(_) => false,
        Op::BitCast(_) | Op::Remainder(_) => false,
        Op::QuantizeLinear(_) | Op::DequantizeLinear(_) | Op::Pad(_) => false,
        Op::Unary(Unary { kind: UnaryKind::Exp | UnaryKind::Log | UnaryKind::Reciprocal, .. }) => false,
        Op::Binary(Binary { kind: BinaryKind::Pow | BinaryKind::Div, .. }) => false,
        Op::Binary(Binary { kind: BinaryKind::Mul, a, b }) if a == b => false,
        _ => {
            floats.iter().all(|&operand| g.dtype(operand) == DType::F16 || g.stage(operand) == Stage::Compile)
                && floats.iter().any(|&operand| g.dtype(operand) == DType::F16)
        }
    })
}
