//! Rotary embeddings as two formulas, one for each half of a head. Each is then written straight into its place.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Result, Type, Value};

pub(super) fn expand(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    let &Op::Binary(Binary { kind, a, b }) = op else { return Ok(None) };
    let in_order = |[first, second]: [Value; 2]| match kind {
        BinaryKind::Add => rotation(g, first, second, ty),
        BinaryKind::Mul => scaled_halves(g, first, second, ty),
        _ => None,
    };
    in_order([a, b]).or_else(|| in_order([b, a])).transpose()
}

/// The factors of a product that nothing else reads.
fn factors(g: &Builder, value: Value) -> Option<[Value; 2]> {
    let &Op::Binary(Binary { kind: BinaryKind::Mul, a, b }) = g.op(value) else { return None };
    (!g.is_shared(value)).then_some([a, b])
}

/// The two parts of each row of a value that has this type, and that nothing else reads.
fn halves(g: &Builder, value: Value, ty: &Type) -> Option<[Value; 2]> {
    let Op::Concat(Concat { inputs, axis }) = g.op(value) else { return None };
    let suits = axis + 1 == ty.rank() && g.ty(value) == ty && !g.is_shared(value);
    inputs.iter().copied().collect_array().filter(|_| suits)
}

/// `x * cos + concat(-high, low) * sin`, as Hugging Face's models spell it.
fn rotation(g: &Builder, straight: Value, turned: Value, ty: &Type) -> Option<Result<Value>> {
    let [x, cos] = factors(g, straight)?;
    let [first, second] = factors(g, turned)?;
    let with_sine = |swapped, sin| Some((halves(g, swapped, ty)?, sin));
    let (swapped, sin) = with_sine(first, second).or_else(|| with_sine(second, first))?;
    let width = *ty.shape.last()?;
    let are_whole_rows = [x, cos, sin].iter().all(|&operand| g.shape(operand).last() == Some(&width));
    if !are_whole_rows || !matches!(g.op(swapped[0]), Op::Unary(Unary { kind: UnaryKind::Neg, .. })) {
        return None;
    }
    let last = ty.rank() - 1;
    let half = |part: Value, start: Dim| {
        let own = |operand| g.narrow(operand, g.rank(operand) - 1, start, g.shape(part)[last]);
        g.add(g.mul(own(x)?, own(cos)?)?, g.mul(part, own(sin)?)?)
    };
    let joined =
        || g.concat(&[half(swapped[0], Dim::ZERO)?, half(swapped[1], g.shape(swapped[0])[last])?], last);
    Some(joined())
}

/// The scale of the queries comes after their rotation.
fn scaled_halves(g: &Builder, rotated: Value, scale: Value, ty: &Type) -> Option<Result<Value>> {
    let [low, high] = halves(g, rotated, ty).filter(|_| g.as_scalar(scale).is_some())?;
    let are_formulas = [low, high].iter().all(|&half| g.op(half).is_elementwise() && !g.is_shared(half));
    are_formulas.then(|| g.concat(&[g.mul(low, scale)?, g.mul(high, scale)?], ty.rank() - 1))
}
