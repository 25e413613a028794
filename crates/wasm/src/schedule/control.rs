//! Scheduling whole graphs: a model's entry, and the branches and loops inside it.
//!
//! A graph borrows its inputs. Its results go to buffers that the code around it then owns.

use itertools::{Itertools, izip};
use webnnc_ir::op::{Fail, If, Loop};
use webnnc_ir::{Dim, Graph, Result, Type, Value, volume};

use super::elementwise::Fused;
use super::lower::Frame;
use super::statement::{Buffer, Expression, Home, Statement, Variable};
use super::view::View;
use super::{Cache, Entry, Scheduler};

type Assignments = Vec<(Variable, Expression)>;

impl Scheduler<'_> {
    pub(super) fn entry<'g>(&mut self, graph: &'g Graph, cache: Option<&Cache>) -> Result<Entry<'g>> {
        let state = cache.map_or(&[][..], |cache| &cache.state);
        let is_cached = |name: &str| state.iter().any(|(_, input)| input == name);
        let mut inputs = Vec::new();
        for (index, input) in graph.inputs().iter().enumerate() {
            let Type { dtype, shape } = graph.ty(input.value);
            let mut room = shape.clone();
            if let Some(cache) = cache.filter(|_| is_cached(&input.name)) {
                room[shape.len() - 2] = cache.capacity.into();
            }
            inputs.push(View {
                shape: shape.clone(),
                ..View::whole(self.buffer(Home::Input(index)), *dtype, &room)
            });
        }
        let cached = |name: &str| {
            graph.inputs().iter().position(|input| input.name == name).map(|index| &inputs[index])
        };

        let body = self.nested(|this| {
            let mut frame = Frame::new(this, graph, &inputs);
            frame.growing.extend(state.iter().filter_map(|(_, input)| Some(cached(input)?.buffer)));
            let (mut results, mut taken) = (Vec::new(), Vec::new());
            for (output, view) in izip!(graph.outputs(), frame.lower()?) {
                match state.iter().find(|(name, _)| *name == output.name).and_then(|(_, input)| cached(input))
                {
                    Some(cache) if cache.buffer == view.buffer => {}
                    Some(cache) => this.copy(&view, &View { shape: view.shape.clone(), ..cache.clone() }),
                    None => results.push(Expression::List(vec![
                        this.give(&view, &mut taken),
                        Expression::sizes(&view.shape),
                    ])),
                }
            }
            this.push(Statement::Return(Expression::List(results)));
            Ok(())
        })?;
        Ok(Entry { graph, body })
    }

    /// A buffer with just this tensor, for a new owner: the view's own if that will do, or else a copy.
    fn give(&mut self, view: &View, taken: &mut Vec<Buffer>) -> Expression {
        let is_own = matches!(self.buffers[view.buffer.0], Home::Run { block, .. } if block == self.block.id);
        if is_own && view.offset == 0 && view.is_contiguous() && !taken.contains(&view.buffer) {
            taken.push(view.buffer);
            return Expression::Moved(view.buffer);
        }
        Expression::Moved(self.map(Fused::of(view), &view.shape).buffer)
    }

    /// A tensor whose buffer is assigned, not allocated.
    fn receiver(&mut self, ty: &Type) -> View {
        View::whole(self.buffer(Home::Run { block: self.block.id, bytes: None }), ty.dtype, &ty.shape)
    }

    /// What hands tensors to receivers, and sets those of the `own` sizes that are the receivers' axes.
    fn hand_over(&mut self, views: &[View], receivers: &[View], own: &[Dim]) -> Assignments {
        let mut taken = Vec::new();
        let buffers = izip!(views, receivers)
            .map(|(view, to)| (Variable::Buffer(to.buffer), self.give(view, &mut taken)));
        let axes = izip!(receivers, views).flat_map(|(to, view)| izip!(&to.shape, &view.shape));
        buffers.collect_vec().into_iter().chain(size_assignments(axes, own)).collect()
    }

    pub(super) fn fail(&mut self, op: &Fail) -> Vec<View> {
        let message = Expression::text(&format!("{}: {}", self.origin, op.message));
        self.push(Statement::Do(Expression::Apply("fail", vec![message]), None));
        op.types.iter().map(|ty| self.allocate(ty.dtype, &ty.shape)).collect()
    }
}

fn size_assignments<'a>(axes: impl Iterator<Item = (&'a Dim, &'a Dim)>, own: &[Dim]) -> Assignments {
    let defined = axes.filter(|(size, _)| own.contains(size)).unique_by(|(size, _)| **size);
    defined.filter_map(|(size, value)| Some((Variable::Size(size.as_symbol()?), value.into()))).collect()
}

