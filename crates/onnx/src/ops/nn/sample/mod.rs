//! Sampling images at positions that the model computes. Positions are float32 whatever the data is.

mod crops;
mod regions;
mod taps;

use itertools::Itertools;
use webnnc_ir::{Builder, DType, Dim, Result, Value, dims, ensure, volume};

use self::taps::{Outside, sample};
use super::conv::kernel_shape;
use super::kernel::{Kernel, as_float};
use super::window::Window;
use crate::node::Node;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("AffineGrid", 20, 2..=2).lower(affine_grid),
    op("DeformConv", 19, 3..=5).lower(deform_conv),
    op("GridSample", 16, 2..=2).lower(grid_sample),
    op("MaxRoiPool", 1, 2..=2).lower(regions::max_roi_pool),
    op("RoiAlign", 10, 3..=3).lower(regions::roi_align),
    microsoft("CropAndResize", 4..=4).lower(crops::crop_and_resize),
    microsoft("GridSample", 2..=2).lower(grid_sample),
];

fn grid_sample(g: &Builder, n: &Node) -> Result<Value> {
    let [x, grid] = n.inputs()?;
    let (linear, cubic) = (Some(Kernel::Linear), Some(Kernel::Cubic(Kernel::USUAL_SLOPE)));
    let [linear_name, cubic_name] = if n.opset < 20 { ["bilinear", "bicubic"] } else { ["linear", "cubic"] };
    let kernel = n.choice("mode", &[(linear_name, linear), ("nearest", None), (cubic_name, cubic)])?;
    let at_centres = n.attr_or("align_corners", false)?;
    let paddings = [
        ("zeros", Outside::Zeros),
        ("border", Outside::Border),
        ("reflection", Outside::Reflection { at_centres }),
    ];
    let outside = n.choice("padding_mode", &paddings)?;

    let (shape, rank) = (g.shape(x), g.rank(x));
    ensure!(rank > 2 && g.rank(grid) == rank, "the grid, {}, does not suit {}", g.ty(grid), g.ty(x));
    let sizes = &g.shape(grid)[1..rank - 1];
    g.require_shape("the grid", g.shape(grid), &[&shape[..1], sizes, &dims![rank - 2]].concat())?;
    let points = g.flatten(g.cast(grid, DType::F32)?, &[1, rank - 1])?;
    // A point lists its coordinates from the last axis to the first, each from -1 to 1.
    let position = |axis: usize| {
        let shifted = g.add(g.pick(points, 2, rank - 1 - axis)?, 1)?;
        let doubled = if at_centres {
            g.mul(shifted, shape[axis] - 1)?
        } else {
            g.sub(g.mul(shifted, shape[axis])?, 1)?
        };
        g.mul(doubled, 0.5)
    };
    let positions: Vec<Value> = (2..rank).map(position).try_collect()?;
    let samples = sample(g, if kernel.is_some() { as_float(g, x)? } else { x }, &positions, kernel, outside)?;
    g.cast(g.unflatten(g.transpose_matrices(samples)?, 2, sizes)?, g.dtype(x))
}

fn affine_grid(g: &Builder, n: &Node) -> Result<Value> {
    let (theta, shape) = (n.input(0)?, n.required_dims(1, "size")?);
    ensure!(matches!(shape.len(), 4 | 5), "`size` must have 4 or 5 items, not {}", shape.len());
    let (sizes, at_centres) = (&shape[2..], n.attr_or("align_corners", false)?);
    let rank = sizes.len();
    g.require_shape("`theta`", g.shape(theta), &dims![shape[0], rank, rank + 1])?;
    let working = if g.dtype(theta) == DType::F64 { DType::F64 } else { DType::F32 };
    let column = |index| g.unsqueeze(g.pick(g.cast(theta, working)?, 2, index)?, &(1..=rank).collect_vec());
    let term = |axis: usize| {
        let (at, size) = (g.along_axis(g.iota(working, sizes[axis])?, axis, rank + 1)?, sizes[axis]);
        let share = if at_centres { g.div(at, (size - 1).max(1))? } else { g.div(g.add(at, 0.5)?, size)? };
        g.mul(g.sub(g.mul(share, 2)?, 1)?, column(rank - 1 - axis)?)
    };
    g.cast((0..rank).try_fold(column(rank)?, |sum, axis| g.add(sum, term(axis)?))?, g.dtype(theta))
}

/// Samples what each tap of each window sees, and multiplies those columns by the filter.
fn deform_conv(g: &Builder, n: &Node) -> Result<Value> {
    let [x, filter, offsets] = n.inputs()?;
    let kernel = kernel_shape(g, n, filter)?;
    let windows = Window::declared(g, n, x, kernel, 1)?;
    let (groups, offset_groups): (usize, usize) = (n.attr_or("group", 1)?, n.attr_or("offset_group", 1)?);
    let (batch, channels, outputs, rank) = (g.shape(x)[0], g.shape(x)[1], g.shape(filter)[0], kernel.len());
    for (size, parts) in [(channels, groups), (outputs, groups), (channels, offset_groups)] {
        ensure!(parts > 0, "`group` and `offset_group` must be positive");
        g.require(size.modulo(parts).equals(0), || format!("{parts} groups do not divide {size} channels"))?;
    }
    g.require_shape(
        "the filter",
        g.shape(filter),
        &[&[outputs, channels.div_floor(groups)], kernel].concat(),
    )?;
    let counts = windows.iter().map(Window::count).collect_vec();
    let (images, taps, places) = (batch * offset_groups, volume(kernel), volume(&counts));
    let per_place = |channels: Dim| [&[batch, channels], &counts[..]].concat();
    g.require_shape("`offset`", g.shape(offsets), &per_place(taps * offset_groups * rank))?;

    let offsets = g.reshape(g.cast(offsets, DType::F32)?, &dims![images, taps, rank, places])?;
    let position = |(axis, window): (usize, &Window)| {
        let steps = |sizes: &[Dim], step: usize| {
            let along_axis = g.mul(g.coordinates(DType::F32, sizes, axis)?, step)?;
            g.flatten(g.expand(along_axis, sizes)?, &[])
        };
        let tap = g.unsqueeze(g.sub(steps(kernel, window.dilation)?, window.padding[0])?, &[1])?;
        g.flatten(g.add(g.add(tap, steps(&counts, window.stride)?)?, g.pick(offsets, 2, axis)?)?, &[1])
    };
    let positions: Vec<Value> = windows.iter().enumerate().map(position).try_collect()?;
    let grouped = [&[images, channels.div_floor(offset_groups)], &g.shape(x)[2..]].concat();
    let mut samples = sample(g, g.reshape(x, &grouped)?, &positions, Some(Kernel::Linear), Outside::Zeros)?;
    if let Some(mask) = n.optional(4)? {
        g.require_shape("`mask`", g.shape(mask), &per_place(taps * offset_groups))?;
        samples = g.mul(samples, g.reshape(mask, &dims![images, taps * places, 1])?)?;
    }

    let depth = channels.div_floor(groups) * taps;
    let columns = g.reshape(g.transpose_matrices(samples)?, &dims![batch, groups, depth, places])?;
    let product = g.matmul(g.reshape(filter, &dims![groups, outputs.div_floor(groups), depth])?, columns)?;
    let bias = n.optional(3)?.map(|bias| g.along_axis(bias, 1, rank + 2)).transpose()?;
    g.affine(g.reshape(product, &per_place(outputs))?, None, bias)
}
