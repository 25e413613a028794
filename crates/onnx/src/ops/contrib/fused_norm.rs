//! Normalizations that ONNX Runtime's optimiser has fused with the steps around them.

use webnnc_ir::op::{LayerNormalization, ReduceKind};
use webnnc_ir::{Builder, DType, Result, Type, Value, dims, ensure};

use crate::node::Node;
use crate::ops::nn::heads::{share, sizes};
use crate::ops::nn::norm::{layer_norm, moments};
use crate::ops::nn::rms_norm::{inverse_rms, rms_norm};
use crate::ops::quantized::grid::Grid;
use crate::ops::shape::gather::check_indices;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[
    microsoft("EmbedLayerNormalization", 7..=9).lower_many(3, embed),
    microsoft("GroupNorm", 3..=3).lower(|g, n| group_norm(g, n, n.input(0)?)),
    microsoft("QEmbedLayerNormalization", 18..=18).lower_many(2, quantized_embed),
    microsoft("SkipGroupNorm", 4..=5).lower_many(2, skip_group_norm),
    microsoft("SkipLayerNormalization", 3..=5).lower_many(4, skip_layer_norm),
    microsoft("SkipSimplifiedLayerNormalization", 3..=4).lower_many(4, skip_rms_norm),
];

const EPSILON: f64 = 1e-12;

/// The sum of the input, the skip connection and the bias, and its last axis.
fn residual(g: &Builder, n: &Node, bias: Option<Value>) -> Result<(Value, usize)> {
    let [x, skip] = n.inputs()?;
    ensure!(g.rank(x) >= 2, "the input is {}, but must have at least rank 2", g.ty(x));
    let skip = g.fitted_to(skip, g.shape(x))?;
    // The bias goes first, where it can join the matrix product that made the input.
    Ok((g.add(g.affine(x, None, bias)?, skip)?, g.rank(x) - 1))
}

fn skip_layer_norm(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let ((sum, axis), epsilon) = (residual(g, n, n.optional(4)?)?, n.attr_or("epsilon", EPSILON)?);
    let output = layer_norm(g, sum, axis, Some(n.input(2)?), n.optional(3)?, epsilon)?;
    let (mean, variance) = moments(g, g.cast(sum, DType::F32)?, &[axis])?;
    Ok(vec![output, mean, g.reciprocal(g.sqrt(g.add(variance, epsilon)?)?)?, sum])
}

fn skip_rms_norm(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let ((sum, axis), epsilon) = (residual(g, n, n.optional(3)?)?, n.attr_or("epsilon", EPSILON)?);
    let inverse = inverse_rms(g, sum, axis, epsilon)?;
    Ok(vec![rms_norm(g, sum, axis, n.input(2)?, epsilon)?, g.full(g.ty(inverse), 0)?, inverse, sum])
}

fn embed(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    n.attr::<i64>("mask_index_type")?;
    embed_with(g, n, n.optional(8)?, &|_, values| Ok(values))
}

/// The three tables, gamma and beta are followed, after the mask, by their scales and then their zero points.
fn quantized_embed(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    embed_with(g, n, None, &|input, integers| {
        Grid { scale: n.input(input + 6)?, zero_point: n.optional(input + 11)? }.dequantize(g, integers)
    })
}

/// BERT's first layer. It also gives each sequence's length, for the attention that follows.
/// `decode` turns what was taken from an input into floats.
fn embed_with(
    g: &Builder,
    n: &Node,
    positions: Option<Value>,
    decode: &dyn Fn(usize, Value) -> Result<Value>,
) -> Result<Vec<Value>> {
    let [batch, length] = sizes(g, n.input(0)?, "input_ids")?;
    let look_up = |input, ids, what| {
        let table = n.input(input)?;
        check_indices(g, ids, &sizes::<2>(g, table, what)?[..1])?;
        decode(input, g.gather(table, ids, 0)?)
    };
    let positions = positions.map_or_else(|| g.iota(DType::I32, length), Ok)?;
    let mut sum =
        g.add(look_up(2, n.input(0)?, "word_embedding")?, look_up(3, positions, "position_embedding")?)?;
    if let (Some(segments), Some(_)) = (n.optional(1)?, n.optional(4)?) {
        sum = g.add(sum, look_up(4, segments, "segment_embedding")?)?;
    }
    let parameter = |input| n.optional(input)?.map(|values| decode(input, values)).transpose();
    let output = layer_norm(g, sum, 2, parameter(5)?, parameter(6)?, n.attr_or("epsilon", EPSILON)?)?;

    let lengths = match n.optional(7)? {
        Some(mask) => g.reduce(ReduceKind::Sum, g.cast(g.equal(mask, 1)?, DType::I32)?, &[1], false)?,
        None => g.full(&Type::new(DType::I32, [batch]), 0)?,
    };
    Ok(vec![output, lengths, sum])
}

fn channel_axis(n: &Node) -> Result<usize> {
    Ok(if n.attr_or("channels_last", true)? { 3 } else { 1 })
}

fn group_norm(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    let (shape, axis, groups) = (sizes::<4>(g, x, "X")?, channel_axis(n)?, n.required::<usize>("groups")?);
    let members = share(g, shape[axis], groups, "the number of channels")?;
    let (grouped, axes) = match axis {
        1 => (dims![shape[0], groups, members, shape[2] * shape[3]], vec![2, 3]),
        _ => (dims![shape[0], shape[1] * shape[2], groups, members], vec![1, 3]),
    };
    let plain = LayerNormalization::new(g.reshape(x, &grouped)?, axes);
    let normalized = g.push(LayerNormalization { epsilon: n.attr_or("epsilon", 1e-5)?, ..plain })?;
    let per_channel = |index| g.along_axis(g.cast(n.input(index)?, g.dtype(x))?, axis, 4).map(Some);
    let y = g.affine(g.reshape(normalized, &shape)?, per_channel(1)?, per_channel(2)?)?;
    if n.required("activation")? { g.mul(y, g.sigmoid(y)?) } else { Ok(y) }
}

fn skip_group_norm(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (axis, mut skip) = (channel_axis(n)?, n.input(3)?);
    if g.rank(skip) == 2 {
        skip = g.unsqueeze(skip, if axis == 1 { &[2, 3] } else { &[1, 2] })?;
    }
    let bias = n.optional(4)?.map(|bias| g.along_axis(bias, axis, 4)).transpose()?;
    let sum = g.add(g.affine(n.input(0)?, None, bias)?, skip)?;
    Ok(vec![group_norm(g, n, sum)?, sum])
}
