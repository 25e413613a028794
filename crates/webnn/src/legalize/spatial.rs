//! Pools, transposed convolutions and resampling, in the forms that every browser computes alike.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, MAX_SIZE, Result, Type, Value, ensure};

use super::numerics::widened;
use crate::{Quirk, Target};

/// Each tap of a sliced pool costs two nodes.
const MAX_TAPS: usize = 4096;

fn pad_plane(g: &Builder, x: Value, layout: Layout, padding: [Dim; 4], value: f64) -> Result<Value> {
    let (mut before, mut after) = ([Dim::ZERO; 4], [Dim::ZERO; 4]);
    for (index, axis) in layout.spatial_axes().into_iter().enumerate() {
        (before[axis], after[axis]) = (padding[2 * index], padding[2 * index + 1]);
    }
    g.pad(x, &before, &after, value)
}

/// Pads explicitly, and pools by slices where the target lacks the type or the dilations.
pub(super) fn pool(
    g: &Builder,
    target: &Target,
    op: &Pool2d,
    ty: &Type,
    is_native: bool,
) -> Result<Option<Value>> {
    let needs_slices = !is_native || (op.dilations != [1, 1] && target.has(Quirk::PoolDilations));
    let needs_pad = op.padding != [Dim::ZERO; 4] && target.has(Quirk::PoolPadding);
    if !needs_slices && !needs_pad {
        return Ok(None);
    }
    let padded_pool = |kind, x| {
        let input = pad_plane(
            g,
            x,
            op.layout,
            op.padding,
            if kind == PoolKind::Max { f64::NEG_INFINITY } else { 0.0 },
        )?;
        let unpadded = Pool2d { kind, input, padding: [Dim::ZERO; 4], ..op.clone() };
        if needs_slices { pool_by_slices(g, &unpadded, ty) } else { g.push(unpadded) }
    };
    let x = op.input;
    Ok(Some(match op.kind {
        PoolKind::Max => padded_pool(PoolKind::Max, x)?,
        PoolKind::L2 => {
            let taps = op.window_dimensions[0] * op.window_dimensions[1];
            g.sqrt(g.mul(padded_pool(PoolKind::Average, g.mul(x, x)?)?, taps)?)?
        }
        PoolKind::Average if op.padding == [Dim::ZERO; 4] => padded_pool(PoolKind::Average, x)?,
        PoolKind::Average => {
            // The same pool over ones gives the share of each window that is not padding.
            let share = padded_pool(PoolKind::Average, plane_of_ones(g, x, op.layout)?)?;
            g.div(padded_pool(PoolKind::Average, x)?, g.select(g.equal(share, 0)?, 1, share)?)?
        }
    }))
}

/// One channel of one image, of the size and type of `x`.
fn plane_of_ones(g: &Builder, x: Value, layout: Layout) -> Result<Value> {
    let mut plane = Type::new(g.dtype(x), [1; 4]);
    layout.spatial_axes().into_iter().for_each(|axis| plane.shape[axis] = g.shape(x)[axis]);
    g.full(&plane, 1)
}

/// An unpadded maximum or average.
fn pool_by_slices(g: &Builder, op: &Pool2d, ty: &Type) -> Result<Value> {
    if op.kind == PoolKind::Max {
        return combine_taps(g, BinaryKind::Max, op.input, op, ty);
    }
    let sums = combine_taps(g, BinaryKind::Add, widened(g, op.input)?, op, ty)?;
    g.cast(g.div(sums, op.window_dimensions[0] * op.window_dimensions[1])?, ty.dtype)
}

/// Combines the elements of `x` in each of `op`'s windows, an axis at a time. `x` is padded already.
fn combine_taps(g: &Builder, kind: BinaryKind, mut x: Value, op: &Pool2d, ty: &Type) -> Result<Value> {
    for (index, axis) in op.layout.spatial_axes().into_iter().enumerate() {
        let taps = g.known_size(op.window_dimensions[index], "the window's size")?;
        ensure!(taps <= MAX_TAPS, "a dilated or integer window of {taps} is past the limit of {MAX_TAPS}");
        let slices = (0..taps)
            .map(|tap| g.stride(x, axis, tap * op.dilations[index], ty.shape[axis], op.strides[index]));
        x = g.combine(kind, slices)?;
    }
    Ok(x)
}

pub(super) fn is_small_average(op: &Pool2d) -> bool {
    let is_small = |taps: &Dim| taps.as_usize().is_some_and(|taps| taps <= MAX_TAPS);
    op.kind == PoolKind::Average && op.window_dimensions.iter().all(is_small)
}

/// Each window's sum, by one true division.
pub(super) fn exact_average(g: &Builder, op: &Pool2d, ty: &Type) -> Result<Value> {
    let sums = |x| combine_taps(g, BinaryKind::Add, pad_plane(g, x, op.layout, op.padding, 0.0)?, op, ty);
    let x = widened(g, op.input)?;
    let counts = if op.padding == [Dim::ZERO; 4] {
        g.scalar(g.dtype(x), op.window_dimensions[0] * op.window_dimensions[1])?
    } else {
        g.max(sums(plane_of_ones(g, x, op.layout)?)?, 1)?
    };
    g.cast(g.div(sums(x)?, counts)?, ty.dtype)
}

