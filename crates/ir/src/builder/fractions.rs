//! Float arithmetic on sizes, as in PyTorch's `int(height * 0.5)` and its "same" padding.

use std::cell::Cell;

use super::Builder;
use super::symbolic::MAX_ELEMENTS;
use crate::op::*;
use crate::{Dim, Value};

/// Bounds the walk, which meets a shared value once for each path to it.
const MAX_VISITS: usize = 512;

/// Constants must be multiples of one part in this many.
const UNIT: i64 = 256;

#[derive(Clone, Copy)]
struct Fraction {
    numerator: Dim,
    denominator: Dim,
}

impl Fraction {
    fn whole(numerator: Dim) -> Self {
        Self { numerator, denominator: Dim::ONE }
    }

    fn new(mut numerator: Dim, mut denominator: Dim) -> Self {
        while denominator != 0 && numerator.modulo(2) == 0 && denominator.modulo(2) == 0 {
            (numerator, denominator) = (numerator.div_floor(2), denominator.div_floor(2));
        }
        Self { numerator, denominator }
    }

    fn of(number: Number) -> Option<Self> {
        let parts = Dim::from_arg(Arg::Number((number.as_f64() * UNIT as f64).into())).ok()?;
        Some(Self::new(parts, Dim::int(UNIT)))
    }

    /// Floats hold only binary fractions, so any other has been rounded and is fit only for its integer part.
    fn is_exact(self) -> bool {
        self.denominator.as_usize().is_some_and(usize::is_power_of_two)
    }

    fn combine(self, kind: BinaryKind, other: Self) -> Option<Self> {
        let (left, right, common) = (
            self.numerator * other.denominator,
            other.numerator * self.denominator,
            self.denominator * other.denominator,
        );
        let (numerator, denominator) = match kind {
            BinaryKind::Add => (left + right, common),
            BinaryKind::Sub => (left - right, common),
            BinaryKind::Mul => (self.numerator * other.numerator, common),
            BinaryKind::Div => (left, right),
            BinaryKind::Max => (left.max(right), common),
            BinaryKind::Min => (left.min(right), common),
            BinaryKind::Pow => return None,
        };
        (self.is_exact() && other.is_exact()).then(|| Self::new(numerator, denominator))
    }

    fn unary(self, kind: UnaryKind) -> Option<Self> {
        match kind {
            UnaryKind::Floor => Some(Self::whole(self.numerator.div_floor(self.denominator))),
            // In this form the divisions of a stack of strided layers merge.
            UnaryKind::Ceil if self.denominator.range().0 > 0 => {
                Some(Self::whole(self.numerator.div_ceil(self.denominator)))
            }
            UnaryKind::Ceil => Some(Self::whole(-(-self.numerator).div_floor(self.denominator))),
            UnaryKind::Neg => Some(Self { numerator: -self.numerator, ..self }),
            UnaryKind::Relu => self.combine(BinaryKind::Max, Self::whole(Dim::ZERO)),
            _ => None,
        }
    }

    fn bounded(self, kind: BinaryKind, bound: Option<Number>) -> Option<Self> {
        match bound {
            // ONNX spells "no bound" as the largest float.
            Some(bound) if bound.as_f64().abs() < f32::MAX.into() => self.combine(kind, Self::of(bound)?),
            _ => Some(self),
        }
    }
}

impl Builder<'_> {
    /// The integer parts of a float tensor that follows from sizes.
    pub(super) fn truncated(&self, value: Value) -> Option<Vec<Dim>> {
        let fractions = self.fractions(value, &Cell::new(MAX_VISITS))?;
        Some(
            fractions
                .into_iter()
                .map(|Fraction { numerator, denominator }| numerator.div_trunc(denominator))
                .collect(),
        )
    }

    fn fractions(&self, value: Value, visits: &Cell<usize>) -> Option<Vec<Fraction>> {
        visits.set(visits.get().checked_sub(1)?);
        if self.dtype(value).bits() < 32 {
            return None;
        }
        let of = |operand| self.fractions(operand, visits);
        let whole = |dims: Vec<Dim>| dims.into_iter().map(Fraction::whole).collect();
        match *self.op(value) {
            Op::Leaf(Leaf::Dims { ref values, .. }) => Some(whole(values.clone())),
            Op::Leaf(Leaf::Constant(ref constant)) if constant.len() <= MAX_ELEMENTS => {
                constant.tensor().ok()?.numbers().into_iter().map(Fraction::of).collect()
            }
            Op::Cast(Cast { input, .. }) if self.dtype(input).is_float() => of(input),
            Op::Cast(Cast { input, .. }) => self.as_dims(input).map(whole),
            Op::Reshape(Reshape { input, .. }) => of(input),
            Op::Concat(Concat { ref inputs, axis: 0 }) => {
                Some(inputs.iter().map(|&input| of(input)).collect::<Option<Vec<_>>>()?.concat())
            }
            Op::Unary(Unary { kind, input }) => of(input)?.into_iter().map(|x| x.unary(kind)).collect(),
            Op::Clamp(Clamp { input, min_value, max_value }) => {
                let clamped =
                    |x: Fraction| x.bounded(BinaryKind::Max, min_value)?.bounded(BinaryKind::Min, max_value);
                of(input)?.into_iter().map(clamped).collect()
            }
            Op::Binary(Binary { kind, a, b }) if self.rank(value) <= 1 => {
                let count = self.ty(value).volume().as_usize()?;
                let pairs = of(a)?.into_iter().cycle().zip(of(b)?.into_iter().cycle()).take(count);
                pairs.map(|(a, b)| a.combine(kind, b)).collect()
            }
            _ => None,
        }
    }
}
