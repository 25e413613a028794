//! Weights that a graph computes, such as dequantized ones. A browser would compute them all at once, on
//! every run. Where that would crash the page, `buildGraph` computes them once, in small graphs of their own.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::{Cast, Leaf};
use webnnc_ir::{Builder, DType, Graph, Op, Port, Result, Stage, Value};

use crate::legalize::MAX_EXPANDED_BYTES;
use crate::{LegalGraph, Ports, Quirk, Target, legalize};

/// What one of the small graphs gives, unless a single weight is larger.
const BATCH_BYTES: usize = 64 << 20;

/// A graph that is ready for `buildGraph`.
pub struct Expanded {
    pub(super) graph: LegalGraph,
    /// Each reads only weights, and its outputs are inputs of `graph`.
    pub(super) expansions: Vec<LegalGraph>,
}

impl Expanded {
    /// `unbound` has the inputs that stand for constants.
    pub fn new(graph: &Graph, unbound: &IndexMap<String, String>, target: &Target) -> Result<Self> {
        let legal = |graph: &Graph| legalize(graph, target, Ports::Declared);
        let weights = computed_weights(graph, unbound);
        let bytes: usize = weights.iter().map(|weight| byte_len(graph, weight)).sum();
        if bytes <= MAX_EXPANDED_BYTES || !target.has(Quirk::ExpandedWeights) {
            return Ok(Self { graph: legal(graph)?, expansions: Vec::new() });
        }
        let expansions = batches(graph, &weights).into_iter().map(|batch| legal(&computing(graph, batch)?));
        Ok(Self { graph: legal(&given(graph, &weights)?)?, expansions: expansions.try_collect()? })
    }

    pub fn graph(&self) -> &LegalGraph {
        &self.graph
    }
}

fn byte_len(graph: &Graph, weight: &Port) -> usize {
    graph.ty(weight.value).byte_len().unwrap_or(0)
}

/// The floats that follow from stored weights alone and meet a run's values, each with a new name.
fn computed_weights(graph: &Graph, unbound: &IndexMap<String, String>) -> Vec<Port> {
    let mut is_fixed = Vec::with_capacity(graph.node_count());
    let mut read = Vec::new();
    for (_, node) in graph.nodes() {
        let operands = node.op.operands();
        let fixed = match &node.op {
            Op::Leaf(Leaf::Input { name, .. }) => unbound.contains_key(&**name),
            _ => {
                let mut has_known_sizes = true;
                node.op.clone().dims_mut(&mut |size| has_known_sizes &= size.as_int().is_some());
                has_known_sizes && operands.iter().all(|operand| is_fixed[operand.node().index()])
            }
        };
        if !fixed {
            read.extend(operands.into_iter().filter(|operand| is_fixed[operand.node().index()]));
        }
        is_fixed.push(fixed);
    }

    let is_computed = |&value: &Value| match *graph.op(value) {
        Op::Leaf(_) => false,
        // The browser widens these itself, once.
        Op::Cast(Cast { input, .. }) if graph.dtype(input) == DType::F16 => false,
        _ => matches!(graph.dtype(value), DType::F32 | DType::F16) && graph.stage(value) != Stage::Load,
    };
    let taken: FxHashSet<&str> =
        graph.inputs().iter().chain(graph.outputs()).map(|port| &*port.name).collect();
    let names = (0..).map(|index| format!("expanded_{index}")).filter(|name| !taken.contains(&**name));
    let values = read.into_iter().unique().filter(is_computed).filter(|&value| !graph.ty(value).is_empty());
    values.zip(names).map(|(value, name)| Port { name, value }).collect()
}

fn batches(graph: &Graph, weights: &[Port]) -> Vec<Vec<Port>> {
    let mut batches: Vec<Vec<Port>> = Vec::new();
    let mut filled = 0;
    for weight in weights {
        filled += byte_len(graph, weight);
        match batches.last_mut() {
            Some(batch) if filled <= BATCH_BYTES => batch.push(weight.clone()),
            _ => {
                batches.push(vec![weight.clone()]);
                filled = byte_len(graph, weight);
            }
        }
    }
    batches
}

/// The part of the graph that has these outputs.
fn computing(graph: &Graph, mut outputs: Vec<Port>) -> Result<Graph> {
    let g = Builder::verbatim(graph.dialect());
    let mut copies: FxHashMap<_, Vec<Value>> = FxHashMap::default();
    for id in graph.ancestors(outputs.iter().map(|output| output.value)) {
        let node = graph.node(id);
        g.set_origin(node.origin.clone());
        let results = g.push_all(node.op.map_operands(|operand| copies[&operand.node()][operand.index()]))?;
        copies.insert(id, results);
    }
    for Port { value, .. } in &mut outputs {
        *value = copies[&value.node()][value.index()];
    }
    Ok(g.finish(outputs))
}

/// The graph with an input in place of each of these values.
fn given(graph: &Graph, weights: &[Port]) -> Result<Graph> {
    let names: FxHashMap<Value, &str> = weights.iter().map(|weight| (weight.value, &*weight.name)).collect();
    let g = Builder::succeeding(graph, graph.dialect()).keeping_nodes();
    let mut ids = graph.nodes().map(|(id, _)| id);
    let outputs = graph.replay(&g, |_, op| {
        let id = ids.next();
        let replaced = |(index, result): (usize, Value)| match id.and_then(|id| names.get(&id.result(index)))
        {
            Some(name) => g.input(name, g.ty(result).clone()),
            None => Ok(result),
        };
        g.push_all(op)?.into_iter().enumerate().map(replaced).collect()
    })?;
    Ok(g.finish(outputs))
}
