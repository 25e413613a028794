//! 3×3 convolutions by Winograd's F(4×4, 3×3), with 36 products for 16 pixels in place of 144.
//!
//! A patch of the result is `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A`, for a filter `g` and 6×6 pixels `d`: Lavin and Gray,
//! "Fast Algorithms for Convolutional Neural Networks". Summed over channels, each of the 36 is a matrix product.

use super::map::Map;
use super::product::{SUM_BYTES, UNIT_PANELS};
use super::tile::{Lanes, PANEL_BYTES, TILE_ROWS};
use super::{Call, arguments};
use crate::lang::*;

/// The side of a patch of the result.
pub(crate) const PATCH: i32 = 4;

/// The side of the pixels that it reads.
const SPAN: i32 = PATCH + 2;
pub(crate) const POINTS: i32 = SPAN * SPAN;

/// `G`, for the points 0, ±1, ±2 and infinity.
pub(crate) const FILTER_TRANSFORM: [[f64; 3]; SPAN as usize] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];

/// `Bᵀ d`.
fn input_transform([d0, d1, d2, d3, d4, d5]: [Val; 6]) -> [Val; 6] {
    let (even_at_one, odd_at_one) = (d2.mul_add(-4, d4), d1.mul_add(-4, d3));
    let (even_at_two, half_odd_at_two) = (d4 - d2, d3 - d1);
    [
        (d0 - d2).mul_add(4, even_at_two),
        even_at_one + odd_at_one,
        even_at_one - odd_at_one,
        half_odd_at_two.mul_add(2, even_at_two),
        half_odd_at_two.mul_add(-2, even_at_two),
        half_odd_at_two.mul_add(-4, d5 - d3),
    ]
}

/// `Aᵀ m`.
fn output_transform([m0, m1, m2, m3, m4, m5]: [Val; 6]) -> [Val; 4] {
    let (even_at_one, odd_at_one, even_at_two, odd_at_two) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
    [
        m0 + even_at_one + even_at_two,
        odd_at_two.mul_add(2, odd_at_one),
        even_at_two.mul_add(4, even_at_one),
        odd_at_two.mul_add(8, odd_at_one) + m5,
    ]
}

arguments!(
    /// The filter is a packed matrix for each point. The arguments of the epilogue follow.
    WinogradArguments {
        input, pixel_stride, filter, height, width, grid_height, grid_width, top, left,
        /// A multiple of 4.
        inputs,
        outputs,
        patches,
        /// The patches in a unit: a multiple of a tile's rows.
        block_patches,
        /// The panels in a unit: a multiple of `UNIT_PANELS`.
        block_panels,
    }
);

/// A unit is a block of patches by a block of panels. The epilogue's axes are pixels and channels.
/// Scratch memory holds, for each patch and point, its sums, its row's address and its row, and then a row of zeros.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Winograd {
    pub epilogue: Map,
}

impl Winograd {
    pub(super) fn write(&self, call: &Call) {
        let given = WinogradArguments::read(call);
        let epilogue = self.epilogue.read(call);
        let WinogradArguments { inputs, block_patches, block_panels, .. } = given;
        let (row_bytes, row_count, patch_sums) = (inputs * 4, block_patches * POINTS, POINTS * SUM_BYTES);
        let sums = call.scratch;
        let table = sums + row_count * SUM_BYTES;
        let rows = (table + row_count * 4 + 63) & -64;
        let zeros = rows + row_count * row_bytes;
        range_by(0, row_bytes, 16, |at| store(zeros + at, I32x4.of(0)));

        let panels = given.outputs.div_ceil(8);
        call.for_each_unit(|unit| {
            let (block, part) = unit.div_rem((panels + block_panels - 1) / block_panels);
            let first_patch = block * block_patches;
            let count = (given.patches - first_patch).min(block_patches);
            range(0, count, |patch| {
                given.transform_pixels(first_patch + patch, zeros, rows + patch * POINTS * row_bytes);
            });
            range(0, POINTS, |point| {
                range(0, block_patches, |place| {
                    let row = place.min(count - 1) * POINTS + point;
                    store(table + (point * block_patches + place) * 4, rows + row * row_bytes);
                });
            });

            range_by(part * block_panels, ((part + 1) * block_panels).min(panels), UNIT_PANELS, |first| {
                range(0, POINTS, |point| {
                    let (table, sums) = (table + point * block_patches * 4, sums + point * SUM_BYTES);
                    range(first, (first + UNIT_PANELS).min(panels), |panel| {
                        let words = given.filter + (point * panels + panel) * inputs * PANEL_BYTES;
                        let (sums, stride) = (sums + (panel - first) * PANEL_BYTES, U32.of(patch_sums));
                        range_by(0, count, TILE_ROWS, |patch| {
                            let (entries, sums) = (table + patch * 4, sums + patch * patch_sums);
                            Lanes::Of(F32x4).tile(entries, U32.of(1), inputs, words, sums, stride);
                        });
                    });
                });
                let (channel, channels) = (first * 8, (given.outputs - first * 8).min(UNIT_PANELS * 8));
                range(0, count, |patch| {
                    let sums = sums + patch * patch_sums;
                    transform_sums(sums, channels * 4);
                    given.for_each_result(first_patch + patch, |pixel, point| {
                        epilogue.compute(&[pixel], channel, channels, Some(sums + point * SUM_BYTES));
                    });
                });
            });
        });
    }
}

