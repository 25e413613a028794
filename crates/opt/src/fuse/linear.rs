//! Products with a weight matrix, as `gemm`, which takes a bias and has int8 kernels.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Result, Stage, Type, Value};

pub(crate) fn to_gemm(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    let is_weight = |value| {
        g.stage(value) == Stage::Compile && g.rank(value) == 2 && ty.dtype.is_float() && !ty.is_empty()
    };
    Ok(Some(match op {
        &Op::Matmul(Matmul { a, b }) if is_weight(b) => {
            g.reshape(g.push(Gemm::new(g.flatten(a, &[g.rank(a) - 1])?, b))?, &ty.shape)?
        }
        // Back ends want a row of weights for each output. Some would transpose them on every run.
        Op::Gemm(op) if is_weight(op.b) && !op.b_transpose => {
            g.push(Gemm { b: g.transpose_matrices(op.b)?, b_transpose: true, ..op.clone() })?
        }
        _ => return Ok(None),
    }))
}
