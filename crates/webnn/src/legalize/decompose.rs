//! Replacing the forms that the target lacks, or that one of its quirks would reject or get wrong.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Graph, Result, Type, Value};
use webnnc_opt::{Exactness, rewrite_with_exactness};

use super::recurrent::Recurrences;
use super::{indexing, integers, normalization, numerics, quantization, spatial, types};
use crate::{Quirk, Target};

pub(super) fn decompose(graph: &Graph, target: &Target) -> Result<Graph> {
    let recurrences = Recurrences::of(graph, target);
    rewrite_with_exactness(graph, &|g, op, types, exactness| {
        if let Some(safe) = quantization::with_safe_operands(g, target, op)? {
            return g.push_all(safe).map(Some);
        }
        let is_native = types::working_type(g, target, op).is_some();
        match op {
            Op::Gru(_) | Op::GruCell(_) | Op::Lstm(_) | Op::LstmCell(_) => recurrences.fit(g, op, is_native),
            Op::Split(op) if op.splits.len() > indexing::MAX_OPERANDS => g.split_by_slices(op).map(Some),
            _ => Ok(replacement(g, target, op, &types[0], is_native, exactness)?.map(|value| vec![value])),
        }
    })
}

fn replacement(
    g: &Builder,
    target: &Target,
    op: &Op,
    ty: &Type,
    is_native: bool,
    exactness: Exactness,
) -> Result<Option<Value>> {
    let has = |quirk| target.has(quirk);
    let is_exact = exactness == Exactness::Exact && ty.dtype.is_float();
    let must_divide = is_exact && has(Quirk::MeanByReciprocal);
    if has(Quirk::ComputedParameters)
        && let Some(spelled_out) = normalization::without_computed_parameters(g, op)?
    {
        return Ok(Some(spelled_out));
    }
    Ok(match op {
        Op::Pool2d(op) if must_divide && spatial::is_small_average(op) => {
            Some(spatial::exact_average(g, op, ty)?)
        }
        Op::Reduce(op) if must_divide && op.kind == ReduceKind::Mean => Some(numerics::exact_mean(g, op)?),
        Op::Binary(op) if must_divide && op.kind == BinaryKind::Div => numerics::apart_from_sum(g, op)?,
        &Op::Unary(Unary { kind: UnaryKind::Sqrt, input }) if is_exact => {
            Some(numerics::exact_root(g, input)?)
        }
        Op::Reduce(op) if is_exact && op.kind == ReduceKind::L2 => Some(numerics::exact_norm(g, op)?),
        Op::Pool2d(op) => spatial::pool(g, target, op, ty, is_native)?,
        Op::ConvTranspose2d(op) if has(Quirk::ConvTransposeOptions) => spatial::conv_transpose(g, op, ty)?,
        Op::Resample2d(op) => spatial::resample(g, target, op, ty)?,
        Op::LayerNormalization(op)
            if has(Quirk::NormalizedAxesApart) && !normalization::is_consecutive(&op.axes) =>
        {
            Some(normalization::by_rows(g, op)?)
        }
        Op::Pad(op) => indexing::pad(g, target, op, is_native)?,
        Op::Slice(op) if has(Quirk::LongSliceStride) => indexing::gather_open_stride(g, op, ty)?,
        Op::Triangular(op) if has(Quirk::TriangularInfinity) || !is_native => {
            Some(indexing::triangular(g, op)?)
        }
        Op::GatherElements(op) if has(Quirk::ElementIndices) => Some(indexing::gather_elements(g, op)?),
        Op::ScatterElements(op) if has(Quirk::ElementIndices) => Some(indexing::scatter_elements(g, op)?),
        Op::ScatterND(op) if has(Quirk::ScatterRepeats) => indexing::deduplicate(g, op)?,
        Op::ArgMinMax(op) if op.keep_dimensions && has(Quirk::ArgKeepDimensions) => {
            Some(g.reshape(g.push(ArgMinMax { keep_dimensions: false, ..*op })?, &ty.shape)?)
        }
        Op::Concat(op) => indexing::concat_in_groups(g, op)?,
        Op::QuantizeLinear(op) => quantization::quantize(g, target, op, is_native)?,
        Op::DequantizeLinear(op) => {
            let takes_rank = target.limits("dequantizeLinear", "input").ranks.contains(&ty.rank());
            quantization::dequantize(g, op, is_native && takes_rank)?
        }
        _ => match numerics::stabilise(g, target, op, ty)? {
            None => integers::decompose(g, op, ty, is_native)?,
            stable => stable,
        },
    })
}
