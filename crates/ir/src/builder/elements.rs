//! Looking at one element of a small tensor at a time, as in a shape of which only some sizes are computed.

use std::cell::Cell;

use super::Builder;
use super::symbolic::MAX_ELEMENTS;
use crate::op::*;
use crate::{Dim, Result, Stage, Value};

/// Bounds a walk, which meets a shared value once for each path to it.
const MAX_VISITS: usize = 64;

impl Builder<'_> {
    /// An element in row-major order, as a scalar that depends on as little as it can.
    pub fn element(&self, value: Value, index: usize) -> Result<Value> {
        self.trace(value, index, &Cell::new(MAX_VISITS))
    }

    fn trace(&self, value: Value, index: usize, visits: &Cell<usize>) -> Result<Value> {
        let may_go_on = visits.replace(visits.get().saturating_sub(1)) > 0;
        if may_go_on && self.stage(value) != Stage::Compile {
            if let Some((source, index)) = self.moved_from(value, index) {
                return self.trace(source, index, visits);
            }
            let (op, count) = (self.op(value), self.short_length(value));
            let is_aligned = |&operand: &Value| [count, Some(1)].contains(&self.short_length(operand));
            if op.is_elementwise() && count.is_some() && op.operands().iter().all(is_aligned) {
                let place = |operand| if self.short_length(operand) == count { index } else { 0 };
                return self.push(op.try_map_operands(|_, x| self.trace(x, place(x), visits))?);
            }
        }
        let is_whole = self.ty(value).volume() == 1;
        self.reshape(if is_whole { value } else { self.narrow(self.flatten(value, &[])?, 0, index, 1)? }, &[])
    }

    fn short_length(&self, value: Value) -> Option<usize> {
        self.ty(value).volume().as_usize().filter(|&count| count <= MAX_ELEMENTS)
    }

    /// Where an element was before an operator moved it.
    fn moved_from(&self, value: Value, index: usize) -> Option<(Value, usize)> {
        match self.op(value) {
            Op::Reshape(op) => self.short_length(op.input).map(|_| (op.input, index)),
            Op::Expand(op) if self.short_length(op.input) == Some(1) => Some((op.input, 0)),
            Op::Slice(op) if self.rank(value) == 1 => {
                Some((op.input, op.starts[0].as_usize()? + index * op.stride(0)))
            }
            Op::Gather(op) if self.rank(op.input) == 1 => {
                let position = self.as_dims(op.indices)?.get(index)?.as_usize()?;
                (position < self.short_length(op.input)?).then_some((op.input, position))
            }
            Op::Concat(op) if op.axis == 0 => {
                let mut rest = index;
                for &part in &op.inputs {
                    match rest.checked_sub(self.short_length(part)?) {
                        Some(past) => rest = past,
                        None => return Some((part, rest)),
                    }
                }
                None
            }
            _ => None,
        }
    }

    /// `end - start` for two integer scalars, if what is known only at run time cancels out.
    pub fn fixed_gap(&self, start: Value, end: Value) -> Option<Dim> {
        let [start, end] = [start, end].map(|scalar| self.polynomial(scalar, &Cell::new(MAX_VISITS)));
        Some(end - start).filter(|gap| gap.is_defined() && !gap.has_signed_symbol())
    }

    /// An integer scalar as an expression, with a symbol for each value that cannot be looked into.
    fn polynomial(&self, scalar: Value, visits: &Cell<usize>) -> Dim {
        if let Some(&[known]) = self.as_dims(scalar).as_deref() {
            return known;
        }
        let may_go_on = visits.replace(visits.get().saturating_sub(1)) > 0;
        let of = |operand| self.polynomial(operand, visits);
        let is_wide = |value| matches!(self.dtype(value), crate::DType::I32 | crate::DType::I64);
        match *self.op(scalar) {
            Op::Binary(Binary { kind: BinaryKind::Add, a, b }) if may_go_on => of(a) + of(b),
            Op::Binary(Binary { kind: BinaryKind::Sub, a, b }) if may_go_on => of(a) - of(b),
            Op::Binary(Binary { kind: BinaryKind::Mul, a, b }) if may_go_on => of(a) * of(b),
            Op::Cast(Cast { input, .. }) if may_go_on && is_wide(input) && is_wide(scalar) => of(input),
            _ => Dim::integer(&format!("#{scalar:?}")),
        }
    }
}
