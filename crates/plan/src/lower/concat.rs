//! Concatenations. A part that nothing else reads is computed straight into its place.

use itertools::izip;
use rustc_hash::FxHashMap;
use webnnc_ir::op::{Concat, Leaf, Op};
use webnnc_ir::{Dim, Graph, NodeId, Result, Stage, Value};

use super::Lowering;
use crate::{Device, View};

/// Where a value goes in the concatenation that is its only reader.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    concat: NodeId,
    axis: usize,
    start: Dim,
}

pub(super) fn placements(graph: &Graph) -> FxHashMap<Value, Placement> {
    let mut placements = FxHashMap::default();
    for (concat, node) in graph.nodes() {
        if let Op::Concat(op) = &node.op {
            let parts = izip!(&op.inputs, starts(graph, op))
                .filter(|(part, _)| graph.stage(**part) != Stage::Compile);
            placements.extend(parts.map(|(&part, start)| (part, Placement { concat, axis: op.axis, start })));
        }
    }
    if !placements.is_empty() {
        let uses = graph.use_counts();
        placements.retain(|part, _| uses[part] == 1);
    }
    placements
}

fn starts(graph: &Graph, op: &Concat) -> impl Iterator<Item = Dim> {
    op.inputs
        .iter()
        .scan(Dim::ZERO, |end, &part| Some(std::mem::replace(end, *end + graph.shape(part)[op.axis])))
}

impl<D: Device> Lowering<'_, '_, D> {
    /// The place of a node's result in a concatenation, if the size of that is known by now.
    pub(super) fn destination(&mut self, id: NodeId) -> Result<Option<View>> {
        let Some(&Placement { concat, axis, start }) = self.placements.get(&id.into()) else {
            return Ok(None);
        };
        let node = self.graph.node(concat);
        if !self.size_checks.are_defined(&node.types[0].shape) {
            return Ok(None);
        }
        self.size_checks.check_results(self.planner, node);
        Ok(Some(self.whole(concat)?.narrowed(axis, start, self.graph.shape(id.into())[axis])))
    }

    /// The tensor that a concatenation fills. A generator's cache stays where it is, and grows there.
    fn whole(&mut self, id: NodeId) -> Result<View> {
        if let Some(known) = self.wholes.get(&id) {
            return Ok(known.clone());
        }
        let graph = self.graph;
        let ty = graph.ty(id.into());
        let Op::Concat(Concat { inputs, axis }) = &graph.node(id).op else {
            unreachable!("only those have parts")
        };
        let extends_input =
            matches!(graph.op(inputs[0]), Op::Leaf(Leaf::Input { .. })) && axis + 2 == ty.rank();
        let whole = if extends_input && self.growing.remove(&self.views[&inputs[0]].buffer) {
            View { shape: ty.shape.clone(), ..self.views[&inputs[0]].clone() }
        } else {
            self.destination(id)?.unwrap_or_else(|| self.allocate(ty))
        };
        self.wholes.insert(id, whole.clone());
        Ok(whole)
    }

    pub(super) fn concat(&mut self, id: NodeId, op: &Concat) -> Result<View> {
        let whole = self.whole(id)?;
        for (&part, start) in izip!(&op.inputs, starts(self.graph, op)) {
            let part = self.view(part)?;
            let place = whole.narrowed(op.axis, start, part.shape[op.axis]);
            if (part.buffer, part.offset, &part.strides) != (place.buffer, place.offset, &place.strides) {
                self.planner.copy_into(&part, &place);
            }
        }
        Ok(whole)
    }
}
