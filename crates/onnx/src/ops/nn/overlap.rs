//! The transposes of sliding a window: each element spreads over one, and what overlaps is added up.

use itertools::{Itertools, izip};
use webnnc_ir::op::{ConvTranspose2d, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value, bail, dims, ensure, volume};

use super::conv::kernel_shape;
use super::window::{self, AutoPad, Window};
use crate::node::Node;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Col2Im", 18, 3..=3).lower(col2im),
    op("ConvTranspose", 1, 2..=3)
        .direct(&["convTranspose2d"])
        .lower(|g, n| conv_transpose(g, n, None, n.optional(2)?)),
    microsoft("ConvTransposeWithDynamicPads", 2..=4)
        .direct(&["convTranspose2d"])
        .lower(|g, n| conv_transpose(g, n, n.dims(2, "Pads")?, n.optional(3)?)),
];

/// Adds up windows. `x` has their kernel on `axis` and their number on the next, and the result has
/// `window.size` in place of both.
fn overlap_add(g: &Builder, x: Value, axis: usize, window: &Window) -> Result<Value> {
    let (kernel, count, stride) = (window.kernel, g.shape(x)[axis + 1], window.stride);
    let at = g.add(g.iota(DType::I32, window.size)?, window.padding[0])?;
    let terms = |terms| g.coordinates(DType::I32, &[terms, window.size], 0);
    // Without dilation, only every `stride`th tap can land on an element.
    let tap = match window.dilation {
        1 => {
            let strides = g.sub(terms(kernel.div_ceil(stride))?, g.div(at, stride)?)?;
            g.add(at, g.mul(strides, stride)?)?
        }
        _ => terms(kernel)?,
    };
    let start = g.sub(at, g.mul(tap, window.dilation)?)?;
    let source = g.div(start, stride)?;
    let is_window = g.and(g.greater_or_equal(start, 0)?, g.lesser(source, count)?)?;
    let lands = g.and(g.equal(g.mul(source, stride)?, start)?, g.and(is_window, g.lesser(tap, kernel)?)?)?;

    let merged = [&g.shape(x)[..axis], &[kernel * count], &g.shape(x)[axis + 2..]].concat();
    let with_zero = g.pad_axis(g.reshape(x, &merged)?, axis, [Dim::ZERO, Dim::ONE], 0)?;
    let indices = g.select(lands, g.add(g.mul(tap, count)?, source)?, kernel * count)?;
    g.reduce(ReduceKind::Sum, g.gather(with_zero, indices, axis)?, &[axis], false)
}

fn col2im(g: &Builder, n: &Node) -> Result<Value> {
    let (x, image, block) =
        (n.input(0)?, n.required_dims(1, "image_shape")?, n.required_dims(2, "block_shape")?);
    let &[batch, rows, columns] = g.shape(x) else { bail!("{} must have rank 3", g.ty(x)) };
    for &size in image.iter().chain(&block) {
        g.require(size.at_least(1), || "`image_shape` and `block_shape` must be positive".into())?;
    }
    let channels = rows.div_floor(volume(&block));
    let result = Type::new(g.dtype(x), [&[batch, channels], &image[..]].concat());
    let windows = Window::declared(g, n, g.full(&result, 0)?, &block, 1)?;
    let counts = windows.iter().map(Window::count).collect_vec();
    g.require_shape(
        "the input",
        &[batch, rows, columns],
        &[batch, channels * volume(&block), volume(&counts)],
    )?;

    // Each axis of the block moves next to the axis that counts its windows.
    let rank = block.len();
    let order = [0].into_iter().chain((1..=rank).interleave(rank + 1..=2 * rank)).collect_vec();
    let paired = g.transpose(g.reshape(x, &[&[batch * channels], &block[..], &counts].concat())?, &order)?;
    let summed =
        izip!(1.., &windows).try_fold(paired, |x, (axis, window)| overlap_add(g, x, axis, window))?;
    g.reshape(summed, &result.shape)
}

