//! `NonMaxSuppression`.

use webnnc_ir::op::Suppress;
use webnnc_ir::{Builder, DType, Operand, Result, Value, bail};

use crate::node::Node;
use crate::ops::shape::filter::coordinates;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] =
    &[op("NonMaxSuppression", 10, 2..=5).never_static(REASON).lower(suppress)];

const REASON: &str = "the number of boxes that it keeps is known only at run time, and WebNN needs it before";

fn suppress(g: &Builder, n: &Node) -> Result<Value> {
    let [boxes, mut scores] = n.inputs()?;
    let &[batch, classes, count] = g.shape(scores) else {
        bail!("`scores` must have rank 3, but is {}", g.ty(scores))
    };
    g.require_shape("`boxes`", g.shape(boxes), &[batch, count, 4.into()])?;
    let given = |index| n.optional(index).map(|input| input.filter(|&input| !g.ty(input).is_empty()));
    let scalar = |index, dtype, default: Operand| {
        given(index)?.map_or_else(|| g.scalar(dtype, default), |value| g.reshape(value, &[]))
    };
    if given(4)?.is_none() {
        // Without a threshold, even a score of -∞ counts.
        scores = g.max(scores, f64::from(f32::MIN))?;
    }
    let kept = g.push(Suppress::new(
        ordered_corners(g, boxes, n.attr_or("center_point_box", false)?)?,
        scores,
        scalar(2, DType::I64, 0.into())?,
        scalar(3, DType::F32, 0.into())?,
        scalar(4, DType::F32, f64::NEG_INFINITY.into())?,
    ))?;

    let kept = g.flatten(kept, &[])?;
    let places = g.true_positions(g.greater_or_equal(kept, 0)?)?;
    let batches_and_classes = coordinates(g, g.div(places, count.max(1))?, &[batch, classes])?;
    let numbers = g.unsqueeze(g.cast(g.gather(kept, places, 0)?, DType::I64)?, &[0])?;
    g.transpose_matrices(g.concat(&[batches_and_classes, numbers], 0)?)
}

/// Each box as its lower corner and then its upper one.
fn ordered_corners(g: &Builder, boxes: Value, is_centred: bool) -> Result<Value> {
    let (first, second) = (g.narrow(boxes, 2, 0, 2)?, g.narrow(boxes, 2, 2, 2)?);
    let corners = if is_centred {
        let reach = g.mul(second, 0.5)?;
        [g.sub(first, reach)?, g.add(first, reach)?]
    } else {
        [g.min(first, second)?, g.max(first, second)?]
    };
    g.concat(&corners, 2)
}
