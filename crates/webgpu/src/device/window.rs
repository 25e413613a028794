//! Pools and depthwise convolutions.

use webnnc_ir::Dim;
use webnnc_plan::task::{Combination, Direction, Geometry, Window};

use super::map::{quad_cost, with_epilogue};
use super::{Planner, quads_in};
use crate::kernel::{Call, Work};

pub(super) fn window(planner: &mut Planner, task: Window) {
    let Window { combination, direction, batch, image, weights, geometry, epilogue } = task;
    let [pixels, channels] = epilogue.result.shape[..] else { unreachable!("the task says so") };
    let [height, width] = geometry.image;
    let taps = geometry.taps();
    // The shader reads a row of channels for each tap. Unless the taps have their own, they all get the same.
    let rows_in_pixel = if combination == Combination::Overlap { taps } else { Dim::ONE };
    let image = image.reinterpreted(image.dtype, &[batch, height, width, rows_in_pixel, channels]);

    let mut call = bind_geometry(Call::new("window"), &geometry)
        .flag("transposed", direction == Direction::Transposed)
        .flag("weighted", combination == Combination::Weighted)
        .flag("max", combination == Combination::Max)
        .flag("average", combination == Combination::Average)
        .size("window_height", geometry.window[0])
        .size("pixels", pixels)
        .size("channels", channels)
        .read_quads("image", &image);
    if let Some(weights) = weights {
        call = call.read_quads("weights", &weights.reinterpreted(weights.dtype, &[taps, channels]));
    }
    with_epilogue(planner, 2, epilogue, |planner, epilogue| {
        let work = Work::for_each(pixels * quads_in(channels), taps * 16 + quad_cost(&epilogue.formula));
        call.epilogue(epilogue).dispatch(planner, work);
    });
}

/// Gives a call what `geometry.wgsl` needs.
pub(super) fn bind_geometry(call: Call, geometry: &Geometry) -> Call {
    call.size("height", geometry.image[0])
        .size("width", geometry.image[1])
        .size("grid_height", geometry.grid[0])
        .size("grid_width", geometry.grid[1])
        .size("window_width", geometry.window[1])
        .size("stride_y", geometry.strides[0])
        .size("stride_x", geometry.strides[1])
        .size("dilation_y", geometry.dilations[0])
        .size("dilation_x", geometry.dilations[1])
        .size("padding_y", geometry.padding_before[0])
        .size("padding_x", geometry.padding_before[1])
}
