//! Bringing every tensor within the ranks that its operator takes on the target.
//!
//! An operator outside them runs on reshaped operands and is reshaped back. Consecutive reshapes
//! merge, so tensors of too high a rank never exist.

use itertools::{Itertools, izip};
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Graph, Result, Type, Value, bail, volume};
use webnnc_opt::merge_reshapes;

use super::{Ports, indexing, normalization};
use crate::{Quirk, Target};

/// The highest rank of indices under [`Quirk::HighRankIndices`].
const MAX_INDEX_RANK: usize = 4;

pub(super) fn fit(graph: &Graph, target: &Target, ports: Ports) -> Result<Graph> {
    let rule = |g: &Builder, op: &Op, types: &[Type]| {
        let constraints = target.constraints(g, op, types);
        let fits = constraints.iter().all(|&(name, ty, limits)| {
            let has_high_indices = ty.rank() > MAX_INDEX_RANK && op.role(name) == Role::Indices;
            limits.ranks.contains(&ty.rank()) && !(has_high_indices && target.has(Quirk::HighRankIndices))
        });
        let max_rank = constraints.iter().map(|(.., limits)| *limits.ranks.end()).min().unwrap_or_default();
        let reshaped = match op {
            // With open sizes the reshape itself does not fold.
            Op::Reshape(reshape) if is_constant_above(g, target, reshape.input) => {
                Some(g.reshape(g.flatten(reshape.input, &[])?, &reshape.new_shape)?)
            }
            Op::Reshape(reshape) => merge_reshapes(g, reshape)?,
            _ if fits => None,
            Op::Leaf(Leaf::Input { .. }) if ports == Ports::Declared => None,
            Op::Split(split) => return g.split_by_slices(split).map(Some),
            _ => at_other_rank(g, op, &types[0], max_rank)?
                .map(|value| g.reshape(value, &types[0].shape))
                .transpose()?,
        };
        Ok(reshaped.map(|value| vec![value]))
    };
    let g = Builder::succeeding(graph, graph.dialect()).with_rule(&rule);
    let mut outputs = graph.replay(&g, |_, op| g.push_all(op))?;
    for output in outputs.iter_mut().filter(|_| ports == Ports::Converted) {
        if !target.limits("output", "output").ranks.contains(&g.rank(output.value)) {
            output.value = g.flatten(output.value, &[])?;
        }
    }
    Ok(g.finish(outputs))
}

/// Whether this is a constant of a higher rank than the target's may have.
fn is_constant_above(g: &Builder, target: &Target, value: Value) -> bool {
    g.as_constant(value).is_some() && g.rank(value) > *target.limits("constant", "output").ranks.end()
}

/// The same elements in the same order, in whatever shape is convenient.
fn at_other_rank(g: &Builder, op: &Op, ty: &Type, max_rank: usize) -> Result<Option<Value>> {
    let around = |x, axis: usize| g.flatten(x, &[axis, axis + 1]);
    Ok(Some(match op {
        Op::Leaf(Leaf::Input { name, ty }) => g.input(name, Type::new(ty.dtype, [ty.volume()]))?,
        Op::Leaf(Leaf::Dims { ty, values }) => g.vector(ty.dtype, values)?,
        Op::Leaf(_) => return Ok(None),
        _ if op.is_elementwise() => elementwise(g, op, &ty.shape, max_rank)?,
        Op::QuantizeLinear(_) | Op::DequantizeLinear(_) => elementwise(g, op, &ty.shape, max_rank)?,
        Op::Expand(op) => {
            let x = g.with_rank(op.input, ty.rank())?;
            each_axis(
                g,
                x,
                |axis| g.shape(x)[axis] != ty.shape[axis],
                |x, axis| g.expand(x, &[g.shape(x)[0], ty.shape[axis], g.shape(x)[2]]),
            )?
        }
        Op::Transpose(op) => transpose(g, op, max_rank)?,
        Op::Slice(op) => each_axis(
            g,
            op.input,
            |axis| g.shape(op.input)[axis] != ty.shape[axis],
            |x, axis| g.stride(x, 1, op.starts[axis], ty.shape[axis], op.stride(axis)),
        )?,
        Op::Reverse(op) => each_axis(g, op.input, |axis| op.axes.contains(&axis), |x, _| g.reverse(x, &[1]))?,
        Op::Tile(op) => each_axis(
            g,
            op.input,
            |axis| op.repetitions[axis] != 1,
            |x, axis| g.push(Tile::new(x, vec![Dim::ONE, op.repetitions[axis], Dim::ONE])),
        )?,
        Op::Pad(op) => each_axis(
            g,
            op.input,
            |axis| g.shape(op.input)[axis] != ty.shape[axis],
            |input, axis| {
                let only = |padding: &[Dim]| vec![Dim::ZERO, padding[axis], Dim::ZERO];
                g.push(Pad {
                    input,
                    beginning_padding: only(&op.beginning_padding),
                    ending_padding: only(&op.ending_padding),
                    ..*op
                })
            },
        )?,
        Op::Concat(op) => {
            g.concat(&op.inputs.iter().map(|&part| around(part, op.axis)).collect::<Result<Vec<_>>>()?, 1)?
        }
        Op::Softmax(op) => g.softmax(around(op.input, op.axis)?, 1)?,
        Op::CumulativeSum(op) => {
            g.push(CumulativeSum { input: around(op.input, op.axis)?, axis: 1, ..*op })?
        }
        Op::ArgMinMax(op) => g.push(ArgMinMax { input: around(op.input, op.axis)?, axis: 1, ..*op })?,
        Op::BatchNormalization(op) => {
            g.push(BatchNormalization { input: around(op.input, op.axis)?, axis: 1, ..*op })?
        }
        Op::Reduce(op) => g.reduce(op.kind, as_rows(g, op.input, &op.axes)?.0, &[1], false)?,
        Op::LayerNormalization(op) => normalization::by_rows(g, op)?,
        Op::Matmul(op) => matmul(g, op, ty)?,
        Op::Gather(op) => g.gather(around(op.input, op.axis)?, g.flatten(op.indices, &[])?, 1)?,
        Op::GatherND(op) => {
            let (matrix, rows) = indexing::rows(g, op.input, op.indices)?;
            g.gather(matrix, rows, 0)?
        }
        Op::ScatterND(op) => {
            let (matrix, rows) = indexing::rows(g, op.input, op.indices)?;
            let updates = g.reshape(op.updates, &[g.shape(rows)[0], g.shape(matrix)[1]])?;
            g.push(ScatterND::new(matrix, g.unsqueeze(rows, &[1])?, updates))?
        }
        _ => bail!("the target's {} does not take these ranks", op.name()),
    }))
}

