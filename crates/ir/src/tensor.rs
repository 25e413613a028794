//! Tensors with known contents.

use std::borrow::Cow;
use std::fmt;

use bytemuck::Pod;
use half::{bf16, f16};

use crate::eval::convert;
use crate::{Buffer, DType, Number, Result, Type, ensure};

/// A Rust type that is the element of some [`DType`].
pub trait Element: Pod + Send + Sync {
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust { const DTYPE: DType = DType::$dtype; })*
    };
}
elements!(
    f32 => F32, f16 => F16, bf16 => BF16, f64 => F64, i64 => I64, i32 => I32, i16 => I16, i8 => I8,
    u64 => U64, u32 => U32, u16 => U16, u8 => U8
);

/// Row-major, little-endian elements. Clones share the bytes, which need not be aligned.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Buffer,
}

impl Tensor {
    pub fn from_bytes(dtype: DType, shape: impl Into<Vec<usize>>, data: impl Into<Buffer>) -> Result<Self> {
        let (shape, data) = (shape.into(), data.into());
        let needed = dtype.bytes_for(shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size)));
        ensure!(data.len() == needed, "{dtype}{shape:?} takes {needed} bytes, but has {}", data.len());
        Ok(Self { dtype, shape, data })
    }

    /// # Panics
    /// If the elements don't fill the shape. Use [`Tensor::from_bytes`] for data from a file.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, elements: Vec<T>) -> Self {
        Self::from_parts(T::DTYPE, shape, elements)
    }

    pub(crate) fn from_parts(dtype: DType, shape: impl Into<Vec<usize>>, data: impl Into<Buffer>) -> Self {
        Self::from_bytes(dtype, shape, data).expect("the elements fill the shape")
    }

    pub fn vector<T: Element>(elements: Vec<T>) -> Self {
        Self::new([elements.len()], elements)
    }

    /// A rank-0 tensor. An integer type takes the nearest value that it has.
    pub fn scalar(dtype: DType, value: impl Into<Number>) -> Self {
        let value = value.into();
        match dtype.integer_range() {
            Some((low, high)) => Self::new([], vec![value.as_i128().clamp(low, high) as i64]).cast(dtype),
            None => Self::new([], vec![value.as_f64()]).cast(dtype),
        }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn ty(&self) -> Type {
        Type::new(self.dtype, self.shape.iter().copied())
    }

    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.shape.iter().product() }
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub fn bytes(&self) -> &Buffer {
        &self.data
    }

    /// The elements converted to `T`, as [`Tensor::cast`] would. Borrowed where possible.
    pub fn elements<T: Element>(&self) -> Cow<'_, [T]> {
        match bytemuck::try_cast_slice(&self.data) {
            Ok(aligned) if self.dtype == T::DTYPE => Cow::Borrowed(aligned),
            _ => Cow::Owned(bytemuck::pod_collect_to_vec(&self.cast(T::DTYPE).data)),
        }
    }

    /// The elements, each exactly.
    pub fn numbers(&self) -> Vec<Number> {
        match self.dtype {
            DType::U64 => self.elements::<u64>().iter().map(|&value| Number::Int(value.into())).collect(),
            dtype if dtype.is_float() => self.elements::<f64>().iter().map(|&value| value.into()).collect(),
            _ => self.elements::<i64>().iter().map(|&value| value.into()).collect(),
        }
    }

    /// Converts each element: integers wrap, floats truncate and saturate, and only zero is false.
    pub fn cast(&self, dtype: DType) -> Self {
        if dtype == self.dtype { self.clone() } else { convert(self, dtype) }
    }

    /// # Panics
    /// If the number of elements differs.
    pub fn reshaped(&self, shape: impl Into<Vec<usize>>) -> Self {
        Self::from_parts(self.dtype, shape, self.data.clone())
    }
}

/// Equality is bitwise, so NaN equals itself and the two zeros differ.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape && *self.data == *other.data
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.ty())?;
        if self.len() <= 64 { write!(f, " {:?}", self.numbers()) } else { Ok(()) }
    }
}
