//! Finding the values whose last bit matters. `41 · (1 / 41)` is as good as `41 / 41` to most readers, but
//! its floor is 0.

use std::cell::Cell;

use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Constant, Graph, Node, NodeId, Result, Stage, Type, Value};

/// How many of a weight's elements are enough to tell a trained one from a table of round numbers.
const SAMPLE: usize = 256;

/// What a rewrite may do to a node's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exactness {
    /// It may round differently.
    Approximate,
    /// A step function reads it, so a result that was exact must stay so.
    Exact,
}

/// A [`Rule`](webnnc_ir::Rule) that is also told how exact the node being replaced must stay.
pub type ExactRule<'r> = dyn Fn(&Builder, &Op, &[Type], Exactness) -> Result<Option<Vec<Value>>> + 'r;

/// Like [`Graph::rewrite`], for a rule that may change how results round.
pub fn rewrite_with_exactness(graph: &Graph, rule: &ExactRule) -> Result<Graph> {
    let (mut of_nodes, current) = (exactness(graph).into_iter(), Cell::new(Exactness::Approximate));
    let rule = |g: &Builder, op: &Op, types: &[Type]| rule(g, op, types, current.get());
    let g = Builder::succeeding(graph, graph.dialect()).with_rule(&rule);
    let outputs = graph.replay(&g, |_, op| {
        current.set(of_nodes.next().unwrap_or(Exactness::Exact));
        g.push_all(op)
    })?;
    Ok(g.finish(outputs))
}

/// By node.
pub fn exactness(graph: &Graph) -> Vec<Exactness> {
    let exact = ExactValues::of(graph);
    let of_node =
        |(id, node): (NodeId, &Node)| match (0..node.types.len()).any(|index| exact.has(id.result(index))) {
            true => Exactness::Exact,
            false => Exactness::Approximate,
        };
    graph.nodes().map(of_node).collect()
}

/// The exact values of a graph, and of every graph inside it.
pub(crate) struct ExactValues<'a> {
    /// The outermost is first.
    places: Vec<Place<'a>>,
}

struct Place<'a> {
    graph: &'a Graph,
    owner: Option<Owner<'a>>,
    /// The places of each node's regions.
    regions: FxHashMap<NodeId, Vec<usize>>,
    exact: FxHashSet<Value>,
}

/// The branch or loop that a region belongs to.
#[derive(Clone, Copy)]
struct Owner<'a> {
    place: usize,
    /// What it passes for the region's inputs.
    arguments: &'a [Value],
    /// How many of those a trip replaces.
    carried: usize,
}

/// A value, in the graph at some place.
type Located = (usize, Value);

/// A loop's body gives its condition before the loop's results.
const CONDITION_OUTPUTS: usize = 1;

impl<'a> ExactValues<'a> {
    /// Works back from each step function, for as long as round numbers can stay round.
    pub fn of(graph: &'a Graph) -> Self {
        let mut this = Self { places: Vec::new() };
        this.add_place(graph, None);
        let mut pending: Vec<Located> = graph.exact_outputs().map(|value| (0, value)).collect();
        for (index, place) in this.places.iter().enumerate() {
            let steps = place.graph.nodes().filter(|(_, node)| is_step_function(&node.op));
            pending.extend(steps.flat_map(|(_, node)| node.op.operands()).map(|value| (index, value)));
        }
        while let Some((index, value)) = pending.pop() {
            let place = &mut this.places[index];
            if place.graph.dtype(value).is_float() && place.exact.insert(value) {
                pending.extend(this.sources(index, value));
            }
        }
        this
    }

    pub fn has(&self, value: Value) -> bool {
        self.places[0].exact.contains(&value)
    }

    /// Whether the output at this position is exact in one of a node's regions.
    pub fn has_region_output(&self, owner: NodeId, output: usize) -> bool {
        let mut regions = self.places[0].regions[&owner].iter().map(|&index| &self.places[index]);
        regions.any(|region| region.exact.contains(&region.graph.outputs()[output].value))
    }

