//! Moving rows by index.

use webnnc_ir::op::BinaryKind;
use webnnc_ir::{DType, Dim};

use super::formula::binary;
use super::{Call, FAULT, Work, arguments, element};
use crate::lang::*;

fn read_index(dtype: DType, indices: Val, number: Val) -> Val {
    let index = element::read(dtype, indices + number * element::bytes(dtype));
    if index.ty == U64 { index.min(i64::MAX).to(I64) } else { index.to(I64) }
}

/// The index of this number, counted from the end if it is negative, and clamped to an axis of this size.
pub(super) fn position(dtype: DType, indices: Val, number: Val, size: Val) -> Val {
    let index = read_index(dtype, indices, number);
    let size = size.to(I64);
    index.lt(0).select(index + size, index).at_most(size - 1).at_least(0).to(U32)
}

arguments!(
    /// From `[outer, length]` rows to `[outer, count]`.
    GatherArguments { input, indices, output, length, count, row_bytes }
);

/// A unit is a row of the result.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Gather {
    pub index: DType,
    /// An integer type as large as a whole row, if there is one.
    pub row: Option<DType>,
}

impl Gather {
    pub fn work(rows: Dim, row_bytes: Dim) -> Work {
        Work::new(rows, row_bytes.div_ceil(8) + 15)
    }

    pub(super) fn write(&self, call: &Call) {
        let GatherArguments { input, indices, output, length, count, row_bytes } =
            GatherArguments::read(call);
        let (outer, number) = call.first.div_rem(count);
        let matrix = var(input + outer * length * row_bytes);
        let number = var(number);
        call.for_each_unit(|unit| {
            let from = matrix + position(self.index, indices, number, length) * row_bytes;
            match self.row {
                Some(dtype) => element::write(dtype, output + unit * row_bytes, element::read(dtype, from)),
                None => element::copy(output + unit * row_bytes, from, row_bytes),
            }
            number.advance(1);
            when(number.eq(count), || {
                number.set(0);
                matrix.advance(length * row_bytes);
            });
        });
    }
}

arguments!(
    /// `count` updates to a matrix of `length` by `columns`.
    ScatterArguments { matrix, rows, updates, length, count, columns }
);

/// Updates rows in place and in order, as one unit.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Scatter {
    pub dtype: DType,
    pub index: DType,
    pub reduction: Option<BinaryKind>,
}

impl Scatter {
    /// A matrix without rows has nowhere to put an update.
    pub fn work(length: Dim) -> Work {
        Work::new(length.min(1), 1)
    }

    pub(super) fn write(&self, call: &Call) {
        let ScatterArguments { matrix, rows, updates, length, count, columns } = ScatterArguments::read(call);
        let dtype = self.dtype;
        let width = element::bytes(self.dtype);
        let row_bytes = columns * width;
        range(0, count, |number| {
            let row = matrix + position(self.index, rows, number, length) * row_bytes;
            let update = updates + number * row_bytes;
            let Some(kind) = self.reduction else { return element::copy(row, update, row_bytes) };
            range_by(0, row_bytes, width, |at| {
                let [old, new] = [row, update].map(|start| element::read(dtype, start + at));
                let combined = binary(kind, old, new);
                element::write(dtype, row + at, if dtype == DType::Bool { combined.ne(0) } else { combined });
            });
        });
    }
}

arguments!(CheckArguments { indices, size });

/// Reports an index outside `-size..size`. A unit is an index.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct CheckIndices {
    pub index: DType,
}

impl CheckIndices {
    pub fn work(indices: Dim) -> Work {
        Work::new(indices, 2)
    }

    pub(super) fn write(&self, call: &Call) {
        let CheckArguments { indices, size } = CheckArguments::read(call);
        call.for_each_unit(|unit| {
            let index = read_index(self.index, indices, unit);
            let size = size.to(I64);
            when(index.ge(size) | index.lt(-size), || {
                store(U32.of(FAULT), I32.of(1));
                store(U32.of(FAULT + 8), index);
            });
        });
    }
}

/// Writes each unit's number, at the address that is its one argument.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Iota {
    pub dtype: DType,
}

impl Iota {
    pub fn work(length: Dim) -> Work {
        Work::new(length, 2)
    }

    pub(super) fn write(&self, call: &Call) {
        let output = call.argument();
        let dtype = self.dtype;
        call.for_each_unit(|unit| {
            element::write(dtype, output + unit * element::bytes(dtype), unit.to(element::scalar(dtype)));
        });
    }
}
