//! Shorthands for the operators that compute.

use super::{Builder, Operand};
use crate::op::*;
use crate::{DType, Result, Value};

macro_rules! one_operand {
    ($op:ident<$kinds:ident>: $($method:ident $kind:ident),*) => {$(
        pub fn $method(&self, x: Value) -> Result<Value> {
            self.push($op::new($kinds::$kind, x))
        }
    )*};
}

macro_rules! two_operands {
    ($op:ident<$kinds:ident>: $($method:ident $kind:ident),*) => {$(
        pub fn $method(&self, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Value> {
            let (a, b) = self.operand_pair(a.into(), b.into())?;
            self.push($op::new($kinds::$kind, a, b))
        }
    )*};
}

macro_rules! reductions {
    ($($method:ident $kind:ident),*) => {$(
        /// Keeps the reduced axes, with size 1.
        pub fn $method(&self, x: Value, axes: &[usize]) -> Result<Value> {
            self.reduce(ReduceKind::$kind, x, axes, true)
        }
    )*};
}

impl Builder<'_> {
    one_operand!(Unary<UnaryKind>:
        abs Abs, ceil Ceil, cos Cos, erf Erf, exp Exp, floor Floor, gelu Gelu, identity Identity, log Log,
        neg Neg, reciprocal Reciprocal, relu Relu, round_even RoundEven, sigmoid Sigmoid, sign Sign, sin Sin,
        softplus Softplus, sqrt Sqrt, tanh Tanh
    );
    one_operand!(Predicate<PredicateKind>: not Not, is_nan IsNaN, is_infinite IsInfinite);
    two_operands!(Binary<BinaryKind>: add Add, sub Sub, mul Mul, div Div, max Max, min Min, pow Pow);
    two_operands!(Compare<CompareKind>:
        equal Equal, not_equal NotEqual, greater Greater, greater_or_equal GreaterOrEqual, lesser Lesser,
        lesser_or_equal LesserOrEqual
    );
    two_operands!(Logical<LogicalKind>: and And, or Or, xor Xor);
    reductions!(sum_over Sum, mean_over Mean, max_over Max, min_over Min);

    /// WebNN's `where`.
    pub fn select(
        &self,
        condition: Value,
        then: impl Into<Operand>,
        otherwise: impl Into<Operand>,
    ) -> Result<Value> {
        let (then, otherwise) = self.operand_pair(then.into(), otherwise.into())?;
        self.push(Where::new(condition, then, otherwise))
    }

    pub fn cast(&self, x: Value, dtype: DType) -> Result<Value> {
        if self.dtype(x) == dtype { Ok(x) } else { self.push(Cast::new(x, dtype)) }
    }

    /// A 16-bit float as float32, for a formula whose steps would overflow or lose precision. Other types stay.
    pub fn widened(&self, x: Value) -> Result<Value> {
        if matches!(self.dtype(x), DType::F16 | DType::BF16) { self.cast(x, DType::F32) } else { Ok(x) }
    }

    pub fn clamp(&self, x: Value, low: impl Into<Number>, high: impl Into<Number>) -> Result<Value> {
        self.push(Clamp { input: x, min_value: Some(low.into()), max_value: Some(high.into()) })
    }

    /// `x * scale + bias`, where either may be missing.
    pub fn affine(&self, x: Value, scale: Option<Value>, bias: Option<Value>) -> Result<Value> {
        let scaled = scale.map_or(Ok(x), |scale| self.mul(x, scale))?;
        bias.map_or(Ok(scaled), |bias| self.add(scaled, bias))
    }

    /// Folds one or more values with a binary operator.
    pub fn combine(
        &self,
        kind: BinaryKind,
        values: impl IntoIterator<Item = Result<Value>>,
    ) -> Result<Value> {
        let combined = values.into_iter().reduce(|a, b| self.push(Binary::new(kind, a?, b?)));
        combined.unwrap_or_else(|| Err(crate::error!("{kind} needs at least one operand")))
    }

    pub fn reduce(&self, kind: ReduceKind, x: Value, axes: &[usize], keep_dimensions: bool) -> Result<Value> {
        self.push(Reduce { kind, input: x, axes: axes.to_vec(), keep_dimensions })
    }

    /// The number nearest to 0 between the least and the greatest element over some axes, which are kept. Less this,
    /// no element grows and equal ones are exactly 0, so the rounding of a mean cannot pass for variance.
    pub fn common_offset(&self, x: Value, axes: &[usize]) -> Result<Value> {
        let least = self.reduce(ReduceKind::Min, x, axes, true)?;
        self.min(self.relu(least)?, self.max_over(x, axes)?)
    }

    pub fn matmul(&self, a: Value, b: Value) -> Result<Value> {
        self.push(Matmul::new(a, b))
    }

    /// A product of `[batch, heads, rows, columns]` where consecutive heads of `a` share one of `b`. Such a
    /// group becomes the rows of one matrix, so nothing of `b` is repeated.
    pub fn grouped_matmul(&self, a: Value, b: Value) -> Result<Value> {
        let (&[batch, heads, rows, inner], &[_, groups, _, columns]) = (self.shape(a), self.shape(b)) else {
            crate::bail!("{} and {} must have rank 4", self.ty(a), self.ty(b));
        };
        let stacked = self.reshape(a, &[batch, groups, heads.div_floor(groups) * rows, inner])?;
        self.reshape(self.matmul(stacked, b)?, &[batch, heads, rows, columns])
    }

    pub fn softmax(&self, x: Value, axis: usize) -> Result<Value> {
        self.push(Softmax::new(x, axis))
    }
}
