//! Cutting a graph in two, so that the first part can run on another back end, or less often.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Graph, Node, NodeId, Port, Result, Stage, Symbol, Value, symbols};

use crate::exactness::ExactValues;

/// How the names of the tensors between two parts start.
pub const CARRIED: &str = "carried#";

/// The first part's outputs are the last inputs of the rest.
pub struct Partition {
    pub first: Graph,
    pub rest: Graph,
}

/// The part that depends on these inputs alone, which a generator runs once for all its steps.
/// It hands the inputs on too, so the rest has only the others.
pub fn hoist(graph: &Graph, is_invariant: &dyn Fn(&str) -> bool) -> Result<Partition> {
    let cut = Cut::new(graph, is_invariant, &|node| !node.op.is_dynamic());
    let inputs = graph.inputs().iter().filter(|input| is_invariant(&input.name)).map(|input| input.value);
    let crossing = inputs.chain(cut.crossing()).unique().collect_vec();
    cut.apply(&crossing, FirstForm::unchanged(graph))
}

/// The part that is a static graph, if that has a product to gain from. `declared` gives the size that stands
/// for each of the inputs' there. The rest has all the inputs.
pub fn static_part(
    graph: &Graph,
    is_fed: &dyn Fn(&str) -> bool,
    declared: &dyn Fn(Symbol) -> Option<Dim>,
) -> Result<Option<Partition>> {
    let cut = Cut::new(graph, is_fed, &|node| is_straight(&node.op) && !is_slow_as_formula(&node.op));
    let form = FirstForm {
        builder: Builder::new(graph.dialect()),
        sized: &|size| size.substitute(declared),
        push: push_static,
        keeps_inputs: false,
    };
    cut.apply_if_worthwhile(form)
}

/// The part before any node that a back end does not admit, and before any branch, loop or size from a value, if
/// that has a product to gain from. The rest has all the inputs.
pub fn leading_part(
    graph: &Graph,
    is_fed: &dyn Fn(&str) -> bool,
    admits: &dyn Fn(&Node) -> bool,
) -> Result<Option<Partition>> {
    let cut = Cut::new(graph, is_fed, &|node| is_straight(&node.op) && admits(node));
    cut.apply_if_worthwhile(FirstForm::unchanged(graph))
}

fn is_straight(op: &Op) -> bool {
    !op.is_dynamic() || matches!(op, Op::CheckIndices(_) | Op::Stretch(_))
}

fn is_product(op: &Op) -> bool {
    matches!(op, Op::Matmul(_) | Op::Gemm(_) | Op::IntegerMatmul(_) | Op::Conv2d(_) | Op::ConvTranspose2d(_))
}

/// Whether a static graph needs thousands of operators for it.
pub fn is_slow_as_formula(op: &Op) -> bool {
    match op {
        Op::TopK(op) => op.k.as_int().is_none_or(|count| count > 1),
        op => matches!(op, Op::ScatterRows(_)),
    }
}

/// Adds an operator to a static graph, where indices are clamped and a stretch must be known.
pub(crate) fn push_static(g: &Builder, op: Op) -> Result<Vec<Value>> {
    match op {
        Op::CheckIndices(op) => Ok(vec![op.indices]),
        Op::Stretch(op) => g.push_all(Expand::new(op.input, op.new_shape)),
        op => g.push_all(op),
    }
}

fn is_input(node: &Node) -> bool {
    matches!(node.op, Op::Leaf(Leaf::Input { .. }))
}

/// How the first part is written.
struct FirstForm<'a> {
    builder: Builder<'a>,
    /// What stands for a size there.
    sized: &'a dyn Fn(Dim) -> Dim,
    push: fn(&Builder, Op) -> Result<Vec<Value>>,
    /// Whether it has even the inputs that only give it sizes.
    keeps_inputs: bool,
}

impl FirstForm<'_> {
    fn unchanged(graph: &Graph) -> Self {
        Self {
            builder: Builder::in_place_of(graph, graph.dialect()).keeping_nodes(),
            sized: &|size| size,
            push: |g, op| g.push_all(op),
            keeps_inputs: true,
        }
    }
}

/// The nodes that can be in the first part.
struct Cut<'a> {
    graph: &'a Graph,
    /// The sizes of its inputs.
    sizes: BTreeSet<Symbol>,
    members: Vec<bool>,
}