/// Changes the chosen axes one at a time, each as the middle axis of three.
fn each_axis(
    g: &Builder,
    mut x: Value,
    is_chosen: impl Fn(usize) -> bool,
    change: impl Fn(Value, usize) -> Result<Value>,
) -> Result<Value> {
    let mut shape = g.shape(x).to_vec();
    for axis in (0..shape.len()).filter(|&axis| is_chosen(axis)) {
        let changed = change(g.flatten(x, &[axis, axis + 1])?, axis)?;
        shape[axis] = g.shape(changed)[1];
        x = g.reshape(changed, &shape)?;
    }
    Ok(x)
}

/// A matrix whose rows run over `axes`, and the transposition that led to it.
pub(super) fn as_rows(g: &Builder, x: Value, axes: &[usize]) -> Result<(Value, Vec<usize>)> {
    let order = (0..g.rank(x)).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect_vec();
    Ok((g.flatten(g.transpose(x, &order)?, &[order.len() - axes.len()])?, order))
}

/// Merges neighbouring axes along which the same operands broadcast. If too many remain, expands them.
fn elementwise(g: &Builder, op: &Op, shape: &[Dim], max_rank: usize) -> Result<Value> {
    let op = op.try_map_operands(|_, operand| g.with_rank(operand, shape.len()))?;
    let stretched =
        |axis: usize| op.operands().iter().map(|&operand| g.shape(operand)[axis] == 1).collect_vec();
    let real_axes = (0..shape.len()).filter(|&axis| shape[axis] != 1);
    let cuts = real_axes
        .tuple_windows()
        .filter(|&(a, b)| stretched(a) != stretched(b))
        .map(|(_, b)| b)
        .collect_vec();
    g.push(op.try_map_operands(|_, operand| match cuts.len() < max_rank {
        true => g.flatten(operand, &cuts),
        false => g.flatten(g.expand(operand, shape)?, &[]),
    })?)
}

/// Axes that stay neighbours move as one. If too many groups remain, a first step joins two of them.
fn transpose(g: &Builder, op: &Transpose, max_rank: usize) -> Result<Value> {
    let shape = g.shape(op.input);
    let moving = op.permutation.iter().copied().filter(|&axis| shape[axis] != 1).collect_vec();
    let follows =
        |before: usize, axis: usize| before < axis && shape[before + 1..axis].iter().all(|size| *size == 1);
    let heads = izip!(0usize.., &moving).filter(|&(at, &axis)| at == 0 || !follows(moving[at - 1], axis));
    let heads = heads.map(|(_, &axis)| axis).collect_vec();
    if heads.len() < 2 {
        return Ok(op.input);
    }
    let starts = heads.iter().copied().sorted().collect_vec();
    let x = g.flatten(op.input, &starts[1..])?;
    let order = heads.iter().map(|head| starts.partition_point(|start| start < head)).collect_vec();
    if order.len() <= max_rank {
        return g.transpose(x, &order);
    }
    let mut first = (0..order.len()).filter(|&axis| axis != order[1]).collect_vec();
    first.insert(first.iter().take_while(|&&axis| axis != order[0]).count() + 1, order[1]);
    g.transpose(g.transpose(x, &first)?, &permuted(&inverse_permutation(&first), &order))
}

fn matmul(g: &Builder, op: &Matmul, ty: &Type) -> Result<Value> {
    let batch = &ty.shape[..ty.rank() - 2];
    let stacked = |x| {
        let (own, matrix) = g.shape(x).split_at(g.rank(x) - 2);
        if volume(own) == 1 {
            return g.reshape(x, matrix);
        }
        g.reshape(g.expand(x, &[batch, matrix].concat())?, &[&[volume(batch)], matrix].concat())
    };
    g.matmul(stacked(op.a)?, stacked(op.b)?)
}
