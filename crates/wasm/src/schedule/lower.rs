//! Walking a graph: each node becomes views, and the statements that fill them.

use std::collections::BTreeSet;

use itertools::{Itertools, izip};
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::*;
use webnnc_ir::{
    Condition, DType, Dim, Graph, Guard, MAX_SIZE, Node, NodeId, Origin, Result, Stage, Symbol, Value,
    internal, symbols,
};

use super::elementwise::Fused;
use super::fusion::{Groups, is_producer};
use super::products::Epilogue;
use super::statement::{Buffer, Expression, Statement, Variable};
use super::view::View;
use super::weights::behind;
use super::{Scheduler, Work};
use crate::kernels::indexing::Iota;
use crate::kernels::normalize::Norm;
use crate::kernels::reduce;

/// One graph as it is lowered.
pub(super) struct Frame<'a, 's> {
    pub s: &'a mut Scheduler<'s>,
    pub graph: &'a Graph,
    groups: Groups,
    views: FxHashMap<Value, View>,
    /// The inputs that have room after their end on the second-last axis, until something takes it.
    pub growing: FxHashSet<Buffer>,
    /// The sizes that later nodes define, and the guards that wait for them.
    undefined: BTreeSet<Symbol>,
    guards: Vec<&'a Guard>,
    checked: FxHashSet<Dim>,
    /// The counts that are known to be within the limit.
    limited: Vec<Dim>,
}

impl<'a, 's> Frame<'a, 's> {
    pub fn new(s: &'a mut Scheduler<'s>, graph: &'a Graph, inputs: &[View]) -> Self {
        Self {
            s,
            graph,
            groups: Groups::find(graph),
            views: izip!(graph.inputs(), inputs).map(|(input, view)| (input.value, view.clone())).collect(),
            growing: FxHashSet::default(),
            undefined: graph.nodes().flat_map(|(_, node)| node.op.defined_sizes()).collect(),
            guards: graph.guards().iter().sorted_by_key(|guard| !guard.is_assumption).collect(),
            checked: FxHashSet::default(),
            limited: Vec::new(),
        }
    }

    /// Lowers every node, and gives the outputs. Constants wait until something needs them, in some form.
    pub fn lower(mut self) -> Result<Vec<View>> {
        self.check_guards();
        for (id, node) in self.graph.nodes().filter(|(_, node)| node.stage != Stage::Compile) {
            if node.op.defined_sizes().next().is_none() {
                self.check_sizes(node);
                self.lower_node(id)?;
                continue;
            }
            self.lower_node(id)?;
            node.op.defined_sizes().for_each(|name| _ = self.undefined.remove(name));
            self.check_guards();
            self.check_limits(node);
        }
        self.graph.outputs().iter().map(|output| self.view(output.value)).collect()
    }

    fn check_guards(&mut self) {
        let is_ready = |guard: &mut &Guard| symbols(guard.condition.sides()).is_disjoint(&self.undefined);
        for guard in self.guards.extract_if(.., is_ready) {
            self.s.demand(guard.condition, &guard.condition.to_string(), &guard.origin, guard.is_assumption);
        }
    }

    /// A window that is larger than its image, for one, gives a negative size.
    fn check_sizes(&mut self, node: &Node) {
        for size in node.types.iter().flat_map(|ty| &ty.shape).filter(|&&size| self.checked.insert(size)) {
            let condition = size.at_least(0);
            if !condition.is_proven() {
                self.s.demand(condition, &condition.to_string(), &node.origin, false);
            }
        }
        self.check_limits(node);
    }

    /// Kernels count in 32 bits. The bytes bound the elements, and unless there are none, each size.
    fn check_limits(&mut self, node: &Node) {
        for ty in &node.types {
            let bytes = (ty.volume() * ty.dtype.bytes_for(1), "a tensor has at most 2³¹ - 1 bytes");
            let sizes = ty.shape.iter().map(|&size| (size, "a size is at most 2³¹ - 1"));
            for (count, rule) in sizes.chain([bytes]) {
                let condition = Dim::int(MAX_SIZE).at_least(count);
                let is_implied = |larger: &Dim| larger.at_least(count).is_proven();
                if !condition.is_proven() && !self.limited.iter().any(is_implied) {
                    self.limited.push(count);
                    self.s.demand(condition, &format!("that {rule}"), &node.origin, false);
                }
            }
        }
    }

