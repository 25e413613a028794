//! Padding, masking, gathering and scattering, through the few forms that every browser has.

use itertools::{Itertools, izip};
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dim, Result, Stage, Tensor, Type, Value, dims, volume};

use crate::{Quirk, Target};

/// The specification's limit on the operands of one `concat`, and the results of one `split`.
pub(super) const MAX_OPERANDS: usize = 8192;

/// Pads with `concat` or `gather`, where the target lacks the type or the mode.
pub(super) fn pad(g: &Builder, target: &Target, op: &Pad, is_native: bool) -> Result<Option<Value>> {
    // Small integers may pad as floats, and the cast back from an infinity is undefined.
    if let Some((low, high)) = g.dtype(op.input).integer_range().filter(|_| g.dtype(op.input).bits() <= 16)
        && op.value.as_f64().is_infinite()
    {
        let value = Number::Int(if op.value.as_f64() < 0.0 { low } else { high });
        return g.push(Pad { value, ..op.clone() }).map(Some);
    }
    let widths = izip!(&op.beginning_padding, &op.ending_padding).map(|(&before, &after)| before + after);
    let pads_outer_axis = widths.rev().skip(2).any(|width| width != 0);
    let lacks_mode = match op.mode {
        PadMode::Constant => false,
        PadMode::Edge if target.has(Quirk::EdgePadding) => true,
        PadMode::Edge | PadMode::Reflection => pads_outer_axis && target.has(Quirk::ReflectionAxes),
    };
    if is_native && !lacks_mode {
        return Ok(None);
    }
    let mut x = op.input;
    for (axis, &before, &after) in izip!(0.., &op.beginning_padding, &op.ending_padding) {
        let last = g.shape(x)[axis] - 1;
        let positions = || g.sub(g.iota(DType::I32, before + last + 1 + after)?, before);
        let border = |width| {
            let mut shape = g.shape(x).to_vec();
            shape[axis] = width;
            (width != 0).then(|| g.full(&Type::new(g.dtype(x), shape), op.value))
        };
        x = match op.mode {
            _ if before + after == 0 => x,
            PadMode::Constant => {
                let parts = [border(before), Some(Ok(x)), border(after)];
                g.concat(&parts.into_iter().flatten().collect::<Result<Vec<_>>>()?, axis)?
            }
            PadMode::Edge => {
                let nearest = g.min(g.max(positions()?, 0)?, last)?;
                g.gather(x, nearest, axis)?
            }
            PadMode::Reflection => {
                let (about_first, about_last) = (g.abs(positions()?)?, g.sub(last * 2, positions()?)?);
                g.gather(x, g.min(about_first, about_last)?, axis)?
            }
        };
    }
    Ok(Some(x))
}

/// Gathers along an axis whose open span may turn out shorter than its stride.
pub(super) fn gather_open_stride(g: &Builder, op: &Slice, ty: &Type) -> Result<Option<Value>> {
    let may_overshoot = |&axis: &usize| {
        op.sizes[axis].as_int().is_none() && !op.sizes[axis].at_least(op.strides[axis]).is_proven()
    };
    let Some(axis) = (0..op.strides.len()).filter(|&axis| op.strides[axis] > 1).find(may_overshoot) else {
        return Ok(None);
    };
    let offsets = g.mul(g.iota(DType::I32, ty.shape[axis])?, op.strides[axis])?;
    let gathered = g.gather(op.input, g.add(offsets, op.starts[axis])?, axis)?;
    let mut starts = op.starts.clone();
    let mut strides = op.strides.clone();
    (starts[axis], strides[axis]) = (Dim::ZERO, 1);
    g.slice(gathered, &starts, &ty.shape, &strides).map(Some)
}

/// Selects, where multiplying by a mask would turn an infinity into NaN.
pub(super) fn triangular(g: &Builder, op: &Triangular) -> Result<Value> {
    let matrix = &g.shape(op.input)[g.rank(op.input) - 2..];
    let diagonal = op.diagonal.clamp(-matrix[0], matrix[1]);
    let (edge, column) =
        (g.add(g.coordinates(DType::I32, matrix, 0)?, diagonal)?, g.coordinates(DType::I32, matrix, 1)?);
    let is_kept = if op.upper { g.greater_or_equal(column, edge)? } else { g.lesser_or_equal(column, edge)? };
    g.select(is_kept, op.input, 0)
}

