//! Windows that keep channels apart: depthwise convolutions and pools, on images whose channels come last.

use webnnc_ir::{DType, Dim};
use webnnc_plan::task::{Combination, Direction};

use super::map::Map;
use super::{Call, Count, Work, arguments, element};
use crate::lang::*;

/// The vectors of channels that are summed at a time.
const VECTORS: i32 = 4;

/// The addresses of a tap's pixel and of its weights.
const TAP_BYTES: i32 = 8;

/// Scratch memory has the list of a window's taps, and then the sums of one pixel.
fn list_bytes<T: Count>(taps: T) -> T {
    taps * TAP_BYTES
}

arguments!(
    /// How a grid of windows lies over an image.
    GeometryArguments {
        height, width, grid_height, grid_width, window_height, window_width,
        stride_y, stride_x, dilation_y, dilation_x, top, left,
    }
);

impl GeometryArguments<Val> {
    pub(super) fn take(call: &Call) -> Self {
        Self::read(call)
    }

    /// Whether the window at this column of the grid has no padding to its left or right.
    fn is_between_sides(self, x: Val) -> Val {
        let start = x * self.stride_x;
        let reach = (self.window_width - 1) * self.dilation_x;
        start.ge(self.left) & (start + reach).lt(self.width + self.left)
    }

    /// Visits each tap of one window with its number, whether it is inside the image, and its pixel's number.
    /// Transposed, it visits only the taps by which pixels of the image may spread to this place of the grid.
    pub(super) fn for_each_tap(
        self,
        direction: Direction,
        image: Val,
        [y, x]: [Val; 2],
        body: impl FnOnce(Val, Val, Val),
    ) {
        // A position before the image wraps around, and so is past its end too.
        let locate = |place: Val, tap: Val, [size, stride, dilation, padding]: [Val; 4]| {
            if direction == Direction::Transposed {
                let spread = place + padding - tap * dilation;
                let (position, rest) = spread.div_rem(stride);
                (position, spread.to(I32).ge(0) & rest.eq(0) & position.lt(size))
            } else {
                let position = place * stride + tap * dilation - padding;
                (position, position.lt(size))
            }
        };
        let candidates = |place: Val, count: Val, [_, stride, dilation, padding]: [Val; 4]| {
            if direction == Direction::Forward {
                return [U32.of(0), count, U32.of(1)];
            }
            // Without dilation, only one tap in each stride can reach a place.
            let step = dilation.eq(1).select(stride, 1);
            [(place + padding) % step, count, step]
        };
        let down = [self.height, self.stride_y, self.dilation_y, self.top];
        let across = [self.width, self.stride_x, self.dilation_x, self.left];
        let [first_y, end_y, step_y] = candidates(y, self.window_height, down);
        let [first_x, end_x, step_x] = candidates(x, self.window_width, across);
        range_by(first_y, end_y, step_y, |tap_y| {
            let (y, has_line) = locate(y, tap_y, down);
            let first_tap = tap_y * self.window_width;
            let line = (image * self.height + y) * self.width;
            range_by(first_x, end_x, step_x, |tap_x| {
                let (x, has_column) = locate(x, tap_x, across);
                body(first_tap + tap_x, has_line & has_column, line + x);
            });
        });
    }
}

arguments!(
    /// The weights have a row of channels for each tap, and in an overlap so has each pixel of the input.
    /// The arguments of the geometry and of the epilogue follow.
    WindowArguments { input, pixel_stride, weights, channels }
);

/// A unit is a pixel of the result. The epilogue's axes are pixels and channels.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Window {
    pub dtype: DType,
    pub combination: Combination,
    pub direction: Direction,
    pub epilogue: Map,
}

impl Window {
    pub fn work(&self, pixels: Dim, channels: Dim, taps: Dim) -> Work {
        // The sums are written in whole groups of vectors.
        let sums_bytes = channels * element::bytes(self.dtype) + 16 * VECTORS;
        Work::new(pixels, (taps + self.epilogue.cost()) * (channels.div_ceil(4) + 4))
            .with_scratch(list_bytes(taps) + sums_bytes)
            .with_multiply_adds(pixels * taps * channels)
    }

