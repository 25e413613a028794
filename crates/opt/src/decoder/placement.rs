//! Finding where in its cache a decoder puts a new token. Only the graph's own nodes say so, since the
//! same model may have come through any number of tools.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::Leaf;
use webnnc_ir::{Builder, Dim, Graph, NodeId, Op, Result, Tensor, Value};

use super::{TOKENS, find, unsuitable, with_sizes};

/// The length of the past on which a model is tried, where it takes any.
const PROBED_SLOTS: i64 = 4;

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

/// The placement that all the caches share.
pub(super) fn of(graph: &Graph, state: &[(String, String)], past: Dim) -> Result<Placement> {
    let sized = with_sizes(graph, state, PROBED_SLOTS.into()).or_else(|_| with_sizes(graph, state, past))?;
    let step = sized.substitute(&|name| (name == TOKENS).then_some(Dim::ONE))?;
    let input = |name: &str| find(step.inputs(), name);
    let from_tokens = descendants(&step, [input("input_ids")?]);
    let from_mask = descendants(&step, ["attention_mask", "position_ids"].into_iter().flat_map(input));

    let mut placements = Vec::new();
    for (output, name) in state {
        let (past, present) = (input(name)?, find(step.outputs(), output)?);
        let from_past = descendants(&step, [past]);
        let update = Update { graph: &step, past, present, from_past, from_tokens: &from_tokens };
        // A layer that borrows another's cache hands it on as it is.
        if !from_tokens.contains(&present.node()) {
            continue;
        }
        let is_steered = update.nodes().iter().any(|id| from_mask.contains(id) && !from_tokens.contains(id));
        let placement = if is_steered { update.probe() } else { Some(Placement::Appended) };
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
    graph: &'a Graph,
    past: Value,
    present: Value,
    from_past: FxHashSet<NodeId>,
    from_tokens: &'a FxHashSet<NodeId>,
}

impl Update<'_> {
    /// Whether a node holds the new token's keys or values, which the update takes as given.
    fn is_new(&self, id: NodeId) -> bool {
        self.from_tokens.contains(&id) && !self.from_past.contains(&id)
    }

    /// In topological order.
    fn nodes(&self) -> Vec<NodeId> {
        let (mut pending, mut found) = (vec![self.present.node()], FxHashSet::default());
        while let Some(id) = pending.pop() {
            if found.insert(id) && !self.is_new(id) {
                self.graph.node(id).op.for_each_operand(|_, operand| pending.push(operand.node()));
            }
        }
        found.into_iter().sorted().collect()
    }

    /// Runs the update on a half-full cache, laid out in each way, and looks where the token lands.
    fn probe(&self) -> Option<Placement> {
        let slots = self.graph.shape(self.past).iter().nth_back(1)?.as_usize()?;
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
        let g = Builder::new(self.graph.dialect());
        let mut replaced: FxHashMap<NodeId, Vec<Value>> = FxHashMap::default();
        for id in self.nodes() {
            let node = self.graph.node(id);
            let results = match &node.op {
                _ if self.is_new(id) => node.types.iter().map(|ty| g.full(ty, NEW)).collect::<Result<_>>()?,
                Op::Leaf(Leaf::Input { name, ty }) => vec![match &**name {
                    "attention_mask" => g.reshape(g.constant(mask.cast(ty.dtype))?, &ty.shape)?,
                    "position_ids" => g.full(ty, position)?,
                    _ => g.full(ty, OLD)?,
                }],
                op => g.push_all(op.map_operands(|operand| replaced[&operand.node()][operand.index()]))?,
            };
            replaced.insert(id, results);
        }
        g.force(replaced[&self.present.node()][self.present.index()], "a cache")
    }
}
