//! Proving that a scatter's indices never repeat, so that it needs no search for repeats.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Stage, Value};

/// Constants past this size are not searched.
const MAX_SEARCHED: usize = 1 << 20;

/// How many operators back a proof looks.
const MAX_STEPS: usize = 16;

/// Whether a plain `scatterElements` along `axis` is exact with these indices into `shape`.
pub(super) fn along_axis(g: &Builder, indices: Value, shape: &[Dim], axis: usize) -> bool {
    is_settled(g, indices, shape)
        || matches!(g.op(indices), Op::TopK(top_k) if top_k.axis == axis && indices.index() == 1)
        || told_apart(g, indices, MAX_STEPS)[axis]
}

/// Whether a plain `scatterND` is exact with these indices into `shape`, whose tuples lie along the last axis.
pub(super) fn tuples(g: &Builder, indices: Value, shape: &[Dim]) -> bool {
    let last = g.rank(indices) - 1;
    let parts = match g.op(indices) {
        Op::Concat(concat) if concat.axis == last => concat.inputs.clone(),
        _ => vec![indices],
    };
    let proofs = parts.into_iter().map(|part| told_apart(g, part, MAX_STEPS)).collect_vec();
    is_settled(g, indices, shape) || (0..last).all(|axis| proofs.iter().any(|proof| proof[axis]))
}

/// A back end sees the repeats among constant indices for itself, if it can work out their places.
fn is_settled(g: &Builder, indices: Value, shape: &[Dim]) -> bool {
    g.stage(indices) == Stage::Compile && shape.iter().all(|size| size.as_int().is_some())
}

/// For each axis, whether elements at different coordinates on it are sure to name different positions.
/// An index and its negative twin name the same one, so only indices that are not negative count.
fn told_apart(g: &Builder, x: Value, steps: usize) -> Vec<bool> {
    let shape = g.shape(x);
    let proof = |input| told_apart(g, input, steps - 1);
    let broadcast = |input| [vec![false; shape.len() - g.rank(input)], proof(input)].concat();
    let keeps_sizes = |input: Value| {
        let own = [&vec![Dim::ONE; shape.len() - g.rank(input)], g.shape(input)].concat();
        broadcast(input).into_iter().zip(own).zip(shape).map(|((is, own), &size)| is && own == size).collect()
    };
    let is_offset = |by| matches!(g.as_dims(by).as_deref(), Some(&[by]) if by.at_least(0).is_proven());
    let proven: Vec<bool> = match *g.op(x) {
        _ if steps == 0 => Vec::new(),
        Op::Leaf(Leaf::Iota { .. }) => vec![true],
        Op::Leaf(Leaf::Constant(_)) => vec![is_distinct_constant(g, x); shape.len()],
        Op::Cast(Cast { input, data_type }) if data_type.is_integer() && data_type.bits() >= 32 => {
            if g.dtype(input).is_float() { Vec::new() } else { proof(input) }
        }
        Op::Slice(Slice { input, .. }) => proof(input),
        Op::Expand(Expand { input, .. }) => keeps_sizes(input),
        Op::Binary(Binary { kind: BinaryKind::Add, a, b }) if is_offset(b) => keeps_sizes(a),
        Op::Binary(Binary { kind: BinaryKind::Add, a, b }) if is_offset(a) => keeps_sizes(b),
        Op::Reshape(Reshape { input, .. }) => reshaped(&proof(input), g.shape(input), shape),
        _ => Vec::new(),
    };
    shape.iter().enumerate().map(|(axis, &size)| size == 1 || proven.get(axis) == Some(&true)).collect()
}

/// A proof carries over if it covers every axis, or if only axes of size 1 come and go.
fn reshaped(proof: &[bool], from: &[Dim], to: &[Dim]) -> Vec<bool> {
    let is_real = |size: &&Dim| **size != 1;
    if !from.iter().filter(is_real).eq(to.iter().filter(is_real)) {
        return vec![!proof.contains(&false); to.len()];
    }
    let mut real = from.iter().zip(proof).filter(|(size, _)| is_real(size)).map(|(_, &is_proven)| is_proven);
    to.iter().map(|&size| size == 1 || real.next() == Some(true)).collect()
}

fn is_distinct_constant(g: &Builder, x: Value) -> bool {
    let constant = g.as_constant(x).filter(|constant| constant.len() <= MAX_SEARCHED);
    constant.and_then(|constant| constant.tensor().ok()).is_some_and(|tensor| {
        let indices = tensor.elements::<i64>();
        indices.iter().all(|&index| index >= 0) && indices.iter().all_unique()
    })
}
