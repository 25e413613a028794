//! Inputs, constants, and the tensors that follow from sizes alone.

use super::Builder;
use crate::op::Leaf;
use crate::{Constant, DType, Dim, Number, Result, Tensor, Type, Value};

/// A value, or a scalar that takes its type from the operand beside it: `g.mul(x, 0.5)`.
#[derive(Clone, Copy)]
pub enum Operand {
    Value(Value),
    Number(Number),
    Size(Dim),
}

macro_rules! operands {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Operand {
            fn from(operand: $from) -> Self {
                Self::$variant(operand.into())
            }
        }
    )*};
}
operands!(Value => Value, Number => Number, f64 => Number, i32 => Number, i64 => Number, usize => Size, Dim => Size);

impl Builder<'_> {
    pub fn input(&self, name: &str, ty: Type) -> Result<Value> {
        self.push(Leaf::Input { name: name.into(), ty })
    }

    pub fn constant(&self, constant: impl Into<Constant>) -> Result<Value> {
        self.push(Leaf::Constant(constant.into()))
    }

    /// A rank-0 tensor, unless the operand is a value already.
    pub fn scalar(&self, dtype: DType, operand: impl Into<Operand>) -> Result<Value> {
        match operand.into() {
            Operand::Value(value) => Ok(value),
            Operand::Number(number) => self.constant(Tensor::scalar(dtype, number)),
            Operand::Size(dim) => {
                self.push(Leaf::Dims { ty: Type { dtype, shape: Vec::new() }, values: vec![dim] })
            }
        }
    }

    /// A vector of sizes or other integers.
    pub fn vector(&self, dtype: DType, values: impl IntoIterator<Item: Into<Dim>>) -> Result<Value> {
        let values: Vec<Dim> = values.into_iter().map(Into::into).collect();
        self.push(Leaf::Dims { ty: Type::new(dtype, [values.len()]), values })
    }

    /// A tensor of one repeated number. It adds only that number to the download.
    pub fn full(&self, ty: &Type, fill: impl Into<Operand>) -> Result<Value> {
        self.expand(self.scalar(ty.dtype, fill)?, &ty.shape)
    }

    /// `0, 1, …, length - 1`.
    pub fn iota(&self, dtype: DType, length: impl Into<Dim>) -> Result<Value> {
        self.push(Leaf::Iota { dtype, length: length.into() })
    }

    /// Each element's coordinate along one axis of `shape`, with size 1 on the other axes.
    pub fn coordinates(&self, dtype: DType, shape: &[Dim], axis: usize) -> Result<Value> {
        self.along_axis(self.iota(dtype, shape[axis])?, axis, shape.len())
    }

    pub(super) fn operand_pair(&self, a: Operand, b: Operand) -> Result<(Value, Value)> {
        let ((Operand::Value(typed), _) | (_, Operand::Value(typed))) = (a, b) else {
            return Err(crate::internal!("neither operand has a type"));
        };
        Ok((self.scalar(self.dtype(typed), a)?, self.scalar(self.dtype(typed), b)?))
    }
}
