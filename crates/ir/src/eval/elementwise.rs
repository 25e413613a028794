//! Kernels that work element by element.

use std::f64::consts::FRAC_1_SQRT_2;

use super::scalar::{Scalar, with_float, with_scalar};
use super::strided::{self, View};
use crate::op::*;
use crate::{DType, Element, Tensor};

fn map_as<T: Element, U: Element>(x: &Tensor, f: impl Fn(T) -> U + Sync) -> Tensor {
    let elements = x.elements::<T>();
    Tensor::new(x.shape(), strided::map(x.shape(), [View::contiguous(x.shape())], |[at]| f(elements[at])))
}

pub(super) fn zip<T: Element, U: Element>(a: &Tensor, b: &Tensor, f: impl Fn(T, T) -> U + Sync) -> Tensor {
    let shape = strided::broadcast_shape(a.shape(), b.shape());
    let views = [a, b].map(|operand| View::broadcast(operand.shape(), shape.len()));
    let (a, b) = (a.elements::<T>(), b.elements::<T>());
    let result = strided::fill(&shape, views, |stretch, [i, j], steps| {
        // Broadcast views step by 0 or 1. Loops without a stride vectorise.
        let (a, b) = (&a[i as usize..], &b[j as usize..]);
        match steps {
            [0, _] => stretch.iter_mut().zip(b).for_each(|(slot, &b)| *slot = f(a[0], b)),
            [_, 0] => stretch.iter_mut().zip(a).for_each(|(slot, &a)| *slot = f(a, b[0])),
            _ => stretch.iter_mut().zip(a.iter().zip(b)).for_each(|(slot, (&a, &b))| *slot = f(a, b)),
        }
    });
    Tensor::new(shape, result)
}

/// Applies a function of floats, computed in double precision.
pub(super) fn map(x: &Tensor, f: impl Fn(f64) -> f64 + Sync) -> Tensor {
    fn map_dyn(x: &Tensor, f: &(dyn Fn(f64) -> f64 + Sync)) -> Tensor {
        with_float!(x.dtype(), T => map_as(x, |x: T| T::from_f64(f(x.to_f64()))))
    }
    map_dyn(x, &f)
}

pub(super) fn unary(kind: UnaryKind, x: &Tensor) -> Tensor {
    let zero = Tensor::scalar(x.dtype(), 0);
    let function: fn(f64) -> f64 = match kind {
        UnaryKind::Identity => return x.clone(),
        UnaryKind::Relu => return binary(BinaryKind::Max, x, &zero),
        UnaryKind::Neg if x.dtype().is_integer() => return binary(BinaryKind::Sub, &zero, x),
        UnaryKind::Abs if x.dtype().is_integer() => {
            return with_scalar!(x.dtype(), T => map_as(x, <T as Scalar>::abs));
        }
        UnaryKind::Neg => |x| -x,
        UnaryKind::Abs => f64::abs,
        UnaryKind::Sign => |x| if x == 0.0 { 0.0 } else { x.signum() },
        UnaryKind::Ceil => f64::ceil,
        UnaryKind::Cos => f64::cos,
        UnaryKind::Erf => libm::erf,
        UnaryKind::Exp => f64::exp,
        UnaryKind::Floor => f64::floor,
        UnaryKind::Gelu => |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
        UnaryKind::HardSwish => |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
        UnaryKind::Log => f64::ln,
        UnaryKind::Reciprocal => f64::recip,
        UnaryKind::RoundEven => f64::round_ties_even,
        UnaryKind::Sigmoid => |x| 1.0 / (1.0 + (-x).exp()),
        UnaryKind::Sin => f64::sin,
        UnaryKind::Softplus => |x| x.max(0.0) + (-x.abs()).exp().ln_1p(),
        UnaryKind::Softsign => |x| x / (1.0 + x.abs()),
        UnaryKind::Sqrt => f64::sqrt,
        UnaryKind::Tan => f64::tan,
        UnaryKind::Tanh => f64::tanh,
    };
    map(x, function)
}

pub(super) fn binary(kind: BinaryKind, a: &Tensor, b: &Tensor) -> Tensor {
    with_scalar!(a.dtype(), T => match kind {
        BinaryKind::Add => zip(a, b, <T as Scalar>::add),
        BinaryKind::Sub => zip(a, b, <T as Scalar>::sub),
        BinaryKind::Mul => zip(a, b, <T as Scalar>::mul),
        BinaryKind::Div => zip(a, b, <T as Scalar>::div),
        BinaryKind::Max => zip(a, b, <T as Scalar>::greater),
        BinaryKind::Min => zip(a, b, <T as Scalar>::lesser),
        BinaryKind::Pow => zip(a, b, <T as Scalar>::pow),
    })
}