/// Leaves only an unpadded, undilated transposed convolution of one group, or else an ordinary one.
pub(super) fn conv_transpose(g: &Builder, op: &ConvTranspose2d, ty: &Type) -> Result<Option<Value>> {
    let kernel = permuted(g.shape(op.filter), &layout_permutation(op.filter_layout.name(), "hw"));
    let leaves_gaps = kernel.iter().zip(op.strides).any(|(size, stride)| !size.at_least(stride).is_proven());
    let is_plain = op.groups == 1 && op.dilations == [1, 1] && !leaves_gaps;
    if is_plain && op.padding == [Dim::ZERO; 4] && op.output_padding == [Dim::ZERO; 2] {
        return Ok(None);
    }
    // Where the result reaches past the last window it holds only the bias, which must then come last.
    let missing = [0, 1].map(|index| (op.output_padding[index] - op.padding[2 * index + 1]).max(0));
    let (early, late) = if is_plain && missing == [Dim::ZERO; 2] { (op.bias, None) } else { (None, op.bias) };
    let whole = ConvTranspose2d {
        padding: [Dim::ZERO; 4],
        output_padding: [Dim::ZERO; 2],
        bias: early,
        ..op.clone()
    };
    let whole = if is_plain { g.push(whole)? } else { as_convolution(g, &whole)? };
    let padded = pad_plane(g, whole, op.input_layout, [Dim::ZERO, missing[0], Dim::ZERO, missing[1]], 0.0)?;
    let (mut starts, [rows, columns]) = ([Dim::ZERO; 4], op.input_layout.spatial_axes());
    (starts[rows], starts[columns]) = (op.padding[0], op.padding[2]);
    let bias = late.map(|bias| g.along_axis(bias, op.input_layout.channel_axis(), 4)).transpose()?;
    g.affine(g.slice(padded, &starts, &ty.shape, &[1; 4])?, None, bias).map(Some)
}

/// Convolves with the flipped filter. Where the stride divides the kernel, each phase of the stride is
/// computed as channels of its own. Elsewhere the input is spread out with zeros, which costs more.
fn as_convolution(g: &Builder, op: &ConvTranspose2d) -> Result<Value> {
    let filter = g.relayout(op.filter, op.filter_layout.name(), "iohw")?;
    let (inputs, outputs, kernel) = (g.shape(filter)[0], g.shape(filter)[1], &g.shape(filter)[2..]);
    let (mut x, mut phases) = (op.input, [Dim::ONE; 2]);
    for (index, axis) in op.input_layout.spatial_axes().into_iter().enumerate() {
        let stride = Dim::from(op.strides[index]);
        if stride == 1 || (op.dilations[index] == 1 && kernel[index].modulo(stride) == 0) {
            phases[index] = stride;
        } else {
            let mut shape = g.shape(x).to_vec();
            let spaced = g.pad_axis(g.unsqueeze(x, &[axis + 1])?, axis + 1, [Dim::ZERO, stride - 1], 0)?;
            shape[axis] = shape[axis] * stride;
            x = g.narrow(g.reshape(spaced, &shape)?, axis, 0, shape[axis] - (stride - 1))?;
        }
    }

    // In the layouts, `g` is the group, and `y` and `x` are the phases.
    let [rows, columns] = [0, 1].map(|index| kernel[index].div_floor(phases[index]));
    let (groups, [row_phases, column_phases]) = (Dim::from(op.groups), phases);
    let filter = g.reshape(
        filter,
        &[groups, inputs.div_floor(groups), outputs, rows, row_phases, columns, column_phases],
    )?;
    let by_phase = g.flatten(g.relayout(filter, "giohywx", "goyxhwi")?, &[4, 5, 6])?;
    let filter = g.reverse(by_phase, &[1, 2])?;
    let [vertical, horizontal] = [(rows - 1) * op.dilations[0], (columns - 1) * op.dilations[1]];
    let layered = g.push(Conv2d {
        padding: [vertical, vertical, horizontal, horizontal],
        dilations: op.dilations,
        groups: op.groups,
        input_layout: op.input_layout,
        filter_layout: FilterLayout::Ohwi,
        ..Conv2d::new(x, filter)
    })?;
    if phases == [Dim::ONE; 2] {
        return Ok(layered);
    }
    let layered =
        g.unflatten(layered, op.input_layout.channel_axis(), &[groups * outputs, row_phases, column_phases])?;
    match op.input_layout {
        Layout::Nchw => g.flatten(g.relayout(layered, "ncyxhw", "nchywx")?, &[1, 2, 4]),
        Layout::Nhwc => g.flatten(g.relayout(layered, "nhwcyx", "nhywxc")?, &[1, 3, 5]),
    }
}

/// The specification breaks ties between neighbours downwards. Whole factors have none.
pub(super) fn resample(g: &Builder, target: &Target, op: &Resample2d, ty: &Type) -> Result<Option<Value>> {
    let sizes = op.axes.iter().map(|&axis| (axis, g.shape(op.input)[axis], ty.shape[axis])).collect_vec();
    if op.mode == Interpolation::Linear && ty.dtype.is_integer() {
        let smooth = g.push(Resample2d { input: g.cast(op.input, DType::F32)?, ..op.clone() })?;
        return g.cast(g.round_even(smooth)?, ty.dtype).map(Some);
    }
    let has_ties =
        op.mode == Interpolation::Nearest && sizes.iter().any(|&(_, from, to)| to.modulo(from) != 0);
    if !has_ties || !target.has(Quirk::ResampleTies) {
        return Ok(None);
    }
    let nearest = |x, (axis, from, to): (usize, Dim, Dim)| {
        g.require(Dim::int(MAX_SIZE).at_least(from * to * 2), || {
            format!("cannot resample {from} elements to {to}")
        })?;
        let centres = g.add(g.mul(g.iota(DType::I32, to)?, from * 2)?, from - 1)?;
        g.gather(x, g.div(centres, to * 2)?, axis)
    };
    sizes.into_iter().filter(|(_, from, to)| from != to).try_fold(op.input, nearest).map(Some)
}
