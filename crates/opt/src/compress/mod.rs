//! Storing weights in fewer bits. Lossy, so only on request.

mod grid;
mod roles;

use webnnc_ir::op::{DequantizeLinear, Leaf, QuantizeLinear};
use webnnc_ir::{Builder, Constant, DType, Graph, Op, Result, Tensor, Value};

use self::grid::{FLOAT16_MAX, Grids, Width, is_normal_in_float16};
use self::roles::{Role, roles};

/// Smaller tensors, such as biases and norms, are a sliver of the download and are sensitive to rounding.
const MIN_ELEMENTS: usize = 4096;

/// Each run of this many weights gets a scale of its own, so that an outlier coarsens only its neighbours.
const BYTE_BLOCKS: [usize; 4] = [64, 48, 32, 16];
const NIBBLE_BLOCKS: [usize; 3] = [32, 24, 16];

/// A lossy way to store weights. The graph still computes in the model's own types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Half the size of float32.
    Float16,
    /// About 26% of the size of float32: 8-bit integers, with a scale for each block or channel.
    Int8,
    /// About 17%: 4-bit integers in blocks of 32, and 8-bit ones for the tensors whose role makes them sensitive.
    Int4,
}

impl Compression {
    fn name(self) -> &'static str {
        match self {
            Self::Float16 => "float16",
            Self::Int8 => "int8",
            Self::Int4 => "int4 and int8",
        }
    }
}

pub(crate) fn compress(graph: &Graph, compression: Compression) -> Result<Graph> {
    let g = Builder::succeeding(graph, graph.dialect());
    let roles = roles(graph);
    let outputs = graph.replay(&g, |_, op| {
        let value = g.push_all(op.clone())?;
        let Op::Leaf(Leaf::Constant(constant)) = op else { return Ok(value) };
        let role = roles.get(&constant).copied().unwrap_or(Role::Sensitive);
        let is_small = constant.len() < MIN_ELEMENTS && role != Role::Scales;
        if !constant.ty().dtype.is_float() || is_small {
            return Ok(value);
        }
        let weight = value[0];
        let tensor = constant.tensor()?;
        let compressed = match (compression, role) {
            (_, Role::Scales) => rounded_scales(&g, &tensor)?,
            _ if !is_within_float16(&tensor) => None,
            (Compression::Float16, _) => as_float16(&g, weight, &constant)?,
            (Compression::Int4, Role::Sturdy) if let Some(blocks) = in_blocks(&tensor, &NIBBLE_BLOCKS) => {
                as_integers(&g, weight, &tensor, blocks, Width::Nibble)?
            }
            _ => match in_blocks(&tensor, &BYTE_BLOCKS).or_else(|| by_output(&tensor)) {
                Some(blocks) => as_integers(&g, weight, &tensor, blocks, Width::Byte)?,
                None => None,
            },
        };
        tensor.bytes().release();
        Ok(compressed.map_or(value, |compressed| vec![compressed]))
    })?;
    let name = compression.name();
    g.note(format!(
        "weights are stored as {name}, which changes the results: `webnnc verify` shows by how much"
    ));
    Ok(g.finish(outputs))
}

/// Whether it is free of infinities, NaN and other numbers that only mark a place, as in a mask.
fn is_within_float16(tensor: &Tensor) -> bool {
    tensor.elements::<f32>().iter().all(|value| value.abs() <= FLOAT16_MAX)
}

fn as_float16(g: &Builder, weight: Value, constant: &Constant) -> Result<Option<Value>> {
    if constant.ty().dtype.bits() <= 16 {
        return Ok(None);
    }
    g.cast(g.cast(weight, DType::F16)?, g.dtype(weight)).map(Some)
}

/// The weight table stores scales in float16 if that changes none.
fn rounded_scales(g: &Builder, scales: &Tensor) -> Result<Option<Value>> {
    if scales.dtype() != DType::F32 || !is_within_float16(scales) {
        return Ok(None);
    }
    let mean = scales.elements::<f32>().iter().map(|scale| scale.abs()).sum::<f32>() / scales.len() as f32;
    is_normal_in_float16(mean).then(|| g.constant(scales.cast(DType::F16).cast(DType::F32))).transpose()
}

/// The shape of the scales, for blocks along the last axis of the first size that divides it.
fn in_blocks(weight: &Tensor, sizes: &[usize]) -> Option<Vec<usize>> {
    let (&length, outer) = weight.shape().split_last().filter(|(_, outer)| !outer.is_empty())?;
    let size = sizes.iter().find(|&&size| length % size == 0)?;
    Some([outer, &[length / size]].concat())
}

/// The shape of a scale for each output. A depthwise filter has its outputs last, and too few weights to each.
fn by_output(weight: &Tensor) -> Option<Vec<usize>> {
    let (&outputs, rest) = weight.shape().split_first()?;
    (outputs > 1 && !rest.is_empty()).then(|| [vec![outputs], vec![1; rest.len()]].concat())
}

/// The integers stay a recipe, so that memory holds only the scales of all the weights.
fn as_integers(
    g: &Builder,
    weight: Value,
    tensor: &Tensor,
    blocks: Vec<usize>,
    width: Width,
) -> Result<Option<Value>> {
    // In bfloat16, a scale and its products are coarser than the steps.
    if tensor.dtype() == DType::BF16 {
        return Ok(None);
    }
    let block_size = tensor.len() / blocks.iter().product::<usize>();
    let Grids { scales, zero_points } = Grids::fit(&tensor.elements::<f32>(), block_size, width);
    let scale = g.constant(Tensor::new(blocks.clone(), scales).cast(tensor.dtype()))?;
    let zero_point = g.constant(Tensor::new(blocks, zero_points).cast(width.dtype()))?;
    let integers = g.push(QuantizeLinear::new(weight, scale, zero_point))?;
    g.push(DequantizeLinear::new(integers, scale, zero_point)).map(Some)
}
