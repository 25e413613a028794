//! The one way to make nodes. It validates each, infers its type, folds it, and reuses an equal one.

mod arithmetic;
mod control;
mod dynamic;
mod elements;
mod fold;
mod fractions;
mod layout;
mod leaves;
mod sizes;
mod symbolic;

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub(crate) use control::numbered;
pub use control::{Closure, Nested, Trip};
pub use dynamic::Dynamic;
pub use fold::SMALL;
pub use leaves::Operand;

use crate::dim::{Facts, Prover};
use crate::op::{Leaf, Op};
use crate::{
    Condition, Dialect, Dim, Graph, Guard, Node, NodeId, Note, Origin, Port, Result, Stage, Type, Value,
    ensure, infer,
};

/// Offered each new node and its result types. It may answer with other values that mean the same.
/// The nodes that it makes are offered to it in turn, so it must get nearer to a form that it leaves alone.
pub type Rule<'r> = dyn Fn(&Builder, &Op, &[Type]) -> Result<Option<Vec<Value>>> + 'r;

const MAX_RULE_DEPTH: usize = 100;

/// Methods take `&self`, so that code reads like the formula: `g.mul(x, g.sigmoid(x)?)`.
pub struct Builder<'r> {
    graph: Graph,
    state: RefCell<State>,
    rule: Option<&'r Rule<'r>>,
    rule_depth: Cell<usize>,
    /// Whether to fold and share nodes, or keep each as written.
    optimises: bool,
    /// Whether large results fold too.
    makes_recipes: bool,
    dynamic: Option<Rc<Dynamic>>,
    prover: Option<RefCell<Prover>>,
}

#[derive(Default)]
struct State {
    origin: Origin,
    inputs: Vec<Port>,
    input_names: FxHashSet<Arc<str>>,
    guards: Vec<Guard>,
    guarded: FxHashSet<Condition>,
    notes: Vec<Note>,
    names: FxHashMap<Value, Arc<str>>,
    by_hash: FxHashMap<u64, NodeId>,
    expected_uses: FxHashMap<Value, usize>,
    computed_elements: usize,
    /// The size that each scalar has defined.
    read_sizes: FxHashMap<Value, Dim>,
    names_made: usize,
}

