//! Matrix products.

use webnnc_ir::op::Gemm;
use webnnc_ir::{Builder, Result, Value, ensure};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Gemm", 1, 2..=3).direct(&["gemm"]).lower(|g, n| gemm(g, n, n.input(0)?, n.input(1)?, n.optional(2)?)),
    op("MatMul", 1, 2..=2).direct(&["matmul"]).lower(|g, n| matmul(g, n.input(0)?, n.input(1)?)),
];

pub(crate) fn matmul(g: &Builder, a: Value, b: Value) -> Result<Value> {
    as_matrices(g, a, b, &|a, b| g.matmul(a, b))
}

/// NumPy's rule for a product: a vector counts as a row on the left and as a column on the right.
pub(crate) fn as_matrices(
    g: &Builder,
    a: Value,
    b: Value,
    multiply: &dyn Fn(Value, Value) -> Result<Value>,
) -> Result<Value> {
    match (g.rank(a), g.rank(b)) {
        (1, 2..) => {
            let product = multiply(g.unsqueeze(a, &[0])?, b)?;
            g.squeeze(product, &[g.rank(product) - 2])
        }
        (1.., 1) => {
            let product = as_matrices(g, a, g.unsqueeze(b, &[1])?, multiply)?;
            g.squeeze(product, &[g.rank(product) - 1])
        }
        _ => multiply(a, b),
    }
}

/// `alpha · a · b + beta · c`, with the attributes of `n`.
pub(crate) fn gemm(g: &Builder, n: &Node, a: Value, b: Value, c: Option<Value>) -> Result<Value> {
    let (alpha, beta) = (n.attr_or("alpha", 1.0)?, n.attr_or("beta", 1.0)?);
    let (a_transpose, b_transpose) = (n.attr_or("transA", false)?, n.attr_or("transB", false)?);
    if n.opset < 7 {
        n.attr::<bool>("broadcast")?;
    }
    let c = c.filter(|_| beta != 0.0);
    if g.rank(a) == 2 && g.dtype(a).is_float() {
        return g.push(Gemm { a, b, c, alpha, beta, a_transpose, b_transpose });
    }

    ensure!(g.rank(b) == 2, "B is {}, but must be a matrix", g.ty(b));
    ensure!(g.rank(a) == 2 || n.opset >= 29, "A is {}, but must be a matrix before opset 29", g.ty(a));
    let whole_factors = alpha.fract() == 0.0 && beta.fract() == 0.0;
    ensure!(
        g.dtype(a).is_float() || whole_factors,
        "with integers, `alpha` and `beta` must be whole numbers"
    );
    let oriented = |x, transposed| if transposed && g.rank(x) > 1 { g.transpose_matrices(x) } else { Ok(x) };
    let scaled = |x, factor: f64| if factor == 1.0 { Ok(x) } else { g.mul(x, factor) };
    let product = scaled(matmul(g, oriented(a, a_transpose)?, oriented(b, b_transpose)?)?, alpha)?;
    let Some(c) = c else { return Ok(product) };
    g.add(product, scaled(g.fitted_to(c, g.shape(product))?, beta)?)
}
