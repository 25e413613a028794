//! Running image operators in the target's layout, and moving the transposes that this makes
//! downstream until they meet and cancel.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Result, Stage, Type, Value};

/// What becomes of a convolution's filter when its image changes layout.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Filters {
    /// It is permuted at compile time, to the layout that goes with the image's.
    Follow,
    Stay,
}

/// Converts an operator that has a layout option.
pub(crate) fn convert(g: &Builder, wanted: Layout, filters: Filters, op: &Op) -> Result<Option<Value>> {
    let (input, current) = match *op {
        Op::Conv2d(Conv2d { input, input_layout, .. })
        | Op::ConvTranspose2d(ConvTranspose2d { input, input_layout, .. }) => (input, input_layout),
        Op::Pool2d(Pool2d { input, layout, .. })
        | Op::InstanceNormalization(InstanceNormalization { input, layout, .. }) => (input, layout),
        _ => return Ok(None),
    };
    if current == wanted {
        return Ok(None);
    }
    let input = relayout_input(g, input, current, wanted)?;
    let converted: Op = match op {
        Op::Conv2d(op) => {
            let is_depthwise = op.groups > 1 && g.shape(input)[wanted.channel_axis()] == op.groups as i64;
            let filter_layout = match wanted {
                _ if filters == Filters::Stay => op.filter_layout,
                Layout::Nchw => FilterLayout::Oihw,
                Layout::Nhwc if is_depthwise => FilterLayout::Ihwo,
                Layout::Nhwc => FilterLayout::Ohwi,
            };
            let filter = g.relayout(op.filter, op.filter_layout.name(), filter_layout.name())?;
            Conv2d { input, filter, filter_layout, input_layout: wanted, ..op.clone() }.into()
        }
        Op::ConvTranspose2d(op) => {
            let filter_layout = match wanted {
                _ if filters == Filters::Stay => op.filter_layout,
                Layout::Nchw => TransposedFilterLayout::Iohw,
                Layout::Nhwc => TransposedFilterLayout::Ohwi,
            };
            let filter = g.relayout(op.filter, op.filter_layout.name(), filter_layout.name())?;
            ConvTranspose2d { input, filter, filter_layout, input_layout: wanted, ..op.clone() }.into()
        }
        Op::Pool2d(op) => Pool2d { input, layout: wanted, ..op.clone() }.into(),
        Op::InstanceNormalization(op) => InstanceNormalization { input, layout: wanted, ..op.clone() }.into(),
        _ => return Ok(None),
    };
    g.relayout(g.push(converted)?, wanted.name(), current.name()).map(Some)
}

/// A transpose between a dequantize and its reader would hide an int8 kernel, so it goes before the quantize.
fn relayout_input(g: &Builder, x: Value, from: Layout, to: Layout) -> Result<Value> {
    if let Op::DequantizeLinear(outer) = g.op(x)
        && let Op::QuantizeLinear(inner) = g.op(outer.input)
        && [outer.scale, inner.scale].iter().all(|&scale| g.ty(scale).volume() == 1)
    {
        let input = g.relayout(inner.input, from.name(), to.name())?;
        let input = g.push_final(QuantizeLinear { input, ..*inner })?;
        return g.push_final(DequantizeLinear { input, ..*outer });
    }
    g.relayout(x, from.name(), to.name())
}

