//! The schedule as it is written: its buffers and blocks, and the copies that any task may need.

use indexmap::IndexSet;
use itertools::{Itertools, chain, izip};
use rustc_hash::FxHashMap;
use webnnc_ir::{Condition, DType, Dim, Origin, volume};

use crate::schedule::*;
use crate::task::Map;
use crate::view::merge_axes;
use crate::weights::Weights;
use crate::{Device, FormulaBuilder, View};

/// When a statement runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Once, as the weights arrive.
    SetUp,
    Run,
}

pub struct Planner<'a, D: Device> {
    pub(crate) device: &'a D,
    pub(crate) weights: Weights<'a, D::Matrix>,
    /// The node being lowered.
    pub(crate) origin: Origin,
    pub(crate) phase: Phase,
    /// What the script writes to each buffer that it fills.
    pub(crate) contents: FxHashMap<Buffer, Contents>,
    kernels: IndexSet<D::Kernel>,
    buffers: Vec<BufferKind>,
    set_up: Vec<Statement>,
    /// The block that a run's statements go to.
    block: Block,
    /// Independent maps that wait for more, and the node of the first.
    waiting_maps: Vec<Map>,
    waiting_origin: Origin,
    block_count: usize,
    flag_count: usize,
}

/// Which way a branch has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arm {
    Then,
    Otherwise,
}

impl<'a, D: Device> Planner<'a, D> {
    pub(crate) fn new(device: &'a D, weights: Weights<'a, D::Matrix>) -> Self {
        Self {
            device,
            weights,
            origin: Origin::default(),
            phase: Phase::Run,
            contents: FxHashMap::default(),
            kernels: IndexSet::new(),
            buffers: Vec::new(),
            set_up: Vec::new(),
            block: Block::default(),
            waiting_maps: Vec::new(),
            waiting_origin: Origin::default(),
            block_count: 0,
            flag_count: 0,
        }
    }

    pub(crate) fn finish(self, entries: Entries) -> Schedule<D::Kernel> {
        Schedule::new(self.kernels.into_iter().collect(), self.buffers, self.set_up, entries)
    }

    pub(crate) fn push(&mut self, statement: Statement) {
        // These two touch nothing that a waiting map does, so they may overtake it.
        if !matches!(statement, Statement::Guard(_) | Statement::Fill(..)) {
            self.release_maps();
        }
        match self.phase {
            Phase::SetUp => self.set_up.push(statement),
            Phase::Run => self.block.statements.push(statement),
        }
    }

    pub fn dispatch(
        &mut self,
        kernel: impl Into<D::Kernel>,
        launch: impl Into<Launch>,
        arguments: Vec<Argument>,
    ) {
        let kernel = self.kernels.insert_full(kernel.into()).0;
        let origin = self.origin.clone();
        self.push(Statement::Dispatch(Dispatch { kernel, launch: launch.into(), arguments, origin }));
    }

    /// Whether the current task runs once, as the weights arrive.
    pub fn is_in_set_up(&self) -> bool {
        self.phase == Phase::SetUp
    }

