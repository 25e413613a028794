//! Operators that compute, in the forms that are tasks. Element-wise steps cost little, since they fuse.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Constant, DType, Dim, Result, SMALL, Type, Value, volume};

use crate::{Device, Operator};

pub(super) fn expand<D: Device>(g: &Builder, device: &D, op: &Op, ty: &Type) -> Result<Option<Value>> {
    let lacks_norm_over = |axes: &[usize]| {
        let length = volume(&axes.iter().map(|&axis| ty.shape[axis]).collect_vec());
        !device.accepts(Operator::Normalization { dtype: ty.dtype, length })
    };
    Ok(Some(match op {
        Op::QuantizeLinear(op) => {
            let [x, scale, zero_point] = in_blocks(g, [op.input, op.scale, op.zero_point])?;
            let exact = if ty.dtype.bits() > 16 { DType::F64 } else { g.dtype(x) };
            let steps = g.cast(g.round_even(g.div(x, scale)?)?, exact)?;
            let shifted = g.add(steps, g.cast(zero_point, exact)?)?;
            g.reshape(g.cast(shifted, ty.dtype)?, &ty.shape)?
        }
        Op::DequantizeLinear(op) => {
            let [x, scale, zero_point] = in_blocks(g, [op.input, op.scale, op.zero_point])?;
            let exact = if g.dtype(x).bits() > 16 { DType::I64 } else { ty.dtype };
            let steps = g.sub(g.cast(x, exact)?, g.cast(zero_point, exact)?)?;
            g.reshape(g.mul(g.cast(steps, ty.dtype)?, scale)?, &ty.shape)?
        }
        Op::Reduce(op) => return reduce(g, op, ty),
        Op::BatchNormalization(op) => {
            let own = |parameter| aligned(g, parameter, &[op.axis], ty);
            let deviation = g.sqrt(g.add(own(op.variance)?, op.epsilon)?)?;
            let centred = g.sub(op.input, own(op.mean)?)?;
            affine(g, g.div(centred, deviation)?, &[op.axis], [op.scale, op.bias])?
        }
        Op::InstanceNormalization(op) => {
            let axes = op.layout.spatial_axes();
            let normal = match op.layout {
                Layout::Nhwc => standardize(g, op.input, &axes, op.epsilon)?,
                Layout::Nchw => g.push(LayerNormalization {
                    epsilon: op.epsilon,
                    ..LayerNormalization::new(op.input, axes.into())
                })?,
            };
            affine(g, normal, &[op.layout.channel_axis()], [op.scale, op.bias])?
        }
        Op::LayerNormalization(op) if lacks_norm_over(&op.axes) => {
            affine(g, standardize(g, op.input, &op.axes, op.epsilon)?, &op.axes, [op.scale, op.bias])?
        }
        Op::RmsNormalization(op) if lacks_norm_over(&op.axes) => {
            affine(g, divide_by_rms(g, op.input, &op.axes, op.epsilon)?, &op.axes, [op.scale, None])?
        }
        &Op::Softmax(Softmax { input, axis }) if lacks_norm_over(&[axis]) => {
            let weights = g.exp(g.sub(input, g.max_over(input, &[axis])?)?)?;
            g.div(weights, g.sum_over(weights, &[axis])?)?
        }
        &Op::Matmul(Matmul { a, b }) if ty.dtype.bits() < 32 => {
            g.cast(g.matmul(g.cast(a, DType::I32)?, g.cast(b, DType::I32)?)?, ty.dtype)?
        }
        Op::IntegerMatmul(op) if !is_integer_product(g, device, op) => {
            let centred = |x, zero_point| g.sub(g.cast(x, DType::I32)?, g.cast(zero_point, DType::I32)?);
            g.matmul(centred(op.a, op.a_zero_point)?, centred(op.b, op.b_zero_point)?)?
        }
        Op::Gemm(op) if op.alpha != 1.0 || op.beta != 1.0 => {
            let product = g.push(Gemm { c: None, alpha: 1.0, beta: 1.0, ..op.clone() })?;
            g.affine(g.mul(product, op.alpha)?, None, op.c.map(|c| g.mul(c, op.beta)).transpose()?)?
        }
        Op::Conv2d(op) if op.input_layout == Layout::Nchw => channels_last(g, op.input, |input| {
            Conv2d { input, input_layout: Layout::Nhwc, ..op.clone() }.into()
        })?,
        Op::ConvTranspose2d(op) if op.input_layout == Layout::Nchw => channels_last(g, op.input, |input| {
            ConvTranspose2d { input, input_layout: Layout::Nhwc, ..op.clone() }.into()
        })?,
        Op::Pool2d(op) if op.layout == Layout::Nchw => {
            channels_last(g, op.input, |input| Pool2d { input, layout: Layout::Nhwc, ..op.clone() }.into())?
        }
        Op::Pool2d(op) if !ty.dtype.is_float() => {
            let exact = if ty.dtype.bits() <= 16 { DType::F32 } else { DType::F64 };
            g.cast(g.push(Pool2d { input: g.cast(op.input, exact)?, ..op.clone() })?, ty.dtype)?
        }
        Op::Pool2d(op) if !D::DISPATCHES_ARE_COSTLY && is_cheaper_by_axis(op) => by_axis(g, op, ty)?,
        _ => return Ok(None),
    }))
}