    pub fn view(&mut self, value: Value) -> Result<View> {
        if let Some(constant) = self.graph.as_constant(value) {
            return self.s.constant(constant);
        }
        if !self.views.contains_key(&value) {
            let (origin, was_setting_up) =
                (self.s.origin.clone(), std::mem::replace(&mut self.s.is_setting_up, true));
            for id in self.graph.ancestors([value]) {
                // A product may read a float16 weight as it is.
                if behind(self.graph, id.into()).is_none() || id == value.node() {
                    self.lower_node(id)?;
                }
            }
            (self.s.origin, self.s.is_setting_up) = (origin, was_setting_up);
        }
        self.views.get(&value).cloned().ok_or_else(|| internal!("a fused value is read from outside"))
    }

    pub fn views<const N: usize>(&mut self, values: [Value; N]) -> Result<[View; N]> {
        let views: Vec<View> = values.into_iter().map(|value| self.view(value)).try_collect()?;
        Ok(std::array::from_fn(|index| views[index].clone()))
    }

    fn optional(&mut self, value: Option<Value>) -> Result<Option<View>> {
        value.map(|value| self.view(value)).transpose()
    }

    fn lower_node(&mut self, id: NodeId) -> Result<()> {
        let node = self.graph.node(id);
        if self.groups.is_fused(id) || self.views.contains_key(&id.into()) {
            return Ok(());
        }
        self.s.origin = node.origin.clone();
        let results = match &node.op {
            Op::If(op) => self.branch(op),
            Op::Loop(op) => self.repeat(op),
            Op::Fail(op) => Ok(self.s.fail(op)),
            Op::TopK(op) => self.view(op.input).map(|x| self.s.top_k(op, &x)),
            op if op.is_elementwise() || is_producer(op) => self.lower_group(id).map(|view| vec![view]),
            _ => self.lower_single(node).map(|view| vec![view]),
        };
        let results = results.map_err(|error| error.at(&node.origin))?;
        self.views.extend(results.into_iter().enumerate().map(|(index, view)| (id.result(index), view)));
        Ok(())
    }

    fn lower_group(&mut self, root: NodeId) -> Result<View> {
        let (graph, mut fused, mut producer) = (self.graph, Fused::default(), None);
        let mut terms: FxHashMap<Value, Value> = FxHashMap::default();
        for id in self.groups.members(root).iter().rev().copied().chain([root]).collect_vec() {
            let (node, ty) = (graph.node(id), graph.ty(id.into()));
            let term = if is_producer(&node.op) {
                producer = Some(id);
                self.sums(&node.op, &ty.shape, ty.dtype, &mut fused)?
            } else {
                let op = node.op.try_map_operands(|_, operand| match terms.get(&operand) {
                    Some(&term) => Ok(term),
                    None if matches!(node.op, Op::Reshape(_)) => Ok(fused.operand(self.view(operand)?)),
                    None => Ok(fused.operand(self.view(operand)?.broadcast(&ty.shape))),
                })?;
                if let Op::Reshape(reshape) = op { reshape.input } else { fused.apply(op, ty.dtype) }
            };
            terms.insert(id.into(), term);
        }
        let ty = graph.ty(root.into());
        let Some(producer) = producer else { return Ok(self.s.map(fused, &ty.shape)) };
        let result = self.s.allocate(ty.dtype, &ty.shape);
        self.s.origin = graph.node(producer).origin.clone();
        self.produce(producer, Epilogue { fused, result: result.clone() })?;
        Ok(result)
    }

