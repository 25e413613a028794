//! Finding the scatter that replaces every element by the update at its own place, as `x[:, :n] = y` may.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Value};

/// Constants past this size are not searched.
const MAX_SEARCHED: usize = 1 << 20;

/// Whether the tuple at each position of a grid of this shape is that position.
pub(super) fn lists_every_position(g: &Builder, indices: Value, grid: &[Dim]) -> bool {
    let depth = grid.len();
    if g.shape(indices).split_last() != Some((&Dim::from(depth), grid)) {
        return false;
    }
    match g.op(indices) {
        Op::Concat(Concat { inputs, axis }) if *axis == depth && inputs.len() == depth => {
            inputs.iter().enumerate().all(|(axis, &part)| counts_along(g, part, axis))
        }
        _ => constant_elements(g, indices).is_some_and(|elements| {
            let positions = grid.iter().map(|size| 0..size.as_int().unwrap_or(0)).multi_cartesian_product();
            positions.flatten().eq(elements)
        }),
    }
}

/// Whether each element is its own coordinate on an axis.
fn counts_along(g: &Builder, x: Value, axis: usize) -> bool {
    let shape = g.shape(x);
    match *g.op(x) {
        Op::Leaf(Leaf::Iota { .. }) => true,
        Op::Expand(Expand { input, .. }) if shape[axis] == 1 => is_zero(g, input),
        Op::Expand(Expand { input, .. }) => (axis + g.rank(input))
            .checked_sub(shape.len())
            .is_some_and(|own| g.shape(input)[own] == shape[axis] && counts_along(g, input, own)),
        Op::Reshape(Reshape { input, .. }) if shape[axis] != 1 => {
            // Only axes of size 1 may come and go.
            let real_axes = |shape: &[Dim]| {
                shape.iter().copied().enumerate().filter(|&(_, size)| size != 1).collect_vec()
            };
            let [before, after] = [g.shape(input), shape].map(real_axes);
            let pairs = || before.iter().zip(&after);
            before.len() == after.len()
                && pairs().all(|(old, new)| old.1 == new.1)
                && pairs().any(|(old, new)| new.0 == axis && counts_along(g, input, old.0))
        }
        _ if shape[axis] == 1 => is_zero(g, x),
        _ => {
            g.ty(x).volume() == shape[axis]
                && constant_elements(g, x)
                    .is_some_and(|elements| elements.iter().zip(0..).all(|(&a, b)| a == b))
        }
    }
}

fn is_zero(g: &Builder, x: Value) -> bool {
    match *g.op(x) {
        Op::Expand(Expand { input, .. }) | Op::Reshape(Reshape { input, .. }) => is_zero(g, input),
        _ => constant_elements(g, x).is_some_and(|elements| elements.iter().all(|&index| index == 0)),
    }
}

fn constant_elements(g: &Builder, x: Value) -> Option<Vec<i64>> {
    let constant = g.as_constant(x).filter(|constant| constant.len() <= MAX_SEARCHED)?;
    Some(constant.tensor().ok()?.elements::<i64>().into_owned())
}
