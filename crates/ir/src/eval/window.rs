//! Kernels that slide a window over an image. They work in NCHW and transpose other layouts.

use super::elementwise::{binary, unary};
use super::indexing::gather;
use super::matmul::{Matrix, multiply};
use super::movement::relayout;
use super::reduce::affine;
use super::scalar::{Scalar, with_float, with_scalar};
use super::strided::for_each_chunk;
use super::{int, sizes};
use crate::op::*;
use crate::{DType, Dim, Tensor};

/// How a grid of windows lies over a plane.
struct Windows {
    plane: [usize; 2],
    grid: [usize; 2],
    window: [usize; 2],
    padding: [Dim; 4],
    strides: [usize; 2],
    dilations: [usize; 2],
}

impl Windows {
    fn taps(&self) -> usize {
        self.window[0] * self.window[1]
    }

    fn area(&self) -> usize {
        self.plane[0] * self.plane[1]
    }

    fn count(&self) -> usize {
        self.grid[0] * self.grid[1]
    }

    /// Visits `(window, position in the plane)` for each window whose tap is not in the padding.
    fn for_each_hit(&self, tap: usize, mut visit: impl FnMut(usize, usize)) {
        let hits = |axis: usize, tap: usize| {
            let shift = (tap * self.dilations[axis]) as i64 - int(self.padding[2 * axis]);
            let position =
                move |window: usize| usize::try_from((window * self.strides[axis]) as i64 + shift).ok();
            (0..self.grid[axis]).filter_map(move |window| {
                Some((window, position(window).filter(|&at| at < self.plane[axis])?))
            })
        };
        let columns: Vec<_> = hits(1, tap % self.window[1]).collect();
        for (row, y) in hits(0, tap / self.window[1]) {
            columns.iter().for_each(|(column, x)| visit(row * self.grid[1] + column, y * self.plane[1] + x));
        }
    }
}

fn nchw(shape: &[usize], layout: Layout) -> Vec<usize> {
    permuted(shape, &layout_permutation(layout.name(), "nchw"))
}

fn plane(shape: &[usize]) -> [usize; 2] {
    [shape[2], shape[3]]
}

/// Unfolds the windows of each group into columns, and multiplies by the filter.
pub(super) fn conv2d(
    op: &Conv2d,
    x: &Tensor,
    filter: &Tensor,
    bias: Option<Tensor>,
    shape: &[usize],
) -> Tensor {
    let (x, filter) =
        (relayout(x, op.input_layout.name(), "nchw"), relayout(filter, op.filter_layout.name(), "oihw"));
    let shape = nchw(shape, op.input_layout);
    let Conv2d { padding, strides, dilations, groups, .. } = *op;
    let windows = Windows {
        plane: plane(x.shape()),
        grid: plane(&shape),
        window: plane(filter.shape()),
        padding,
        strides,
        dilations,
    };
    let (inputs, outputs) = (filter.shape()[1], shape[1] / groups);
    let depth = inputs * windows.taps();
    let result = with_float!(x.dtype(), T => {
        let (x, filter) = (x.elements::<T>(), filter.elements::<T>());
        let mut result = vec![0.0; shape.iter().product()];
        for_each_chunk(&mut result, outputs * windows.count(), &|group, result| {
            let mut columns = vec![0.0; depth * windows.count()];
            for_each_chunk(&mut columns, windows.count(), &|row, column| {
                let channel = &x[(group * inputs + row / windows.taps()) * windows.area()..];
                windows.for_each_hit(row % windows.taps(), |window, at| column[window] = channel[at]);
            });
            let filter = Matrix::new(&filter[group % groups * outputs * depth..], outputs, depth);
            multiply(filter, Matrix::new(&columns, depth, windows.count()), result);
        });
        Tensor::new(shape, result)
    });
    relayout(&affine(result, &[1], None, bias), "nchw", op.input_layout.name())
}

