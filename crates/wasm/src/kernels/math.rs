//! Elementary functions of four float32s. Each keeps NaN, the infinities and subnormals.
//!
//! The manual states their error bounds, and the tests hold them to those against `libm`.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LOG2_E};

use crate::lang::*;

/// ln 2 with its low bits cleared, so that multiplying it by an exponent is exact.
const LN_2_HIGH: f64 = 0.693_359_375;

/// `c[0] + c[1] x + c[2] x² + …`, by Horner's rule.
fn polynomial(x: Val, coefficients: impl DoubleEndedIterator<Item = f64>) -> Val {
    let terms = coefficients.rev().map(|coefficient| x.ty.of(coefficient));
    terms.reduce(|sum, coefficient| sum.mul_add(x, coefficient)).expect("there are coefficients")
}

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

fn alternating(n: i32) -> f64 {
    (-1.0_f64).powi(n)
}

/// The layout of a float type.
struct Format {
    fraction_bits: i32,
    bias: i32,
}

fn format(x: Val) -> Format {
    if x.ty == F32x4 {
        Format { fraction_bits: 23, bias: 127 }
    } else {
        Format { fraction_bits: 52, bias: 1023 }
    }
}

/// Adding this rounds a float to an integer, which is then in the sum's low bits.
fn rounder(x: Val) -> Val {
    x.ty.of(1.5 * 2_f64.powi(format(x).fraction_bits))
}

fn power_of_two(exponent: Val, like: Val) -> Val {
    let Format { fraction_bits, bias } = format(like);
    ((exponent + bias) << fraction_bits).bits_as(like.ty)
}

fn with_sign_of(magnitude: Val, x: Val) -> Val {
    magnitude | (x & -0.0)
}

/// `n` and `eʳ - 1`, where `x = n ln 2 + r`. The series has this many terms.
fn reduced_exp(x: Val, terms: i32) -> (Val, Val) {
    let rounded = x.mul_add(LOG2_E, rounder(x));
    let n = rounded - rounder(x);
    let r = n.mul_add(LN_2_HIGH - LN_2, n.mul_add(-LN_2_HIGH, x));
    // The first term is added last, so that the others' rounding hardly shows.
    let later_terms = polynomial(r, (2..=terms).map(|k| 1.0 / factorial(k)));
    (rounded.bits() - rounder(x).bits(), later_terms.mul_add(r * r, r))
}

/// Also takes two float64s, for a result that becomes a float32.
pub(super) fn exp(x: Val) -> Val {
    let (n, fraction) = reduced_exp(x.clamp(-105.0, 90.0), if x.ty == F32x4 { 7 } else { 9 });
    // Two factors reach both the subnormals and infinity.
    let half = n >> 1;
    (fraction + 1.0) * power_of_two(half, x) * power_of_two(n - half, x)
}

/// A weight in a softmax: `x` is at most 0, and what would be subnormal is 0.
pub(super) fn exp_of_negative(x: Val) -> Val {
    let (n, fraction) = reduced_exp(x.at_least(-88.0), 6);
    let scale = power_of_two(n, x);
    fraction.mul_add(scale, scale)
}

pub(super) fn exp_minus_one(x: Val) -> Val {
    let (n, fraction) = reduced_exp(x.clamp(-30.0, 88.0), 7);
    let scale = power_of_two(n, x);
    fraction.mul_add(scale, scale - 1.0)
}

/// `log((1 + s) / (1 - s))`, from this many terms of its series.
fn twice_atanh(s: Val, terms: i32) -> Val {
    s * polynomial(s * s, (0..terms).map(|k| 2.0 / f64::from(2 * k + 1)))
}

/// Also takes two float64s that were float32s.
pub(super) fn log(x: Val) -> Val {
    let Format { fraction_bits, .. } = format(x);
    let is_subnormal = x.lt(f64::from(f32::MIN_POSITIVE));
    let normal = is_subnormal.select(x * 2_f64.powi(24), x);
    // x = 2ⁿ m, with m from √½ to √2.
    let n = (normal.bits() - x.ty.of(FRAC_1_SQRT_2).bits()) >> fraction_bits;
    let m = (normal.bits() - (n << fraction_bits)).bits_as(x.ty);
    let n = (n - (is_subnormal & 24) + rounder(x).bits()).bits_as(x.ty) - rounder(x);
    let log_m = twice_atanh((m - 1.0) / (m + 1.0), if x.ty == F32x4 { 5 } else { 7 });
    let finite = n.mul_add(LN_2_HIGH, n.mul_add(LN_2 - LN_2_HIGH, log_m));
    // The root is NaN below zero, and infinite at infinity.
    let special = x.eq(0.0).select(x.ty.of(f64::NEG_INFINITY), x.sqrt());
    (x.gt(0.0) & x.lt(f64::INFINITY)).select(finite, special)
}

pub(super) fn tanh(x: Val) -> Val {
    let grown = exp_minus_one(x.abs().at_most(10.0) * 2.0);
    with_sign_of(grown / (grown + 2.0), x)
}