fn conv_transpose(g: &Builder, n: &Node, pads: Option<Vec<Dim>>, bias: Option<Value>) -> Result<Value> {
    let [x, filter] = n.inputs()?;
    let mut windows = Window::declared(g, n, x, kernel_shape(g, n, filter)?, 1)?;
    let (rank, auto_pad) = (windows.len(), AutoPad::of(n)?);
    if let Some(pads) = pads {
        ensure!(pads.len() == 2 * rank, "`Pads` must have {} items, not {}", 2 * rank, pads.len());
        for (axis, window) in windows.iter_mut().enumerate() {
            window.padding = [g.abbreviate(pads[axis], "a pad")?, g.abbreviate(pads[rank + axis], "a pad")?];
        }
    }
    let extra =
        n.attr::<Vec<usize>>("output_padding")?.filter(|extra| !extra.is_empty()).unwrap_or(vec![0; rank]);
    ensure!(extra.len() == rank, "`output_padding` must have {rank} items, not {}", extra.len());
    // Some exporters list the batch and the channels too.
    let wanted: Vec<usize> = n.attr_or("output_shape", Vec::new())?;
    ensure!(
        [0, rank, rank + 2].contains(&wanted.len()),
        "`output_shape` must have {rank} items, not {}",
        wanted.len()
    );
    let wanted = &wanted[wanted.len().saturating_sub(rank)..];

    // From here on, each is the window of the convolution that this one transposes.
    for (axis, window) in windows.iter_mut().enumerate() {
        let whole = window.reach(window.size) + extra[axis];
        let cropped_to = |size: Dim| (size, auto_pad.share((whole - size).max(0))[0]);
        let (size, before) = match (wanted.get(axis), auto_pad) {
            (Some(&size), _) => cropped_to(size.into()),
            (None, AutoPad::NotSet) => (whole - window.padding[0] - window.padding[1], window.padding[0]),
            (None, AutoPad::Valid) => (whole, Dim::ZERO),
            (None, _) => cropped_to(window.size * window.stride),
        };
        g.require(size.at_least(1), || format!("`pads` leave nothing of an axis of size {whole}"))?;
        (window.size, window.padding) = (size, [before, window.reach(window.size) - before - size]);
    }
    let groups = n.attr_or("group", 1)?;
    spread(g, x, filter, bias, &windows, groups)
}

/// An end padding is negative where the result reaches past the last window.
fn spread(
    g: &Builder,
    x: Value,
    filter: Value,
    bias: Option<Value>,
    windows: &[Window],
    groups: usize,
) -> Result<Value> {
    match *windows {
        [rows, columns] => {
            let ([top, bottom, left, right], strides, dilations) = window::options([rows, columns]);
            g.push(ConvTranspose2d {
                padding: [top, bottom.max(0), left, right.max(0)],
                output_sizes: Some([rows.size, columns.size]),
                strides,
                dilations,
                groups,
                bias,
                ..ConvTranspose2d::new(x, filter)
            })
        }
        [only] => {
            let (x, filter) = (g.unsqueeze(x, &[2])?, g.unsqueeze(filter, &[2])?);
            g.squeeze(spread(g, x, filter, bias, &[Window::unit(Dim::ONE), only], groups)?, &[2])
        }
        _ => {
            // The first spatial axis joins the batch, and the filter's joins its output channels.
            let (shape, taps) = (g.shape(x), g.shape(filter));
            let planes = g.reshape(
                g.move_axis(x, 2, 1)?,
                &[&dims![shape[0] * shape[2], shape[1]], &shape[3..]].concat(),
            )?;
            let filter = g.reshape(filter, &[&dims![taps[0], taps[1] * taps[2]], &taps[3..]].concat())?;
            let shares = spread(g, planes, filter, None, &windows[1..], groups)?;
            let (outputs, plane) = (taps[1] * groups, &g.shape(shares)[2..]);
            let shares = g.reshape(shares, &[shape[0], shape[2], outputs, taps[2], volume(plane)])?;
            let sum = g.unflatten(overlap_add(g, g.move_axis(shares, 1, 3)?, 2, &windows[0])?, 3, plane)?;
            let per_channel = |bias| {
                g.require_shape("the bias", g.shape(bias), &[outputs])?;
                g.along_axis(bias, 1, shape.len())
            };
            g.affine(sum, None, bias.map(per_channel).transpose()?)
        }
    }
}
