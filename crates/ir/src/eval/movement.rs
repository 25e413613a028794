//! Kernels that copy elements without looking at them, so that unaligned weights need no staging.

use bytemuck::{Pod, cast_slice, cast_slice_mut, zeroed_vec};
use fast_transpose::{FlipMode, FlopMode};
use itertools::iproduct;

use super::strided::{self, View};
use super::{indexing, int, sizes};
use crate::op::*;
use crate::{Buffer, Tensor};

/// Evaluates `$body` with `$T` as a byte array as wide as the tensor's elements.
macro_rules! with_width {
    ($tensor:expr, $T:ident => $body:expr) => {
        match $tensor.dtype().bits() {
            8 => {
                type $T = [u8; 1];
                Buffer::from($body)
            }
            16 => {
                type $T = [u8; 2];
                Buffer::from($body)
            }
            32 => {
                type $T = [u8; 4];
                Buffer::from($body)
            }
            _ => {
                type $T = [u8; 8];
                Buffer::from($body)
            }
        }
    };
}

fn copy(x: &Tensor, shape: &[usize], view: View) -> Tensor {
    Tensor::from_parts(
        x.dtype(),
        shape,
        with_width!(x, T => copy_as::<T>(cast_slice(x.bytes()), shape, view)),
    )
}

fn copy_as<T: Pod + Send + Sync>(source: &[T], shape: &[usize], view: View) -> Vec<T> {
    let views = [view];
    if let [(rows, [1]), (columns, [step])] = strided::merged_axes(shape, &views)[..]
        && step == rows as isize
        && rows * columns > 0
        && let Some(result) =
            transpose_matrix(&source[views[0].offset as usize..][..rows * columns], rows, columns)
    {
        return result;
    }
    strided::fill(shape, views, |stretch, [start], [step]| match step {
        1 => stretch.copy_from_slice(&source[start as usize..][..stretch.len()]),
        2.. => {
            let elements = source[start as usize..].chunks(step as usize);
            stretch.iter_mut().zip(elements).for_each(|(slot, chunk)| *slot = chunk[0]);
        }
        _ => (0..).zip(stretch).for_each(|(index, slot)| *slot = source[(start + index * step) as usize]),
    })
}

/// Weight matrices come this way, so it sets the compile time. An element is a pixel of as many bytes.
fn transpose_matrix<T: Pod>(source: &[T], rows: usize, columns: usize) -> Option<Vec<T>> {
    let width = size_of::<T>();
    let transpose = match width {
        1 => fast_transpose::transpose_plane,
        2 => fast_transpose::transpose_plane_with_alpha,
        4 => fast_transpose::transpose_rgba,
        _ => return None,
    };
    let mut result = zeroed_vec(source.len());
    let (from, to) = (cast_slice(source), cast_slice_mut(&mut result));
    transpose(from, rows * width, to, columns * width, rows, columns, FlipMode::NoFlip, FlopMode::Flop)
        .ok()?;
    Some(result)
}

pub(super) fn expand(x: &Tensor, shape: &[usize]) -> Tensor {
    copy(x, shape, View::broadcast(x.shape(), shape.len()))
}

pub(super) fn transpose(x: &Tensor, permutation: &[usize]) -> Tensor {
    let shape = permuted(x.shape(), permutation);
    if permutation.iter().filter(|&&axis| x.shape()[axis] != 1).is_sorted() {
        return x.reshaped(shape);
    }
    copy(x, &shape, View { offset: 0, strides: permuted(&View::contiguous(x.shape()).strides, permutation) })
}

pub(super) fn relayout(x: &Tensor, from: &str, to: &str) -> Tensor {
    transpose(x, &layout_permutation(from, to))
}

pub(super) fn reverse(x: &Tensor, axes: &[usize]) -> Tensor {
    let mut view = View::contiguous(x.shape());
    for &axis in axes {
        view.offset += view.strides[axis] * (x.shape()[axis] as isize - 1);
        view.strides[axis] *= -1;
    }
    copy(x, x.shape(), view)
}

pub(super) fn slice(x: &Tensor, starts: &[usize], shape: &[usize], step: &dyn Fn(usize) -> usize) -> Tensor {
    let mut view = View::contiguous(x.shape());
    for (axis, stride) in view.strides.iter_mut().enumerate() {
        view.offset += *stride * starts[axis] as isize;
        *stride *= step(axis) as isize;
    }
    copy(x, shape, view)
}

