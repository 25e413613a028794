//! Cutting tensors apart, and joining them.

use itertools::izip;
use webnnc_ir::{Builder, DType, Dim, Error, MAX_SIZE, Result, Stage, Value, ensure};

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
        for vector in parts.extract_if(.., |&mut part| g.rank(part) == 1) {
            let failure =
                || format!("{} has a lower rank than the other inputs, and is not empty", g.ty(vector));
            g.require(g.shape(vector)[0].equals(0), failure)?;
        }
    }
    let axis = if n.opset < 4 { n.attr_or("axis", 1)? } else { n.required("axis")? };
    g.concat(&parts, node::axis(axis, g.rank(parts[0]))?)
}

pub(crate) fn slice(g: &Builder, n: &Node) -> Result<Value> {
    if let Some(window) = moving_window(g, n)? {
        return Ok(window);
    }
    let (mut x, starts, ends) = (n.input(0)?, n.required_dims(1, "starts")?, n.required_dims(2, "ends")?);
    let (axes, steps) = axes_and_steps(g, n, starts.len(), ends.len())?;

    let rank = g.rank(x);
    let (mut firsts, mut counts, mut strides) = (vec![Dim::ZERO; rank], g.shape(x).to_vec(), vec![1; rank]);
    let mut reversed = Vec::new();
    for (axis, start, end, step) in izip!(axes, starts, ends, steps) {
        let size = g.shape(x)[axis];
        let Some(step) = step.as_int() else {
            x = g.gather(x, stepped_positions(g, size, [start, end, step])?, axis)?;
            counts[axis] = g.shape(x)[axis];
            continue;
        };
        let stride = step.unsigned_abs().min(MAX_SIZE as u64) as usize;
        let count = if step > 0 {
            firsts[axis] = g.abbreviate(from_start(start, size).clamp(0, size), "the start")?;
            let span = from_start(end, size).clamp(0, size) - firsts[axis];
            g.abbreviate(span.div_ceil(stride).max(0), "the length")?
        } else {
            let last = from_start(start, size).clamp(0, size - 1);
            let span = last - from_start(end, size).clamp(-1, size - 1);
            let count = g.abbreviate(span.div_ceil(stride).max(0), "the length")?;
            firsts[axis] = if count == 0 { count } else { last - (count - 1) * stride };
            reversed.push(axis);
            count
        };
        (counts[axis], strides[axis]) = (count, stride);
    }
    g.reverse(g.slice(x, &firsts, &counts, &strides)?, &reversed)
}

fn axes_and_steps(g: &Builder, n: &Node, starts: usize, ends: usize) -> Result<(Vec<usize>, Vec<Dim>)> {
    let axes = n.ints(3, "axes")?.unwrap_or_else(|| (0..starts as i64).collect());
    let axes = node::axes(&axes, g.rank(n.input(0)?))?;
    let steps = n.dims(4, "steps")?.unwrap_or_else(|| vec![Dim::ONE; starts]);
    ensure!(
        [ends, axes.len(), steps.len()] == [starts; 3],
        "`starts`, `ends`, `axes` and `steps` differ in length"
    );
    for &step in &steps {
        ensure!(step != 0, "`steps` must not hold zero");
        if !g.may_be_dynamic() {
            g.known(step, "`steps`")?;
        }
    }
    Ok((axes, steps))
}

/// A position that may count from the end of an axis of this size.
fn from_start(at: Dim, size: Dim) -> Dim {
    match at.as_int() {
        // Sentinels such as INT64_MAX are past any size.
        Some(MAX_SIZE..) => size,
        Some(int) if int < -MAX_SIZE => Dim::int(-1),
        _ => at + at.is_less(0) * size,
    }
}

/// The positions that a slice takes, where even the sign of its step may be unknown.
fn stepped_positions(g: &Builder, size: Dim, [start, end, step]: [Dim; 3]) -> Result<Value> {
    g.require(step.abs().at_least(1), || "`steps` must not hold zero".into())?;
    // Going backwards, the limits are one lower.
    let back = g.abbreviate(step.is_less(0), "the direction")?;
    let limited = |at, least: Dim| {
        let raised = (from_start(at, size) + back).clamp(least, size);
        Ok::<_, Error>(g.abbreviate(raised, "a position")? - back)
    };
    let (first, last) = (limited(start, back)?, limited(end, Dim::ZERO)?);
    let count = g.abbreviate((-(first - last).div_floor(step)).max(0), "the length")?;
    g.add(g.mul(g.iota(DType::I64, count)?, step)?, first)
}

/// A static graph holds `x[start : start + length]` as a gather, even if the start is known only at run time.
fn moving_window(g: &Builder, n: &Node) -> Result<Option<Value>> {
    let [mut x, starts, ends] = n.inputs()?;
    let lengths =
        [starts, ends].map(|list| g.ty(list).volume().as_usize().filter(|&count| count <= g.rank(x)));
    let ([Some(listed), Some(ended)], Stage::Run, false) = (lengths, g.stage(starts), g.may_be_dynamic())
    else {
        return Ok(None);
    };
    let (axes, steps) = axes_and_steps(g, n, listed, ended)?;
    for (index, axis, step) in izip!(0.., axes, steps) {
        let (start, end, size) = (g.element(starts, index)?, g.element(ends, index)?, g.shape(x)[axis]);
        let Some(stride @ 1..=0x7fff_ffff) = step.as_usize() else { return Ok(None) };
        x = match (g.as_dims(start).zip(g.as_dims(end)), g.fixed_gap(start, end)) {
            (Some((start, end)), _) => {
                let [first, last] = [start[0], end[0]].map(|at| from_start(at, size).clamp(0, size));
                g.stride(x, axis, first, (last - first).div_ceil(stride).max(0), stride)?
            }
            (None, Some(span))
                if span.at_least(1).is_proven() && size.at_least(span).truth() != Some(false) =>
            {
                g.require(size.at_least(span), || format!("{span} elements do not fit in {size}"))?;
                let offsets = g.mul(g.iota(g.dtype(start), span.div_ceil(stride))?, stride)?;
                g.gather(x, g.add(offsets, start)?, axis)?
            }
            _ => return Ok(None),
        };
    }
    g.note("on WebNN, a slice that starts at a run-time position must not reach past the end of its axis");
    Ok(Some(x))
}

fn split(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (axis, count) = (n.axis(x, 0)?, n.output_count());
    let declared: usize = n.attr_since(18, "num_outputs", count)?;
    ensure!(declared == count, "`num_outputs` is {declared}, but the node has {count} outputs");
    let size = g.shape(x)[axis];
    let sizes = match n.optional(1)? {
        Some(_) => n.sizes(1, "split")?,
        // From opset 18 the last part may be smaller.
        None if n.opset >= 18 => (0..count)
            .map(|part| (size - size.div_ceil(count) * part).clamp(0, size.div_ceil(count)))
            .collect(),
        None => vec![size.div_floor(count); count],
    };
    ensure!(sizes.len() == count, "`split` has {} sizes, but the node has {count} outputs", sizes.len());
    g.split(x, axis, &sizes)
}
