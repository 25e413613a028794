//! Forms that round or overflow differently from one browser to the next.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Result, Type, Value};

pub(super) fn stabilise(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    Ok(Some(match *op {
        // Chromium's overflows for large arguments, so give it none.
        Op::Unary(Unary { kind: UnaryKind::Softplus, input }) => {
            g.add(g.relu(input)?, g.push_final(Unary::new(UnaryKind::Softplus, g.neg(g.abs(input)?)?))?)?
        }
        Op::Reduce(Reduce { kind, input, ref axes, .. }) if axes.is_empty() => match kind {
            ReduceKind::L1 | ReduceKind::L2 => g.abs(input)?,
            ReduceKind::LogSum => g.log(input)?,
            ReduceKind::SumSquare => g.mul(input, input)?,
            _ => input,
        },
        Op::Reduce(Reduce { kind: ReduceKind::LogSumExp, input, ref axes, .. }) => {
            let peak = g.max_over(input, axes)?;
            let finite = g.add(g.log(g.sum_over(g.exp(g.sub(input, peak)?)?, axes)?)?, peak)?;
            g.reshape(g.select(g.is_infinite(peak)?, peak, finite)?, &ty.shape)?
        }
        Op::Cast(Cast { input, data_type: DType::Bool }) if g.dtype(input) != DType::Bool => {
            g.not_equal(input, 0)?
        }
        // Out of range, one version saturates and another wraps.
        Op::Cast(Cast { input, data_type })
            if g.dtype(input).is_float()
                && data_type.bits() <= 16
                && !matches!(g.op(input), Op::Clamp(_)) =>
        {
            let Some((low, high)) = data_type.integer_range() else { return Ok(None) };
            g.cast(g.clamp(input, low as f64, high as f64)?, data_type)?
        }
        _ => return Ok(None),
    }))
}

/// Whether a scale is one positive number. Chromium rejects a negative one.
fn is_plain(g: &Builder, scale: Value) -> bool {
    g.as_scalar(scale).is_some_and(|scale| scale.as_f64() > 0.0)
}

/// With more than one scale, Chromium rounds ties away from zero.
pub(super) fn quantize(g: &Builder, op: &QuantizeLinear, is_native: bool) -> Result<Option<Value>> {
    let dtype = g.dtype(op.zero_point);
    if is_native && dtype.bits() == 8 && is_plain(g, op.scale) && !rescales_moved_data(g, op) {
        return Ok(None);
    }
    let [x, scale, zero_point] = in_blocks(g, op.input, op.scale, op.zero_point)?;
    let steps = g.cast(g.round_even(g.div(x, scale)?)?, DType::F32)?;
    g.reshape(g.cast(g.add(steps, g.cast(zero_point, DType::F32)?)?, dtype)?, g.shape(op.input)).map(Some)
}

/// Between a dequantize and a quantize, Chromium runs some operators on the integers without rescaling.
fn rescales_moved_data(g: &Builder, op: &QuantizeLinear) -> bool {
    let between = g.op(op.input);
    let selects = between.only_moves_data()
        || matches!(between, Op::Pad(_) | Op::Reduce(_) | Op::Pool2d(_) | Op::Resample2d(_));
    let differs = |operand| match g.op(operand) {
        Op::DequantizeLinear(source) => {
            let same = |a, b| g.dtype(a) == g.dtype(b) && g.as_scalar(a) == g.as_scalar(b);
            !(same(source.scale, op.scale) && same(source.zero_point, op.zero_point))
        }
        _ => false,
    };
    selects && between.operands().into_iter().any(differs)
}

pub(super) fn dequantize(g: &Builder, op: &DequantizeLinear, is_native: bool) -> Result<Option<Value>> {
    if is_native && (g.as_scalar(op.scale).is_none() || is_plain(g, op.scale)) {
        return Ok(None);
    }
    let [x, scale, zero_point] = in_blocks(g, op.input, op.scale, op.zero_point)?;
    let wide = |value| g.cast(value, DType::F32);
    let real = g.mul(g.sub(wide(x)?, wide(zero_point)?)?, wide(scale)?)?;
    g.reshape(g.cast(real, g.dtype(scale))?, g.shape(op.input)).map(Some)
}

/// Splits each blocked axis in two, so that the parameters broadcast.
fn in_blocks(g: &Builder, x: Value, scale: Value, zero_point: Value) -> Result<[Value; 3]> {
    let (mut shape, mut per_block) = (Vec::new(), Vec::new());
    for (&size, &blocks) in g.shape(x).iter().zip(g.shape(scale)) {
        if blocks == 1 || blocks == size {
            shape.push(size);
            per_block.push(blocks);
        } else {
            shape.extend([blocks, size.div_floor(blocks)]);
            per_block.extend([blocks, 1.into()]);
        }
    }
    Ok([g.reshape(x, &shape)?, g.reshape(scale, &per_block)?, g.reshape(zero_point, &per_block)?])
}
