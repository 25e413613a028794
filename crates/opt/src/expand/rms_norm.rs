//! Normalization by the root mean square.

use itertools::Itertools;
use webnnc_ir::op::RmsNormalization;
use webnnc_ir::{Builder, Dim, Result, Value};

pub(super) fn expand(g: &Builder, op: &RmsNormalization) -> Result<Value> {
    // A float16 square overflows from 256 on.
    let x = g.widened(op.input)?;
    let mean_square = g.mean_over(g.mul(x, x)?, &op.axes)?;
    let rms = g.sqrt(g.add(mean_square, op.epsilon)?)?;
    let normalized = g.cast(g.div(x, rms)?, g.dtype(op.input))?;
    let scale = op.scale.map(|scale| aligned(g, scale, &op.axes, g.shape(x))).transpose()?;
    g.affine(normalized, scale, None)
}

/// Lays a parameter with the sizes of `axes` out so that it broadcasts against `shape`.
fn aligned(g: &Builder, parameter: Value, axes: &[usize], shape: &[Dim]) -> Result<Value> {
    let order = (0..axes.len()).sorted_by_key(|&index| axes[index]).collect_vec();
    let first = axes.iter().copied().min().unwrap_or(shape.len());
    let sizes = (first..shape.len()).map(|axis| if axes.contains(&axis) { shape[axis] } else { Dim::ONE });
    g.reshape(g.transpose(parameter, &order)?, &sizes.collect_vec())
}
