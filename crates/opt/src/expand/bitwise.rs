//! Bitwise operators as integer arithmetic.
//!
//! No constant or intermediate value is wider than the operands and the result, so a 64-bit
//! operator stays exact on a target that computes it in 32 bits.

use itertools::iproduct;
use webnnc_ir::op::{Bitwise, BitwiseKind};
use webnnc_ir::{Builder, DType, Result, Tensor, Value};

const LIMB_BITS: usize = 16;
const LIMB: i64 = 1 << LIMB_BITS;

/// The largest power of two in an int32.
const MAX_STEP: i32 = 30;

pub(super) fn expand(g: &Builder, op: &Bitwise) -> Result<Value> {
    let dtype = g.dtype(op.a);
    let (a, b) = (signed(g, op.a)?, signed(g, op.b)?);
    let is_all_ones = |x| g.as_scalar(x).is_some_and(|ones| !ones.as_i128() & ((1 << dtype.bits()) - 1) == 0);
    let both = || shared_bits(g, a, b, dtype);
    let result = match op.kind {
        BitwiseKind::And => both()?,
        BitwiseKind::Or => g.add(g.sub(a, both()?)?, b)?,
        BitwiseKind::Xor if is_all_ones(b) && g.rank(b) <= g.rank(a) => g.sub(-1, a)?,
        BitwiseKind::Xor => {
            let both = both()?;
            g.add(g.sub(a, both)?, g.sub(b, both)?)?
        }
        BitwiseKind::ShiftLeft | BitwiseKind::ShiftRight => {
            shift(g, op.a, b, op.kind == BitwiseKind::ShiftLeft)?
        }
    };
    g.cast(result, dtype)
}

/// The same low bits in a signed type that every target computes in.
fn signed(g: &Builder, x: Value) -> Result<Value> {
    g.cast(x, if g.dtype(x).bits() > 32 { DType::I64 } else { DType::I32 })
}

/// The quotient, rounded down, and the remainder. The divisor must be positive.
fn divide(g: &Builder, x: Value, divisor: Value) -> Result<(Value, Value)> {
    let truncated = g.div(x, divisor)?;
    let rest = g.sub(x, g.mul(truncated, divisor)?)?;
    if g.dtype(x).is_unsigned() {
        return Ok((truncated, rest));
    }
    let borrow = g.cast(g.lesser(rest, 0)?, g.dtype(x))?;
    Ok((g.sub(truncated, borrow)?, g.add(rest, g.mul(borrow, divisor)?)?))
}

/// `a & b`, for values of `dtype`. A mask of the low bits is a remainder.
fn shared_bits(g: &Builder, a: Value, b: Value, dtype: DType) -> Result<Value> {
    let is_low_mask =
        |x| g.as_scalar(x).is_some_and(|mask| (0..=MAX_STEP).any(|bits| mask.as_i128() + 1 == 1 << bits));
    match [(a, b), (b, a)].into_iter().find(|&(_, mask)| is_low_mask(mask)) {
        Some((x, mask)) => Ok(divide(g, x, g.add(mask, 1)?)?.1),
        None => and(g, a, b, dtype.bits()),
    }
}

/// Works a limb at a time through the low `bits`. Above them, each operand is all zeros or all ones.
fn and(g: &Builder, a: Value, b: Value, bits: usize) -> Result<Value> {
    if bits == 0 {
        return g.max(a, b);
    }
    let limb = g.scalar(g.dtype(a), LIMB)?;
    let ((a_high, a_low), (b_high, b_low)) = (divide(g, a, limb)?, divide(g, b, limb)?);
    let high = and(g, a_high, b_high, bits.saturating_sub(LIMB_BITS))?;
    g.add(g.mul(high, limb)?, g.cast(and_limbs(g, a_low, b_low)?, g.dtype(a))?)
}

/// Looks up each pair of hexadecimal digits in a table.
fn and_limbs(g: &Builder, a: Value, b: Value) -> Result<Value> {
    let places = g.constant(Tensor::vector(vec![1, 0x10, 0x100, 0x1000]))?;
    let shape = g.broadcast(g.shape(a), g.shape(b))?;
    let digits = |x| {
        let limbs = g.expand(g.cast(x, DType::I32)?, &shape)?;
        let shifted = g.div(g.flatten(limbs, &[shape.len()])?, places)?;
        g.sub(shifted, g.mul(g.div(shifted, 16)?, 16)?)
    };
    let table = g.constant(Tensor::vector::<i32>(iproduct!(0..16, 0..16).map(|(a, b)| a & b).collect()))?;
    let shared = g.gather(table, g.add(g.mul(digits(a)?, 16)?, digits(b)?)?, 0)?;
    g.reshape(g.sum_over(g.mul(shared, places)?, &[1])?, &shape)
}

/// `amount` is signed, and the result may be too.
fn shift(g: &Builder, x: Value, amount: Value, is_left: bool) -> Result<Value> {
    let bits = g.dtype(x).bits() as i32;
    let is_in_range = g.and(g.greater_or_equal(amount, 0)?, g.lesser(amount, bits)?)?;
    let amount = g.cast(g.select(is_in_range, amount, bits)?, DType::I32)?;
    let mut x = if is_left || bits < 32 { signed(g, x)? } else { x };
    if is_left {
        x = g.select(is_in_range, x, 0)?;
    }
    let powers = Tensor::vector::<i32>((0..=MAX_STEP).map(|step| 1 << step).collect());
    let powers = g.constant(powers.cast(g.dtype(x)))?;
    for done in (0..bits).step_by(MAX_STEP as usize) {
        let factor = g.gather(powers, g.clamp(g.sub(amount, done)?, 0, MAX_STEP)?, 0)?;
        if done == 0 || g.as_scalar(factor).is_none_or(|factor| factor.as_i128() > 1) {
            x = if is_left { g.mul(x, factor)? } else { divide(g, x, factor)?.0 };
        }
    }
    Ok(x)
}