    fn add_place(&mut self, graph: &'a Graph, owner: Option<Owner<'a>>) -> usize {
        let place = self.places.len();
        self.places.push(Place { graph, owner, regions: FxHashMap::default(), exact: FxHashSet::default() });
        for (id, node) in graph.nodes() {
            let (mut arguments, carried) = match &node.op {
                Op::If(op) => (&op.inputs[..], 0),
                Op::Loop(op) => (&op.inputs[..], op.carried),
                _ => continue,
            };
            for region in node.op.regions() {
                let inner = self.add_place(region, Some(Owner { place, arguments, carried }));
                self.places[place].regions.entry(id).or_default().push(inner);
                arguments = &arguments[region.inputs().len()..];
            }
        }
        place
    }

    /// What must be exact for this value to be.
    fn sources(&self, index: usize, value: Value) -> Vec<Located> {
        let Place { graph, owner, ref regions, .. } = self.places[index];
        let output =
            |place: usize, position: usize| (place, self.places[place].graph.outputs()[position].value);
        match graph.op(value) {
            Op::If(_) => regions[&value.node()].iter().map(|&branch| output(branch, value.index())).collect(),
            Op::Loop(op) => {
                let last = output(regions[&value.node()][0], CONDITION_OUTPUTS + value.index());
                // A loop may make no trips.
                let first = op.inputs[..op.carried].get(value.index()).map(|&first| (index, first));
                first.into_iter().chain([last]).collect()
            }
            Op::Leaf(Leaf::Input { .. }) => {
                let position = graph.inputs().iter().position(|input| input.value == value);
                let Some((owner, position)) = owner.zip(position) else { return Vec::new() };
                let earlier_trip =
                    (position < owner.carried).then(|| output(index, CONDITION_OUTPUTS + position));
                earlier_trip.into_iter().chain([(owner.place, owner.arguments[position])]).collect()
            }
            op if keeps_round_numbers(graph, op) => {
                op.operands().into_iter().map(|value| (index, value)).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn is_step_function(op: &Op) -> bool {
    use UnaryKind::{Ceil, Floor, RoundEven, Sign};
    match op {
        Op::Unary(op) => matches!(op.kind, Ceil | Floor | RoundEven | Sign),
        Op::Cast(op) => !op.data_type.is_float(),
        _ => matches!(op, Op::Compare(_) | Op::Remainder(_) | Op::BitCast(_)),
    }
}

/// After `exp` or a trained weight, the result already depends on how the device rounds.
fn keeps_round_numbers(graph: &Graph, op: &Op) -> bool {
    use UnaryKind::{Abs, Identity, Neg, Reciprocal, Relu, Sqrt};
    match *op {
        Op::Unary(Unary { kind, .. }) => matches!(kind, Abs | Identity | Neg | Reciprocal | Relu | Sqrt),
        Op::Reduce(Reduce { kind, .. }) => !matches!(kind, ReduceKind::LogSum | ReduceKind::LogSumExp),
        Op::Matmul(Matmul { a, b })
        | Op::Gemm(Gemm { a, b, .. })
        | Op::Conv2d(Conv2d { input: a, filter: b, .. })
        | Op::ConvTranspose2d(ConvTranspose2d { input: a, filter: b, .. }) => {
            !is_trained(graph, a) && !is_trained(graph, b)
        }
        Op::CumulativeSum(_) | Op::Pool2d(_) | Op::Resample2d(_) | Op::Pad(_) | Op::Triangular(_) => true,
        Op::TopK(_) | Op::ScatterRows(_) | Op::Stretch(_) => true,
        _ => op.is_elementwise() || op.only_moves_data(),
    }
}

fn is_trained(graph: &Graph, value: Value) -> bool {
    match graph.op(value) {
        Op::Leaf(Leaf::Constant(constant)) => !holds_sixteenths(constant),
        Op::DequantizeLinear(weight) => graph.stage(weight.input) == Stage::Compile,
        _ => false,
    }
}

/// Looks at the sources of a recipe, which would be costly to compute.
fn holds_sixteenths(constant: &Constant) -> bool {
    match constant.recipe() {
        Some((_, sources)) => sources.iter().all(holds_sixteenths),
        None => constant.tensor().is_ok_and(|tensor| {
            let count = tensor.len().min(SAMPLE);
            let bytes = tensor.bytes()[..tensor.dtype().bytes_for(count)].to_vec();
            let sample = webnnc_ir::Tensor::from_bytes(tensor.dtype(), [count], bytes);
            sample.is_ok_and(|sample| sample.elements::<f64>().iter().all(|x| (x * 16.0).fract() == 0.0))
        }),
    }
}
