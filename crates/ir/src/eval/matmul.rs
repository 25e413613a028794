//! Matrix products.

use rayon::prelude::*;

use super::elementwise::{binary, map};
use super::scalar::{Scalar, with_float, with_scalar};
use super::strided::{self, View};
use crate::op::{BinaryKind, Gemm};
use crate::{DType, Tensor};

/// Products of fewer multiplications than this are not worth a second thread.
const PARALLEL_WORK: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, T> {
    elements: &'a [T],
    /// Rows, then columns, here and in `strides`.
    size: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T> Matrix<'a, T> {
    pub fn new(elements: &'a [T], rows: usize, columns: usize) -> Self {
        Self { elements: &elements[..rows * columns], size: [rows, columns], strides: [columns, 1] }
    }

    pub fn transposed_if(mut self, transposed: bool) -> Self {
        if transposed {
            self.size.reverse();
            self.strides.reverse();
        }
        self
    }

    fn rows(self, first: usize, count: usize) -> Self {
        Self { elements: &self.elements[first * self.strides[0]..], size: [count, self.size[1]], ..self }
    }

    fn is_in_bounds(&self) -> bool {
        (self.size[0] - 1) * self.strides[0] + (self.size[1] - 1) * self.strides[1] < self.elements.len()
    }
}

pub(super) trait Product: Scalar {
    /// Writes `a · b` to `result`, which is row-major, zeroed and not empty.
    fn multiply_serially(a: Matrix<Self>, b: Matrix<Self>, result: &mut [Self]) {
        for (at, slot) in result.iter_mut().enumerate() {
            let (row, column) = (at / b.size[1] * a.strides[0], at % b.size[1] * b.strides[1]);
            let term =
                |k: usize| a.elements[row + k * a.strides[1]].mul(b.elements[column + k * b.strides[0]]);
            *slot = (0..a.size[1]).map(term).fold(Self::default(), Self::add);
        }
    }
}

impl Product for i64 {}
impl Product for u64 {}

macro_rules! tuned {
    ($($float:ty => $gemm:ident),*) => {$(
        impl Product for $float {
            #[expect(unsafe_code)]
            fn multiply_serially(a: Matrix<Self>, b: Matrix<Self>, result: &mut [Self]) {
                let ([m, k], [_, n]) = (a.size, b.size);
                assert!(a.is_in_bounds() && b.is_in_bounds() && b.size[0] == k && result.len() == m * n);
                let ([a_row, a_column], [b_row, b_column]) = (a.strides.map(|s| s as isize), b.strides.map(|s| s as isize));
                let (a, b, c) = (a.elements.as_ptr(), b.elements.as_ptr(), result.as_mut_ptr());
                // SAFETY: the assertion keeps every access inside the three slices.
                unsafe { matrixmultiply::$gemm(m, k, n, 1.0, a, a_row, a_column, b, b_row, b_column, 0.0, c, n as isize, 1) }
            }
        }
    )*};
}
tuned!(f32 => sgemm, f64 => dgemm);

/// Writes `a · b` to `result`, which is row-major and zeroed.
pub(super) fn multiply<T: Product>(a: Matrix<T>, b: Matrix<T>, result: &mut [T]) {
    let ([rows, depth], columns) = (a.size, b.size[1]);
    match rows * depth * columns {
        0 => {}
        1..PARALLEL_WORK => T::multiply_serially(a, b, result),
        _ => {
            let band = rows.div_ceil(rayon::current_num_threads());
            let bands = result.par_chunks_mut(band * columns).enumerate();
            bands.for_each(|(index, part)| {
                T::multiply_serially(a.rows(index * band, part.len() / columns), b, part)
            });
        }
    }
}

pub(super) fn matmul(a: &Tensor, b: &Tensor, shape: &[usize]) -> Tensor {
    let (batch, &[rows, columns]) = shape.split_last_chunk().unwrap_or((&[], &[0, 0]));
    let depth = a.shape()[a.shape().len() - 1];
    let views =
        [a, b].map(|operand| View::broadcast(&operand.shape()[..operand.shape().len() - 2], batch.len()));
    let pairs: Vec<[usize; 2]> = strided::map(batch, views, |pair| pair);
    with_scalar!(a.dtype(), T => {
        let (a, b) = (a.elements::<T>(), b.elements::<T>());
        let mut result = vec![T::default(); shape.iter().product()];
        strided::for_each_chunk(&mut result, rows * columns, &|index, result| {
            let [i, j] = pairs[index];
            let a = Matrix::new(&a[i * rows * depth..], rows, depth);
            multiply(a, Matrix::new(&b[j * depth * columns..], depth, columns), result);
        });
        Tensor::new(shape, result)
    })
}

/// For operands within ±255, whose sums float64 holds exactly. Its product is the tuned one.
pub(super) fn integer_matmul(a: &Tensor, b: &Tensor, shape: &[usize]) -> Tensor {
    matmul(&a.cast(DType::F64), &b.cast(DType::F64), shape).cast(DType::I64)
}

pub(super) fn gemm(op: &Gemm, a: &Tensor, b: &Tensor, c: Option<Tensor>, shape: &[usize]) -> Tensor {
    let product = with_float!(a.dtype(), T => {
        let (a_elements, b_elements) = (a.elements::<T>(), b.elements::<T>());
        let a = Matrix::new(&a_elements, a.shape()[0], a.shape()[1]).transposed_if(op.a_transpose);
        let b = Matrix::new(&b_elements, b.shape()[0], b.shape()[1]).transposed_if(op.b_transpose);
        let mut result = vec![0.0; shape.iter().product()];
        multiply(a, b, &mut result);
        Tensor::new(shape, result)
    });
    let scaled = |x: Tensor, factor: f64| if factor == 1.0 { x } else { map(&x, |x| x * factor) };
    let product = scaled(product, op.alpha);
    match c {
        Some(c) => binary(BinaryKind::Add, &product, &scaled(c, op.beta)),
        None => product,
    }
}
