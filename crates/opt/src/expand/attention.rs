//! Attention as two products around a softmax.

use webnnc_ir::op::Attention;
use webnnc_ir::{Builder, Result, Value};

pub(super) fn expand(g: &Builder, op: &Attention) -> Result<Value> {
    let scores = g.grouped_matmul(op.query, g.transpose_matrices(op.key)?)?;
    let weights = g.softmax(g.affine(scores, None, op.mask)?, 3)?;
    let weights = if op.zeroes_nan { g.select(g.is_nan(weights)?, 0, weights)? } else { weights };
    g.grouped_matmul(weights, op.value)
}
