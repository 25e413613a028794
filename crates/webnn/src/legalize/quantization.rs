//! Quantization. Browsers fuse these operators with their neighbours, so they are kept only where that
//! goes right, and are plain arithmetic elsewhere.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Result, Stage, Value};

use crate::{Quirk, Target};

/// Above this rank axes must merge, which blocks prevent.
const MAX_RANK: usize = 5;

/// The specification requires it. ONNX does not, and 4-bit exporters put a block's sign in its scale.
fn is_positive(g: &Builder, scale: Value) -> bool {
    let known = (g.stage(scale) == Stage::Compile).then(|| g.force(scale, "a scale").ok()).flatten();
    known.is_some_and(|scales| scales.elements::<f32>().iter().all(|&scale| scale > 0.0))
}

pub(super) fn quantize(
    g: &Builder,
    target: &Target,
    op: &QuantizeLinear,
    is_native: bool,
) -> Result<Option<Value>> {
    let dtype = g.dtype(op.zero_point);
    let goes_wrong = (target.has(Quirk::QuantizeTies) && g.ty(op.scale).volume() != 1)
        || (target.has(Quirk::SkippedRescale) && rescales_moved_data(g, op))
        || (target.has(Quirk::RoughKernels) && selects_rough_kernel(g, op))
        || (target.has(Quirk::QuantizeByReciprocal) && rounds_an_input(g, op.input));
    if is_native && dtype.bits() == 8 && !goes_wrong && is_positive(g, op.scale) {
        return Ok(None);
    }
    let [x, scale, zero_point] = in_blocks(g, op.input, op.scale, op.zero_point)?;
    let steps = g.cast(g.round_even(g.div(x, scale)?)?, DType::F32)?;
    let shifted = g.add(steps, g.cast(zero_point, DType::F32)?)?;
    g.reshape(g.cast(shifted, dtype)?, g.shape(op.input)).map(Some)
}

/// Whether the operator before this quantize could run on the integers, were their parameters the same.
fn rescales_moved_data(g: &Builder, op: &QuantizeLinear) -> bool {
    let between = g.op(op.input);
    let selects = between.only_moves_data()
        || matches!(between, Op::Pad(_) | Op::Reduce(_) | Op::Pool2d(_) | Op::Resample2d(_));
    let differs = |operand| match g.op(operand) {
        Op::DequantizeLinear(source) => {
            let same = |a, b| g.dtype(a) == g.dtype(b) && g.as_scalar(a) == g.as_scalar(b);
            !(same(source.scale, op.scale) && same(source.zero_point, op.zero_point))
        }
        _ => false,
    };
    selects && between.operands().into_iter().any(differs)
}

/// The 8-bit `leakyRelu` is often a step off, and the uint8 `softmax` ignores its result's parameters.
fn selects_rough_kernel(g: &Builder, op: &QuantizeLinear) -> bool {
    match *g.op(op.input) {
        Op::LeakyRelu(LeakyRelu { input, .. }) | Op::Softmax(Softmax { input, .. }) => {
            matches!(g.op(input), Op::DequantizeLinear(_))
        }
        _ => false,
    }
}

/// Exact data, such as pixels, has many ties.
fn rounds_an_input(g: &Builder, x: Value) -> bool {
    match g.op(x) {
        Op::Leaf(_) => true,
        op => op.only_moves_data() && rounds_an_input(g, op.operands()[0]),
    }
}

pub(super) fn dequantize(g: &Builder, op: &DequantizeLinear, is_native: bool) -> Result<Option<Value>> {
    let takes_rank = g.ty(op.scale).volume() == 1 || g.rank(op.input) <= MAX_RANK;
    if is_native && takes_rank && is_positive(g, op.scale) { Ok(None) } else { real_values(g, op).map(Some) }
}

pub(super) fn real_values(g: &Builder, op: &DequantizeLinear) -> Result<Value> {
    let [x, scale, zero_point] = in_blocks(g, op.input, op.scale, op.zero_point)?;
    let wide = |value| g.cast(value, DType::F32);
    let real = g.mul(g.sub(wide(x)?, wide(zero_point)?)?, wide(scale)?)?;
    g.reshape(g.cast(real, g.dtype(scale))?, g.shape(op.input))
}