    fn lower_single(&mut self, node: &Node) -> Result<View> {
        let (dtype, shape) = (node.types[0].dtype, &node.types[0].shape[..]);
        let reduce = |this: &mut Self, reduction, input, axes: &[usize]| {
            let (x, result) = (this.view(input)?, this.s.allocate(dtype, shape));
            this.s.reduce(reduction, &x, axes, &result);
            Ok::<_, webnnc_ir::Error>(result)
        };
        let normalize =
            |this: &mut Self, norm, input, axes: &[usize], epsilon, [scale, bias]: [Option<Value>; 2]| {
                let (x, affine) = (this.view(input)?, [this.optional(scale)?, this.optional(bias)?]);
                Ok::<_, webnnc_ir::Error>(this.s.normalize(norm, &x, axes, epsilon, affine))
            };
        Ok(match &node.op {
            Op::Leaf(Leaf::Dims { values, .. }) => self.s.literal(dtype, shape, Expression::sizes(values)),
            Op::Leaf(Leaf::Iota { length, .. }) => {
                let result = self.s.allocate(dtype, shape);
                self.s.call(Iota { dtype }, Work::new(length, 2), vec![result.address()], result.buffer);
                result
            }
            Op::Reshape(op) => {
                let x = self.view(op.input)?;
                self.s.reshape(&x, shape)
            }
            Op::Expand(op) => self.view(op.input)?.broadcast(shape),
            Op::Transpose(op) => self.view(op.input)?.permuted(&op.permutation),
            Op::Reverse(op) => self.view(op.input)?.reversed(&op.axes),
            Op::Slice(op) => self.view(op.input)?.sliced(op, shape),
            Op::Stretch(op) => self.stretch(op)?,
            Op::Concat(op) => self.concat(op, dtype, shape)?,
            Op::Pad(op) => {
                let x = self.view(op.input)?;
                self.s.pad(&x, &op.beginning_padding, &op.ending_padding, op.value)?
            }
            Op::Gather(op) => self.gather(op, dtype, shape)?,
            Op::ScatterRows(op) => {
                let operands = self.views([op.input, op.rows, op.updates])?;
                self.s.scatter(op.reduction, operands)
            }
            Op::Reduce(op) => reduce(self, reduction(op.kind), op.input, &op.axes)?,
            Op::ArgMinMax(op) => {
                reduce(self, reduce::Reduction::Position(op.kind, dtype), op.input, &[op.axis])?
            }
            &Op::CumulativeSum(CumulativeSum { input, axis, exclusive, reversed }) => {
                reduce(self, reduce::Reduction::RunningSum { exclusive, reversed }, input, &[axis])?
            }
            Op::Softmax(op) => normalize(self, Norm::Softmax, op.input, &[op.axis], 0.0, [None, None])?,
            Op::LayerNormalization(op) => {
                normalize(self, Norm::Layer, op.input, &op.axes, op.epsilon, [op.scale, op.bias])?
            }
            Op::RmsNormalization(op) => {
                normalize(self, Norm::RootMeanSquare, op.input, &op.axes, op.epsilon, [op.scale, None])?
            }
            Op::Attention(op) => {
                let (operands, mask) = (self.views([op.query, op.key, op.value])?, self.optional(op.mask)?);
                self.s.attend(operands, mask, op.zeroes_nan)?
            }
            Op::ReadSize(op) => self.read_size(op)?,
            Op::CheckIndices(op) => {
                let indices = self.view(op.indices)?;
                self.s.check_indices(&indices, op.size)
            }
            Op::Nonzero(op) => {
                let mask = self.view(op.mask)?;
                self.s.nonzero(&mask, op.count)
            }
            Op::Suppress(op) => {
                let operands = self.views([op.boxes, op.scores, op.limit, op.overlap, op.threshold])?;
                self.s.suppress(operands)
            }
            Op::Random(_) => {
                let result = self.s.allocate(dtype, shape);
                let draw = Expression::Apply("randomize", vec![result.address(), result.volume().into()]);
                self.s.push(Statement::Do(draw, Some(result.buffer)));
                result
            }
            op => return Err(internal!("{} has no WebAssembly kernel", op.name())),
        })
    }

