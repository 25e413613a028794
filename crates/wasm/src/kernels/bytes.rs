//! Integer products by relaxed SIMD's dot product of bytes, which is exact only if one side has 7 bits.
//!
//! A centred activation lies in −255..=255. So it is raised by 256, and split into its high 2 bits and its low 7. A tile
//! sums the high parts, shifts its sums, and adds the low parts. Then 256 times each column's sum is taken away.

use webnnc_ir::Dim;

use super::panel::Encoding;
use super::processor;
use super::product::SUM_BYTES;
use super::tile::{Lanes, PANEL_BYTES, Span, TILE_ROWS, Tile};
use crate::lang::*;

/// Weights that are signed bytes with no zero point.
pub(super) const ENCODING: Encoding = Encoding::Integer { shared_zero: Some(128) };

pub(super) const LOW_BITS: i32 = 7;
const RAISE: i32 = 256;

/// A part of a row is written eight elements at a time, and so may run over by four.
const SLACK: i32 = 4;

/// Each row has two addresses in a table, and two parts.
pub(super) fn scratch_bytes(rows: Dim, elements: Dim) -> Dim {
    rows * (elements + SLACK + 4) * 2
}

/// A block's rows, split, in scratch memory.
#[derive(Clone, Copy)]
pub(super) struct ByteRows {
    pub are_faster: Val,
    /// As a tile wants it, with the high and the low parts as two taps.
    table: Val,
    parts: Val,
    /// In words of four elements.
    depth: Val,
}

impl ByteRows {
    pub fn new(scratch: Val, block_rows: Val, depth: Val) -> Self {
        Self {
            are_faster: processor::has_byte_dots(),
            table: scratch,
            parts: scratch + block_rows * 8,
            depth,
        }
    }

    /// `listed` is a tile's table for rows of 16-bit integers, each in `taps` pieces.
    pub fn split(self, listed: Val, rows: Val, taps: Val) {
        let arguments = [self.table, self.parts, self.depth, listed, rows, taps];
        subroutine((), arguments, |(), [table, parts, depth, listed, rows, taps]| {
            let part_bytes = depth * 4 + SLACK;
            let piece = depth * 4 / taps;
            range(0, rows.div_ceil(TILE_ROWS) * TILE_ROWS, |place| {
                let (tile, in_tile) = place.div_rem(TILE_ROWS);
                let entry =
                    |table: Val, taps: Val, tap: Val| table + ((tile * taps + tap) * TILE_ROWS + in_tile) * 4;
                let high = parts + place * part_bytes * 2;
                let low = high + part_bytes;
                store(entry(table, U32.of(2), U32.of(0)), high);
                store(entry(table, U32.of(2), U32.of(1)), low);
                range(0, taps, |tap| {
                    let source = load(U32, entry(listed, taps, tap));
                    split_piece(source, piece, [high, low].map(|part| part + tap * piece));
                });
            });
        });
    }

    /// Multiplies the rows by neighbouring panels, which it first copies to `signed`.
    pub fn multiply(self, span: Span, panels: Val, signed: Val, rows: Val, sums: Val) {
        let arguments = [self.table, self.depth, panels, signed, rows, sums];
        subroutine(span, arguments, |span, [table, depth, panels, signed, rows, sums]| {
            let bytes = depth * PANEL_BYTES;
            let copy = |index: i32| with_signs(panels + bytes * index, bytes, signed + bytes * index);
            let excesses: Vec<Val> = (0..span as i32).flat_map(copy).map(|total| total * RAISE).collect();
            range_by(0, rows, TILE_ROWS, |row| {
                let tile = Tile {
                    table: table + row * 8,
                    taps: U32.of(2),
                    depth,
                    panel: signed,
                    result: sums + row * SUM_BYTES,
                    stride: U32.of(SUM_BYTES),
                };
                Lanes::Quads.tile(span, tile);
            });
            range_by(sums, sums + rows * SUM_BYTES, SUM_BYTES, |row| {
                for (index, &excess) in (0..).zip(&excesses) {
                    store(row.at(16 * index), load(I32x4, row.at(16 * index)) - excess);
                }
            });
        });
    }
}

fn split_piece(source: Val, count: Val, [high, low]: [Val; 2]) {
    let in_both_halves = |number: i32| number * 0x1_0001;
    range_by(0, count, 8, |at| {
        let raised = load(I32x4, source + at * 2).combine(I::I16x8Add, in_both_halves(RAISE));
        let high_bits = raised.shr_unsigned(LOW_BITS) & in_both_halves(3);
        let low_bits = raised & in_both_halves((1 << LOW_BITS) - 1);
        let both = high_bits.combine(I::I8x16NarrowI16x8U, low_bits).bits_as(I64x2);
        store(high + at, both.lane(0));
        store(low + at, both.lane(1));
    });
}

/// Copies a panel's unsigned bytes as signed ones, and gives the sums of its columns.
fn with_signs(panel: Val, bytes: Val, target: Val) -> [Val; 2] {
    let totals = [(); 2].map(|()| var(I32x4.of(0)));
    range_by(0, bytes, PANEL_BYTES, |at| {
        for (half, total) in [0, 16].into_iter().zip(totals) {
            let weights = load(I32x4, (panel + at).at(half)) ^ 0x8080_8080_i64;
            store((target + at).at(half), weights);
            total.set(weights.dot_bytes(I32x4.of(0x0101_0101), total));
        }
    });
    totals
}
