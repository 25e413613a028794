//! Refusing a graph whose tensors would crash the page.
//!
//! Chromium holds all that a graph computes, but for its outputs, in one allocation, and one of 1 GiB kills
//! the tab. This follows its plan for that allocation.

use std::collections::hash_map::Entry;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::*;
use webnnc_ir::{DType, Dim, Graph, Guard, NodeId, Origin, Result, Symbol, Value, error};

use super::Ports;
use crate::{Quirk, Target};

const MAX_BYTES: i64 = (1 << 30) - 1;

/// At sizes that need less, the highest peak says little about which will be the first to pass the limit.
const TELLING_BYTES: i64 = MAX_BYTES / 64;

/// The bytes that are live while a node runs.
#[derive(Clone, Copy)]
struct Peak {
    bytes: Dim,
    node: NodeId,
}

/// The rules for the peaks that depend on open sizes. Any other must be low enough.
pub(super) fn guards(graph: &Graph, target: &Target, ports: Ports) -> Result<Vec<Guard>> {
    if !target.has(Quirk::LargeWorkspace) {
        return Ok(Vec::new());
    }
    let mut guards = Vec::new();
    for Peak { bytes, node } in peaks(graph, ports) {
        let origin = &graph.node(node).origin;
        let condition = Dim::int(MAX_BYTES).at_least(bytes);
        match condition.truth() {
            Some(true) => {}
            Some(false) => {
                let mebibytes = bytes.range().0 >> 20;
                return Err(error!(
                    "{mebibytes} MiB of tensors are live here, and on WebNN a page crashes from 1024 MiB"
                )
                .at(origin)
                .with_help("use smaller sizes, or compile it with --backend wasm"));
            }
            None => guards.push(Guard { condition, origin: as_memory_limit(origin), is_assumption: false }),
        }
    }
    Ok(guards)
}

/// A broken guard is reported with its origin, which is all that can tell what the rule is for.
fn as_memory_limit(origin: &Origin) -> Origin {
    Origin::new(format!("limit on live bytes at the {}", origin.operator()), origin.name(), origin.span())
}

/// The highest at each of some sizes. Few can be proven lower than another, and a guard for each would add
/// kilobytes to the script.
fn peaks(graph: &Graph, ports: Ports) -> Vec<Peak> {
    let mut workspace = Workspace::new(graph, ports);
    let steps = running_order(graph).into_iter().map(|node| Peak { bytes: workspace.run(node), node });
    let steps = steps.filter(|step| step.bytes.is_defined()).unique_by(|step| step.bytes).collect_vec();
    let highest = samples(graph).into_iter().filter_map(|sample| {
        let height = |peak: &Peak| {
            let bytes = peak.bytes.substitute(&|name| Some(Dim::int(sample.size_of(name))));
            bytes.as_int().unwrap_or(i64::MAX)
        };
        steps.iter().rev().copied().max_by_key(height).filter(|peak| height(peak) >= TELLING_BYTES)
    });
    highest.unique_by(|peak| peak.bytes).collect()
}

/// Sizes for the open dimensions: the same for all, or for all but one.
struct Sample {
    usual: i64,
    exception: Option<(Symbol, i64)>,
}

impl Sample {
    fn size_of(&self, name: Symbol) -> i64 {
        self.exception.filter(|&(odd, _)| odd == name).map_or(self.usual, |(_, size)| size)
    }
}

/// All least and all large; then each least, as a batch may be, and each far the largest.
fn samples(graph: &Graph) -> Vec<Sample> {
    let alike = [1, 1024].map(|usual| Sample { usual, exception: None });
    let apart = graph.symbols().into_iter().flat_map(|name| {
        [
            Sample { usual: 1024, exception: Some((name, 1)) },
            Sample { usual: 32, exception: Some((name, 1 << 25)) },
        ]
    });
    alike.into_iter().chain(apart).collect()
}

/// Chromium's order: depth first from the outputs, and a node's last operand first.
fn running_order(graph: &Graph) -> Vec<NodeId> {
    let mut pending = graph.outputs().iter().map(|output| output.value.node()).collect_vec();
    let mut has_run = vec![false; graph.node_count()];
    let mut order = Vec::new();
    while let Some(&id) = pending.last() {
        let waiting = pending.len();
        if !has_run[id.index()] {
            let sources = graph.node(id).op.operands().into_iter().map(Value::node);
            pending.extend(sources.filter(|source| !has_run[source.index()]));
        }
        if pending.len() == waiting {
            pending.pop();
            if !std::mem::replace(&mut has_run[id.index()], true) {
                order.push(id);
            }
        }
    }
    order
}

