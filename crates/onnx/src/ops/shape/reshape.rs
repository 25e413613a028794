//! Reading and changing a tensor's shape.

use itertools::Itertools;
use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, ensure, error, volume};

use crate::node::{self, Node};
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Expand", 8, 2..=2).direct(&["expand"]).lower(expand),
    op("Flatten", 1, 1..=1).direct(&["reshape", "flatten"]).lower(flatten),
    op("Reshape", 1, 1..=2).direct(&["reshape"]).lower(reshape),
    op("Shape", 1, 1..=1).folded().lower(shape),
    op("Size", 1, 1..=1).folded().lower(|g, n| g.scalar(DType::I64, g.ty(n.input(0)?).volume())),
    op("Squeeze", 1, 1..=2).direct(&["reshape", "squeeze"]).lower(squeeze),
    op("Unsqueeze", 1, 1..=2).direct(&["reshape", "unsqueeze"]).lower(unsqueeze),
];

fn shape(g: &Builder, n: &Node) -> Result<Value> {
    let shape = g.shape(n.input(0)?);
    let rank = shape.len() as i64;
    let position = |at: i64| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize;
    let (start, end) = (position(n.attr_since(15, "start", 0)?), position(n.attr_since(15, "end", rank)?));
    g.vector(DType::I64, &shape[start.min(end)..end])
}

fn expand(g: &Builder, n: &Node) -> Result<Value> {
    g.expand_mutually(n.input(0)?, &n.sizes(1, "shape")?)
}

fn flatten(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (axis, rank) = (n.attr_or("axis", 1)?, g.rank(x));
    g.flatten(x, &[if axis == rank as i64 { rank } else { node::axis(axis, rank)? }])
}

fn reshape(g: &Builder, n: &Node) -> Result<Value> {
    let (x, mut shape) = (n.input(0)?, n.required_dims(1, "shape")?);
    if !n.attr_since(14, "allowzero", false)? {
        // A 0 that follows from other sizes is left as it is, since it means that the input is empty.
        for (axis, size) in shape.iter_mut().enumerate() {
            match g.shape(x).get(axis) {
                Some(own) if *size == 0 || size.has_signed_symbol() => *size = *size + size.is_equal(0) * own,
                None if *size == 0 => bail!("a 0 copies axis {axis}, which {} lacks", g.ty(x)),
                _ => {}
            }
        }
    }
    if shape.iter().any(|size| size.has_signed_symbol()) {
        return g.reshape(x, &infer_at_run_time(g, x, &shape)?);
    }
    let inferred = shape.iter().positions(|&size| size == -1).at_most_one();
    if let Some(axis) = inferred.map_err(|_| error!("the shape has more than one -1"))? {
        shape[axis] = Dim::ONE;
        ensure!(volume(&shape) != 0, "a -1 beside a size of 0 could be anything");
        shape[axis] = g.exact_share(g.ty(x).volume(), volume(&shape))?;
    }
    g.reshape(x, &shape)
}

/// The sizes of a shape in which any that was read from a tensor may be the -1.
fn infer_at_run_time(g: &Builder, x: Value, shape: &[Dim]) -> Result<Vec<Dim>> {
    let has_literal = shape.contains(&Dim::int(-1));
    let mut sizes = Vec::new();
    for &size in shape {
        g.require(size.at_least(-1), || format!("the shape holds {size}"))?;
        sizes.push(g.abbreviate(if has_literal && size != -1 { size } else { size.abs() }, "a size")?);
    }
    let rest = g.ty(x).volume().div_floor(volume(&sizes).max(1));
    let resolve = |(&given, size): (&Dim, Dim)| match given {
        _ if has_literal => Ok(if given == -1 { rest } else { size }),
        _ => g.abbreviate(given.is_less(0).select(rest, size), "a size"),
    };
    shape.iter().zip(sizes).map(resolve).collect()
}

fn squeeze(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    if let Some(axes) = n.ints(1, "axes")?.filter(|axes| !axes.is_empty()) {
        return g.squeeze(x, &node::axes(&axes, g.rank(x))?);
    }
    let mut kept = Vec::new();
    for &size in g.shape(x) {
        if !g.decide(size.equals(1), "which axes to squeeze")? {
            kept.push(size);
        }
    }
    g.reshape(x, &kept)
}

fn unsqueeze(g: &Builder, n: &Node) -> Result<Value> {
    let (x, axes) = (n.input(0)?, n.ints(1, "axes")?.ok_or_else(|| error!("`axes` is missing"))?);
    g.unsqueeze(x, &node::axes(&axes, g.rank(x) + axes.len())?)
}