pub(super) fn sigmoid(x: Val) -> Val {
    let decay = exp(-x.abs());
    x.lt(0.0).select(decay, 1.0) / (decay + 1.0)
}

pub(super) fn softplus(x: Val) -> Val {
    let decay = exp(-x.abs());
    x.at_least(0.0) + twice_atanh(decay / (decay + 2.0), 8)
}

/// For `x >= 0`: `t P(t) exp(-x²)`, with `t = 1 / (1 + 0.4 x)`. `P` is a minimax fit of the relative error.
fn erfc(x: Val) -> Val {
    const P: [f64; 8] = [
        0.225464095,
        0.229608565,
        0.177337828,
        0.297113937,
        -0.181789959,
        0.492061327,
        -0.290695629,
        0.0508993989,
    ];
    let t = x.ty.of(1.0) / x.mul_add(0.4, 1.0);
    t * polynomial(t, P.into_iter()) * exp_of_negative(-(x * x))
}

pub(super) fn erf(x: Val) -> Val {
    let taylor = (0..8).map(|k| FRAC_2_SQRT_PI * alternating(k) / factorial(k) / f64::from(2 * k + 1));
    let near_zero = x * polynomial(x * x, taylor);
    x.abs().lt(0.7).select(near_zero, with_sign_of(x.ty.of(1.0) - erfc(x.abs()), x))
}

pub(super) fn gelu(x: Val) -> Val {
    let tail = erfc(x.abs() * FRAC_1_SQRT_2) * 0.5;
    x * x.lt(0.0).select(tail, x.ty.of(1.0) - tail)
}

/// The low and the high two lanes, as float64s.
fn widened(x: Val) -> [Val; 2] {
    [x, x.shuffle(x, [2, 3, 2, 3])].map(|half| half.to(F64x2))
}

fn narrowed([low, high]: [Val; 2]) -> Val {
    low.to(F32x4).shuffle(high.to(F32x4), [0, 1, 4, 5])
}

pub(super) fn sin(x: Val) -> Val {
    sine_wave(x, 0, "sin")
}

pub(super) fn cos(x: Val) -> Val {
    sine_wave(x, 1, "cos")
}

/// The sine of `x` plus some quarter turns. The host's function takes over where π has too few digits here.
fn sine_wave(x: Val, quarter_turns: i32, host: &'static str) -> Val {
    const REDUCIBLE: f64 = 1e6;
    let high = f64::from_bits(FRAC_PI_2.to_bits() >> 21 << 21);
    // The cosine of the nearest float to π/2 is the distance between the two.
    let low = FRAC_PI_2 - high + libm::cos(FRAC_PI_2);

    let rounded = x.mul_add(FRAC_2_PI, rounder(x));
    let ([x0, x1], [k0, k1]) = (widened(x), widened(rounded - rounder(x)));
    let r = narrowed([(x0, k0), (x1, k1)].map(|(x, k)| x - k * high - k * low));
    let sine = r * polynomial(r * r, (0..6).map(|k| alternating(k) / factorial(2 * k + 1)));
    let cosine = polynomial(r * r, (0..6).map(|k| alternating(k) / factorial(2 * k)));
    let quadrant = rounded.bits() + quarter_turns;
    let wave = var((quadrant & 1).eq(0).select(sine, cosine) ^ (quadrant & 2) << 30);
    when(x.abs().gt(REDUCIBLE).any(), || {
        let [a, b, c, d] = [0, 1, 2, 3].map(|lane| import(host, &[x.lane(lane).to(F64)]).to(F32).splat());
        wave.set(a.shuffle(b, [0, 4, 0, 4]).shuffle(c.shuffle(d, [0, 4, 0, 4]), [0, 1, 4, 5]));
    });
    wave
}

/// `exp(y log |x|)` in float64, so that whole powers come out whole, with C's special cases.
pub(super) fn pow(x: Val, y: Val) -> Val {
    let ([x0, x1], [y0, y1]) = (widened(x.abs()), widened(y));
    let magnitude = narrowed([(x0, y0), (x1, y1)].map(|(x, y)| exp(y * log(x))));
    let is_one = y.eq(0.0) | x.eq(1.0) | (x.eq(-1.0) & y.abs().eq(f64::INFINITY));
    let is_whole = y.floor().eq(y);
    let half = y * 0.5;
    let is_odd = is_whole & half.floor().ne(half);
    let is_complex = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & y.floor().ne(y);
    let real = with_sign_of(magnitude, x & is_odd);
    is_one.select(x.ty.of(1.0), is_complex.select(x.ty.of(f64::NAN), real))
}

/// For one float64: `2/√π exp(-x²) Σ 2ⁿ x²ⁿ⁺¹ / (2n + 1)!!`, whose terms all have one sign.
pub(super) fn erf_in_float64(x: Val) -> Val {
    let x = x.clamp(-6.0, 6.0);
    let term = var(x);
    let sum = var(x);
    range_by(3, 300, 2, |odd| {
        term.set(term * x * x * 2.0 / odd.to(F64));
        sum.advance(term);
    });
    (sum * import("exp", &[-(x * x)]) * FRAC_2_SQRT_PI).clamp(-1.0, 1.0)
}
