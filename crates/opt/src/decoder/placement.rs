//! Finding where in its cache a decoder puts a new token. Only the graph's own nodes say so, since the
//! same model may have come through any number of tools.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use webnnc_ir::{Graph, NodeId, Result, Tensor, Value};

use super::probe::Probe;
use super::{IDS, MASK, POSITIONS, find, unsuitable};

/// The length of the past on which a model is tried, where it takes any.
pub(super) const PROBED_SLOTS: i64 = 4;

/// What a probe writes in place of the keys and values of earlier tokens, and of the new one.
const OLD: i32 = 1;
const NEW: i32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Placement {
    /// After the whole past, whichever of its slots hold tokens.
    Appended,
    /// In the first slot that holds no token.
    FromStart,
}

/// The placement that all the caches share, in a step that reads one token.
pub(super) fn of(step: &Graph, state: &[(String, String)]) -> Result<Placement> {
    let input = |name: &str| find(step.inputs(), name);
    let from_tokens = descendants(step, [input(IDS)?]);
    let from_mask = descendants(step, [MASK, POSITIONS].into_iter().flat_map(input));
    let sizes = step.symbols().into_iter().map(|name| (name, 1)).collect_vec();

    let mut placements = Vec::new();
    for (output, name) in state {
        let (past, present) = (input(name)?, find(step.outputs(), output)?);
        let from_past = descendants(step, [past]);
        // The new token's keys or values are taken as given.
        let is_new = |id| from_tokens.contains(&id) && !from_past.contains(&id);
        let update = Update { probe: Probe { graph: step, sizes: &sizes, is_given: &is_new }, past, present };
        // A layer that borrows another's cache hands it on as it is.
        if !from_tokens.contains(&present.node()) {
            continue;
        }
        let nodes = update.probe.nodes(present);
        let is_steered = nodes.iter().any(|id| from_mask.contains(id) && !from_tokens.contains(id));
        let placement = if is_steered { update.placement() } else { Some(Placement::Appended) };
        placements.push(placement.ok_or_else(|| {
            unsuitable(format!(
                "{output:?} has the new token neither after {name:?}, nor in its first free slot"
            ))
        })?);
    }
    match placements.into_iter().all_equal_value() {
        Ok(placement) => Ok(placement),
        Err(None) => Ok(Placement::Appended),
        Err(Some(_)) => Err(unsuitable("its layers put a new token in different places of their caches")),
    }
}

/// The nodes that depend on these values, their own included.
fn descendants(graph: &Graph, sources: impl IntoIterator<Item = Value>) -> FxHashSet<NodeId> {
    let mut found: FxHashSet<NodeId> = sources.into_iter().map(Value::node).collect();
    for (id, node) in graph.nodes() {
        let mut reads_one = false;
        node.op.for_each_operand(|_, operand| reads_one |= found.contains(&operand.node()));
        found.extend(reads_one.then_some(id));
    }
    found
}

/// The part of a graph that makes one cache's present from its past, for one token.
struct Update<'a> {
    probe: Probe<'a>,
    past: Value,
    present: Value,
}

impl Update<'_> {
    /// Runs the update on a half-full cache, laid out in each way, and looks where the token lands.
    fn placement(&self) -> Option<Placement> {
        let slots = self.probe.graph.shape(self.past).iter().nth_back(1)?.as_usize()?;
        let seen = slots / 2;
        [(Placement::Appended, slots - seen), (Placement::FromStart, 0)].into_iter().find_map(
            |(placement, first)| {
                let mask =
                    (0..=slots).map(|slot| i32::from((first..=first + seen).contains(&slot))).collect();
                let present = self.run(Tensor::vector(mask), seen).ok()?;
                let (&length, &width) = present.shape().iter().tail(2).collect_tuple()?;
                let is_as_expected = |(index, &marker): (usize, &i32)| match index / width % length {
                    slot if slot == first + seen => marker == NEW,
                    slot => marker == OLD || !(first..first + seen).contains(&slot),
                };
                let holds =
                    first + seen < length && present.elements().iter().enumerate().all(is_as_expected);
                holds.then_some(placement)
            },
        )
    }

    fn run(&self, mask: Tensor, position: usize) -> Result<Tensor> {
        self.probe.run(self.present, |g, input, ty| match input {
            None => g.full(ty, NEW),
            Some(MASK) => g.reshape(g.constant(mask.cast(ty.dtype))?, &ty.shape),
            Some(POSITIONS) => g.full(ty, position),
            Some(_) => g.full(ty, OLD),
        })
    }
}
