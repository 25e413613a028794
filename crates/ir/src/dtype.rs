//! Element types, and the types of whole tensors.

use std::fmt;

use crate::op::words;
use crate::{Dim, volume};

words! {
    /// WebNN's element types, and those of ONNX that legalization maps onto them.
    DType {
        F32 = "float32", F16 = "float16", BF16 = "bfloat16", F64 = "float64",
        I64 = "int64", I32 = "int32", I16 = "int16", I8 = "int8", I4 = "int4",
        U64 = "uint64", U32 = "uint32", U16 = "uint16", U8 = "uint8", U4 = "uint4",
        Bool = "bool",
    }
}

impl DType {
    pub fn bits(self) -> usize {
        match self {
            Self::I4 | Self::U4 => 4,
            Self::I8 | Self::U8 | Self::Bool => 8,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 16,
            Self::F32 | Self::I32 | Self::U32 => 32,
            Self::F64 | Self::I64 | Self::U64 => 64,
        }
    }

    /// The bytes that `count` elements take. Four-bit types pack two to a byte, low nibble first.
    pub fn bytes_for(self, count: usize) -> usize {
        count.saturating_mul(self.bits()).div_ceil(8)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U64 | Self::U32 | Self::U16 | Self::U8 | Self::U4 | Self::Bool)
    }

    /// Whether WebNN has the type. The four-bit ones are not in the specification, but browsers take them.
    pub fn is_webnn(self) -> bool {
        !matches!(self, Self::BF16 | Self::F64 | Self::I16 | Self::U16 | Self::Bool)
    }

    /// The least and the greatest value of an integer or boolean type.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        match self {
            _ if self.is_float() => None,
            Self::Bool => Some((0, 1)),
            _ if self.is_unsigned() => Some((0, (1 << self.bits()) - 1)),
            _ => Some((-1 << (self.bits() - 1), (1 << (self.bits() - 1)) - 1)),
        }
    }

    /// Whether every value of `other` is a value of this type.
    pub fn holds(self, other: Self) -> bool {
        let exact_integers = match self {
            Self::BF16 => Some((-1 << 8, 1 << 8)),
            Self::F16 => Some((-1 << 11, 1 << 11)),
            Self::F32 => Some((-1 << 24, 1 << 24)),
            Self::F64 => Some((-1 << 53, 1 << 53)),
            _ => self.integer_range(),
        };
        match exact_integers.zip(other.integer_range()) {
            Some(((low, high), (least, greatest))) => low <= least && greatest <= high,
            None => self == other || (self.is_float() && self.bits() > other.bits()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub dtype: DType,
    pub shape: Vec<Dim>,
}

impl Type {
    pub fn new(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>) -> Self {
        Self { dtype, shape: shape.into_iter().map(Into::into).collect() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn volume(&self) -> Dim {
        volume(&self.shape)
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&Dim::ZERO)
    }

    /// The shape, if no dimension is symbolic.
    pub fn sizes(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(|dim| dim.as_usize()).collect()
    }

    pub fn byte_len(&self) -> Option<usize> {
        Some(self.dtype.bytes_for(self.volume().as_usize()?))
    }

    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, shape: self.shape.clone() }
    }

    pub fn map_dims(&self, f: impl Fn(Dim) -> Dim) -> Self {
        Self::new(self.dtype, self.shape.iter().map(|&dim| f(dim)))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