impl WinogradArguments<Val> {
    /// A patch's image, and its first line and column in the result.
    fn locate(self, patch: Val) -> [Val; 3] {
        let (line, x) = patch.div_rem(self.grid_width.div_ceil(PATCH));
        let (image, y) = line.div_rem(self.grid_height.div_ceil(PATCH));
        [image, y * PATCH, x * PATCH]
    }

    /// Writes `Bᵀ d B`, a row of channels for each point.
    fn transform_pixels(self, patch: Val, zeros: Val, target: Val) {
        let ([image, y, x], row_bytes) = (self.locate(patch), self.inputs * 4);
        range(0, SPAN, |line| {
            // A position before the image wraps around, and so is past its end too.
            let (y, target) = (y + line - self.top, target + line * SPAN * row_bytes);
            let pixels = std::array::from_fn(|column| {
                let x = x + column as i32 - self.left;
                let pixel = self.input + ((image * self.height + y) * self.width + x) * self.pixel_stride;
                (y.lt(self.height) & x.lt(self.width)).select(pixel, zeros)
            });
            transform_rows(pixels, target, row_bytes, row_bytes);
        });
        range(0, SPAN, |column| {
            let (first, stride) = (target + column * row_bytes, row_bytes * SPAN);
            transform_rows(
                std::array::from_fn(|line| first + stride * line as i32),
                first,
                stride,
                row_bytes,
            );
        });
    }

    /// Visits the pixels of a patch that the result has, with the point that holds each.
    fn for_each_result(self, patch: Val, body: impl FnOnce(Val, Val)) {
        let [image, y, x] = self.locate(patch);
        range(0, (self.grid_height - y).min(PATCH), |line| {
            let first = (image * self.grid_height + y + line) * self.grid_width + x;
            range(0, (self.grid_width - x).min(PATCH), |column| body(first + column, line * SPAN + column));
        });
    }
}

fn transform_rows([a, b, c, d, e, f]: [Val; 6], target: Val, stride: Val, bytes: Val) {
    let arguments = [a, b, c, d, e, f, target, stride, bytes];
    subroutine("input transform", arguments, |[sources @ .., target, stride, bytes]| {
        range_by(0, bytes, 16, |at| {
            let address = var(target + at);
            for value in input_transform(sources.map(|source| load(F32x4, source + at))) {
                store(address, value);
                address.advance(stride);
            }
        });
    });
}

/// Turns a patch's sums into `Aᵀ m A`, in its first points.
fn transform_sums(sums: Val, bytes: Val) {
    subroutine("output transform", [sums, bytes], |[sums, bytes]| {
        let (across, down) = (SUM_BYTES, SPAN * SUM_BYTES);
        for (count, between_lines, between_points) in [(SPAN, across, down), (PATCH, down, across)] {
            range_by(sums, sums + count * between_lines, between_lines, |line| {
                range_by(line, line + bytes, 16, |at| {
                    let point = |index: usize| at.at(index as i32 * between_points);
                    let results = output_transform(std::array::from_fn(|index| load(F32x4, point(index))));
                    results.into_iter().enumerate().for_each(|(index, value)| store(point(index), value));
                });
            });
        }
    });
}
