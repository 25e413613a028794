//! Cutting tensors apart, and joining them.

use itertools::izip;
use webnnc_ir::{Builder, Dim, MAX_SIZE, Result, Value, ensure};

use crate::node::{self, Node};
use crate::ops::{MANY, Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Concat", 1, 1..=MANY).direct(&["concat"]).lower(concat),
    op("Slice", 1, 1..=5).direct(&["slice", "reverse"]).lower(slice),
    op("Split", 1, 1..=2).direct(&["split"]).lower_many(MANY, split),
];

fn concat(g: &Builder, n: &Node) -> Result<Value> {
    let mut parts = n.variadic()?;
    // PyTorch writes an empty vector for "nothing yet", whatever the rank of the rest.
    if parts.iter().any(|&part| g.rank(part) > 1) {
        parts.retain(|&part| g.shape(part) != [Dim::ZERO]);
    }
    let axis = if n.opset < 4 { n.attr_or("axis", 1)? } else { n.required("axis")? };
    g.concat(&parts, node::axis(axis, g.rank(parts[0]))?)
}

fn slice(g: &Builder, n: &Node) -> Result<Value> {
    let (x, starts, ends) = (n.input(0)?, n.required_dims(1, "starts")?, n.required_dims(2, "ends")?);
    let (rank, listed) = (g.rank(x), starts.len());
    let axes = node::axes(&n.ints(3, "axes")?.unwrap_or_else(|| (0..listed as i64).collect()), rank)?;
    let steps = n.ints(4, "steps")?.unwrap_or_else(|| vec![1; listed]);
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [listed; 3],
        "`starts`, `ends`, `axes` and `steps` differ in length"
    );

    let (mut firsts, mut counts, mut strides) = (vec![Dim::ZERO; rank], g.shape(x).to_vec(), vec![1; rank]);
    let mut reversed = Vec::new();
    for (axis, start, end, step) in izip!(axes, starts, ends, steps) {
        ensure!(step != 0, "`steps` must not hold zero");
        let (size, stride) = (g.shape(x)[axis], step.unsigned_abs().min(MAX_SIZE as u64) as usize);
        let position = |at: Dim, low: i64, high: Dim| {
            // Sentinels such as INT64_MAX mean the same as anything past the largest size, and cannot overflow.
            let at = at.as_int().map_or(at, |int| Dim::int(int.clamp(-MAX_SIZE - 1, MAX_SIZE)));
            (at + at.is_less(0) * size).clamp(low, high)
        };
        let count = if step > 0 {
            firsts[axis] = position(start, 0, size);
            (position(end, 0, size) - firsts[axis]).div_ceil(stride).max(0)
        } else {
            let last = position(start, 0, size - 1);
            let count = (last - position(end, -1, size - 1)).div_ceil(stride).max(0);
            firsts[axis] = if count == 0 { count } else { last - (count - 1) * stride };
            reversed.push(axis);
            count
        };
        (counts[axis], strides[axis]) = (count, stride);
    }
    g.reverse(g.slice(x, &firsts, &counts, &strides)?, &reversed)
}

fn split(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (axis, count) = (n.axis(x, 0)?, n.output_count());
    let declared: usize = n.attr_since(18, "num_outputs", count)?;
    ensure!(declared == count, "`num_outputs` is {declared}, but the node has {count} outputs");
    let size = g.shape(x)[axis];
    let sizes = match n.dims(1, "split")? {
        Some(sizes) => sizes,
        // From opset 18 the last part may be smaller.
        None if n.opset >= 18 => (0..count)
            .map(|part| (size - size.div_ceil(count) * part).clamp(0, size.div_ceil(count)))
            .collect(),
        None => vec![size.div_floor(count); count],
    };
    ensure!(sizes.len() == count, "`split` has {} sizes, but the node has {count} outputs", sizes.len());
    g.split(x, axis, &sizes)
}
