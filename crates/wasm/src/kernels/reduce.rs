//! Kernels along the middle axis of `[outer, length, inner]`.

use webnnc_ir::op::{ArgKind, BinaryKind};
use webnnc_ir::{DType, Dim};
use webnnc_plan::task::ReductionKind;

use super::formula::binary;
use super::normalize::Row;
use super::{Call, Work, arguments, element};
use crate::lang::*;

/// A long sum is taken in pieces of this many elements, which bounds its rounding error.
const PIECE: i32 = 1024;

/// The columns in a unit of [`Walk::Columns`]: a cache line.
const COLUMNS: i32 = 16;

arguments!(ReduceArguments { input, output, length, inner });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Walk {
    /// A unit is a row of float32s.
    Rows,
    /// A unit is up to `COLUMNS` columns of float32s.
    Columns,
    /// A unit is one column of any type.
    Elements,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Reduce {
    pub dtype: DType,
    pub kind: ReductionKind,
    pub walk: Walk,
}

impl Reduce {
    pub fn work(&self, outer: Dim, length: Dim, inner: Dim) -> Work {
        match self.walk {
            Walk::Rows => Work::new(outer, length.div_ceil(2) + 20),
            Walk::Columns => Work::new(outer * inner.div_ceil(COLUMNS), length * 8 + 20),
            Walk::Elements => Work::new(outer * inner, length * 3 + 20),
        }
    }

    pub(super) fn write(&self, call: &Call) {
        let given = ReduceArguments::read(call);
        call.for_each_unit(|unit| match self.walk {
            Walk::Rows => self.row(given, unit),
            Walk::Columns => self.columns(given, unit),
            Walk::Elements => self.elements(given, unit),
        });
    }

    fn operator(&self) -> BinaryKind {
        if let ReductionKind::Fold(kind) = self.kind { kind } else { BinaryKind::Add }
    }

    /// Engines take many instructions for a true maximum. These keep a NaN too, though not the sign of a zero.
    fn combine_vectors(&self, total: Val, x: Val) -> Val {
        match self.operator() {
            BinaryKind::Max => total.at_least(x) | x.is_nan(),
            BinaryKind::Min => total.at_most(x) | x.is_nan(),
            operator => binary(operator, total, x),
        }
    }

    /// What an empty fold gives.
    fn identity(&self, ty: Ty) -> Val {
        match (self.operator(), self.dtype.integer_range()) {
            (BinaryKind::Max, Some((low, _))) => ty.of(low as i64),
            (BinaryKind::Min, Some((_, high))) => ty.of(high as i64),
            _ => ty.of(self.float_identity()),
        }
    }

    fn float_identity(&self) -> f64 {
        match self.operator() {
            BinaryKind::Max => f64::NEG_INFINITY,
            BinaryKind::Min => f64::INFINITY,
            BinaryKind::Mul => 1.0,
            _ => 0.0,
        }
    }

    fn finish(&self, total: Val, length: Val) -> Val {
        match self.kind {
            ReductionKind::Mean if total.ty.is_vector() => total / length.to(F32).splat(),
            ReductionKind::Mean => total / length.to(total.ty),
            _ => total,
        }
    }

    fn row(&self, ReduceArguments { input, output, length, .. }: ReduceArguments<Val>, unit: Val) {
        let total = var(self.identity(F32x4));
        let combine = |a, b| self.combine_vectors(a, b);
        range_by(0, length, PIECE, |first| {
            let piece =
                Row { start: input + (unit * length + first) * 4, length: (length - first).min(PIECE) };
            total.set(combine(total, piece.fold(self.float_identity(), |_, x| x, combine)));
        });
        store(output + unit * 4, self.finish(total, length).lane(0));
    }

    fn columns(&self, ReduceArguments { input, output, length, inner }: ReduceArguments<Val>, unit: Val) {
        let (outer, group) = unit.div_rem(inner.div_ceil(COLUMNS));
        let column = group * COLUMNS;
        let start = input + (outer * length * inner + column) * 4;
        let identities = || [(); COLUMNS as usize / 4].map(|()| var(self.identity(F32x4)));
        let totals = identities();
        let include = |total: Val, x| total.set(self.combine_vectors(total, x));
        range_by(0, length, PIECE, |first| {
            let partial = identities();
            range(first, (first + PIECE).min(length), |step| {
                let row = start + step * inner * 4;
                (0..).zip(partial).for_each(|(index, sum)| include(sum, load(F32x4, row.at(16 * index))));
            });
            totals.into_iter().zip(partial).for_each(|(total, sum)| include(total, sum));
        });
        for (index, total) in (0..).zip(totals) {
            let column = column + 4 * index;
            when(column.lt(inner), || {
                let address = output + (outer * inner + column) * 4;
                element::write_vector(DType::F32, address, self.finish(total, length), inner - column);
            });
        }
    }

    fn elements(&self, ReduceArguments { input, output, length, inner }: ReduceArguments<Val>, unit: Val) {
        let dtype = self.dtype;
        let ty = element::scalar(self.dtype);
        let (outer, column) = unit.div_rem(inner);
        let offset = |step: Val| ((outer * length + step) * inner + column) * element::bytes(dtype);
        let read = |step| element::read(dtype, input + offset(step));
        let write = |dtype, value| element::write(dtype, output + unit * element::bytes(dtype), value);
        match self.kind {
            ReductionKind::Fold(_) | ReductionKind::Mean => {
                let total = var(self.identity(ty));
                range(0, length, |step| total.set(binary(self.operator(), total, read(step))));
                write(dtype, self.finish(total, length));
            }
            ReductionKind::Position(kind, result) => {
                let best = var(read(U32.of(0)));
                let position = var(U32.of(0));
                range(1, length, |step| {
                    let x = read(step);
                    when(if kind == ArgKind::Max { x.gt(best) } else { x.lt(best) }, || {
                        best.set(x);
                        position.set(step);
                    });
                });
                write(result, position.to(element::scalar(result)));
            }
            ReductionKind::RunningSum { exclusive, reversed } => {
                let total = var(ty.of(0));
                range(0, length, |count| {
                    let step = if reversed { length - 1 - count } else { count };
                    let next = total + read(step);
                    element::write(dtype, output + offset(step), if exclusive { total } else { next });
                    total.set(next);
                });
            }
        }
    }
}