/// Whether the windows overlap enough to repay a second pass.
fn is_cheaper_by_axis(op: &Pool2d) -> bool {
    /// What a pass costs besides its taps, in taps.
    const PASS: usize = 8;
    let [Some(height), Some(width)] = op.window_dimensions.map(Dim::as_usize) else { return false };
    op.kind != PoolKind::L2 && op.strides[0] * (width + PASS) + height < height * width
}

/// Pools along the lines, and then across them.
fn by_axis(g: &Builder, op: &Pool2d, ty: &Type) -> Result<Value> {
    let along = |input, axis: usize| {
        let mut pool = Pool2d { input, output_sizes: None, ..op.clone() };
        let other = 1 - axis;
        pool.window_dimensions[other] = Dim::ONE;
        pool.padding[2 * other..][..2].fill(Dim::ZERO);
        pool.strides[other] = 1;
        pool.dilations[other] = 1;
        pool.output_sizes = op.output_sizes.map(|mut sizes| {
            sizes[other] = g.shape(input)[1 + other];
            sizes
        });
        g.push(pool)
    };
    g.reshape(along(along(op.input, 1)?, 0)?, &ty.shape)
}

/// Whether the right operand is a weight that the device multiplies as integers.
fn is_integer_product(g: &Builder, device: &impl Device, op: &IntegerMatmul) -> bool {
    let is_matrix = |weight: &Constant| weight.ty().rank() == 2 && weight.len() > SMALL;
    g.as_constant(op.b).is_some_and(is_matrix)
        && g.as_constant(op.b_zero_point).is_some()
        && g.shape(op.b)[0].as_usize().is_some_and(|depth| device.accepts(Operator::IntegerProduct { depth }))
}

fn channels_last(g: &Builder, input: Value, op: impl Fn(Value) -> Op) -> Result<Value> {
    g.relayout(g.push(op(g.relayout(input, "nchw", "nhwc")?))?, "nhwc", "nchw")
}

/// Splits each axis that has several blocks of several elements, so that the parameters broadcast.
fn in_blocks(g: &Builder, [x, scale, zero_point]: [Value; 3]) -> Result<[Value; 3]> {
    let mut shape = Vec::new();
    let mut per_block = Vec::new();
    for (&size, &blocks) in g.shape(x).iter().zip(g.shape(scale)) {
        let is_split = blocks != 1 && blocks != size;
        shape.extend(if is_split { vec![blocks, size.div_floor(blocks)] } else { vec![size] });
        per_block.extend([blocks].into_iter().chain(is_split.then_some(Dim::ONE)));
    }
    Ok([g.reshape(x, &shape)?, g.reshape(scale, &per_block)?, g.reshape(zero_point, &per_block)?])
}

fn reduce(g: &Builder, op: &Reduce, ty: &Type) -> Result<Option<Value>> {
    let x = op.input;
    let over = |kind, x| g.reduce(kind, x, &op.axes, op.keep_dimensions);
    let sum = |x| over(ReduceKind::Sum, x);
    Ok(Some(match op.kind {
        ReduceKind::Sum | ReduceKind::Product | ReduceKind::Max | ReduceKind::Min => return Ok(None),
        ReduceKind::L1 => sum(g.abs(x)?)?,
        ReduceKind::SumSquare => sum(g.mul(x, x)?)?,
        kind if !ty.dtype.is_float() => g.cast(over(kind, g.cast(x, DType::F64)?)?, ty.dtype)?,
        ReduceKind::Mean => return Ok(None),
        ReduceKind::L2 => g.sqrt(sum(g.mul(x, x)?)?)?,
        ReduceKind::LogSum => g.log(sum(x)?)?,
        ReduceKind::LogSumExp => {
            let peak = g.max_over(x, &op.axes)?;
            let shift = g.select(g.is_infinite(peak)?, 0, peak)?;
            let total = sum(g.exp(g.sub(x, shift)?)?)?;
            g.add(g.log(total)?, g.reshape(shift, &ty.shape)?)?
        }
    }))
}

fn standardize(g: &Builder, x: Value, axes: &[usize], epsilon: f64) -> Result<Value> {
    let centred = |x| g.sub(x, g.mean_over(x, axes)?);
    // The second time takes away the first mean's rounding error, which would pass for variance.
    divide_by_rms(g, centred(centred(x)?)?, axes, epsilon)
}

fn divide_by_rms(g: &Builder, x: Value, axes: &[usize], epsilon: f64) -> Result<Value> {
    let mean_square = g.mean_over(g.mul(x, x)?, axes)?;
    g.div(x, g.sqrt(g.add(mean_square, epsilon)?)?)
}

/// Applies a scale and a bias whose own axes are `axes` of `x`.
fn affine(g: &Builder, x: Value, axes: &[usize], parameters: [Option<Value>; 2]) -> Result<Value> {
    let [scale, bias] =
        parameters.map(|given| given.map(|parameter| aligned(g, parameter, axes, g.ty(x))).transpose());
    g.affine(x, scale?, bias?)
}

fn aligned(g: &Builder, parameter: Value, axes: &[usize], ty: &Type) -> Result<Value> {
    let order = (0..axes.len()).sorted_by_key(|&index| axes[index]).collect_vec();
    let size = |(axis, &size): (usize, &Dim)| if axes.contains(&axis) { size } else { Dim::ONE };
    g.reshape(g.transpose(parameter, &order)?, &ty.shape.iter().enumerate().map(size).collect_vec())
}
