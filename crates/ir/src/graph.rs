//! The graph: an arena of SSA nodes in topological order.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::dim::Facts;
use crate::op::{Leaf, Op};
use crate::{Condition, Constant, DType, Dim, Number, Origin, Symbol, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn result(self, index: usize) -> Value {
        Value { node: self, result: index as u32 }
    }
}

/// One result of one node.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value {
    node: NodeId,
    result: u32,
}

impl Value {
    pub fn node(self) -> NodeId {
        self.node
    }

    /// Which of the node's results this is.
    pub fn index(self) -> usize {
        self.result as usize
    }
}

impl From<NodeId> for Value {
    fn from(node: NodeId) -> Self {
        node.result(0)
    }
}

/// The earliest time at which a value is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Compile,
    /// Once the page has named the sizes.
    Load,
    Run,
}

/// The rules that a graph's nodes obey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// A superset of WebNN for ONNX: comparisons give `bool`, any type goes, and tensors may be empty.
    Extended,
    /// The specification: comparisons give `uint8`, and each operator takes the types that it lists.
    WebNN,
}

impl Dialect {
    /// The type of conditions and comparisons.
    pub fn truth(self) -> DType {
        if self == Self::Extended { DType::Bool } else { DType::U8 }
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub types: Vec<Type>,
    pub stage: Stage,
    pub origin: Origin,
}

/// A named input or output.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    pub value: Value,
}

/// A rule about sizes that the compiler could not prove, and that the module checks as it loads.
#[derive(Clone, Debug)]
pub struct Guard {
    pub condition: Condition,
    pub origin: Origin,
    /// Whether sizes that break it may still suit another graph of the same model.
    pub is_assumption: bool,
}

/// A step that is exact only within some range or precision, which the user should hear about.
#[derive(Clone, Debug)]
pub struct Note {
    pub message: String,
    /// The first node that needed the step.
    pub origin: Origin,
}

/// Made by a [`Builder`](crate::Builder), so every node is valid and, inputs aside, reaches an output.
#[derive(Clone)]
pub struct Graph {
    pub(crate) dialect: Dialect,
    /// Grows through a shared reference, so that calls to the builder can nest.
    pub(crate) nodes: boxcar::Vec<Node>,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) guards: Vec<Guard>,
    pub(crate) notes: Vec<Note>,
    pub(crate) names: FxHashMap<Value, Arc<str>>,
    /// The outputs whose last bit matters to the graph that reads them.
    pub(crate) exact_outputs: BTreeSet<String>,
    /// How many graphs are around this one.
    pub(crate) depth: usize,
    /// How many symbols its builders have made up.
    pub(crate) names_made: usize,
    /// What the guards around it imply. Only a graph that has this simplifies sizes by its guards.
    pub(crate) premises: Option<Arc<Facts>>,
}

