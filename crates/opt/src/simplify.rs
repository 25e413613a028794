//! Local identities that remove nodes, or trade one for a cheaper one.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Result, SMALL, Stage, Type, Value};

/// Folding a small result is not worth computing temporaries larger than this.
const MAX_FOLDED_TEMPORARY: usize = 1 << 22;

pub(crate) fn simplify(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    if let Some(unchanged) = passes_through(g, op, ty) {
        return Ok(Some(unchanged));
    }
    if let Some(folded) = fold_small(g, op, ty)? {
        return Ok(Some(folded));
    }
    match op {
        Op::Reshape(op) => merge_reshapes(g, op),
        Op::Transpose(op) => transpose(g, op, ty),
        Op::Cast(op) => merge_casts(g, op),
        Op::Gather(op) => gather_as_slice(g, op, ty),
        Op::Concat(op) => drop_empty_parts(g, op),
        &Op::Binary(Binary { kind: BinaryKind::Pow, a, b }) if g.shape(a) == ty.shape => small_power(g, a, b),
        _ if op.is_elementwise() => broadcast_implicitly(g, op, ty),
        _ => Ok(None),
    }
}

/// The operand that an operator returns unchanged, if there is one.
fn passes_through(g: &Builder, op: &Op, ty: &Type) -> Option<Value> {
    let is = |value, number: f64| uniform(g, value) == Some(number);
    let candidate = match *op {
        Op::Unary(Unary { kind: UnaryKind::Identity, input })
        | Op::Reshape(Reshape { input, .. })
        | Op::Expand(Expand { input, .. })
        | Op::Stretch(Stretch { input, .. })
        | Op::Tile(Tile { input, .. })
        | Op::Slice(Slice { input, .. })
        | Op::Pad(Pad { input, .. })
        | Op::Cast(Cast { input, .. })
        | Op::Clamp(Clamp { input, min_value: None, max_value: None }) => input,
        Op::Binary(Binary { kind: BinaryKind::Add | BinaryKind::Sub, a, b }) if is(b, 0.0) => a,
        Op::Binary(Binary { kind: BinaryKind::Add, a, b }) if is(a, 0.0) => b,
        Op::Binary(Binary { kind: BinaryKind::Mul | BinaryKind::Div | BinaryKind::Pow, a, b })
            if is(b, 1.0) =>
        {
            a
        }
        Op::Binary(Binary { kind: BinaryKind::Mul, a, b }) if is(a, 1.0) => b,
        Op::Where(Where { condition, true_value, false_value }) => {
            if uniform(g, condition)? == 0.0 {
                false_value
            } else {
                true_value
            }
        }
        _ => return None,
    };
    (g.ty(candidate).map_dims(|size| g.simplified(size)) == *ty).then_some(candidate)
}

/// The one number that fills a small constant.
pub fn uniform(g: &Builder, value: Value) -> Option<f64> {
    let tensor = g.as_constant(value).filter(|constant| constant.len() <= SMALL)?.tensor().ok()?;
    itertools::Itertools::all_equal_value(&mut tensor.elements::<f64>().iter().copied()).ok()
}

/// The builder leaves a constant unfolded where it would grow. A small part of one can fold after all.
fn fold_small(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    let operands = op.operands();
    // A quantized weight stays so, even when it is rearranged, since that selects the int8 kernels.
    let stays = match op {
        Op::Leaf(_) | Op::DequantizeLinear(_) => true,
        Op::Transpose(_) | Op::Reshape(_) => matches!(g.op(operands[0]), Op::DequantizeLinear(_)),
        _ => false,
    };
    let is_candidate = !stays
        && ty.volume().as_usize().is_some_and(|count| count <= SMALL)
        && operands.iter().all(|&operand| g.stage(operand) == Stage::Compile);
    let is_cheap = |id| {
        let node = g.node(id);
        let is_modest = |ty: &Type| ty.byte_len().is_some_and(|bytes| bytes <= MAX_FOLDED_TEMPORARY);
        matches!(node.op, Op::Leaf(Leaf::Constant(_))) || node.types.iter().all(is_modest)
    };
    if !is_candidate || !g.ancestors(operands).into_iter().all(is_cheap) {
        return Ok(None);
    }
    let value = g.push_final(op.clone())?;
    if g.stage(value) == Stage::Compile {
        // What is too much work now is left to the graph.
        g.force(value, "a constant").map_or(Ok(value), |tensor| g.constant(tensor)).map(Some)
    } else {
        Ok(None)
    }
}

pub fn merge_reshapes(g: &Builder, op: &Reshape) -> Result<Option<Value>> {
    let Op::Reshape(inner) = g.op(op.input) else { return Ok(None) };
    g.reshape(inner.input, &op.new_shape).map(Some)
}

fn transpose(g: &Builder, op: &Transpose, ty: &Type) -> Result<Option<Value>> {
    let shape = g.shape(op.input);
    if op.permutation.iter().filter(|&&axis| shape[axis] != 1).is_sorted() {
        return g.reshape(op.input, &ty.shape).map(Some);
    }
    let Op::Transpose(inner) = g.op(op.input) else { return Ok(None) };
    g.transpose(inner.input, &permuted(&inner.permutation, &op.permutation)).map(Some)
}

fn merge_casts(g: &Builder, op: &Cast) -> Result<Option<Value>> {
    match g.op(op.input) {
        // An integer that is out of range wraps where a float saturates, so the kind must not change.
        Op::Cast(inner) => {
            let (source, middle) = (g.dtype(inner.input), inner.data_type);
            let is_lossless = middle.holds(source)
                && (middle.is_float() == source.is_float() || op.data_type.holds(source));
            is_lossless.then(|| g.cast(inner.input, op.data_type)).transpose()
        }
        _ => Ok(None),
    }
}

/// Back ends check and clamp a gather's indices on every run, and a slice's never.
fn gather_as_slice(g: &Builder, op: &Gather, ty: &Type) -> Result<Option<Value>> {
    let size = g.shape(op.input)[op.axis];
    let Some(&[index]) = g.as_dims(op.indices).as_deref() else { return Ok(None) };
    let position = if index.as_int().is_some_and(|int| int < 0) { size + index } else { index };
    if [position.at_least(Dim::ZERO), size.at_least(position + 1)].map(|fits| g.truth(fits))
        != [Some(true); 2]
    {
        return Ok(None);
    }
    g.reshape(g.narrow(op.input, op.axis, position, 1)?, &ty.shape).map(Some)
}

pub fn drop_empty_parts(g: &Builder, op: &Concat) -> Result<Option<Value>> {
    let kept: Vec<Value> = op.inputs.iter().copied().filter(|&part| g.shape(part)[op.axis] != 0).collect();
    let is_simpler = kept.len() == 1 || (1..op.inputs.len()).contains(&kept.len());
    is_simpler.then(|| g.concat(&kept, op.axis)).transpose()
}

fn small_power(g: &Builder, base: Value, exponent: Value) -> Result<Option<Value>> {
    match g.as_scalar(exponent).map(Number::as_f64) {
        Some(2.0) => g.mul(base, base).map(Some),
        Some(3.0) => g.mul(g.mul(base, base)?, base).map(Some),
        _ => Ok(None),
    }
}

/// Works on an expanded operand before it is expanded. A mask then stays small until it meets the scores.
fn broadcast_implicitly(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    let compact = op.map_operands(|operand| match g.op(operand) {
        Op::Expand(expand) => expand.input,
        _ => operand,
    });
    if compact.operands() == op.operands() {
        return Ok(None);
    }
    g.expand(g.push(compact)?, &ty.shape).map(Some)
}
