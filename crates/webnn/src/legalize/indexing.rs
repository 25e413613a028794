//! Padding, masking, gathering and scattering, through the few forms that every browser has.

use itertools::{Itertools, izip};
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Result, Stage, Tensor, Type, Value, dims, volume};

/// The specification's limit on the operands of one `concat`.
pub(super) const MAX_OPERANDS: usize = 8192;

/// Chromium rejects the mode `edge`, and only floats are sure to pad.
pub(super) fn pad(g: &Builder, op: &Pad, is_native: bool) -> Result<Option<Value>> {
    // Small integers may pad as floats, and the cast back from an infinity is undefined.
    if let Some((low, high)) = g.dtype(op.input).integer_range().filter(|_| g.dtype(op.input).bits() <= 16)
        && op.value.as_f64().is_infinite()
    {
        let value = Number::Int(if op.value.as_f64() < 0.0 { low } else { high });
        return g.push(Pad { value, ..op.clone() }).map(Some);
    }
    if is_native && op.mode != PadMode::Edge {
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
            PadMode::Edge => g.gather(x, g.min(g.max(positions()?, 0)?, last)?, axis)?,
            PadMode::Reflection => {
                g.gather(x, g.min(g.abs(positions()?)?, g.sub(last * 2, positions()?)?)?, axis)?
            }
        };
    }
    Ok(Some(x))
}

/// Chromium multiplies by a mask, which turns an infinity into NaN.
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

/// Chromium takes only constant indices here.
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

/// Chromium adds up the updates for a repeated index. Of constant indices, keep only the last.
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
