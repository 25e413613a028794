//! Running totals other than sums, in a number of steps that is logarithmic in the length.

use webnnc_ir::op::CumulativeSum;
use webnnc_ir::{Builder, DType, Dim, Result, Value};

use super::arithmetic::in_full_precision;
use super::elementary::decay;
use super::reduce::cumulative;
use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("CumProd", 26, 2..=2).lower(cumulative_product),
    op("LogCumSumExp", 29, 1..=1).lower(log_cumulative_sum_exp),
];

/// Moves the elements towards the end of an axis, and fills the gap.
fn delayed(g: &Builder, x: Value, axis: usize, distance: i64, fill: f64) -> Result<Value> {
    let size = g.shape(x)[axis];
    g.narrow(g.pad_axis(x, axis, [size.min(distance), Dim::ZERO], fill)?, axis, 0, size)
}

/// Combines every prefix with an associative operation. Each step doubles the span that an element covers.
fn scan(
    g: &Builder,
    x: Value,
    axis: usize,
    neutral: f64,
    combine: impl Fn(Value, Value) -> Result<Value>,
) -> Result<Value> {
    (0..g.doublings(g.shape(x)[axis])?)
        .try_fold(x, |x, step| combine(delayed(g, x, axis, 1 << step, neutral)?, x))
}

fn cumulative_product(g: &Builder, n: &Node) -> Result<Value> {
    let CumulativeSum { input, axis, exclusive, reversed } = cumulative(g, n)?;
    let oriented = |x| if reversed { g.reverse(x, &[axis]) } else { Ok(x) };
    let x = oriented(g.widened(input)?)?;
    let x = if exclusive { delayed(g, x, axis, 1, 1.0)? } else { x };
    g.cast(oriented(scan(g, x, axis, 1.0, |a, b| g.mul(a, b))?)?, g.dtype(input))
}

fn log_cumulative_sum_exp(g: &Builder, n: &Node) -> Result<Value> {
    let axis = n.axis(n.input(0)?, 0)?;
    in_full_precision(g, n.input(0)?, |x| {
        let totals = scan(g, x, axis, f64::NEG_INFINITY, |a, b| {
            let peak = g.max(a, b)?;
            let ratio = decay(g, g.sub(g.min(a, b)?, peak)?)?;
            let gain = g.log(g.add(ratio, 1)?)?;
            g.select(g.is_infinite(peak)?, peak, g.add(peak, gain)?)
        })?;
        let nans_so_far = g.push(CumulativeSum::new(g.cast(g.is_nan(x)?, DType::I32)?, axis))?;
        g.select(g.greater(nans_so_far, 0)?, f64::NAN, totals)
    })
}
