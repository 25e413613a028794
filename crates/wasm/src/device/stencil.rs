//! Convolutions and pools whose channels would leave most of a vector empty.

use itertools::chain;
use webnnc_ir::{Dim, dims};
use webnnc_plan::View;
use webnnc_plan::task::{self, Channels, Combination, Geometry};

use super::Planner;
use super::map::{Bound, bind};
use super::window::geometry_arguments;
use crate::kernels::stencil::{Stencil, StencilArguments, StencilSizes};

/// A shorter line would waste more lanes than the channels do.
const SHORT_LINE: i64 = 8;

/// Up to this many outputs fill at most half of a product's panel.
const FEW_OUTPUTS: i64 = 4;

/// Fewer channels than this fill under half of a window's vectors.
const FEW_CHANNELS: i64 = 8;

pub(super) fn is_better(
    Channels { groups, inputs, outputs, are_planes }: Channels,
    geometry: &Geometry,
) -> bool {
    let most = |size: Dim| size.range().1;
    let is_unsuited = if inputs == 1 && outputs == 1 {
        most(groups) < FEW_CHANNELS
    } else {
        // A pointwise product lists no taps, so it is cheaper than a change of layout.
        most(outputs) <= FEW_OUTPUTS && (geometry.taps() != 1 || most(inputs) < FEW_CHANNELS)
    };
    let saves_copies = are_planes && most(outputs) <= FEW_OUTPUTS;
    (is_unsuited || saves_copies) && most(geometry.grid[1]) >= SHORT_LINE
}

pub(super) fn stencil(planner: &mut Planner, task: task::Stencil) {
    let task::Stencil { combination, image, groups, weights, geometry, epilogue } = task;
    let [batch, channels, height, width] = epilogue.result.shape[..] else {
        unreachable!("the task says so")
    };
    let [inputs, outputs] = match &weights {
        Some(weights) => [weights.shape[1], channels.div_floor(groups)],
        None => [Dim::ONE; 2],
    };
    let filler = if combination == Combination::Max { f64::NEG_INFINITY } else { 0.0 };
    let phases = in_phases(planner, &image, &geometry, filler);
    let own_arguments = StencilArguments {
        image: phases.read(),
        image_stride: phases.step(0).into(),
        plane_stride: phases.step(1).into(),
        line_stride: phases.step(2).into(),
        phase_stride: phases.step(3).into(),
        weights: weights.as_ref().map_or(0.into(), View::read),
        groups: groups.into(),
        inputs: inputs.into(),
        outputs: outputs.into(),
    };
    let Bound { map: epilogue, arguments: epilogue_arguments } = bind(epilogue);
    let kernel = Stencil { combination, epilogue };
    let taps = inputs * geometry.taps();
    let work = kernel.work(StencilSizes { lines: batch * groups * height, width, outputs, taps });
    let arguments = chain!(own_arguments.list(), geometry_arguments(&geometry), epilogue_arguments);
    planner.dispatch(kernel, work, arguments.collect());
}

/// The padded image as `[batch, channels, height, phases, elements of a phase]`.
fn in_phases(planner: &mut Planner, image: &View, geometry: &Geometry, filler: f64) -> View {
    let Geometry { grid, window, strides, dilations, padding_before: [top, left], .. } = *geometry;
    // A pool that rounds up may reach past its padding.
    let [bottom, right] = [0, 1].map(|axis| {
        let reach = (grid[axis] - 1) * strides[axis] + (window[axis] - 1) * dilations[axis] + 1;
        (reach - geometry.padding_before[axis] - geometry.image[axis]).max(0)
    });
    let length = (left + geometry.image[1] + right).div_ceil(strides[1]);
    let right = length * strides[1] - left - geometry.image[1];
    let padded = if [top, left, bottom, right] == [Dim::ZERO; 4] {
        image.clone()
    } else {
        let filler = planner.scalar(image.dtype, filler);
        planner.pad(image, &dims![0, 0, top, left], &dims![0, 0, bottom, right], &filler)
    };
    let dealt = planner.reshape(&padded, &[&padded.shape[..3], &dims![length, strides[1]]].concat());
    planner.with_dense_rows(&dealt.transposed())
}