    pub(super) fn write(&self, call: &Call) {
        let given = WindowArguments::read(call);
        let geometry = GeometryArguments::read(call);
        let epilogue = self.epilogue.read(call);
        let pixel_bytes = given.channels * element::bytes(self.dtype);
        let taps = call.scratch;
        let sums = taps + list_bytes(geometry.window_height * geometry.window_width);

        let (line, x) = call.first.div_rem(geometry.grid_width);
        let (image, y) = line.div_rem(geometry.grid_height);
        let [image, y, x] = [image, y, x].map(var);
        let end = var(taps);
        let shift = var(U32.of(0));
        let is_reusable = var(I32.of(0));
        call.for_each_unit(|pixel| {
            // Away from the sides, a window's taps are those of the one before it, moved along.
            let is_inside = match self.direction {
                Direction::Forward => geometry.is_between_sides(x),
                Direction::Transposed => I32.of(0),
            };
            let list_taps = || {
                end.set(taps);
                shift.set(0);
                geometry.for_each_tap(self.direction, image, [y, x], |tap, is_inside, source| {
                    let source = given.input + source * given.pixel_stride;
                    let own = tap * pixel_bytes;
                    when(is_inside, || {
                        store(
                            end,
                            if self.combination == Combination::Overlap { source + own } else { source },
                        );
                        store(end.at(4), given.weights + own);
                        end.advance(TAP_BYTES);
                    });
                });
            };
            let move_along = || shift.advance(geometry.stride_x * given.pixel_stride);
            either(is_reusable & is_inside & x.ne(0), move_along, list_taps);
            is_reusable.set(is_inside);
            Combiner { dtype: self.dtype, combination: self.combination }.combine(
                taps,
                end,
                shift,
                pixel_bytes,
                sums,
            );
            epilogue.compute(&[pixel], U32.of(0), given.channels, Some(sums));

            x.advance(1);
            when(x.eq(geometry.grid_width), || {
                x.set(0);
                y.advance(1);
                when(y.eq(geometry.grid_height), || {
                    y.set(0);
                    image.advance(1);
                });
            });
        });
    }
}

/// What a window without taps gives.
pub(super) fn identity(combination: Combination) -> f64 {
    if combination == Combination::Max { f64::NEG_INFINITY } else { 0.0 }
}

/// A vector of sums, with one more tap.
pub(super) fn combined(combination: Combination, sum: Val, x: Val, weight: Option<Val>) -> Val {
    match weight {
        Some(weight) => x.mul_add(weight, sum),
        // A true maximum takes eight instructions on x86. This keeps a NaN too.
        None if combination == Combination::Max => sum.at_least(x) | x.is_nan(),
        None => sum + x,
    }
}

/// The inner loops, which windows with different epilogues share.
#[derive(Clone, Copy, PartialEq)]
struct Combiner {
    dtype: DType,
    combination: Combination,
}

impl Combiner {
    /// Combines the listed taps, whose pixels have moved by `shift` since.
    fn combine(self, taps: Val, end: Val, shift: Val, bytes: Val, sums: Val) {
        subroutine(self, [taps, end, shift, bytes, sums], |combiner, [taps, end, shift, bytes, sums]| {
            range_by(0, bytes, 16 * VECTORS, |at| {
                combiner.combine_channels(taps, end, [shift + at, at], sums + at)
            });
        });
    }

    /// The channels are at these offsets from the taps' pixels and weights.
    fn combine_channels(self, taps: Val, end: Val, [in_pixel, offset]: [Val; 2], result: Val) {
        let ty = element::scalar(self.dtype).vector();
        let start = identity(self.combination);
        let sums: Vec<(i32, Val)> = (0..VECTORS).map(|index| (16 * index, var(ty.of(start)))).collect();
        range_by(taps, end, TAP_BYTES, |tap| {
            let source = load(U32, tap) + in_pixel;
            let weights = (self.combination == Combination::Weighted).then(|| load(U32, tap.at(4)) + offset);
            for &(at, sum) in &sums {
                let weight = weights.map(|weights| load(ty, weights.at(at)));
                sum.set(combined(self.combination, sum, load(ty, source.at(at)), weight));
            }
        });
        let count = (self.combination == Combination::Average)
            .then(|| ((end - taps) / TAP_BYTES).max(1).to(ty.lane()).splat());
        for (at, sum) in sums {
            store(result.at(at), count.map_or(sum, |count| sum / count));
        }
    }
}
