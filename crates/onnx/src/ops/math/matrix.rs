//! Determinants, inverses, distances, and products with a choice of matrix for each row.

use webnnc_ir::op::{ArgKind, ArgMinMax};
use webnnc_ir::{Builder, DType, Result, Type, Value, bail, dims, ensure};

use super::arithmetic::in_full_precision;
use crate::node::Node;
use crate::ops::iterate::iterate;
use crate::ops::nn::heads::sizes;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Det", 11, 1..=1).lower(|g, n| in_full_precision(g, n.input(0)?, |x| determinant(g, x))),
    op("GroupedMatMul", 29, 3..=4).lower(grouped_matmul),
    microsoft("CDist", 2..=2).lower(distances),
    microsoft("Inverse", 1..=1).lower(|g, n| in_full_precision(g, n.input(0)?, |x| inverse(g, x))),
];

/// Elimination takes a few dozen nodes for each row.
const MAX_ORDER: usize = 512;

/// Gaussian elimination with partial pivoting.
fn determinant(g: &Builder, x: Value) -> Result<Value> {
    let &[ref batch @ .., rows, columns] = g.shape(x) else { bail!("{} is not a matrix", g.ty(x)) };
    let order = g.unify(rows, columns, || format!("the matrices of {} are not square", g.ty(x)))?;
    let order = g.known_size(order, "the size of the matrix")?;
    ensure!(order <= MAX_ORDER, "a matrix of {order} rows is past the limit of {MAX_ORDER}");
    if order == 0 {
        return g.full(&Type::new(g.dtype(x), batch), 1);
    }
    let mut matrix = g.flatten(x, &[batch.len(), batch.len() + 1])?;
    let mut product = g.scalar(g.dtype(x), 1)?;
    for rest in (1..order).rev() {
        let (head, tail) = (|x, axis| g.narrow(x, axis, 0, 1), |x, axis| g.narrow(x, axis, 1, rest));
        let largest = ArgMinMax::new(ArgKind::Max, g.abs(head(matrix, 2)?)?, 1);
        let chosen = g.push(ArgMinMax { keep_dimensions: true, ..largest })?;
        let is_chosen = g.equal(g.coordinates(DType::I32, g.shape(matrix), 1)?, chosen)?;
        let pivot_row = g.sum_over(g.select(is_chosen, matrix, 0)?, &[1])?;
        // The first row takes the chosen one's place, and that swap changes the sign.
        let others = tail(g.select(is_chosen, head(matrix, 1)?, matrix)?, 1)?;
        let pivot = head(pivot_row, 2)?;
        product = g.mul(product, g.select(g.equal(chosen, 0)?, pivot, g.neg(pivot)?)?)?;
        let ratios = g.div(head(others, 2)?, g.select(g.equal(pivot, 0)?, 1, pivot)?)?;
        matrix = g.sub(tail(others, 2)?, g.mul(ratios, tail(pivot_row, 2)?)?)?;
    }
    g.reshape(g.mul(product, matrix)?, batch)
}

/// Gauss-Jordan elimination with partial pivoting, beside the identity.
fn inverse(g: &Builder, x: Value) -> Result<Value> {
    let &[ref batch @ .., rows, columns] = g.shape(x) else { bail!("{} is not a matrix", g.ty(x)) };
    let order = g.unify(rows, columns, || format!("the matrices of {} are not square", g.ty(x)))?;
    if !g.may_be_dynamic() {
        let order = g.known_size(order, "the size of the matrix")?;
        ensure!(order <= MAX_ORDER, "a matrix of {order} rows is past the limit of {MAX_ORDER}");
    }
    let matrices = g.flatten(x, &[batch.len(), batch.len() + 1])?;
    let [row, column] = [1, 2].map(|axis| g.coordinates(DType::I32, g.shape(matrices), axis));
    let identity = g.expand(g.cast(g.equal(row?, column?)?, g.dtype(x))?, g.shape(matrices))?;
    let reduced = iterate(g, order, &[g.concat(&[matrices, identity], 2)?], &|body, step, carried| {
        let (g, both) = (body.g, carried[0]);
        let row = g.coordinates(DType::I32, g.shape(both), 1)?;
        let candidates = g.select(g.greater_or_equal(row, step)?, g.abs(g.narrow(both, 2, step, 1)?)?, -1)?;
        let chosen =
            g.push(ArgMinMax { keep_dimensions: true, ..ArgMinMax::new(ArgKind::Max, candidates, 1) })?;
        let is_chosen = g.equal(row, chosen)?;
        let pivot_row = g.sum_over(g.select(is_chosen, both, 0)?, &[1])?;
        let unit_row = g.div(pivot_row, g.narrow(pivot_row, 2, step, 1)?)?;
        let swapped = g.select(is_chosen, g.narrow(both, 1, step, 1)?, both)?;
        let cleared = g.sub(swapped, g.mul(g.narrow(swapped, 2, step, 1)?, unit_row)?)?;
        Ok(vec![g.select(g.equal(row, step)?, unit_row, cleared)?])
    })?;
    g.reshape(g.narrow(reduced[0], 2, order, order)?, g.shape(x))
}

/// Between each row of one matrix and each of another.
fn distances(g: &Builder, n: &Node) -> Result<Value> {
    let [a, b] = n.inputs()?;
    sizes::<2>(g, a, "A")?;
    sizes::<2>(g, b, "B")?;
    let takes_root = n.choice("metric", &[("sqeuclidean", false), ("euclidean", true)])?;
    let squares = |x| g.sum_over(g.mul(x, x)?, &[1]);
    let crossed = g.mul(g.matmul(a, g.transpose_matrices(b)?)?, -2)?;
    // Rounding may leave a little less than 0.
    let squared = g.abs(g.add(g.add(crossed, squares(a)?)?, g.transpose_matrices(squares(b)?)?)?)?;
    if takes_root { g.sqrt(squared) } else { Ok(squared) }
}

fn grouped_matmul(g: &Builder, n: &Node) -> Result<Value> {
    let [x, weights, choices] = n.inputs()?;
    let weights = if n.attr_or("transB", false)? { g.transpose_matrices(weights)? } else { weights };
    let (&[rows, inner], &[groups, _, columns], &[_, picks]) =
        (g.shape(x), g.shape(weights), g.shape(choices))
    else {
        bail!(
            "the inputs are {}, {} and {}, but must have ranks 2, 3 and 2",
            g.ty(x),
            g.ty(weights),
            g.ty(choices)
        );
    };
    g.require_shape("`group_indices`", g.shape(choices), &[rows, picks])?;
    let choices = g.cast(choices, DType::I32)?;

    // Copying the chosen matrices pays only while they are well below all. Otherwise every group takes every row.
    let product = if groups.at_least(rows * picks * 2).is_proven() {
        let product = g.matmul(g.reshape(x, &dims![rows, 1, 1, inner])?, g.gather(weights, choices, 0)?)?;
        g.squeeze(product, &[2])?
    } else {
        let places = g.add(g.mul(choices, rows)?, g.coordinates(DType::I32, g.shape(choices), 0)?)?;
        g.gather(g.flatten(g.matmul(x, weights)?, &[2])?, places, 0)?
    };
    let Some(bias) = n.optional(3)? else { return Ok(product) };
    g.require_shape("`bias`", g.shape(bias), &[groups, columns])?;
    g.add(product, g.gather(bias, choices, 0)?)
}
