//! Walking a graph: each node becomes views, and the statements that fill them. Each family of operators has a file.

mod attention;
mod concat;
mod control;
mod deferral;
mod elementwise;
mod entry;
mod fusion;
mod images;
mod indexing;
mod integers;
mod layout;
mod normalization;
mod products;
mod reductions;
mod selection;
mod siblings;
mod sizes;
mod stencils;

use itertools::{chain, izip};
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::*;
use webnnc_ir::{Graph, Node, NodeId, Result, Stage, Type, Value, internal};

use self::concat::{Placement, placements};
pub(crate) use self::entry::{Cache, entry};
use self::fusion::{Groups, takes_epilogue};
use self::siblings::{Kinship, families};
use self::sizes::SizeChecks;
use crate::planner::Phase;
use crate::schedule::{Buffer, Contents};
use crate::weights::weight_of;
use crate::{Device, Planner, View};

/// One graph as it is lowered.
struct Lowering<'a, 'p, D: Device> {
    planner: &'a mut Planner<'p, D>,
    graph: &'a Graph,
    groups: Groups,
    families: FxHashMap<NodeId, Vec<NodeId>>,
    deferred: FxHashSet<NodeId>,
    placements: FxHashMap<Value, Placement>,
    views: FxHashMap<Value, View>,
    /// The contiguous copies that runs make of views, so that each is made once.
    copies: FxHashMap<Value, View>,
    /// The results of concatenations, from when their first part is placed.
    wholes: FxHashMap<NodeId, View>,
    /// By the bytes and their zero point.
    centred_bytes: FxHashMap<[Value; 2], View>,
    /// The inputs that have room after their end on the second-last axis, until something takes it.
    growing: FxHashSet<Buffer>,
    size_checks: SizeChecks<'a>,
}

impl<'a, 'p, D: Device> Lowering<'a, 'p, D> {
    fn new(planner: &'a mut Planner<'p, D>, graph: &'a Graph, inputs: &[View]) -> Self {
        let table = planner.weights.table;
        let kinship = |id| D::DISPATCHES_ARE_COSTLY.then(|| Kinship::of(graph, table, id))?;
        let groups = Groups::find(graph, &kinship);
        let mut deferred = deferral::byte_operands(graph, &groups);
        if D::DISPATCHES_ARE_COSTLY {
            deferred.extend(chain(deferral::scalars(graph, &groups), deferral::gathers_checks(graph)));
        }
        Self {
            planner,
            graph,
            families: families(graph, &groups, &kinship),
            groups,
            deferred,
            placements: placements(graph),
            copies: FxHashMap::default(),
            wholes: FxHashMap::default(),
            centred_bytes: FxHashMap::default(),
            views: izip!(graph.inputs(), inputs).map(|(input, view)| (input.value, view.clone())).collect(),
            growing: FxHashSet::default(),
            size_checks: SizeChecks::new(graph),
        }
    }

    /// Lowers every node, and gives the outputs. Constants wait until something needs them, in some form.
    fn lower(mut self) -> Result<Vec<View>> {
        self.size_checks.check_guards(self.planner);
        for (id, node) in self.graph.nodes().filter(|(_, node)| node.stage != Stage::Compile) {
            if node.op.defined_sizes().next().is_none() {
                self.size_checks.check_results(self.planner, node);
                if !self.deferred.contains(&id) {
                    self.lower_node(id)?;
                }
            } else {
                self.lower_node(id)?;
                self.size_checks.define(self.planner, node);
            }
        }
        self.graph.outputs().iter().map(|output| self.view(output.value)).collect()
    }

    fn view(&mut self, value: Value) -> Result<View> {
        if let Some(constant) = self.graph.as_constant(value) {
            return self.planner.constant(constant);
        }
        if !self.views.contains_key(&value) {
            let origin = self.planner.origin.clone();
            if self.deferred.contains(&value.node()) {
                self.lower_node(value.node())
            } else {
                self.lower_in_set_up(value)
            }?;
            self.planner.origin = origin;
        }
        self.views.get(&value).cloned().ok_or_else(|| internal!("a fused value is read from outside"))
    }

