//! The products in attention: their scale, and heads that share keys and values.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value};

use super::scales::is_ordinary;
use crate::Exactness;

pub(crate) fn fuse(g: &Builder, op: &Op, ty: &Type, exactness: Exactness) -> Result<Option<Value>> {
    match *op {
        Op::Matmul(Matmul { a, b }) if exactness == Exactness::Exact => share_heads(g, a, b, ty),
        _ if exactness == Exactness::Exact => Ok(None),
        Op::Matmul(Matmul { a, b }) => match scaled(g, g.op(b), g.ty(b))? {
            Some((keys, scale)) => g.matmul(rescaled(g, a, scale)?, keys).map(Some),
            None => share_heads(g, a, b, ty),
        },
        // The queries are usually smaller than the scores, and their own weights can take the scale.
        _ => match scaled(g, op, ty)?.map(|(scores, scale)| (scores, g.op(scores), scale)) {
            Some((scores, &Op::Matmul(Matmul { a, b }), scale)) if !g.is_shared(scores) => {
                g.matmul(rescaled(g, a, scale)?, b).map(Some)
            }
            _ => Ok(None),
        },
    }
}

/// `x` and `scale`, if `op` is `x * scale` for one constant number.
fn scaled(g: &Builder, op: &Op, ty: &Type) -> Result<Option<(Value, Value)>> {
    let &Op::Binary(Binary { kind, a, b }) = op else { return Ok(None) };
    if ty.dtype != DType::F32 || !is_ordinary(g, b) || g.ty(a) != ty {
        return Ok(None);
    }
    Ok(match kind {
        BinaryKind::Mul => Some((a, g.reshape(b, &[])?)),
        BinaryKind::Div => Some((a, g.reciprocal(g.reshape(b, &[])?)?)),
        _ => None,
    })
}

/// PyTorch gives the queries and the keys the scale's root each. The two become one factor.
fn rescaled(g: &Builder, queries: Value, scale: Value) -> Result<Value> {
    match scaled(g, g.op(queries), g.ty(queries))? {
        Some((unscaled, own)) => g.mul(unscaled, g.mul(own, scale)?),
        None => g.mul(queries, scale),
    }
}

/// Exporters copy each key or value head once for every query head in its group. Stacking the group's
/// queries as rows gives the same product with no copies.
fn share_heads(g: &Builder, a: Value, b: Value, ty: &Type) -> Result<Option<Value>> {
    let (repeated, is_transposed) = match g.op(b) {
        Op::Transpose(transpose) if transpose.permutation == [0, 1, 3, 2] => (transpose.input, true),
        _ => (b, false),
    };
    let Op::Reshape(merged) = g.op(repeated) else { return Ok(None) };
    let Op::Expand(expanded) = g.op(merged.input) else { return Ok(None) };
    let (&[batch, groups, Dim::ONE, length, width], &[_, _, copies, ..]) =
        (g.shape(expanded.input), &expanded.new_shape[..])
    else {
        return Ok(None);
    };
    let heads = [batch, groups * copies];
    let is_repetition = expanded.new_shape == [batch, groups, copies, length, width]
        && merged.new_shape == [heads[0], heads[1], length, width];
    if !is_repetition || g.rank(a) != 4 || g.shape(a)[..2] != heads {
        return Ok(None);
    }
    let stacked = g.reshape(a, &[batch, groups, copies * g.shape(a)[2], g.shape(a)[3]])?;
    let shared = g.reshape(expanded.input, &[batch, groups, length, width])?;
    let shared = if is_transposed { g.transpose_matrices(shared)? } else { shared };
    g.reshape(g.matmul(stacked, shared)?, &ty.shape).map(Some)
}
