//! Pools and depthwise convolutions.

use itertools::chain;
use webnnc_plan::task::{self, Combination, Geometry};
use webnnc_plan::{Argument, View};

use super::Planner;
use super::map::{Bound, bind};
use crate::kernels::window::{GeometryArguments, Window, WindowArguments};

pub(super) fn window(planner: &mut Planner, task: task::Window) {
    let task::Window { combination, direction, image, weights, geometry, epilogue, .. } = task;
    let [pixels, channels] = epilogue.result.shape[..] else { unreachable!("the task says so") };
    let row_bytes = channels * image.width();
    let pixel_stride =
        if combination == Combination::Overlap { row_bytes * geometry.taps() } else { row_bytes };
    let own_arguments = WindowArguments {
        input: image.read(),
        pixel_stride: pixel_stride.into(),
        weights: weights.as_ref().map_or(0.into(), View::read),
        channels: channels.into(),
    };
    let Bound { map: epilogue, arguments: epilogue_arguments } = bind(epilogue);
    let kernel = Window { dtype: image.dtype, combination, direction, epilogue };
    let work = kernel.work(pixels, channels, geometry.taps());
    let arguments = chain!(own_arguments.list(), geometry_arguments(&geometry), epilogue_arguments);
    planner.dispatch(kernel, work, arguments.collect());
}

pub(super) fn geometry_arguments(geometry: &Geometry) -> Vec<Argument> {
    let arguments = GeometryArguments {
        height: geometry.image[0].into(),
        width: geometry.image[1].into(),
        grid_height: geometry.grid[0].into(),
        grid_width: geometry.grid[1].into(),
        window_height: geometry.window[0].into(),
        window_width: geometry.window[1].into(),
        stride_y: geometry.strides[0].into(),
        stride_x: geometry.strides[1].into(),
        dilation_y: geometry.dilations[0].into(),
        dilation_x: geometry.dilations[1].into(),
        top: geometry.padding_before[0].into(),
        left: geometry.padding_before[1].into(),
    };
    arguments.list()
}