pub(super) fn remainder(kind: RemainderKind, a: &Tensor, b: &Tensor) -> Tensor {
    let is_floored = kind == RemainderKind::Floored;
    match a.dtype() {
        DType::U64 => zip(a, b, |a: u64, b: u64| a.checked_rem(b).unwrap_or(0)),
        dtype if dtype.is_float() => zip(a, b, |a: f64, b: f64| match a % b {
            0.0 if is_floored => 0.0_f64.copysign(b),
            rest if is_floored && (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        }),
        _ => zip(a, b, |a: i64, b: i64| match a.checked_rem(b).unwrap_or(0) {
            rest if is_floored && rest != 0 && (rest < 0) != (b < 0) => rest + b,
            rest => rest,
        }),
    }
}

pub(super) fn compare(kind: CompareKind, a: &Tensor, b: &Tensor) -> Tensor {
    with_scalar!(a.dtype(), T => zip(a, b, |a: T, b: T| u8::from(match kind {
        CompareKind::Equal => a == b,
        CompareKind::NotEqual => a != b,
        CompareKind::Greater => a > b,
        CompareKind::GreaterOrEqual => a >= b,
        CompareKind::Lesser => a < b,
        CompareKind::LesserOrEqual => a <= b,
    })))
}

pub(super) fn logical(kind: LogicalKind, a: &Tensor, b: &Tensor) -> Tensor {
    zip(a, b, |a: u8, b: u8| {
        u8::from(match kind {
            LogicalKind::And => a != 0 && b != 0,
            LogicalKind::Or => a != 0 || b != 0,
            LogicalKind::Xor => (a != 0) != (b != 0),
        })
    })
}

pub(super) fn predicate(kind: PredicateKind, a: &Tensor) -> Tensor {
    map_as(a, |a: f64| {
        u8::from(match kind {
            PredicateKind::Not => a == 0.0,
            PredicateKind::IsNaN => a.is_nan(),
            PredicateKind::IsInfinite => a.is_infinite(),
        })
    })
}

pub(super) fn clamp(op: &Clamp, x: &Tensor) -> Tensor {
    let limit = |x: Tensor, kind, bound: Option<Number>| match bound {
        Some(bound) if !bound.as_f64().is_nan() => binary(kind, &x, &Tensor::scalar(x.dtype(), bound)),
        _ => x,
    };
    limit(limit(x.clone(), BinaryKind::Max, op.min_value), BinaryKind::Min, op.max_value)
}

pub(super) fn prelu(x: &Tensor, slope: &Tensor) -> Tensor {
    with_scalar!(x.dtype(), T => zip(x, slope, |x: T, slope: T| if x < T::default() { Scalar::mul(x, slope) } else { x }))
}

/// Splits each axis into blocks and the positions within one, so that per-block parameters broadcast.
fn blocked(x: &Tensor, scale: &Tensor, zero_point: &Tensor) -> [Tensor; 3] {
    let sizes = x.shape().iter().zip(scale.shape());
    let shape: Vec<usize> = sizes.flat_map(|(size, &blocks)| [blocks, size / blocks]).collect();
    let per_block: Vec<usize> = scale.shape().iter().flat_map(|&blocks| [blocks, 1]).collect();
    [x.reshaped(shape), scale.reshaped(&*per_block), zero_point.reshaped(per_block)]
}

pub(super) fn quantize(x: &Tensor, scale: &Tensor, zero_point: &Tensor, dtype: DType) -> Tensor {
    let [x, scale, zero_point] = blocked(x, scale, zero_point);
    if x.dtype() == DType::F32 && dtype.bits() <= 8 {
        return quantize_weights(&x, &scale, &zero_point, dtype);
    }
    let steps = unary(UnaryKind::RoundEven, &binary(BinaryKind::Div, &x, &scale));
    binary(BinaryKind::Add, &steps, &zero_point).cast(dtype)
}

/// The same in one pass, since `--compress` does it to every weight of a model.
fn quantize_weights(x: &Tensor, scale: &Tensor, zero_point: &Tensor, dtype: DType) -> Tensor {
    /// Adding this rounds to an integer, with ties to even. A number too large for that saturates anyway.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let (low, high) = dtype.integer_range().unwrap_or_default();
    let operands = [x, scale, zero_point];
    let views = operands.map(|operand| View::broadcast(operand.shape(), x.shape().len()));
    let [numbers, scales, zero_points] = operands.map(Tensor::elements::<f32>);
    let integers = strided::map(x.shape(), views, |[number, scale, zero_point]| {
        let steps = numbers[number] / scales[scale] + ROUNDER - ROUNDER;
        (steps + zero_points[zero_point]).clamp(low as f32, high as f32) as i16
    });
    Tensor::new(x.shape(), integers).cast(dtype)
}

pub(super) fn dequantize(x: &Tensor, scale: &Tensor, zero_point: &Tensor) -> Tensor {
    let [x, scale, zero_point] = blocked(x, scale, zero_point);
    let wide = if scale.dtype() == DType::F64 || x.dtype().bits() > 16 { DType::F64 } else { DType::F32 };
    binary(BinaryKind::Mul, &binary(BinaryKind::Sub, &x.cast(wide), &zero_point), &scale)
}
