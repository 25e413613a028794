//! Gathering and scattering. Each works out which blocks of the input its indices address.

use super::scalar::{Scalar, with_scalar};
use super::strided::{self, View};
use crate::Tensor;
use crate::op::{BinaryKind, Reduction};

/// Blocks of `size` consecutive elements, by number.
struct Blocks {
    numbers: Vec<usize>,
    size: usize,
}

impl Blocks {
    fn read(&self, x: &Tensor) -> Tensor {
        let width = x.dtype().bytes_for(self.size);
        let mut bytes: Vec<u8> = Vec::with_capacity(self.numbers.len() * width);
        self.numbers.iter().for_each(|number| bytes.extend(&x.bytes()[number * width..][..width]));
        Tensor::from_parts(x.dtype(), [self.numbers.len(), self.size], bytes)
    }

    /// Where indices repeat, the last update stays.
    fn write(&self, x: &Tensor, updates: &Tensor) -> Tensor {
        let width = x.dtype().bytes_for(self.size);
        let mut bytes = x.bytes().to_vec();
        for (number, update) in self.numbers.iter().zip(updates.bytes().chunks_exact(width)) {
            bytes[number * width..][..width].copy_from_slice(update);
        }
        Tensor::from_parts(x.dtype(), x.shape(), bytes)
    }

    fn of_elements(x: &Tensor, indices: &Tensor, axis: usize) -> Self {
        let mut others = View::contiguous(x.shape());
        let stride = std::mem::take(&mut others.strides[axis]) as usize;
        let (views, values) = ([others, View::contiguous(indices.shape())], indices.elements::<i64>());
        let numbers = strided::map(indices.shape(), views, |[base, at]| {
            base + resolve(values[at], x.shape()[axis]) * stride
        });
        Self { numbers, size: 1 }
    }

    fn of_tuples(x: &Tensor, indices: &Tensor) -> Self {
        let (outer, inner) = x.shape().split_at(indices.shape()[indices.shape().len() - 1]);
        let number = |tuple: &[i64]| {
            tuple.iter().zip(outer).fold(0, |sum, (&index, &size)| sum * size + resolve(index, size))
        };
        Self {
            numbers: indices.elements().chunks_exact(outer.len()).map(number).collect(),
            size: inner.iter().product(),
        }
    }
}

/// WebNN clamps an index to `-size..size`, and then counts a negative one from the end.
fn resolve(index: i64, size: usize) -> usize {
    let size = size as i64;
    index.clamp(-size, size - 1).rem_euclid(size) as usize
}

pub(super) fn gather(x: &Tensor, indices: &Tensor, axis: usize) -> Tensor {
    let (outer, length, inner) = (&x.shape()[..axis], x.shape()[axis], &x.shape()[axis + 1..]);
    let values = indices.elements::<i64>();
    let numbers = itertools::iproduct!(0..outer.iter().product(), values.iter());
    let numbers = numbers.map(|(row, &index): (usize, _)| row * length + resolve(index, length)).collect();
    Blocks { numbers, size: inner.iter().product() }
        .read(x)
        .reshaped([outer, indices.shape(), inner].concat())
}

pub(super) fn gather_elements(x: &Tensor, indices: &Tensor, axis: usize) -> Tensor {
    Blocks::of_elements(x, indices, axis).read(x)
}

pub(super) fn gather_nd(x: &Tensor, indices: &Tensor) -> Tensor {
    Blocks::of_tuples(x, indices).read(x)
}

pub(super) fn scatter_elements(x: &Tensor, indices: &Tensor, updates: &Tensor, axis: usize) -> Tensor {
    Blocks::of_elements(x, indices, axis).write(x, updates)
}

pub(super) fn scatter_nd(x: &Tensor, indices: &Tensor, updates: &Tensor) -> Tensor {
    Blocks::of_tuples(x, indices).write(x, updates)
}

pub(super) fn scatter_rows(x: &Tensor, rows: &Tensor, updates: &Tensor, reduction: Reduction) -> Tensor {
    let last = x.shape()[0] as i64 - 1;
    let numbers = rows.elements::<i64>().iter().map(|&row| row.clamp(0, last) as usize).collect();
    let rows = Blocks { numbers, size: x.shape()[1] };
    let Some(kind) = reduction.operator(x.dtype()) else { return rows.write(x, updates) };
    with_scalar!(x.dtype(), T => {
        let join: fn(T, T) -> T = match kind {
            BinaryKind::Add => Scalar::add,
            BinaryKind::Mul => Scalar::mul,
            BinaryKind::Min => Scalar::lesser,
            _ => Scalar::greater,
        };
        let mut result = x.elements::<T>().into_owned();
        for (number, update) in rows.numbers.iter().zip(updates.elements::<T>().chunks_exact(rows.size)) {
            let row = &mut result[number * rows.size..][..rows.size];
            row.iter_mut().zip(update).for_each(|(old, &new)| *old = join(*old, new));
        }
        Tensor::new(x.shape(), result)
    })
}
