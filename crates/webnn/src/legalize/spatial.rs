//! Pools, transposed convolutions and resampling, in the forms that every browser computes alike.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, MAX_SIZE, Result, Type, Value, ensure};

/// Each tap of a sliced pool costs two nodes.
const MAX_TAPS: usize = 4096;

fn pad_plane(g: &Builder, x: Value, layout: Layout, padding: [Dim; 4], value: f64) -> Result<Value> {
    let (mut before, mut after) = ([Dim::ZERO; 4], [Dim::ZERO; 4]);
    for (index, axis) in layout.spatial_axes().into_iter().enumerate() {
        (before[axis], after[axis]) = (padding[2 * index], padding[2 * index + 1]);
    }
    g.pad(x, &before, &after, value)
}

/// Chromium rejects dilations, and disagrees with itself about what padding holds. So pad explicitly.
pub(super) fn pool(g: &Builder, op: &Pool2d, ty: &Type, is_native: bool) -> Result<Option<Value>> {
    let needs_slices = !is_native || op.dilations != [1, 1];
    if !needs_slices && op.padding == [Dim::ZERO; 4] {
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
            let mut plane = Type::new(ty.dtype, [1; 4]);
            op.layout.spatial_axes().into_iter().for_each(|axis| plane.shape[axis] = g.shape(x)[axis]);
            let share = padded_pool(PoolKind::Average, g.full(&plane, 1)?)?;
            g.div(padded_pool(PoolKind::Average, x)?, g.select(g.equal(share, 0)?, 1, share)?)?
        }
    }))
}

/// An unpadded maximum or average, an axis at a time.
fn pool_by_slices(g: &Builder, op: &Pool2d, ty: &Type) -> Result<Value> {
    let mut x = op.input;
    for (index, axis) in op.layout.spatial_axes().into_iter().enumerate() {
        let taps = g.known_size(op.window_dimensions[index], "the window's size")?;
        ensure!(taps <= MAX_TAPS, "a dilated or integer window of {taps} is past the limit of {MAX_TAPS}");
        let slices = (0..taps)
            .map(|tap| g.stride(x, axis, tap * op.dilations[index], ty.shape[axis], op.strides[index]));
        x = match op.kind {
            PoolKind::Max => g.combine(BinaryKind::Max, slices)?,
            _ => g.div(g.combine(BinaryKind::Add, slices)?, taps)?,
        };
    }
    Ok(x)
}

/// Chromium takes no groups, no dilations and few paddings.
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
    let (groups, [down, across]) = (Dim::from(op.groups), phases);
    let filter =
        g.reshape(filter, &[groups, inputs.div_floor(groups), outputs, rows, down, columns, across])?;
    let filter = g.reverse(g.flatten(g.relayout(filter, "giohywx", "goyxhwi")?, &[4, 5, 6])?, &[1, 2])?;
    let [above, beside] = [(rows - 1) * op.dilations[0], (columns - 1) * op.dilations[1]];
    let layered = g.push(Conv2d {
        padding: [above, above, beside, beside],
        dilations: op.dilations,
        groups: op.groups,
        input_layout: op.input_layout,
        filter_layout: FilterLayout::Ohwi,
        ..Conv2d::new(x, filter)
    })?;
    if phases == [Dim::ONE; 2] {
        return Ok(layered);
    }
    let layered = g.unflatten(layered, op.input_layout.channel_axis(), &[groups * outputs, down, across])?;
    match op.input_layout {
        Layout::Nchw => g.flatten(g.relayout(layered, "ncyxhw", "nchywx")?, &[1, 2, 4]),
        Layout::Nhwc => g.flatten(g.relayout(layered, "nhwcyx", "nhywxc")?, &[1, 3, 5]),
    }
}

/// The specification breaks ties between neighbours downwards, and Chromium upwards. Whole factors have none.
pub(super) fn resample(g: &Builder, op: &Resample2d, ty: &Type) -> Result<Option<Value>> {
    let sizes = op.axes.iter().map(|&axis| (axis, g.shape(op.input)[axis], ty.shape[axis])).collect_vec();
    if op.mode == Interpolation::Linear && ty.dtype.is_integer() {
        let smooth = g.push(Resample2d { input: g.cast(op.input, DType::F32)?, ..op.clone() })?;
        return g.cast(g.round_even(smooth)?, ty.dtype).map(Some);
    }
    if op.mode == Interpolation::Linear || sizes.iter().all(|&(_, from, to)| to.modulo(from) == 0) {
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