impl<'r> Builder<'r> {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            graph: Graph::empty(dialect),
            state: RefCell::default(),
            rule: None,
            rule_depth: Cell::new(0),
            optimises: true,
            makes_recipes: true,
            dynamic: None,
            prover: None,
        }
    }

    /// A builder that only validates, for showing a graph as its author wrote it.
    pub fn verbatim(dialect: Dialect) -> Self {
        Self::new(dialect).keeping_nodes()
    }

    /// Stops folding and sharing nodes from here on.
    pub fn keeping_nodes(self) -> Self {
        Self { optimises: false, ..self }
    }

    /// Stops making large constants, for a pass after which every back end must still have the same weights.
    pub fn keeping_weights(self) -> Self {
        Self { makes_recipes: false, ..self }
    }

    /// An empty builder for a graph in the same place as this one.
    pub fn in_place_of(graph: &Graph, dialect: Dialect) -> Self {
        let mut builder = Self::new(dialect);
        (builder.graph.depth, builder.state.get_mut().names_made) = (graph.depth, graph.names_made);
        builder.graph.exact_outputs = graph.exact_outputs.clone();
        builder.with_premises(graph.premises.clone())
    }

    pub(crate) fn with_premises(mut self, premises: Option<Arc<Facts>>) -> Self {
        self.prover = premises.as_deref().map(|facts| Prover::new(facts.clone()).into());
        self.graph.premises = premises;
        self
    }

    /// What a region that starts here may take for granted.
    pub(crate) fn premises_here(&self) -> Option<Arc<Facts>> {
        self.prover.as_ref().map(|prover| prover.borrow().facts().clone().into())
    }

    /// An empty builder that keeps the guards and notes of the graph that it will replace.
    pub fn succeeding(graph: &Graph, dialect: Dialect) -> Self {
        let builder = Self::in_place_of(graph, dialect);
        builder.state.replace(State {
            names_made: graph.names_made,
            guards: graph.guards.clone(),
            guarded: graph.guards.iter().map(|guard| guard.condition).collect(),
            notes: graph.notes.clone(),
            ..State::default()
        });
        graph.guards.iter().for_each(|guard| builder.learn(guard.condition));
        builder
    }

    pub fn with_rule(self, rule: &'r Rule<'r>) -> Self {
        Self { rule: Some(rule), ..self }
    }

    /// Adds an operator with one result.
    pub fn push(&self, op: impl Into<Op>) -> Result<Value> {
        Ok(self.push_all(op)?[0])
    }

    /// Adds an operator and returns all its results.
    pub fn push_all(&self, op: impl Into<Op>) -> Result<Vec<Value>> {
        self.add_node(self.stretch_operands(op.into())?, self.rule)
    }

    /// Adds an operator without offering it to the rule, which is how a rule wraps the node it was offered.
    pub fn push_final(&self, op: impl Into<Op>) -> Result<Value> {
        Ok(self.add_node(op.into(), None)?[0])
    }

    /// The result types that [`Builder::push_all`] would give.
    pub fn infer(&self, op: &Op) -> Result<Vec<Type>> {
        infer::result_types(self, &mut op.clone())
    }

    fn add_node(&self, mut op: Op, rule: Option<&Rule>) -> Result<Vec<Value>> {
        // Inputs and the nodes that define sizes are where symbols get their values.
        let simplifies = self.prover.is_some()
            && !matches!(op, Op::Leaf(Leaf::Input { .. }) | Op::ReadSize(_) | Op::If(_) | Op::Loop(_));
        if simplifies {
            op.dims_mut(&mut |size| *size = self.simplified(*size));
        }
        let mut types = infer::result_types(self, &mut op).map_err(|error| error.about(op.name()))?;
        if simplifies {
            types.iter_mut().flat_map(|ty| &mut ty.shape).for_each(|size| *size = self.simplified(*size));
        }
        if self.optimises
            && !op.is_dynamic()
            && let Some(folded) = self.fold(&op, &types)?
        {
            return Ok(folded);
        }
        if let Some(rule) = rule
            && let Some(replacement) = self.apply_rule(rule, &op, &types)?
        {
            return Ok(replacement);
        }
        let count = types.len();
        let id = self.intern(op, types)?;
        Ok((0..count).map(|index| id.result(index)).collect())
    }

    fn apply_rule(&self, rule: &Rule, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
        let depth = self.rule_depth.get();
        crate::invariant!(depth < MAX_RULE_DEPTH, "the rewriting of {} does not end", op.name());
        self.rule_depth.set(depth + 1);
        let replacement = rule(self, op, types);
        self.rule_depth.set(depth);
        let replacement = replacement?;
        for (&value, expected) in replacement.iter().flatten().zip(types) {
            let actual = self.ty(value);
            let may_match =
                actual.dtype == expected.dtype && self.may_be_same(&actual.shape, &expected.shape);
            crate::invariant!(may_match, "a rewrite of {} turned {expected} into {actual}", op.name());
        }
        Ok(replacement)
    }

    fn intern(&self, op: Op, types: Vec<Type>) -> Result<NodeId> {
        let mut state = self.state.borrow_mut();
        let id = NodeId::new(self.node_count());
        let mut stage = if op.is_dynamic() { Stage::Run } else { Stage::Compile };
        if let Op::Leaf(Leaf::Input { name, .. }) = &op {
            ensure!(state.input_names.insert(name.clone()), "two inputs are named {name:?}");
            state.inputs.push(Port { name: name.to_string(), value: id.into() });
            stage = Stage::Run;
        } else if self.optimises {
            let first = *state.by_hash.entry(FxBuildHasher.hash_one(&op)).or_insert(id);
            if first != id && self.node(first).op == op {
                return Ok(first);
            }
        }
        op.for_each_operand(|_, operand| stage = stage.max(self.stage(operand)));
        if stage == Stage::Compile {
            op.clone().dims_mut(&mut |dim| stage = if dim.as_int().is_some() { stage } else { Stage::Load });
        }
        self.graph.nodes.push(Node { op, types, stage, origin: state.origin.clone() });
        Ok(id)
    }

    pub fn origin(&self) -> Origin {
        self.state.borrow().origin.clone()
    }

    /// Sets the origin of the nodes, guards and notes made from now on.
    pub fn set_origin(&self, origin: Origin) {
        self.state.borrow_mut().origin = origin;
    }

    /// Records the source's name for a value. The first name stays.
    pub fn set_name(&self, value: Value, name: impl Into<Arc<str>>) {
        self.state.borrow_mut().names.entry(value).or_insert_with(|| name.into());
    }

    /// Tells the user, once, of a step that is exact only within some range or precision.
    pub fn note(&self, message: impl Into<String>) {
        let (message, mut state) = (message.into(), self.state.borrow_mut());
        if state.notes.iter().all(|note| note.message != message) {
            let origin = state.origin.clone();
            state.notes.push(Note { message, origin });
        }
    }

    /// During a replay, whether the old graph read this value more than once. Absorbing such a value
    /// into one reader would compute it twice.
    pub fn is_shared(&self, value: Value) -> bool {
        self.state.borrow().expected_uses.get(&value).is_some_and(|&uses| uses > 1)
    }

    /// Notes that `value` stands for an old value with `uses` readers. One that existed before lost
    /// a reader when it did so: the node that it replaces.
    pub(crate) fn expect_uses(&self, value: Value, uses: usize, replaces_reader: bool) {
        let mut state = self.state.borrow_mut();
        let expected = state.expected_uses.entry(value).or_default();
        *expected = expected.saturating_sub(replaces_reader.into()) + uses;
    }

    /// Drops the nodes that no output needs, and numbers the rest afresh.
    pub fn finish(self, outputs: Vec<Port>) -> Graph {
        let State { inputs, guards, notes, names, names_made, .. } = self.state.into_inner();
        let guards = match &self.graph.premises {
            Some(premises) => sizes::essential(guards, premises),
            None => guards,
        };
        let live = self.graph.needed(inputs.iter().chain(&outputs).map(|port| port.value), &guards);
        if live.len() == self.graph.node_count() {
            return Graph { inputs, outputs, guards, notes, names, names_made, ..self.graph };
        }
        let mut new_ids = vec![None; self.graph.node_count()];
        live.iter().enumerate().for_each(|(index, id)| new_ids[id.index()] = Some(NodeId::new(index)));
        let moved = |value: Value| Some(new_ids[value.node().index()]?.result(value.index()));
        let move_live = |value: &mut Value| *value = moved(*value).unwrap_or(*value);

        let (depth, premises) = (self.graph.depth, self.graph.premises);
        let mut graph = Graph {
            inputs,
            outputs,
            guards,
            notes,
            exact_outputs: self.graph.exact_outputs,
            depth,
            names_made,
            premises,
            ..Graph::empty(self.graph.dialect)
        };
        for (mut node, _) in self.graph.nodes.into_iter().zip(&new_ids).filter(|(_, id)| id.is_some()) {
            node.op.operands_mut(&mut |value| move_live(value));
            graph.nodes.push(node);
        }
        graph.inputs.iter_mut().chain(&mut graph.outputs).for_each(|port| move_live(&mut port.value));
        graph.names = names.into_iter().filter_map(|(value, name)| Some((moved(value)?, name))).collect();
        graph
    }
}

/// The nodes so far. Ports, guards, notes and names appear only in the finished graph.
impl Deref for Builder<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}
