//! Convolutions and pools on separate planes. A vector holds neighbouring pixels, so few channels waste no lanes.
//!
//! The image is padded already. With a stride, each of its lines has been dealt out into as many *phases*, so that a tap
//! still reads neighbouring elements.

use webnnc_ir::Dim;
use webnnc_plan::task::Combination;

use super::map::Map;
use super::window::{GeometryArguments, combined, identity};
use super::{Call, Work, arguments};
use crate::lang::*;

/// The pixels of a line that are summed before their epilogue.
const SEGMENT: i32 = 512;

/// The vectors that are summed at a time: enough to hide an addition's latency, and at a line's end, few enough to
/// stay within a cache line past it.
const VECTORS: [i32; 2] = [8, 4];

arguments!(
    /// Strides are in bytes, and `inputs` and `outputs` are those of a group. The arguments of the geometry and of
    /// the epilogue follow.
    StencilArguments { image, image_stride, plane_stride, line_stride, phase_stride, weights, groups, inputs, outputs }
);

/// A unit is a segment of one line, in all the outputs of a group. The epilogue's axes are those of an image in planes.
/// Scratch memory has a segment's sums, and then each tap's offset.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Stencil {
    pub combination: Combination,
    pub epilogue: Map,
}

pub(crate) struct StencilSizes {
    /// Over all images and groups.
    pub lines: Dim,
    pub width: Dim,
    pub outputs: Dim,
    /// Over all the inputs of a group.
    pub taps: Dim,
}

impl Stencil {
    pub fn work(&self, StencilSizes { lines, width, outputs, taps }: StencilSizes) -> Work {
        let vectors = width.min(SEGMENT).div_ceil(4) + 4;
        Work::new(lines * width.div_ceil(SEGMENT), outputs * vectors * (taps + self.epilogue.cost()))
            .with_scratch((taps + SEGMENT) * 4)
            .with_multiply_adds(lines * width * outputs * taps)
    }

    pub(super) fn write(&self, call: &Call) {
        let given = StencilArguments::read(call);
        let geometry = GeometryArguments::take(call);
        let epilogue = self.epilogue.read(call);
        let sums = call.scratch;
        let offsets = sums + 4 * SEGMENT;
        let offsets_bytes = list_offsets(given, geometry, offsets) - offsets;

        call.for_each_unit(|unit| {
            let (line, segment) = unit.div_rem(geometry.grid_width.div_ceil(SEGMENT));
            let (stacked_group, y) = line.div_rem(geometry.grid_height);
            let (image, group) = stacked_group.div_rem(given.groups);
            let first = segment * SEGMENT;
            let count = (geometry.grid_width - first).min(SEGMENT);
            let planes = given.image + image * given.image_stride + group * given.inputs * given.plane_stride;
            let corner = planes + y * geometry.stride_y * given.line_stride + first * 4;
            range(group * given.outputs, (group + 1) * given.outputs, |channel| {
                let weights = given.weights + channel * offsets_bytes;
                combine(self.combination, [corner, offsets, offsets_bytes, weights, count * 4, sums]);
                if self.combination == Combination::Average {
                    divide_by_counts(geometry, [y, first], count, sums);
                }
                epilogue.compute(&[image, channel, y], first, count, Some(sums));
            });
        });
    }
}

/// Writes the distance of each tap from its window's corner, and gives the end of that list.
fn list_offsets(given: StencilArguments<Val>, geometry: GeometryArguments<Val>, list: Val) -> Val {
    let end = var(list);
    range(0, given.inputs, |input| {
        range(0, geometry.window_height, |y| {
            let line = input * given.plane_stride + y * geometry.dilation_y * given.line_stride;
            range(0, geometry.window_width, |x| {
                let (place, phase) = (x * geometry.dilation_x).div_rem(geometry.stride_x);
                store(end, line + phase * given.phase_stride + place * 4);
                end.advance(4);
            });
        });
    });
    end
}

fn combine(combination: Combination, arguments: [Val; 6]) {
    subroutine(
        combination,
        arguments,
        |combination, [corner, offsets, offsets_bytes, weights, bytes, result]| {
            let block = |vectors: i32, at: Val| {
                let sums: Vec<Val> = (0..vectors).map(|_| var(F32x4.of(identity(combination)))).collect();
                let start = corner + at;
                range_by(0, offsets_bytes, 4, |tap| {
                    let source = start + load(U32, offsets + tap);
                    let weight =
                        (combination == Combination::Weighted).then(|| load_splat(F32x4, weights + tap));
                    for (index, &sum) in (0..).zip(&sums) {
                        sum.set(combined(combination, sum, load(F32x4, source.at(16 * index)), weight));
                    }
                });
                let target = result + at;
                (0..).zip(sums).for_each(|(index, sum)| store(target.at(16 * index), sum));
            };
            let [many, few] = VECTORS;
            let whole = bytes & (-16 * many);
            range_by(0, whole, 16 * many, |at| block(many, at));
            range_by(whole, bytes, 16 * few, |at| block(few, at));
        },
    );
}

/// Makes means of a segment's sums. Padding does not count.
fn divide_by_counts(geometry: GeometryArguments<Val>, [y, first]: [Val; 2], count: Val, sums: Val) {
    let inside = |places: Val, axis: [Val; 4]| {
        let [stride, padding, window, size] = axis.map(Val::splat);
        let start = places * stride - padding;
        ((start + window).min(size) - start.max(0)).max(1).to(F32x4)
    };
    let lines = inside(y.splat(), [geometry.stride_y, geometry.top, geometry.window_height, geometry.height]);
    range_by(0, count, 4, |x| {
        let places = (first + x).splat() + lanes([0, 1, 2, 3]);
        let columns =
            inside(places, [geometry.stride_x, geometry.left, geometry.window_width, geometry.width]);
        store(sums + x * 4, load(F32x4, sums + x * 4) / (lines * columns));
    });
}
