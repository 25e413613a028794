//! Remainders, which are exact for every type.

use webnnc_ir::op::{Remainder, RemainderKind};
use webnnc_ir::{Builder, DType, Result, Value};

/// Long division takes half a float32 significand at a time, so that each product is exact.
const DIGIT_BITS: i32 = 12;
const RADIX: f64 = (1 << DIGIT_BITS) as f64;

pub(super) fn expand(g: &Builder, op: &Remainder) -> Result<Value> {
    let dtype = g.dtype(op.a);
    let (a, b) = (g.widened(op.a)?, g.widened(op.b)?);
    let rest = if dtype.is_float() { float_remainder(g, a, b, dtype)? } else { integer_remainder(g, a, b)? };
    if op.kind == RemainderKind::Truncated || dtype.is_unsigned() {
        return g.cast(rest, dtype);
    }
    let is_downward = g.lesser(b, 0)?;
    let signs_differ = g.xor(g.lesser(rest, 0)?, is_downward)?;
    let floored = g.add(rest, g.select(signs_differ, b, 0)?)?;
    let zero = g.select(is_downward, -0.0, g.scalar(g.dtype(rest), 0)?)?;
    g.cast(g.select(g.equal(rest, 0)?, zero, floored)?, dtype)
}

/// It has the sign of `a`. Dividing by 0 or -1 can trap, so both become 1, which leaves no remainder.
fn integer_remainder(g: &Builder, a: Value, b: Value) -> Result<Value> {
    let lowest = if g.dtype(b).is_unsigned() { 0 } else { -1 };
    let b = g.select(g.or(g.equal(b, 0)?, g.equal(b, lowest)?)?, 1, b)?;
    g.sub(a, g.mul(g.div(a, b)?, b)?)
}

/// C's `fmod`, for values of the type `declared`. The rounding error of `a - trunc(a / b) * b` would
/// be that of `a`, which can exceed the whole remainder.
fn float_remainder(g: &Builder, a: Value, b: Value, declared: DType) -> Result<Value> {
    let (dividend, divisor) = (g.abs(a)?, g.abs(b)?);
    let scales_exactly = |b: f64| b >= 1.0 && b.log2().round().exp2() == b;
    let rest = if g.as_scalar(divisor).is_some_and(|b| scales_exactly(b.as_f64())) {
        let quotient = g.floor(g.div(dividend, divisor)?)?;
        g.sub(dividend, g.mul(quotient, divisor)?)?
    } else {
        long_division(g, dividend, divisor, declared)?
    };
    let signed = g.select(g.lesser(a, 0)?, g.neg(rest)?, rest)?;
    g.select(g.lesser(dividend, divisor)?, a, signed)
}

/// Takes away multiples of `divisor · RADIXᵏ`, from the largest `k` down. Neither operand is negative.
fn long_division(g: &Builder, dividend: Value, divisor: Value, declared: DType) -> Result<Value> {
    let exponents = if declared == DType::F16 { -24..16 } else { -149..128 };
    if declared == DType::F64 {
        g.note("a float64 remainder is exact within the range of float32");
    }
    let mut multiples = vec![Halves::of(g, divisor)?];
    for _ in exponents.clone().step_by(DIGIT_BITS as usize).skip(1) {
        let last = multiples[multiples.len() - 1];
        let has_room = g.lesser(last.sum(g)?, f64::from(exponents.end - DIGIT_BITS).exp2())?;
        if g.as_scalar(has_room).is_some_and(|truth| truth.as_f64() == 0.0) {
            break;
        }
        multiples.push(last.times(g, g.select(has_room, RADIX, g.scalar(g.dtype(divisor), 1)?)?)?);
    }
    // The first product could overflow, so that step works at half scale.
    let (half, largest) = (g.scalar(g.dtype(divisor), 0.5)?, multiples[multiples.len() - 1]);
    let is_huge = g.greater(dividend, largest.sum(g)?)?;
    let halved = largest.times(g, half)?.reduce(g, g.mul(dividend, half)?)?;
    let start = g.select(is_huge, g.mul(halved, 2)?, dividend)?;
    let rest = multiples.iter().rev().try_fold(start, |rest, multiple| multiple.reduce(g, rest))?;
    g.select(g.lesser(rest, 0)?, g.add(rest, divisor)?, rest)
}

/// A float as the sum of two with half its digits each.
#[derive(Clone, Copy)]
struct Halves {
    high: Value,
    low: Value,
}

impl Halves {
    /// Veltkamp's splitting, at a scale where it cannot overflow.
    fn of(g: &Builder, x: Value) -> Result<Self> {
        let scale = g.select(g.greater(x, 1)?, RADIX.powi(-2), g.scalar(g.dtype(x), 1)?)?;
        let scaled = g.mul(x, scale)?;
        let spread = g.mul(scaled, RADIX + 1.0)?;
        let rounded = g.div(g.sub(spread, g.sub(spread, scaled)?)?, scale)?;
        let high = g.select(g.is_infinite(rounded)?, x, rounded)?;
        Ok(Self { high, low: g.sub(x, high)? })
    }

    fn sum(self, g: &Builder) -> Result<Value> {
        g.add(self.high, self.low)
    }

    fn times(self, g: &Builder, power_of_two: Value) -> Result<Self> {
        Ok(Self { high: g.mul(self.high, power_of_two)?, low: g.mul(self.low, power_of_two)? })
    }

    /// One digit of the division. Where the quotient rounds up, what is left is slightly negative.
    fn reduce(self, g: &Builder, x: Value) -> Result<Value> {
        let digit = g.floor(g.div(x, self.sum(g)?)?)?;
        g.sub(g.sub(x, g.mul(digit, self.high)?)?, g.mul(digit, self.low)?)
    }
}