impl<'a> Cut<'a> {
    fn new(graph: &'a Graph, has_input: &dyn Fn(&str) -> bool, admits: &dyn Fn(&Node) -> bool) -> Self {
        let inputs = graph.inputs().iter().filter(|input| has_input(&input.name));
        let sizes = symbols(inputs.flat_map(|input| graph.shape(input.value)).copied());
        let mut cut = Self { graph, sizes, members: Vec::new() };
        for (_, node) in graph.nodes() {
            let mut mentioned = BTreeSet::new();
            node.collect_symbols(&mut mentioned);
            let is_member = match &node.op {
                Op::Leaf(Leaf::Input { name, .. }) => has_input(name),
                op => admits(node) && op.operands().iter().all(|operand| cut.has(operand.node())),
            };
            cut.members.push(is_member && mentioned.is_subset(&cut.sizes));
        }
        cut
    }

    fn has(&self, id: NodeId) -> bool {
        self.members[id.index()]
    }

    fn knows(&self, sizes: [Dim; 2]) -> bool {
        symbols(sizes).is_subset(&self.sizes)
    }

    /// What the rest reads of the first part. It computes constants and sizes for itself.
    fn crossing(&self) -> impl Iterator<Item = Value> {
        let read =
            self.graph.nodes().filter(|&(id, _)| !self.has(id)).flat_map(|(_, node)| node.op.operands());
        let read = read.chain(self.graph.outputs().iter().map(|output| output.value));
        read.filter(|&value| self.has(value.node()) && self.graph.stage(value) == Stage::Run).unique()
    }

    fn apply_if_worthwhile(&self, form: FirstForm) -> Result<Option<Partition>> {
        let graph = self.graph;
        let has_work =
            graph.nodes().any(|(id, node)| self.has(id) && node.stage == Stage::Run && is_product(&node.op));
        // Once the first part has run, it is too late to turn to another case of the model.
        let is_settled =
            graph.guards().iter().all(|guard| !guard.is_assumption || self.knows(guard.condition.sides()));
        let crossing = self.crossing().filter(|&value| !is_input(graph.node(value.node()))).collect_vec();
        (has_work && is_settled).then(|| self.apply(&crossing, form)).transpose()
    }

    fn apply(&self, crossing: &[Value], form: FirstForm) -> Result<Partition> {
        let FirstForm { builder: g, sized, push, keeps_inputs } = form;
        let name = |index: usize| format!("{CARRIED}{index}");
        let graph = self.graph;
        for guard in graph.guards().iter().filter(|guard| self.knows(guard.condition.sides())) {
            g.set_origin(guard.origin.clone());
            g.require(guard.condition.map(sized), || format!("no size keeps the rule {}", guard.condition))?;
        }
        let mut moved = Moved::default();
        let inputs = graph
            .inputs()
            .iter()
            .map(|input| input.value)
            .filter(|input| keeps_inputs && self.has(input.node()));
        for id in graph.ancestors(inputs.chain(crossing.iter().copied())) {
            let mut op = moved.operator(&g, graph.node(id));
            op.dims_mut(&mut |size| *size = sized(*size));
            moved.insert(id, push(&g, op)?);
        }
        let outputs = crossing
            .iter()
            .enumerate()
            .map(|(index, value)| Port { name: name(index), value: moved.0[value] });
        let exact = ExactValues::of(graph);
        let first = g.finish(outputs.collect()).with_exact_outputs(|output| exact.has(crossing[output]));

        let (g, mut moved) = (Builder::succeeding(graph, graph.dialect()).keeping_nodes(), Moved::default());
        for input in graph.inputs().iter().filter(|input| !crossing.contains(&input.value)) {
            moved.0.insert(input.value, g.input(&input.name, graph.ty(input.value).clone())?);
        }
        for (index, &value) in crossing.iter().enumerate() {
            moved.0.insert(value, g.input(&name(index), graph.ty(value).clone())?);
        }
        for (id, node) in
            graph.nodes().filter(|(id, node)| !is_input(node) && (!self.has(*id) || node.stage != Stage::Run))
        {
            let results = g.push_all(moved.operator(&g, node))?;
            moved.insert(id, results);
        }
        let outputs =
            graph.outputs().iter().map(|output| Port { value: moved.0[&output.value], ..output.clone() });
        Ok(Partition { first, rest: g.finish(outputs.collect()) })
    }
}

/// The new value of each old one.
#[derive(Default)]
struct Moved(FxHashMap<Value, Value>);

impl Moved {
    fn operator(&self, g: &Builder, node: &Node) -> Op {
        g.set_origin(node.origin.clone());
        node.op.map_operands(|operand| self.0[&operand])
    }

    fn insert(&mut self, id: NodeId, results: Vec<Value>) {
        self.0.extend(results.into_iter().enumerate().map(|(index, value)| (id.result(index), value)));
    }
}
