//! Exact products of 8-bit integers.

use itertools::Itertools;
use webnnc_ir::op::IntegerMatmul;
use webnnc_ir::{Builder, DType, Result, Stage, Value, ensure, volume};

use super::grid::Grid;
use super::quantize::quantize_to_fit;
use crate::node::Node;
use crate::ops::math::linalg::as_matrices;
use crate::ops::nn::conv::conv;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("ConvInteger", 10, 2..=4).lower(conv_integer),
    op("MatMulInteger", 10, 2..=4).lower(|g, n| product(g, n.inputs()?, [n.optional(2)?, n.optional(3)?])),
    microsoft("DynamicQuantizeMatMul", 3..=5).lower(dynamic_quantize_matmul),
    microsoft("MatMulIntegerToFloat", 4..=7).lower(matmul_integer_to_float),
];

/// float32 holds every integer up to this.
const EXACT: f64 = (1 << 24) as f64;

/// No 8-bit integer is as far as this from its zero point.
const SPAN: f64 = 256.0;

/// The grid on which `x` stands for `x - zero_point`. A vector of zero points lies along `axis`.
fn unit_grid(g: &Builder, x: Value, zero_point: Option<Value>, axis: i64) -> Result<Grid> {
    ensure!(
        matches!(g.dtype(x), DType::I8 | DType::U8),
        "an operand is {}, but must be int8 or uint8",
        g.ty(x)
    );
    let zero_point = zero_point.map(|points| without_repeats(g, points)).transpose()?;
    Grid { scale: g.scalar(DType::F32, 1)?, zero_point }.along_matrices(g, x, axis)
}

/// Symmetric weights list the same zero point for every column.
fn without_repeats(g: &Builder, points: Value) -> Result<Value> {
    let Some(constant) = g.as_constant(points) else { return Ok(points) };
    let common = constant.tensor()?.elements::<i32>().iter().copied().all_equal_value();
    common.map_or(Ok(points), |point| g.scalar(g.dtype(points), point))
}

/// The int32 matrix product of the operands, less their zero points.
fn product(g: &Builder, [a, b]: [Value; 2], [a_zero, b_zero]: [Option<Value>; 2]) -> Result<Value> {
    let zero_point = |x, given, axis| {
        unit_grid(g, x, given, axis)?.operands(g, x, g.dtype(x)).map(|[_, zero_point]| zero_point)
    };
    as_matrices(g, a, b, &|a, b| {
        g.push(IntegerMatmul::new(a, b, zero_point(a, a_zero, -2)?, zero_point(b, b_zero, -1)?))
    })
}

/// The real product of two quantized matrices, summed in integers.
pub(crate) fn scaled_product(
    g: &Builder,
    (a, a_grid): (Value, Grid),
    (b, b_grid): (Value, Grid),
) -> Result<Value> {
    let sums = product(g, [a, b], [a_grid.zero_point, b_grid.zero_point])?;
    let wide = |value| g.cast(value, DType::F32);
    let scale = g.mul(wide(a_grid.scale)?, wide(b_grid.scale)?)?;
    g.cast(g.mul(wide(sums)?, scale)?, g.dtype(a_grid.scale))
}

fn matmul_integer_to_float(g: &Builder, n: &Node) -> Result<Value> {
    let [a, b, a_scale, b_scale] = n.inputs()?;
    let a_grid = Grid { scale: a_scale, zero_point: n.optional(4)? };
    let b_grid = Grid { scale: b_scale, zero_point: n.optional(5)? };
    g.affine(scaled_product(g, (a, a_grid), (b, b_grid))?, None, n.optional(6)?)
}

fn dynamic_quantize_matmul(g: &Builder, n: &Node) -> Result<Value> {
    let [a, b] = n.inputs()?;
    g.affine(scaled_product(g, quantize_to_fit(g, a)?, (b, Grid::read(n, 2)?))?, None, n.optional(4)?)
}

/// WebNN convolves only floats. Where a sum could be too large for one, the input goes a digit at a time.
fn conv_integer(g: &Builder, n: &Node) -> Result<Value> {
    let [x, filter] = n.inputs()?;
    ensure!(g.rank(filter) >= 3, "the filter is {}, but must have at least rank 3", g.ty(filter));
    let centred = |x, zero_point, axis| unit_grid(g, x, n.optional(zero_point)?, axis)?.dequantize(g, x);
    let (mut x, filter) = (centred(x, 2, 1)?, centred(filter, 3, 0)?);
    let gain = greatest_gain(g, filter)?;
    let base = (EXACT / gain).log2().floor().exp2();
    ensure!(
        base >= 2.0,
        "a filter's magnitudes may sum to {gain}, which is past the limit of {}",
        EXACT / 2.0
    );

    let convolve = |digit| g.cast(g.round_even(conv(g, n, digit, filter, None)?)?, DType::I32);
    let (mut span, mut lower_sums) = (SPAN, Vec::new());
    while span > base {
        let rest = g.floor(g.div(x, base)?)?;
        lower_sums.push(convolve(g.sub(x, g.mul(rest, base)?)?)?);
        (x, span) = (rest, span / base);
    }
    lower_sums.into_iter().try_rfold(convolve(x)?, |higher, sum| g.add(g.mul(higher, base)?, sum))
}

/// A bound on the sum of the magnitudes that feed one output channel.
fn greatest_gain(g: &Builder, filter: Value) -> Result<f64> {
    if g.stage(filter) != Stage::Compile {
        return Ok(SPAN * g.known(volume(&g.shape(filter)[1..]), "the filter's size")? as f64);
    }
    let magnitudes = g.abs(g.flatten(filter, &[1])?)?;
    let gains = g.force(g.sum_over(magnitudes, &[1])?, "the filter")?;
    Ok(gains.elements::<f64>().iter().copied().fold(1.0, f64::max))
}
