//! The inner loops of every matrix product.
//!
//! The right operand is packed in panels: for each step along the inner axis, two vectors of neighbouring
//! columns. A tile of sums stays in registers while a panel streams past some rows of the left operand.

use itertools::{Itertools, iproduct};

use super::{bytes, processor};
use crate::lang::*;

/// Ten sums, a panel's two vectors and one element fit the 14 registers that engines have to give on x86-64.
pub(super) const TILE_ROWS: i32 = 5;

/// The size of one step of a panel.
pub(super) const PANEL_BYTES: i32 = 32;

/// The steps in one trip of the inner loop.
const UNROLL: i32 = 4;

/// The panels that a tile spans. Each sum is added up in the same order in both, so their results are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Span {
    Narrow = 1,
    /// Twenty sums, which ARM's 32 registers hold, and which keep four pipelines of latency 4 busy.
    Wide = 2,
}

impl Span {
    /// Covers a range of panels with the widest tiles that suit the processor.
    pub fn cover(first: Val, end: Val, body: impl Fn(Self, Val)) {
        let paired = first + processor::has_many_registers().select((end - first) & -2, 0);
        range_by(first, paired, 2, |index| body(Self::Wide, index));
        range(paired, end, |index| body(Self::Narrow, index));
    }
}

/// The product of `TILE_ROWS` rows and neighbouring panels. A row comes in `taps` pieces of `depth` steps, as a
/// convolution's window does.
pub(super) struct Tile {
    /// The address of each row's piece, for each tap in turn.
    pub table: Val,
    pub taps: Val,
    pub depth: Val,
    pub panel: Val,
    pub result: Val,
    /// Between the result's rows.
    pub stride: Val,
}

/// What a product multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lanes {
    Of(Ty),
    /// A lane has two 16-bit integers, from successive steps, and sums in 32 bits.
    Pairs,
    /// A lane has four bytes. The taps are the high and the low bits of whole rows, as [`bytes`] splits them.
    Quads,
}

impl Lanes {
    fn ty(self) -> Ty {
        if let Self::Of(ty) = self { ty } else { I32x4 }
    }

    fn accumulate(self, sum: Val, left: Val, right: Val) {
        sum.set(match self {
            Self::Of(_) => left.mul_add(right, sum),
            Self::Pairs => sum + left.combine(I::I32x4DotI16x8S, right),
            Self::Quads => right.dot_bytes(left, sum),
        });
    }

    /// One step for some rows, at this distance in steps from the addresses. Each row has two sums for each panel.
    fn step(self, sums: &[Vec<Val>], rows: &[Val], panels: &[Val], distance: i32) {
        let ty = self.ty();
        let halves = iproduct!(panels, [0, 16]);
        let columns =
            halves.map(|(panel, half)| load(ty, panel.at(distance * PANEL_BYTES + half))).collect_vec();
        for (sums, row) in sums.iter().zip(rows) {
            let element = load_splat(ty, row.at(distance * ty.lane_bytes()));
            sums.iter().zip(&columns).for_each(|(&sum, &column)| self.accumulate(sum, element, column));
        }
    }

    fn zeros(self, rows: usize, panels: usize) -> Vec<Vec<Val>> {
        (0..rows).map(|_| (0..2 * panels).map(|_| var(self.ty().of(0))).collect()).collect()
    }

    /// Runs `steps` for each group of `UNROLL` steps, and then for each that is left, moving the addresses on.
    fn walk(self, rows: &[Val], panels: &[Val], depth: Val, steps: impl Fn(i32)) {
        let panel = panels[0];
        let ends = [depth & -UNROLL, depth].map(|count| panel + count * PANEL_BYTES);
        for (end, count) in ends.into_iter().zip([UNROLL, 1]) {
            repeat_while(
                || panel.ne(end),
                || {
                    steps(count);
                    rows.iter().for_each(|row| row.advance(count * self.ty().lane_bytes()));
                    panels.iter().for_each(|panel| panel.advance(count * PANEL_BYTES));
                },
            );
        }
    }

    pub fn tile(self, span: Span, Tile { table, taps, depth, panel, result, stride }: Tile) {
        let arguments = [table, taps, depth, panel, result, stride];
        subroutine((self, span), arguments, |(lanes, span), [table, taps, depth, panel, result, stride]| {
            let steps = if lanes == Self::Quads { depth } else { taps * depth };
            let starts = (0..span as i32).map(|index| panel + steps * (index * PANEL_BYTES)).collect_vec();
            let panels = starts.iter().copied().map(var).collect_vec();
            let sums = lanes.zeros(TILE_ROWS as usize, panels.len());
            do_while(|| {
                if lanes == Self::Quads {
                    sums.iter().flatten().for_each(|&sum| sum.set(sum << bytes::LOW_BITS));
                    panels.iter().zip(&starts).for_each(|(panel, &start)| panel.set(start));
                }
                let rows = (0..TILE_ROWS).map(|row| var(load(U32, table.at(4 * row)))).collect_vec();
                lanes.walk(&rows, &panels, depth, |count| {
                    (0..count).for_each(|distance| lanes.step(&sums, &rows, &panels, distance));
                });
                table.advance(4 * TILE_ROWS);
                taps.advance(-1);
                taps.ne(0)
            });
            for sums in sums {
                (0..).zip(sums).for_each(|(index, sum)| store(result.at(16 * index), sum));
                result.advance(stride);
            }
        });
    }

    /// Multiplies one row by several panels at once, since memory serves several streams faster than one.
    pub fn row(self, row: Val, depth: Val, [a, b, c, d]: [Val; 4], result: Val) {
        let arguments = [row, depth, result, a, b, c, d];
        subroutine(self, arguments, |lanes, [row, depth, result, panels @ ..]| {
            let sums = lanes.zeros(panels.len(), 1);
            range_by(0, depth * PANEL_BYTES, PANEL_BYTES, |at| {
                for (sums, panel) in sums.chunks(1).zip(panels) {
                    lanes.step(sums, &[row], &[panel + at], 0);
                }
                row.advance(lanes.ty().lane_bytes());
            });
            (0..).zip(sums.concat()).for_each(|(index, sum)| store(result.at(16 * index), sum));
        });
    }
}