/// Brings indices into `0..size` as WebNN does: clamped, and then negative ones counted from the end.
fn resolved(g: &Builder, indices: Value, size: Value) -> Result<Value> {
    let clamped = g.max(g.min(g.cast(indices, DType::I32)?, g.sub(size, 1)?)?, g.neg(size)?)?;
    g.wrap_indices(clamped, size)
}

/// Where `gatherElements` or `scatterElements` reaches in the flattened input, as a vector.
fn element_offsets(g: &Builder, input: Value, indices: Value, axis: usize) -> Result<Value> {
    let (size, indices) = (g.shape(input)[axis], g.flatten(indices, &[axis, axis + 1])?);
    let (shape, inner) = (g.shape(indices), g.shape(indices)[2]);
    let along = g.mul(resolved(g, indices, g.scalar(DType::I32, size)?)?, inner)?;
    let across = g.add(
        g.mul(g.coordinates(DType::I32, shape, 0)?, size * inner)?,
        g.coordinates(DType::I32, shape, 2)?,
    )?;
    g.flatten(g.add(along, across)?, &[])
}

pub(super) fn gather_elements(g: &Builder, op: &GatherElements) -> Result<Value> {
    let offsets = element_offsets(g, op.input, op.indices, op.axis)?;
    g.reshape(g.gather(g.flatten(op.input, &[])?, offsets, 0)?, g.shape(op.indices))
}

pub(super) fn scatter_elements(g: &Builder, op: &ScatterElements) -> Result<Value> {
    let offsets = g.unsqueeze(element_offsets(g, op.input, op.indices, op.axis)?, &[1])?;
    let scattered =
        g.push(ScatterND::new(g.flatten(op.input, &[])?, offsets, g.flatten(op.updates, &[])?))?;
    g.reshape(scattered, g.shape(op.input))
}

/// The input of `gatherND` or `scatterND` as a matrix, and the row that each index tuple names.
pub(super) fn rows(g: &Builder, input: Value, indices: Value) -> Result<(Value, Value)> {
    let tuples = g.flatten(indices, &[g.rank(indices) - 1])?;
    let sizes = &g.shape(input)[..g.known_size(g.shape(tuples)[1], "the length of an index")?];
    let strides = g.vector(DType::I32, (1..=sizes.len()).map(|axis| volume(&sizes[axis..])))?;
    let offsets = g.mul(resolved(g, tuples, g.vector(DType::I32, sizes)?)?, strides)?;
    Ok((g.flatten(input, &[sizes.len()])?, g.reduce(ReduceKind::Sum, offsets, &[1], false)?))
}

/// Of the updates for a repeated constant index, keeps only the last.
pub(super) fn deduplicate(g: &Builder, op: &ScatterND) -> Result<Option<Value>> {
    if g.stage(op.indices) != Stage::Compile {
        return Ok(None);
    }
    let (matrix, targets) = rows(g, op.input, op.indices)?;
    if g.stage(targets) != Stage::Compile {
        return Ok(None);
    }
    let targets = g.force(targets, "the indices")?.elements::<i32>().into_owned();
    let kept = (0..targets.len() as i32).rev().unique_by(|&at| targets[at as usize]).collect_vec();
    if kept.len() == targets.len() {
        return Ok(None);
    }
    let indices = Tensor::new([kept.len(), 1], kept.iter().map(|&at| targets[at as usize]).collect());
    let updates = g.reshape(op.updates, &dims![targets.len(), g.shape(matrix)[1]])?;
    let updates = g.gather(updates, g.constant(Tensor::vector(kept))?, 0)?;
    g.reshape(g.push(ScatterND::new(matrix, g.constant(indices)?, updates))?, g.shape(op.input)).map(Some)
}

pub(super) fn concat_in_groups(g: &Builder, op: &Concat) -> Result<Option<Value>> {
    if op.inputs.len() <= MAX_OPERANDS {
        return Ok(None);
    }
    let groups = op.inputs.chunks(MAX_OPERANDS).map(|group| g.concat(group, op.axis));
    g.concat(&groups.collect::<Result<Vec<_>>>()?, op.axis).map(Some)
}