fn is_true(condition: &View) -> Expression {
    Expression::Apply("readFlag", vec![condition.address()])
}

impl Frame<'_, '_> {
    fn all_views(&mut self, values: &[Value]) -> Result<Vec<View>> {
        values.iter().map(|&value| self.view(value)).collect()
    }

    pub(super) fn branch(&mut self, op: &If) -> Result<Vec<View>> {
        let (condition, inputs) = (self.view(op.condition)?, self.all_views(&op.inputs)?);
        let results = op.types.iter().map(|ty| self.s.receiver(ty)).collect_vec();
        let (first, second) = inputs.split_at(op.branches[0].inputs().len());
        let [then, otherwise] =
            [(&op.branches[0], first), (&op.branches[1], second)].map(|(branch, inputs)| {
                self.s.nested(|s| {
                    let views = Frame::new(s, branch, inputs).lower()?;
                    let assignments = s.hand_over(&views, &results, &op.sizes);
                    s.push(Statement::Assign(assignments));
                    Ok(())
                })
            });
        self.s.push(Statement::Branch(is_true(&condition), [then?, otherwise?]));
        Ok(results)
    }

    pub(super) fn repeat(&mut self, op: &Loop) -> Result<Vec<View>> {
        let (condition, inputs) = (self.view(op.condition)?, self.all_views(&op.inputs)?);
        let results = op.types.iter().map(|ty| self.s.receiver(ty)).collect_vec();
        let ((initial, captured), (carried, stacks)) =
            (inputs.split_at(op.carried), results.split_at(op.carried));
        let trip = op.sizes[0].as_symbol().expect("it is defined here");
        let goes_on = Dim::count(&format!("more {trip}")).as_symbol().expect("it is a symbol");
        let row_sizes =
            || stacks.iter().flat_map(|stack| &stack.shape[1..]).filter(|size| op.sizes.contains(size));

        // Something else may read an initial value later, so the loop takes a copy.
        let copies = initial.iter().map(|view| self.s.map(Fused::of(view), &view.shape)).collect_vec();
        let mut start = self.s.hand_over(&copies, carried, &op.sizes);
        start.extend(
            stacks
                .iter()
                .map(|stack| (Variable::Buffer(stack.buffer), Expression::Apply("allocate", vec![0.into()]))),
        );
        start.extend(size_assignments(row_sizes().map(|size| (size, &Dim::ZERO)), &op.sizes));
        start.push((Variable::Size(goes_on), is_true(&condition)));
        self.s.push(Statement::Assign(start));

        let origin = self.s.origin.clone();
        let body = self.s.nested(|s| {
            let views = Frame::new(s, &op.body, &[carried, captured].concat()).lower()?;
            let (next, rows) = views[1..].split_at(op.carried);
            for (stack, row) in izip!(stacks, rows) {
                for (&size, &now) in
                    izip!(&stack.shape[1..], &row.shape).filter(|(size, _)| op.sizes.contains(size))
                {
                    let is_steady = (op.sizes[0] * (size - now)).equals(0);
                    s.demand(is_steady, "a scan output keeps its shape", &origin, false);
                }
                let row = s.contiguous(row);
                let arguments = vec![
                    stack.buffer.address(),
                    op.sizes[0].into(),
                    row.address(),
                    (volume(&row.shape) * row.width()).into(),
                ];
                let mut grown =
                    vec![(Variable::Buffer(stack.buffer), Expression::Apply("append", arguments))];
                grown.extend(size_assignments(izip!(&stack.shape[1..], &row.shape), &op.sizes));
                s.push(Statement::Assign(grown));
            }
            s.push(Statement::Assign(vec![(Variable::Size(goes_on), is_true(&views[0]))]));
            let changes = izip!(next, carried).filter(|(next, old)| next != old);
            let (next, changed): (Vec<View>, Vec<View>) =
                changes.map(|(next, old)| (next.clone(), old.clone())).unzip();
            let assignments = s.hand_over(&next, &changed, &op.sizes);
            s.push(Statement::Do(
                Expression::Apply("free", changed.iter().map(|old| old.buffer.address()).collect()),
                None,
            ));
            s.push(Statement::Assign(assignments));
            Ok(())
        })?;
        self.s.push(Statement::Loop { trip, limit: op.limit, goes_on, body });
        Ok(results)
    }
}
