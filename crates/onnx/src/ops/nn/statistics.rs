//! The normalizations that WebNN lacks. Their statistics are taken in at least float32.

use webnnc_ir::op::{Pool2d, PoolKind, ReduceKind};
use webnnc_ir::{Builder, Dim, Result, Value, bail, dims, ensure, volume};

use super::norm::layer_norm;
use crate::node::{self, Node};
use crate::ops::math::arithmetic::in_full_precision;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("GroupNormalization", 18, 3..=3).lower(group_normalization),
    op("LpNormalization", 1, 1..=1).lower(|g, n| in_full_precision(g, n.input(0)?, |x| unit_length(g, n, x))),
    op("LRN", 1, 1..=1).lower(|g, n| in_full_precision(g, n.input(0)?, |x| local_response(g, n, x))),
    op("MeanVarianceNormalization", 9, 1..=1)
        .lower(|g, n| in_full_precision(g, n.input(0)?, |x| standardize(g, n, x))),
];

fn group_normalization(g: &Builder, n: &Node) -> Result<Value> {
    let [x, scale, bias] = n.inputs()?;
    let (groups, epsilon) = (n.required::<usize>("num_groups")?, n.attr_or("epsilon", 1e-5)?);
    n.attr_since(21, "stash_type", 1_i64)?;
    let &[batch, channels, ref space @ ..] = g.shape(x) else { bail!("{} has no channel axis", g.ty(x)) };
    ensure!(groups > 0, "`num_groups` must be positive");
    g.require(channels.modulo(groups).equals(0), || {
        format!("{groups} groups do not divide {channels} channels")
    })?;

    let grouped = g.reshape(x, &dims![batch, groups, channels.div_floor(groups) * volume(space)])?;
    let normalized = in_full_precision(g, grouped, |x| layer_norm(g, x, 2, None, None, epsilon))?;
    // Before opset 21, the scale and the bias had one entry for each group.
    let entries = g.ty(scale).volume();
    let is_per_group = n.opset < 21 && entries != channels && g.truth(entries.equals(groups)) != Some(false);
    let normalized = if is_per_group { normalized } else { g.reshape(normalized, g.shape(x))? };
    let along_channels = |name, parameter| {
        g.require_shape(name, g.shape(parameter), &g.shape(normalized)[1..2])?;
        g.along_axis(parameter, 1, g.rank(normalized)).map(Some)
    };
    let (scale, bias) = (along_channels("`scale`", scale)?, along_channels("`bias`", bias)?);
    g.reshape(g.affine(normalized, scale, bias)?, g.shape(x))
}

fn unit_length(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    let axes = [n.axis(x, -1)?];
    let kind = match n.attr_or("p", 2_i64)? {
        1 => ReduceKind::L1,
        2 => ReduceKind::L2,
        p => bail!("`p` is {p}, but must be 1 or 2"),
    };
    let divided = |x, by| g.div(x, g.select(g.equal(by, 0)?, 1, by)?);
    // With the largest element at 1, the squares neither overflow nor all vanish.
    let peak = g.max_over(g.abs(x)?, &axes)?;
    let scaled = divided(x, g.select(g.is_infinite(peak)?, 1, peak)?)?;
    divided(scaled, g.reduce(kind, scaled, &axes, true)?)
}

/// The channels become the rows of an image, so that their window is a pooling window.
fn local_response(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    let size: usize = n.required("size")?;
    let (alpha, beta, bias) = (n.attr_or("alpha", 1e-4)?, n.attr_or("beta", 0.75)?, n.attr_or("bias", 1.0)?);
    ensure!(g.rank(x) >= 2, "{} has no channel axis", g.ty(x));
    ensure!(size > 0, "`size` must be positive");
    let squares = g.flatten(g.mul(x, x)?, &[1, 1, 2])?;
    let padded = g.pad_axis(squares, 2, [(size - 1) / 2, size / 2].map(Dim::from), 0)?;
    let mean = g.push(Pool2d::new(PoolKind::Average, padded, [size.into(), Dim::ONE]))?;
    let energy = g.mul(g.reshape(mean, g.shape(x))?, alpha)?;
    g.div(x, g.pow(g.add(energy, bias)?, beta)?)
}

fn standardize(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    let mut axes = node::axes(&n.attr_or("axes", vec![0, 2, 3])?, g.rank(x))?;
    if axes.is_empty() {
        axes.extend(0..g.rank(x));
    }
    axes.sort();
    let shifted = g.sub(x, g.common_offset(x, &axes)?)?;
    let centred = g.sub(shifted, g.mean_over(shifted, &axes)?)?;
    let variance = g.mean_over(g.mul(centred, centred)?, &axes)?;
    g.div(centred, g.add(g.sqrt(variance)?, n.attr_since(29, "epsilon", 1e-9)?)?)
}
