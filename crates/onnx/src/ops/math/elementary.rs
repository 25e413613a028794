//! The elementary functions that WebNN lacks, to about float32's precision over their whole range.
//!
//! A series serves near zero, where the textbook formula cancels. Infinities and NaN are chosen with
//! `where`, since `exp`, `log` and `sqrt` need not pass them on.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use webnnc_ir::{Builder, DType, Result, Tensor, Value};

use super::arithmetic::in_full_precision;
use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Acos", 7, 1..=1).lower(|g, n| apply(g, n, acos)),
    op("Acosh", 9, 1..=1).lower(|g, n| apply(g, n, acosh)),
    op("Asin", 7, 1..=1).lower(|g, n| apply(g, n, asin)),
    op("Asinh", 9, 1..=1).lower(|g, n| apply(g, n, asinh)),
    op("Atan", 7, 1..=1).lower(|g, n| apply(g, n, atan)),
    op("Atanh", 9, 1..=1).lower(|g, n| apply(g, n, atanh)),
    op("Cosh", 9, 1..=1).lower(|g, n| apply(g, n, cosh)),
    op("Expm1", 29, 1..=1).lower(|g, n| apply(g, n, expm1)),
    op("Log1p", 29, 1..=1).lower(|g, n| apply(g, n, log1p)),
    op("Sinh", 9, 1..=1).lower(|g, n| apply(g, n, sinh)),
];

/// Past this, `x² ± 1` rounds to `x²`. The square itself is still far from overflowing.
const LARGE: f64 = 1e9;

fn apply(g: &Builder, n: &Node, function: fn(&Builder, Value) -> Result<Value>) -> Result<Value> {
    in_full_precision(g, n.input(0)?, |x| function(g, x))
}

/// The first `terms` of the power series in `x` with these coefficients, by Horner's rule.
fn series(g: &Builder, x: Value, terms: i32, coefficient: impl Fn(i32) -> f64) -> Result<Value> {
    let highest = g.scalar(g.dtype(x), coefficient(terms - 1))?;
    (0..terms - 1).rev().try_fold(highest, |sum, power| g.add(g.mul(sum, x)?, coefficient(power)))
}

fn inverse_factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product::<f64>().recip()
}

/// `2 atanh(x)` if `sign` is 1, and `2 atan(x)` if it is -1, for `|x| < 0.42`.
fn double_arc(g: &Builder, x: Value, sign: f64) -> Result<Value> {
    g.mul(x, series(g, g.mul(x, x)?, 8, |k| 2.0 * sign.powi(k) / f64::from(2 * k + 1))?)
}

/// Gives a magnitude the sign of `x`.
pub(crate) fn signed_like(g: &Builder, x: Value, magnitude: Value) -> Result<Value> {
    g.select(g.lesser(x, 0)?, g.neg(magnitude)?, magnitude)
}

/// `1 + √(1 + x²)`, which divides a tangent to halve its angle.
fn one_plus_hypotenuse(g: &Builder, x: Value) -> Result<Value> {
    let hypotenuse = g.sqrt(g.add(g.mul(x, x)?, 1)?)?;
    g.add(hypotenuse, 1)
}

/// For `|x| ≤ 1`.
fn small_atan(g: &Builder, x: Value) -> Result<Value> {
    double_arc(g, g.div(x, one_plus_hypotenuse(g, x)?)?, -1.0)
}

fn atan(g: &Builder, x: Value) -> Result<Value> {
    let size = g.abs(x)?;
    let is_steep = g.greater(size, 1)?;
    let angle = small_atan(g, g.select(is_steep, g.reciprocal(size)?, size)?)?;
    signed_like(g, x, g.select(is_steep, g.sub(FRAC_PI_2, angle)?, angle)?)
}

fn asin(g: &Builder, x: Value) -> Result<Value> {
    let cosine = g.sqrt(g.mul(g.sub(1, x)?, g.add(x, 1)?)?)?;
    let angle = g.mul(small_atan(g, g.div(x, g.add(cosine, 1)?)?)?, 2)?;
    g.select(g.lesser_or_equal(g.abs(x)?, 1)?, angle, f64::NAN)
}

