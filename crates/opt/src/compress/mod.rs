//! Storing weights in fewer bits. Lossy, so only on request.

use webnnc_ir::op::{DequantizeLinear, Leaf};
use webnnc_ir::{Builder, Constant, DType, Dim, Graph, Op, Result, Tensor, Value, dims};

/// Smaller tensors, such as biases and norms, are a sliver of the download and are sensitive to rounding.
const MIN_ELEMENTS: usize = 4096;

/// Each run of this many weights gets a scale of its own, so that an outlier coarsens only its neighbours.
const BLOCK_SIZES: [usize; 4] = [64, 48, 32, 16];

const FLOAT16_MAX: f32 = 65504.0;

/// A lossy way to store weights. The graph still computes in the model's own types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Half the size of float32.
    Float16,
    /// About 27% of the size of float32: 8-bit integers, with a scale for each block or channel.
    Int8,
}

pub(crate) fn compress(graph: &Graph, compression: Compression) -> Result<Graph> {
    let g = Builder::succeeding(graph, graph.dialect());
    let outputs = graph.replay(&g, |_, op| {
        let value = g.push_all(op.clone())?;
        let Op::Leaf(Leaf::Constant(constant)) = op else { return Ok(value) };
        if !constant.ty().dtype.is_float() || constant.len() < MIN_ELEMENTS {
            return Ok(value);
        }
        let compressed = match compression {
            Compression::Float16 => as_float16(&g, value[0], &constant)?,
            Compression::Int8 => as_int8(&g, value[0], &constant)?,
        };
        Ok(compressed.map_or(value, |compressed| vec![compressed]))
    })?;
    let name = if compression == Compression::Int8 { "int8" } else { "float16" };
    g.note(format!(
        "weights are stored as {name}, which changes the results: `webnnc verify` shows by how much"
    ));
    Ok(g.finish(outputs))
}

/// Whether the constant is free of infinities, NaN and other numbers that only mark a place, as in a mask.
fn is_within(constant: &Constant, limit: f32) -> Result<bool> {
    let tensor: Tensor = constant.tensor()?;
    let fits = tensor.elements::<f32>().iter().all(|value| value.abs() <= limit);
    tensor.bytes().release();
    Ok(fits)
}

fn as_float16(g: &Builder, weight: Value, constant: &Constant) -> Result<Option<Value>> {
    if constant.ty().dtype.bits() <= 16 || !is_within(constant, FLOAT16_MAX)? {
        return Ok(None);
    }
    g.cast(g.cast(weight, DType::F16)?, g.dtype(weight)).map(Some)
}

/// Symmetric, in blocks along the last axis, or with a scale for each output where that axis is short.
fn as_int8(g: &Builder, weight: Value, constant: &Constant) -> Result<Option<Value>> {
    let Some(shape) = constant.ty().sizes().filter(|shape| shape.len() >= 2) else { return Ok(None) };
    // In bfloat16, a scale and its products are coarser than the steps.
    if constant.ty().dtype == DType::BF16 || !is_within(constant, FLOAT16_MAX)? {
        return Ok(None);
    }
    let mut per_block = shape.clone();
    let last = shape.len() - 1;
    match BLOCK_SIZES.into_iter().find(|&size| shape[last] % size == 0) {
        Some(size) => per_block[last] /= size,
        // A depthwise filter has its outputs last, so each would need a scale for a handful of weights.
        None if shape[0] == 1 => return Ok(None),
        None => per_block[1..].fill(1),
    }
    let (blocks, per_block): (usize, Vec<Dim>) =
        (per_block.iter().product(), per_block.into_iter().map(Dim::from).collect());

    let rows = g.reshape(weight, &dims![blocks, constant.len() / blocks])?;
    // A block of zeros still needs a scale to divide by.
    let least = if g.dtype(weight) == DType::F16 { 6e-8 } else { f32::MIN_POSITIVE.into() };
    let peak = g.max_over(g.abs(rows)?, &[1])?;
    let scale = g.max(g.div(peak, 127)?, least)?;
    let scale = g.constant(g.force(scale, "a weight's scales")?)?;
    let steps = g.round_even(g.div(rows, scale)?)?;
    let integers = g.reshape(g.cast(steps, DType::I8)?, g.shape(weight))?;
    let zero_point = g.constant(Tensor::vector(vec![0_i8; blocks]))?;
    g.push(DequantizeLinear::new(integers, g.reshape(scale, &per_block)?, g.reshape(zero_point, &per_block)?))
        .map(Some)
}
