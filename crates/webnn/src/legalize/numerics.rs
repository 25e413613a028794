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
            // A long row's sum overflows float16 even after the shift.
            let terms = g.exp(g.cast(g.sub(input, peak)?, DType::F32)?)?;
            let finite = g.add(g.cast(g.log(g.sum_over(terms, axes)?)?, ty.dtype)?, peak)?;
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