impl Graph {
    pub(crate) fn empty(dialect: Dialect) -> Self {
        Self {
            dialect,
            nodes: boxcar::Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            guards: Vec::new(),
            notes: Vec::new(),
            names: FxHashMap::default(),
            exact_outputs: BTreeSet::new(),
            depth: 0,
            names_made: 0,
            premises: None,
        }
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub fn node_count(&self) -> usize {
        self.nodes.count()
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        (0..self.node_count()).map(|index| (NodeId::new(index), &self.nodes[index]))
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The outputs whose last bit matters to the graph that reads them. Passes keep this mark.
    pub fn exact_outputs(&self) -> impl Iterator<Item = Value> {
        self.outputs
            .iter()
            .filter(|output| self.exact_outputs.contains(&output.name))
            .map(|output| output.value)
    }

    /// Marks the outputs at the positions for which `is_exact` holds.
    pub fn with_exact_outputs(self, is_exact: impl Fn(usize) -> bool) -> Self {
        let exact = self.outputs.iter().enumerate().filter(|&(index, _)| is_exact(index));
        Self { exact_outputs: exact.map(|(_, output)| output.name.clone()).collect(), ..self }
    }

    pub fn guards(&self) -> &[Guard] {
        &self.guards
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The source's name for a value, if it had one.
    pub fn name(&self, value: Value) -> Option<&str> {
        self.names.get(&value).map(|name| &**name)
    }

    pub fn op(&self, value: Value) -> &Op {
        &self.node(value.node).op
    }

    pub fn ty(&self, value: Value) -> &Type {
        &self.node(value.node).types[value.index()]
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.ty(value).dtype
    }

    pub fn shape(&self, value: Value) -> &[Dim] {
        &self.ty(value).shape
    }

    pub fn rank(&self, value: Value) -> usize {
        self.ty(value).rank()
    }

    pub fn stage(&self, value: Value) -> Stage {
        self.node(value.node).stage
    }

    pub fn as_constant(&self, value: Value) -> Option<&Constant> {
        match self.op(value) {
            Op::Leaf(Leaf::Constant(constant)) => Some(constant),
            _ => None,
        }
    }

    /// The number in a constant of one element.
    pub fn as_scalar(&self, value: Value) -> Option<Number> {
        let constant = self.as_constant(value).filter(|constant| constant.len() == 1)?;
        constant.tensor().ok()?.numbers().pop()
    }

    /// The dimensions that the inputs leave open.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        crate::symbols(self.inputs.iter().flat_map(|input| self.shape(input.value)).copied())
    }

    /// How many operands and outputs read each value.
    pub fn use_counts(&self) -> FxHashMap<Value, usize> {
        let mut counts = FxHashMap::default();
        let mut count = |value| *counts.entry(value).or_default() += 1;
        self.nodes().for_each(|(_, node)| node.op.for_each_operand(|_, value| count(value)));
        self.outputs.iter().for_each(|output| count(output.value));
        counts
    }

    /// The nodes that `roots` depend on, themselves included, in topological order.
    pub fn ancestors(&self, roots: impl IntoIterator<Item = Value>) -> Vec<NodeId> {
        let mut pending: std::collections::BinaryHeap<NodeId> = roots.into_iter().map(Value::node).collect();
        let mut found = Vec::new();
        while let Some(id) = pending.pop() {
            if found.last() != Some(&id) {
                found.push(id);
                self.node(id).op.for_each_operand(|_, value| pending.push(value.node));
            }
        }
        found.reverse();
        found
    }

    /// The ancestors, and the nodes that define their sizes or those of the guards, and their ancestors too.
    pub fn needed(&self, roots: impl IntoIterator<Item = Value>, guards: &[Guard]) -> Vec<NodeId> {
        if !self.is_dynamic() {
            return self.ancestors(roots);
        }
        let mut is_needed = vec![false; self.node_count()];
        roots.into_iter().for_each(|root| is_needed[root.node.index()] = true);
        let mut sizes = crate::symbols(guards.iter().flat_map(|guard| guard.condition.sides()));
        for (id, node) in self.nodes().rev() {
            is_needed[id.index()] |= node.op.defined_sizes().any(|name| sizes.contains(name));
            if is_needed[id.index()] {
                node.op.for_each_operand(|_, operand| is_needed[operand.node.index()] = true);
                node.collect_symbols(&mut sizes);
            }
        }
        is_needed.into_iter().positions(|is_needed| is_needed).map(NodeId::new).collect()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%{}", self.node.0)?;
        if self.result > 0 { write!(f, ".{}", self.result) } else { Ok(()) }
    }
}

/// A listing for debugging and failed tests, not a file format.
impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, node) in self.nodes() {
            writeln!(f, "{:?}: {} = {:?}", Value::from(id), node.types.iter().join(", "), node.op)?;
        }
        self.guards.iter().try_for_each(|guard| writeln!(f, "guard {}", guard.condition))?;
        self.outputs
            .iter()
            .try_for_each(|output| writeln!(f, "output {:?} = {:?}", output.name, output.value))
    }
}
