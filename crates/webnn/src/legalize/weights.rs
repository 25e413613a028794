//! Deciding who expands quantized weights: the module's loader once, or the device on every run.

use webnnc_ir::{Graph, Op, Result};
use webnnc_opt::{Tuning, expand_in_loader};

use crate::{Quirk, Target};

/// The most that the device is left to expand, short of where [`Quirk::ExpandedWeights`] crashes the page.
pub(crate) const MAX_EXPANDED_BYTES: usize = 400_000_000;

pub(super) fn load(graph: &Graph, target: &Target, tuning: Tuning) -> Result<Option<Graph>> {
    if !graph.nodes().any(|(_, node)| matches!(node.op, Op::DequantizeLinear(_))) {
        return Ok(None);
    }
    if tuning.keeps_weights_quantized && target.has(Quirk::ExpandedWeights) {
        let expanded = expand_in_loader(graph, Tuning { keeps_weights_quantized: false, ..tuning })?;
        let bytes = expanded_bytes(&expanded);
        if bytes > MAX_EXPANDED_BYTES {
            let message = format!(
                "for WebNN the loader expands the quantized weights after all: a browser can crash on expanding {} MB itself",
                bytes / 1_000_000
            );
            let noted = expanded.rewrite(&|g, _, _| {
                g.note(&message);
                Ok(None)
            });
            return noted.map(Some);
        }
    }
    expand_in_loader(graph, tuning).map(Some)
}

fn expanded_bytes(graph: &Graph) -> usize {
    let constants = graph.nodes().filter_map(|(id, _)| graph.as_constant(id.into()));
    let weights =
        constants.filter(|constant| matches!(constant.recipe(), Some((Op::DequantizeLinear(_), _))));
    weights.map(|weight| weight.byte_len()).sum()
}