/// `op` with arithmetic in place of each dequantized operand that a browser would misread, if it has any.
pub(super) fn with_safe_operands(g: &Builder, target: &Target, op: &Op) -> Result<Option<Op>> {
    let safe = op.try_map_operands(|name, operand| match g.op(operand) {
        Op::DequantizeLinear(source) if is_misread(g, target, op, name, source)? => real_values(g, source),
        _ => Ok(operand),
    })?;
    Ok((safe.operands() != op.operands()).then_some(safe))
}

fn is_misread(
    g: &Builder,
    target: &Target,
    reader: &Op,
    name: &str,
    source: &DequantizeLinear,
) -> Result<bool> {
    if target.has(Quirk::FloatFilter) && name == "input" && float_filter(g, reader).is_some() {
        return Ok(true);
    }
    let (Some(_), Some(zero_points)) = (g.as_constant(source.scale), g.as_constant(source.zero_point)) else {
        return Ok(false);
    };
    let axes = g.shape(source.scale).iter().positions(|&size| size != 1).collect_vec();
    let may_span = |axis: usize| {
        let size = g.shape(source.input)[axis];
        size == g.shape(source.scale)[axis] || size.as_int().is_none()
    };
    let is_per_axis = matches!(axes[..], [axis] if may_span(axis));
    let unmoved_axis = match (reader, name) {
        (Op::Conv2d(conv), "filter") => filter_axis(g, conv),
        (Op::Gemm(gemm), "b") => gemm.b_transpose.then_some(0),
        (Op::Conv2d(_), "bias") | (Op::Gemm(_), "c") => return Ok(false),
        _ => return Ok(is_per_axis && target.has(Quirk::ScalesAxis)),
    };
    let is_symmetric = zero_points.tensor()?.elements::<i32>().iter().all(|&point| point == 0);
    let is_signed = g.dtype(source.input) == DType::I8;
    let is_transposed = is_per_axis && unmoved_axis != Some(axes[0]);
    let is_asymmetric = (is_per_axis || is_signed) && !is_symmetric;
    Ok((is_transposed && target.has(Quirk::ScalesAxis))
        || (is_asymmetric && target.has(Quirk::AsymmetricWeights)))
}

/// A convolution's filter, unless it is dequantized.
fn float_filter(g: &Builder, op: &Op) -> Option<Value> {
    let (Op::Conv2d(Conv2d { filter, .. }) | Op::ConvTranspose2d(ConvTranspose2d { filter, .. })) = *op
    else {
        return None;
    };
    (!matches!(g.op(filter), Op::DequantizeLinear(_))).then_some(filter)
}

/// A filter's axis of outputs, if it is where Chromium wants it: last when depthwise, and otherwise first.
fn filter_axis(g: &Builder, conv: &Conv2d) -> Option<usize> {
    let place = |letter| conv.filter_layout.to_string().find(letter);
    let is_depthwise = conv.groups > 1 && g.shape(conv.filter)[place('o')?] == conv.groups as i64;
    place('o').filter(|&axis| axis == if is_depthwise { 3 } else { 0 })
}

/// Splits each blocked axis in two, so that the parameters broadcast.
fn in_blocks(g: &Builder, x: Value, scale: Value, zero_point: Value) -> Result<[Value; 3]> {
    let (mut shape, mut per_block) = (Vec::new(), Vec::new());
    for (&size, &blocks) in g.shape(x).iter().zip(g.shape(scale)) {
        if blocks == 1 || blocks == size {
            shape.push(size);
            per_block.push(blocks);
        } else {
            shape.extend([blocks, size.div_floor(blocks)]);
            per_block.extend([blocks, 1.into()]);
        }
    }
    Ok([g.reshape(x, &shape)?, g.reshape(scale, &per_block)?, g.reshape(zero_point, &per_block)?])
}