fn acos(g: &Builder, x: Value) -> Result<Value> {
    let size = g.abs(x)?;
    let half_angle_tangent = g.sqrt(g.div(g.sub(1, size)?, g.add(size, 1)?)?)?;
    let acute = g.mul(small_atan(g, half_angle_tangent)?, 2)?;
    let angle = g.select(g.lesser(x, 0)?, g.sub(PI, acute)?, acute)?;
    g.select(g.lesser_or_equal(size, 1)?, angle, f64::NAN)
}

pub(crate) fn log1p(g: &Builder, x: Value) -> Result<Value> {
    let ordinary = g.log(g.add(x, 1)?)?;
    let at_the_pole = g.select(g.equal(x, -1)?, g.scalar(g.dtype(x), f64::NEG_INFINITY)?, f64::NAN)?;
    let far = g.select(g.greater(x, -1)?, ordinary, at_the_pole)?;
    g.select(g.lesser(g.abs(x)?, 0.5)?, double_arc(g, g.div(x, g.add(x, 2)?)?, 1.0)?, far)
}

/// `log(1 + x + excess)`, where the excess approaches `x` as that grows.
fn log1p_of_double(g: &Builder, x: Value, excess: Value) -> Result<Value> {
    let is_large = g.greater(x, LARGE)?;
    let logarithm = log1p(g, g.add(x, g.select(is_large, 0, excess)?)?)?;
    g.select(is_large, g.add(logarithm, LN_2)?, logarithm)
}

fn asinh(g: &Builder, x: Value) -> Result<Value> {
    let excess = g.div(g.mul(x, x)?, one_plus_hypotenuse(g, x)?)?;
    signed_like(g, x, log1p_of_double(g, g.abs(x)?, excess)?)
}

fn acosh(g: &Builder, x: Value) -> Result<Value> {
    let above_one = g.sub(x, 1)?;
    let excess = g.sqrt(g.mul(above_one, g.add(x, 1)?)?)?;
    g.select(g.greater_or_equal(x, 1)?, log1p_of_double(g, above_one, excess)?, f64::NAN)
}

fn atanh(g: &Builder, x: Value) -> Result<Value> {
    let size = g.abs(x)?;
    signed_like(g, x, g.mul(log1p(g, g.div(g.mul(size, 2)?, g.sub(1, size)?)?)?, 0.5)?)
}

/// `factor · eˣ`, or next to nothing for very negative `x`. The range is reduced to |x| ≤ ½, and the whole
/// part is looked up, as a square root that overflows no sooner than the result does.
fn scaled_exp(g: &Builder, x: Value, factor: f64) -> Result<Value> {
    let (lowest, highest) = (-40, if g.dtype(x) == DType::F64 { 711 } else { 90 });
    let roots = Tensor::vector((lowest..=highest).map(|whole| (f64::from(whole) / 2.0).exp()).collect());
    let x = g.clamp(x, lowest, highest)?;
    let whole = g.round_even(x)?;
    let place = g.cast(g.sub(whole, lowest)?, DType::I32)?;
    let root = g.gather(g.constant(roots.cast(g.dtype(x)))?, place, 0)?;
    let of_fraction = g.mul(g.exp(g.sub(x, whole)?)?, factor)?;
    g.mul(g.mul(of_fraction, root)?, root)
}

pub(crate) fn expm1(g: &Builder, x: Value) -> Result<Value> {
    let near = g.mul(x, series(g, x, 8, |k| inverse_factorial(k + 1))?)?;
    g.select(g.greater(g.abs(x)?, 0.5)?, g.sub(scaled_exp(g, x, 1.0)?, 1)?, near)
}

fn cosh(g: &Builder, x: Value) -> Result<Value> {
    let half = scaled_exp(g, g.abs(x)?, 0.5)?;
    g.select(g.is_nan(x)?, x, g.add(half, g.div(0.25, half)?)?)
}

fn sinh(g: &Builder, x: Value) -> Result<Value> {
    let half = scaled_exp(g, g.abs(x)?, 0.5)?;
    let far = signed_like(g, x, g.sub(half, g.div(0.25, half)?)?)?;
    let near = g.mul(x, series(g, g.mul(x, x)?, 5, |k| inverse_factorial(2 * k + 1))?)?;
    g.select(g.greater(g.abs(x)?, 1)?, far, near)
}

/// `eˣ` for `x ≤ 0`, negative infinity included.
pub(crate) fn decay(g: &Builder, x: Value) -> Result<Value> {
    g.exp(g.max(x, if g.dtype(x) == DType::F64 { -750 } else { -105 })?)
}
