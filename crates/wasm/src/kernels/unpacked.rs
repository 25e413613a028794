//! Products of float32s with too few rows to repay packing their right operand, which is read where it lies.

use webnnc_ir::Dim;

use super::map::Map;
use super::normalize::Row;
use super::{Call, Work, arguments};
use crate::lang::*;

/// The steps along the depth that are added to the sums at once.
const STEPS: i32 = 4;

arguments!(
    /// Strides are in bytes, and `across` is that of the right operand's axis that is not dense. The arguments of the
    /// epilogue follow.
    UnpackedArguments { left, left_stride, row_stride, right, right_stride, across, rows, columns, depth }
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Walk {
    /// The right operand's columns are dense, and each result is a dot product.
    Dots,
    /// Its rows are dense, and are added up by weight.
    Rows,
}

impl Walk {
    fn unit_columns(self) -> i32 {
        if self == Self::Dots { 16 } else { 256 }
    }
}

/// A unit is some columns of one product. The epilogue's axes are the stack, rows and columns.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Unpacked {
    pub walk: Walk,
    pub epilogue: Map,
}

impl Unpacked {
    pub fn work(&self, [items, rows, columns]: [Dim; 3], depth: Dim) -> Work {
        let width = self.walk.unit_columns();
        let cost = rows * (columns.min(width).div_ceil(4) * (depth + self.epilogue.cost()) + 20);
        Work::new(items * columns.div_ceil(width), cost)
            .with_scratch((4 * width).into())
            .with_multiply_adds(items * rows * columns * depth)
    }

    pub(super) fn write(&self, call: &Call) {
        let given = UnpackedArguments::read(call);
        let epilogue = self.epilogue.read(call);
        let width = self.walk.unit_columns();
        let sums = call.scratch;
        call.for_each_unit(|unit| {
            let (item, group) = unit.div_rem(given.columns.div_ceil(width));
            let first = group * width;
            let count = (given.columns - first).min(width);
            let matrix = given.right + item * given.right_stride;
            range(0, given.rows, |row| {
                let left = Row {
                    start: given.left + item * given.left_stride + row * given.row_stride,
                    length: given.depth,
                };
                match self.walk {
                    Walk::Dots => dots(left, matrix + first * given.across, given.across, count, sums),
                    Walk::Rows => weighted_rows(left, matrix + first * 4, given.across, count, sums),
                }
                epilogue.compute(&[item, row], first, count, Some(sums));
            });
        });
    }
}

fn dots(left: Row, columns: Val, stride: Val, count: Val, sums: Val) {
    range(0, count, |index| {
        let column = columns + index * stride;
        store(sums + index * 4, left.sum(|at, x| x * load(F32x4, column + at)).lane(0));
    });
}

fn weighted_rows(left: Row, rows: Val, stride: Val, count: Val, sums: Val) {
    let bytes = count * 4;
    let add_rows = |first: Val, steps: i32| {
        let term =
            |step| (load_splat(F32x4, left.start + (first + step) * 4), rows + (first + step) * stride);
        let terms: Vec<(Val, Val)> = (0..steps).map(term).collect();
        range_by(0, bytes, 16, |at| {
            let add = |sum, &(weight, row): &(Val, Val)| load(F32x4, row + at).mul_add(weight, sum);
            store(sums + at, terms.iter().fold(load(F32x4, sums + at), add));
        });
    };
    range_by(0, bytes, 16, |at| store(sums + at, F32x4.of(0)));
    let whole = left.length & -STEPS;
    range_by(0, whole, STEPS, |first| add_rows(first, STEPS));
    range(whole, left.length, |first| add_rows(first, 1));
}
