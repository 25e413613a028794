//! Converting between real numbers and the integers or small floats that stand for them.

use webnnc_ir::{Builder, DType, Result, Value, ensure};

use super::grid::Grid;
use super::minifloat::{Minifloat, Minifloats, Overflow};
use crate::binding::Binding;
use crate::node::{self, Node};
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("DequantizeLinear", 10, 2..=3).direct(&["dequantizeLinear"]).lower(dequantize),
    op("DynamicQuantizeLinear", 11, 1..=1).lower_many(3, dynamic_quantize),
    op("QuantizeLinear", 10, 2..=3).direct(&["quantizeLinear"]).lower_bindings(1, quantize),
    microsoft("DequantizeLinear", 2..=3).direct(&["dequantizeLinear"]).lower(dequantize),
    microsoft("QuantizeLinear", 2..=3).direct(&["quantizeLinear"]).lower_bindings(1, quantize),
];

/// An attribute that names a type, where 0 names none.
fn chosen_type(n: &Node, since: i64, name: &str) -> Result<Option<DType>> {
    if n.attr_since(since, name, 0_i64)? == 0 { Ok(None) } else { n.dtype_attr(name) }
}

/// Converts `x` per tensor, per axis or in blocks, as the node asks.
fn with_granularity(
    g: &Builder,
    n: &Node,
    grid: Grid,
    convert: impl Fn(Grid, Value) -> Result<Value>,
) -> Result<Value> {
    let x = n.required_numbers(0)?;
    let axis = n.attr_since(13, "axis", 1)?;
    match n.attr_since(21, "block_size", 0_usize)? {
        size @ 1.. if g.ty(grid.scale).volume() != 1 => {
            grid.in_blocks(g, x, (node::axis(axis, g.rank(x))?, size), convert)
        }
        _ => convert(grid.along(g, x, axis)?, x),
    }
}

fn quantize(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let grid = Grid::read(n, 1)?;
    let overflow = Overflow::of(n)?;
    let precision = chosen_type(n, 23, "precision")?.unwrap_or(g.dtype(grid.scale));
    let grid = grid.with_precision(g, if precision.is_float() { precision } else { DType::F32 })?;
    if let Some(format) = n.minifloat(2).or(Minifloat::of(n.attr_since(21, "output_dtype", 0)?)) {
        let values = with_granularity(g, n, grid, |grid, x| {
            let Grid { scale, zero_point } = grid.spread(g, x)?;
            let steps = g.cast(g.div(g.cast(x, g.dtype(scale))?, scale)?, DType::F32)?;
            Ok(format.round(g, g.affine(steps, None, zero_point)?, overflow)?.values)
        })?;
        return Ok(vec![Binding::Minifloats(Minifloats { format, values })]);
    }
    let (asked, implied) = (chosen_type(n, 21, "output_dtype")?, grid.zero_point.map(|point| g.dtype(point)));
    if let Some((asked, implied)) = asked.zip(implied) {
        ensure!(asked == implied, "`output_dtype` is {asked}, but the zero point is {implied}");
    }
    let integers = with_granularity(g, n, grid, |grid, x| grid.quantize(g, x, asked.unwrap_or(DType::U8)))?;
    Ok(vec![Binding::Tensor(integers)])
}

fn dequantize(g: &Builder, n: &Node) -> Result<Value> {
    let grid = Grid::read(n, 1)?;
    let dtype = chosen_type(n, 23, "output_dtype")?.unwrap_or(g.dtype(grid.scale));
    let convert = if n.minifloat(0).is_some() { Grid::rescale } else { Grid::dequantize };
    with_granularity(g, n, grid.with_precision(g, dtype)?, |grid, x| convert(grid, g, x))
}

fn dynamic_quantize(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (y, grid) = quantize_to_fit(g, x)?;
    Ok([y, grid.scale].into_iter().chain(grid.zero_point).collect())
}

/// Quantizes to uint8, on the grid that just spans `x` and zero.
pub(crate) fn quantize_to_fit(g: &Builder, x: Value) -> Result<(Value, Grid)> {
    let all: Vec<usize> = (0..g.rank(x)).collect();
    let low = g.min(g.reshape(g.min_over(x, &all)?, &[])?, 0)?;
    let high = g.max(g.reshape(g.max_over(x, &all)?, &[])?, 0)?;
    let scale = g.select(g.equal(high, low)?, 1, g.div(g.sub(high, low)?, 255)?)?;
    let steps_to_zero = g.div(g.neg(low)?, scale)?;
    let zero_point = g.cast(g.round_even(steps_to_zero)?, DType::U8)?;
    let grid = Grid { scale, zero_point: Some(zero_point) };
    Ok((grid.quantize(g, x, DType::U8)?, grid))
}