    /// Runs `plan` with its statements going to the set-up.
    pub(crate) fn in_set_up<T>(&mut self, plan: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.phase, Phase::SetUp);
        let result = plan(self);
        self.phase = outer;
        result
    }

    /// The statements that `plan` writes, as a block of their own, and its result.
    pub(crate) fn nested<T>(&mut self, plan: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        self.release_maps();
        self.block_count += 1;
        let outer =
            std::mem::replace(&mut self.block, Block { id: self.block_count, statements: Vec::new() });
        let result = plan(self);
        self.release_maps();
        (std::mem::replace(&mut self.block, outer), result)
    }

    /// Plans the arm that a condition on sizes takes, or both if only a run can tell.
    pub fn either(&mut self, condition: Condition, plan: impl Fn(&mut Self, Arm)) {
        match condition.truth() {
            Some(true) => plan(self, Arm::Then),
            Some(false) => plan(self, Arm::Otherwise),
            None => {
                let [then, otherwise] =
                    [Arm::Then, Arm::Otherwise].map(|arm| self.nested(|this| plan(this, arm)).0);
                self.push(Statement::Branch { condition, then, otherwise });
            }
        }
    }

    /// A size to read a truth value into.
    pub(crate) fn new_flag(&mut self) -> Dim {
        self.flag_count += 1;
        Dim::count(&format!("flag#{}", self.flag_count))
    }

    pub(crate) fn new_buffer(&mut self, kind: BufferKind) -> Buffer {
        self.buffers.push(kind);
        Buffer(self.buffers.len() - 1)
    }

    /// A buffer of the current block. Without a size, another is handed over to it.
    pub(crate) fn local_buffer(&mut self, bytes: Option<Dim>) -> Buffer {
        self.new_buffer(BufferKind::Local { block: self.block.id, bytes })
    }

    pub(crate) fn is_local(&self, buffer: Buffer) -> bool {
        matches!(self.buffers[buffer.0], BufferKind::Local { block, .. } if block == self.block.id)
    }

    /// A row-major tensor, which is allocated before its first use and freed after its last.
    pub fn allocate(&mut self, dtype: DType, shape: &[Dim]) -> View {
        let bytes = volume(shape) * dtype.bytes_for(1);
        let buffer = match self.phase {
            Phase::SetUp => self.new_buffer(BufferKind::SetUp { bytes }),
            Phase::Run => self.local_buffer(Some(bytes)),
        };
        View::whole(buffer, dtype, shape)
    }

    /// Computes a formula into a new tensor.
    pub(crate) fn compute(&mut self, builder: FormulaBuilder, shape: &[Dim]) -> View {
        let result = self.allocate(builder.formula.result_type(), shape);
        self.compute_into(builder, &result);
        result
    }

    /// The device gets as few axes as the views allow.
    pub(crate) fn compute_into(
        &mut self,
        FormulaBuilder { formula, operands }: FormulaBuilder,
        result: &View,
    ) {
        let operands = operands.iter().map(|operand| self.reshape(operand, &result.shape));
        let mut views = chain(operands, [result.clone()]).collect_vec();
        merge_axes(&mut views);
        let result = views.pop().expect("it was added last");
        self.map(Map { formula, operands: views, result });
    }

    /// No map overwrites an element, so those that only write to one buffer are independent.
    fn map(&mut self, task: Map) {
        if !D::DISPATCHES_ARE_COSTLY || self.is_in_set_up() {
            return self.device.map(self, task);
        }
        let feeds = |writer: &Map, reader: &Map| {
            reader.operands.iter().any(|view| view.buffer == writer.result.buffer)
        };
        if self.waiting_maps.iter().any(|earlier| feeds(earlier, &task) || feeds(&task, earlier)) {
            self.release_maps();
        }
        if self.waiting_maps.is_empty() {
            self.waiting_origin = self.origin.clone();
        }
        self.waiting_maps.push(task);
    }

    fn release_maps(&mut self) {
        if self.waiting_maps.is_empty() || self.is_in_set_up() {
            return;
        }
        let tasks = std::mem::take(&mut self.waiting_maps);
        let origin = std::mem::replace(&mut self.origin, self.waiting_origin.clone());
        self.device.maps(self, tasks);
        self.origin = origin;
    }

    pub(crate) fn copy_into(&mut self, source: &View, target: &View) {
        self.compute_into(FormulaBuilder::reading(source), target);
    }

    /// A new row-major tensor with the same elements.
    pub fn copy(&mut self, view: &View) -> View {
        self.compute(FormulaBuilder::reading(view), &view.shape)
    }

    /// A new tensor with the parts one after another on their first axis.
    pub(crate) fn joined(&mut self, parts: &[View]) -> View {
        let length = parts.iter().map(|part| part.shape[0]).sum();
        let whole = self.allocate(parts[0].dtype, &[&[length], &parts[0].shape[1..]].concat());
        let mut start = Dim::ZERO;
        for part in parts {
            self.copy_into(part, &whole.narrowed(0, start, part.shape[0]));
            start = start + part.shape[0];
        }
        whole
    }

    /// The view itself if it has that type, and otherwise a new tensor.
    pub fn cast(&mut self, view: &View, dtype: DType) -> View {
        if view.dtype == dtype {
            return view.clone();
        }
        let mut builder = FormulaBuilder::reading(view);
        builder.cast(dtype);
        self.compute(builder, &view.shape)
    }

    pub fn contiguous(&mut self, view: &View) -> View {
        if view.is_contiguous() { view.clone() } else { self.copy(view) }
    }

    /// A view if there is one, and otherwise a copy.
    pub fn reshape(&mut self, view: &View, shape: &[Dim]) -> View {
        if view.shape == shape {
            return view.clone();
        }
        view.reshaped(shape).unwrap_or_else(|| self.contiguous(view).reinterpreted(view.dtype, shape))
    }

    /// The view, with the elements of its last axis side by side.
    pub fn with_dense_rows(&mut self, view: &View) -> View {
        if view.is_dense_along(view.rank() - 1) { view.clone() } else { self.contiguous(view) }
    }

    /// A copy with a border of `filler`, a scalar.
    pub fn pad(&mut self, view: &View, before: &[Dim], after: &[Dim], filler: &View) -> View {
        let shape = izip!(before, &view.shape, after).map(|(&before, size, after)| before + size + after);
        let result = self.allocate(view.dtype, &shape.collect_vec());
        let mut inside = result.clone();
        for (axis, &size) in view.shape.iter().enumerate() {
            let leading = inside.narrowed(axis, Dim::ZERO, before[axis]);
            let trailing = inside.narrowed(axis, before[axis] + size, after[axis]);
            for border in [leading, trailing].iter().filter(|border| border.shape[axis] != 0) {
                self.copy_into(&filler.broadcast(&border.shape), border);
            }
            inside = inside.narrowed(axis, before[axis], size);
        }
        self.copy_into(view, &inside);
        result
    }

    /// Ends the run unless the condition holds. `rule` says it in words.
    pub(crate) fn guard(&mut self, condition: Condition, rule: &str, origin: &Origin, kind: GuardKind) {
        self.push(Statement::Guard(Guard { condition, rule: rule.into(), origin: origin.clone(), kind }));
    }
}
