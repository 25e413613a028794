//! Kernels that copy elements without looking at them, so that unaligned weights need no staging.

use bytemuck::{Pod, cast_slice, zeroed_vec};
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
    match strided::merged_axes(shape, &views)[..] {
        [(rows, [1]), (columns, [step])] if step > 0 && rows * columns > 0 => {
            transpose_matrix(&source[views[0].offset as usize..], rows, columns, step as usize)
        }
        _ => strided::fill(shape, views, |stretch, [start], [step]| match step {
            1 => stretch.copy_from_slice(&source[start as usize..][..stretch.len()]),
            2.. => {
                let elements = source[start as usize..].chunks(step as usize);
                stretch.iter_mut().zip(elements).for_each(|(slot, chunk)| *slot = chunk[0]);
            }
            _ => (0..).zip(stretch).for_each(|(index, slot)| *slot = source[(start + index * step) as usize]),
        }),
    }
}

/// Works in tiles that stay in the cache. Weight matrices come this way, so it sets the compile time.
fn transpose_matrix<T: Pod + Send + Sync>(source: &[T], rows: usize, columns: usize, step: usize) -> Vec<T> {
    const BAND: usize = 64;
    const TILE: usize = 8;
    let mut result = zeroed_vec(rows * columns);
    strided::for_each_chunk(&mut result, BAND * columns, &|index, band| {
        let (source, height) = (&source[index * BAND..], band.len() / columns);
        let (tiled_rows, tiled_columns) = (height - height % TILE, columns - columns % TILE);
        for (left, top) in iproduct!((0..tiled_columns).step_by(TILE), (0..tiled_rows).step_by(TILE)) {
            let mut tile = [[T::zeroed(); TILE]; TILE];
            for (column, line) in tile.iter_mut().enumerate() {
                line.copy_from_slice(&source[(left + column) * step + top..][..TILE]);
            }
            for row in 0..TILE {
                let target = &mut band[(top + row) * columns + left..][..TILE];
                target.iter_mut().zip(&tile).for_each(|(slot, line)| *slot = line[row]);
            }
        }
        for row in 0..height {
            for column in if row < tiled_rows { tiled_columns } else { 0 }..columns {
                band[row * columns + column] = source[column * step + row];
            }
        }
    });
    result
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
