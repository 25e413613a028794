//! Quantization. Browsers fuse these operators with their neighbours, so they are kept only where that
//! goes right, and are plain arithmetic elsewhere.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Result, Value};

/// Above this rank axes must merge, which blocks prevent.
const MAX_RANK: usize = 5;

/// Whether a scale is one positive number. Chromium rejects a negative one.
fn is_plain(g: &Builder, scale: Value) -> bool {
    g.as_scalar(scale).is_some_and(|scale| scale.as_f64() > 0.0)
}

/// With more than one scale, Chromium rounds ties away from zero.
pub(super) fn quantize(g: &Builder, op: &QuantizeLinear, is_native: bool) -> Result<Option<Value>> {
    let dtype = g.dtype(op.zero_point);
    let goes_wrong =
        rescales_moved_data(g, op) || selects_rough_kernel(g, op) || rounds_an_input(g, op.input);
    if is_native && dtype.bits() == 8 && is_plain(g, op.scale) && !goes_wrong {
        return Ok(None);
    }
    let [x, scale, zero_point] = in_blocks(g, op.input, op.scale, op.zero_point)?;
    let steps = g.cast(g.round_even(g.div(x, scale)?)?, DType::F32)?;
    g.reshape(g.cast(g.add(steps, g.cast(zero_point, DType::F32)?)?, dtype)?, g.shape(op.input)).map(Some)
}

/// Between a dequantize and a quantize, Chromium runs some operators on the integers without rescaling.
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

/// Chromium multiplies by the scale's reciprocal, which moves ties. Exact data, such as pixels, has many.
fn rounds_an_input(g: &Builder, x: Value) -> bool {
    match g.op(x) {
        Op::Leaf(_) => true,
        op => op.only_moves_data() && rounds_an_input(g, op.operands()[0]),
    }
}

pub(super) fn dequantize(g: &Builder, op: &DequantizeLinear, is_native: bool) -> Result<Option<Value>> {
    let is_taken = match g.as_scalar(op.scale) {
        Some(_) => is_plain(g, op.scale),
        None => g.rank(op.input) <= MAX_RANK,
    };
    if is_native && is_taken { Ok(None) } else { real_values(g, op).map(Some) }
}

fn real_values(g: &Builder, op: &DequantizeLinear) -> Result<Value> {
    let [x, scale, zero_point] = in_blocks(g, op.input, op.scale, op.zero_point)?;
    let wide = |value| g.cast(value, DType::F32);
    let real = g.mul(g.sub(wide(x)?, wide(zero_point)?)?, wide(scale)?)?;
    g.reshape(g.cast(real, g.dtype(scale))?, g.shape(op.input))
}

/// `op` with arithmetic in place of each dequantized operand that a browser would misread, if it has any.
pub(super) fn with_safe_operands(g: &Builder, op: &Op) -> Result<Option<Op>> {
    let safe = op.try_map_operands(|name, operand| match g.op(operand) {
        Op::DequantizeLinear(source) if is_misread(g, op, name, source)? => real_values(g, source),
        _ => Ok(operand),
    })?;
    Ok((safe.operands() != op.operands()).then_some(safe))
}

/// Chromium transposes integers without moving the axis of their scales, and its kernels take int8
/// weights to be symmetric.
fn is_misread(g: &Builder, reader: &Op, name: &str, source: &DequantizeLinear) -> Result<bool> {
    if name == "input" && float_filter(g, reader).is_some() {
        return Ok(true);
    }
    let (Some(_), Some(zero_points)) = (g.as_constant(source.scale), g.as_constant(source.zero_point)) else {
        return Ok(false);
    };
    let axes = g.shape(source.scale).iter().positions(|&size| size != 1).collect_vec();
    let is_per_axis =
        matches!(axes[..], [axis] if g.shape(source.scale)[axis] == g.shape(source.input)[axis]);
    let unmoved_axis = match (reader, name) {
        (Op::Conv2d(conv), "filter") => filter_axis(g, conv),
        (Op::Gemm(gemm), "b") => gemm.b_transpose.then_some(0),
        (Op::Conv2d(_), "bias") | (Op::Gemm(_), "c") => return Ok(false),
        _ => return Ok(is_per_axis),
    };
    let is_symmetric = zero_points.tensor()?.elements::<i32>().iter().all(|&point| point == 0);
    let is_signed = g.dtype(source.input) == DType::I8;
    Ok(if is_per_axis { !is_symmetric || unmoved_axis != Some(axes[0]) } else { is_signed && !is_symmetric })
}

/// A convolution's filter, unless it is dequantized. Between quantized tensors, that can crash the page.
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
