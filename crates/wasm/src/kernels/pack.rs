//! The packed layout of a product's right operand, and the kernel that makes it.
//!
//! A matrix is a row of panels. For each step along its depth, a panel has one word of each of its neighbouring columns.

use webnnc_ir::Dim;
use webnnc_plan::{Argument, View};

use super::panel::{BlockArguments, Encoding};
use super::tile::PANEL_BYTES;
use super::{Call, Work, arguments};
use crate::lang::*;

/// A stack of matrices in panels.
#[derive(Clone)]
pub(crate) struct Packed {
    pub encoding: Encoding,
    /// As [`Pack::packed_shape`] lays them out.
    pub words: View,
    pub columns: Dim,
    /// Present if the encoding has blocks.
    pub blocks: Option<BlockParameters>,
}

/// Each is a float32 for each block and column, packed like the words.
#[derive(Clone)]
pub(crate) struct BlockParameters {
    pub scales: Option<View>,
    /// Absent if the encoding has one for all.
    pub zero_points: Option<View>,
    /// The blocks in a column.
    pub count: usize,
}

impl Packed {
    fn matrices(&self) -> Dim {
        self.words.shape[0]
    }

    /// Those of one matrix.
    fn panels(&self) -> Dim {
        self.words.shape[1]
    }

    /// In words.
    pub fn depth(&self) -> Dim {
        self.words.shape[2]
    }

    /// In elements.
    pub(super) fn expanded_depth(&self) -> Dim {
        self.depth() * self.encoding.per_word()
    }

    /// The panels from one matrix to the next, or 0 if there is only one.
    pub fn panels_to_next(&self) -> Dim {
        if self.matrices() == 1 { Dim::ZERO } else { self.panels() }
    }

    pub fn matrix_bytes(&self) -> Dim {
        self.words.strides[0]
    }

    /// None, unless the encoding has blocks.
    pub fn block_arguments(&self) -> Vec<Argument> {
        let Some(BlockParameters { scales, zero_points, count }) = &self.blocks else { return Vec::new() };
        let address = |parameters: &Option<View>| parameters.as_ref().map_or(0.into(), View::read);
        BlockArguments { scales: address(scales), zeros: address(zero_points), count: (*count).into() }.list()
    }
}

arguments!(
    /// The matrices are in a grid of some rows and `inner` columns.
    PackArguments { source, outer_stride, inner_stride, inner, column_stride, depth_stride, columns, depth, target }
);

/// Which axis of a matrix has its elements side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dense {
    Columns,
    Depth,
    Neither,
}

/// A unit is a panel. The last one's spare columns hold anything.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Pack {
    pub word_bytes: i32,
    pub dense: Dense,
}

impl Pack {
    /// In bytes.
    pub fn packed_shape(&self, matrices: Dim, columns: Dim, depth: Dim) -> [Dim; 4] {
        [matrices, columns.div_ceil(PANEL_BYTES / self.word_bytes), depth, PANEL_BYTES.into()]
    }

    pub fn work(packed: &Packed) -> Work {
        Work::new(packed.matrices() * packed.panels(), packed.depth() * 6 + 50)
    }

    pub(super) fn write(&self, call: &Call) {
        let given = PackArguments::read(call);
        let width = PANEL_BYTES / self.word_bytes;
        call.for_each_unit(|unit| {
            let (matrix, panel) = unit.div_rem(given.columns.div_ceil(width));
            let (outer, inner) = matrix.div_rem(given.inner);
            let matrix = given.source + outer * given.outer_stride + inner * given.inner_stride;
            let column =
                |index: Val| matrix + (panel * width + index).min(given.columns - 1) * given.column_stride;
            let target = given.target + unit * given.depth * PANEL_BYTES;
            let mut done = U32.of(0);
            if self.dense == Dense::Columns {
                let first = column(U32.of(0));
                return range(0, given.depth, |step| {
                    let from = first + step * given.depth_stride;
                    let to = target + step * PANEL_BYTES;
                    [0, 16].into_iter().for_each(|half| store(to.at(half), load(I32x4, from.at(half))));
                });
            }
            if self.dense == Dense::Depth && self.word_bytes == 4 {
                done = given.depth & -4;
                let columns: [Val; 8] = std::array::from_fn(|index| column(U32.of(index as i32)));
                range_by(0, done * 4, 16, |at| {
                    for (half, &four) in (0..).zip(columns.as_chunks::<4>().0) {
                        for (step, row) in (0..).zip(transposed(four.map(|column| load(I32x4, column + at))))
                        {
                            store((target + at * 8).at(step * PANEL_BYTES + 16 * half), row);
                        }
                    }
                });
            }
            let word = if self.word_bytes == 4 { I32 } else { I64 };
            range(0, width, |index| {
                let from = column(index);
                let to = target + index * self.word_bytes;
                range(done, given.depth, |step| {
                    store(to + step * PANEL_BYTES, load(word, from + step * given.depth_stride));
                });
            });
        });
    }
}

pub(super) fn transposed([a, b, c, d]: [Val; 4]) -> [Val; 4] {
    let interleaved = |lanes| [a.shuffle(b, lanes), c.shuffle(d, lanes)];
    let low = interleaved([0, 4, 1, 5]);
    let high = interleaved([2, 6, 3, 7]);
    let joined = |[ab, cd]: [Val; 2], lanes| ab.shuffle(cd, lanes);
    [
        joined(low, [0, 1, 4, 5]),
        joined(low, [2, 3, 6, 7]),
        joined(high, [0, 1, 4, 5]),
        joined(high, [2, 3, 6, 7]),
    ]
}
