//! A copy of 32-bit elements that swaps two axes, in squares of four by four.

use itertools::Itertools;
use webnnc_ir::{DType, Dim};

use super::pack::transposed;
use super::{Call, Work, arguments, element};
use crate::lang::*;

/// The rows and columns of the result in a unit.
const ROWS: i32 = 32;
const COLUMNS: i32 = 256;

/// The columns that are done together, so that each cache line is filled at once.
const LINE: i32 = 16;

arguments!(
    /// The result's rows are `row_stride` apart, and the source's columns `column_stride`. The outer axes follow.
    TransposeArguments { source, column_stride, target, row_stride, rows, columns }
);

arguments!(OuterAxis { size, source_stride, target_stride });

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Transpose {
    pub outer_rank: usize,
}

impl Transpose {
    pub fn work(matrices: Dim, rows: Dim, columns: Dim) -> Work {
        let units = matrices * rows.div_ceil(ROWS) * columns.div_ceil(COLUMNS);
        Work::new(units, rows.min(ROWS) * columns.min(COLUMNS) + 30)
    }

    pub(super) fn write(&self, call: &Call) {
        let given = TransposeArguments::read(call);
        let outer_axes = (0..self.outer_rank).map(|_| OuterAxis::read(call)).collect_vec();
        call.for_each_unit(|unit| {
            let (stacked_block, column_block) = unit.div_rem(given.columns.div_ceil(COLUMNS));
            let (mut matrix, row_block) = stacked_block.div_rem(given.rows.div_ceil(ROWS));
            let first_row = row_block * ROWS;
            let first_column = column_block * COLUMNS;
            let mut source = given.source + first_column * given.column_stride + first_row * 4;
            let mut target = given.target + first_row * given.row_stride + first_column * 4;
            for axis in outer_axes.iter().rev() {
                let (rest, coordinate) = matrix.div_rem(axis.size);
                source = source + coordinate * axis.source_stride;
                target = target + coordinate * axis.target_stride;
                matrix = rest;
            }
            let rows = (given.rows - first_row).min(ROWS);
            let columns = (given.columns - first_column).min(COLUMNS);
            copy_block(TransposeArguments { source, target, rows, columns, ..given });
        });
    }
}

fn copy_block(
    TransposeArguments { source, column_stride, target, row_stride, rows, columns }: TransposeArguments<Val>,
) {
    let square = |row: Val, column: Val| {
        let read = |step| load(I32x4, source + (column + step).min(columns - 1) * column_stride + row * 4);
        let corner = target + row * row_stride + column * 4;
        for (step, vector) in (0..).zip(transposed([0, 1, 2, 3].map(read))) {
            let write =
                || element::write_vector(DType::I32, corner + row_stride * step, vector, columns - column);
            when((row + step).lt(rows), write);
        }
    };
    range_by(0, columns, LINE, |line| {
        let end = (line + LINE).min(columns);
        range_by(0, rows, 4, |row| range_by(line, end, 4, |column| square(row, column)));
    });
}
