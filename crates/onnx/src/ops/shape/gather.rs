//! Gathering by index.

use itertools::Itertools;
use webnnc_ir::op::{GatherND, Leaf};
use webnnc_ir::{Builder, DType, Dim, Op, Result, Stage, Value, dims, ensure, volume};

use crate::node::Node;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Gather", 1, 2..=2).direct(&["gather"]).lower(gather),
    op("GatherElements", 11, 2..=2).direct(&["gatherElements"]).lower(gather_elements),
    op("GatherND", 11, 2..=2).direct(&["gatherND"]).lower(gather_nd),
    microsoft("GatherND", 2..=2).direct(&["gatherND"]).lower(gather_nd),
];

/// Refuses indices that are known to be out of range, since WebNN would clamp them without a word.
/// Consecutive indices address the axes of `sizes` in turn. A dynamic graph checks the others on each run, if it
/// uses the indices that this returns.
pub(crate) fn check_indices(g: &Builder, indices: Value, sizes: &[Dim]) -> Result<Value> {
    let dtype = g.dtype(indices);
    ensure!(matches!(dtype, DType::I32 | DType::I64), "the indices are {dtype}, but must be int32 or int64");
    let in_range = |index: Dim, size: Dim| {
        let failure = || format!("the index {index} is out of range for an axis of size {size}");
        g.require(size.at_least(index + 1), failure)?;
        g.require(index.at_least(-size), failure)
    };
    if g.stage(indices) == Stage::Compile {
        let values = g.force(indices, "the indices")?;
        let values = values.elements::<i64>();
        for (first, &size) in sizes.iter().enumerate() {
            let own = || values.iter().skip(first).step_by(sizes.len());
            own()
                .min()
                .into_iter()
                .chain(own().max())
                .try_for_each(|&extreme| in_range(Dim::int(extreme.min(i64::MAX - 1)), size))?;
        }
    } else if let Some(values) = g.as_dims(indices) {
        values.into_iter().zip(sizes.iter().cycle()).try_for_each(|(index, &size)| in_range(index, size))?;
    } else if let (Some(greatest), &[size]) = (greatest_position(g, indices), sizes) {
        g.require(size.at_least(greatest + 1), || {
            format!("the index {greatest} is out of range for {size}")
        })?;
    } else if let Ok(&size) = sizes.iter().all_equal_value() {
        return g.checked_indices(indices, size);
    } else if g.may_be_dynamic() && !sizes.is_empty() {
        let last = g.rank(indices) - 1;
        let column =
            |(place, &size): (usize, &Dim)| g.checked_indices(g.narrow(indices, last, place, 1)?, size);
        return g.concat(&sizes.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?, last);
    }
    Ok(indices)
}

/// The last of a run of position ids, so that a sequence longer than its table fails to load.
fn greatest_position(g: &Builder, mut indices: Value) -> Option<Dim> {
    use webnnc_ir::op::{Binary, BinaryKind};
    let mut offset = Dim::ZERO;
    loop {
        indices = match g.op(indices) {
            Op::Leaf(Leaf::Iota { length, .. }) => return Some(offset + length - 1),
            &Op::Binary(Binary { kind: BinaryKind::Add, a, b }) => {
                let &[shift] = &g.as_dims(b)?[..] else { return None };
                offset = offset + shift;
                a
            }
            op @ (Op::Reshape(_) | Op::Expand(_) | Op::Tile(_) | Op::Cast(_)) => op.operands()[0],
            _ => return None,
        };
    }
}

fn gather(g: &Builder, n: &Node) -> Result<Value> {
    let [data, indices] = n.inputs()?;
    let axis = n.axis(data, 0)?;
    let indices = check_indices(g, indices, &[g.shape(data)[axis]])?;
    g.gather(data, indices, axis)
}

/// ONNX lets the indices be smaller than the data on every axis, and WebNN only on the chosen one.
fn gather_elements(g: &Builder, n: &Node) -> Result<Value> {
    let [data, indices] = n.inputs()?;
    let (axis, rank) = (n.axis(data, 0)?, g.rank(data));
    ensure!(
        g.rank(indices) == rank,
        "the indices are {}, but must have the rank of {}",
        g.ty(indices),
        g.ty(data)
    );
    let indices = check_indices(g, indices, &[g.shape(data)[axis]])?;
    let mut reached = g.shape(indices).to_vec();
    reached[axis] = g.shape(data)[axis];
    g.gather_elements(g.slice(data, &vec![Dim::ZERO; rank], &reached, &vec![1; rank])?, indices, axis)
}

fn gather_nd(g: &Builder, n: &Node) -> Result<Value> {
    let [data, indices] = n.inputs()?;
    let (shape, tuples) = (g.shape(data), g.shape(indices));
    let batch_dims: usize = n.attr_since(12, "batch_dims", 0)?;
    let (r, q) = (shape.len(), tuples.len());
    ensure!(batch_dims < q.min(r), "`batch_dims` is {batch_dims}, but must be below the ranks, {r} and {q}");
    let depth = g.known_size(tuples[q - 1], "the last size of the indices")?;
    ensure!(
        (1..=r - batch_dims).contains(&depth),
        "the last size of the indices is {depth}, but must be from 1 to {}",
        r - batch_dims
    );
    g.require_shape("the indices' batch", &tuples[..batch_dims], &shape[..batch_dims])?;
    let indices = check_indices(g, indices, &shape[batch_dims..][..depth])?;
    if batch_dims == 0 {
        return g.push(GatherND::new(data, indices));
    }

    // The batch becomes one axis, and its coordinate the first index of each tuple.
    let (batch, per_batch) = (volume(&shape[..batch_dims]), volume(&tuples[batch_dims..q - 1]));
    let column = dims![batch, per_batch, 1];
    let coordinates = g.expand(g.coordinates(g.dtype(indices), &column, 0)?, &column)?;
    let full = g.concat(&[coordinates, g.reshape(indices, &dims![batch, per_batch, depth])?], 2)?;
    let gathered =
        g.push(GatherND::new(g.reshape(data, &[&[batch], &shape[batch_dims..]].concat())?, full))?;
    g.reshape(gathered, &[&tuples[..q - 1], &shape[batch_dims + depth..]].concat())
}
