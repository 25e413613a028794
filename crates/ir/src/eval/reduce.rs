//! Kernels that work along axes. Each moves its axes to the end, and then sees plain rows.

use itertools::Itertools;

use super::elementwise::{binary, map};
use super::indexing::gather_elements;
use super::movement::transpose;
use super::scalar::{Scalar, with_float, with_scalar};
use super::strided::for_each_chunk;
use crate::op::*;
use crate::{Element, Tensor};

struct Rows {
    tensor: Tensor,
    order: Vec<usize>,
    count: usize,
    length: usize,
}

impl Rows {
    fn along(x: &Tensor, axes: &[usize]) -> Self {
        let kept = (0..x.shape().len()).filter(|axis| !axes.contains(axis)).collect_vec();
        let size_of = |axes: &[usize]| permuted(x.shape(), axes).iter().product();
        let order = [&kept, axes].concat();
        Self { tensor: transpose(x, &order), order, count: size_of(&kept), length: size_of(axes) }
    }

    fn summarise<T: Element, U: Element>(&self, summary: impl Fn(&[T]) -> U + Sync) -> Tensor {
        let elements = self.tensor.elements::<T>();
        let mut result = bytemuck::zeroed_vec(self.count);
        for_each_chunk(&mut result, 1, &|row, slot| {
            slot[0] = summary(&elements[row * self.length..][..self.length])
        });
        Tensor::vector(result)
    }

    fn transform<T: Element>(&self, change: impl Fn(&mut [T]) + Sync) -> Tensor {
        let mut elements = self.tensor.elements::<T>().into_owned();
        for_each_chunk(&mut elements, self.length, &|_, row| change(row));
        transpose(&Tensor::new(self.tensor.shape(), elements), &inverse_permutation(&self.order))
    }
}

/// Sums in double precision, so that long rows lose nothing.
fn sum<T: Scalar>(row: &[T], term: impl Fn(f64) -> f64) -> f64 {
    row.iter().fold(0.0, |sum, x| sum + term(x.to_f64()))
}

fn reduce_row<T: Scalar>(kind: ReduceKind, row: &[T], [lowest, highest]: [T; 2]) -> T {
    let total = |term: fn(T) -> T| match T::DTYPE.is_float() {
        true => T::from_f64(sum(row, |x| term(T::from_f64(x)).to_f64())),
        false => row.iter().fold(T::default(), |total, &x| total.add(term(x))),
    };
    match kind {
        ReduceKind::Max => row.iter().copied().fold(lowest, T::greater),
        ReduceKind::Min => row.iter().copied().fold(highest, T::lesser),
        ReduceKind::Product => row.iter().copied().fold(T::ONE, T::mul),
        ReduceKind::Sum => total(|x| x),
        ReduceKind::L1 => total(T::abs),
        ReduceKind::SumSquare => total(|x| x.mul(x)),
        ReduceKind::Mean => T::from_f64(sum(row, |x| x) / row.len() as f64),
        ReduceKind::L2 => T::from_f64(sum(row, |x| x * x).sqrt()),
        ReduceKind::LogSum => T::from_f64(sum(row, |x| x).ln()),
        ReduceKind::LogSumExp => {
            let peak = row.iter().copied().fold(T::LOWEST, T::greater).to_f64();
            T::from_f64(if peak.is_finite() { peak + sum(row, |x| (x - peak).exp()).ln() } else { peak })
        }
    }
}

pub(super) fn reduce(kind: ReduceKind, x: &Tensor, axes: &[usize]) -> Tensor {
    with_scalar!(x.dtype(), T => {
        // What an empty row gives, in the tensor's own type.
        let extremes = [T::LOWEST, T::HIGHEST].map(|limit| Tensor::scalar(x.dtype(), limit.to_f64()).elements::<T>()[0]);
        Rows::along(x, axes).summarise(|row| reduce_row(kind, row, extremes))
    })
}

pub(super) fn arg_min_max(kind: ArgKind, x: &Tensor, axis: usize) -> Tensor {
    with_scalar!(x.dtype(), T => Rows::along(x, &[axis]).summarise(|row: &[T]| {
        let beats = |a: T, b: T| if kind == ArgKind::Max { a > b } else { a < b };
        (0..row.len()).fold(0, |best, at| if beats(row[at], row[best]) { at } else { best }) as i64
    }))
}

