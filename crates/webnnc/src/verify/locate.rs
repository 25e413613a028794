//! Narrowing a wrong output to the first node where the browser and the evaluator part.
//!
//! Making a tensor an output stops a back end from fusing across it, which can hide the very fault that
//! is sought. So each probe is the graph up to one value, with nothing else exposed, and whatever went
//! wrong before that value goes wrong again. The node that this leads to is then run on the evaluator's
//! operands, alone or with as few of the nodes before it as the fault needs.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde::Serialize;
use webnnc_ir::op::Leaf;
use webnnc_ir::{DType, Graph, NamedTensors, NodeId, Op, Result, Stage, Tensor, Value, eval};

use super::bisect::{first, is_computed, troubled_operand};
use super::compare::{Comparison, Tolerance, compare};
use super::reference::RANDOM_SEED;
use super::subgraph::{RESULT, Subgraph};

/// The most nodes that a fault is isolated in.
pub(crate) const MOST_NODES: usize = 64;

/// Runs a graph in the browser.
pub(crate) type Runner<'a> = dyn FnMut(&Graph, &NamedTensors) -> Result<NamedTensors> + 'a;

/// A subgraph that was run both ways.
pub(crate) struct Probe {
    pub value: Value,
    pub subgraph: Subgraph,
    pub actual: Tensor,
    pub expected: Tensor,
    pub tolerance: Tolerance,
    pub comparison: Comparison,
}

impl Probe {
    fn is_wrong(&self) -> bool {
        self.comparison.mismatch.is_some()
    }
}

pub(crate) struct Fault {
    /// The smallest subgraph that was found to go wrong.
    pub probe: Probe,
    /// False if it goes wrong only with everything before it, as when small errors add up.
    pub is_isolated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Side {
    Browser,
    Evaluator,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum NonFinite {
    NaN,
    Infinity,
}

impl NonFinite {
    const ALL: [Self; 2] = [Self::NaN, Self::Infinity];

    fn is_in(self, tensor: &Tensor) -> bool {
        let test = if self == Self::NaN { f64::is_nan } else { f64::is_infinite };
        tensor.dtype().is_float() && tensor.elements::<f64>().iter().copied().any(test)
    }
}

/// What is kept of a probe.
#[derive(Clone, Copy)]
struct Seen {
    is_wrong: bool,
    /// By [`Side`], then by [`NonFinite`].
    has: [[bool; 2]; 2],
}

pub(crate) struct Finder<'a> {
    /// With all its sizes known.
    graph: &'a Graph,
    inputs: &'a NamedTensors,
    tolerance: Tolerance,
    runner: &'a mut Runner<'a>,
    /// Outputs that every probe keeps, if the fault needs them.
    companions: Vec<Value>,
    seen: HashMap<Value, Seen>,
}

impl<'a> Finder<'a> {
    pub fn new(
        graph: &'a Graph,
        inputs: &'a NamedTensors,
        tolerance: Tolerance,
        runner: &'a mut Runner<'a>,
    ) -> Self {
        Self { graph, inputs, tolerance, runner, companions: Vec::new(), seen: HashMap::new() }
    }

    /// The fault behind a wrong output, or `None` if this graph does not show it.
    pub fn locate(&mut self, output: Value) -> Result<Option<Fault>> {
        if !self.see(output)?.is_wrong {
            self.companions = self.graph.outputs().iter().map(|port| port.value).collect();
            self.seen.clear();
            if !self.see(output)?.is_wrong {
                return Ok(None);
            }
        }
        let value = first(self.graph, output, &mut |value| Ok(self.see(value)?.is_wrong))?;
        Ok(Some(match self.isolate(value)? {
            Some(probe) => Fault { probe, is_isolated: true },
            None => Fault { probe: self.probe_from_inputs(value)?, is_isolated: false },
        }))
    }

    /// Where the NaN or infinity in an output first appears, and for a NaN, the overflow that led to it.
    pub fn trace_non_finite(&mut self, mut last: Value, side: Side) -> Result<Vec<(NonFinite, Value)>> {
        let (graph, mut found) = (self.graph, Vec::new());
        for kind in NonFinite::ALL {
            let has = &mut |value| Ok(self.see(value)?.has[side as usize][kind as usize]);
            let start = match found.is_empty() {
                true => has(last)?.then_some(last),
                false => troubled_operand(graph, last.node(), has)?,
            };
            if let Some(start) = start {
                last = first(graph, start, has)?;
                found.insert(0, (kind, last));
            }
        }
        Ok(found)
    }

