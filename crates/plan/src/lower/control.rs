//! Branches and loops.
//!
//! An inner graph borrows its inputs. Its results go to *receivers*: buffers that the code around it then owns.

use itertools::{Itertools, izip};
use webnnc_ir::op::{Fail, If, Loop};
use webnnc_ir::{Dim, Error, Graph, MAX_SIZE, Origin, Result, Symbol, Type};

use super::Lowering;
use crate::schedule::{Assignment, Block, Buffer, GuardKind, Readback, Statement};
use crate::{Device, KnownScalar, Planner, View};

/// The buffers that one statement gives to new owners.
#[derive(Default)]
pub(super) struct Handover {
    taken: Vec<Buffer>,
}

impl Handover {
    /// A buffer with just this tensor: the view's own if that will do, or else a copy.
    pub fn take(&mut self, planner: &mut Planner<impl Device>, view: &View) -> Buffer {
        let is_whole = view.offset == 0 && view.is_contiguous();
        if is_whole && planner.is_local(view.buffer) && !self.taken.contains(&view.buffer) {
            self.taken.push(view.buffer);
            return view.buffer;
        }
        planner.copy(view).buffer
    }
}

fn symbol(size: Dim) -> Symbol {
    size.as_symbol().expect("a size that a statement defines is a symbol")
}

/// Sets those of the `defined` sizes that are among some axes. Each axis comes with its new size.
fn size_assignments<'a>(axes: impl Iterator<Item = (&'a Dim, &'a Dim)>, defined: &[Dim]) -> Vec<Assignment> {
    let own = axes.filter(|(size, _)| defined.contains(size)).unique_by(|(size, _)| **size);
    own.filter_map(|(size, &value)| Some(Assignment::Size { symbol: size.as_symbol()?, value })).collect()
}

impl<D: Device> Planner<'_, D> {
    fn receivers(&mut self, types: &[Type]) -> Vec<View> {
        types.iter().map(|ty| View::whole(self.local_buffer(None), ty.dtype, &ty.shape)).collect()
    }

    /// What hands tensors to receivers, and sets those of the `defined` sizes that are the receivers' axes.
    fn hand_over(&mut self, views: &[View], receivers: &[View], defined: &[Dim]) -> Vec<Assignment> {
        let mut handover = Handover::default();
        let mut assignments = izip!(views, receivers)
            .map(|(view, receiver)| Assignment::Move { to: receiver.buffer, from: handover.take(self, view) })
            .collect_vec();
        let axes = izip!(receivers, views).flat_map(|(receiver, view)| izip!(&receiver.shape, &view.shape));
        assignments.extend(size_assignments(axes, defined));
        assignments
    }

    fn read_flag(&mut self, flag: Dim, scalar: &View) {
        let symbol = symbol(flag);
        self.push(match self.known_scalar(scalar) {
            Some(KnownScalar::Bits(bits)) => {
                Statement::Assign(vec![Assignment::Size { symbol, value: Dim::int((bits != 0).into()) }])
            }
            _ => Statement::Readback(Readback::Flag { symbol, scalar: scalar.clone() }),
        });
    }

    fn branch_arm(
        &mut self,
        graph: &Graph,
        inputs: &[View],
        results: &[View],
        defined: &[Dim],
    ) -> Result<Block> {
        let (block, outcome) = self.nested(|planner| {
            let views = Lowering::new(planner, graph, inputs).lower()?;
            let assignments = planner.hand_over(&views, results, defined);
            planner.push(Statement::Assign(assignments));
            Ok::<_, Error>(())
        });
        outcome.map(|()| block)
    }
}

/// What a loop's trips work on.
struct Trip<'a> {
    op: &'a Loop,
    origin: Origin,
    /// The receivers of the values that one trip hands to the next.
    carried: &'a [View],
    captured: &'a [View],
    /// The receivers of the rows that the trips give.
    stacks: &'a [View],
    goes_on: Dim,
}

