//! Operators that work element by element.

use super::{Check, Class};
use crate::op::*;
use crate::{Result, Type, Value, ensure};

impl Check<'_> {
    pub(super) fn unary(&self, op: &Unary) -> Result<Type> {
        let class = match op.kind {
            UnaryKind::Identity => Class::Any,
            UnaryKind::Abs | UnaryKind::Neg | UnaryKind::Sign | UnaryKind::Relu => Class::Signed,
            _ => Class::Float,
        };
        self.operand("input", op.input, class).cloned()
    }

    pub(super) fn broadcast(&self, a: Value, b: Value, class: Class) -> Result<Type> {
        let (a, b) = (self.operand("a", a, class)?, self.g.ty(b));
        ensure!(a.dtype == b.dtype, "the operands' types differ: {a} and {b}");
        Ok(Type { dtype: a.dtype, shape: self.g.broadcast(&a.shape, &b.shape)? })
    }

    pub(super) fn predicate(&self, op: &Predicate) -> Result<Type> {
        let class = if op.kind == PredicateKind::Not { Class::Truth } else { Class::Any };
        Ok(self.operand("a", op.a, class)?.with_dtype(self.truth()))
    }

    pub(super) fn select(&self, op: &Where) -> Result<Type> {
        let condition = self.operand("condition", op.condition, Class::Truth)?;
        let values = self.broadcast(op.true_value, op.false_value, Class::Any)?;
        Ok(Type { dtype: values.dtype, shape: self.g.broadcast(&condition.shape, &values.shape)? })
    }

    pub(super) fn clamp(&self, op: &Clamp) -> Result<Type> {
        if let Some((low, high)) = op.min_value.zip(op.max_value) {
            let reversed = low.as_f64() > high.as_f64();
            ensure!(!reversed, "`minValue` {low:?} is above `maxValue` {high:?}");
        }
        self.operand("input", op.input, Class::Number).cloned()
    }

    pub(super) fn quantize(&self, op: &QuantizeLinear) -> Result<Type> {
        let input = self.operand("input", op.input, Class::Float)?;
        let zero_point = self.operand("zeroPoint", op.zero_point, Class::Quantized)?;
        self.blocks(input, self.same_dtype("scale", op.scale, input.dtype)?, zero_point)?;
        Ok(input.with_dtype(zero_point.dtype))
    }

    pub(super) fn dequantize(&self, op: &DequantizeLinear) -> Result<Type> {
        let input = self.operand("input", op.input, Class::Quantized)?;
        let scale = self.operand("scale", op.scale, Class::Float)?;
        self.blocks(input, scale, self.same_dtype("zeroPoint", op.zero_point, input.dtype)?)?;
        Ok(input.with_dtype(scale.dtype))
    }

    fn blocks(&self, input: &Type, scale: &Type, zero_point: &Type) -> Result<()> {
        self.g.require_shape("`zeroPoint`", &zero_point.shape, &scale.shape)?;
        let failure = || format!("`scale` {scale} does not divide {input} into blocks");
        ensure!(scale.rank() == input.rank(), "{}", failure());
        let mut sizes = input.shape.iter().zip(&scale.shape).filter(|(size, blocks)| size != blocks);
        sizes.try_for_each(|(size, blocks)| self.g.require(size.modulo(blocks).equals(0), failure))
    }
}
