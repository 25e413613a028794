//! The inner loops of every matrix product.
//!
//! The right operand is packed in panels: for each step along the inner axis, two vectors of neighbouring
//! columns. A tile of sums stays in registers while a panel streams past some rows of the left operand.

use itertools::Itertools;

use crate::lang::*;

/// Ten sums, a panel's two vectors and one element fit the 14 registers that engines have to give on x86-64.
pub(super) const TILE_ROWS: i32 = 5;

/// The size of one step of a panel.
pub(super) const PANEL_BYTES: i32 = 32;

/// The steps in one trip of the inner loop.
const UNROLL: i32 = 4;

/// What a product multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lanes {
    Of(Ty),
    /// A lane has two 16-bit integers, from successive steps, and sums in 32 bits.
    Pairs,
}

impl Lanes {
    fn ty(self) -> Ty {
        if let Self::Of(ty) = self { ty } else { I32x4 }
    }

    fn accumulate(self, sum: Val, left: Val, right: Val) {
        sum.set(match self {
            Self::Of(_) => left.mul_add(right, sum),
            Self::Pairs => sum + left.combine(I::I32x4DotI16x8S, right),
        });
    }

    /// One step for some rows, at this distance in steps from the addresses.
    fn step(self, sums: &[[Val; 2]], rows: &[Val], panel: Val, distance: i32) {
        let ty = self.ty();
        let columns = [0, 16].map(|half| load(ty, panel.at(distance * PANEL_BYTES + half)));
        for (sums, row) in sums.iter().zip(rows) {
            let element = load_splat(ty, row.at(distance * ty.lane_bytes()));
            sums.iter().zip(columns).for_each(|(&sum, column)| self.accumulate(sum, element, column));
        }
    }

    fn zeros(self, count: i32) -> Vec<[Val; 2]> {
        (0..count).map(|_| [0; 2].map(|zero| var(self.ty().of(zero)))).collect()
    }

    /// Runs `steps` for each group of `UNROLL` steps, and then for each that is left, moving the addresses on.
    fn walk(self, rows: &[Val], panel: Val, depth: Val, steps: impl Fn(i32)) {
        let ends = [depth & -UNROLL, depth].map(|count| panel + count * PANEL_BYTES);
        for (end, count) in ends.into_iter().zip([UNROLL, 1]) {
            repeat_while(
                || panel.ne(end),
                || {
                    steps(count);
                    rows.iter().for_each(|row| row.advance(count * self.ty().lane_bytes()));
                    panel.advance(count * PANEL_BYTES);
                },
            );
        }
    }

    /// Multiplies `TILE_ROWS` rows by a panel. A row comes in `taps` pieces of `depth` steps, as a convolution's
    /// window does, and `table` has the address of each row's piece for each tap in turn.
    pub fn tile(self, table: Val, taps: Val, depth: Val, panel: Val, result: Val, stride: Val) {
        let arguments = [table, taps, depth, panel, result, stride];
        subroutine(self, arguments, |lanes, [table, taps, depth, panel, result, stride]| {
            let sums = lanes.zeros(TILE_ROWS);
            do_while(|| {
                let rows = (0..TILE_ROWS).map(|row| var(load(U32, table.at(4 * row)))).collect_vec();
                lanes.walk(&rows, panel, depth, |count| {
                    (0..count).for_each(|distance| lanes.step(&sums, &rows, panel, distance));
                });
                table.advance(4 * TILE_ROWS);
                taps.advance(-1);
                taps.ne(0)
            });
            for [low, high] in sums {
                store(result, low);
                store(result.at(16), high);
                result.advance(stride);
            }
        });
    }

    /// Multiplies one row by several panels at once, since memory serves several streams faster than one.
    pub fn row(self, row: Val, depth: Val, [a, b, c, d]: [Val; 4], result: Val) {
        let arguments = [row, depth, result, a, b, c, d];
        subroutine(self, arguments, |lanes, [row, depth, result, panels @ ..]| {
            let sums = lanes.zeros(panels.len() as i32);
            range_by(0, depth * PANEL_BYTES, PANEL_BYTES, |at| {
                for (sums, panel) in sums.chunks(1).zip(panels) {
                    lanes.step(sums, &[row], panel + at, 0);
                }
                row.advance(lanes.ty().lane_bytes());
            });
            (0..).zip(sums.concat()).for_each(|(index, sum)| store(result.at(16 * index), sum));
        });
    }
}
