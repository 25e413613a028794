//! Finding attention that an exporter has spelled out, so that its scores never exist all at once.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, Graph, Result, Type, Value, volume};

use crate::{Device, Operator};

/// Joins a product, a softmax and a product into one `attention`, where the device accepts that.
pub fn fuse_attention(graph: &Graph, device: &impl Device) -> Result<Option<Graph>> {
    let rule = |g: &Builder, op: &Op, types: &[Type]| match op {
        Op::Matmul(mix) => Ok(fused(g, device, mix, &types[0])?.map(|result| vec![result])),
        _ => Ok(None),
    };
    graph
        .nodes()
        .any(|(_, node)| matches!(node.op, Op::Softmax(_)))
        .then(|| super::rewrite(graph, &rule))
        .transpose()
}

pub(super) fn is_accepted(g: &Builder, device: &impl Device, op: &Attention) -> bool {
    accepts(device, g.dtype(op.query), g.shape(op.key)[3], g.shape(op.value)[3])
}

fn accepts(device: &impl Device, dtype: DType, key_width: Dim, value_width: Dim) -> bool {
    let widths = key_width.as_usize().zip(value_width.as_usize());
    widths.is_some_and(|(key_width, value_width)| {
        device.accepts(Operator::Attention { dtype, key_width, value_width })
    })
}

/// Looks through reshapes that keep the rows whole, and gives up on what something else reads too.
fn source(g: &Builder, mut value: Value) -> Option<Value> {
    loop {
        match g.op(value) {
            _ if g.is_shared(value) => return None,
            Op::Reshape(op) if g.shape(op.input).last() == g.shape(value).last() => value = op.input,
            _ => return Some(value),
        }
    }
}

/// The `x` of `where(isNaN(x), 0, x)`, by which PyTorch gives no weight to a row that is wholly masked.
fn without_nan(g: &Builder, value: Value) -> Option<Value> {
    let &Op::Where(Where { condition, true_value, false_value }) = g.op(value) else { return None };
    let tests_it = *g.op(condition) == Predicate::new(PredicateKind::IsNaN, false_value).into();
    (tests_it && g.as_scalar(true_value)?.as_f64() == 0.0).then_some(false_value)
}

/// The parts of `softmax(query · keys + mask)`.
struct Weights {
    query: Value,
    /// Transposed.
    keys: Value,
    mask: Option<Value>,
    /// That of the scores where they meet the mask.
    shape: Vec<Dim>,
    zeroes_nan: bool,
}

fn weights(g: &Builder, value: Value) -> Option<Weights> {
    let value = source(g, value)?;
    let guarded = without_nan(g, value);
    let &Op::Softmax(Softmax { input, axis }) = g.op(guarded.unwrap_or(value)) else { return None };
    let masked = source(g, input).filter(|_| axis + 1 == g.rank(input))?;
    let product = |scores: Value, mask: Option<Value>| match *g.op(source(g, scores)?) {
        Op::Matmul(Matmul { a, b }) if g.ty(scores).volume() == g.ty(masked).volume() => Some((a, b, mask)),
        _ => None,
    };
    let (query, keys, mask) = match *g.op(masked) {
        Op::Binary(Binary { kind: BinaryKind::Add, a, b }) => {
            product(a, Some(b)).or_else(|| product(b, Some(a)))?
        }
        _ => product(masked, None)?,
    };
    Some(Weights { query, keys, mask, shape: g.shape(masked).to_vec(), zeroes_nan: guarded.is_some() })
}

fn fused(g: &Builder, device: &impl Device, mix: &Matmul, ty: &Type) -> Result<Option<Value>> {
    let Some(Weights { query, keys, mask, shape, zeroes_nan }) = weights(g, mix.a) else { return Ok(None) };
    let split = |value| {
        let (stack, &matrix) = g.shape(value).split_last_chunk().unwrap_or((&[], &[Dim::ZERO; 2]));
        (volume(stack), matrix)
    };
    let (matrices, [rows, width]) = split(query);
    let (_, [_, length]) = split(keys);
    let (_, [_, value_width]) = split(mix.b);
    let has_all = |&operand: &Value| g.truth(split(operand).0.equals(matrices)) == Some(true);
    let is_paired = [keys, mix.a, mix.b].iter().all(has_all)
        && volume(&shape) == matrices * rows * shape[shape.len() - 1]
        && ty.volume() == matrices * rows * value_width;
    if shape.len() > 4 || !is_paired || !accepts(device, ty.dtype, width, value_width) {
        return Ok(None);
    }
    // The queries of heads that share keys may have been stacked as the rows of one matrix.
    let [batch, heads, queries, _] = [&[Dim::ONE; 4][shape.len()..], &shape].concat()[..] else {
        return Ok(None);
    };
    let key_heads = matrices.div_floor(batch);
    if key_heads * batch != matrices || key_heads.as_int().is_none() || heads.modulo(key_heads) != 0 {
        return Ok(None);
    }
    let attention = Attention {
        query: g.reshape(query, &[batch, heads, queries, width])?,
        key: g.reshape(g.transpose_matrices(keys)?, &[batch, key_heads, length, width])?,
        value: g.reshape(mix.b, &[batch, key_heads, length, value_width])?,
        mask: mask.map(|mask| g.with_rank(mask, 4)).transpose()?,
        zeroes_nan,
    };
    g.reshape(g.push(attention)?, &ty.shape).map(Some)
}
