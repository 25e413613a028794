//! Cross-attention from a few queries to a long memory. Projecting the queries costs less than projecting
//! the memory: `q · (m Wᵀ)ᵀ` is `(q W) · mᵀ`, and `p · (m Wᵀ)` is `(p m) · Wᵀ`.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value};

use crate::Exactness;

/// The other order must save at least half the multiplications, since its products are less regular.
const MIN_GAIN: i64 = 2;

/// A memory of `[batch, length, features]`, projected to heads of `[batch, length, heads, width]`.
struct Projection {
    memory: Value,
    /// `[heads, width, features]`.
    weights: Value,
    /// `[heads, 1, width]`.
    bias: Option<Value>,
}

pub(crate) fn reorder(g: &Builder, op: &Op, ty: &Type, exactness: Exactness) -> Result<Option<Value>> {
    let (&Op::Matmul(Matmul { a, b }), DType::F32, Exactness::Approximate) = (op, ty.dtype, exactness) else {
        return Ok(None);
    };
    let Op::Transpose(Transpose { input: split, permutation }) = g.op(b) else { return Ok(None) };
    let is_keys = match permutation[..] {
        [0, 2, 3, 1] => true,
        [0, 2, 1, 3] => false,
        _ => return Ok(None),
    };
    let (&[batch, length, heads, _], &[own_batch, own_heads, queries, _]) = (g.shape(*split), g.shape(a))
    else {
        return Ok(None);
    };
    if [own_batch, own_heads] != [batch, heads] || g.is_shared(b) {
        return Ok(None);
    }
    let Some(Projection { memory, weights, bias }) = projection(g, *split, queries)? else { return Ok(None) };
    let features = g.shape(memory)[2];
    let all_heads = |x, columns| g.reshape(x, &[batch, heads * queries, columns]);

    Ok(Some(if is_keys {
        let scores = g.matmul(all_heads(g.matmul(a, weights)?, features)?, g.transpose_matrices(memory)?)?;
        let offset = bias.map(|bias| g.sum_over(g.mul(a, bias)?, &[3])).transpose()?;
        g.affine(g.reshape(scores, &ty.shape)?, None, offset)?
    } else {
        let mixed =
            g.reshape(g.matmul(all_heads(a, length)?, memory)?, &[batch, heads, queries, features])?;
        let offset = bias.map(|bias| g.mul(g.sum_over(a, &[3])?, bias)).transpose()?;
        g.affine(g.matmul(mixed, g.transpose_matrices(weights)?)?, None, offset)?
    }))
}

/// The projection behind `split`, if nothing else reads it and skipping it pays.
fn projection(g: &Builder, split: Value, queries: Dim) -> Result<Option<Projection>> {
    let (Op::Reshape(reshape), &[batch, length, heads, width]) = (g.op(split), g.shape(split)) else {
        return Ok(None);
    };
    let &Op::Gemm(Gemm { a, b, c, alpha: 1.0, beta: 1.0, a_transpose: false, b_transpose: true }) =
        g.op(reshape.input)
    else {
        return Ok(None);
    };
    let (rows, features) = (g.shape(a)[0], g.shape(a)[1]);
    let (usual, reordered) = (length * width * (features + queries), queries * features * (width + length));
    let is_plain = rows == batch * length
        && g.as_constant(b).is_some()
        && c.is_none_or(|c| g.shape(c) == [heads * width]);
    if !is_plain
        || g.is_shared(split)
        || g.is_shared(reshape.input)
        || !usual.at_least(reordered * MIN_GAIN).is_proven()
    {
        return Ok(None);
    }
    Ok(Some(Projection {
        memory: g.reshape(a, &[batch, length, features])?,
        weights: g.reshape(b, &[heads, width, features])?,
        bias: c.map(|c| g.reshape(c, &[heads, Dim::ONE, width])).transpose()?,
    }))
}
