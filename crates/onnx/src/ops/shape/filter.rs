//! Operators whose result has a size that depends on values. A static graph holds them only where those
//! values are constants, as in old PyTorch exports, which write `arange(n)` as `NonZero` of `n` ones.

use std::cmp::Ordering;

use itertools::Itertools;
use webnnc_ir::op::{Cast, Expand};
use webnnc_ir::{Builder, DType, Dim, Number, Op, Result, Stage, Tensor, Value, ensure};

use crate::node::{self, Node};
use crate::ops::{Operator, op, refusal};

pub(super) const OPERATORS: &[Operator] = &[
    op("Compress", 9, 2..=2).refused(REASON).lower(compress),
    op("NonZero", 9, 1..=1).refused(REASON).lower(non_zero),
    op("Unique", 11, 1..=1).refused(REASON).lower_many(4, unique),
];

const REASON: &str =
    "the size of its result depends on values, which WebNN allows only if they are constants";

/// The most elements that are searched at compile time.
const MAX_SEARCHED: usize = 1 << 22;

fn constant(g: &Builder, x: Value) -> Result<Tensor> {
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

fn indices(g: &Builder, positions: impl IntoIterator<Item = usize>) -> Result<Value> {
    g.constant(Tensor::vector(positions.into_iter().map(|position| position as i64).collect()))
}

/// Whether `x` repeats one number other than zero, whatever its size.
fn is_never_zero(g: &Builder, mut x: Value) -> bool {
    while let Op::Expand(Expand { input, .. }) | Op::Cast(Cast { input, data_type: DType::Bool }) = g.op(x) {
        x = *input;
    }
    g.as_scalar(x).is_some_and(|number| number.as_f64() != 0.0)
}

fn non_zero(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let shape = g.shape(x);
    let positions = if is_never_zero(g, x) {
        g.iota(DType::I64, g.ty(x).volume())?
    } else {
        indices(g, non_zero_positions(g, x)?)?
    };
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
fn input_and_axis(g: &Builder, n: &Node) -> Result<(Value, usize)> {
    let x = n.input(0)?;
    match n.attr("axis")? {
        Some(axis) => Ok((x, node::axis(axis, g.rank(x))?)),
        None => Ok((g.flatten(x, &[])?, 0)),
    }
}

fn compress(g: &Builder, n: &Node) -> Result<Value> {
    let ((x, axis), condition) = (input_and_axis(g, n)?, n.input(1)?);
    ensure!(g.rank(condition) == 1, "`condition` must be a vector, but is {}", g.ty(condition));
    let kept = non_zero_positions(g, condition)?;
    let (size, needed) = (g.shape(x)[axis], kept.last().map_or(Dim::ZERO, |&last| Dim::from(last) + 1));
    g.require(size.at_least(needed), || format!("`condition` reaches past the {size} slices of the input"))?;
    g.gather(x, indices(g, kept)?, axis)
}

fn unique(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, axis) = input_and_axis(g, n)?;
    let slices = constant(g, g.move_axis(x, axis, 0)?)?;
    ensure!(slices.shape()[0] <= MAX_SEARCHED, "the input is past the limit of {MAX_SEARCHED} slices");
    let (count, numbers) = (slices.shape()[0], slices.numbers());
    let width = numbers.len() / count.max(1);
    let slice = |index: usize| numbers[index * width..][..width].iter();
    let compare = |&a: &usize, &b: &usize| {
        slice(a)
            .zip(slice(b))
            .map(|(&a, &b)| order(a, b))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    };

    // The sort is stable, so each group starts with its first occurrence.
    let sorted = (0..count).sorted_by(compare).collect_vec();
    let mut groups = sorted.chunk_by(|a, b| compare(a, b).is_eq()).collect_vec();
    if !n.attr_or("sorted", true)? {
        groups.sort_by_key(|group| group[0]);
    }
    let mut inverse = vec![0; count];
    for (place, group) in groups.iter().enumerate() {
        group.iter().for_each(|&index| inverse[index] = place);
    }
    let firsts = indices(g, groups.iter().map(|group| group[0]))?;
    let counts = indices(g, groups.iter().map(|group| group.len()))?;
    Ok(vec![g.gather(x, firsts, axis)?, firsts, indices(g, inverse)?, counts])
}

/// As NumPy sorts: the two zeros are equal, and NaN comes last.
fn order(a: Number, b: Number) -> Ordering {
    if let (Number::Int(a), Number::Int(b)) = (a, b) {
        return a.cmp(&b);
    }
    let (a, b) = (a.as_f64(), b.as_f64());
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}
