//! Scheduling formulas: as maps of their own, as epilogues, and as plain copies.

use itertools::Itertools;
use webnnc_ir::op::{Binary, BinaryKind, Cast};
use webnnc_ir::{DType, Dim, NodeId, Op, Value, volume};

use super::statement::Expression;
use super::view::{View, merge_axes};
use super::{Scheduler, Work};
use crate::kernels::formula::{Formula, Term};
use crate::kernels::map::{Access, Map, SEGMENT, Stride};

/// A formula that costs this much is worth a copy that lets it use vectors.
const COSTLY: usize = 20;

/// A formula and the views that it reads. Each view has as many elements as the result, in the same order.
#[derive(Clone, Default)]
pub(super) struct Fused {
    pub formula: Formula,
    operands: Vec<View>,
}

impl Fused {
    /// The formula that only reads a view.
    pub fn of(view: &View) -> Self {
        let mut fused = Self::default();
        fused.operand(view.clone());
        fused
    }

    /// The result stands for the term in later operators.
    fn term(&mut self, term: Term, dtype: DType) -> Value {
        self.formula.0.push((term, dtype));
        self.last()
    }

    pub fn last(&self) -> Value {
        NodeId::new(self.formula.0.len() - 1).into()
    }

    pub fn operand(&mut self, view: View) -> Value {
        let (dtype, known) = (view.dtype, self.operands.iter().position(|known| *known == view));
        let index = known.unwrap_or(self.operands.len());
        self.operands.extend(known.is_none().then_some(view));
        self.term(Term::Operand(index), dtype)
    }

    pub fn accumulator(&mut self, dtype: DType) -> Value {
        self.term(Term::Accumulator, dtype)
    }

    pub fn apply(&mut self, op: impl Into<Op>, dtype: DType) -> Value {
        self.term(Term::Apply(op.into()), dtype)
    }

    /// Casts the last term.
    pub fn cast(&mut self, dtype: DType) -> Value {
        self.apply(Cast::new(self.last(), dtype), dtype)
    }

    /// Combines the last term with a view, in the last term's type.
    pub fn combine(&mut self, kind: BinaryKind, view: View) -> Value {
        let (left, dtype) = (self.last(), self.formula.result());
        let needs_cast = view.dtype != dtype;
        let operand = self.operand(view);
        let right = if needs_cast { self.cast(dtype) } else { operand };
        self.apply(Binary::new(kind, left, right), dtype)
    }
}

/// A formula as a kernel sees it, and the arguments that go with it.
fn bind(formula: Formula, views: &[View]) -> (Map, Vec<Expression>) {
    let mut arguments = Vec::new();
    let access = |view: &View| {
        arguments.push(view.address());
        let stride = |axis: usize| match view.step(axis) {
            Dim::ZERO if view.shape[axis] != 1 || axis + 1 < view.rank() => Stride::Zero,
            _ if axis + 1 == view.rank() && view.is_dense_along(axis) => Stride::Unit,
            given => {
                arguments.push(given.into());
                Stride::Given
            }
        };
        Access { dtype: view.dtype, strides: (0..view.rank()).map(stride).collect() }
    };
    (Map { formula, operands: views.iter().map(access).collect() }, arguments)
}

impl Scheduler<'_> {
    /// Computes a formula into a new tensor.
    pub(super) fn map(&mut self, fused: Fused, shape: &[Dim]) -> View {
        let result = self.allocate(fused.formula.result(), shape);
        self.map_into(fused, &result);
        result
    }

    pub(super) fn map_into(&mut self, Fused { formula, operands }: Fused, result: &View) {
        let operands = operands.iter().map(|operand| self.reshape(operand, &result.shape));
        let mut views = operands.chain([result.clone()]).collect_vec();
        merge_axes(&mut views);
        let last = views[0].rank() - 1;
        // Rows of a few elements, as in an RGB image, would cost more to find than to compute.
        if last > 0 && views[0].shape[last].range().1 < 4 {
            views = views.iter().map(View::transposed).collect();
        } else if formula.cost() >= COSTLY {
            for view in views.split_last_mut().map_or(&mut [][..], |(_, operands)| operands) {
                if !view.is_dense_along(last) && view.step(last) != 0 {
                    *view = self.contiguous(view);
                }
            }
        }
        let (outer, length) = (&views[0].shape[..last], views[0].shape[last]);
        let cost = length.min(SEGMENT) * formula.cost().div_ceil(3) + 20;
        let work = Work::new(volume(outer) * length.div_ceil(SEGMENT), cost);
        let sizes = outer.iter().skip(1).chain([&length]).map(Expression::from);
        let (map, arguments) = bind(formula, &views);
        self.call(map, work, sizes.chain(arguments).collect(), result.buffer);
    }

    /// Binds an epilogue to a kernel that sees its result in this shape, with the axes in this order.
    pub(super) fn epilogue(
        &mut self,
        Fused { formula, operands }: Fused,
        result: &View,
        shape: &[Dim],
        order: &[usize],
    ) -> (Map, Vec<Expression>) {
        let views = operands.iter().chain([result]).map(|view| self.reshape(view, shape).permuted(order));
        bind(formula, &views.collect_vec())
    }

    pub(super) fn copy(&mut self, source: &View, target: &View) {
        self.map_into(Fused::of(source), target);
    }

    pub(super) fn contiguous(&mut self, view: &View) -> View {
        if view.is_contiguous() { view.clone() } else { self.map(Fused::of(view), &view.shape) }
    }

    /// A view if there is one, and otherwise a copy.
    pub(super) fn reshape(&mut self, view: &View, shape: &[Dim]) -> View {
        if view.shape == shape {
            return view.clone();
        }
        view.reshaped(shape).unwrap_or_else(|| View::whole(self.contiguous(view).buffer, view.dtype, shape))
    }

    /// The view, with the elements of its last axis side by side.
    pub(super) fn with_dense_rows(&mut self, view: &View) -> View {
        if view.is_dense_along(view.rank() - 1) { view.clone() } else { self.contiguous(view) }
    }
}
