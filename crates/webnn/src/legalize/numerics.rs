//! Forms that round or overflow differently from one browser to the next.

use std::f64::consts::LN_2;

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value};

use crate::{Quirk, Target};

/// Below this, `t - t² / 2` is nearer to `log(1 + t)` than float32 gets by adding 1.
const SERIES_LIMIT: f64 = 0.005;

/// Well short of where the logarithm saturates.
const LARGE: f64 = 1e37;

pub(super) fn stabilise(g: &Builder, target: &Target, op: &Op, ty: &Type) -> Result<Option<Value>> {
    let has = |quirk| target.has(quirk);
    Ok(Some(match *op {
        Op::Unary(Unary { kind: UnaryKind::Softplus, input }) if has(Quirk::SoftplusRange) => {
            softplus(g, input)?
        }
        Op::Unary(Unary { kind: UnaryKind::Log, input }) if has(Quirk::LogSaturation) => log(g, input)?,
        Op::Reduce(Reduce { kind, input, ref axes, .. }) if axes.is_empty() => match kind {
            ReduceKind::L1 | ReduceKind::L2 => g.abs(input)?,
            ReduceKind::LogSum => g.log(input)?,
            ReduceKind::SumSquare => g.mul(input, input)?,
            _ => input,
        },
        Op::Reduce(ref op @ Reduce { kind: ReduceKind::LogSum, .. })
            if has(Quirk::LogSaturation) && ty.dtype.is_float() =>
        {
            let sum = g.reduce(ReduceKind::Sum, widened(g, op.input)?, &op.axes, op.keep_dimensions)?;
            g.cast(g.log(sum)?, ty.dtype)?
        }
        Op::Reduce(Reduce { kind: ReduceKind::LogSumExp, input, ref axes, .. })
            if has(Quirk::LogSumExpOverflow) =>
        {
            g.reshape(log_sum_exp(g, input, axes)?, &ty.shape)?
        }
        Op::Cast(Cast { input, data_type: DType::Bool }) if g.dtype(input) != DType::Bool => {
            g.not_equal(input, 0)?
        }
        Op::Cast(Cast { input, data_type })
            if has(Quirk::CastOutOfRange)
                && g.dtype(input).is_float()
                && data_type.bits() <= 16
                && !matches!(g.op(input), Op::Clamp(_)) =>
        {
            let Some((low, high)) = data_type.integer_range() else { return Ok(None) };
            g.cast(g.clamp(input, low as f64, high as f64)?, data_type)?
        }
        _ => return Ok(None),
    }))
}

/// In a type whose sums do not overflow as soon as float16's do.
pub(super) fn widened(g: &Builder, x: Value) -> Result<Value> {
    if g.dtype(x).is_float() && g.dtype(x).bits() < 32 { g.cast(x, DType::F32) } else { Ok(x) }
}

/// `relu(x) + log(1 + e^-|x|)`, so the browser's own never sees a large argument.
fn softplus(g: &Builder, x: Value) -> Result<Value> {
    let negative = g.neg(g.abs(x)?)?;
    let term = g.exp(negative)?;
    let series = g.mul(term, g.push(Linear { input: term, alpha: -0.5, beta: 1.0 })?)?;
    let native = g.push_final(Unary::new(UnaryKind::Softplus, negative))?;
    let tail = g.select(g.lesser(term, SERIES_LIMIT)?, series, native)?;
    g.add(g.relu(x)?, tail)
}

/// `log(x / 4) + log 4` for the largest floats.
fn log(g: &Builder, x: Value) -> Result<Value> {
    let native = |x| g.push_final(Unary::new(UnaryKind::Log, x));
    let finite = if g.dtype(x) == DType::F16 {
        native(x)?
    } else {
        let is_large = g.greater(x, LARGE)?;
        let logarithm = native(g.select(is_large, g.mul(x, 0.25)?, x)?)?;
        g.select(is_large, g.add(logarithm, 2.0 * LN_2)?, logarithm)?
    };
    g.select(g.equal(x, f64::INFINITY)?, x, finite)
}

/// Keeps the reduced axes.
fn log_sum_exp(g: &Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let peak = g.max_over(x, axes)?;
    // A long row's sum overflows float16 even after the shift.
    let terms = g.exp(g.cast(g.sub(x, peak)?, DType::F32)?)?;
    let logarithm = g.push_final(Unary::new(UnaryKind::Log, g.sum_over(terms, axes)?))?;
    let finite = g.add(g.cast(logarithm, g.dtype(x))?, peak)?;
    g.select(g.is_infinite(peak)?, peak, finite)
}

/// The mean by a true division.
pub(super) fn exact_mean(g: &Builder, op: &Reduce) -> Result<Value> {
    let count = op.axes.iter().fold(Dim::ONE, |count, &axis| count * g.shape(op.input)[axis]);
    let sum = g.reduce(ReduceKind::Sum, widened(g, op.input)?, &op.axes, op.keep_dimensions)?;
    g.cast(g.div(sum, count)?, g.dtype(op.input))
}

/// A root that is whole where it should be. WebNN lets a device's be a little low, and some processors' are.
pub(super) fn exact_root(g: &Builder, x: Value) -> Result<Value> {
    let root = g.push_final(Unary::new(UnaryKind::Sqrt, x))?;
    let whole = g.floor(g.add(root, 0.5)?)?;
    g.select(g.equal(g.mul(whole, whole)?, x)?, whole, root)
}

pub(super) fn exact_norm(g: &Builder, op: &Reduce) -> Result<Value> {
    let squares = g.reduce(ReduceKind::SumSquare, widened(g, op.input)?, &op.axes, op.keep_dimensions)?;
    g.cast(exact_root(g, squares)?, g.dtype(op.input))
}

/// A division that follows a sum directly may be fused into a mean. Negating both sides prevents that.
pub(super) fn apart_from_sum(g: &Builder, division: &Binary) -> Result<Option<Value>> {
    let is_sum = matches!(g.op(division.a), Op::Reduce(Reduce { kind: ReduceKind::Sum, .. }));
    is_sum.then(|| g.div(g.neg(division.a)?, g.neg(division.b)?)).transpose()
}