    /// Lowers a value that depends on constants alone.
    fn lower_in_set_up(&mut self, value: Value) -> Result<()> {
        let outer_phase = std::mem::replace(&mut self.planner.phase, Phase::SetUp);
        for id in self.graph.ancestors([value]) {
            // A product may read a float16 weight as it is.
            if weight_of(self.graph, id.into()).is_none() || id == value.node() {
                self.lower_node(id)?;
            }
        }
        self.planner.phase = outer_phase;
        Ok(())
    }

    fn optional_view(&mut self, value: Option<Value>) -> Result<Option<View>> {
        value.map(|value| self.view(value)).transpose()
    }

    fn all_views(&mut self, values: &[Value]) -> Result<Vec<View>> {
        values.iter().map(|&value| self.view(value)).collect()
    }

    fn contiguous_view(&mut self, value: Value) -> Result<View> {
        let view = self.view(value)?;
        if self.planner.is_in_set_up() {
            return Ok(self.planner.contiguous(&view));
        }
        Ok(self.copies.entry(value).or_insert_with(|| self.planner.contiguous(&view)).clone())
    }

    fn allocate(&mut self, ty: &Type) -> View {
        self.planner.allocate(ty.dtype, &ty.shape)
    }

    fn lower_node(&mut self, id: NodeId) -> Result<()> {
        let node = self.graph.node(id);
        if self.groups.is_fused(id) || self.views.contains_key(&id.into()) {
            return Ok(());
        }
        self.planner.origin = node.origin.clone();
        if let Some(members) = self.families.remove(&id) {
            return self.lower_family(&members).map_err(|error| error.at(&node.origin));
        }
        let results = match &node.op {
            Op::Concat(op) => self.concat(id, op).map(|view| vec![view]),
            Op::If(op) => self.branch(op),
            Op::Loop(op) => self.repeat(op),
            Op::Fail(op) => Ok(self.fail(op)),
            Op::TopK(op) => self.top_k(op),
            op if op.is_elementwise() || takes_epilogue(op) => self.lower_group(id).map(|view| vec![view]),
            _ => self.lower_single(node).map(|view| vec![view]),
        };
        let results = results.map_err(|error| error.at(&node.origin))?;
        self.views.extend(results.into_iter().enumerate().map(|(index, view)| (id.result(index), view)));
        Ok(())
    }

    /// An operator with one result, which fuses with no other.
    fn lower_single(&mut self, node: &Node) -> Result<View> {
        let ty = &node.types[0];
        let Type { dtype, shape } = ty;
        match &node.op {
            Op::Leaf(Leaf::Dims { values, .. }) => {
                Ok(self.planner.filled(*dtype, shape, Contents::Sizes(*dtype, values.clone())))
            }
            Op::Leaf(Leaf::Iota { .. }) => Ok(self.iota(ty)),
            Op::Random(_) => Ok(self.planner.filled(*dtype, shape, Contents::Random)),
            Op::ReadSize(op) => self.read_size(op),

            Op::Reshape(op) => self.view(op.input).map(|input| self.planner.reshape(&input, shape)),
            Op::Expand(op) => Ok(self.view(op.input)?.broadcast(shape)),
            Op::Transpose(op) => Ok(self.view(op.input)?.permuted(&op.permutation)),
            Op::Reverse(op) => Ok(self.view(op.input)?.reversed(&op.axes)),
            Op::Slice(op) => Ok(self.view(op.input)?.sliced(op, shape)),
            Op::Stretch(op) => self.stretch(op),
            Op::Pad(op) => self.pad(op),

            Op::Gather(op) => self.gather(op, ty),
            Op::ScatterRows(op) => self.scatter(op),
            Op::CheckIndices(op) => self.check_indices(op),

            Op::Reduce(op) => self.reduce(op, ty),
            Op::ArgMinMax(op) => self.position_of_extreme(op, ty),
            Op::CumulativeSum(op) => self.running_sum(op, ty),
            Op::Softmax(op) => self.softmax(op),
            Op::LayerNormalization(op) => self.layer_norm(op),
            Op::RmsNormalization(op) => self.rms_norm(op),
            Op::Attention(op) => self.attend(op),

            Op::Nonzero(op) => self.nonzero(op, ty),
            Op::Suppress(op) => self.suppress(op, ty),
            op => Err(internal!("{} is neither a view nor a task", op.name())),
        }
    }
}