/// The tensors that are live between two nodes.
struct Workspace<'a> {
    graph: &'a Graph,
    ports: Ports,
    outputs: FxHashSet<Value>,
    /// Floats that never exist, since a kernel works on the integers around them.
    quantized: FxHashSet<Value>,
    readers_left: FxHashMap<Value, usize>,
    /// How many there are of each size in bytes.
    live: FxHashMap<Dim, usize>,
}

impl<'a> Workspace<'a> {
    fn new(graph: &'a Graph, ports: Ports) -> Self {
        Self {
            graph,
            ports,
            outputs: graph.outputs().iter().map(|output| output.value).collect(),
            quantized: inside_integer_kernels(graph),
            readers_left: graph.use_counts(),
            live: FxHashMap::default(),
        }
    }

    /// Gives the bytes that are live meanwhile.
    fn run(&mut self, id: NodeId) -> Dim {
        let node = self.graph.node(id);
        let results = (0..node.types.len()).map(|index| id.result(index)).collect_vec();
        let mut ended = node.op.operands();
        ended.retain(|&operand| {
            let left = self.readers_left.entry(operand).or_insert(1);
            *left -= 1;
            *left == 0
        });
        ended.extend(results.iter().filter(|result| !self.readers_left.contains_key(result)));

        let size = self.bytes(results[0]);
        let is_reused = |&operand: &Value| operand.node() != id && self.bytes(operand) == size;
        let saved = if works_in_place(&node.op) && ended.iter().any(is_reused) { size } else { Dim::ZERO };
        for result in results {
            *self.live.entry(self.bytes(result)).or_default() += 1;
        }
        let live: Dim = self.live.iter().map(|(&bytes, &count)| bytes * count).sum();
        for value in ended {
            self.release(value);
        }
        live - saved + size * temporaries(&node.op)
    }

    fn release(&mut self, value: Value) {
        match self.live.entry(self.bytes(value)) {
            Entry::Occupied(mut count) if *count.get() > 1 => *count.get_mut() -= 1,
            Entry::Occupied(count) => _ = count.remove(),
            Entry::Vacant(_) => {}
        }
    }

    fn bytes(&self, value: Value) -> Dim {
        let ty = self.graph.ty(value);
        match ty.dtype {
            _ if matches!(self.graph.op(value), Op::Leaf(_)) || self.is_weight(value) => Dim::ZERO,
            _ if self.quantized.contains(&value) => ty.volume(),
            // It is computed in float32, even for an output.
            DType::F16 => ty.volume() * 4,
            _ if self.outputs.contains(&value) => Dim::ZERO,
            dtype => ty.volume() * dtype.bits().div_ceil(8),
        }
    }

    /// A constant, or what the browser makes of one as it builds.
    fn is_weight(&self, value: Value) -> bool {
        match *self.graph.op(value) {
            // Without a loader, a weight whose bytes are not at hand is an input.
            Op::Leaf(Leaf::Input { .. }) => self.ports == Ports::Declared,
            Op::Leaf(_) => true,
            Op::Reshape(Reshape { input, .. }) => self.is_weight(input),
            Op::Cast(Cast { input, .. }) => self.graph.dtype(input) == DType::F16 && self.is_weight(input),
            Op::DequantizeLinear(DequantizeLinear { input, .. }) => {
                self.quantized.contains(&value) && self.is_weight(input)
            }
            _ => false,
        }
    }
}

/// The floats in each `quantize(relu?(operator(dequantize, ...)))`.
fn inside_integer_kernels(graph: &Graph) -> FxHashSet<Value> {
    let mut inside = FxHashSet::default();
    for (_, node) in graph.nodes() {
        let Op::QuantizeLinear(QuantizeLinear { input: activated, .. }) = node.op else { continue };
        let result = match *graph.op(activated) {
            Op::Unary(Unary { kind: UnaryKind::Relu, input }) | Op::Clamp(Clamp { input, .. }) => input,
            _ => activated,
        };
        let mut operands = graph.op(result).operands();
        // A bias that the loader dequantizes is a constant here.
        operands.retain(|&operand| graph.as_constant(operand).is_none());
        if operands.iter().all(|&operand| matches!(graph.op(operand), Op::DequantizeLinear(_))) {
            inside.extend(operands.into_iter().chain([result, activated]));
        }
    }
    inside
}

/// Whether the result takes the place of an operand that has no later reader.
fn works_in_place(op: &Op) -> bool {
    match op {
        Op::Where(_) => false,
        Op::Reshape(_) | Op::Softmax(_) | Op::BatchNormalization(_) => true,
        Op::QuantizeLinear(_) | Op::DequantizeLinear(_) => true,
        _ => op.is_elementwise(),
    }
}

/// How many more tensors of the result's size the browser's formula for an operator holds at once.
fn temporaries(op: &Op) -> usize {
    if matches!(op, Op::Unary(Unary { kind: UnaryKind::Erf, .. })) { 2 } else { 0 }
}
