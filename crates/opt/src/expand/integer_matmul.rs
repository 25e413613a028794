//! Products of 8-bit integers, from the float32 ones that WebNN has.

use webnnc_ir::op::{DequantizeLinear, IntegerMatmul, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, Result, Stage, Value};

use crate::quantized::round_in_floats;

/// float32 holds every integer up to this.
const EXACT: i128 = 1 << 24;

pub(super) fn expand(g: &Builder, op: &IntegerMatmul) -> Result<Value> {
    let largest_term = magnitude(g, op.a_zero_point) * magnitude(g, op.b_zero_point);
    exact_product(g, centred_operands(g, op)?, largest_term, DType::I32)
}

/// The product as float32, which rounds its partial sums past 2²⁴.
pub(super) fn in_floats(g: &Builder, op: &IntegerMatmul) -> Result<Value> {
    let [a, b] = centred_operands(g, op)?;
    g.matmul(a, b)
}

fn centred_operands(g: &Builder, op: &IntegerMatmul) -> Result<[Value; 2]> {
    Ok([centred(g, op.a, op.a_zero_point)?, centred(g, op.b, op.b_zero_point)?])
}

/// `x - zero_point` as float32. A weight that is dequantized, and not cast, stays 8 bits in the download.
fn centred(g: &Builder, x: Value, zero_point: Value) -> Result<Value> {
    let mut ones = g.full(&g.ty(zero_point).with_dtype(DType::F32), 1)?;
    if g.stage(ones) == Stage::Compile {
        ones = g.constant(g.force(ones, "a weight's scales")?)?;
    }
    let dequantize = DequantizeLinear::new(x, ones, zero_point);
    round_in_floats(g, &dequantize)?.map_or_else(|| g.push(dequantize), Ok)
}

/// How far an element can be from this zero point.
fn magnitude(g: &Builder, zero_point: Value) -> i128 {
    let (low, high) = g.dtype(zero_point).integer_range().unwrap_or_default();
    g.as_scalar(zero_point).map_or(high - low, |zero| (high - zero.as_i128()).max(zero.as_i128() - low))
}

/// The product, as `dtype`, of float32 matrices of whole numbers, no two of which multiply to more than
/// `largest_term`. The inner axis is cut into chunks so short that no float sum is rounded.
pub fn exact_product(g: &Builder, [a, b]: [Value; 2], largest_term: i128, dtype: DType) -> Result<Value> {
    let (a_axis, b_axis) = (g.rank(a) - 1, g.rank(b) - 2);
    let (inner, limit) = (g.shape(b)[b_axis], Dim::int((EXACT / largest_term.max(1)) as i64));
    if limit.at_least(inner).is_proven() {
        return g.cast(g.matmul(a, b)?, dtype);
    }
    let count = inner.div_ceil(limit);
    let length = if inner.as_int().is_some() { inner.div_ceil(count) } else { limit };
    let chunked = |x, axis| {
        let padded = g.pad_axis(x, axis, [Dim::ZERO, count * length - inner], 0)?;
        g.unflatten(padded, axis, &[count, length])
    };
    let a_chunks = g.move_axis(chunked(a, a_axis)?, a_axis, a_axis - 1)?;
    let partial = g.matmul(a_chunks, chunked(b, b_axis)?)?;
    g.reduce(ReduceKind::Sum, g.cast(partial, dtype)?, &[g.rank(partial) - 3], false)
}