impl Trip<'_> {
    fn number(&self) -> Dim {
        self.op.sizes[0]
    }

    fn lower(&self, planner: &mut Planner<impl Device>) -> Result<()> {
        let results =
            Lowering::new(planner, &self.op.body, &[self.carried, self.captured].concat()).lower()?;
        let (next, rows) = results[1..].split_at(self.carried.len());
        for (stack, row) in izip!(self.stacks, rows) {
            self.append(planner, stack, row);
        }
        planner.read_flag(self.goes_on, &results[0]);

        let changes = izip!(next, self.carried).filter(|(next, old)| next != old);
        let (next, replaced): (Vec<View>, Vec<View>) =
            changes.map(|(next, old)| (next.clone(), old.clone())).unzip();
        let assignments = planner.hand_over(&next, &replaced, &self.op.sizes);
        planner.push(Statement::Free(replaced.iter().map(|old| old.buffer).collect()));
        planner.push(Statement::Assign(assignments));
        Ok(())
    }

    fn append(&self, planner: &mut Planner<impl Device>, stack: &View, row: &View) {
        let axes = || izip!(&stack.shape[1..], &row.shape);
        for (&size, &now) in axes().filter(|(size, _)| self.op.sizes.contains(size)) {
            let is_steady = (self.number() * (size - now)).equals(0);
            planner.guard(is_steady, "a scan output keeps its shape", &self.origin, GuardKind::Rule);
        }
        let row_bytes = row.volume() * row.width();
        planner.push(Statement::Grow { stack: stack.buffer, count: self.number(), row_bytes });
        let end =
            View { offset: self.number() * row_bytes, ..View::whole(stack.buffer, row.dtype, &row.shape) };
        planner.copy_into(row, &end);
        planner.push(Statement::Assign(size_assignments(axes(), &self.op.sizes)));
    }
}

impl<D: Device> Lowering<'_, '_, D> {
    pub(super) fn fail(&mut self, op: &Fail) -> Vec<View> {
        self.planner.push(Statement::Fail(format!("{}: {}", self.planner.origin, op.message)));
        op.types.iter().map(|ty| self.allocate(ty)).collect()
    }

    pub(super) fn branch(&mut self, op: &If) -> Result<Vec<View>> {
        let condition = self.view(op.condition)?;
        let inputs = self.all_views(&op.inputs)?;
        let results = self.planner.receivers(&op.types);
        let flag = self.planner.new_flag();
        self.planner.read_flag(flag, &condition);

        let [then, otherwise] = &op.branches;
        let (then_inputs, otherwise_inputs) = inputs.split_at(then.inputs().len());
        let then = self.planner.branch_arm(then, then_inputs, &results, &op.sizes)?;
        let otherwise = self.planner.branch_arm(otherwise, otherwise_inputs, &results, &op.sizes)?;
        self.planner.push(Statement::Branch { condition: flag.at_least(1), then, otherwise });
        Ok(results)
    }

    pub(super) fn repeat(&mut self, op: &Loop) -> Result<Vec<View>> {
        let condition = self.view(op.condition)?;
        let inputs = self.all_views(&op.inputs)?;
        let results = self.planner.receivers(&op.types);
        let (initial, captured) = inputs.split_at(op.carried);
        let (carried, stacks) = results.split_at(op.carried);
        let goes_on = self.planner.new_flag();

        // Something else may read an initial value later, so the loop takes a copy.
        let copies = initial.iter().map(|view| self.planner.copy(view)).collect_vec();
        let mut start = self.planner.hand_over(&copies, carried, &op.sizes);
        start.extend(stacks.iter().map(|stack| Assignment::EmptyStack(stack.buffer)));
        let row_sizes = stacks.iter().flat_map(|stack| &stack.shape[1..]);
        start.extend(size_assignments(row_sizes.map(|size| (size, &Dim::ZERO)), &op.sizes));
        self.planner.read_flag(goes_on, &condition);
        self.planner.push(Statement::Assign(start));

        let trip = Trip { op, origin: self.planner.origin.clone(), carried, captured, stacks, goes_on };
        let (body, outcome) = self.planner.nested(|planner| trip.lower(planner));
        outcome?;
        let repetition =
            Statement::Loop { trip: symbol(trip.number()), limit: op.limit, goes_on: symbol(goes_on), body };
        self.planner.push(repetition);
        // The limit saturates, so a loop that reaches the greatest size may have been cut short.
        if !Dim::int(MAX_SIZE - 1).at_least(op.limit).is_proven() {
            let has_ended = Dim::int(MAX_SIZE - 1).at_least(trip.number());
            self.planner.guard(
                has_ended,
                "that a loop has under 2³¹ - 1 trips",
                &trip.origin,
                GuardKind::Rule,
            );
        }
        Ok(results)
    }
}
