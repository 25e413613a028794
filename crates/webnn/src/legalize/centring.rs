//! Keeping a normalization from magnifying the rounding error of its own mean.
//!
//! A browser sums in the tensor's type, so a row of one large number has a mean that is slightly off, and comes out
//! as ±1 where it should be 0. No shift of a row changes the true result, so each row is brought to 0 first.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Graph, Result};

pub(super) fn centre(graph: &Graph) -> Result<Option<Graph>> {
    let takes_mean = |op: &Op| matches!(op, Op::LayerNormalization(_) | Op::InstanceNormalization(_));
    if !graph.nodes().any(|(_, node)| takes_mean(&node.op)) {
        return Ok(None);
    }
    let g = Builder::succeeding(graph, graph.dialect());
    let shifted = |x, axes: &[usize]| g.sub(x, g.common_offset(x, axes)?);
    let outputs = graph.replay(&g, |_, mut op| {
        match &mut op {
            Op::LayerNormalization(norm) => norm.input = shifted(norm.input, &norm.axes)?,
            Op::InstanceNormalization(norm) => norm.input = shifted(norm.input, &norm.layout.spatial_axes())?,
            _ => {}
        }
        g.push_all(op)
    })?;
    Ok(Some(g.finish(outputs)))
}
