//! Operators whose result has a size that depends on values. A static graph holds them only where those
//! values are constants, as in old PyTorch exports, which write `arange(n)` as `NonZero` of `n` ones.

use itertools::Itertools;
use webnnc_ir::op::{Cast, Expand};
use webnnc_ir::{Builder, DType, Dim, Op, Result, Stage, Tensor, Value, ensure};

use crate::binding::Binding;
use crate::node::{self, Node};
use crate::ops::{Operator, op, refusal};

pub(super) const OPERATORS: &[Operator] = &[
    op("Compress", 9, 2..=2).dynamic(REASON).lower(compress),
    op("NonZero", 9, 1..=1).dynamic(REASON).lower_bindings(1, non_zero),
];

pub(super) const REASON: &str =
    "the size of its result depends on values, which WebNN allows only if they are constants";

/// The most elements that are searched at compile time.
pub(super) const MAX_SEARCHED: usize = 1 << 22;

/// Whether the search in `x` is left to each run.
pub(super) fn is_searched_later(g: &Builder, x: Value) -> bool {
    g.may_be_dynamic() && g.stage(x) != Stage::Compile
}

pub(super) fn constant(g: &Builder, x: Value) -> Result<Tensor> {
    if g.stage(x) == Stage::Run {
        return Err(refusal(REASON));
    }
    let fits = g.ty(x).volume().as_usize().is_none_or(|count| count <= MAX_SEARCHED);
    ensure!(fits, "{} is past the limit of {MAX_SEARCHED} elements that are searched", g.ty(x));
    g.force(x, "the size of the result")
}

/// The positions, in the flattened tensor, of the elements that are not zero.
fn non_zero_positions(g: &Builder, x: Value) -> Result<Vec<usize>> {
    Ok(constant(g, x)?.cast(DType::Bool).elements::<u8>().iter().positions(|&truth| truth != 0).collect())
}

pub(super) fn indices(g: &Builder, positions: impl IntoIterator<Item = usize>) -> Result<Value> {
    g.constant(Tensor::vector(positions.into_iter().map(|position| position as i64).collect()))
}

/// Whether `x` repeats one number other than zero, whatever its size.
fn is_never_zero(g: &Builder, mut x: Value) -> bool {
    while let Op::Expand(Expand { input, .. }) | Op::Cast(Cast { input, data_type: DType::Bool }) = g.op(x) {
        x = *input;
    }
    g.as_scalar(x).is_some_and(|number| number.as_f64() != 0.0)
}

fn non_zero(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let x = n.input(0)?;
    if !g.may_be_dynamic()
        && g.stage(x) != Stage::Compile
        && !is_never_zero(g, x)
        && let Some(assignment) = super::masked::start(g, n, x)?
    {
        return Ok(vec![assignment]);
    }
    let shape = g.shape(x);
    let positions = if is_never_zero(g, x) {
        g.iota(DType::I64, g.ty(x).volume())?
    } else if is_searched_later(g, x) {
        g.true_positions(g.flatten(g.cast(x, DType::Bool)?, &[])?)?
    } else {
        indices(g, non_zero_positions(g, x)?)?
    };
    Ok(vec![Binding::Tensor(coordinates(g, positions, shape)?)])
}

/// The coordinates of some positions in a tensor of this shape, with a row for each axis.
pub(crate) fn coordinates(g: &Builder, positions: Value, shape: &[Dim]) -> Result<Value> {
    let (mut rest, mut rows) = (positions, Vec::new());
    for &size in shape.iter().skip(1).rev() {
        let quotient = g.div(rest, size.max(1))?;
        rows.push(g.sub(rest, g.mul(quotient, size)?)?);
        rest = quotient;
    }
    rows.push(rest);
    rows.reverse();
    // A scalar has no coordinates.
    g.narrow(g.stack(&rows, 0)?, 0, 0, shape.len())
}

/// The first input and the attribute `axis`. Without one, the input is flattened.
pub(super) fn input_and_axis(g: &Builder, n: &Node) -> Result<(Value, usize)> {
    let x = n.input(0)?;
    match n.attr("axis")? {
        Some(axis) => Ok((x, node::axis(axis, g.rank(x))?)),
        None => Ok((g.flatten(x, &[])?, 0)),
    }
}

fn compress(g: &Builder, n: &Node) -> Result<Value> {
    let ((x, axis), condition) = (input_and_axis(g, n)?, n.input(1)?);
    ensure!(g.rank(condition) == 1, "`condition` must be a vector, but is {}", g.ty(condition));
    if is_searched_later(g, condition) {
        let (kept, size) = (g.true_positions(g.cast(condition, DType::Bool)?)?, g.shape(x)[axis]);
        let must_fit = size.at_least(g.shape(condition)[0]).is_proven();
        return g.gather(x, if must_fit { kept } else { g.checked_indices(kept, size)? }, axis);
    }
    let kept = non_zero_positions(g, condition)?;
    let (size, needed) = (g.shape(x)[axis], kept.last().map_or(Dim::ZERO, |&last| Dim::from(last) + 1));
    g.require(size.at_least(needed), || format!("`condition` reaches past the {size} slices of the input"))?;
    g.gather(x, indices(g, kept)?, axis)
}