/// Turns `op(transpose(x))` into `transpose(op(x))`, where the other operands can follow at no cost.
pub(crate) fn sink(g: &Builder, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
    let ty = &types[0];
    let transposed = |value| match g.op(value) {
        Op::Transpose(transpose) if g.stage(value) == Stage::Run => Some(transpose),
        _ => None,
    };
    let Some(Transpose { input: source, permutation: order }) =
        op.operands().into_iter().find_map(transposed)
    else {
        return Ok(None);
    };
    if let Op::Reshape(_) = op {
        return Ok(through_unit_axes(g, *source, order, ty)?.map(|value| vec![value]));
    }
    let undo = inverse_permutation(order);
    let follows = |value| {
        let real_axes = g.shape(value).iter().filter(|&&size| size != 1).count();
        let is_alike = transposed(value).is_some_and(|other| other.permutation == *order);
        g.rank(value) <= order.len() && (is_alike || real_axes <= 1 || g.stage(value) == Stage::Compile)
    };
    // Elsewhere than between image layouts, working along another axis could cost more than the transpose.
    let is_between_layouts = matches!(order[..], [0, 3, 1, 2] | [0, 2, 3, 1] | [0, 2, 1]);
    let is_per_element = op.is_elementwise() || matches!(op, Op::QuantizeLinear(_) | Op::DequantizeLinear(_));
    if !op.operands().into_iter().all(follows) || !(is_per_element || is_between_layouts) {
        return Ok(None);
    }

    let mut moved = op.clone();
    let mut result_order = order.clone();
    match &mut moved {
        _ if is_per_element => {}
        Op::Concat(Concat { axis, .. }) | Op::Split(Split { axis, .. }) => *axis = order[*axis],
        Op::Resample2d(resample) => resample.axes = resample.axes.map(|axis| order[axis]),
        Op::Pad(pad) => {
            (pad.beginning_padding, pad.ending_padding) =
                (permuted(&pad.beginning_padding, &undo), permuted(&pad.ending_padding, &undo));
        }
        Op::Slice(slice) => {
            slice.strides =
                undo.iter().filter(|_| !slice.strides.is_empty()).map(|&axis| slice.strides[axis]).collect();
            (slice.starts, slice.sizes) = (permuted(&slice.starts, &undo), permuted(&slice.sizes, &undo));
        }
        Op::Reduce(reduce) => {
            reduce.axes = reduce.axes.iter().map(|&axis| order[axis]).sorted().collect();
            if !reduce.keep_dimensions {
                let kept = order.iter().filter(|axis| !reduce.axes.contains(axis));
                result_order = kept
                    .map(|&axis| axis - reduce.axes.iter().filter(|&&gone| gone < axis).count())
                    .collect();
            }
        }
        Op::RmsNormalization(norm) if transposed(norm.input).is_some() => {
            let axes = norm.axes.iter().map(|&axis| order[axis]).collect();
            let normalized = g.push(RmsNormalization { input: *source, axes, ..*norm })?;
            return Ok(Some(vec![g.transpose(normalized, order)?]));
        }
        Op::Gather(gather)
            if gather.input != gather.indices
                && g.rank(gather.indices) == 1
                && transposed(gather.input).is_some() =>
        {
            let gathered = g.gather(*source, gather.indices, order[gather.axis])?;
            return Ok(Some(vec![g.transpose(gathered, order)?]));
        }
        _ => return Ok(None),
    }
    let moved =
        moved.try_map_operands(|_, operand| g.transpose(g.with_rank(operand, order.len())?, &undo))?;
    g.push_all(moved)?
        .into_iter()
        .map(|result| g.transpose(result, &result_order))
        .collect::<Result<_>>()
        .map(Some)
}

/// A reshape that only adds or drops axes of size 1, as around a one-dimensional convolution, goes first.
fn through_unit_axes(g: &Builder, source: Value, order: &[usize], ty: &Type) -> Result<Option<Value>> {
    let shape = g.shape(source);
    let real = order.iter().copied().filter(|&axis| shape[axis] != 1).collect_vec();
    let places = ty.shape.iter().positions(|&size| size != 1).collect_vec();
    if permuted(shape, &real) != permuted(&ty.shape, &places) {
        return Ok(None);
    }
    let (mut before, mut permutation) = (ty.shape.clone(), (0..ty.rank()).collect_vec());
    for (&place, &axis) in places.iter().zip(&real) {
        let from = places[real.iter().filter(|&&other| other < axis).count()];
        (before[from], permutation[place]) = (shape[axis], from);
    }
    g.transpose(g.reshape(source, &before)?, &permutation).map(Some)
}
