//! Reading and changing a tensor's shape.

use itertools::Itertools;
use webnnc_ir::{Builder, DType, Dim, Result, Value, ensure, error, volume};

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
    let x = n.input(0)?;
    g.expand(x, &g.broadcast(g.shape(x), &n.required_dims(1, "shape")?)?)
}

fn flatten(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (axis, rank) = (n.attr_or("axis", 1)?, g.rank(x));
    g.flatten(x, &[if axis == rank as i64 { rank } else { node::axis(axis, rank)? }])
}

fn reshape(g: &Builder, n: &Node) -> Result<Value> {
    let (x, mut shape) = (n.input(0)?, n.required_dims(1, "shape")?);
    if !n.attr_since(14, "allowzero", false)? {
        for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| **size == 0) {
            *size = *g
                .shape(x)
                .get(axis)
                .ok_or_else(|| error!("a 0 copies axis {axis}, which {} lacks", g.ty(x)))?;
        }
    }
    let inferred = shape.iter().positions(|&size| size == -1).at_most_one();
    if let Some(axis) = inferred.map_err(|_| error!("the shape has more than one -1"))? {
        shape[axis] = Dim::ONE;
        ensure!(volume(&shape) != 0, "a -1 beside a size of 0 could be anything");
        shape[axis] = g.ty(x).volume().div_floor(volume(&shape));
    }
    g.reshape(x, &shape)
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