pub(super) fn cumulative_sum(op: &CumulativeSum, x: &Tensor) -> Tensor {
    with_scalar!(x.dtype(), T => Rows::along(x, &[op.axis]).transform(|row: &mut [T]| {
        let mut total = T::default();
        for step in 0..row.len() {
            let slot = &mut row[if op.reversed { row.len() - 1 - step } else { step }];
            let (before, after) = (total, Scalar::add(total, *slot));
            (*slot, total) = (if op.exclusive { before } else { after }, after);
        }
    }))
}

/// The values, and their indices.
pub(super) fn top_k(op: &TopK, x: &Tensor) -> Vec<Tensor> {
    let (rows, k) = (Rows::along(x, &[op.axis]), super::int(op.k) as usize);
    let indices: Vec<i64> = with_scalar!(x.dtype(), T => {
        let ascending = |a: T, b: T| {
            a.partial_cmp(&b).unwrap_or_else(|| a.to_f64().is_nan().cmp(&b.to_f64().is_nan()))
        };
        let order = |a, b| if op.largest { ascending(b, a) } else { ascending(a, b) };
        // The sort is stable, so ties keep the lower index first.
        let first = |row: &[T]| (0..row.len()).sorted_by(|&i, &j| order(row[i], row[j])).take(k);
        rows.tensor.elements::<T>().chunks_exact(rows.length).flat_map(first).map(|at| at as i64).collect()
    });
    let shape = [&rows.tensor.shape()[..rows.order.len() - 1], &[k]].concat();
    let indices = transpose(&Tensor::new(shape, indices), &inverse_permutation(&rows.order));
    vec![gather_elements(x, &indices, op.axis), indices]
}

pub(super) fn softmax(x: &Tensor, axis: usize) -> Tensor {
    with_float!(x.dtype(), T => Rows::along(x, &[axis]).transform(|row: &mut [T]| {
        let peak = row.iter().copied().fold(T::LOWEST, T::max);
        row.iter_mut().for_each(|x| *x = (*x - peak).exp());
        let total = T::from_f64(sum(row, |x| x));
        row.iter_mut().for_each(|x| *x /= total);
    }))
}

pub(super) fn divide_by_rms(x: &Tensor, axes: &[usize], epsilon: f64) -> Tensor {
    with_float!(x.dtype(), T => Rows::along(x, axes).transform(|row: &mut [T]| {
        let rms = (sum(row, |x| x * x) / row.len() as f64 + epsilon).sqrt();
        row.iter_mut().for_each(|x| *x = T::from_f64(x.to_f64() / rms));
    }))
}

/// Shifts and scales to mean 0 and variance 1 over `axes`.
pub(super) fn standardize(x: &Tensor, axes: &[usize], epsilon: f64) -> Tensor {
    with_float!(x.dtype(), T => Rows::along(x, axes).transform(|row: &mut [T]| {
        let mean = sum(row, |x| x) / row.len() as f64;
        let deviation = (sum(row, |x| (x - mean).powi(2)) / row.len() as f64 + epsilon).sqrt();
        row.iter_mut().for_each(|x| *x = T::from_f64((x.to_f64() - mean) / deviation));
    }))
}

pub(super) fn standardize_by(
    x: &Tensor,
    mean: &Tensor,
    variance: &Tensor,
    axis: usize,
    epsilon: f64,
) -> Tensor {
    let centred = binary(BinaryKind::Sub, x, &aligned(mean, &[axis], x));
    binary(BinaryKind::Div, &centred, &aligned(&map(variance, |v| (v + epsilon).sqrt()), &[axis], x))
}

/// Applies a scale and a bias whose own axes are `axes` of `x`.
pub(super) fn affine(x: Tensor, axes: &[usize], scale: Option<Tensor>, bias: Option<Tensor>) -> Tensor {
    let steps = [(BinaryKind::Mul, scale), (BinaryKind::Add, bias)];
    steps.into_iter().fold(x, |x, (kind, operand)| match operand {
        Some(operand) => binary(kind, &x, &aligned(&operand, axes, &x)),
        None => x,
    })
}

fn aligned(parameter: &Tensor, axes: &[usize], x: &Tensor) -> Tensor {
    let order = (0..axes.len()).sorted_by_key(|&index| axes[index]).collect_vec();
    let shape = x.shape().iter().enumerate().map(|(axis, &size)| if axes.contains(&axis) { size } else { 1 });
    transpose(parameter, &order).reshaped(shape.collect_vec())
}
