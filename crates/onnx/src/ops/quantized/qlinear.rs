//! Operators from quantized tensors to a quantized tensor.
//!
//! Each is its float operator between `dequantizeLinear` and `quantizeLinear`, the pattern in which
//! browsers find their 8-bit kernels.

use webnnc_ir::op::{Binary, BinaryKind, LeakyRelu, ReduceKind};
use webnnc_ir::{Builder, DType, Result, Value, ensure};

use super::grid::{Grid, filled};
use crate::node::{self, Node};
use crate::ops::math::linalg::{gemm, matmul};
use crate::ops::nn::conv::conv;
use crate::ops::nn::pool::{average_pool, global};
use crate::ops::{MANY, Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("QLinearConv", 10, 8..=9).lower(|g, n| qlinear_conv(g, n, 1)),
    op("QLinearMatMul", 10, 8..=8).lower(qlinear_matmul),
    microsoft("QGemm", 6..=9).lower(qgemm),
    microsoft("QLinearAdd", 7..=8).lower(|g, n| binary(g, n, BinaryKind::Add)),
    microsoft("QLinearAveragePool", 4..=5).lower(|g, n| pool(g, n, |x| average_pool(g, n, x, 1))),
    microsoft("QLinearConcat", 5..=MANY).lower(concat),
    microsoft("QLinearConv", 8..=9).lower(|g, n| qlinear_conv(g, n, channel_axis(g, n)?)),
    microsoft("QLinearGlobalAveragePool", 5..=5).lower(|g, n| pool(g, n, |x| global(g, x, ReduceKind::Mean))),
    microsoft("QLinearLeakyRelu", 4..=5)
        .lower(|g, n| unary(g, n, |input| g.push(LeakyRelu { input, alpha: n.attr_or("alpha", 0.01)? }))),
    microsoft("QLinearMul", 7..=8).lower(|g, n| binary(g, n, BinaryKind::Mul)),
    microsoft("QLinearSigmoid", 4..=5).lower(|g, n| unary(g, n, |x| g.sigmoid(x))),
    microsoft("QLinearSoftmax", 5..=5).lower(|g, n| unary(g, n, |x| softmax(g, n, x))),
    microsoft("QLinearWhere", 9..=9).lower(select),
];

/// Sums of products would overflow a narrower float.
fn grid(g: &Builder, n: &Node, index: usize) -> Result<Grid> {
    Grid::read(n, index)?.with_precision(g, DType::F32)
}

/// Dequantizes the input at `index` with the two after it. A vector of parameters lies along `axis`.
fn real(g: &Builder, n: &Node, index: usize, axis: i64) -> Result<Value> {
    let x = n.input(index)?;
    grid(g, n, index + 1)?.along_matrices(g, x, axis)?.dequantize(g, x)
}

/// Quantizes with the inputs from `index` on. Without a zero point, the type is that of the first input.
fn result(g: &Builder, n: &Node, index: usize, y: Value) -> Result<Value> {
    let grid = grid(g, n, index)?;
    ensure!(
        g.ty(grid.scale).volume() == 1,
        "the result's scale is {}, but must be one number",
        g.ty(grid.scale)
    );
    grid.quantize(g, y, g.dtype(n.input(0)?))
}

/// An int32 bias counts in steps of the product of the operands' scales, inputs 1 and 4.
fn bias(g: &Builder, n: &Node, index: usize, factor: f64) -> Result<Option<Value>> {
    let Some(bias) = n.optional(index)? else { return Ok(None) };
    let scale = g.mul(g.flatten(n.input(1)?, &[])?, g.flatten(n.input(4)?, &[])?)?;
    let scale = if factor == 1.0 { scale } else { g.mul(scale, factor)? };
    let bias = filled(g, bias, &g.broadcast(g.shape(bias), g.shape(scale))?)?;
    Grid { scale, zero_point: None }.dequantize(g, bias).map(Some)
}

fn channel_axis(g: &Builder, n: &Node) -> Result<usize> {
    Ok(if n.attr_or("channels_last", false)? { g.rank(n.input(0)?).saturating_sub(1) } else { 1 })
}

fn qlinear_conv(g: &Builder, n: &Node, channels: usize) -> Result<Value> {
    ensure!(g.rank(n.input(0)?) >= 3, "the input is {}, but must have at least rank 3", g.ty(n.input(0)?));
    let x = g.move_axis(n.input(0)?, channels, 1)?;
    let x = grid(g, n, 1)?.along(g, x, 1)?.dequantize(g, x)?;
    let y = result(g, n, 6, conv(g, n, x, real(g, n, 3, 0)?, bias(g, n, 8, 1.0)?)?)?;
    g.move_axis(y, 1, channels)
}

fn qlinear_matmul(g: &Builder, n: &Node) -> Result<Value> {
    result(g, n, 6, matmul(g, real(g, n, 0, -2)?, real(g, n, 3, -1)?)?)
}

fn qgemm(g: &Builder, n: &Node) -> Result<Value> {
    let columns = if n.attr_or("transB", false)? { 0 } else { 1 };
    let c = bias(g, n, 6, n.attr_or("alpha", 1.0)?)?;
    let y = gemm(g, n, real(g, n, 0, 0)?, real(g, n, 3, columns)?, c)?;
    if n.optional(7)?.is_some() { result(g, n, 7, y) } else { Ok(y) }
}

fn unary(g: &Builder, n: &Node, apply: impl Fn(Value) -> Result<Value>) -> Result<Value> {
    result(g, n, 3, apply(real(g, n, 0, 0)?)?)
}

fn binary(g: &Builder, n: &Node, kind: BinaryKind) -> Result<Value> {
    result(g, n, 6, g.push(Binary::new(kind, real(g, n, 0, 0)?, real(g, n, 3, 0)?))?)
}

fn pool(g: &Builder, n: &Node, apply: impl Fn(Value) -> Result<Value>) -> Result<Value> {
    unary(g, n, |x| {
        let channels = channel_axis(g, n)?;
        g.move_axis(apply(g.move_axis(x, channels, 1)?)?, 1, channels)
    })
}

/// The attribute `opset` says which version of `Softmax` the node replaced.
fn softmax(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    let axis = n.axis(x, -1)?;
    if n.required::<i64>("opset")? >= 13 {
        return g.softmax(x, axis);
    }
    g.reshape(g.softmax(g.flatten(x, &[axis])?, 1)?, g.shape(x))
}

fn concat(g: &Builder, n: &Node) -> Result<Value> {
    ensure!(n.input_count() % 3 == 2, "each tensor must come with a scale and a zero point");
    let parts =
        (2..n.input_count()).step_by(3).map(|index| real(g, n, index, 0)).collect::<Result<Vec<_>>>()?;
    result(g, n, 0, g.concat(&parts, node::axis(n.required("axis")?, g.rank(parts[0]))?)?)
}

fn select(g: &Builder, n: &Node) -> Result<Value> {
    result(g, n, 7, g.select(n.input(0)?, real(g, n, 1, 0)?, real(g, n, 4, 0)?)?)
}
