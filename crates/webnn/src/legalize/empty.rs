//! Removing tensors with no elements, which WebNN forbids.
//!
//! Each operator that makes something out of nothing is rewritten. The empty tensors are then dead.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Graph, Result, Tensor, Type, Value, bail, eval};

use webnnc_opt::drop_empty_parts;

pub(super) fn remove(graph: &Graph) -> Result<Option<Graph>> {
    if !graph.nodes().any(|(_, node)| node.types.iter().any(Type::is_empty)) {
        return Ok(None);
    }
    let rule = |g: &Builder, op: &Op, types: &[Type]| match op {
        Op::Split(split) if types.iter().any(Type::is_empty) => g.split_by_slices(split).map(Some),
        _ if types[0].is_empty() || !op.operands().iter().any(|&operand| g.ty(operand).is_empty()) => {
            Ok(None)
        }
        _ => Ok(Some(vec![without_empty_operands(g, op, &types[0])?])),
    };
    let g = Builder::succeeding(graph, graph.dialect()).with_rule(&rule);
    let mut outputs = graph.replay(&g, |_, op| g.push_all(op))?;
    outputs.retain(|output| !g.ty(output.value).is_empty());
    Ok(Some(g.finish(outputs)))
}

fn without_empty_operands(g: &Builder, op: &Op, ty: &Type) -> Result<Value> {
    match op {
        Op::Concat(concat) if let Some(rest) = drop_empty_parts(g, concat)? => Ok(rest),
        Op::Pad(pad) => g.full(ty, pad.value),
        Op::Reduce(reduce) => g.expand(g.constant(reduction_of_nothing(reduce.kind, ty.dtype)?)?, &ty.shape),
        Op::Matmul(_) | Op::Gemm(Gemm { c: None, .. }) => g.full(ty, 0),
        &Op::Gemm(Gemm { c: Some(c), beta, .. }) => g.expand(g.mul(c, beta)?, &ty.shape),
        &Op::ScatterElements(ScatterElements { input, .. }) | &Op::ScatterND(ScatterND { input, .. }) => {
            Ok(input)
        }
        _ => bail!("WebNN cannot compute {} of an empty tensor", op.name()),
    }
}

fn reduction_of_nothing(kind: ReduceKind, dtype: DType) -> Result<Tensor> {
    let g = Builder::new(webnnc_ir::Dialect::Extended);
    let nothing = g.constant(Tensor::vector::<u8>(Vec::new()).cast(dtype))?;
    let reduced = g.reduce(kind, nothing, &[0], false)?;
    Ok(eval::values(&g, &[reduced], &Default::default())?.swap_remove(0))
}
