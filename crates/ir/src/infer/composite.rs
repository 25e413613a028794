//! The operators that WebNN lacks.

use super::movement::resized;
use super::{Check, Class};
use crate::op::*;
use crate::{DType, Dim, Result, Type, ensure};

impl Check<'_> {
    pub(super) fn bit_cast(&self, op: &BitCast) -> Result<Type> {
        let (from, to) = (self.g.dtype(op.input), op.data_type);
        ensure!(from.bits() == to.bits(), "{from} has {} bits, but {to} has {}", from.bits(), to.bits());
        Ok(self.g.ty(op.input).with_dtype(to))
    }

    pub(super) fn top_k(&self, op: &TopK) -> Result<Vec<Type>> {
        let input = self.along(op.input, op.axis, Class::Number)?;
        let (k, size) = (op.k, input.shape[op.axis]);
        let failure = || format!("`K` is {k}, but must be from 0 to the axis's size, {size}");
        self.g.require(k.at_least(0), failure)?;
        self.g.require(size.at_least(k), failure)?;
        let values = resized(input, op.axis, k);
        let indices = values.with_dtype(DType::I64);
        Ok(vec![values, indices])
    }

    pub(super) fn scatter_rows(&self, op: &ScatterRows) -> Result<Type> {
        let (dtype, [height, width]) = self.ranked("input", op.input, Class::Any)?;
        let (_, [count]) = self.ranked("rows", op.rows, Class::Index)?;
        self.exactly("updates", op.updates, dtype, &[count, width])?;
        ensure!(height != 0 || count == 0, "no index is in range of the empty {}", self.g.ty(op.input));
        Ok(Type::new(dtype, [height, width]))
    }

    pub(super) fn integer_matmul(&self, op: &IntegerMatmul) -> Result<Type> {
        let a = self.at_least_rank("a", op.a, 2, Class::Byte)?;
        let b = self.at_least_rank("b", op.b, 2, Class::Byte)?;
        let zero_points = [
            ("aZeroPoint", op.a_zero_point, resized(a, a.rank() - 1, Dim::ONE)),
            ("bZeroPoint", op.b_zero_point, resized(b, b.rank() - 2, Dim::ONE)),
        ];
        for (name, zero_point, largest) in zero_points {
            let ty = self.same_dtype(name, zero_point, largest.dtype)?;
            ensure!(ty.rank() == largest.rank(), "`{name}` is {ty}, but must have rank {}", largest.rank());
            self.g.require_broadcast_to(&ty.shape, &largest.shape)?;
        }
        Ok(self.product(a, b)?.with_dtype(DType::I32))
    }

    pub(super) fn rms_normalization(&self, op: &RmsNormalization) -> Result<Type> {
        let input = self.axes(self.operand("input", op.input, Class::Float)?, &op.axes)?;
        self.exactly("scale", op.scale, input.dtype, &permuted(&input.shape, &op.axes))?;
        Ok(input.clone())
    }

    pub(super) fn attention(&self, op: &Attention) -> Result<Type> {
        let (dtype, [batch, heads, queries, width]) = self.ranked("query", op.query, Class::Float)?;
        let (_, [_, key_heads, keys, _]) = self.ranked("key", op.key, Class::Float)?;
        let (_, [.., value_width]) = self.ranked::<4>("value", op.value, Class::Float)?;
        self.exactly("key", op.key, dtype, &[batch, key_heads, keys, width])?;
        self.exactly("value", op.value, dtype, &[batch, key_heads, keys, value_width])?;

        let failure = || format!("{heads} query heads cannot share {key_heads} key heads evenly");
        self.g.require(key_heads.at_least(1), failure)?;
        self.g.require(heads.modulo(key_heads).equals(0), failure)?;
        if let Some(mask) = op.mask {
            self.same_dtype("mask", mask, dtype)?;
            let (_, shape) = self.ranked::<4>("mask", mask, Class::Float)?;
            let fits = self.g.require_broadcast_to(&shape, &[batch, heads, queries, keys]);
            fits.map_err(|error| error.about("the mask"))?;
        }
        Ok(Type::new(dtype, [batch, heads, queries, value_width]))
    }
}
