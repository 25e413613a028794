//! Normalization by the root mean square.

use itertools::Itertools;
use webnnc_ir::op::RmsNormalization;
use webnnc_ir::{Builder, DType, Result, Value};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("RMSNormalization", 23, 2..=2).lower(|g, n| Ok(normalize(g, n)?[0])),
    // ONNX Runtime's name for the same, which it keeps in the default domain.
    op("SimplifiedLayerNormalization", 1, 2..=2).lower_many(2, normalize),
];

fn normalize(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let [x, scale] = n.inputs()?;
    let (axis, epsilon) = (n.axis(x, -1)?, n.attr_or("epsilon", 1e-5)?);
    let stash = n.dtype_attr("stash_type")?.unwrap_or(DType::F32);
    // The operator itself computes in at least float32.
    let stashed = if stash == DType::F64 { g.cast(x, stash)? } else { x };
    Ok(vec![
        rms_norm(g, stashed, axis, scale, epsilon)?,
        g.cast(inverse_rms(g, stashed, axis, epsilon)?, stash)?,
    ])
}

/// Normalizes over the axes from `axis` on. The result has the type of `scale`.
pub(crate) fn rms_norm(g: &Builder, x: Value, axis: usize, scale: Value, epsilon: f64) -> Result<Value> {
    let scale = g.fitted_to(scale, g.shape(x))?;
    let plain = RmsNormalization { epsilon, ..RmsNormalization::new(x, (axis..g.rank(x)).collect()) };
    if g.dtype(scale) == g.dtype(x) && g.shape(scale) == &g.shape(x)[axis..] {
        return g.push(RmsNormalization { scale: Some(scale), ..plain });
    }
    let normalized = g.push(RmsNormalization { input: g.widened(x)?, ..plain })?;
    g.mul(g.cast(normalized, g.dtype(scale))?, scale)
}

pub(crate) fn inverse_rms(g: &Builder, x: Value, axis: usize, epsilon: f64) -> Result<Value> {
    // A float16 square overflows from 256 on.
    let x = g.widened(x)?;
    let mean_square = g.mean_over(g.mul(x, x)?, &(axis..g.rank(x)).collect_vec())?;
    g.reciprocal(g.sqrt(g.add(mean_square, epsilon)?)?)
}
