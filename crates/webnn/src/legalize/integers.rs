//! Integer forms of operators that a target may have only for floats.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Result, Type, Value};

use super::integer_matmul;

pub(super) fn decompose(g: &Builder, op: &Op, ty: &Type, is_native: bool) -> Result<Option<Value>> {
    let Some(&x) = op.operands().first().filter(|&&x| !g.dtype(x).is_float()) else { return Ok(None) };
    Ok(Some(match op {
        Op::Predicate(Predicate { kind: PredicateKind::IsNaN | PredicateKind::IsInfinite, .. }) => {
            g.full(ty, 0)?
        }
        Op::Unary(Unary { kind: UnaryKind::Abs | UnaryKind::Relu, .. }) if ty.dtype.is_unsigned() => x,
        // A float that holds the operands need not hold their product, so these two never widen.
        Op::Matmul(op) => integer_matmul::decompose(g, op, ty)?,
        Op::Reduce(op @ Reduce { kind: ReduceKind::Product, .. }) if !is_native || ty.dtype.bits() < 32 => {
            product(g, op, ty)?
        }
        Op::Prelu(op) => g.select(g.lesser(x, 0)?, g.mul(x, op.slope)?, x)?,
        _ if is_native => return Ok(None),
        Op::Unary(Unary { kind: UnaryKind::Relu, .. }) => g.max(x, 0)?,
        Op::Clamp(op) => {
            let raised = op.min_value.map_or(Ok(x), |low| g.max(x, low))?;
            op.max_value.map_or(Ok(raised), |high| g.min(raised, high))?
        }
        _ => return Ok(None),
    }))
}

/// Multiplies the two halves of each row until one column is left.
fn product(g: &Builder, op: &Reduce, ty: &Type) -> Result<Value> {
    let kept = (0..g.rank(op.input)).filter(|axis| !op.axes.contains(axis)).collect_vec();
    let mut rows = g.flatten(g.transpose(op.input, &[&kept[..], &op.axes].concat())?, &[kept.len()])?;
    while let length @ 2.. = g.known(g.shape(rows)[1], "the length of an integer product")? {
        let (even, half) = (g.pad_axis(rows, 1, [Dim::ZERO, Dim::int(length % 2)], 1)?, (length + 1) / 2);
        rows = g.mul(g.narrow(even, 1, 0, half)?, g.narrow(even, 1, half, half)?)?;
    }
    g.reshape(rows, &ty.shape)
}