pub(super) fn split(op: &Split, x: &Tensor) -> Vec<Tensor> {
    let (mut starts, mut shape) = (vec![0; x.shape().len()], x.shape().to_vec());
    let part = |size| {
        shape[op.axis] = size;
        let part = slice(x, &starts, &shape, &|_| 1);
        starts[op.axis] += size;
        part
    };
    sizes(&op.splits).into_iter().map(part).collect()
}

pub(super) fn tile(x: &Tensor, repetitions: &[usize]) -> Tensor {
    let single: Vec<usize> = x.shape().iter().flat_map(|&size| [1, size]).collect();
    let repeated: Vec<usize> =
        repetitions.iter().zip(x.shape()).flat_map(|(&count, &size)| [count, size]).collect();
    expand(&x.reshaped(single), &repeated)
}

pub(super) fn concat(parts: &[Tensor], axis: usize) -> Tensor {
    let mut shape = parts[0].shape().to_vec();
    shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
    let rows: usize = shape[..axis].iter().product();
    let mut bytes: Vec<u8> = Vec::with_capacity(parts.iter().map(|part| part.bytes().len()).sum());
    for (row, part) in iproduct!(0..rows, parts) {
        let width = part.bytes().len() / rows;
        bytes.extend(&part.bytes()[row * width..][..width]);
    }
    Tensor::from_parts(parts[0].dtype(), shape, bytes)
}

pub(super) fn pad(op: &Pad, mut x: Tensor) -> Tensor {
    for (axis, (&before, &after)) in op.beginning_padding.iter().zip(&op.ending_padding).enumerate() {
        let (before, after, size) = (int(before), int(after), x.shape()[axis] as i64);
        let positions = -before..size + after;
        let border = |width: i64| {
            let mut shape = x.shape().to_vec();
            shape[axis] = width as usize;
            expand(&Tensor::scalar(x.dtype(), op.value), &shape)
        };
        let indices = match op.mode {
            _ if before + after == 0 => continue,
            PadMode::Constant => {
                x = concat(&[border(before), x.clone(), border(after)], axis);
                continue;
            }
            PadMode::Edge => positions.map(|at| at.clamp(0, size - 1)).collect(),
            PadMode::Reflection => positions.map(|at| at.abs().min(2 * (size - 1) - at)).collect(),
        };
        x = indexing::gather(&x, &Tensor::vector::<i64>(indices), axis);
    }
    x
}

pub(super) fn select(condition: &Tensor, then: &Tensor, otherwise: &Tensor, shape: &[usize]) -> Tensor {
    let views = [condition, then, otherwise].map(|operand| View::broadcast(operand.shape(), shape.len()));
    let condition: &[u8] = condition.bytes();
    let bytes = with_width!(then, T => {
        let [then, otherwise] = [then, otherwise].map(|operand| cast_slice::<u8, T>(operand.bytes()));
        strided::map(shape, views, |[at, i, j]| if condition[at] != 0 { then[i] } else { otherwise[j] })
    });
    Tensor::from_parts(then.dtype(), shape, bytes)
}

pub(super) fn triangular(op: &Triangular, x: &Tensor) -> Tensor {
    let matrix = &x.shape()[x.shape().len() - 2..];
    let keeps = |(row, column): (usize, usize)| {
        let (offset, diagonal) = (column as i64 - row as i64, int(op.diagonal));
        u8::from(if op.upper { offset >= diagonal } else { offset <= diagonal })
    };
    let mask = Tensor::new(matrix, iproduct!(0..matrix[0], 0..matrix[1]).map(keeps).collect());
    select(&mask, x, &Tensor::scalar(x.dtype(), 0), x.shape())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_transposition<const WIDTH: usize>(random: &mut fastrand::Rng) {
        let (rows, columns) = (random.usize(1..70), random.usize(1..70));
        let source: Vec<[u8; WIDTH]> =
            (0..rows * columns).map(|_| [0; WIDTH].map(|_| random.u8(..))).collect();
        let expected = iproduct!(0..rows, 0..columns).map(|(row, column)| source[column * rows + row]);
        assert_eq!(transpose_matrix(&source, rows, columns), Some(expected.collect()), "{rows} by {columns}");
    }

    #[test]
    fn matrices_of_any_size_transpose_bit_for_bit() {
        let random = &mut fastrand::Rng::with_seed(0);
        for _ in 0..300 {
            check_transposition::<1>(random);
            check_transposition::<2>(random);
            check_transposition::<4>(random);
        }
    }
}