    fn read_size(&mut self, op: &ReadSize) -> Result<View> {
        let (scalar, (least, _)) = (self.view(op.input)?, op.size.range());
        let value = match self.graph.op(op.input) {
            Op::Leaf(Leaf::Dims { values, .. }) => values[0].max(least).into(),
            _ => Expression::Apply("readSize", vec![scalar.address(), least.into()]),
        };
        self.s.push(Statement::Assign(
            op.size.as_symbol().map(|name| (Variable::Size(name), value)).into_iter().collect(),
        ));
        Ok(scalar)
    }

    /// An axis whose size turns out to be 1 gets a stride of 0.
    fn stretch(&mut self, op: &Stretch) -> Result<View> {
        let mut view = self.view(op.input)?;
        for (size, stride, &goal) in izip!(&mut view.shape, &mut view.strides, &op.new_shape)
            .filter(|(size, _, goal)| **size != **goal)
        {
            let fits = ((*size - 1) * (*size - goal)).equals(0);
            if !fits.is_proven() {
                self.s.demand(fits, &format!("{size} is 1 or {goal}"), &self.s.origin.clone(), false);
            }
            (*stride, *size) = (*stride * (*size - 1).clamp(0, 1), goal);
        }
        Ok(self.s.with_dense_rows(&view))
    }

    fn concat(&mut self, op: &Concat, dtype: DType, shape: &[Dim]) -> Result<View> {
        let parts: Vec<View> = op.inputs.iter().map(|&part| self.view(part)).try_collect()?;
        let is_cache =
            matches!(self.graph.op(op.inputs[0]), Op::Leaf(Leaf::Input { .. })) && op.axis + 2 == shape.len();
        let grows_in_place = is_cache && self.growing.remove(&parts[0].buffer);
        let result = if grows_in_place {
            View { shape: shape.to_vec(), ..parts[0].clone() }
        } else {
            self.s.allocate(dtype, shape)
        };
        let mut start = Dim::ZERO;
        for (index, part) in parts.iter().enumerate() {
            if index > 0 || !grows_in_place {
                self.s.copy(part, &result.narrowed(op.axis, start, part.shape[op.axis]));
            }
            start = start + part.shape[op.axis];
        }
        Ok(result)
    }

    fn gather(&mut self, op: &Gather, dtype: DType, shape: &[Dim]) -> Result<View> {
        let indices = self.view(op.indices)?;
        let table =
            behind(self.graph, op.input).filter(|_| op.axis == 0).and_then(|table| self.s.pack_table(table));
        if let Some(table) = table {
            let floats = self.s.look_up(&table, &indices, shape);
            let mut rounded = Fused::of(&floats);
            rounded.cast(dtype);
            return Ok(if dtype == DType::F32 { floats } else { self.s.map(rounded, shape) });
        }
        let (x, result) = (self.view(op.input)?, self.s.allocate(dtype, shape));
        self.s.gather(&x, &indices, op.axis, &result);
        Ok(result)
    }
}

/// The passes have written the other kinds as sums.
fn reduction(kind: ReduceKind) -> reduce::Reduction {
    reduce::Reduction::Fold(match kind {
        ReduceKind::Mean => return reduce::Reduction::Mean,
        ReduceKind::Max => BinaryKind::Max,
        ReduceKind::Min => BinaryKind::Min,
        ReduceKind::Product => BinaryKind::Mul,
        _ => BinaryKind::Add,
    })
}

impl Scheduler<'_> {
    /// Ends the run unless the condition holds. `rule` says it in words.
    pub(super) fn demand(&mut self, condition: Condition, rule: &str, origin: &Origin, is_assumption: bool) {
        let names = symbols(condition.sides());
        let rule = if origin.is_unknown() { rule.into() } else { format!("{rule}, of the {origin}") };
        let given = names.into_iter().flat_map(|name| [Expression::text(name), Dim::count(name).into()]);
        let arguments = std::iter::once(Expression::text(&rule)).chain(given).collect();
        self.push(Statement::Unless(
            condition,
            Expression::Apply(if is_assumption { "rejectCase" } else { "refuse" }, arguments),
        ));
    }
}