    fn see(&mut self, value: Value) -> Result<Seen> {
        if !self.seen.contains_key(&value) {
            let probe = self.probe_from_inputs(value)?;
            let has =
                [&probe.actual, &probe.expected].map(|tensor| NonFinite::ALL.map(|kind| kind.is_in(tensor)));
            self.seen.insert(value, Seen { is_wrong: probe.is_wrong(), has });
        }
        Ok(self.seen[&value])
    }

    fn probe_from_inputs(&mut self, value: Value) -> Result<Probe> {
        let outputs = std::iter::once(value).chain(self.companions.iter().copied()).unique().collect_vec();
        let given = |value| match self.graph.op(value) {
            Op::Leaf(Leaf::Input { name, .. }) => self.inputs.get(&**name).cloned(),
            _ => None,
        };
        let subgraph = Subgraph::new(self.graph, &outputs, &given)?;
        self.probe(value, subgraph, self.tolerance)
    }

    fn probe(&mut self, value: Value, subgraph: Subgraph, tolerance: Tolerance) -> Result<Probe> {
        eval::seed_random_numbers(RANDOM_SEED);
        let expected =
            eval::values(&subgraph.graph, &[subgraph.graph.outputs()[0].value], &subgraph.inputs)?.remove(0);
        let actual = (self.runner)(&subgraph.graph, &subgraph.inputs)?[RESULT].clone();
        // Inside a deep model, integers that come from rounding may be off by one.
        let is_inner = self.graph.outputs().iter().all(|port| port.value != value);
        let comparison = match is_inner && tolerance.norm.is_some() {
            true => compare(&actual.cast(DType::F64), &expected.cast(DType::F64), tolerance),
            false => compare(&actual, &expected, tolerance),
        };
        Ok(Probe { value, subgraph, actual, expected, tolerance, comparison })
    }

    /// The fewest nodes near `value` that go wrong on right operands.
    fn isolate(&mut self, value: Value) -> Result<Option<Probe>> {
        let (graph, nearest) = (self.graph, nearest_nodes(self.graph, value));
        let read = nearest.iter().flat_map(|&id| graph.node(id).op.operands());
        let read = read.filter(|&operand| graph.stage(operand) == Stage::Run).unique().collect_vec();
        let right: HashMap<Value, Tensor> =
            read.iter().copied().zip(eval::values(graph, &read, self.inputs)?).collect();
        let tolerance = self.tolerance;
        let mut wrong = |value: Value, nodes: &[NodeId], tolerance| -> Result<Option<Probe>> {
            let given =
                |operand: Value| right.get(&operand).filter(|_| !nodes.contains(&operand.node())).cloned();
            Ok(Some(self.probe(value, Subgraph::new(graph, &[value], &given)?, tolerance)?)
                .filter(Probe::is_wrong))
        };

        let counts = (0..=MOST_NODES.ilog2()).map(|power| nearest.len().min(1 << power)).dedup();
        let mut trials = counts.filter_map(|count| wrong(value, &nearest[..count], tolerance).transpose());
        let Some(mut smallest) = trials.next().transpose()? else { return Ok(None) };
        for id in &nearest[1..] {
            if smallest.subgraph.nodes.contains(id) {
                let others =
                    smallest.subgraph.nodes.iter().copied().filter(|other| other != id).collect_vec();
                smallest = wrong(value, &others, tolerance)?.unwrap_or(smallest);
            }
        }
        // A norm can miss an error beside large elements, such as a mask's, until a later node shows it.
        for &earlier in
            read.iter().sorted().filter(|earlier| smallest.subgraph.nodes.contains(&earlier.node()))
        {
            let strict = if graph.dtype(earlier).is_float() {
                Tolerance { norm: None, ..tolerance }
            } else {
                tolerance
            };
            if let Some(alone) = wrong(earlier, &[earlier.node()], strict)? {
                return Ok(Some(alone));
            }
        }
        Ok(Some(smallest))
    }
}

/// A value's node, and those that compute its operands from the inputs, nearest first.
fn nearest_nodes(graph: &Graph, value: Value) -> Vec<NodeId> {
    let (mut nodes, mut met, mut next) = (vec![value.node()], BTreeSet::new(), 0);
    while next < nodes.len() && nodes.len() < MOST_NODES {
        let operands = graph.node(nodes[next]).op.operands().into_iter();
        let computed =
            operands.filter(|&operand| graph.stage(operand) == Stage::Run && is_computed(graph, operand));
        nodes.extend(computed.map(Value::node).filter(|&id| met.insert(id)));
        next += 1;
    }
    nodes.truncate(MOST_NODES);
    nodes
}
