//! Wide unsigned integers on a target that has only int32.
//!
//! A value is held as the signed number with the same bits. That covers all of uint32, and of uint64
//! the values within 2³¹ of either end. Sums, products and equality need no change.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Result, Value};

use super::overflow::LIMIT;

/// Runs an operator whose int32 operands stand for unsigned ones, if that makes a difference to it.
pub(super) fn operator(g: &Builder, op: &Op) -> Result<Option<Value>> {
    let on_flipped = || g.push(op.try_map_operands(|_, operand| flip(g, operand))?);
    Ok(Some(match op {
        Op::Compare(Compare { kind: CompareKind::Equal | CompareKind::NotEqual, .. }) => return Ok(None),
        Op::Compare(_) | Op::ArgMinMax(_) => on_flipped()?,
        Op::Binary(Binary { kind: BinaryKind::Max | BinaryKind::Min, .. })
        | Op::Reduce(Reduce { kind: ReduceKind::Max | ReduceKind::Min, .. }) => flip(g, on_flipped()?)?,
        &Op::Binary(Binary { kind: BinaryKind::Div, a, b }) => divide(g, a, b)?,
        &Op::Unary(Unary { kind: UnaryKind::Sign, input }) => g.cast(g.not_equal(input, 0)?, DType::I32)?,
        Op::Reduce(op @ Reduce { kind: ReduceKind::L1, .. }) => {
            g.push(Reduce { kind: ReduceKind::Sum, ..op.clone() })?
        }
        _ => return Ok(None),
    }))
}

/// Inverts the top bit, which turns unsigned order into signed order and back.
fn flip(g: &Builder, x: Value) -> Result<Value> {
    g.add(x, i32::MIN)
}

/// Divides half of `a`, which is positive as a signed number, and then corrects the last bit.
fn divide(g: &Builder, a: Value, b: Value) -> Result<Value> {
    let flipped = flip(g, a)?;
    let truncated = g.div(flipped, 2)?;
    let rounded_up = g.cast(g.greater(g.mul(truncated, 2)?, flipped)?, DType::I32)?;
    let half = g.add(g.sub(truncated, rounded_up)?, 1 << 30)?;
    let half_quotient = g.div(half, g.max(b, 1)?)?;
    let even = g.select(g.greater(b, 0)?, g.mul(half_quotient, 2)?, 0)?;
    let remainder = g.sub(a, g.mul(even, b)?)?;
    let goes_once_more = g.greater_or_equal(flip(g, remainder)?, flip(g, b)?)?;
    g.add(even, g.cast(goes_once_more, DType::I32)?)
}

/// The float32 nearest to an unsigned value of this type. The low half goes in last, to round once.
pub(super) fn to_float(g: &Builder, x: Value, dtype: DType) -> Result<Value> {
    let high = g.mul(g.div(x, 1 << 16)?, 1 << 16)?;
    let wrap = g.mul(g.cast(g.lesser(x, 0)?, DType::F32)?, (dtype.bits() as f64).exp2())?;
    g.add(g.add(g.cast(high, DType::F32)?, wrap)?, g.cast(g.sub(x, high)?, DType::F32)?)
}

/// The bits of a float's integer part, saturated to uint32.
pub(super) fn from_float(g: &Builder, x: Value) -> Result<Value> {
    let x = g.cast(x, DType::F32)?;
    let wrapped = g.min(g.sub(x, 2.0 * LIMIT)?, -1)?;
    g.cast(g.select(g.lesser(x, LIMIT)?, g.max(x, 0)?, wrapped)?, DType::I32)
}
