//! Operators that move data by position, as gathers and scatters of rows.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, Result, Type, Value, volume};

pub(super) fn expand(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    let rows = |x, axes: usize| g.flatten(x, &[axes]);
    let shape = &ty.shape[..];
    let depth = |indices| g.shape(indices).last().and_then(|size| size.as_usize()).unwrap_or(0);
    let scatter = |matrix, numbers, updates| {
        let numbers = g.flatten(numbers, &[])?;
        let updates = g.reshape(updates, &[g.shape(numbers)[0], g.shape(matrix)[1]])?;
        g.reshape(g.push(ScatterRows::new(matrix, numbers, updates))?, shape)
    };
    Ok(Some(match *op {
        Op::GatherElements(GatherElements { input, indices, axis }) => {
            g.gather(g.flatten(input, &[])?, element_numbers(g, input, indices, axis)?, 0)?
        }
        Op::ScatterElements(ScatterElements { input, indices, updates, axis }) => {
            scatter(rows(input, ty.rank())?, element_numbers(g, input, indices, axis)?, updates)?
        }
        Op::GatherND(GatherND { input, indices }) => {
            g.reshape(g.gather(rows(input, depth(indices))?, row_numbers(g, input, indices)?, 0)?, shape)?
        }
        Op::ScatterND(ScatterND { input, indices, updates }) => {
            scatter(rows(input, depth(indices))?, row_numbers(g, input, indices)?, updates)?
        }
        Op::Pad(ref op) if op.mode != PadMode::Constant => pad(g, op, ty)?,
        Op::Resample2d(ref op) => resample(g, op, ty)?,
        Op::Tile(ref op) => {
            let sizes = g.shape(op.input).iter().copied();
            let copies = op.repetitions.iter().copied();
            let single =
                g.reshape(op.input, &sizes.clone().flat_map(|size| [Dim::ONE, size]).collect_vec())?;
            g.reshape(g.expand(single, &copies.interleave(sizes).collect_vec())?, shape)?
        }
        Op::Triangular(Triangular { input, upper, diagonal }) => {
            let [row, column] = [0, 1].map(|axis| g.coordinates(DType::I32, &shape[ty.rank() - 2..], axis));
            let offset = g.sub(column?, row?)?;
            let is_kept = if upper {
                g.greater_or_equal(offset, diagonal)?
            } else {
                g.lesser_or_equal(offset, diagonal)?
            };
            g.select(is_kept, input, 0)?
        }
        _ => return Ok(None),
    }))
}

/// An index counted from the end if it is negative, and clamped to its axis.
fn position(g: &Builder, indices: Value, size: Dim) -> Result<Value> {
    let wide = if g.dtype(indices) == DType::I32 { indices } else { g.cast(indices, DType::I64)? };
    let below_end = g.min(g.wrap_indices(wide, size)?, size - 1)?;
    g.cast(g.max(below_end, 0)?, DType::I32)
}

/// The place in the flattened `x` of each element that `indices` picks along an axis.
fn element_numbers(g: &Builder, x: Value, indices: Value, axis: usize) -> Result<Value> {
    let shape = g.shape(x);
    let offset = |other: usize| {
        let coordinate = match other == axis {
            true => position(g, indices, shape[axis])?,
            false => g.coordinates(DType::I32, g.shape(indices), other)?,
        };
        g.mul(coordinate, volume(&shape[other + 1..]))
    };
    g.combine(
        BinaryKind::Add,
        (0..shape.len()).filter(|&other| other == axis || shape[other] != 1).map(offset),
    )
}

/// The place among the leading axes of `x` that each tuple on the last axis of `indices` stands for.
fn row_numbers(g: &Builder, x: Value, indices: Value) -> Result<Value> {
    let last = g.rank(indices) - 1;
    let sizes = &g.shape(x)[..g.known_size(g.shape(indices)[last], "the length of an index")?];
    let offset = |axis: usize| {
        g.mul(position(g, g.pick(indices, last, axis)?, sizes[axis])?, volume(&sizes[axis + 1..]))
    };
    g.combine(BinaryKind::Add, (0..sizes.len()).map(offset))
}

fn pad(g: &Builder, op: &Pad, ty: &Type) -> Result<Value> {
    let mut padded =
        (0..ty.rank()).filter(|&axis| op.beginning_padding[axis] != 0 || op.ending_padding[axis] != 0);
    padded.try_fold(op.input, |x, axis| {
        let places = g.sub(g.iota(DType::I32, ty.shape[axis])?, op.beginning_padding[axis])?;
        let last = g.shape(x)[axis] - 1;
        let sources = match op.mode {
            PadMode::Reflection => g.min(g.abs(places)?, g.sub(last * 2, places)?)?,
            _ => g.min(g.max(places, 0)?, last)?,
        };
        g.gather(x, sources, axis)
    })
}

/// One axis after the other. Positions are fractions of integers, so that a tie between two neighbours is exact.
fn resample(g: &Builder, op: &Resample2d, ty: &Type) -> Result<Value> {
    let is_linear = op.mode == Interpolation::Linear;
    let along = |x: Value, axis: usize| {
        let from = g.shape(x)[axis];
        let to = ty.shape[axis];
        if from == to {
            return Ok(x);
        }
        // Each position is a numerator over twice the new size.
        let denominator = to * 2;
        let centres = g.add(g.mul(g.iota(DType::I64, to)?, 2)?, 1)?;
        let unclamped = g.sub(g.mul(centres, from)?, to)?;
        let numerators = g.min(g.max(unclamped, 0)?, (from - 1) * denominator)?;
        let rounded = |increase: Dim| g.div(g.add(numerators, increase)?, denominator);
        let sample = |whole| g.gather(x, g.cast(whole, DType::I32)?, axis);
        if !is_linear {
            return sample(rounded(to - 1)?);
        }
        let before = rounded(Dim::ZERO)?;
        let after = rounded(denominator - 1)?;
        let excess = g.cast(g.sub(numerators, g.mul(before, denominator)?)?, g.dtype(x))?;
        let weight = g.along_axis(g.div(excess, denominator)?, axis, ty.rank())?;
        g.add(g.mul(sample(before)?, g.sub(1, weight)?)?, g.mul(sample(after)?, weight)?)
    };
    if !is_linear || ty.dtype.is_float() {
        return op.axes.into_iter().try_fold(op.input, along);
    }
    let blended = op.axes.into_iter().try_fold(g.cast(op.input, DType::F32)?, along)?;
    g.cast(g.round_even(blended)?, ty.dtype)
}