/// The reverse of [`conv2d`]: multiplies by the filter, and adds the columns back into the image.
pub(super) fn conv_transpose2d(
    op: &ConvTranspose2d,
    x: &Tensor,
    filter: &Tensor,
    bias: Option<Tensor>,
    shape: &[usize],
) -> Tensor {
    let (x, filter) =
        (relayout(x, op.input_layout.name(), "nchw"), relayout(filter, op.filter_layout.name(), "iohw"));
    let shape = nchw(shape, op.input_layout);
    let ConvTranspose2d { padding, strides, dilations, groups, .. } = *op;
    let windows = Windows {
        plane: plane(&shape),
        grid: plane(x.shape()),
        window: plane(filter.shape()),
        padding,
        strides,
        dilations,
    };
    let (inputs, outputs) = (x.shape()[1] / groups, filter.shape()[1]);
    let rows = outputs * windows.taps();
    let result = with_float!(x.dtype(), T => {
        let (x, filter) = (x.elements::<T>(), filter.elements::<T>());
        let mut result = vec![0.0; shape.iter().product()];
        for_each_chunk(&mut result, outputs * windows.area(), &|group, result| {
            let filter = Matrix::new(&filter[group % groups * inputs * rows..], inputs, rows).transposed_if(true);
            let mut columns = vec![0.0; rows * windows.count()];
            multiply(filter, Matrix::new(&x[group * inputs * windows.count()..], inputs, windows.count()), &mut columns);
            for row in 0..rows {
                let (column, channel) = (&columns[row * windows.count()..], &mut result[row / windows.taps() * windows.area()..]);
                windows.for_each_hit(row % windows.taps(), |window, at| channel[at] += column[window]);
            }
        });
        Tensor::new(shape, result)
    });
    relayout(&affine(result, &[1], None, bias), "nchw", op.input_layout.name())
}

pub(super) fn pool2d(op: &Pool2d, x: &Tensor, shape: &[usize]) -> Tensor {
    // Sums are in double precision, so that large windows lose nothing.
    if op.kind != PoolKind::Max && x.dtype() == DType::F32 {
        return pool2d(op, &x.cast(DType::F64), shape).cast(DType::F32);
    }
    let (x, shape) = (relayout(x, op.layout.name(), "nchw"), nchw(shape, op.layout));
    let Pool2d { padding, strides, dilations, kind, .. } = *op;
    let window = sizes(&op.window_dimensions);
    let windows = Windows {
        plane: plane(x.shape()),
        grid: plane(&shape),
        window: [window[0], window[1]],
        padding,
        strides,
        dilations,
    };
    let mut counts = vec![0.0; windows.count()];
    (0..windows.taps()).for_each(|tap| windows.for_each_hit(tap, |window, _| counts[window] += 1.0));

    let result = with_scalar!(x.dtype(), T => {
        let lowest = Tensor::scalar(x.dtype(), f64::NEG_INFINITY).elements::<T>()[0];
        let x = x.elements::<T>();
        let mut result = vec![if kind == PoolKind::Max { lowest } else { T::default() }; shape.iter().product()];
        for_each_chunk(&mut result, windows.count(), &|channel, result| {
            let channel = &x[channel * windows.area()..];
            for tap in 0..windows.taps() {
                windows.for_each_hit(tap, |window, at| {
                    result[window] = match kind {
                        PoolKind::Max => Scalar::greater(result[window], channel[at]),
                        PoolKind::Average => Scalar::add(result[window], channel[at]),
                        PoolKind::L2 => Scalar::add(result[window], Scalar::mul(channel[at], channel[at])),
                    };
                });
            }
        });
        Tensor::new(shape, result)
    });
    let result = match kind {
        PoolKind::Max => result,
        PoolKind::L2 => unary(UnaryKind::Sqrt, &result),
        PoolKind::Average => {
            let counts = counts.into_iter().map(|count: f64| count.max(1.0)).collect();
            binary(BinaryKind::Div, &result, &Tensor::new(windows.grid, counts))
        }
    };
    relayout(&result, "nchw", op.layout.name())
}

pub(super) fn resample2d(op: &Resample2d, x: &Tensor, shape: &[usize]) -> Tensor {
    let along = |x: Tensor, axis: usize| {
        let (from, to) = (x.shape()[axis] as f64, shape[axis] as f64);
        let position = |at: usize| ((at as f64 + 0.5) * from / to - 0.5).clamp(0.0, from - 1.0);
        let each = |f: fn(f64) -> f64| Tensor::vector((0..shape[axis]).map(|at| f(position(at))).collect());
        let sample = |round| gather(&x, &each(round).cast(DType::I64), axis);
        if op.mode == Interpolation::Nearest {
            return sample(|at| (at - 0.5).ceil());
        }
        let weighted = |round, weight| affine(sample(round), &[axis], Some(each(weight)), None);
        binary(
            BinaryKind::Add,
            &weighted(f64::floor, |at| 1.0 - at.fract()),
            &weighted(f64::ceil, f64::fract),
        )
    };
    let interpolates_integers = op.mode == Interpolation::Linear && x.dtype().is_integer();
    let result =
        op.axes.into_iter().fold(if interpolates_integers { x.cast(DType::F32) } else { x.clone() }, along);
    if interpolates_integers { unary(UnaryKind::RoundEven, &result) } else { result }
}
